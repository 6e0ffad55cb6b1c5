"""Every file that a user's class reads enters the run's id."""

import sys
from pathlib import Path

import pytest

import lewis_hydra
from lewis_hydra.config import run_id
from tests.support.commands import TINY
from tests.support.launching import planned, said

SOURCE = """
import json
from pathlib import Path

import numpy as np
import torch
from torch import nn


def number(name):
    return json.loads(Path(name).read_text())


class Reports:
    def cost(self, play):
        return 0 * play.weight

    def measure(self, play):
        return {"seen": self.seen}


class AtStart(Reports):
    def __init__(self, folder="data"):
        self.seen = number(f"{folder}/n.json")


class AtFirstStep(Reports):
    def after_step(self, play):
        self.seen = float(np.loadtxt("data/n.json"))


class AtFourthStep(Reports):
    seen = steps = 0

    def after_step(self, play):
        self.steps += 1
        if self.steps == 4:
            self.seen = number("data/n.json")


class Caches(Reports):
    def __init__(self):
        if not Path("cache.json").exists():
            Path("cache.json").write_text("7")
        self.seen = number("cache.json")


class Logs(AtStart):
    def __init__(self, log, mode):
        super().__init__()
        assert mode == "brief"
        with open(log, "a") as file:
            file.write("built\\n")


class Probe:
    def measure(self, play):
        return {"probed": number("data/n.json")}


class Receiver(nn.Linear):
    def __init__(self, c_voc, c_len):
        super().__init__(c_len * c_voc, 8)
        self.favourite = number("data/n.json")

    def forward(self, message):
        logits = super().forward(message.flatten(1)).unflatten(1, (2, 4))
        return logits + 99 * (torch.arange(4) == self.favourite)


class Near:
    outputs = 1

    def __init__(self):
        self.inputs = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        self.tolerance = number("data/n.json")

    def cost(self, output, target):
        return output[:, 0].square()

    def right(self, output, target):
        return output[:, 0].abs() < self.tolerance
"""
WORDS = [*TINY, "training.path=reference", "device=cpu"]


@pytest.fixture(autouse=True)
def _study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("reading.py").write_text(SOURCE)
    Path("data").mkdir()
    put(1)


def put(number):
    Path("data/n.json").write_text(str(number))


def train(name, *words):
    return lewis_hydra.train(*WORDS, f"+methods.m._target_=reading.{name}", *words)


def seen(run):
    return run.result["extra"]["seen"]


@pytest.mark.parametrize("name", ["AtStart", "AtFirstStep"])
def test_an_edited_file_makes_a_new_run(name):
    first = train(name)
    put(2)
    second = train(name)
    put(1)
    assert (seen(first), seen(second)) == (1, 2)
    assert second.id != first.id == train(name).id


def test_a_file_outside_the_current_folder_counts_too(tmp_path):
    folder = f"+methods.m.folder={tmp_path / 'data'}"
    train("AtStart", folder)
    put(2)
    assert seen(train("AtStart", folder)) == 2


def test_a_file_that_changes_only_a_tasks_answers_makes_a_new_run():
    accuracies = []
    for tolerance in (1000, 0):
        put(tolerance)
        run = lewis_hydra.train(*WORDS, "+game.task._target_=reading.Near")
        accuracies.append(run.result["train_acc"])
    assert accuracies == [1, 0]


def test_a_stored_run_keeps_its_file():
    receiver = "+agent.receiver._target_=reading.Receiver"
    run = lewis_hydra.train(*WORDS, receiver, "name=study")
    (expected,) = planned(" ".join([*WORDS, receiver, "seed=1"]))
    put(3)
    assert lewis_hydra.load_run(run.id, trust_code=True).listen([0, 0, 0]).tolist() == [1, 1]
    said("-m extend=study seed=1")
    added = lewis_hydra.load_run(run_id(expected), trust_code=True)
    assert set(added.language()["guess"]) == {(1, 1)}
    assert Path("data/n.json").read_text() == "3"


def test_a_file_that_is_first_read_late_fails_the_run():
    with pytest.raises(lewis_hydra.UserError, match=r"methods\.m read n\.json.*in __init__"):
        train("AtFourthStep")
    assert lewis_hydra.load_results()["status"].tolist() == ["failed"]


def test_a_cache_that_a_class_makes_for_itself_is_no_obstacle():
    first = train("Caches")
    assert seen(first) == 7 and train("Caches").id == first.id


def test_a_keyword_is_no_path_just_because_a_file_has_that_name():
    words = ["+methods.m.log=log.txt", "+methods.m.mode=brief"]
    first = train("Logs", *words)
    Path("brief").write_text("unrelated")
    Path("log.txt").write_text("")
    assert train("Logs", *words).id == first.id
    train("Logs", *words, "seed=1")
    assert "built" in Path("log.txt").read_text()


def test_a_probes_file_is_not_in_the_id():
    plain = lewis_hydra.train(*WORDS, "+methods.m._target_=reading.Caches", "outputs=plain")
    assert train("Caches", "+probes.p._target_=reading.Probe").id == plain.id
