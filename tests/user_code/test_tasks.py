"""The objects of a user's task: repeats, meanings, and a split of its own."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch

import lewis_hydra
from lewis_hydra.config import from_dict
from lewis_hydra.store import Store
from lewis_hydra.store.code import digest, save_files
from lewis_hydra.store.objects import ObjectData
from lewis_hydra.store.outdated import missing_from_result
from tests.support.commands import TINY
from tests.support.launching import planned

SOURCE = """
import torch
from torch.nn.functional import cross_entropy, one_hot


class Base:
    outputs = 20

    def cost(self, output, target):
        return cross_entropy(output, target, reduction="none")

    def right(self, output, target):
        return output.argmax(dim=1) == target


class Drawn(Base):
    def __init__(self, noise=1):
        self.inputs = torch.randint(5, (300, 2))
        self.targets = self.inputs.sum(dim=1) + torch.randint(noise, (300,))


class Posed(Base):
    '''The third column is a pose, which is not what the messages are about.'''

    def __init__(self, form="values"):
        rows = torch.cartesian_prod(torch.arange(4), torch.arange(4), torch.arange(6))
        self.inputs = rows if form == "values" else one_hot(rows).flatten(1).float()
        self.attributes = rows[:, :2]
        self.targets = self.attributes.sum(dim=1)


class Corner(Base):
    def __init__(self, repeat=False):
        self.inputs = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        self.split = ["test"] * 2 + ["train"] * 13 + ["corner"]
        if repeat:
            self.inputs[0] = self.inputs[5]
        self.targets = self.inputs.sum(dim=1)
"""
WORDS = [*(word for word in TINY if not word.startswith("game.")), "device=cpu"]


@pytest.fixture(autouse=True)
def _study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("tasks.py").write_text(SOURCE)


def train(name, *words):
    return lewis_hydra.train(*WORDS, f"+game.task._target_=tasks.{name}", *words)


def splits_of_each_meaning(run):
    return run.language().groupby(["a1", "a2"])["split"].agg(set)


def test_repeated_inputs_are_one_object_with_their_frequency():
    language = train("Drawn").language()
    assert len(language) == len(language.drop_duplicates(["a1", "a2"])) == 25
    assert language["frequency"].sum() == 300


@pytest.mark.parametrize("words", [["Drawn", "+game.task.noise=3"], ["Posed"]])
def test_rows_of_one_meaning_fall_into_one_split(words):
    run = train(*words, "game.test_fraction=0.25", "game.validation_fraction=0.125")
    splits = splits_of_each_meaning(run)
    assert set(splits.map(len)) == {1}
    assert (splits == {"test"}).sum() == round(len(splits) / 4)
    game = from_dict(run.config).game
    counted = {"train": game.n_train, "validation": game.n_validation, "test": game.n_test}
    assert run.language()["split"].value_counts().to_dict() == counted


@pytest.mark.parametrize("form", ["values", "floats"])
def test_a_language_is_scored_against_the_attributes(form):
    rows = [f"{a},{b},{a} {b} 0" for a, b in product(range(4), repeat=2)]
    Path("perfect.csv").write_text("\n".join(["a1,a2,message", *rows]))
    words = ["language=perfect.csv", "game.test_fraction=0"]
    result = train("Posed", f"+game.task.form={form}", *words).result
    assert (result["topsim"], result["posdis"]) == pytest.approx((1, 1))


def test_sender_sees_the_inputs_on_every_engine():
    runs = [train("Posed", f"training.path={path}") for path in ("reference", "shared")]
    assert runs[0].sender.encoder.in_features == 3 * 6
    assert torch.allclose(*(run.sender.encoder.weight for run in runs), atol=1e-4)
    assert runs[0].speak([[3, 3, 5]]).shape == (1, 3)


def test_a_task_may_split_its_own_objects():
    run = train("Corner")
    splits = splits_of_each_meaning(run)
    assert splits[splits != {"train"}].to_dict() == {
        (0, 0): {"test"},
        (0, 1): {"test"},
        (3, 3): {"corner"},
    }
    assert "corner_acc" in run.result
    with pytest.raises(lewis_hydra.UserError, match=r"differ in their split \(row 0 and row 5\)"):
        train("Corner", "+game.task.repeat=true")


def test_extend_gives_a_task_the_objects_that_typing_would():
    train("Drawn", "name=study")
    changes = "game.split_seed=1 +game.task.noise=2"
    (extended,) = planned(f"-m extend=study {changes}")
    (typed,) = planned(f"{' '.join(WORDS)} +game.task._target_=tasks.Drawn {changes}")
    assert extended.game == typed.game


@pytest.mark.parametrize(("rows", "missing"), [([0, 1, 2], []), ([0, 1, 0], ["repeats"])])
def test_a_stored_task_that_repeated_an_input_is_outdated(outputs, rows, missing):
    data = ObjectData({"rows": np.arange(3), "attributes": np.array(rows)[:, None]})
    store = Store.at(outputs)
    source = digest(data.files())
    save_files(store, source, data.files())
    task = {"_target_": "tasks.Drawn", "_source_": source}
    config = from_dict({"game": {"task": task, "found": data.found()}})
    provenance = {"lewis_hydra": "0.2.0", "devices": ["cpu"]}
    result = {"stop_reason": "reached", "provenance": provenance}
    assert missing_from_result(store, config, result) == missing
