"""The estimator's and the optimizer's arithmetic, as kernels on their own state.

`training/estimators.py`, `optimizers.py` and `soap.py` define it. Their calls to PyTorch would
cost half as much as the rest of a small step.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    compile_pass,
    exp,
    f32,
    inlined,
    kernel,
    vectorise,
)
from lewis_hydra.engines.shared.products import SET, SMALL, Products, clear
from lewis_hydra.training.estimators import PLAIN_SHARE, Estimator, LeaveOneOutReinforce
from lewis_hydra.training.optimizers import EPSILON, Optimizer
from lewis_hydra.training.soap import MEMORY, Soap

Means = NDArray[np.float64]  # a batch's loss, cost, entropy and what Sender paid


def loss_weights(
    estimator: Estimator, terms: Floats, paid: Floats, weight: Floats, factors: Floats
) -> Means:
    """Fill `factors` [3, rows], which multiply `terms` in the loss, each row's `weight` included.

    `terms` [3, rows] are each row's cost, log-probability and entropy.
    `paid` [rows] is what Sender pays.
    """
    config, means = estimator.config, np.empty(4)
    k, temperature, margin = 0, 0.0, np.inf if config.cost_margin is None else config.cost_margin
    if isinstance(estimator, LeaveOneOutReinforce):
        k, temperature = config.messages_per_input, estimator.temperature
    else:
        cost, log_prob = map(torch.from_numpy, (paid, terms[1]))
        factors[0] = np.asarray(estimator.emphasis(cost, log_prob))
        factors[1] = estimator.advantage(cost, log_prob).numpy()
    numbers = float(temperature), PLAIN_SHARE, float(margin), float(estimator.entropy_weight)
    _fill_factors(terms, paid, weight, k, numbers, factors, means)
    return means


@kernel
def _fill_factors(
    terms: Floats,
    paid: Floats,
    weight: Floats,
    k: int,
    numbers: tuple[float, ...],
    factors: Floats,
    means: Means,
) -> None:
    """Finish `factors` and fill `means`. If `k` is not 0, it computes the first two factors too."""
    temperature, plain, margin, bonus = numbers
    if temperature:
        _imitate(paid, terms[1], k, temperature, plain, factors)
    elif k:
        _leave_one_out(paid, k, margin, factors)
    means[:] = 0
    for row in range(len(weight)):
        factors[2, row] = -bonus
        for i in range(3):
            factors[i, row] *= weight[row]
            means[0] += factors[i, row] * terms[i, row]
        means[1] += weight[row] * terms[0, row]
        means[2] += weight[row] * terms[2, row]
        means[3] += weight[row] * paid[row]


@inlined
def _leave_one_out(paid: Floats, k: int, margin: float, factors: Floats) -> None:
    """Fill the first two factors as `LeaveOneOutReinforce` does."""
    for first in range(0, len(paid), k):
        costs, cap, mean = paid[first : first + k], np.inf, 0.0
        for cost in costs:
            cap = min(cap, cost + margin)
        for cost in costs:
            mean += min(cost, cap) / k
        for i in range(k):
            factors[0, first + i] = 1
            factors[1, first + i] = (min(costs[i], cap) - mean) * k / (k - 1)


@inlined
def _imitate(
    paid: Floats, log_prob: Floats, k: int, temperature: float, plain: float, factors: Floats
) -> None:
    """Fill the first two factors as `Tempered` does in a hot phase."""
    for first in range(0, len(paid), k):
        rows, peak, total = range(first, first + k), f32(-np.inf), f32(0)
        for row in rows:
            factors[1, row] = -paid[row] / temperature - log_prob[row]
            peak = max(peak, factors[1, row])
        for row in rows:
            factors[1, row] = exp(factors[1, row] - peak)
            total += factors[1, row]
        for row in rows:
            importance = k * factors[1, row] / total
            factors[0, row] = plain + (1 - plain) * importance
            factors[1, row] = 1 - importance


class _AgentState(NamedTuple):
    """An agent's parameters end to end, and all that the optimizer keeps about them."""

    products: Products
    weight: Floats
    grad: Floats
    mean: Floats
    square: Floats
    steps: Floats  # [1]
    rate: Floats  # [1]
    factor: float  # of the rate, for this agent
    decay: Floats  # [1]
    decoupled: bool
    beta1: float
    beta2: float
    epsilon: float  # Numba would cache a constant of another file, and miss a change to it
    memory: float
    matrices: Indices  # SOAP's: [matrices, 5] start, rows, columns, side, and the start of its axes
    covariances: Floats  # laid out like the axes
    axes: Floats
    rotated: Floats  # for the largest matrix

    @classmethod
    def of(cls, optimizer: Optimizer, agent: nn.Module, products: Products) -> "_AgentState":
        config, (slot,) = optimizer.config, optimizer.slots[agent]
        layout, squares = [], np.empty((2, 0), f32)
        if isinstance(optimizer, Soap):
            squares = optimizer.squares[agent].numpy()
            for matrix in optimizer.matrices[agent]:
                weight, start = matrix.slot.parameter, matrix.covariance.storage_offset()
                layout.append((weight.storage_offset(), *weight.shape, matrix.side, start))
        matrices = np.array(layout, np.int64).reshape(-1, 5)
        return cls(
            products,
            slot.parameter.numpy(),
            slot.grad.numpy(),
            slot.mean.numpy(),
            slot.square.numpy(),
            slot.step.numpy()[None],
            optimizer.lr.numpy()[None],
            float(optimizer.factors.get(agent, 1)),
            optimizer.decay.numpy()[None],
            optimizer.decoupled,
            float(config.beta1),
            float(config.beta2),
            EPSILON,
            MEMORY,
            matrices,
            squares[0],
            squares[1],
            np.empty((matrices[:, 1] * matrices[:, 2]).max(initial=0), f32),
        )

    def step(self) -> None:
        """Apply the gradient, and clear it."""
        self.steps[0] += 1
        kept = f32(1 - self.rate[0] * self.factor * self.decay[0] * self.decoupled)
        done = np.int64(0)
        for k in range(len(self.matrices)):
            start, height, width, side, first = self.matrices[k]
            _plain(self, done, start, kept)
            done, length = start + height * width, width if side else height
            weight = self.weight[start:done].reshape(height, width)
            grad = self.grad[start:done].reshape(height, width)
            rotated = self.rotated[: grad.size].reshape(height, width)
            axes = self.axes[first : first + length**2].reshape(length, length)
            covariance = self.covariances[first : first + length**2].reshape(length, length)
            if side:
                self.products.multiply(grad.T, grad, covariance, f32(self.memory))
                self.products.multiply(grad, axes, rotated, SET)
            else:
                self.products.multiply(grad, grad.T, covariance, f32(self.memory))
                self.products.multiply(axes.T, grad, rotated, SET)
            _adam(self, start, self.rotated[: grad.size])
            if side:
                self.products.multiply(rotated, axes.T, weight, kept)
            else:
                self.products.multiply(axes, rotated, weight, kept)
        _plain(self, done, len(self.weight), kept)
        clear(self.grad)


