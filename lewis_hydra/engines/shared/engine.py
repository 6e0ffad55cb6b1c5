"""One step of training by kernels: what `training/step.py` defines, computed faster."""

import sys
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.config.parts import user_classes
from lewis_hydra.engines.shared.autograd import AutogradReceiver, AutogradSender, GivenSender
from lewis_hydra.engines.shared.classifier import ClassifyingReceiver
from lewis_hydra.engines.shared.compiler import f32
from lewis_hydra.engines.shared.estimators import COMPILED_ESTIMATORS, add_to_totals, weigh
from lewis_hydra.engines.shared.gumbel import GumbelSender
from lewis_hydra.engines.shared.inspection import (
    Watch,
    inner_sender,
    is_our_receiver,
    is_our_sender,
)
from lewis_hydra.engines.shared.optimizers import compile_optimizer
from lewis_hydra.engines.shared.play import TERMS, Pair, SharedPlay
from lewis_hydra.engines.shared.players import ReceiverPlayer, SenderPlayer, array
from lewis_hydra.engines.shared.products import BF16, BLAS, SMALL
from lewis_hydra.engines.shared.receiver import SharedReceiver
from lewis_hydra.engines.shared.rows import compiled_cells
from lewis_hydra.engines.shared.sender import SharedSender
from lewis_hydra.engines.shared.tree import Workspace
from lewis_hydra.engines.shared.wrapped import WrappedSender
from lewis_hydra.engines.table import WIDE
from lewis_hydra.game.agents.sender_receiver import FrozenSender
from lewis_hydra.game.dialogue import make_round
from lewis_hydra.game.tasks.base import Task, Trial
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.estimators import Gumbel
from lewis_hydra.training.population import Turn
from lewis_hydra.training.step import Engine, Learn, RoundSummary, Step


