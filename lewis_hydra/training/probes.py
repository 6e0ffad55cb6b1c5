"""A user's probes: classes that measure during training, and cannot change the run."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config.parts import is_name
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import FeedForwardReceiver
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.round import Play, Round
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.training.methods import member_error, shape_of
from lewis_hydra.training.randomness import own_random_numbers

MAX_FLOATS = 2**26  # of a probe's inputs and messages. Of a larger split it gets a random sample


@dataclass
class GreedyPlay(Play):
    """A probe's `play`, which holds a whole split played greedily and without noise.

    It has these members too. An agent's state is what enters its `head`, or else its last linear
    layer.
    """

    states: tuple[list[Tensor], list[Tensor]] = ([], [])  # Sender's and Receiver's, call by call

    @classmethod
    def of(cls, game: Round, sender: nn.Module, receiver: nn.Module, split: str) -> "GreedyPlay":
        task = game.task
        channel = game.config.channel
        if not len(task.splits.get(split, ())):
            splits = ", ".join(name for name, items in task.splits.items() if len(items))
            raise UserError(f"this game has no {split!r} split, only {splits}")
        seen = prod(task.inputs.shape[1:]) * (1 + game.config.game.most_candidates)
        most = max(1, MAX_FLOATS // (seen + channel.c_len * channel.n_symbols))
        items = task.splits[split][:most]  # they are in random order
        weight = torch.full((len(items),), 1 / len(items), device=task.device)
        states: tuple[list[Tensor], list[Tensor]] = ([], [])
        hooks = [
            head.register_forward_pre_hook(lambda _, given, calls=calls: calls.append(given[0]))
            for agent, calls in zip((sender, receiver), states, strict=True)
            if (head := _head(agent)) is not None
        ]

        def choose(log_probs: Tensor, _position: int) -> Tensor:
            return one_hot(log_probs.argmax(dim=1), channel.n_symbols)

        with torch.no_grad():
            play = game.play(sender, receiver, task.deal(items, split), weight, choose, None)
        for hook in hooks:
            hook.remove()
        return cls(**vars(play), states=states)

    def on(self, split: str) -> "GreedyPlay":
        """Return the same round for another split, such as `test`."""
        other = self.of(self.round, self.sender, self.receiver, split)
        other.step = self.step
        other.stage = self.stage
        return other

    @property
    def sender_state(self) -> Tensor:
        """Sender's state as it chose its last symbol, [batch, n]."""
        return self._last(self.states[0], "Sender")

    @property
    def receiver_state(self) -> Tensor:
        """Receiver's state after it has read the message, [batch, n]."""
        return self._last(self.states[1], "Receiver")

    def _last(self, calls: list[Tensor], role: str) -> Tensor:
        if not calls:
            raise UserError(f"this {role} has no state: it calls no `head` and no linear layer")
        if len(calls) != self.spoken.shape[1]:
            return calls[-1].flatten(1)
        last = self.spoken.sum(dim=1) - 1  # it was called once for each position
        return torch.stack(calls)[last, torch.arange(len(last), device=last.device)].flatten(1)


def _head(agent: nn.Module) -> nn.Module | None:
    """Find the module whose input counts as an agent's state."""
    if isinstance(agent, FeedForwardReceiver):
        return agent[-1]
    for module in agent.modules():  # the outermost first: a user's encoder may have a head too
        if isinstance(head := getattr(module, "head", None), nn.Module):
            return head
    layers = [module for module in agent.modules() if isinstance(module, nn.Linear)]
    return layers[-1] if layers else None


def _copy(agent: nn.Module) -> nn.Module:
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
            play = GreedyPlay.of(game, _copy(pair[0]), _copy(pair[1]), "train")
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
