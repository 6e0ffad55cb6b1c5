"""What commit f6ca09e, which is version 0.3.0, stored. Never make the data here again."""

import json
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

import lewis_hydra
from tests.released.test_format_2 import ACROSS_CPUS, DATA

STORED = json.loads((DATA / "store-0.3.0.json").read_text())


@pytest.fixture(autouse=True)
def _study(tmp_path, outputs, monkeypatch):
    """The folder of the user who made the store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(DATA / "store-0.3.0", outputs)
    for file in outputs.glob("code/*/*.py"):
        shutil.copy(file, tmp_path)
    rows = [f"{a},{b},{b} {a} {(a + b) % 4}\n" for a in range(4) for b in range(4)]
    (tmp_path / "given.csv").write_text("a1,a2,message\n" + "".join(rows))


def train(expected):
    return lewis_hydra.train(*STORED["base"].split(), *expected["words"].split())


@pytest.mark.parametrize("kind", STORED["finished"])
def test_a_finished_run_opens_and_speaks(kind):
    expected = STORED["finished"][kind]
    run = lewis_hydra.load_run(expected["id"], trust_code=True)
    assert run.speak(expected["inputs"]).tolist() == expected["messages"]
    assert run.history[-1]["step"] == expected["steps"]
    row = lewis_hydra.load_results().set_index("run_id").loc[expected["id"]]
    assert (row["status"], row["train_acc"]) == ("done", expected["train_acc"])
    assert run.result["topsim"] == expected["topsim"]
    assert not row["outdated"]


@pytest.mark.parametrize("kind", STORED["finished"])
def test_a_finished_run_is_not_trained_again(kind):
    expected = STORED["finished"][kind]
    before = lewis_hydra.load_run(expected["id"]).result
    run = train(expected)
    assert (run.id, run.result) == (expected["id"], before)


@pytest.mark.parametrize("kind", STORED["resumed"])
def test_an_interrupted_run_goes_on_to_the_released_weights(kind, outputs, caplog):
    expected = STORED["resumed"][kind]
    (stored,) = outputs.glob(f"runs/*{expected['id']}/history.jsonl")
    first = json.loads(stored.read_text().splitlines()[0])

    run = train(expected)
    assert run.id == expected["id"] and "again" not in caplog.text
    assert run.history[0] == first  # with its time: not trained again
    assert [row["loss"] for row in run.history] == pytest.approx(expected["loss"], **ACROSS_CPUS)
    weights = load_file(run.path / "agents.safetensors")
    sizes = {name: np.abs(array).sum() for name, array in weights.items()}
    assert sizes == pytest.approx(expected["sizes"], **ACROSS_CPUS)


def test_a_sweep_is_compared_and_extended():
    comparison = lewis_hydra.compare(sweep="pilot", by="channel.noise", metric="topsim")
    assert comparison.groups["n"].tolist() == [2, 2]
    added = lewis_hydra.launch("extend=pilot", "seed=4", "workers=1")
    assert sorted(added["channel.noise"]) == [0, 0.1]
    assert added["game.split_seed"].tolist() == [4, 4]
