"""Adam, AdamW and SOAP as kernels, which work on the PyTorch optimizer's own state.

`training/optimizers.py` and `soap.py` define them. Those would add a third to a small step.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    f32,
    kernel,
    vectorise,
)
from lewis_hydra.engines.shared.products import SET, Products, clear
from lewis_hydra.engines.shared.tree import Passes
from lewis_hydra.training.optimizers import EPSILON, Adam, AdamW, Optimizer, Slot
from lewis_hydra.training.soap import MEMORY, Soap


def compile_optimizer(optimizer: Optimizer, products: Products) -> "CompiledOptimizer | Optimizer":
    """Return a compiled stand-in for an optimizer, or the optimizer itself if there is none."""
    if type(optimizer) in (Adam, AdamW, Soap):  # exactly, since a subclass may change any formula
        return CompiledOptimizer(optimizer, products)
    return optimizer


class CompiledOptimizer:
    """Takes an optimizer's steps. The optimizer keeps its state and its schedule."""

    def __init__(self, optimizer: Optimizer, products: Products) -> None:
        self.optimizer = optimizer
        self.lr = optimizer.lr.numpy()
        self.decay = optimizer.decay.numpy()
        self.products = products
        self.run = Passes(products)
        self.blocks: dict[nn.Module, tuple[object, list[int], list[_Block] | None]] = {}

    def step(self, updated: Collection[nn.Module], players: Collection[nn.Module]) -> None:
        """Do as `Optimizer.step` does."""
        optimizer = self.optimizer
        all_blocks = list(map(self._blocks_of, updated))
        if None in all_blocks:
            optimizer.step(updated, players)
            return
        optimizer.clip(updated)
        for module, blocks in zip(updated, all_blocks, strict=True):
            lr = self.lr.item() * optimizer.factors.get(module, 1)
            decay = self.decay.item() if module in optimizer.agents else 0.0
            for block in blocks or ():
                self.run(_Block.step, block, lr, decay)
        for module in players:
            if module not in updated:
                for state in optimizer.slots[module]:
                    state.grad.zero_()

    def _blocks_of(self, module: nn.Module) -> "list[_Block] | None":
        """Return a module's blocks, or None if it has parameters that kernels cannot take."""
        states = self.optimizer.slots[module]
        # A user's module may move its parameters, or get new ones.
        places = [state.parameter.data_ptr() for state in states]
        known = self.blocks.get(module)
        if known is None or known[0] is not states or known[1] != places:
            tensors = (tensor for state in states for tensor in state)
            blocks = None
            if all(each.dtype == torch.float32 and each.is_contiguous() for each in tensors):
                blocks = [_Block.of(self.optimizer, module, each, self.products) for each in states]
            self.blocks[module] = states, places, blocks
        return self.blocks[module][2]


class _Block(NamedTuple):
    """Parameters that lie end to end, and all that the optimizer keeps about them."""

    products: Products
    weight: Floats
    grad: Floats
    mean: Floats
    square: Floats
    steps: Floats  # [1]
    decoupled: bool
    beta1: float
    beta2: float
    epsilon: float  # Numba would cache a constant of another file, and miss a change to it
    memory: float
    # The rest is SOAP's.
    matrices: Indices  # [matrices, 5] start, rows, columns, side, and the start of its axes
    squares: Floats  # [2, n] the covariances and the axes, end to end
    rotated: Floats  # space for a gradient

    @classmethod
    def of(
        cls, optimizer: Optimizer, module: nn.Module, state: Slot, products: Products
    ) -> "_Block":
        weight, grad, mean, square, steps = (
            tensor.detach().numpy().reshape(-1) for tensor in state
        )
        matrices = []
        squares = np.empty((2, 0), f32)
        if isinstance(optimizer, Soap):
            squares = optimizer.squares[module].numpy()
            for matrix in optimizer.matrices[module]:
                if matrix.slot.step is state.step:  # the parameters of a block share their count
                    place = matrix.slot.grad.storage_offset(), *matrix.slot.grad.shape
                    matrices.append((*place, matrix.side, matrix.covariance.storage_offset()))
        return cls(
            products,
            weight,
            grad,
            mean,
            square,
            steps,
            optimizer.decoupled,
            float(optimizer.config.beta1),
            float(optimizer.config.beta2),
            EPSILON,
            MEMORY,
            np.array(matrices, np.int64).reshape(-1, 5),
            squares,
            np.empty(grad.size if matrices else 0, f32),
        )

    def step(self, lr: float, decay: float) -> None:
        """Apply the gradient, and clear it."""
        self.steps[0] += 1
        multiply = self.products.multiply
        kept = f32(1 - lr * decay)  # of a weight
        end = np.int64(0)
        for k in range(len(self.matrices)):
            start, rows, columns, side, first = self.matrices[k]
            _adam_step(self, end, start, lr, decay)  # what lies between two matrices
            end = start + rows * columns
            weight = self.weight[start:end].reshape(rows, columns)
            grad = self.grad[start:end].reshape(rows, columns)
            flat_rotated = self.rotated[: grad.size]
            rotated = flat_rotated.reshape(rows, columns)
            n = columns if side else rows
            covariance = self.squares[0][first : first + n * n].reshape(n, n)
            axes = self.squares[1][first : first + n * n].reshape(n, n)
            # Rotate the gradient onto the axes, let Adam make it an update, and rotate that back.
            if side:
                multiply(grad.T, grad, covariance, f32(self.memory))
                multiply(grad, axes, rotated, SET)
                _adam_update(self, start, lr, flat_rotated)
                multiply(rotated, axes.T, weight, kept)
            else:
                multiply(grad, grad.T, covariance, f32(self.memory))
                multiply(axes.T, grad, rotated, SET)
                _adam_update(self, start, lr, flat_rotated)
                multiply(axes, rotated, weight, kept)
        _adam_step(self, end, len(self.weight), lr, decay)
        clear(self.grad)


@kernel
def _adam_step(block: _Block, start: int, end: int, lr: float, decay: float) -> None:
    """Take a step of Adam or AdamW with the parameters from `start` to `end`."""
    weight = block.weight[start:end]
    grad = block.grad[start:end]
    kept = f32(1 - lr * decay * block.decoupled)
    if decay and not block.decoupled:
        for j in range(len(grad)):
            grad[j] += decay * weight[j]
    _adam_update(block, start, lr, grad)
    for j in range(len(grad)):
        weight[j] = kept * weight[j] + grad[j]


@kernel
def _adam_update(block: _Block, start: int, lr: float, grad: Floats) -> None:
    """Update the moments from `start` on, and turn `grad` into the change of the weights."""
    vectorise()
    mean = block.mean[start:]
    square = block.square[start:]
    rate = f32(lr / (1 - block.beta1 ** block.steps[0]))
    scale = f32((1 - block.beta2 ** block.steps[0]) ** -0.5)
    for j in range(len(grad)):
        mean[j] += f32(1 - block.beta1) * (grad[j] - mean[j])
        square[j] += f32(1 - block.beta2) * (grad[j] * grad[j] - square[j])
        grad[j] = -rate * mean[j] / (np.sqrt(square[j]) * scale + f32(block.epsilon))
