"""Whatever changes a result changes the id, so a store never answers with a stale run."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.invariants.draws import (
    NothingToTestError,
    assert_same,
    drawn,
    everything,
    never_refused,
    weights,
)
from tests.invariants.features import FEATURES
from tests.invariants.files import MEANINGS, edit_array, edit_table


def edit_source():
    path = Path("users.py")
    path.write_text(path.read_text().replace("STRENGTH = 0.1", "STRENGTH = 0.3"))


def edit_prices():
    Path("prices.json").write_text("[3, 0, 2, 0, 1, 0]")


def edit_tolerance():
    Path("tolerance.json").write_text("3")


def edit_answers():
    np.savetxt("answers.txt", MEANINGS.max(axis=1), fmt="%d")


def edit_frequencies():
    edit_table("objects.csv", lambda table: table.assign(frequency=table.frequency**2))


def edit_features():
    edit_array("features.npz", "features", np.square)


def edit_language():
    edit_table("language.csv", lambda table: table.assign(message=list(table.message[::-1])))


# Each with the feature that reads the file, and a pattern for its options that do.
EDITS = {
    "a view's source": (edit_source, "view", ""),
    "a file that a method opens": (edit_prices, "method", "Prices$"),
    "a file that a keyword names": (edit_prices, "method", "PricesFrom"),
    "a file that a task's rule reads": (edit_tolerance, "task", "NearEnough"),
    "a file that a task's targets come from": (edit_answers, "task", "NearEnough"),
    "a table": (edit_frequencies, "objects", "objects.csv"),
    "features": (edit_features, "objects", "features.npz"),
    "a learner's language": (edit_language, "origin", "language.csv"),
    "an imitated language": (edit_language, "stages", "language.csv"),
}


def assert_not_stale(draw, before):
    """The store that holds `before` must now give what an empty one gives."""
    fresh = draw.train(outputs="empty")
    with never_refused():
        assert_same(everything(draw.train()), everything(fresh))
    if everything(fresh) == before:
        raise NothingToTestError


@drawn(1, each=EDITS, usually=["a file that a method opens", "a file that a task's rule reads"])
def test_an_edited_file_makes_a_new_run(draw, case):
    edit, feature, pattern = case
    draw.include(feature, pattern)
    before = everything(draw.train())
    edit()
    assert_not_stale(draw, before)


@drawn(1)
def test_another_option_makes_a_new_run(draw):
    draw.exclude("measure")  # a finished run keeps what it measured
    before = everything(draw.train())
    draw.include(draw.chance.choice([name for name in FEATURES if name != "measure"]))
    assert_not_stale(draw, before)


@drawn(1, each={"parent": "parent=", "weights": "_from="}, usually=["parent"])
def test_a_run_follows_an_origin_that_was_trained_again(draw, pattern):
    draw.include("origin", pattern)
    before = draw.train()
    old = weights(draw.train_first())
    seed = torch.manual_seed
    with pytest.MonkeyPatch.context() as patch:  # as other hardware would, it finds other weights
        patch.setattr(torch, "manual_seed", lambda number: seed(number + 1))
        assert weights(draw.train_first("redo=true")) != old
    after = draw.train()
    expected = everything(after)
    assert_same(expected, everything(draw.train("redo=true")))
    if after.id == before.id:
        raise NothingToTestError
