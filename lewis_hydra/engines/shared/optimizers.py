"""Adam, AdamW and SOAP as kernels, which work on the PyTorch optimizer's own state.

`training/optimizers.py` and `soap.py` define them. Those would add a third to a small step.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from torch import nn

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    compile_pass,
    f32,
    kernel,
    vectorise,
)
from lewis_hydra.engines.shared.products import SET, SMALL, Products, clear
from lewis_hydra.training.optimizers import EPSILON, Adam, AdamW, Optimizer
from lewis_hydra.training.soap import MEMORY, Soap


def compile_optimizer(optimizer: Optimizer, products: Products) -> "CompiledOptimizer | Optimizer":
    """Return a compiled stand-in for an optimizer, or the optimizer itself if there is none.

    The type must match exactly, since a subclass may change any formula. Each agent's parameters
    must lie end to end, which they do not with a user's encoder.
    """
    joined = all(len(optimizer.slots[agent]) <= 1 for agent in optimizer.agents)
    if joined and type(optimizer) in (Adam, AdamW, Soap):
        return CompiledOptimizer(optimizer, products)
    return optimizer


class CompiledOptimizer:
    """Takes an optimizer's steps. The optimizer keeps its state and its schedule."""

    def __init__(self, optimizer: Optimizer, products: Products) -> None:
        self.optimizer = optimizer
        agents = filter(optimizer.slots.get, optimizer.agents)  # a learner's Sender has no weights
        self.blocks = {agent: _Block.of(optimizer, agent, products) for agent in agents}
        self.apply = _Block.step
        if products is SMALL:
            self.apply = compile_pass(_Block.step, next(iter(self.blocks.values())), 0.0, 0.0)

    def step(self, updated: Collection[nn.Module], _players: Iterable[nn.Module]) -> None:
        optimizer = self.optimizer
        optimizer.clip(updated)
        for agent in updated:
            if agent in self.blocks:
                lr = optimizer.lr.item() * optimizer.factors.get(agent, 1)
                self.apply(self.blocks[agent], lr, optimizer.decay.item())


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
    def of(cls, optimizer: Optimizer, agent: nn.Module, products: Products) -> "_Block":
        (state,) = optimizer.slots[agent]
        weight, grad, mean, square, steps = (tensor.numpy().reshape(-1) for tensor in state)
        matrices = []
        squares = np.empty((2, 0), f32)
        if isinstance(optimizer, Soap):
            squares = optimizer.squares[agent].numpy()
            for matrix in optimizer.matrices[agent]:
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
            np.empty_like(grad),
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
