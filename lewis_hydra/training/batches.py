"""Which inputs a step sees, and all the randomness that it uses."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.game.channel import make_channel
from lewis_hydra.game.tasks.base import Task, Trial

REVISIT_BELOW_ERROR_RATE = 0.1  # earlier, dwelling on errors slows learning down


class Batch(NamedTuple):
    """The inputs of one step and its random numbers.

    It has a row for each message, and the messages for one input are adjacent.
    """

    trial: Trial
    weight: Tensor  # [rows] each row's share of the loss; 0 for padding
    sampling: Tensor  # uniform: [rows, symbols said], and if relaxed one for each possible symbol
    corruption: Tensor  # [rows, c_len] the symbol that noise puts there, or -1

    @property
    def items(self) -> Tensor:
        return self.trial.items

    def tensors(self) -> list[Tensor]:
        return [*self.trial.tensors(), *self[1:]]

    def map(self, change: Callable[[Tensor], Tensor], copies: int = 1) -> "Batch":
        """Change each tensor in the same way, as `Trial.map` does."""
        return Batch(self.trial.map(change, copies), *map(change, self[1:]))


class Batches:
    """Draws each step's batch, in a fixed order or at random.

    It holds no position: the step number says where in the data we are. Stored runs rely on the
    order of the random draws.
    """

    def __init__(self, config: Config, task: Task) -> None:
        self.config = config
        self.task = task
        self.channel = make_channel(config.channel)
        self.train = task.splits["train"]
        self.device = task.device
        self.size = config.batch_size
        self.steps_per_epoch = config.steps_per_epoch
        self.n_train = len(self.train)
        vocabularies = [symbols for _, symbols in config.turns]
        self.draws_per_row = [len(vocabularies)]
        if config.estimator.kind.is_relaxed:
            self.draws_per_row.append(max(vocabularies))
        # How often each input was wrong of late, as a cumulative sum from which one can be drawn.
        self.wrong_so_far = torch.zeros(self.n_train, device=self.device)
        self.n_wrong = self.wrong_so_far[-1]
        self.chances: Tensor | None = None  # [n_train], unless they are all alike
        if task.objects.weights is not None:
            weights = task.tensor(task.objects.weights)[self.train]
            self.chances = weights / weights.sum()
            self.chances_so_far = self.chances.cumsum(dim=0)[:-1]

    @property
    def max_rows(self) -> int:
        config = self.config
        inputs = self.size
        if config.training.order == "fixed":
            inputs = min(inputs, self.n_train * config.training.epoch_repeats)
        return inputs * config.estimator.messages_per_input

    def note_errors(self, wrong: Tensor) -> None:
        """Note which training inputs an evaluation found wrong, so that batches revisit them."""
        few = wrong.float().mean() < REVISIT_BELOW_ERROR_RATE
        # Dwelling on the last errors alone mends them at the cost of those mended before.
        self.wrong_so_far.mul_(self.config.training.revisit_memory)
        self.wrong_so_far.add_((wrong & few).cumsum(dim=0))

    def draw(self, step: int, converged: bool = False, cold: bool = False) -> Batch:
        """Draw the batch of a step. Once a run has `converged`, revisiting fades with its errors.

        In a `cold` phase, all the messages for one input meet the same noise.
        """
        channel = self.config.channel
        estimator = self.config.estimator
        device = self.device
        in_order = self.config.training.order == "fixed"
        chosen = self._in_order(step) if in_order else self._at_random(converged)
        rows = chosen.numel() * estimator.messages_per_input
        sampling = torch.rand((rows, *self.draws_per_row), device=device)
        corruption = self.channel.draw_noise(rows, device)
        trial = self.task.deal(self.train.index_select(0, chosen))
        copies, weight = _copies_and_weight(rows, estimator.messages_per_input, device)
        if cold and channel.noise:  # else an input's messages would be compared by their luck
            corruption = corruption.index_select(0, copies)
        if in_order and self.chances is not None:  # each input comes once, so it weighs instead
            weight = (weight * (self.chances[chosen] * self.n_train)[copies]).float()
        trial = trial.map(lambda part: part.index_select(0, copies), estimator.messages_per_input)
        return Batch(trial, weight, sampling, corruption)

    def _in_order(self, step: int) -> Tensor:
        """Return the step's places in the training split, which an epoch goes through in order.

        An epoch is that list, repeated and cut into batches, of which the last is short.
        """
        start = step % self.steps_per_epoch * self.size
        end = min(start + self.size, self.n_train * self.config.training.epoch_repeats)
        return torch.arange(start, end, device=self.device) % self.n_train

    def _at_random(self, converged: bool) -> Tensor:
        """Draw places in the training split. A share of them revisits the inputs that failed."""
        size = self.size
        device = self.device
        if self.chances is None:
            chosen = torch.randint(self.n_train, (size,), device=device)
        else:
            uniform = torch.rand(size, dtype=torch.float64, device=device)
            chosen = torch.searchsorted(self.chances_so_far, uniform, right=True)
        if revisits := int(self.config.training.revisit * size):
            ranks = torch.rand(revisits, device=device)
            if device.type != "cpu" or self.n_wrong:  # asking a GPU would be waiting for it
                total = self.n_wrong.clamp(min=1) if converged else self.n_wrong
                wrong = torch.searchsorted(self.wrong_so_far, ranks * total, right=True)
                chosen[:revisits] = wrong.where(wrong < self.n_train, chosen[:revisits])
        return chosen


@lru_cache(maxsize=2)  # a run's batches are full, or the last of an epoch
def _copies_and_weight(rows: int, per_input: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return each row's place among the batch's inputs, and its even share of the loss."""
    places = torch.arange(rows, device=device) // per_input
    return places, torch.full((rows,), 1 / rows, device=device)