class SharedEngine(Engine):
    """The engine of `training.path=shared`, which chooses the quickest player for each agent."""

    def __init__(self, config: Config, task: Task, precision: str, rows: int) -> None:
        self.config = config
        self.precision = precision
        self.greedy = make_round(config, task)
        self.has_user_code = bool(user_classes(config))
        self.fp32 = BLAS if config.agent.widest >= WIDE else SMALL
        # A workspace for Senders and one for Receivers. Greedy play is always in fp32.
        self.strict = [Workspace(rows, config.channel.c_len, self.fp32) for _ in range(2)]
        quick = [Workspace(rows, config.channel.c_len, BF16) for _ in range(2)]
        self.spaces = quick if precision == "bf16" else self.strict
        self.players: dict[tuple[nn.Module, str], tuple[Watch, Any]] = {}
        self.pairs: dict[tuple[nn.Module, nn.Module], Pair] = {}

    def prepare(self, step: Step, rows: int, state: list[Tensor]) -> Learn:
        step.update_weights = compile_optimizer(step.optimizer, self.fp32).step
        totals = step.totals.numpy()
        trained = step.methods.modules
        methods = step.methods.objects.values()
        after_step = any(hasattr(each, "after_step") for each in methods)
        by_accuracy = self.config.estimator.reward == "accuracy"
        self.has_other_costs = by_accuracy or any(hasattr(each, "cost") for each in methods)

        @np.errstate(all="ignore")  # the trainer reports a diverged run
        def learn(turn: Turn, batch: Batch) -> None:
            pair = self._pair_of(step, turn)
            if pair is None:
                with compiled_cells():
                    step(turn, batch)
                return
            play = SharedPlay(step, turn, batch, pair)
            references = sys.getrefcount(play)  # more of them mean that a method has kept it
            loss, cost, sender_cost = self._backward(step, turn, play)
            if after_step or sys.getrefcount(play) > references:
                play.keep()
            step.update_weights((*turn.updated, *trained), (turn.sender, turn.receiver, *trained))
            step.methods.after_step(play)
            if sys.getrefcount(play) > references:
                play.keep_all()
            play.is_over = True
            terms = array(batch.weight), cost, play.terms[2], sender_cost
            step.estimator.observe(add_to_totals(totals, loss, *terms))

        return learn

    def backward(self, step: Step, turn: Turn, batch: Batch) -> tuple[Tensor, RoundSummary]:
        pair = self._pair_of(step, turn)
        if pair is None:
            with compiled_cells():
                return step.backward(turn, batch)
        play = SharedPlay(step, turn, batch, pair)
        loss, cost, sender_cost = self._backward(step, turn, play)
        summary = cost, *play.terms[1:], play.chosen, sender_cost
        return torch.tensor(loss), RoundSummary(*map(torch.from_numpy, summary))

    def _backward(self, step: Step, turn: Turn, play: SharedPlay) -> tuple[float, Any, Any]:
        """Find the gradients. Return the loss, and each row's cost and Sender's cost."""
        find_factors = COMPILED_ESTIMATORS.get(type(step.estimator))
        if find_factors:
            if self.config.channel.length_cost:
                play.cost = play.cost + _length_cost(play)
            cost = sender_cost = play.cost
            if self.has_other_costs:
                sender_cost = array(step.sender_cost(play, torch.from_numpy(cost)))
            factors = find_factors(step.estimator, cost, sender_cost, play.terms[1])
            loss = weigh(factors, array(play.weight), cost, play.terms)
            other_loss = step.further_loss(play)
        else:
            other_loss, summary = step.loss(play)
            cost = array(summary.cost)
            sender_cost = array(summary.sender_cost)
            factors = np.zeros_like(play.terms)
            loss = 0.0

        play.is_learning = True
        if isinstance(other_loss, Tensor):
            loss += other_loss.item()
            other_loss.backward(retain_graph=True)  # a player may need part of the graph again
            for place, name in enumerate(TERMS):
                if name in play.gradients:
                    factors[place] += play.gradients[name]
        # An agent that does not learn may still pass a gradient on.
        both = self.has_user_code or step.estimator.passes_gradients
        sender, receiver = play.players
        if both or turn.receiver in turn.updated:
            receiver.backward(factors[0], play.gradients)
        if both or turn.sender in turn.updated:
            sender.backward(factors[1:], play.gradients)
        return loss, cost, sender_cost

    def speak(self, sender: nn.Module, trial: Trial) -> Tensor:
        if player := self._player(sender, self._greedy_sender):
            return torch.from_numpy(player.speak_greedily(trial))
        with compiled_cells():
            return self.greedy.speak_in(sender, trial)

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        if player := self._player(receiver, self._greedy_receiver):
            return self.greedy.task.guess(player.answer_greedily(array(symbols), trial), trial)
        with compiled_cells():
            return self.greedy.listen(receiver, symbols, trial)

    def _pair_of(self, step: Step, turn: Turn) -> Pair | None:
        """Return a turn's players, or None if only `Step` itself can choose the symbols."""
        sender = self._player(turn.sender, self._sender, step)
        if sender is None:
            return None
        players = sender, self._player(turn.receiver, self._receiver, step)
        agents = turn.sender, turn.receiver
        if agents not in self.pairs or self.pairs[agents][:2] != players:
            self.pairs[agents] = Pair.of(*players, nn.ModuleList(agents))
        return self.pairs[agents]

    def _player(self, agent: nn.Module, make: Any, *arguments: Any) -> Any:
        """Return the player that `make` chooses. It chooses again if the agent has changed."""
        key = agent, make.__name__
        if key not in self.players or (self.has_user_code and self.players[key][0].has_changed()):
            self.players[key] = Watch(agent), make(agent, *arguments)
        return self.players[key][1]

    def _sender(self, agent: nn.Module, step: Step) -> SenderPlayer | None:
        if self.config.agent.dialogue:
            return None
        estimator = step.estimator
        is_simple = self.config.estimator.hard and not self.config.channel.variable
        if type(estimator) is Gumbel and is_simple and is_our_sender(agent):
            return GumbelSender(agent, step.round, self.spaces[0], estimator)
        if not estimator.samples_plainly or estimator.passes_gradients:
            return None
        if type(agent) is FrozenSender:
            return GivenSender(agent, step.round)
        if is_our_sender(agent):
            return SharedSender(agent, step.round, self.spaces[0])
        channel = self.config.channel
        if inner := inner_sender(agent, channel.c_len, channel.n_symbols):
            return WrappedSender(agent, inner, step, self.spaces[0])
        return AutogradSender(agent, step, self.spaces[0])

    def _receiver(self, agent: nn.Module, step: Step) -> ReceiverPlayer:
        game = step.round
        if game.noise is not None or not is_our_receiver(agent, self.config.channel.variable):
            return AutogradReceiver(agent, step)
        kind = ClassifyingReceiver if ClassifyingReceiver.suits(agent, game) else SharedReceiver
        guesses = self.config.channel.c_len if self.config.agent.impatient else 1
        return kind(agent, game, self.spaces[1], guesses, not step.estimator.passes_gradients)

    def _greedy_sender(self, agent: nn.Module) -> GivenSender | SharedSender | None:
        if type(agent) is FrozenSender:
            return GivenSender(agent, self.greedy)
        return SharedSender(agent, self.greedy, self.strict[0]) if is_our_sender(agent) else None

    def _greedy_receiver(self, agent: nn.Module) -> SharedReceiver | None:
        if is_our_receiver(agent, self.config.channel.variable):
            return SharedReceiver(agent, self.greedy, self.strict[1])
        return None


def _length_cost(play: SharedPlay) -> Any:
    """Do as `VariableChannel.length_cost` does, without making the one-hot message."""
    channel = play.round.config.channel
    price = channel.length_cost
    if channel.laziness:
        task = play.round.task
        output = torch.from_numpy(play.players[1].output())
        right = task.right(task.guess(output, play.trial), play.trial)
        price *= np.average(right.numpy(), weights=play.weight.numpy()) ** channel.laziness
    return f32(price) * (play.chosen < channel.c_voc).sum(axis=1, dtype=f32)
