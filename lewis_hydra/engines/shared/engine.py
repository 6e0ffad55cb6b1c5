"""One step of training on prefix trees: what `training/step.py` defines, computed faster."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.engines.shared.classifier import ClassifyingReceiver
from lewis_hydra.engines.shared.compiler import Floats, Indices, f32
from lewis_hydra.engines.shared.estimators import COMPILED_ESTIMATORS
from lewis_hydra.engines.shared.optimizers import compile_optimizer
from lewis_hydra.engines.shared.products import BF16, BLAS, SMALL
from lewis_hydra.engines.shared.receiver import NO_NOISE, SharedReceiver
from lewis_hydra.engines.shared.sender import SharedSender
from lewis_hydra.engines.shared.tree import Workspace
from lewis_hydra.engines.table import WIDE
from lewis_hydra.game.agents.sender_receiver import Receiver, Sender
from lewis_hydra.game.round import Play, Round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.population import Turn
from lewis_hydra.training.step import Engine, Learn, RoundSummary, Step


class SharedEngine(Engine):
    """The engine of `training.path=shared`, for the built-in GRUs and LSTMs on a CPU."""

    def __init__(self, config: Config, task: Task, precision: str, rows: int) -> None:
        self.config = config
        self.precision = precision
        self.greedy = Round(config, task)
        agent = config.agent
        c_len = config.channel.c_len
        self.fp32 = BLAS if agent.widest >= WIDE else SMALL
        # A workspace for Senders and one for Receivers. Greedy play is always in fp32.
        networks = agent.of_sender, agent.of_receiver
        self.strict = [Workspace(rows, c_len, network.layers, self.fp32) for network in networks]
        quick = [Workspace(rows, c_len, network.layers, BF16) for network in networks]
        self.spaces = quick if precision == "bf16" else self.strict
        self.players: dict[tuple[nn.Module, Round], Any] = {}

    def prepare(self, step: Step, rows: int, state: list[Tensor]) -> Learn:
        optimizer = compile_optimizer(step.optimizer, self.fp32)
        totals = step.totals.numpy()

        @np.errstate(all="ignore")  # the trainer reports a diverged run
        def learn(turn: Turn, batch: Batch) -> None:
            loss, (cost, _, entropy, _, sender_cost) = self._play(step, turn, batch)
            optimizer.step(turn.updated, turn.updated)  # no other agent has a gradient
            weight = batch.weight.numpy()
            step.estimator.observe(float(weight @ sender_cost))
            totals[:] += loss, weight @ cost, weight @ entropy

        return learn

    def backward(self, step: Step, turn: Turn, batch: Batch) -> tuple[Tensor, RoundSummary]:
        loss, summary = self._play(step, turn, batch)
        return torch.tensor(loss), RoundSummary(*map(torch.from_numpy, summary))

    def _play(self, step: Step, turn: Turn, batch: Batch) -> tuple[float, list[Any]]:
        """Play a batch, and give the updated agents their gradients.

        Return the loss, and the members of a `RoundSummary` as arrays.
        """
        channel = self.config.channel
        sender = self._player(turn.sender, step.round)
        receiver = self._player(turn.receiver, step.round)
        terms = np.zeros((3, len(batch.weight)), f32)  # the task's loss, log-probability, entropy

        if sender:
            message = sender.speak(batch.items, _array(batch.sampling), terms[1:])
        else:
            message = _array(self.speak(turn.sender, batch.items))
        receiver.read(message, _array(batch.corruption) if channel.noise else NO_NOISE)
        receiver.head_forward(batch.trial, terms[0])

        def play() -> _TreePlay:
            return _TreePlay(step, turn, batch, sender, receiver, message, terms)

        if find_factors := COMPILED_ESTIMATORS.get(type(step.estimator)):
            cost = sender_cost = terms[0]
            if channel.length_cost:
                cost = sender_cost = cost + _length_cost(step.round, batch, receiver, message)
            if step.methods.objects or self.config.estimator.reward == "accuracy":
                sender_cost = _array(step.sender_cost(play(), torch.from_numpy(cost)))
            factors = find_factors(step.estimator, sender_cost, terms[1]) * batch.weight.numpy()
            terms[0] = cost
            loss = float(np.vdot(factors, terms))
            summary = [*terms, message, sender_cost]
        else:
            total, tensors = step.loss(played := play())
            factors = torch.autograd.grad(total, played.terms)[0].numpy()
            loss = total.item()
            summary = list(map(_array, tensors))

        if turn.receiver in turn.updated:
            receiver.backward(factors[0])
        if sender and turn.sender in turn.updated:
            sender.backward(message, factors[1:])
        return loss, summary

    def speak(self, sender: nn.Module, items: Tensor) -> Tensor:
        if player := self._player(sender, self.greedy):
            return torch.from_numpy(player.speak(items))
        return sender.get_buffer("messages")[items]

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        player = self._player(receiver, self.greedy)
        task = self.greedy.task
        player.read(_array(symbols))
        output = player.agent.head(player.states_at(0), **task.context(trial))
        return task.guess(output.float(), trial)

    def _player(self, agent: nn.Module, game: Round) -> Any:
        """Return an agent's counterpart on this engine, or None for a learner's Sender."""
        if (agent, game) not in self.players:
            greedy = game is self.greedy
            senders, receivers = self.strict if greedy else self.spaces
            player: Any = None
            if isinstance(agent, Sender):
                player = SharedSender(agent, game, senders)
            elif isinstance(agent, Receiver):
                classifies = type(game.task) is ClassifyingReceiver.TASK and not greedy
                kind = ClassifyingReceiver if classifies else SharedReceiver
                player = kind(agent, game, receivers, greedy)
            self.players[agent, game] = player
        return self.players[agent, game]


def _length_cost(game: Round, batch: Batch, receiver: SharedReceiver, message: Indices) -> Any:
    """Do as `VariableChannel.length_cost` does, without making the one-hot message."""
    channel = game.config.channel
    price = channel.length_cost
    if channel.laziness:
        right = game.task.right(game.task.guess(receiver.output(), batch.trial), batch.trial)
        price *= np.average(right.numpy(), weights=batch.weight.numpy()) ** channel.laziness
    return f32(price) * (message < channel.c_voc).sum(axis=1, dtype=f32)


class _TreePlay(Play):
    """The round as `Step` and the methods see it. A tensor is made only if it is asked for."""

    def __init__(
        self,
        step: Step,
        turn: Turn,
        batch: Batch,
        sender: SharedSender | None,
        receiver: SharedReceiver,
        message: Indices,
        terms: Floats,
    ) -> None:
        self.round = step.round
        self.step = step.number
        self.stage = step.stage
        self.sender, self.receiver, _ = turn
        self.trial = batch.trial
        self.weight = batch.weight
        self._choose = step.estimator.choose
        self._batch = batch
        self._sender = sender
        self._receiver = receiver
        self.terms = torch.tensor(terms, requires_grad=True)
        self.task_loss, self._log_prob, self._entropy = self.terms
        self.message = self.round.message_of(torch.from_numpy(message))

    @property
    def log_prob(self) -> Tensor:
        return self._log_prob

    @property
    def entropy(self) -> Tensor:
        return self._entropy

    @cached_property
    def inputs(self) -> Tensor:  # type: ignore[override]
        if self._sender and self._sender.by_row:
            return self._sender.seen
        return self.round.inputs_of(self.trial.items)

    @cached_property
    def heard(self) -> Tensor:  # type: ignore[override]
        return self.round.carry(self.message, self._batch.corruption)

    @cached_property
    def output(self) -> Tensor:  # type: ignore[override]
        return self._receiver.output()

    @property
    def said(self) -> Tensor:  # type: ignore[override]
        return self._speech[0]

    @property
    def log_probs(self) -> Tensor:  # type: ignore[override]
        return self._speech[1]

    @cached_property
    def _speech(self) -> tuple[Tensor, Tensor]:
        if self._sender and not self.round.config.channel.variable:
            return self.message, self._sender.log_probs(len(self.message))

        def choose(log_probs: Tensor, position: int) -> Tensor:
            drawn = self._choose(log_probs, self._batch.sampling[:, position])
            return self.message[:, position].where(self.spoken[:, position, None], drawn)

        # The tree stops at a message's end, and Sender does not.
        return self.round.sample_message(self.sender, self.inputs, choose, self.trial.items)


def _array(tensor: Tensor) -> Any:
    return np.ascontiguousarray(tensor.detach().numpy())
