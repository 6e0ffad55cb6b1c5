"""One step of training on prefix trees: what `training/step.py` defines, computed faster."""

from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.engines.shared.compiler import Floats, Indices, f32
from lewis_hydra.engines.shared.products import BF16, BLAS, SMALL
from lewis_hydra.engines.shared.receiver import NO_NOISE, SharedReceiver
from lewis_hydra.engines.shared.reconstruction import ReconstructionReceiver
from lewis_hydra.engines.shared.sender import SharedSender
from lewis_hydra.engines.shared.tree import Workspace
from lewis_hydra.engines.shared.updates import CompiledOptimizer, Means, loss_weights
from lewis_hydra.engines.table import WIDE
from lewis_hydra.game.agents.sender_receiver import FrozenSender, Receiver, Sender
from lewis_hydra.game.round import Play, Round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.game.tasks.reconstruction import Reconstruction
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.population import Turn
from lewis_hydra.training.step import Engine, Learn, Outcome, Step


class _Played(NamedTuple):
    """What a step keeps of its batch."""

    means: Means
    terms: Floats  # [3, rows] each row's cost, log-probability and entropy
    message: Indices
    paid: Floats  # [rows] what Sender pays


class SharedEngine(Engine):
    """The engine of `training.path=shared`, for the built-in GRUs and LSTMs on a CPU."""

    def __init__(self, config: Config, task: Task, precision: str, rows: int) -> None:
        self.config, self.precision, self.greedy = config, precision, Round(config, task)
        agent, c_len = config.agent, config.channel.c_len
        self.fp32 = BLAS if agent.widest >= WIDE else SMALL
        # A workspace for Senders and one for Receivers. Greedy play is always in fp32.
        networks = agent.of_sender, agent.of_receiver
        self.strict = [Workspace(rows, c_len, network.layers, self.fp32) for network in networks]
        quick = [Workspace(rows, c_len, network.layers, BF16) for network in networks]
        self.spaces = quick if precision == "bf16" else self.strict
        self.players: dict[tuple[nn.Module, Round], Any] = {}

    def prepare(self, step: Step, rows: int, state: list[Tensor]) -> Learn:
        optimizer = CompiledOptimizer.or_given(step.optimizer, self.fp32)
        totals = step.totals.numpy()

        def learn(turn: Turn, batch: Batch) -> None:
            means = self._play(step, turn, batch).means
            optimizer.step(turn.updated, turn.updated)  # no other agent has a gradient
            step.estimator.observe(means.item(3))
            np.add(totals, means[:3], out=totals)

        return np.errstate(all="ignore")(learn)  # the trainer reports a diverged run

    def backward(self, step: Step, turn: Turn, batch: Batch) -> tuple[Tensor, Outcome]:
        means, terms, message, paid = self._play(step, turn, batch)
        return torch.tensor(means[0]), Outcome(*map(torch.from_numpy, (*terms, message, paid)))

    def _play(self, step: Step, turn: Turn, batch: Batch) -> _Played:
        """Play a batch, and give the updated agents their gradients."""
        channel, task, trial = self.config.channel, step.round.task, batch.trial
        sender, receiver = (self._player(agent, step.round) for agent in turn[:2])
        weight = _array(batch.weight)
        terms, factors = np.zeros((3, len(weight)), f32), np.empty((3, len(weight)), f32)

        if sender:
            message = sender.speak(trial.items, _array(batch.sampling), terms[1:])
        else:
            message = _array(self.speak(turn.sender, trial.items))
        receiver.read(message, _array(batch.corruption) if channel.noise else NO_NOISE)
        receiver.head_forward(trial, cost := terms[0])

        play = None
        if step.methods.objects or self.config.estimator.reward == "accuracy":
            play = _TreePlay(step, turn, batch, sender, receiver, message, terms)
        if channel.length_cost:
            share = 1.0
            if channel.laziness:
                right = task.right(task.guess(receiver.output(), trial), trial).numpy()
                share = (weight @ right / weight.sum()) ** channel.laziness
            cost += channel.length_cost * share * (message < channel.c_voc).sum(axis=1)
        paid = cost if play is None else _array(step.sender_cost(play, torch.from_numpy(cost)))

        means = loss_weights(step.estimator, terms, paid, weight, factors)
        if turn.receiver in turn.updated:
            receiver.backward(factors[0])
        if sender and turn.sender in turn.updated:
            sender.backward(message, factors[1:])
        return _Played(means, terms, message, paid)

    def speak(self, sender: nn.Module, items: Tensor) -> Tensor:
        if isinstance(sender, FrozenSender):
            return sender.messages[items]
        return torch.from_numpy(self._player(sender, self.greedy).speak(items))

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        player, task = self._player(receiver, self.greedy), self.greedy.task
        player.read(_array(symbols))
        output = player.agent.head(player.states_at(0), **task.context(trial))
        return task.guess(output.float(), trial)

    def _player(self, agent: nn.Module, game: Round) -> Any:
        """Give an agent's counterpart on this engine, or None for a learner's Sender."""
        if (agent, game) not in self.players:
            greedy, player = game is self.greedy, cast(Any, None)
            senders, receivers = self.strict if greedy else self.spaces
            if isinstance(agent, Sender):
                player = SharedSender(agent, game, senders)
            elif isinstance(agent, Receiver) and type(game.task) is Reconstruction and not greedy:
                player = ReconstructionReceiver(agent, game, receivers)
            elif isinstance(agent, Receiver):
                player = SharedReceiver(agent, game, receivers, greedy)
            self.players[agent, game] = player
        return self.players[agent, game]


class _TreePlay(Play):
    """The round as a method's `cost` sees it. Each tensor is made only if it is asked for."""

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
        self.round, self.step, self.stage = step.round, step.number, step.stage
        self.sender, self.receiver, self.trial, self.weight = *turn[:2], batch.trial, batch.weight
        self._choose, self._batch = step.estimator.choose, batch
        self._sender, self._receiver = sender, receiver
        self.task_loss, self._log_prob, self._entropy = map(torch.from_numpy, terms.copy())
        self.message = self.round.message_of(torch.from_numpy(message))

    @property
    def log_prob(self) -> Tensor:
        return self._log_prob

    @property
    def entropy(self) -> Tensor:
        return self._entropy

    @cached_property
    def shown(self) -> Tensor:  # type: ignore[override]
        if self._sender and self._sender.by_row:
            return self._sender.seen
        return self.round.shown_to(self.sender, self.trial.items)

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
        return self.round.sample_message(self.sender, self.shown, choose)


def _array(tensor: Tensor) -> Any:
    return np.ascontiguousarray(tensor.numpy())
