"""One round of the game in plain PyTorch: Sender speaks, the channel carries, Receiver answers.

This is the definition that the engines are tested against. It knows nothing of learning.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cache, cached_property
from inspect import signature
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.game.agents.sender_receiver import Receiver
from lewis_hydra.game.agents.sets import one_by_one
from lewis_hydra.game.channel import content, make_channel, one_hot
from lewis_hydra.game.states import last_state, recording_states
from lewis_hydra.game.tasks.base import Task, Trial, View

Choose = Callable[[Tensor, int], Tensor]  # (log-probabilities, position) -> a one-hot symbol
LOWEST_LOG_PROB = -1e30  # a symbol that is masked with -inf must not give 0 * inf


class Utterance(NamedTuple):
    """All that one speaker has said in a round."""

    message: Tensor  # [rows, length, symbols] one-hot
    log_probs: Tensor  # [rows, length, symbols]
    symbols: Tensor  # [rows, length]


class Speech:
    """The `say` that a speaker is called with. It chooses each symbol, and records them all."""

    def __init__(self, choose: Choose, items: Tensor | None = None) -> None:
        self.choose = choose
        self.items = items  # the inputs' numbers, by which a learner's Sender finds its messages
        self.said: list[Tensor] = []
        self.log_probs: list[Tensor] = []
        self.turns: list[tuple[str, int]] = []  # each symbol's speaker and vocabulary

    def __call__(self, logits: Tensor, speaker: str = "sender") -> Tensor:
        self.log_probs.append(logits.float().log_softmax(dim=1))
        self.said.append(self.choose(self.log_probs[-1], len(self.said)))
        self.turns.append((speaker, logits.shape[1]))
        return self.said[-1]

    def of(self, *speakers: str) -> Utterance:
        """Return these speakers' symbols in order. Smaller vocabularies are padded."""
        places = [place for place, (speaker, _) in enumerate(self.turns) if speaker in speakers]
        message = _stacked([self.said[place] for place in places], 0.0)
        log_probs = _stacked([self.log_probs[place] for place in places], LOWEST_LOG_PROB)
        return Utterance(message, log_probs.clamp(min=LOWEST_LOG_PROB), message.argmax(dim=2))

    @cached_property
    def whole(self) -> Utterance:
        return self.of(*dict(self.turns))


def _stacked(positions: list[Tensor], padding: float) -> Tensor:
    widest = max(position.shape[1] for position in positions)
    padded = [
        nn.functional.pad(each, (0, lacking), value=padding)
        if (lacking := widest - each.shape[1])
        else each
        for each in positions
    ]
    return torch.stack(padded, dim=1)


