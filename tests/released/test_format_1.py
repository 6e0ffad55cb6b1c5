"""What commit 9dc9b8b named, computed and stored. The data here came from it: never redo them."""

import csv
import json
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

import lewis_hydra
from lewis_hydra.config import run_id
from tests.support.commands import ROOT
from tests.support.launching import planned

DATA = ROOT / "tests/data"
TRAJECTORIES = json.loads((DATA / "trajectories.json").read_text())
INTERRUPTED = json.loads((DATA / "store-interrupted.json").read_text())
ACROSS_CPUS = {"rel": 1e-3, "abs": 1e-4}


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("case", TRAJECTORIES["cases"], ids=lambda case: case["words"])
def test_each_estimator_and_engine_takes_the_released_steps(case):
    run = lewis_hydra.train(*TRAJECTORIES["base"].split(), *case["words"].split())
    # Resets have since been corrected in when a run may stop, which gave them new ids.
    assert (run.id == case["id"]) == ("reset_receiver_every" not in case["words"])
    for key in ("loss", "cost", "entropy"):
        assert [row[key] for row in run.history] == pytest.approx(case[key], **ACROSS_CPUS)


@pytest.mark.parametrize("kind", INTERRUPTED["runs"])
def test_an_interrupted_run_resumes_to_the_released_weights(kind, outputs, tmp_path, caplog):
    shutil.copytree(DATA / "store-interrupted", outputs)
    shutil.copy(next(outputs.glob("code/*/my_agents.py")), tmp_path)
    expected = INTERRUPTED["runs"][kind]
    (stored,) = outputs.glob(f"runs/*{expected['id']}/history.jsonl")
    before = [json.loads(line) for line in stored.read_text().splitlines()]

    run = lewis_hydra.train(*INTERRUPTED["base"].split(), *expected["words"].split())
    assert run.id == expected["id"] and "again" not in caplog.text
    assert before and run.history[: len(before)] == before  # with their times: not trained again
    assert [row["loss"] for row in run.history] == pytest.approx(expected["loss"], **ACROSS_CPUS)
    weights = load_file(run.path / "agents.safetensors")
    sizes = {name: np.abs(array).sum() for name, array in weights.items()}
    assert sizes == pytest.approx(expected["sizes"], **ACROSS_CPUS)


def test_the_grids_runs_keep_their_ids():
    with (DATA / "grid-ids.csv").open() as file:
        released = {row["run_id"] for row in csv.DictReader(file)}
    configs = planned("-m experiment=table3 recipe=fast seed=0,1,2")
    assert len(released) == 513 and set(map(run_id, configs)) == released
