"""What a run takes from another: starting weights, or a parent's language."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import lewis_hydra
from lewis_hydra import UserError
from lewis_hydra.config import run_id
from lewis_hydra.config.keys import with_values
from lewis_hydra.game.objects import make_objects
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.outdated import missing_from_result
from tests.support.commands import ROOT, TINY
from tests.support.launching import planned

WORDS = [*(word for word in TINY if not word.startswith("game.")), "training.path=reference"]


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def train(words):
    return lewis_hydra.train(*WORDS, *words.split())


def plan(words):
    return planned(f"{' '.join(WORDS)} {words}")


def table(name, rows, header="colour,shape"):
    Path(name).write_text("\n".join([header, *map(",".join, rows)]))
    return f"game.data={name}"


def inputs_in(run, split):
    language = run.language()
    return set(language[language["split"] == split][["a1", "a2"]].itertuples(index=False))


@pytest.mark.parametrize("role", ["sender", "receiver"])
def test_weights_are_refused_just_if_they_saw_a_held_out_input(role):
    first = train("game.i_val=4 game.test_fraction=0.25")
    outcomes = set()
    for split in ("test_fraction=0.125", "test_fraction=0.5", "split_seed=1", "test_fraction=0"):
        words = f"game.i_val=4 game.{split}"
        leaked = inputs_in(train(words), "test") & inputs_in(first, "train")
        outcomes.add(bool(leaked))
        if leaked:
            with pytest.raises(UserError, match=f"run {first.id} was trained on {len(leaked)} of"):
                plan(f"{words} agent.{role}_from={first.path}")
        else:
            assert plan(f"{words} agent.{role}_from={first.path}")
    assert outcomes == {True, False}


def test_what_an_ancestor_saw_counts_too():
    objects = [*product("rgb", "xyz")]

    def data(name, **splits):
        rows = [(*each, splits.get("".join(each), "train")) for each in objects]
        return table(name, [row for row in rows if row[2]], "colour,shape,split")

    first = train(data("first.csv", rx="test"))
    second = train(f"{data('second.csv', rx='test', gy='')} agent.sender_from={first.path}")
    fair = f"{data('fair.csv', rx='test')} agent.sender_from={second.path}"
    leaky = f"{data('leaky.csv', gy='test', rx='test')} agent.sender_from={second.path}"
    with pytest.raises(UserError, match=f"run {first.id} was trained on 1 of the 2"):
        plan(leaky)
    shutil.rmtree(first.path)
    with pytest.raises(UserError, match=f"began in run {first.id}, which is not in the store"):
        plan(leaky)
    assert plan(fair)


@pytest.mark.parametrize("removed", [False, True])
def test_extend_checks_the_weights_again(removed):
    first = train("game.i_val=4")
    train(f"game.i_val=4 agent.sender_from={first.path} name=study")
    if removed:
        shutil.rmtree(first.path)
    assert planned("-m extend=study seed=1")
    with pytest.raises(UserError, match="holds out"):
        planned("-m extend=study game.split_seed=1")


def test_weights_keep_the_numbers_of_their_values():
    first = train(table("first.csv", product(["blue", "green", "red"], "xyz")))
    start = f"agent.sender_from={first.path} game.test_fraction=0"
    with pytest.raises(UserError, match="'green' as number 1, and this game as number 0"):
        plan(f"{table('later.csv', product(['green', 'red', 'white'], 'xyz'))} {start}")
    assert plan(f"{table('later.csv', product(['azure', 'Green', 'red'], 'xyz'))} {start}")


def test_weights_keep_the_scale_of_their_features():
    points = np.random.default_rng(0).random((30, 3))
    np.save("all.npy", points)
    np.save("half.npy", points[:15])
    game = "game=discrimination game.test_fraction=0"
    first = train(f"{game} game.data=all.npy")
    with pytest.raises(UserError, match=r"scaled otherwise.*game\.standardize=false"):
        plan(f"{game} game.data=half.npy agent.sender_from={first.path}")
    game += " game.standardize=false"
    first = train(f"{game} game.data=all.npy")
    later = train(
        f"{game} game.data=half.npy agent.sender_from={first.path} training.frozen=[sender]"
    )
    assert np.array_equal(first.speak(points), later.speak(points))


def change_a_message(parent):
    """Leave a run with another language, as training it again on another CPU may."""
    folder = RunFolder(parent)
    names = [path.name for path in parent.glob("*.csv")] + ["guesses.json"]
    files = {name: folder.read(name) for name in names}
    header, first, *rest = files["language.csv"].decode().splitlines()
    other = first[:-1] + ("1" if first.endswith("0") else "0")
    files["language.csv"] = "\n".join([header, other, *rest, ""]).encode()
    folder.finish(folder.result(), folder.history(), folder.agents(), files)


def test_a_parents_other_language_makes_other_learners():
    parent = train("game.i_val=4")
    old = train(f"parent={parent.path}")
    change_a_message(parent.path)
    new = train(f"parent={parent.path}")
    assert old.id != new.id
    assert (old.language()["message"] != new.language()["message"]).sum() == 1
    assert lewis_hydra.load_results()["parent"].nunique() == 2


def test_learners_of_0_3_0_are_found_while_their_parent_speaks_what_they_learnt(outputs):
    shutil.copytree(ROOT / "tests/data/store-0.3.0", outputs)
    base = json.loads((ROOT / "tests/data/store-0.3.0.json").read_text())
    learner = base["finished"]["learner"]
    line = f"{base['base']} {learner['words']}"
    assert [*map(run_id, planned(line))] == [learner["id"]]
    change_a_message(*outputs.glob("runs/*f442eb8abc9e"))
    assert [*map(run_id, planned(line))] != [learner["id"]]


def test_stored_runs_whose_weights_leaked_are_outdated(outputs):
    first = train("game.i_val=4 game.test_fraction=0.25")
    child = train(f"game.i_val=4 game.test_fraction=0.25 agent.sender_from={first.path}")
    of_0_3_0 = child.result | {"provenance": {"lewis_hydra": "0.2.0", "devices": ["cpu"]}}
    store = Store.at(outputs)
    config = store.find(child.id).config()
    outcomes = set()
    for key, value in [("test_fraction", f) for f in (0, 0.125, 0.25, 0.5)] + [("split_seed", 1)]:
        changed = with_values(config, {f"game.{key}": value})
        trained, held_out = (make_objects(each.game, {}).splits for each in (config, changed))
        leaked = bool(set(trained["train"]) & set(held_out["test"]))
        assert missing_from_result(store, changed, of_0_3_0) == ["starting_weights"] * leaked
        outcomes.add(leaked)
    assert outcomes == {True, False}