class CompiledOptimizer:
    """Stands in for an optimizer of Adam's family, which keeps its state and schedule."""

    def __init__(self, optimizer: Optimizer, products: Products) -> None:
        agents = [agent for agent in optimizer.agents if optimizer.slots[agent]]
        self.states = {agent: _AgentState.of(optimizer, agent, products) for agent in agents}
        step, example = _AgentState.step, self.states[agents[0]]
        self.apply = compile_pass(step, example) if products is SMALL else step
        self.clip = optimizer.clip

    @classmethod
    def or_given(cls, optimizer: Optimizer, products: Products) -> "CompiledOptimizer | Optimizer":
        """Give a compiled stand-in for an optimizer, or the optimizer itself if there is none.

        There is none for SGD, nor for parameters that are not end to end, as with a user's encoder.
        """
        joined = all(len(optimizer.slots[agent]) <= 1 for agent in optimizer.agents)
        return cls(optimizer, products) if joined and optimizer.config.name != "sgd" else optimizer

    def step(self, updated: Collection[nn.Module], _players: Iterable[nn.Module]) -> None:
        self.clip(updated)
        for agent in updated:
            if agent in self.states:  # a learner's Sender has no parameters
                self.apply(self.states[agent])


@kernel
def _plain(state: _AgentState, start: int, end: int, kept: np.float32) -> None:
    """Step the parameters from `start` to `end`, along their own axes."""
    weight, grad, decay = state.weight[start:end], state.grad[start:end], state.decay[0]
    if decay and not state.decoupled:
        for j in range(len(grad)):
            grad[j] += decay * weight[j]
    _adam(state, start, grad)
    for j in range(len(grad)):
        weight[j] = kept * weight[j] + grad[j]


@kernel
def _adam(state: _AgentState, start: int, grad: Floats) -> None:
    """Update the moments from `start` on, and turn `grad` into the change of the weights."""
    vectorise()
    beta1, beta2, steps = state.beta1, state.beta2, state.steps[0]
    rate = f32(state.rate[0] * state.factor / (1 - beta1**steps))
    scale = f32((1 - beta2**steps) ** -0.5)
    mean, square, new1, new2 = state.mean[start:], state.square[start:], 1 - beta1, 1 - beta2
    for j in range(len(grad)):
        mean[j] += f32(new1) * (grad[j] - mean[j])
        square[j] += f32(new2) * (grad[j] * grad[j] - square[j])
        grad[j] = -rate * mean[j] / (np.sqrt(square[j]) * scale + f32(state.epsilon))
