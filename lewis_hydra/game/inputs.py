"""The input space and its splits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.schema import GameConfig

Inputs = NDArray[np.int64]  # [n, i_att] attribute values


@dataclass(frozen=True)
class Split:
    train: Inputs
    test: Inputs
    holdout: Inputs  # the released split's inputs with exactly one 0; otherwise empty


def split_inputs(game: GameConfig) -> Split:
    # NumPy promises that RandomState's stream never changes, which stored runs rely on.
    random = np.random.RandomState(game.split_seed)
    inputs = _sampled(game, random) if game.sample else _decode(np.arange(game.n_inputs), game)
    inputs = inputs[random.permutation(len(inputs))]
    if game.split == "released":
        zeros = (inputs == 0).sum(axis=1)
        kept = inputs[zeros == 0]
        return Split(kept[game.n_test :], kept[: game.n_test], inputs[zeros == 1])
    tested = _choose_test(inputs, game)
    return Split(inputs[~tested], inputs[tested], inputs[:0])


def _decode(numbers: NDArray[np.int64], game: GameConfig) -> Inputs:
    return numbers[:, None] // _place_values(game) % game.i_val


def _place_values(game: GameConfig) -> NDArray[np.int64]:
    return game.i_val ** np.arange(game.i_att, dtype=np.int64)[::-1]


def _sampled(game: GameConfig, random: np.random.RandomState) -> Inputs:
    """Distinct inputs, the first i_val of which hold every value of every attribute."""
    cover = np.stack([random.permutation(game.i_val) for _ in range(game.i_att)], axis=1)
    numbers = dict.fromkeys((cover @ _place_values(game)).tolist())
    while len(numbers) < game.n_inputs:
        drawn = random.randint(game.i_val**game.i_att, size=game.n_inputs, dtype=np.int64)
        numbers.update(dict.fromkeys(drawn.tolist()))
    return _decode(np.array(list(numbers)[: game.n_inputs]), game)


def _choose_test(inputs: Inputs, game: GameConfig) -> NDArray[np.bool_]:
    """Take the first inputs for testing, passing over any that is the last to hold a value."""
    values = inputs + game.i_val * np.arange(game.i_att)
    left_in_training = np.bincount(values.ravel())
    tested = np.zeros(len(inputs), dtype=bool)
    wanted = game.n_test
    for row, own in enumerate(values):
        if left_in_training[own].min() > 1:
            left_in_training[own] -= 1
            tested[row] = True
            if (wanted := wanted - 1) == 0:
                break
    return tested
