"""A game's inputs, how frequent each is, and which of them are kept out of training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.game import Found, GameConfig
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

    @property
    def inputs(self) -> NDArray[Any]:
        """What Sender sees of each item, before it is made one-hot or standardized."""
        return self.arrays.get("inputs", self.arrays.get("features", self.attributes))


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
    elif "meanings" in arrays:
        of_meanings = make_objects(*_one_row_for_each_meaning(game, arrays)).splits
        meanings = arrays["meanings"][items]
        splits = {name: items[np.isin(meanings, own)] for name, own in of_meanings.items()}
    else:
        # Sender cannot know a one-hot value that it never saw; features need no such care.
        covered = game.split == "text" and game.inputs_are_one_hot
        spare = _spare(attributes[items], game) if covered else np.arange(len(items))
        test, validation, _ = np.split(spare, [game.n_test, game.n_test + game.n_validation])
        train = np.delete(items, np.concatenate([test, validation]))
        splits = {"train": train, "validation": items[validation], "test": items[test]}
    return Objects(attributes, arrays, splits, holdout, _weights(game, arrays))


def _one_row_for_each_meaning(game: GameConfig, arrays: Arrays) -> tuple[GameConfig, Arrays]:
    """Return the game and the arrays of a task's meanings, which are what is split."""
    _, first = np.unique(arrays["meanings"], return_index=True)
    features = 0 if game.inputs_are_one_hot else game.n_features
    found = Found(inputs=len(first), values=game.sizes, features=features, splits=None)
    game = replace(game, found=found, frequencies="uniform")
    return game, {"attributes": arrays["attributes"][first]}


def split_sizes(game: GameConfig, arrays: Arrays) -> dict[str, int]:
    """Count each split's inputs. Refuse a share that the data, or a thin sample, cannot spare."""
    if "meanings" in arrays:
        split_sizes(*_one_row_for_each_meaning(game, arrays))
    sizes = {name: len(items) for name, items in make_objects(game, arrays).splits.items()}
    spared = game.n_inputs - sizes["train"]
    wanted = game.n_inputs - game.n_train
    if spared < wanted and "meanings" not in arrays:
        other_way = "give the data a `split`" if arrays else "raise game.sample"
        raise UserError(
            f"game.test_fraction={game.test_fraction} and game.validation_fraction="
            f"{game.validation_fraction} ask for {wanted:,} of the {game.n_inputs:,} inputs, and "
            f"only {spared:,} can be spared, since every value must stay in training. Lower them "
            f"to {spared * 1000 // game.n_inputs / 1000:g} in all, or {other_way}"
        )
    return sizes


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
