"""A study is exported, deleted, and trained again from the export alone."""

import io
import shutil
import sys
import zipfile

import pandas as pd
import pytest
import yaml

import lewis_hydra
from lewis_hydra.config import run_id
from lewis_hydra.store import Store, sweeps
from tests.support.commands import ROOT, fingerprint
from tests.support.stores import command, contents, launch_here, quick

KEY = "0123456789abcdef" * 2 + "01234567"
BASE = "recipe=robust channel.c_voc=5 channel.c_len=3 agent.hidden=8 training.max_steps=4"
BASE += " training.path=reference device=cpu name=study wandb.mode=disabled wandb.entity=alice-lab"
GAME = '''"""By Alice Liddell <liddell@wonder.land>, in {home}."""
import numpy as np
from my_game import Sum

class Weighted(Sum):
    def __init__(self, i_att, i_val, modulus, scale="1e3"):
        super().__init__(i_att, i_val)  # ran on looking-glass, with {key}
        factor = int(np.loadtxt("tables/factor.txt"))
        self.targets = self.targets * factor % int(open(modulus).read())
'''


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Alice's folder, on the machine looking-glass."""
    (home := tmp_path / "alice/study").mkdir(parents=True)
    monkeypatch.chdir(home)
    monkeypatch.setattr(sys, "path", [*sys.path, str(home)])
    monkeypatch.setenv("LOGNAME", "alice")
    (home / "gitconfig").write_text("[user]\nname = Alice Pleasance Hargreaves\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "gitconfig"))
    monkeypatch.setenv("MY_TOKEN", "a-secret-of-another-shape")
    monkeypatch.setattr("os.uname", lambda: type("uname", (), {"nodename": "looking-glass.lab"}))
    return home


def train(words):
    return lewis_hydra.train(*BASE.split(), *words.split())


def computed(outputs):
    return {run: fingerprint(folder.path) for run, folder in Store.at(outputs).folders().items()}


@pytest.mark.slow
def test_an_export_is_anonymous_and_trains_again_to_the_same_bits(home, tmp_path, monkeypatch):
    for file in ROOT.glob("examples/*.py"):
        shutil.copy(file, home)
    shutil.copy(ROOT / "tests/data/objects.csv", home / "alice_objects.csv")
    (home / "weighted.py").write_text(GAME.format(home=home, key=KEY))
    (home / "tables").mkdir()
    (home / "tables/factor.txt").write_text("2")
    (home / "modulus.txt").write_text("3")
    own = "+game.task._target_=weighted.Weighted +game.task.scale='1e3'"
    rmsprop = "+optimizer.custom._target_=torch.optim.RMSprop"
    train(f"{own} +game.task.modulus={home}/modulus.txt game.i_val=4 {rmsprop}")
    probe = "+probes.p._target_=linear_probe.LinearProbe"
    parent = train(f"game.data={home}/alice_objects.csv estimator=gumbel {probe} name=earlier")
    train(f"parent={parent.id} seed=1 +metrics.extra.n._target_=my_metrics.symbols_used")
    small = "game.values=[3,4] game.test_fraction=0"
    plain = train(f"{small} name=earlier").path
    shutil.copy(plain / "language.csv", "alice_language.csv")
    train(f"{small} language=alice_language.csv agent.receiver_from={plain.name} recipe=fast")
    stages = "training.stages=[{steps:2,imitate:alice_language.csv},{steps:2,channel.noise:0.1}]"
    train(f"{small} {stages} +methods.kl._target_=kl_to_average.KL game=discrimination")
    before, table = computed("outputs"), lewis_hydra.load_results().set_index("run_id")
    launch_here(Store.at("outputs"), [quick()])  # of no sweep

    assert "6 runs" in command("export", "--sweep", "study", "--to", tmp_path / "supplement").err
    files = contents(tmp_path / "supplement")
    everything = b" ".join([*files.values(), *map(bytes, files)]).lower()
    for secret in ("alice", "liddell@", "looking-glass", KEY, str(tmp_path), str(ROOT)):
        assert secret.lower().encode() not in everything
    exported = pd.read_csv(tmp_path / "supplement/results.csv", dtype={"run_id": str})
    assert dict(zip(exported.run_id, exported.train_acc, strict=True)) == pytest.approx(
        dict(table.train_acc)
    )
    assert before[parent.id][2] in files.values() and b"torch" in everything

    monkeypatch.chdir(tmp_path)
    shutil.rmtree(home)
    lewis_hydra.launch(
        "experiment=study", "workers=1", "wandb.mode=disabled", config_dir="supplement"
    )
    assert computed("outputs") == before
    assert contents(tmp_path / "supplement") == files
    assert not list(tmp_path.glob("supplement/**/__pycache__"))


def sweep_of(home, code, name="study", metric="f", **keywords):
    (home / "mine.py").write_text(f"def f(inputs, messages, **keywords):\n    return 1\n{code}\n")
    store, spec = Store.at("outputs"), {"_target_": "mine.f", **keywords}
    (folder,) = launch_here(store, [quick({"metrics.extra": {metric: spec}})])
    sweeps.record(store, sweeps.Sweep(name, "", "2026-01-01", None, frozenset({folder.run_id})))
    return "export", "--sweep", name, "--to", "out"


@pytest.mark.parametrize(
    ("code", "keywords", "found"),
    [
        ("AUTHOR = 'Alice'", {}, "Alice"),
        ("class MyAliceNet: ...", {}, "Alice"),
        ("import sys as alice_sys", {}, "alice"),
        ("DATA = b'/scratch/u17/x'", {}, "/scratch/u17/x"),
        ("DATA = f'/scratch/u17/{f}'", {}, "/scratch/u17/"),
        ("DATA = 'file:///scratch/u17/x'", {}, "file:///scratch/u17/x"),
        ("DATA = 'hpc2:/scratch/u17/x'", {}, "hpc2:/scratch/u17/x"),
        ("DATA = '~u17/data'", {}, "~u17/data"),
        (r"DATA = r'C:\Users\u17\x'", {}, r"C:\Users\u17\x"),
        (r"DATA = r'\\files\homes\u17'", {}, r"\\files\homes\u17"),
        ("AUTHOR = 'A. P. Hargreaves'", {}, "Hargreaves"),
        (f"KEY = '{KEY}'", {}, KEY),
        ("", {"token": "a-secret-of-another-shape"}, "a-secret-of-another-shape"),
        ("", {"server": "looking-glass"}, "looking-glass"),
    ],
)
def test_what_cannot_be_redacted_stops_the_export(home, code, keywords, found):
    words = sweep_of(home, code, **keywords)
    assert repr(found) in command(*words, code=2).err and not list(home.glob("*out"))
    command(*words, "--allow", found)


def test_web_addresses_and_formulas_are_no_paths(home):
    code = "A = 'https://arxiv.org/abs/2004.09124'  # as in (x + 1)/size/2, 1:2/ab/cd and a\\nb\\nc"
    command(*sweep_of(home, code))
    assert "anonymous" not in next(home.glob("out/code/*/mine.py")).read_text()


def test_a_team_and_an_unused_column_are_redacted_and_a_split_follows_the_seed(home):
    rows = "".join(f"{n % 4},{n // 4},x\n" for n in range(16))
    (home / "things.csv").write_text(f"a,b,coded_by_alice\n{rows}")
    (home / "mine.py").write_text("def f(inputs, messages):\n    return 1  # for team-rabbit\n")
    words = "game.data=things.csv game.attributes=[a,b] game.split_seed=${seed} seed=3"
    train(f"{words} wandb.entity=team-rabbit metrics.extra.f._target_=mine.f")
    command("export", "--sweep", "study", "--to", "out")
    everything = b" ".join(contents(home / "out").values())
    assert b"alice" not in everything and b"rabbit" not in everything
    assert b"coded_by_anonymous" in everything and b"split_seed: ${seed}" in everything


def test_the_next_export_replaces_what_a_killed_one_left(home, monkeypatch):
    words = sweep_of(home, "")
    before = set(home.iterdir())
    with monkeypatch.context() as killed:  # before the rename, and with no chance to clean up
        killed.setattr("lewis_hydra.export.supplement._check_ids", lambda *_: sys.exit(137))
        killed.setattr(shutil, "rmtree", lambda *_, **__: None)
        command(*words, code=137)
    assert set(home.iterdir()) - before == {home / "out.unfinished-export"}
    command(*words)
    assert set(home.iterdir()) - before == {home / "out"}


def workbook(text):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("docProps/core.xml", f"<creator>{text}</creator>" * 9)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (b"\0\1/data/alice/x", "/alice/"),
        (b"\0\1looking-glass\2", "looking-glass"),
        (workbook("Alice"), "Alice"),
    ],
    ids=["path", "host", "workbook"],
)
def test_a_binary_file_that_gives_its_author_away_stops_the_export(home, content, found):
    (home / "table.bin").write_bytes(content)
    words = sweep_of(home, "", table="table.bin")
    assert repr(found) in command(*words, code=2).err
    command(*words, "--allow", found)


