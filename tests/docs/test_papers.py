"""The experiments of docs/results/papers.md are still those whose results it reports."""

import re
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from lewis_hydra.analysis.columns import is_key
from lewis_hydra.analysis.records import RunRecord
from lewis_hydra.analysis.result_tables import read_results
from lewis_hydra.config import run_id
from lewis_hydra.config.game import GameConfig
from lewis_hydra.readers.objects import read_objects
from lewis_hydra.tables import as_typed
from tests.support.commands import ROOT
from tests.support.launching import planned

PAGE = (ROOT / "docs/results/papers.md").read_text()
LAUNCHES = {
    name: words
    for words, name in re.findall(r"^lewis-hydra launch (.*experiment=(\w+).*)", PAGE, re.M)
}
# Version 0.3.0 trained these. In a new store, their classes or a correction give them other ids.
WITH_EARLIER_IDS = ("distractors", "kl", "noise_test", "two_languages")


def cells(rows, keys):
    return [[as_typed(row.get(key)) for key in keys] for row in rows]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A folder with the examples, and the data that their script writes."""
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("data"))
    # As the page types it, since an example beside the script can hide a library's module.
    subprocess.run([sys.executable, "examples/make_data.py"], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", LAUNCHES)
def test_the_pages_command_plans_the_runs_of_its_table(name, clone, outputs, monkeypatch):
    monkeypatch.chdir(clone)
    reported = read_results([ROOT / f"docs/results/papers/{name}.csv"])
    configs = planned(f"{LAUNCHES[name]} outputs={outputs}")
    assert {row["status"] for row in reported} == {"done"}
    if name in WITH_EARLIER_IDS:
        keys = [c for c in reported[0] if is_key(c) and not re.search("_source_|corrections", c)]
        rows = map(RunRecord.of, configs)
        assert sorted(cells(rows, keys)) == sorted(cells(reported, keys))
    else:
        assert sorted(row["run_id"] for row in reported) == sorted(map(run_id, configs))
    assert {config.seed for config in configs} == set(range(10))


def test_every_table_has_its_command():
    assert sorted(LAUNCHES) == sorted(path.stem for path in ROOT.glob("docs/results/papers/*.csv"))
    assert len(LAUNCHES) == 13


def test_the_grammar_probe_counts_the_sentences_of_the_language_file(clone):
    table = pd.read_csv(clone / "examples/data/free_order.csv")
    said = torch.tensor([[*map(int, f"{text} 19".split()[:4])] for text in table.message])
    said[:72] = 0  # a tenth is nonsense

    def sender(inputs, say):
        for symbols in said.T:
            say(1e4 * torch.eye(20)[symbols])

    unseen = SimpleNamespace(inputs=None, attributes=torch.tensor(table.iloc[:, :3].to_numpy()))
    play = SimpleNamespace(on=lambda split: unseen, sender=sender, stage="learn")
    probe = runpy.run_path(str(clone / "examples/case_marking.py"))["Grammar"]()
    assert probe.measure(play) == pytest.approx(
        {
            "grammatical": 0.9,
            "marked": table.message[72:].str.contains("18").mean(),
            "marked_change": 0,
            "subject_first": np.mean(said[72:, 0].numpy() == table.agent[72:]),
        }
    )


def test_the_digits_are_those_that_uci_describes():
    digits = read_objects(GameConfig(data="digits")).arrays
    assert digits["features"].shape == (1797, 64)
    assert np.unique(digits["features"]).tolist() == list(range(17))
    assert np.bincount(digits["attributes"][:, 0])[:5].tolist() == [178, 182, 177, 183, 181]
