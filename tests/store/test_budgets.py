import shutil
from dataclasses import replace

import pytest

from lewis_hydra.store import Store, trash
from tests.support.commands import ROOT, fingerprint
from tests.support.stores import contents, launch_here, quick, until

BUDGETS = {
    "on the cadence": ({}, [4, 9]),
    "off it, twice, and by one step": ({}, [5, 6, 11]),
    "epochs": ({"training.max_steps": None, "training.epoch_repeats": 12}, [1, 3]),
    "prefix engine": (
        {"training.path": "shared", "training.order": "random", "training.revisit": 0.25}
        | {"agent.reset_receiver_every": 4, "channel.noise": 0.1, "metrics.every": 4},
        [5, 11],
    ),
    "other parts": (
        {"game.name": "discrimination", "game.candidates": 2, "channel.variable": True}
        | {"population.senders": 2, "population.receivers": 2},
        [5, 9],
    ),
    "learner": ({"parent": True}, [19, 24]),
}


@pytest.mark.parametrize(("keys", "caps"), BUDGETS.values(), ids=BUDGETS)
def test_a_larger_budget_continues_and_ends_as_if_it_had_been_there(ids, store, keys, caps):
    keys = keys | {"seed": 5} | ({"parent": ids["parent"]} if "parent" in keys else {})
    cap = "training.max_epochs" if "training.max_steps" in keys else "training.max_steps"
    configs = [quick(keys | {cap: budget}) for budget in caps]
    fresh = Store.at(shutil.copytree(store.root, store.root.with_name("fresh")))
    for config in configs[:-1]:
        (shorter,) = launch_here(store, [config])
    before, steps = contents(shorter.path), []

    (longer,) = launch_here(store, configs[-1:], lambda step, _: not steps.append(step))
    assert steps[0] == configs[-2].step_budget and contents(shorter.path) == before
    assert longer.result()["provenance"]["continued_from"] == shorter.run_id
    assert fingerprint(longer.path) == fingerprint(launch_here(fresh, configs[-1:])[0].path)


def test_a_run_that_cannot_continue_trains_afresh_and_says_why(store, ids, caplog):
    def afresh(**keys):
        caplog.clear()
        (folder,) = launch_here(store, [quick({"training.max_steps": 8} | keys)])
        return "continued_from" not in folder.result()["provenance"] and caplog.text

    assert afresh(seed=9) == "" and afresh(**{"optimizer.lr": 0.1}) == ""  # no run is like these
    assert afresh() is False
    trash.discard(store, launch_here(store, [quick({"training.max_steps": 8})]), "redone")
    assert "being redone" in afresh()
    generations = {"population.generations": 2, "population.imitation_steps": 1}
    launch_here(store, [quick(generations)])
    assert "several stages" in afresh(**generations)

    parent = store.find(ids["parent"])
    files = {name: parent.read(name) for name in ("language.csv", "language_test.csv")}
    header, first, rest = files["language.csv"].split(b"\n", 2)
    changed = first[:-1] + (b"1" if first.endswith(b"0") else b"0")
    files["language.csv"] = b"\n".join([header, changed, rest])
    parent.finish(parent.result(), parent.history(), parent.agents(), files)
    assert afresh(parent=ids["parent"]) == ""  # with another language, no run is like it


def test_a_capped_run_of_the_released_version_is_not_continued(outputs, caplog):
    shutil.copytree(ROOT / "tests/data/store-format-1", outputs)
    config = Store.at(outputs).find("7c97905d51fa").config()
    training = replace(config.training, max_steps=config.step_budget + 1)
    launch_here(Store.at(outputs), [replace(config, training=training)], until(1))
    assert "capped run 7c97905d51fa: it kept no checkpoint" in caplog.text
