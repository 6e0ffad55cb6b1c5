"""A game's inputs, how frequent each is, and which of them are kept out of training."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.game import GameConfig
from lewis_hydra.errors import UserError

Integers = NDArray[np.int64]
Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Objects:
    """All the inputs of a game, and their splits.

    An input's row here is its number, which the rest of the code calls an `item`.
    """

    attributes: Integers  # [n, attributes] values from 0; there may be no attribute
    arrays: Arrays  # a file's or a user's game's, each [n, ...]: features, targets, context
    splits: dict[str, Integers]  # the items of each of `game.splits`, in a random order
    holdout: Integers  # the released split's items with exactly one 0; otherwise empty
    weights: NDArray[np.float64] | None  # [n] relative frequencies, unless they are uniform


def make_objects(game: GameConfig, arrays: Arrays) -> Objects:
    """List a game's inputs and split them.

    They are the rows of a user's `arrays`. Without those, they are the combinations of the
    attributes' values, in lexicographic order.
    """
    # NumPy promises that RandomState's stream never changes, which stored runs rely on.
    random = np.random.RandomState(game.split_seed)
    items = np.arange(game.n_inputs)
    if arrays:
        attributes = np.array(arrays["attributes"])
    elif game.sample:
        numbers, items = np.unique(_sampled(game, random), return_inverse=True)
        attributes = np.stack(np.unravel_index(numbers, game.sizes), axis=1)
    else:
        attributes = np.stack(np.unravel_index(items, game.sizes), axis=1)
    items = items[random.permutation(len(items))]
    holdout = items[:0]

    if game.split == "released":
        zeros = (attributes[items] == 0).sum(axis=1)
        holdout = items[zeros == 1]
        items = items[zeros == 0]
    if "split" in arrays:
        splits = {name: items[arrays["split"][items] == i] for i, name in enumerate(game.splits)}
    else:
        # Sender cannot know a one-hot value that it never saw; features need no such care.
        covered = game.split == "text" and "features" not in arrays
        spare = _spare(attributes[items], game) if covered else np.arange(len(items))
        test, validation, _ = np.split(spare, [game.n_test, game.n_test + game.n_validation])
        train = np.delete(items, np.concatenate([test, validation]))
        splits = {"train": train, "validation": items[validation], "test": items[test]}
    return Objects(attributes, arrays, splits, holdout, _weights(game, arrays))


def check_shares(game: GameConfig, arrays: Arrays) -> None:
    """Refuse a test or validation share that a user's data, or a thin sample, cannot spare."""
    splits = make_objects(game, arrays).splits
    spared = game.n_inputs - len(splits["train"])
    wanted = game.n_inputs - game.n_train
    if spared < wanted:
        other_way = "give the data a `split`" if arrays else "raise game.sample"
        raise UserError(
            f"game.test_fraction={game.test_fraction} and game.validation_fraction="
            f"{game.validation_fraction} ask for {wanted:,} of the {game.n_inputs:,} inputs, and "
            f"only {spared:,} can be spared, since every value must stay in training. Lower them "
            f"to {spared * 1000 // game.n_inputs / 1000:g} in all, or {other_way}"
        )


def _sampled(game: GameConfig, random: np.random.RandomState) -> Integers:
    """Draw the numbers of distinct inputs. The first ones hold every value of every attribute."""
    cover = [random.permutation(max(game.sizes)) % size for size in game.sizes]
    numbers = dict.fromkeys(np.ravel_multi_index(cover, game.sizes).tolist())
    while len(numbers) < game.n_inputs:
        drawn = random.randint(prod(game.sizes), size=game.n_inputs, dtype=np.int64)
        numbers.update(dict.fromkeys(drawn.tolist()))
    return np.array(list(numbers)[: game.n_inputs])


def _spare(attributes: Integers, game: GameConfig) -> Integers:
    """Find the first rows that training can do without, since none is the last to hold a value."""
    values = attributes + max(game.sizes) * np.arange(attributes.shape[1])
    left_in_training = np.bincount(values.ravel())
    wanted = game.n_test + game.n_validation
    rows: list[int] = []
    for row, own in enumerate(values):
        if len(rows) == wanted:
            break
        if left_in_training[own].min() > 1:
            left_in_training[own] -= 1
            rows.append(row)
    return np.array(rows, dtype=np.int64)


def _weights(game: GameConfig, arrays: Arrays) -> NDArray[np.float64] | None:
    if game.frequencies == "uniform":
        return None
    if game.frequencies == "data":
        return np.array(arrays["frequencies"])
    if game.frequencies == "zipf":
        return 1 / np.arange(1.0, game.n_inputs + 1)
    return np.array(game.frequencies, dtype=np.float64)
