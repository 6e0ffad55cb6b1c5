"""A user's Sender that calls ours, by `super().forward` or as one of its modules.

Their code may change the inputs and the logits. Between those, our Sender's part runs on a tree.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.engines.shared.autograd import AutogradSender
from lewis_hydra.engines.shared.compiler import Floats, Indices, f32
from lewis_hydra.engines.shared.players import Gradients, array, backpropagate, replacing
from lewis_hydra.engines.shared.sender import NO_NODES, TreeSender
from lewis_hydra.engines.shared.tree import Passes, Workspace
from lewis_hydra.game.agents.sender_receiver import Say, Sender
from lewis_hydra.game.round import Play
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.step import Step

_FORWARD = Sender.forward
_ANCHOR = torch.zeros((), requires_grad=True)  # autograd records only what has such an input


class WrappedSender(AutogradSender):
    """Calls a user's Sender, and stands in for the `forward` of ours, its `inner` Sender.

    The tree shares no prefixes, so its level for a position has a node for each row, in order.
    """

    def __init__(self, agent: nn.Module, inner: Sender, step: Step, space: Workspace) -> None:
        super().__init__(agent, step, space)
        self.last_nodes = NO_NODES
        self.inner = inner
        self.kinds = np.arange(space.rows)
        active = self.kinds.reshape(-1, 1)
        self.tree = TreeSender.of(inner, -1, active, space.rows, space.spare)
        self.run_tree = Passes(space.products, len(inner.cells))

    def speak(self, batch: Batch, scores: Floats) -> Indices:
        self.first: Tensor | None = None  # the first states, once the tree is in use

        def forward(sender: Sender, inputs: Tensor, say: Say) -> None:
            is_ours = sender is self.inner and len(inputs) == len(batch.weight)
            if is_ours and self.first is None and torch.is_grad_enabled():
                self._forward(inputs, say)
            else:
                _FORWARD(sender, inputs, say)

        with replacing(Sender, "forward", forward):
            return super().speak(batch, scores)

    def say(self, logits: Tensor) -> Tensor:
        symbol = super().say(logits)
        self.symbol: Tensor | None = symbol
        return symbol

    def _forward(self, inputs: Tensor, say: Say) -> None:
        """Do as `Sender.forward` does."""
        tree = self.tree
        rows = len(inputs)
        c_len = self.inner.c_len
        self.first = first = self.inner.encoder(inputs).float()
        tree.table[:rows] = first.detach().numpy()
        self.run_tree(TreeSender.begin_speaking, tree, rows, self.kinds[:rows])
        self.d_logits = np.zeros((c_len, rows, len(tree.embedding)), f32)
        said = tree.said[:rows]
        symbols: list[Tensor] = []
        follows = True  # whether Sender has been told the very symbols that were drawn
        for position in range(c_len):
            start, stop = self.run_tree(TreeSender.find_logits, tree, position, said)
            if follows:
                logits = tree.at.log_probs[start:stop].copy()
                self.symbol = None
                symbols.append(say(_Logits.apply(_ANCHOR, logits, self.d_logits[position])))  # type: ignore[no-untyped-call]
                follows = symbols[-1] is self.symbol and not symbols[-1]._version
            if follows:
                said[:] = self.said[len(self.logits) - 1]
        if len(symbols) < c_len:  # PyTorch goes over those symbols again, and on from there
            with replacing(self.inner.encoder, "forward", lambda _: first):
                _FORWARD(self.inner, inputs, _after(symbols, say))

    def state(self, play: Play) -> Floats:
        if self.states or self.first is None:
            return super().state(play)
        rows = len(self.first)
        self.last_nodes = play.spoken.sum(dim=1).numpy() * rows + self.kinds[:rows]
        states: Floats = self.tree.tree.layers[-1].output.take(self.last_nodes, axis=0)
        return states

    def backward(self, d_scores: Floats, gradients: Gradients) -> None:
        super().backward(d_scores, gradients)
        if self.first is None:
            return
        rows = len(self.first)
        d_logits = self.d_logits.reshape(-1, len(self.tree.embedding))
        self.tree.at.probs[rows : rows + len(d_logits)] = d_logits
        d_state = np.empty((0, 0), f32)
        if "sender_state" in gradients and not self.states:
            d_state = gradients["sender_state"]
        self.run_tree(_backward, self.tree, rows, self.last_nodes[: len(d_state)], d_state)
        backpropagate([(self.first, self.tree.d_table[:rows])])


def _after(symbols: list[Tensor], say: Say) -> Callable[[Tensor], Tensor]:
    """Return a `say` that repeats these symbols first."""
    left = symbols[::-1]
    return lambda logits: left.pop() if left else say(logits)


class _Logits(torch.autograd.Function):
    """A tree's logits, whose gradient is added to an array."""

    @staticmethod
    def forward(ctx: Any, _anchor: Tensor, logits: Floats, d_logits: Floats) -> Tensor:
        ctx.d_logits = d_logits
        return torch.from_numpy(logits)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        ctx.d_logits += array(gradients[0])
        return None, None, None


def _backward(sender: TreeSender, entries: int, nodes: Indices, d_state: Floats) -> None:
    sender.head_backward(nodes, d_state)
    for level in range(len(sender.tree.path) - 1, 0, -1):
        sender.tree.ascend(level)
    sender.finish_backward(entries)
