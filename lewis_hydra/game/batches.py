"""Which inputs a step sees, and all the randomness that it uses."""

from typing import NamedTuple

import torch
from torch import Tensor

from lewis_hydra.config import Config

REVISIT_BELOW_ERROR_RATE = 0.1  # earlier, dwelling on errors slows learning down


class Batch(NamedTuple):
    """Rows that repeat an input, one per message, are adjacent."""

    inputs: Tensor  # [rows, i_att] attribute values
    weight: Tensor  # [rows] each row's share of the loss; 0 for padding
    sampling: Tensor  # uniform: [rows, c_len] for REINFORCE, [rows, c_len, c_voc] for Gumbel
    corruption: Tensor  # [rows, c_len] the symbol that noise puts there, or -1


class Batches:
    """Holds no position: in fixed order, the step number says where in the data we are."""

    def __init__(self, config: Config, train: Tensor) -> None:
        self.config = config
        self.train = train  # [n_train, i_att]
        # Which inputs were wrong at the last evaluation, as a running count for sampling.
        self.wrong_so_far = torch.zeros(len(train), device=train.device)

    @property
    def max_rows(self) -> int:
        config = self.config
        inputs = config.batch_size
        if config.training.order == "fixed":
            inputs = min(inputs, len(self.train) * config.training.epoch_repeats)
        return inputs * config.estimator.messages_per_input

    def note_errors(self, wrong: Tensor) -> None:
        few = wrong.float().mean() < REVISIT_BELOW_ERROR_RATE
        self.wrong_so_far.copy_((wrong & few).cumsum(dim=0))

    def draw(self, step: int) -> Batch:
        channel, estimator, device = self.config.channel, self.config.estimator, self.train.device
        chosen = (
            self._in_order(step) if self.config.training.order == "fixed" else self._at_random()
        )
        inputs = self.train[chosen[:, None].expand(-1, estimator.messages_per_input).flatten()]
        shape = (len(inputs), channel.c_len)
        per_symbol = (channel.c_voc,) if estimator.name == "gumbel" else ()
        sampling = torch.rand(shape + per_symbol, device=device)
        corruption = torch.full(shape, -1, device=device)
        if channel.noise:
            hit = torch.rand(shape, device=device) < channel.noise
            corruption = torch.randint(channel.c_voc, shape, device=device).where(hit, -1)
        weight = torch.full((len(inputs),), 1 / len(inputs), device=device)
        return Batch(inputs, weight, sampling, corruption)

    def _in_order(self, step: int) -> Tensor:
        """An epoch is the training list, repeated and cut into batches; the last is short."""
        config, n_train = self.config, len(self.train)
        start = step % config.steps_per_epoch * config.batch_size
        end = min(start + config.batch_size, n_train * config.training.epoch_repeats)
        return torch.arange(start, end, device=self.train.device) % n_train

    def _at_random(self) -> Tensor:
        size, device = self.config.batch_size, self.train.device
        chosen = torch.randint(len(self.train), (size,), device=device)
        if revisits := int(self.config.training.revisit * size):
            n_wrong = self.wrong_so_far[-1]
            ranks = torch.rand(revisits, device=device) * n_wrong
            wrong = torch.searchsorted(self.wrong_so_far, ranks, right=True)
            chosen[:revisits] = wrong.where(wrong < len(self.train), chosen[:revisits])
        return chosen