@dataclass
class Play:
    """What was seen, said, heard and answered in one round. A method or a probe gets it as `play`.

    It has a row for each message, so an input may be there several times.
    """

    round: "Round"
    sender: nn.Module
    """The Sender that played."""
    receiver: nn.Module
    """The Receiver that played."""
    trial: Trial
    weight: Tensor
    """Each row's share of the loss, [batch]."""
    inputs: Tensor
    """The inputs as Sender saw them, [batch, n_features] or [batch, objects, n_features]."""
    said: Tensor  # [batch, c_len, symbols] all that Sender chose, even after an end symbol
    message: Tensor
    """The message, [batch, c_len, symbols]. It is one-hot, and zeros after its end."""
    log_probs: Tensor
    """Sender's log-probabilities at each position, [batch, c_len, symbols]."""
    heard: Tensor
    """The message after the channel's noise, [batch, c_len, symbols]."""
    seen: dict[str, Any]  # what else Receiver saw, as its keywords
    output: Tensor
    """Receiver's output, [batch, ...]. Of a message's several trials, it is that of the first."""
    task_loss: Tensor
    """The task's loss, such as Receiver's cross-entropy, [batch]. Several trials are averaged."""
    states: tuple[list[Tensor], list[Tensor]] | None  # Sender's and Receiver's, call by call
    speech: Speech | None = None  # all that was said, if others may speak too
    # Training fills these in.
    step: int = 0
    """The number of the step, from 0."""
    stage: str = ""
    """The name of the stage."""
    sender_cost: Tensor = field(init=False)
    """All that Sender pays, with the methods' costs, [batch]. `loss` and `after_step` have it."""

    @property
    def speakers(self) -> dict[str, Utterance]:
        """What each speaker of a dialogue said, as its `message`, `symbols` and `log_probs`."""
        if self.speech is None:
            return {"sender": Utterance(self.message, self.log_probs, self.symbols)}
        return {name: self.speech.of(name) for name in self.round.config.speakers}

    @property
    def transcript(self) -> "Play":
        """The same round, as if Sender had said all the symbols of a dialogue, in their order.

        Its `log_prob` and `entropy` are those of the whole round. An estimator gets it as `play`.
        """
        if self.speech is None:
            return self
        whole = copy(self)
        whole.message, whole.log_probs, _ = self.speech.whole
        return whole

    @property
    def spoken(self) -> Tensor:
        """True up to and including a message's end symbol, [batch, c_len]."""
        return self.message.detach().sum(dim=2) > 0.5

    @property
    def log_prob(self) -> Tensor:
        """The log-probability of the whole message, [batch]."""
        return (self.message.detach() * self.log_probs).sum(dim=(1, 2))

    @property
    def entropy(self) -> Tensor:
        """Sender's entropy, averaged over the positions that were spoken, [batch]."""
        return self.round.entropy(self.log_probs, self.message)

    @property
    def attributes(self) -> Tensor:
        """The values of the input's attributes, as numbers, [batch, i_att]."""
        return self.round.task.attributes[self.trial.items]

    @property
    def candidates(self) -> Tensor:
        """The candidates as Receiver saw them in a message's first trial, [batch, k, n].

        One that `game.distractors=batch` left blank is zeros.
        """
        return _required(self.round.task.candidates_of(self.trial, self.seen), "candidates")

    @property
    def context(self) -> Tensor:
        """What Receiver saw of your task's `context`, [batch, n]."""
        return _required(self.seen.get("context"), "context")

    @property
    def targets(self) -> Tensor:
        """What Receiver should have answered, [batch, ...].

        These are the attributes, the target's place among the candidates, or your task's `targets`.
        """
        return self.round.task.targets_of(self.trial)

    @property
    def labels(self) -> dict[str, Tensor]:
        """The `labels` that your task's `deal` returned, each [batch]."""
        return dict(self.trial.labels)

    @property
    def sender_state(self) -> Tensor:
        """Sender's state as it chose its last symbol, [batch, n].

        An agent's state is what enters its `head`, or else its last linear layer.
        """
        return last_state(self.states and self.states[0], self.spoken, "Sender")

    @property
    def receiver_state(self) -> Tensor:
        """Receiver's state after it has read the message, [batch, n]."""
        return last_state(self.states and self.states[1], self.spoken, "Receiver")

    def replay(self, sender: nn.Module) -> Tensor:
        """Return another Sender's `log_probs` along the same message, [batch, c_len, symbols]."""
        return self.round.replay(sender, self.inputs, self.said.detach(), self.trial.items)

    @cached_property
    def correct(self) -> Tensor:
        """Whether Receiver's greedy answer is right, [batch]."""
        task = self.round.task
        return task.right(task.guess(self.output.detach(), self.trial), self.trial)

    @cached_property
    def length_cost(self) -> Tensor | float:
        """What the channel charges for each message, [batch]."""

        def accuracy() -> Tensor:
            return (self.weight * self.correct).sum() / self.weight.sum()

        return self.round.channel.length_cost(self.message, accuracy)

    @property
    def symbols(self) -> Tensor:
        """The message as numbers, [batch, c_len]."""
        return self.round.channel.symbols(self.message.argmax(dim=2))


def _required(member: Tensor | None, name: str) -> Tensor:
    if member is None:
        raise UserError(f"there is no `play.{name}`, since Receiver sees no {name} in this game")
    return member


class Reception(NamedTuple):
    """Receiver's part of a `Play`."""

    heard: Tensor
    seen: dict[str, Any]
    output: Tensor
    task_loss: Tensor


