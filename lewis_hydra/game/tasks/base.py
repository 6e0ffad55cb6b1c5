"""What every task answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.config import Config
from lewis_hydra.game.agents.sender_receiver import ShapedLinear
from lewis_hydra.game.channel import one_hot
from lewis_hydra.game.objects import Objects

_ROWS_AT_ONCE = 4096  # of features, which may be far larger than a batch

View = Callable[[Tensor], Tensor]  # a user's change to a batch of inputs, such as a random crop
# Gives a new instance of the user's encoder or None, and the width of an object after it.
MakeEncoder = Callable[[], tuple[nn.Module | None, int]]


class Trial(NamedTuple):
    """What the two agents are shown, for each row of a batch."""

    items: Tensor  # [rows] the object that Sender sees
    candidates: Tensor  # [rows, candidates] the items that Receiver sees, if any; -1 is a blank


class Task(ABC):
    """What Sender sees, what else Receiver sees, what its answer costs, and if it is right."""

    deals_at_random = False  # whether an item's trial, and so its accuracy, depends on chance

    def __init__(self, config: Config, objects: Objects, device: torch.device) -> None:
        self.config, self.objects, self.device = config, objects, device
        self.splits = {name: self.tensor(items) for name, items in objects.splits.items()}
        self.attributes = self.tensor(objects.attributes)
        self.inputs = self.tensor(objects.arrays.get("features", objects.attributes))
        self.centre: Tensor | float = 0.0
        self.scale: Tensor | float = 255.0 if self.inputs.dtype == torch.uint8 else 1.0
        if config.game.has_features and config.game.standardize:
            self.centre, self.scale = _moments(self.inputs, self.splits["train"])

    def tensor(self, array: np.ndarray) -> Tensor:
        """On a CPU it shares the array's memory, so a mapped file stays mapped."""
        return torch.from_numpy(array).to(self.device)

    def encode(self, inputs: Tensor) -> Tensor:
        """Rows like those of `self.inputs` -> [rows, n_features], or images in their shape"""
        if self.config.game.has_features:
            return ((inputs - self.centre) / self.scale).float()
        return one_hot(inputs, max(self.config.game.sizes)).flatten(1)

    def inputs_of(self, items: Tensor) -> Tensor:
        """What Sender sees: [rows] -> [rows, n_features]"""
        return self.encode(self.inputs[items])

    def deal(self, items: Tensor, split: str | None = None) -> Trial:
        """The trials of a batch in training, or of a split's items in an evaluation."""
        return Trial(items, items.new_empty((len(items), 0)))

    def context(self, trial: Trial, view: View | None = None) -> dict[str, Any]:
        """What Receiver sees besides the message, as its keyword arguments."""
        return {}

    def context_of(self, seen: Tensor) -> dict[str, Any]:
        """The same, from rows that are not among the objects."""
        return {}

    @property
    @abstractmethod
    def output_shape(self) -> tuple[int, ...]:
        """Of Receiver's output for one row in training."""

    def head(self, hidden: int, make_encoder: MakeEncoder) -> nn.Module:
        """The built-in Receivers' last layer: from [rows, hidden] and the context to the output."""
        return ShapedLinear(hidden, self.output_shape)

    @abstractmethod
    def cost(self, output: Tensor, trial: Trial) -> Tensor:
        """[rows]"""

    def answer(self, output: Tensor) -> Tensor:
        """Receiver's output for one trial a row, where `cost` has averaged over several."""
        return output

    @abstractmethod
    def guess(self, output: Tensor, trial: Trial) -> Tensor:
        """Receiver's greedy answer."""

    @abstractmethod
    def right(self, guess: Tensor, trial: Trial) -> Tensor:
        """[rows] true or false"""

    def extras(self, guess: Tensor, trial: Trial) -> dict[str, Tensor]:
        """More values to log, each [rows]."""
        return {}


def _moments(features: Tensor, train: Tensor) -> tuple[Tensor, Tensor]:
    """Each feature's or channel's mean and deviation in training, so that any scale will do."""
    over, pixels = [0, *range(2, features.ndim)], features[0, 0].numel()
    parts, count = train.sort().values.split(-(-_ROWS_AT_ONCE // pixels)), len(train) * pixels
    mean = torch.stack([features[p].double().sum(over, True) for p in parts]).sum(0) / count
    squares = torch.stack([(features[p] - mean).square().sum(over, True) for p in parts])
    dtype = features.dtype if features.is_floating_point() else torch.float32
    deviation = (squares.sum(dim=0) / count).sqrt().to(dtype)
    # A feature that training never saw vary says nothing.
    return mean[0].to(dtype), deviation.where(deviation > 0, torch.inf)[0]
