"""The round as `Step` and the methods see it, when players have computed it."""

import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.engines.shared.compiler import Floats, Indices, f32
from lewis_hydra.engines.shared.players import Gradients, ReceiverPlayer, SenderPlayer, array
from lewis_hydra.engines.shared.rows import compiled_cells
from lewis_hydra.errors import UserError
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.round import Play
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.population import Turn
from lewis_hydra.training.step import Step

TERMS = ("task_loss", "log_prob", "entropy")  # the rows of `terms`


class Pair(NamedTuple):
    """The players of a Sender and a Receiver."""

    sender: SenderPlayer
    receiver: ReceiverPlayer
    anchor: Tensor  # for autograd, it stands for all the agents' parameters

    @classmethod
    def of(cls, sender: SenderPlayer, receiver: ReceiverPlayer, agents: nn.Module) -> "Pair":
        parameters = [each for each in agents.parameters() if each.requires_grad]
        with torch.enable_grad():
            return cls(sender, receiver, _Anchor.apply(*parameters))  # type: ignore[no-untyped-call]


class SharedPlay(Play):
    """Makes each tensor only if it is asked for, and keeps the gradient that a loss leaves there.

    The players then take those `gradients` further back.
    """

    def __init__(self, step: Step, turn: Turn, batch: Batch, pair: Pair) -> None:
        self.round = step.round
        self.step = step.number
        self.stage = step.stage
        self.sender, self.receiver, _ = turn
        self.trial = batch.trial
        self.weight = batch.weight
        self._batch = batch
        self._estimator = step.estimator
        self._anchor = pair.anchor
        self.players = pair.sender, pair.receiver
        self._random_state = torch.get_rng_state() if step.methods.objects else None
        self.gradients: Gradients = {}
        self.is_learning = False  # whether a backward pass is now the step's own
        self.is_over = False
        self.terms = np.empty((len(TERMS), len(batch.weight)), f32)
        self.chosen: Indices = pair.sender.speak(batch, self.terms[1:])
        pair.receiver.answer(self, batch, self.chosen, self.terms[0])
        self.cost = self.terms[0]  # to which the engine adds the length cost

    def keep(self) -> None:
        """Compute now what could no longer be computed once the weights have changed."""
        _ = self.output
        if self.round.config.channel.variable:
            _ = self._speech

    def keep_all(self) -> None:
        """Compute every member, for a method that holds on to this `play` after its step."""
        for name, member in vars(SharedPlay).items():
            if isinstance(member, cached_property) and not name.startswith("_"):
                with suppress(UserError):  # an agent without a state
                    getattr(self, name)

    @cached_property
    def inputs(self) -> Tensor:  # type: ignore[override]
        return self.players[0].inputs()

    @cached_property
    def sender_cost(self) -> Tensor:  # type: ignore[override]
        return torch.tensor(self.cost)  # unless `Step.sender_cost` has set it

    def replay(self, sender: nn.Module) -> Tensor:
        with compiled_cells():
            return super().replay(sender)

    @cached_property
    def _speech(self) -> tuple[Indices, Floats]:
        return self.players[0].speech()

    @cached_property
    def said(self) -> Tensor:  # type: ignore[override]
        said = one_hot(torch.from_numpy(self._speech[0]), self.round.config.channel.n_symbols)
        return self._lend("said", said.numpy()) if self._estimator.passes_gradients else said

    @cached_property
    def message(self) -> Tensor:  # type: ignore[override]
        if self._estimator.passes_gradients and not self.round.config.channel.variable:
            return self.said
        return self.round.message_of(torch.from_numpy(self.chosen))

    @cached_property
    def symbols(self) -> Tensor:
        return torch.tensor(self.chosen)

    @cached_property
    def heard(self) -> Tensor:  # type: ignore[override]
        with torch.enable_grad():
            return self.players[1].heard(self, self._batch)

    @cached_property
    def seen(self) -> Any:  # type: ignore[override]
        return self.players[1].seen

    @cached_property
    def log_probs(self) -> Tensor:  # type: ignore[override]
        return self._lend("log_probs", self._speech[1])

    @cached_property
    def output(self) -> Tensor:  # type: ignore[override]
        return self._lend("output", self.players[1].output())

    @cached_property
    def task_loss(self) -> Tensor:  # type: ignore[override]
        return self._lend("task_loss", self.terms[0].copy())

    @cached_property
    def log_prob(self) -> Tensor:
        return self._lend("log_prob", self.terms[1].copy())

    @cached_property
    def entropy(self) -> Tensor:
        return self._lend("entropy", self.terms[2].copy())

    @cached_property
    def sender_state(self) -> Tensor:
        return self._lend("sender_state", self.players[0].state(self))

    @cached_property
    def receiver_state(self) -> Tensor:
        return self._lend("receiver_state", self.players[1].state(self))

    def _lend(self, name: str, values: Floats) -> Tensor:
        """Make a member's values a tensor with a gradient, even if a `cost` is the first to ask."""
        backward = partial(_member_backward, weakref.ref(self), name)  # a cycle would hold memory
        with torch.enable_grad():
            member: Tensor = _Member.apply(backward, values, self._anchor)  # type: ignore[no-untyped-call]
        return member

    @cached_property
    def _as_written(self) -> Play:
        """The same round once more, all under autograd."""

        def choose(log_probs: Tensor, position: int) -> Tensor:
            if self._estimator.passes_gradients:
                return self._estimator.choose(log_probs, self._batch.sampling[:, position])
            return self.said[:, position]

        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(cast(Tensor, self._random_state))
            agents = self.sender, self.receiver
            return self.round.play(*agents, self.trial, self.weight, choose, self._batch.corruption)


def _member_backward(
    reference: Callable[[], SharedPlay | None], name: str, gradient: Tensor
) -> Tensor | None:
    """Keep a member's gradient for the players, or return that of the anchor."""
    play = reference()
    if play is None or play.is_over:
        raise UserError(f"a loss uses `play.{name}` of an earlier step: keep it with .detach()")
    if play.is_learning:
        values = array(gradient)
        play.gradients[name] = play.gradients[name] + values if name in play.gradients else values
        return None
    # A method itself asks for a gradient, as for a penalty on it.
    with torch.enable_grad():
        member = getattr(play._as_written, name)
    found = torch.autograd.grad(
        member,
        cast(Any, play._anchor.grad_fn).parameters,
        gradient,
        retain_graph=True,
        create_graph=torch.is_grad_enabled(),
        materialize_grads=True,
    )
    return torch.cat([each.flatten() for each in found])


class _Member(torch.autograd.Function):
    """Values that a player computed from the agents' parameters."""

    @staticmethod
    def forward(ctx: Any, backward: Callable[..., Any], values: Floats, _anchor: Tensor) -> Any:
        ctx.backward_to_anchor = backward
        return torch.from_numpy(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        return None, None, ctx.backward_to_anchor(*gradients)


class _Anchor(torch.autograd.Function):
    """Parameters end to end, without their values. It serves for many steps."""

    @staticmethod
    def forward(ctx: Any, *parameters: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        ctx.parameters = parameters
        return torch.empty(sum(map(Tensor.numel, parameters)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        if gradients[0] is None:
            return (None,) * len(ctx.parameters)
        parts = gradients[0].split([each.numel() for each in ctx.parameters])
        return tuple(map(Tensor.view_as, parts, ctx.parameters))
