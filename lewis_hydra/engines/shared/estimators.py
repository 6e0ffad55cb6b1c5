"""The commonest estimators without PyTorch, which would add an eighth to a small step.

`training/estimators.py` defines them. Each function here returns the factors [3, rows] that
multiply a row's cost, log-probability and entropy in the loss.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lewis_hydra.engines.shared.compiler import Floats, exp, f32, kernel
from lewis_hydra.training.estimators import PLAIN_SHARE, Gumbel, LeaveOneOutReinforce, Tempered


def _leave_one_out_factors(
    estimator: LeaveOneOutReinforce, _cost: Floats, sender_cost: Floats, log_prob: Floats
) -> Floats:
    config = estimator.config
    factors = np.ones((3, len(log_prob)), f32)
    cost_weight, advantage, entropy_weight = factors.reshape(3, -1, config.messages_per_input)
    costs = sender_cost.reshape(advantage.shape)  # [inputs, messages]
    entropy_weight[:] = -estimator.entropy_weight
    if estimator.temperature:
        importance = log_prob.reshape(costs.shape) + costs / estimator.temperature
        _importance_weights(importance)
        cost_weight[:] = PLAIN_SHARE + (1 - PLAIN_SHARE) * importance
        advantage -= importance
    else:
        _leave_one_out(costs, float(config.cost_margin or np.inf), advantage)
    return factors


def _gumbel_factors(
    estimator: Gumbel, cost: Floats, sender_cost: Floats, _log_prob: Floats
) -> Floats:
    factors = np.ones((3, len(cost)), f32)
    factors[1] = sender_cost - cost  # what the methods add, of which Sender learns by REINFORCE
    factors[1] -= factors[1].mean()
    factors[2] = -estimator.entropy_weight
    return factors


@kernel
def _leave_one_out(costs: Floats, margin: float, advantage: Floats) -> None:
    """Compare each cost with the mean of the others for its input, after capping them all."""
    inputs, messages = costs.shape
    for i in range(inputs):
        cap = np.inf
        for cost in costs[i]:
            cap = min(cap, cost + margin)
        mean = 0.0
        for cost in costs[i]:
            mean += min(cost, cap) / messages
        for j in range(messages):
            advantage[i, j] = (min(costs[i, j], cap) - mean) * messages / (messages - 1)


@kernel
def _importance_weights(energies: Floats) -> None:
    """Turn each row into weights with a mean of 1, in proportion to exp(-energy)."""
    for row in energies:
        lowest = np.inf
        for energy in row:
            lowest = min(lowest, energy)
        total = 0.0
        for j in range(len(row)):
            row[j] = exp(f32(lowest - row[j]))
            total += row[j]
        for j in range(len(row)):
            row[j] *= len(row) / total


# By exact type, since a subclass may change any formula.
COMPILED_ESTIMATORS: dict[type, Callable[[Any, Floats, Floats, Floats], Floats]] = {
    LeaveOneOutReinforce: _leave_one_out_factors,
    Tempered: _leave_one_out_factors,
    Gumbel: _gumbel_factors,
}
