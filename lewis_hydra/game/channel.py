"""The channel: where a message ends, what noise does to it, and what its length costs.

A `message` is one-hot, [rows, c_len, n_symbols], and `symbols` are its numbers, [rows, c_len].
"""

from collections.abc import Callable
from functools import lru_cache

import torch
from torch import Tensor

from lewis_hydra.config.channel import ChannelConfig


def one_hot(indices: Tensor, size: int) -> Tensor:
    """Make one-hot floats, without PyTorch's range check, which would wait for a GPU."""
    zeros = torch.zeros((*indices.shape, size), device=indices.device)
    return zeros.scatter_(-1, indices.unsqueeze(-1), 1.0)


class Channel:
    """The channel of the paper, on which every message has `c_len` symbols."""

    def __init__(self, config: ChannelConfig) -> None:
        self.config = config

    def draw_noise(self, rows: int, device: torch.device) -> Tensor:
        """Draw the symbol that noise puts at each position, or -1 for none: [rows, c_len]."""
        shape = (rows, self.config.c_len)
        if not self.config.noise:
            return _no_noise(shape, device)
        hit = torch.rand(shape, device=device) < self.config.noise
        return torch.randint(self.config.c_voc, shape, device=device).where(hit, -1)

    def corrupt(self, message: Tensor, noise: Tensor) -> Tensor:
        """Put the symbols that `draw_noise` gave into a message."""
        if not self.config.noise:
            return message
        return message.where(noise[..., None] < 0, one_hot(noise.clamp(min=0), message.shape[2]))

    def cut(self, said: Tensor) -> Tensor:
        """Turn all that Sender said into its message, which may end earlier."""
        return said

    def symbols(self, said: Tensor) -> Tensor:
        """Do as `cut` does, for symbols that are given as numbers."""
        return said

    def mean(self, values: Tensor, message: Tensor) -> Tensor:
        """Average [rows, c_len] values over the positions that each message reaches."""
        return values.mean(dim=1)

    def length_cost(self, message: Tensor, accuracy: Callable[[], Tensor]) -> Tensor | float:
        """Return what each message costs for its length, [rows]."""
        return 0.0


class VariableChannel(Channel):
    """A channel on which symbol number `c_voc` ends a message early.

    After it, a message is zeros and its numbers repeat it. So shapes stay fixed, and Gumbel's
    gradient reaches the choice to end through the products.
    """

    def corrupt(self, message: Tensor, noise: Tensor) -> Tensor:
        return super().corrupt(message, noise.where(content(message) > 0.5, -1))

    def cut(self, said: Tensor) -> Tensor:
        going_on = [torch.ones_like(said[:, 0, -1])]
        for ends in said[:, :-1, -1].unbind(dim=1):  # cumprod's gradient would wait for the device
            going_on.append(going_on[-1] * (1 - ends))
        return said * torch.stack(going_on, dim=1)[..., None]

    def symbols(self, said: Tensor) -> Tensor:
        end = self.config.c_voc
        return said.where((said == end).cumsum(dim=1) == 0, end)

    def mean(self, values: Tensor, message: Tensor) -> Tensor:
        reached = message.detach().sum(dim=2)  # the end symbol included
        return (values * reached).sum(dim=1) / reached.sum(dim=1)

    def length_cost(self, message: Tensor, accuracy: Callable[[], Tensor]) -> Tensor | float:
        """Charge for each symbol before the end.

        A lazy Sender (Rita et al., 2020) pays in full only once the batch is understood.
        """
        share = accuracy() ** self.config.laziness if self.config.laziness else 1.0
        return self.config.length_cost * share * content(message).sum(dim=1)


@lru_cache(maxsize=2)
def _no_noise(shape: tuple[int, int], device: torch.device) -> Tensor:
    return torch.full(shape, -1, device=device)


def content(message: Tensor) -> Tensor:
    """Mark with 1 where a variable-length message has a symbol before its end: [rows, c_len]."""
    return message[..., :-1].sum(dim=2)


def make_channel(config: ChannelConfig) -> Channel:
    return VariableChannel(config) if config.variable else Channel(config)
