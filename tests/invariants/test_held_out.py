"""What is held out was never trained on, by these weights or by their ancestors."""

import numpy as np

from tests.invariants.draws import NothingToTestError, assert_same, drawn, weights
from tests.invariants.files import HELD_OUT, edit_array, edit_table


def objects_of(run, held_out):
    """Return the values of a run's held-out objects, or of those that it trained on."""
    language = run.language()
    rows = language[(language.split != "train") == held_out]
    return set(zip(rows.a1.astype(int), rows.a2.astype(int), strict=True))


SOURCES = {
    "any": ("split", ""),
    "a table with repeats": ("objects", "repeats.csv"),
    "a task that draws its inputs": ("task", "RandomSums"),
    "a task that deals": ("task", "Scenes"),
}


@drawn(1, each=SOURCES)
def test_no_object_is_both_trained_on_and_held_out(draw, source):
    draw.include(*source)
    run = draw.train()
    assert objects_of(run, held_out=True)
    assert not objects_of(run, held_out=True) & objects_of(run, held_out=False)


OTHER_SPLITS = ["game.split_seed=1", "game.test_fraction=0.3", "game.validation_fraction=0.1"]


@drawn(1, each={"parent": 1, "grandparent": 2}, usually=["grandparent"])
def test_no_ancestor_was_trained_on_what_is_held_out(draw, generations):
    """Most other splits must be refused. The same one, or a smaller share of it, may train."""
    draw.exclude("origin", "split")
    if draw.has("npz|objects.csv"):  # these bring their own split
        draw.exclude("objects")
    role = draw.chance.choice(["sender", "receiver"])
    runs = [draw.train("game.test_fraction=0.2")]
    if generations == 2:
        runs.append(draw.train(f"game.test_fraction=0.2 agent.{role}_from={runs[0].id}"))
    start = f"game.test_fraction=0.2 agent.{role}_from={runs[-1].id} seed=1"
    seen = set().union(*(objects_of(run, held_out=False) for run in runs))
    assert not objects_of(draw.train(start), held_out=True) & seen
    for split in OTHER_SPLITS:
        if run := draw.train_unless_refused(f"{start} {split}"):
            assert not objects_of(run, held_out=True) & seen


def change_features():
    def change(features):
        changed = features.copy()
        changed[HELD_OUT] = 5 - 3 * features[HELD_OUT]
        return changed

    edit_array("features.npz", "features", change)
    edit_array("images.npz", "features", change)


def change_attributes():
    edit_array("features.npz", "attributes", lambda a: np.where(HELD_OUT[:, None], 3 - a, a))


def change_frequencies():
    edit_table("objects.csv", lambda t: t.assign(frequency=t.frequency.mask(HELD_OUT, 1000)))


def change_messages():
    edit_table("language.csv", lambda t: t.assign(message=t.message.mask(HELD_OUT, "0 0 0")))


CHANGES = {
    "features": (change_features, {"objects": "npz"}),
    "attributes": (change_attributes, {"objects": "features.npz"}),
    "frequencies": (change_frequencies, {"objects": "objects.csv"}),
    "taught messages": (change_messages, {"objects": "objects.csv", "stages": "language.csv"}),
    "given messages": (change_messages, {"objects": "objects.csv", "origin": "language.csv"}),
}


@drawn(1, each=CHANGES, usually=["features", "taught messages"])
def test_changing_held_out_rows_changes_no_weight(draw, case):
    change, features = case
    for name, pattern in features.items():
        draw.include(name, pattern)
    before = draw.train()
    change()
    after = draw.train(outputs="changed")
    if after.id == before.id:
        raise NothingToTestError
    trained = [name for name in weights(before) if name != "sender.messages"]  # a learner's table
    assert_same(*({name: weights(run)[name] for name in trained} for run in (before, after)))