class Round:
    """The rules of a round for one task and channel, by which any Sender and Receiver can play.

    `noise` and `view` are a user's changes to a message and to the inputs. Greedy play has neither.
    """

    def __init__(
        self, config: Config, task: Task, noise: View | None = None, view: View | None = None
    ) -> None:
        self.config = config
        self.task = task
        self.channel = make_channel(config.channel)
        self.noise = noise
        self.view = view
        self.is_noisy = bool(config.channel.noise) or noise is not None

    def play(
        self,
        sender: nn.Module,
        receiver: nn.Module,
        trial: Trial,
        weight: Tensor,
        choose: Choose,
        corruption: Tensor | None,
    ) -> Play:
        """Play one round with a batch.

        `choose` picks each symbol, and `corruption` is what `Channel.draw_noise` gave.
        """
        inputs = self.inputs_of(trial)
        with recording_states(sender) as sender_states:
            said, log_probs = self.sample_message(sender, inputs, choose, trial.items)
        message = self.channel.cut(said)
        with recording_states(receiver) as receiver_states:
            reception = self.receive(receiver, message, corruption, trial)
        speech = inputs, said, message, log_probs
        states = sender_states, receiver_states
        return Play(self, sender, receiver, trial, weight, *speech, *reception, states)

    def inputs_of(self, trial: Trial) -> Tensor:
        """Return what Sender sees. A learner's Sender does not look, and so has no view."""
        inputs = self.task.scene(trial)
        if self.view is None or self.config.is_learner:
            return inputs
        if self.config.game.sender_sees_set:
            return one_by_one(self.view, inputs)
        return self.view(inputs)

    def sample_message(
        self, sender: nn.Module, inputs: Tensor, choose: Choose, items: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Let Sender speak. Return all that it says, and its log-probabilities.

        Both are [rows, c_len, n_symbols].
        """
        speech = Speech(choose, items)
        sender(inputs, speech)
        return speech.whole[:2]

    def replay(
        self, sender: nn.Module, inputs: Tensor, message: Tensor, items: Tensor | None = None
    ) -> Tensor:
        """Make Sender say `message`, and return its log-probabilities [rows, c_len, n_symbols]."""
        return self.sample_message(sender, inputs, lambda _, place: message[:, place], items)[1]

    def entropy(self, log_probs: Tensor, message: Tensor) -> Tensor:
        """Return Sender's entropy [rows], averaged over the positions that the message reaches."""
        return self.channel.mean(-(log_probs.exp() * log_probs).sum(dim=2), message)

    def carry(self, message: Tensor, corruption: Tensor | None) -> Tensor:
        """Send a message through the channel's noise, and return it as Receiver hears it."""
        heard = message if corruption is None else self.channel.corrupt(message, corruption)
        return heard if self.noise is None else self.noise(heard)

    def receive(
        self, receiver: nn.Module, message: Tensor, corruption: Tensor | None, trial: Trial
    ) -> Reception:
        """Let Receiver answer a message."""
        task = self.task
        heard = self.carry(message, corruption)
        context = task.context(trial, self.view)
        if not self.config.agent.impatient:
            output = self.hear(receiver, heard, context)
            return Reception(heard, context, task.answer(output), task.cost(output, trial))
        reader = cast(Receiver, receiver)  # Rita et al. (2020): it guesses after every symbol
        outputs = [task.ask(reader.head, state, context).float() for state in reader.read(heard)]
        losses = torch.stack([task.cost(output, trial) for output in outputs], dim=1)
        task_loss = self.channel.mean(losses, message)
        return Reception(heard, context, task.answer(outputs[-1]), task_loss)

    def hear(self, receiver: nn.Module, message: Tensor, context: dict[str, Any]) -> Tensor:
        """Call Receiver with a message and with what else it sees, and return its output."""
        keywords = self.receiver_kwargs(receiver, message, context)
        output: Tensor = self.task.ask(receiver, message, keywords)
        return output.float()

    def receiver_kwargs(
        self, receiver: nn.Module, message: Tensor, context: dict[str, Any]
    ) -> dict[str, Any]:
        """Add the messages' lengths to the context, if they vary and Receiver asks for them."""
        if self.config.channel.variable and _takes_lengths(type(receiver).forward):
            return context | {"lengths": content(message.detach()).sum(dim=1).round().long()}
        return context

    def speak(self, sender: nn.Module, inputs: Tensor, items: Tensor | None = None) -> Tensor:
        """Return Sender's most likely symbols, [rows, c_len]."""
        said, _ = self.sample_message(sender, inputs, choose_likeliest, items)
        return self.channel.symbols(said.argmax(dim=2))

    def speak_in(self, sender: nn.Module, trial: Trial) -> Tensor:
        """Do as `speak` does, for what Sender sees of a trial."""
        return self.speak(sender, self.inputs_of(trial), trial.items)

    def listen(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        """Return Receiver's greedy guess for each row of symbols."""
        output = self.hear(receiver, self.message_of(symbols), self.task.context(trial))
        return self.task.guess(output, trial)

    def listen_through_noise(self, receiver: nn.Module, symbols: Tensor, trial: Trial) -> Tensor:
        """Do as `listen` does, after the noise of training."""
        corruption = self.channel.draw_noise(len(symbols), symbols.device)
        heard = self.carry(self.message_of(symbols), corruption)
        return self.task.guess(self.hear(receiver, heard, self.task.context(trial)), trial)

    def message_of(self, symbols: Tensor) -> Tensor:
        """Turn symbols [rows, c_len] into a one-hot message [rows, c_len, n_symbols]."""
        return self.channel.cut(one_hot(symbols, self.config.channel.n_symbols))


def choose_likeliest(log_probs: Tensor, _position: int) -> Tensor:
    return one_hot(log_probs.argmax(dim=1), log_probs.shape[1])


@cache
def _takes_lengths(forward: Callable[..., Any]) -> bool:
    return "lengths" in signature(forward).parameters
