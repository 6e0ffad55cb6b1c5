"""The base class of the tasks, which says what the rest of the code may ask of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.game.agents.sender_receiver import ShapedLinear
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.objects import Objects
from lewis_hydra.metrics.features import Standardizer

View = Callable[[Tensor], Tensor]  # a user's change to a batch of inputs, such as a random crop
# Gives a new instance of the user's encoder or None, and the width of an input after it.
MakeEncoder = Callable[[], tuple[nn.Module | None, int]]


class Trial(NamedTuple):
    """What the two agents are shown, for each row of a batch.

    Inputs are given by their numbers, which are called items. To *deal* is to make the trials for
    some items. In training, a row of discrimination may hold several trials: see that task's file.
    """

    items: Tensor  # [rows] the input, or the meaning, that the message is about
    candidates: Tensor  # [rows, candidates] the items that Receiver sees, if any; -1 is a blank
    dealt: Mapping[str, Tensor] = {}  # what a user's `deal` returned, each [rows, ...]
    labels: Mapping[str, Tensor] = {}  # and its labels, each [rows]
    copies: int = 1  # so many adjacent rows are one deal, for which Sender tries several messages

    @classmethod
    def of(cls, items: Tensor) -> "Trial":
        """Return the trials in which nothing is dealt."""
        return cls(items, items.new_empty((len(items), 0)))

    def tensors(self) -> list[Tensor]:
        return [self.items, self.candidates, *self.dealt.values(), *self.labels.values()]

    def map(self, change: Callable[[Tensor], Tensor], copies: int = 1) -> "Trial":
        """Change each tensor in the same way, such as by picking rows."""
        dealt = {key: change(values) for key, values in self.dealt.items()}
        labels = {name: change(values) for name, values in self.labels.items()}
        return Trial(change(self.items), change(self.candidates), dealt, labels, copies)

    def split(self, rows: int) -> list["Trial"]:
        starts = range(0, len(self.items), rows)
        return [self.map(itemgetter(slice(start, start + rows))) for start in starts]


class GreedyPair(NamedTuple):
    """A Sender and a Receiver at rest, as an evaluation plays them."""

    speak: Callable[[Trial], Tensor]  # trials -> symbols [rows, c_len]
    listen: Callable[[Tensor, Trial], Tensor]  # symbols and their trials -> guesses


class Task(ABC):
    """What Receiver must do with a message: what it sees, its loss, and when it is right."""

    deals_at_random = False  # whether an item's trial, and so its accuracy, depends on chance
    receiver_sees: tuple[str, ...] = ()  # the keys of what `context` returns

    def __init__(self, config: Config, objects: Objects, device: torch.device) -> None:
        self.config = config
        self.objects = objects
        self.device = device
        self.user_objects: dict[str, object] = {}  # by key, those whose state a checkpoint holds
        self.splits = {name: self.tensor(items) for name, items in objects.splits.items()}
        self.attributes = self.tensor(objects.attributes)
        self.inputs = self.tensor(objects.inputs)
        self.centre: Tensor | float = 0.0
        self.scale: Tensor | float = 255.0 if self.inputs.dtype == torch.uint8 else 1.0
        self.standardizer = None
        if config.game.has_features and config.game.standardize:
            self.standardizer = Standardizer(objects.inputs, objects.splits["train"])
            mean, deviation = self.standardizer.moments
            dtype = self.inputs.dtype if self.inputs.is_floating_point() else torch.float32
            self.centre = self.tensor(mean).to(dtype)
            self.scale = self.tensor(deviation).to(dtype)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Put an array on the task's device. A CPU shares its memory, so a file stays mapped."""
        return torch.from_numpy(array).to(self.device)

    def encode(self, inputs: Tensor) -> Tensor:
        """Turn rows like those of `self.inputs` into what an agent sees.

        That is [rows, n_features], except that images keep their shape.
        """
        if self.config.game.has_features:
            return ((inputs - self.centre) / self.scale).float()
        return one_hot(inputs, max(self.config.game.input_sizes)).flatten(1)

    def inputs_of(self, items: Tensor) -> Tensor:
        """Return what an agent sees of these items, [rows, n_features]."""
        return self.encode(self.inputs[items])

    def deal(self, items: Tensor, split: str | None = None) -> Trial:
        """Make the trials for an evaluation of a `split`, or without one for a training step."""
        return Trial.of(items)

    def scene(self, trial: Trial) -> Tensor:
        """Return what Sender sees: an input for each row, or a set [rows, objects, ...]."""
        return self.inputs_of(trial.items)

    def context(self, trial: Trial, view: View | None = None) -> dict[str, Any]:
        """Return what Receiver sees besides the message, as its keyword arguments."""
        return {}

    def candidates_of(self, trial: Trial, context: dict[str, Any]) -> Tensor | None:
        """Return the candidates [rows, k, n] of each row's first trial in a `context`, if any."""
        return context.get("candidates")

    def targets_of(self, trial: Trial) -> Tensor:
        """Return what Receiver should answer in each row's first trial, [rows, ...]."""
        return self.attributes[trial.items]

    def ask(self, receiver: nn.Module, message: Tensor, keywords: dict[str, Any]) -> Any:
        """Call Receiver with a message, and with `keywords` that hold the context."""
        return receiver(message, **keywords)

    @property
    @abstractmethod
    def output_shape(self) -> tuple[int, ...]:
        """The shape of Receiver's output for one trial in training."""

    def head(self, hidden: int, make_encoder: MakeEncoder) -> nn.Module:
        """Make our Receivers' last layer, from [rows, hidden] and the context to the output."""
        return ShapedLinear(hidden, self.output_shape)

    @abstractmethod
    def cost(self, output: Tensor, trial: Trial) -> Tensor:
        """Return the task's loss [rows], which Receiver back-propagates and Sender pays."""

    def answer(self, output: Tensor) -> Tensor:
        """Return Receiver's output for each row's first trial, if a row has several."""
        return output

    @abstractmethod
    def guess(self, output: Tensor, trial: Trial) -> Tensor:
        """Turn Receiver's output into its greedy answer."""

    @abstractmethod
    def right(self, guess: Tensor, trial: Trial) -> Tensor:
        """Return whether each guess is right, [rows]."""

    def extras(self, guess: Tensor, trial: Trial) -> dict[str, Tensor]:
        """Return more values to log, each [rows]."""
        return {}

    def guess_to_store(self, guess: Tensor, trial: Trial) -> Tensor | None:
        """Return each row's guess as `run.language()` shows it, or None if it is not kept."""
        return None

    def final_scores(self, pairs: list[GreedyPair]) -> dict[str, Any]:
        """Measure what only this task can, when a run ends. It becomes part of the result."""
        return {}
