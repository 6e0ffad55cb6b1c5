"""A causal Transformer (Vaswani et al., 2017), with normalisation before each sublayer."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lewis_hydra.config.agent import Network


class Memory(NamedTuple):
    """What a Transformer keeps between symbols."""

    topic: Tensor | None  # [batch, hidden] Sender's input, which is added to every position
    past: list[list[Tensor]]  # by layer and position, keys and values [2, batch, heads, width]


class Block(nn.Module):
    """One layer: attention to the earlier positions, then a feed-forward net."""

    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ask = nn.Sequential(nn.LayerNorm(hidden), nn.Linear(hidden, 3 * hidden))
        self.mix = nn.Linear(hidden, hidden)
        self.think = nn.Sequential(
            nn.LayerNorm(hidden),
            nn.Linear(hidden, 2 * hidden),
            nn.GELU(),
            nn.Linear(2 * hidden, hidden),
        )

    def forward(self, token: Tensor, past: list[Tensor]) -> Tensor:
        asked = self.ask(token).unflatten(1, (3, self.heads, -1)).transpose(0, 1)
        past.append(asked[1:])
        query = asked[0]
        keys, values = torch.stack(past, dim=1)  # [positions, batch, heads, _]
        attention = ((query * keys).sum(dim=3, keepdim=True) / query.shape[2] ** 0.5).softmax(dim=0)
        token = token + self.mix((attention * values).sum(dim=0).flatten(1))
        output: Tensor = token + self.think(token)
        return output


class Transformer(nn.Module):
    """A stack of blocks, advanced one symbol at a time."""

    def __init__(
        self, network: Network, inputs: int, *, c_len: int, heads: int, **_: float
    ) -> None:
        super().__init__()
        hidden = network.hidden
        self.embed = nn.Linear(inputs, hidden)
        self.positions = nn.Parameter(0.5 * torch.randn(c_len, hidden))
        self.blocks = nn.ModuleList(Block(hidden, heads) for _ in range(network.layers))
        self.norm = nn.LayerNorm(hidden)

    def start(self, hidden: Tensor | None = None) -> Memory:
        return Memory(hidden, [[] for _ in self.blocks])

    def forward(self, below: Tensor, memory: Memory) -> Tensor:
        token = self.embed(below) + self.positions[len(memory.past[0])]
        if memory.topic is not None:
            token = token + memory.topic
        for block, past in zip(self.blocks, memory.past, strict=True):
            token = block(token, past)
        output: Tensor = self.norm(token)
        return output
