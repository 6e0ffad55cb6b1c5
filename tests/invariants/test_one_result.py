"""One id has one result, however its run came about."""

import numpy as np
import pytest

import lewis_hydra
from lewis_hydra.store import RunFolder
from lewis_hydra.store.folder import CHECKPOINT
from tests.invariants.draws import NothingToTestError, assert_same, drawn, everything, never_refused
from tests.support.stores import command

STATE = {
    "any": ("recipe", ""),
    "an array": ("method", "RareSymbols"),
    "a counter": ("sender", "Warming"),
    "a file's generator": ("noise", "Erasures"),
    "a class's list": ("method", "Replay"),
    "a dialogue": ("dialogue", ""),
}


@drawn(1, each=STATE)
def test_a_killed_run_ends_as_a_calm_one(draw, state):
    draw.include(*state)
    calm = draw.train(outputs="calm")
    words = draw.words("training.checkpoint_seconds=0")
    steps = range(1, calm.result["steps"])
    kills = draw.chance.sample(steps[1:], 2)
    saved = []
    write = RunFolder.write_checkpoint

    def write_or_die(folder, arrays, step, state, name=CHECKPOINT):
        if name == CHECKPOINT:
            if step in kills:
                kills.remove(step)
                raise KeyboardInterrupt
            saved.append(step)
        write(folder, arrays, step, state, name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunFolder, "write_checkpoint", write_or_die)
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                draw.train_words(words)
        killed = draw.train_words(words)
    assert saved == list(steps), "it began again, and did not resume"
    assert killed.id == calm.id
    assert_same(everything(killed), everything(calm))


@drawn(1)
def test_a_continued_run_ends_as_one_that_had_its_budget(draw):
    straight = draw.train(outputs="straight")
    draw.train(f"training.max_steps={draw.chance.choice([3, 4, 5])}")
    continued = draw.train()
    assert continued.id == straight.id
    assert_same(everything(continued), everything(straight))
    if "continued_from" not in continued.result["provenance"]:
        raise NothingToTestError


@drawn(1, each=STATE, usually=["any", "a file's generator"])
def test_a_run_does_not_depend_on_those_before_it(draw, state):
    draw.include(*state)
    alone = draw.train("seed=2", outputs="alone")
    last = draw.sweep("seed=1,2")[alone.id]
    assert_same(everything(last), everything(alone))


@drawn(1)
def test_an_export_trains_the_same_runs(draw):
    (run,) = draw.sweep("name=study").values()
    command("export", "--sweep", "study", "--to", "elsewhere/supplement")
    with pytest.MonkeyPatch.context() as patch, never_refused():
        patch.chdir("elsewhere")  # where none of the user's files are
        words = ["experiment=study", "wandb.mode=disabled", "device=cpu", "outputs=outputs"]
        exported = draw.sweep_words(words, config_dir="supplement")
        again = everything(exported[run.id])
    assert_same(again, everything(run))


@drawn(1)
def test_a_loaded_run_speaks_its_stored_language(draw):
    if draw.has("Scenes|sender_sees|dialogue"):  # a row does not hold all that Sender saw
        raise NothingToTestError
    run = lewis_hydra.load_run(draw.train().id, trust_code=True)
    language = run.language()
    inputs = language[["a1", "a2"]].to_numpy().astype(int)
    if (data := draw.options.get("objects", "")).count(".npz"):
        with np.load(data.split()[0].removeprefix("game.data=")) as file:
            inputs = file["features"][language["object"]]
    said = [" ".join(map(str, message[message >= 0])) for message in run.speak(inputs)]
    assert said == list(language.message)
