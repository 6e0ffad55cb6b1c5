"""SOAP (Vyas et al., 2024), one-sided: AdamW, along the principal axes of a matrix's gradients.

A step only multiplies by the axes, so a CUDA graph can replay it. They are found in `schedule`.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import cast

import torch
from torch import Tensor, nn

from lewis_hydra.config.optimizer import OptimizerConfig
from lewis_hydra.training.optimizers import AdamW, Slot

CHEAP_SIDE, LONGEST_SIDE = 128, 1024  # a step costs a side's square, and a `turn` its cube
TURN_EVERY = 40  # steps between two searches for the axes
MEMORY = 0.975  # the share of a covariance that outlasts a step


def _rotated(weight: Tensor) -> bool:
    """Return whether a parameter is rotated. Any other takes AdamW's own steps."""
    return weight.dim() == 2 and min(weight.shape) <= LONGEST_SIDE and weight.dtype == torch.float32


def _side(weight: Tensor) -> int:
    """Choose what is rotated: 1 for the columns, a layer's inputs, or 0 if rows cost much less."""
    rows, columns = weight.shape
    return int(columns <= max(rows, CHEAP_SIDE))


def _eigenvectors(matrix: Tensor) -> Tensor:
    """Find the eigenvectors. Where float32 fails, most often on a GPU, use float64 on the CPU."""
    with suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
        if (vectors := torch.linalg.eigh(matrix).eigenvectors).isfinite().all():
            return cast(Tensor, vectors)
    return cast(Tensor, torch.linalg.eigh(matrix.cpu().double()).eigenvectors.to(matrix))


class Matrix:
    """One weight matrix, with the axes along which Adam's moments are kept for it.

    The tensors here are transposed if need be, so that the axes always multiply from the right.
    """

    def __init__(self, slot: Slot, squares: Tensor) -> None:
        self.slot = slot
        self.side = _side(slot.parameter)
        self.grad, self.mean, self.square = map(self._upright, (slot.grad, slot.mean, slot.square))
        length = self.grad.shape[1]
        self.covariance, self.axes = (square.view(length, length) for square in squares)
        self.forget()

    @property
    def weight(self) -> Tensor:
        """Looked up each time, since a user's agent may move its own parameters."""
        return self._upright(self.slot.parameter.detach())

    def _upright(self, tensor: Tensor) -> Tensor:
        return tensor if self.side else tensor.T

    def forget(self) -> None:
        self.covariance.zero_()
        self.axes.zero_().fill_diagonal_(1)

    def enter(self) -> Tensor:
        """Rotate the gradient into the eigenbasis, and return the weights.

        They are zeroed, so that Adam's step leaves only the update.
        """
        self.covariance.addmm_(self.grad.T, self.grad, beta=MEMORY)
        self.grad.copy_(self.grad @ self.axes)
        before = self.weight.clone()
        self.weight.zero_()
        return before

    def leave(self, decayed: Tensor) -> None:
        """Rotate the update back, and add it to the `decayed` weights."""
        self.weight.copy_(decayed.addmm_(self.weight, self.axes.T))

    def turn(self) -> None:
        """Move to the covariance's eigenvectors, and take the moments along."""
        # Scaled and shifted so that the solver copes with a low rank, or with a diverged run.
        scaled = (self.covariance / self.covariance.trace()).nan_to_num_(0, 0, 0)
        scaled.diagonal().add_(1e-6)
        axes = _eigenvectors(scaled)
        change = self.axes.T @ axes
        self.mean.copy_(self.mean @ change)
        self.square.copy_(self.square @ change.square())
        self.axes.copy_(axes)


class Soap(AdamW):
    """One-sided SOAP (Vyas et al., 2024, arXiv:2409.11321).

    That is AdamW, with each weight matrix rotated to the principal axes of its gradients, which are
    found again every 40 steps. A matrix with both sides over 1,024 is not rotated. SOAP needs fewer
    steps, but each costs more, most of all for wide agents, and its checkpoints are larger.
    """

    def __init__(
        self, config: OptimizerConfig, agents: Iterable[nn.Module], join: bool = True
    ) -> None:
        self.squares: dict[nn.Module, Tensor] = {}  # [2, n] its covariances and axes, end to end
        self.matrices: dict[nn.Module, list[Matrix]] = {}
        super().__init__(config, agents, join)

    def add(self, module: nn.Module, join: bool = False) -> None:
        before = self.shares.get(module)
        super().add(module, join)
        if self.shares[module] is not before:
            slots = [slot for slot in self.shares[module] if _rotated(slot.parameter)]
            sizes = [slot.grad.shape[_side(slot.grad)] ** 2 for slot in slots]
            squares = self.squares[module] = self.lr.new_zeros(2, sum(sizes))
            self.matrices[module] = list(map(Matrix, slots, squares.split(sizes, dim=1)))

    @property
    def state(self) -> dict[str, Tensor]:
        return super().state | {f"squares.{i}": t for i, t in enumerate(self.squares.values())}

    def schedule(self, step: int, cold: bool = False) -> None:
        super().schedule(step, cold)
        if step % TURN_EVERY == 1:
            for matrices in self.matrices.values():
                for matrix in matrices:
                    matrix.turn()

    def forget(self, module: nn.Module) -> None:
        super().forget(module)
        for matrix in self.matrices.get(module, ()):
            matrix.forget()

    def _update(self, module: nn.Module, lr: Tensor, decay: Tensor | None) -> None:
        before = [matrix.enter() for matrix in self.matrices[module]]
        super()._update(module, lr, decay)
        kept = 1.0 if decay is None else 1 - lr * decay
        for matrix, weight in zip(self.matrices[module], before, strict=True):
            matrix.leave(weight.mul_(kept))
