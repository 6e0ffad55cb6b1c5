"""The recurrent cells of the built-in agents."""

import torch
from torch import Tensor, nn

from lewis_hydra.config.agent import Network

State = Tensor | tuple[Tensor, Tensor] | None  # h, an LSTM's (h, c), or zeros

_KINDS = {"rnn": nn.RNNCell, "gru": nn.GRUCell, "lstm": nn.LSTMCell}


class Recurrence(nn.ModuleList):
    """A stack of RNN, GRU or LSTM cells, advanced one symbol at a time."""

    def __init__(
        self, network: Network, inputs: int, *, memory_bias: float, memory_spread: float, **_: int
    ) -> None:
        kind = _KINDS[network.cell]
        hidden = network.hidden
        layers = network.layers
        super().__init__(kind(hidden if layer else inputs, hidden) for layer in range(layers))
        if kind is not nn.RNNCell:
            # The higher a unit's bias, the longer it remembers at the start of training.
            biases = memory_bias + memory_spread * torch.linspace(-1, 1, hidden)
            for cell in self:  # the second gate keeps the state: a GRU's update, an LSTM's forget
                cell.get_parameter("bias_hh").data[hidden : 2 * hidden] += biases

    def start(self, hidden: Tensor | None = None) -> list[State]:
        """Return each layer's first state. It is zeros, unless `hidden` sets the bottom layer's."""
        first: State = hidden
        if hidden is not None and isinstance(self[0], nn.LSTMCell):
            first = (hidden, torch.zeros_like(hidden))
        return [first] + [None] * (len(self) - 1)

    def forward(self, below: Tensor, states: list[State]) -> Tensor:
        for layer, cell in enumerate(self):
            state = states[layer] = cell(below, states[layer])
            below = state[0] if isinstance(state, tuple) else state
        return below
