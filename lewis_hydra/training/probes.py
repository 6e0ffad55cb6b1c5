"""A user's probes: classes that measure during training, and cannot change the run."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from math import ceil, prod
from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config.parts import is_name
from lewis_hydra.errors import UserError
from lewis_hydra.game.round import Play, Round, choose_likeliest
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.training.evaluation import TRIALS_IN_TRAINING
from lewis_hydra.training.methods import member_error, shape_of
from lewis_hydra.training.randomness import own_random_numbers

MAX_FLOATS = 2**26  # of a probe's inputs and messages. Of a larger split it gets a random sample


@dataclass
class GreedyPlay(Play):
    """A probe's `play`, which holds a whole split played greedily and without noise.

    It has this member too.
    """

    @classmethod
    def of(cls, game: Round, sender: nn.Module, receiver: nn.Module, split: str) -> "GreedyPlay":
        task = game.task
        if not len(task.splits.get(split, ())):
            splits = ", ".join(name for name, items in task.splits.items() if len(items))
            raise UserError(f"this game has no {split!r} split, only {splits}")
        width = game.config.game.n_features if game.config.game.deals else task.inputs[0].numel()
        seen = width * (game.config.game.set_size + game.config.game.most_candidates)
        said = sum(symbols for _, symbols in game.config.turns)
        most = max(1, MAX_FLOATS // (seen + said))
        items = task.splits[split]
        if game.config.messages_vary:  # one round would not show what is said of an item
            items = items.repeat(ceil(TRIALS_IN_TRAINING / len(items)))
        items = items[:most]  # they are in random order
        weight = torch.full((len(items),), 1 / len(items), device=task.device)
        with torch.no_grad():
            trial = task.deal(items, split)
            return cls(**vars(game.play(sender, receiver, trial, weight, choose_likeliest, None)))

    def on(self, split: str) -> "GreedyPlay":
        """Return the same round for another split, such as `test`."""
        other = self.of(self.round, self.sender, self.receiver, split)
        other.step = self.step
        other.stage = self.stage
        return other


def copy_of(agent: nn.Module) -> nn.Module:
    """Copy an agent, even one that holds a tensor with a gradient, which deepcopy refuses."""
    held = (value for module in agent.modules() for value in vars(module).values())
    copies = {id(value): value.detach().clone() for value in held if isinstance(value, Tensor)}
    return deepcopy(agent, copies).eval()


def measure(
    probes: Mapping[str, Any],
    game: Round,
    pair: tuple[nn.Module, nn.Module],
    step: int,
    stage: str,
    taken: Collection[str],
) -> dict[str, tuple[str, float]]:
    """Let each probe measure, with its own copies of the agents and its own random numbers.

    By column, `metric_KEY`, it gives the probe's key in the config and the number. A probe may not
    use a column that is `taken`.
    """
    row: dict[str, tuple[str, float]] = {}
    for key, probe in probes.items():
        with own_random_numbers(game.task.device, game.config.seed, step):
            play = GreedyPlay.of(game, copy_of(pair[0]), copy_of(pair[1]), "train")
            play.step = step
            play.stage = stage
            values = probe.measure(play)
        if not isinstance(values, Mapping):
            problem = f"must return a dictionary of numbers, not {shape_of(values)}"
            raise member_error(key, probe, "measure", problem)
        for name, value in values.items():
            if not is_name(name) or EXTRA + name in (*row, *taken):
                problem = f"needs new names of letters, digits and _, unlike {name!r}"
                raise member_error(key, probe, "measure", problem)
            if not hasattr(value, "__float__") or prod(getattr(value, "shape", ())) != 1:
                problem = f"must give one number for {name!r}, not {shape_of(value)}"
                raise member_error(key, probe, "measure", problem)
            row[EXTRA + name] = key, float(value.item() if hasattr(value, "item") else value)
    return row
