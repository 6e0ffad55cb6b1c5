"""What an edit of a user's code does to ids, and how its versions are told apart."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import lewis_hydra
from lewis_hydra.config import run_id
from lewis_hydra.store.code import code_digest
from lewis_hydra.store.syntax import without_layout
from tests.support.commands import ROOT, TINY
from tests.support.launching import planned, said
from tests.support.stores import command

SOURCE = "class Price:\n    def cost(self, play):\n        return 0.1 * play.weight\n"
LAID_OUT = "# Mine.\nclass Price:\n\n  def cost(self, play,):\n    return (0.1\n * play.weight) # !"
LINE = " ".join([*TINY, "training.path=reference", "device=cpu", "+methods.p._target_=price.Price"])


@pytest.fixture(autouse=True)
def _study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("price.py").write_text(SOURCE)


def test_the_form_of_source_is_the_same_in_every_python():
    sample = (ROOT / "tests/data/syntax_sample.txt").read_bytes()
    assert without_layout(sample) != sample
    assert code_digest({"sample.py": sample}) == "4addb5e84a529317"  # under 3.11, 3.12 and 3.13


def test_the_form_keeps_whatever_may_change_a_result():
    values = ["0", "0.0", "False", "None", "''", "b''", "'0'", "[]", "()", "'# a'", "'# b'"]
    values += ["f'{a}'", "f'{a!r}'", "f'{a:3}'", "f'{a} '", "a - (b - c)", "a - b - c"]
    values += ["{**a}", "{None: a}", "a[:1]", "a[1:]", "1\nif a:\n b\n c", "1\nif a:\n b\nc"]
    assert len({without_layout(f"x = {value}".encode()) for value in values}) == len(values)


def test_comments_and_layout_make_no_new_run():
    first = lewis_hydra.train(*LINE.split())
    Path("price.py").write_text(LAID_OUT)
    assert [*map(run_id, planned(LINE))] == [first.id]
    assert lewis_hydra.train(*LINE.split(), "seed=1").config["methods"] == first.config["methods"]
    Path("price.py").write_text(SOURCE.replace("0.1", "0.2"))
    assert [*map(run_id, planned(LINE))] != [first.id]


@pytest.mark.parametrize("kind", ["method", "own_task"])
def test_a_run_of_0_3_0_is_found_after_a_comment_is_added(outputs, kind):
    stored = json.loads((ROOT / "tests/data/store-0.3.0.json").read_text())
    shutil.copytree(ROOT / "tests/data/store-0.3.0", outputs)
    for file in outputs.glob("code/*/*.py"):
        Path(file.name).write_text(f"# A remark.\n{file.read_text()}")
    expected = stored["finished"][kind]
    assert [*map(run_id, planned(f"{stored['base']} {expected['words']}"))] == [expected["id"]]


def test_versions_are_told_apart_wherever_they_are_shown():
    runs = []
    for price in ("0.1", "0.2"):
        Path("price.py").write_text(SOURCE.replace("0.1", price))
        runs.append(lewis_hydra.train(*LINE.split(), f"name=at{price}"))
    old, new = (run.config["methods"]["p"]["_source_"] for run in runs)
    note = f"The versions of methods.p are {old} (older, not on disk), {new} (newer, on disk)."
    assert note in command("results").err
    assert note in command("compare", "--by", "topsim", code=2).err
    diff = command("diff", runs[0].id, runs[1].id).err
    assert note in diff
    assert "-        return 0.1 * play.weight\n+        return 0.2 * play.weight\n" in diff
    assert f"{new} is the newer version" in said(f"{LINE} name=at0.1 dry_run=true")

    assert "has changed" not in said("-m extend=at0.2 dry_run=true")
    warning = said("-m extend=at0.1 dry_run=true")
    assert "price.py has changed since" in warning
    advice = re.search(r"on disk, add (\S+)", warning)[1]
    assert [*map(run_id, planned(f"-m extend=at0.1 {advice}"))] == [runs[1].id]
