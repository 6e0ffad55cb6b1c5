"""Sender and Receiver as the paper defines them.

Stored runs rely on the parameters' names, and on the order in which they are made.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from lewis_hydra.config.agent import Network
from lewis_hydra.config.kinds import CELLS
from lewis_hydra.game.channel import one_hot

Say = Callable[[Tensor], Tensor]
MakeHead = Callable[[int], nn.Module]  # from the number of hidden units


class Sender(nn.Module):
    """Our Sender, which turns an input into a message, one symbol at a time.

    You may subclass it, and name your class in `agent.sender`. A subclass gets the run's `agent.*`
    keys as keywords, so it starts out as the very agent that it replaces. If it has an `__init__`,
    that must take `**keywords` and pass them on. You may also build one inside a module of your
    own. What `forward` returns is not used: a loss of its own belongs in a method.

    `n_features` is the width of an input, and `c_voc` counts the end symbol, if there is one.
    `input_std` is the deviation of the first layer's weights, or None for PyTorch's. An `encoder`
    comes before that layer, and gives it [batch, n_features].
    """

    def __init__(
        self,
        n_features: int,
        c_voc: int,
        c_len: int,
        *,
        hidden: int = 64,
        cell: str = "gru",
        layers: int = 1,
        embedding: int = 32,
        heads: int = 4,
        memory_bias: float = 0.0,
        memory_spread: float = 0.0,
        input_std: float | None = None,
        encoder: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.c_len = c_len
        first_layer = nn.Linear(n_features, hidden)
        if input_std:
            nn.init.normal_(first_layer.weight, std=input_std)
        self.encoder: Any = first_layer if encoder is None else nn.Sequential(encoder, first_layer)
        self.first_input = nn.Parameter(0.01 * torch.randn(embedding))
        self.embedding = nn.Parameter(torch.randn(c_voc, embedding))
        self.cells = _cells(
            Network(cell, hidden, layers), embedding, c_len, heads, memory_bias, memory_spread
        )
        self.head = nn.Linear(hidden, c_voc)

    def forward(self, inputs: Tensor, say: Say) -> None:
        states = self.cells.start(self.encoder(inputs))
        previous = self.first_input.expand(len(inputs), -1)
        for _ in range(self.c_len):
            symbol = say(self.head(self.cells(previous, states)))
            previous = symbol @ self.embedding


class Receiver(nn.Module):
    """Our Receiver, which reads a message and gives an output of the shape `outputs` for each row.

    You may subclass it for `agent.receiver`, or build one inside a module of your own, as with
    `Sender`. `head` makes other last layers than a linear one, such as those that also see the
    candidates. If no message ever ends early, `variable=False` saves a little time.
    """

    def __init__(
        self,
        outputs: int | Sequence[int],
        c_voc: int,
        c_len: int,
        *,
        hidden: int = 64,
        cell: str = "gru",
        layers: int = 1,
        embedding: int = 32,
        heads: int = 4,
        memory_bias: float = 0.0,
        memory_spread: float = 0.0,
        variable: bool = True,
        head: MakeHead | None = None,
    ) -> None:
        super().__init__()
        self.variable = variable
        self.embedding = nn.Parameter(torch.randn(c_voc, embedding))
        self.cells = _cells(
            Network(cell, hidden, layers), embedding, c_len, heads, memory_bias, memory_spread
        )
        self.head = head(hidden) if head else ShapedLinear(hidden, outputs)

    def read(self, message: Tensor) -> list[Tensor]:
        """Return its state [batch, hidden] after each position, which stays after the end."""
        states = self.cells.start()
        outputs: list[Tensor] = []
        for symbol in message.unbind(dim=1):
            output = self.cells(symbol @ self.embedding, states)
            if self.variable and outputs:
                reached = symbol.sum(dim=1, keepdim=True)
                output = reached * output + (1 - reached) * outputs[-1]
            outputs.append(output)
        return outputs

    def forward(self, message: Tensor, **context: Any) -> Any:
        return self.head(self.read(message)[-1], **context)


class ShapedLinear(nn.Linear):
    """A linear layer whose output is [rows, *shape]."""

    def __init__(self, inputs: int, shape: int | Sequence[int]) -> None:
        self.shape = (shape,) if isinstance(shape, int) else tuple(shape)
        super().__init__(inputs, prod(self.shape))

    def forward(self, hidden: Tensor) -> Tensor:
        return super().forward(hidden).view(len(hidden), *self.shape)


class FeedForwardReceiver(nn.ModuleList):
    """The Receiver of `agent.receiver_cell=ffn`, which reads a whole message at once."""

    def __init__(self, c_voc: int, c_len: int, hidden: int, head: MakeHead, **_: Any) -> None:
        reader = nn.Linear(c_len * c_voc, hidden)
        super().__init__([nn.Flatten(), reader, nn.LeakyReLU(), head(hidden)])

    def forward(self, message: Tensor, **context: Any) -> Any:
        flatten, reader, activation, head = self
        return head(activation(reader(flatten(message))), **context)


class FrozenSender(nn.Module):
    """A learner's Sender, which looks its messages up in a given language.

    A Sender that `training.frozen` names is not one of these: it is an ordinary Sender that does
    not learn.
    """

    messages: Tensor

    def __init__(self, messages: Tensor, c_voc: int) -> None:
        super().__init__()
        self.c_voc = c_voc
        self.register_buffer("messages", messages, persistent=False)  # [inputs, c_len]

    def forward(self, _inputs: Tensor, say: Any) -> None:
        for symbols in self.messages[say.items].unbind(dim=1):
            say(1e4 * (one_hot(symbols, self.c_voc) - 1))  # certain, whoever samples from it


def _cells(
    network: Network, inputs: int, c_len: int, heads: int, bias: float, spread: float
) -> Any:
    known = [name for name, kind in CELLS.items() if kind.is_sequential]
    if network.cell not in known:
        raise ValueError(f"cell must be one of {', '.join(known)}, not {network.cell!r}")
    stack = network.kind.load()
    return stack(network, inputs, c_len=c_len, heads=heads, memory_bias=bias, memory_spread=spread)