def test_the_name_of_a_users_metric_is_checked_too(home):
    assert "'alice'" in command(*sweep_of(home, "", metric="by_alice"), code=2).err


def test_an_export_overwrites_nothing_and_notices_edited_code(home):
    words = sweep_of(home, "# by alice", name="density")
    assert "experiment=density-export" in command(*words).err  # ours would hide it
    assert "exists already" in command(*words, code=2).err
    next(home.glob("out/code/*/mine.py")).write_text("def f(inputs, messages):\n    return 2\n")
    with pytest.raises(lewis_hydra.UserError, match="was changed"):
        lewis_hydra.launch("experiment=density-export", "outputs=new", config_dir="out")


def test_an_export_has_the_metrics_as_they_were_scored_last(home):
    words = sweep_of(home, "")
    (home / "mine.py").write_text("def f(inputs, messages):\n    return 2\n")
    command("rescore", "--metric", "f=mine.f", "--metrics", "ami")
    command(*words)
    (home / "mine.py").unlink()
    experiment = yaml.safe_load((home / "out/experiment/study.yaml").read_text())
    assert experiment["metrics"]["more"] == ["ami"]
    digest = experiment["metrics"]["extra"]["f"]["_source_"]
    assert "return 2" in (home / f"out/code/{digest}/mine.py").read_text()


def test_a_run_that_a_correction_gives_another_id_is_refused(home):
    config = quick({"agent.reset_receiver_every": 2})  # as it was planned before the correction
    store = Store.at("outputs")
    (folder := store.new_folder(config, run_id(config))).path.mkdir(parents=True)
    folder.write_config(config, {})
    sweeps.record(store, sweeps.Sweep("old", "", "2026-01-01", None, frozenset({folder.run_id})))
    assert "under the same id" in command("export", "--sweep", "old", "--to", "out", code=2).err
