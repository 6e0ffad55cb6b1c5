"""One step of training, from a batch to new weights, and what an engine does to speed it up."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn

from lewis_hydra.game.round import Play, Round
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.estimators import Estimator
from lewis_hydra.training.methods import Methods
from lewis_hydra.training.optimizers import Optimizer
from lewis_hydra.training.population import Population, Turn
from lewis_hydra.training.signalling import information

Learn = Callable[[Turn, Batch], None]


class RoundSummary(NamedTuple):
    """What a step keeps of its round, without gradients."""

    cost: Tensor  # [rows] the task's loss and the length cost: what is logged as `cost`
    log_prob: Tensor  # [rows] the message's, summed over positions
    entropy: Tensor  # [rows] Sender's, averaged over positions
    message: Tensor  # [rows, c_len]
    sender_cost: Tensor  # [rows] what Sender pays for its message: the negative of its reward


@dataclass
class Step:
    """Plays one batch and learns from it, in plain PyTorch. Nothing here waits for the device.

    It stands apart from the trainer so that no cycle keeps a finished run's CUDA graphs alive.
    """

    round: Round
    estimator: Estimator
    optimizer: Optimizer
    methods: Methods
    totals: Tensor  # loss, cost and entropy, summed since the last evaluation
    bf16: bool
    number: int = 0  # of this step in the run, which the trainer sets
    stage: str = ""  # the name of its stage, likewise
    # The optimizer's `step`, unless an engine has put a quicker one here.
    update_weights: Callable[[Collection[nn.Module], Collection[nn.Module]], None] = field(
        init=False
    )

    def __post_init__(self) -> None:
        self.update_weights = self.optimizer.step

    def __call__(self, turn: Turn, batch: Batch) -> None:
        play = self.play(turn, batch)
        loss, summary = self.loss(play)
        loss.backward()
        trained = self.methods.modules
        self.update_weights((*turn.updated, *trained), (turn.sender, turn.receiver, *trained))
        self.methods.after_step(play)
        self.estimator.observe(batch.weight @ summary.sender_cost)
        cost = batch.weight @ summary.cost
        entropy = batch.weight @ summary.entropy
        self.totals.add_(torch.stack([loss.detach(), cost, entropy]))

    def play(self, turn: Turn, batch: Batch) -> Play:
        """Play one round, in which the estimator chooses Sender's symbols."""

        def choose(log_probs: Tensor, position: int) -> Tensor:
            return self.estimator.choose(log_probs, batch.sampling[:, position])

        with self.autocast():
            play = self.round.play(
                turn.sender, turn.receiver, batch.trial, batch.weight, choose, batch.corruption
            )
        play.step = self.number
        play.stage = self.stage
        return play

    def autocast(self) -> AbstractContextManager[Any]:
        """Return the context in which the agents are called, which sets their precision."""
        if self.bf16:
            return torch.autocast(self.round.task.device.type, torch.bfloat16, cache_enabled=False)
        return nullcontext()

    def loss(self, play: Play) -> tuple[Tensor, RoundSummary]:
        """Add up the loss, whose gradient both agents follow."""
        estimator = self.estimator
        transcript = play.transcript  # Sender's message, or all that a dialogue's speakers said
        log_prob = transcript.log_prob
        entropy = transcript.entropy
        cost = play.task_loss + play.length_cost
        sender_cost = self.sender_cost(play, cost)

        # Receiver learns by back-propagation, and so does Sender if its symbols let a gradient by.
        task_loss = estimator.cost_weight(sender_cost, log_prob.detach()) * cost
        # For the rest there is REINFORCE: a message that cost more than expected grows less likely.
        policy_cost = sender_cost - cost.detach() if estimator.passes_gradients else sender_cost
        policy_loss = estimator.advantage(policy_cost, log_prob.detach()) * log_prob
        losses = task_loss + policy_loss - estimator.bonus(entropy)
        loss = (play.weight * losses).sum() + self.further_loss(play)
        terms = cost.detach(), log_prob.detach(), entropy.detach()
        return loss, RoundSummary(*terms, play.symbols, sender_cost)

    def further_loss(self, play: Play) -> Tensor | float:
        """Return the terms that are no sum over messages: the methods', and that of signalling."""
        loss = self.methods.loss(play)
        if signalling := self.estimator.config.signalling:
            loss = loss - signalling * information(play)
        return loss

    def sender_cost(self, play: Play, cost: Tensor) -> Tensor:
        """Return what Sender pays for each message, [rows]. It has no gradient."""
        if self.estimator.config.reward == "accuracy":
            cost = play.length_cost - play.correct.float()
        play.sender_cost = cost.detach() + self.methods.cost(play)
        return play.sender_cost

    def backward(self, turn: Turn, batch: Batch) -> tuple[Tensor, RoundSummary]:
        """Compute the gradients without changing the weights. Tests compare the engines by it."""
        loss, summary = self.loss(self.play(turn, batch))
        loss.backward()
        return loss.detach(), summary

    def imitate(self, agents: Population, languages: Tensor, batch: Batch) -> None:
        """Take a step of imitation, in which the agents learn given languages and do not play.

        `languages` is [senders, inputs, c_len]. Each Sender learns to say its own, and each
        Receiver to understand the first.
        """
        game = self.round
        copies = self.round.config.estimator.messages_per_input
        batch = batch.map(lambda part: part[::copies])  # nothing is sampled, so one will do
        weight = copies * batch.weight
        messages = languages[:, batch.items]
        learning = [agent for agent in agents.values() if agent not in agents.frozen]
        for sender, symbols in zip(agents.senders, messages, strict=True):
            if sender in learning:
                message = game.message_of(symbols)
                log_probs = game.replay(sender, game.inputs_of(batch.trial), message, batch.items)
                loss = -weight @ (message * log_probs).sum(dim=(1, 2))
                loss.backward()
                entropy = weight @ game.entropy(log_probs.detach(), message)
                self.totals[0::2] += torch.stack([loss.detach(), entropy]) / len(agents.senders)
        for receiver in agents.receivers:
            if receiver in learning:
                message = game.message_of(messages[0])
                *_, task_loss = game.receive(receiver, message, batch.corruption, batch.trial)
                loss = weight @ task_loss
                loss.backward()
                self.totals[:2] += loss.detach() / len(agents.receivers)
        self.update_weights(learning, (*learning, *self.methods.modules))


class Engine(Protocol):
    """Computes what `Step` and `Round` define, as fast as it can. See `lewis_hydra.engines`."""

    precision: str

    def prepare(self, step: Step, rows: int, state: list[Tensor]) -> Learn:
        """Return a function that does what `step` does, for batches of up to `rows` rows.

        `state` lists all the tensors that a step changes.
        """

    def backward(self, step: Step, turn: Turn, batch: Batch) -> tuple[Tensor, RoundSummary]:
        """Do as `step.backward` does."""

    def speak(self, sender: nn.Module, trial: Trial) -> Tensor:
        """Return Sender's most likely symbols [rows, c_len], computed in strict fp32."""

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        """Return Receiver's greedy guesses, computed in strict fp32."""
