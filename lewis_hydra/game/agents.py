"""Sender and Receiver as the paper defines them. A user's own agents keep the same contracts.

A Sender is called with one-hot inputs [batch, i_att * i_val] and a function `say`. It calls `say`
once per position with logits [batch, c_voc], and gets back the chosen symbol, one-hot.
A Receiver maps a one-hot message [batch, c_len, c_voc] to logits [batch, i_att, i_val].
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from lewis_hydra.config import Config

Say = Callable[[Tensor], Tensor]
State = Tensor | tuple[Tensor, Tensor] | None  # a GRU's h, an LSTM's (h, c), or zeros


class Recurrence(nn.ModuleList):
    """A stack of GRU or LSTM cells, advanced one symbol at a time."""

    def __init__(self, cell: str, inputs: int, hidden: int, layers: int) -> None:
        kind = nn.LSTMCell if cell == "lstm" else nn.GRUCell
        super().__init__(kind(hidden if layer else inputs, hidden) for layer in range(layers))

    def start(self, hidden: Tensor | None = None) -> list[State]:
        """Zeros, except that `hidden` is the bottom layer's first hidden state."""
        first: State = hidden
        if hidden is not None and isinstance(self[0], nn.LSTMCell):
            first = (hidden, torch.zeros_like(hidden))
        return [first] + [None] * (len(self) - 1)

    def forward(self, below: Tensor, states: list[State]) -> Tensor:
        """Advance `states` in place, and return the top layer's output."""
        for layer, cell in enumerate(self):
            state = states[layer] = cell(below, states[layer])
            below = state[0] if isinstance(state, tuple) else state
        return below


class Sender(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        game, channel, agent = config.game, config.channel, config.agent
        self.c_len = channel.c_len
        self.encoder = nn.Linear(game.i_att * game.i_val, agent.hidden)
        self.first_input = nn.Parameter(0.01 * torch.randn(agent.sender_embedding))
        self.embedding = nn.Parameter(torch.randn(channel.c_voc, agent.sender_embedding))
        self.cells = Recurrence(agent.cell, agent.sender_embedding, agent.hidden, agent.layers)
        self.head = nn.Linear(agent.hidden, channel.c_voc)

    def forward(self, inputs: Tensor, say: Say) -> None:
        states = self.cells.start(self.encoder(inputs))
        previous = self.first_input.expand(len(inputs), -1)
        for _ in range(self.c_len):
            symbol = say(self.head(self.cells(previous, states)))
            previous = symbol @ self.embedding


class Receiver(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        game, channel, agent = config.game, config.channel, config.agent
        self.shape = (game.i_att, game.i_val)
        self.embedding = nn.Parameter(torch.randn(channel.c_voc, agent.receiver_embedding))
        self.cells = Recurrence(agent.cell, agent.receiver_embedding, agent.hidden, agent.layers)
        self.head = nn.Linear(agent.hidden, game.i_att * game.i_val)

    def forward(self, message: Tensor) -> Tensor:
        states = self.cells.start()
        for symbol in message.unbind(dim=1):
            hidden = self.cells(symbol @ self.embedding, states)
        logits: Tensor = self.head(hidden)
        return logits.view(-1, *self.shape)


class FeedForwardReceiver(nn.Sequential):
    """The transmission experiment's learner that reads a whole message at once."""

    def __init__(self, config: Config) -> None:
        game, channel, hidden = config.game, config.channel, config.agent.hidden
        super().__init__(
            nn.Flatten(),
            nn.Linear(channel.c_len * channel.c_voc, hidden),
            nn.LeakyReLU(),
            nn.Linear(hidden, game.i_att * game.i_val),
            nn.Unflatten(1, (game.i_att, game.i_val)),
        )


class FrozenSender(nn.Module):
    """A finished run's greedy Sender, as a table from its inputs to its messages."""

    place_values: Tensor
    numbers: Tensor
    messages: Tensor

    def __init__(self, config: Config, inputs: Tensor, messages: Tensor) -> None:
        super().__init__()
        self.shape = (config.game.i_att, config.game.i_val)
        self.c_voc = config.channel.c_voc
        place_values = config.game.i_val ** torch.arange(config.game.i_att)
        numbers, order = (inputs * place_values).sum(dim=1).sort()
        self.register_buffer("place_values", place_values, persistent=False)
        self.register_buffer("numbers", numbers, persistent=False)
        self.register_buffer("messages", messages[order], persistent=False)

    def look_up(self, values: Tensor) -> Tensor:
        """[batch, i_att] -> [batch, c_len]"""
        numbers = (values * self.place_values).sum(dim=1)
        return self.messages[torch.searchsorted(self.numbers, numbers)]

    def forward(self, inputs: Tensor, say: Say) -> None:
        for symbols in self.look_up(inputs.unflatten(1, self.shape).argmax(dim=2)).unbind(dim=1):
            say(1e4 * (one_hot(symbols, self.c_voc) - 1))  # certain, whoever samples from it


def one_hot(indices: Tensor, size: int) -> Tensor:
    zeros = torch.zeros((*indices.shape, size), device=indices.device)
    return zeros.scatter_(-1, indices.unsqueeze(-1), 1.0)


def built_in_receiver(config: Config) -> nn.Module:
    return FeedForwardReceiver(config) if config.agent.cell == "ffn" else Receiver(config)
