"""What the engine asks of an agent's *player*, which computes the agent's part of a step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.engines.shared.compiler import Floats, Indices
from lewis_hydra.game.round import Play
from lewis_hydra.training.batches import Batch

# By the name of a member of `play`, the gradient that a loss has left there.
Gradients = dict[str, Floats]


class SenderPlayer(Protocol):
    """Each method goes on from what the last `speak` left."""

    def speak(self, batch: Batch, scores: Floats) -> Indices:
        """Sample and return the symbols [rows, c_len], which repeat the end after a message's end.

        Fill `scores` [2, rows] with each message's log-probability and mean entropy.
        """

    def inputs(self) -> Tensor:
        """Return what Sender saw."""

    def speech(self) -> tuple[Indices, Floats]:
        """Return all that Sender chose, even after an end symbol, and its `log_probs`."""

    def state(self, play: Play) -> Floats:
        """Return `play.sender_state`."""

    def backward(self, d_scores: Floats, gradients: Gradients) -> None:
        """Add to the gradients of Sender's parameters."""


class ReceiverPlayer(Protocol):
    """Each method goes on from what the last `answer` left."""

    seen: dict[str, Any]  # Receiver's keywords

    def answer(self, play: Play, batch: Batch, message: Indices, loss: Floats) -> None:
        """Let Receiver answer, and fill `loss` [rows] with the task's loss."""

    def heard(self, play: Play, batch: Batch) -> Tensor:
        """Return `play.heard`."""

    def output(self) -> Floats:
        """Return `play.output`."""

    def state(self, play: Play) -> Floats:
        """Return `play.receiver_state`."""

    def backward(self, d_loss: Floats, gradients: Gradients) -> None:
        """Add to the gradients of Receiver's parameters, and to that of `said` if it has one."""


def array(tensor: Tensor) -> Any:
    """Return a tensor's values as kernels take them. They are copied only if need be."""
    return np.ascontiguousarray(tensor.numpy(force=True))


@contextmanager
def replacing(owner: object, name: str, value: object) -> Iterator[None]:
    """Give a class or an object another attribute, for the length of a block."""
    before = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if before is None:
            delattr(owner, name)
        else:
            setattr(owner, name, before)


def backpropagate(pairs: Iterable[tuple[Tensor | None, Floats | None]], keep: bool = False) -> None:
    """Let autograd go back from those of these tensors that have the gradient beside them.

    `keep` keeps the graph for another pass.
    """
    tensors = []
    gradients = []
    for tensor, gradient in pairs:
        if tensor is not None and tensor.requires_grad and gradient is not None:
            tensors.append(tensor)
            gradients.append(torch.from_numpy(gradient).to(tensor.dtype))
    if tensors:
        _Seed.apply(gradients, *tensors).backward(retain_graph=keep)  # type: ignore[no-untyped-call]


class _Seed(torch.autograd.Function):
    """A number with given gradients. `backward` could take them too, but would import SymPy."""

    @staticmethod
    def forward(ctx: Any, gradients: list[Tensor], *_tensors: Tensor) -> Tensor:
        ctx.gradients = gradients
        return torch.zeros(())

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        return None, *ctx.gradients
