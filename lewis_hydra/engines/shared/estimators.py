"""The commonest estimators without PyTorch, which would add an eighth to a small step.

`training/estimators.py` defines them. Each function here returns the factors [3, rows] that
multiply a row's cost, log-probability and entropy in the loss.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from lewis_hydra.engines.shared.compiler import Floats, Operands, exp, f32, kernel
from lewis_hydra.training.estimators import PLAIN_SHARE, Gumbel, LeaveOneOutReinforce, Tempered


def _leave_one_out_factors(
    estimator: LeaveOneOutReinforce, _cost: Floats, sender_cost: Floats, log_prob: Floats
) -> Floats:
    config = estimator.config
    factors = np.empty((3, len(log_prob)), f32)
    group = config.messages_per_input
    if estimator.temperature:
        _hot(sender_cost, log_prob, group, float(estimator.temperature), PLAIN_SHARE, factors)
    else:
        _leave_one_out(sender_cost, group, float(config.cost_margin or np.inf), factors)
    factors[2] = -estimator.entropy_weight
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
def _leave_one_out(sender_cost: Floats, group: int, margin: float, factors: Floats) -> None:
    """Compare each cost with the mean of the others for its input, after capping them all."""
    for first in range(0, len(sender_cost), group):
        costs = sender_cost[first : first + group]
        cap = np.inf
        for cost in costs:
            cap = min(cap, cost + margin)
        mean = 0.0
        for cost in costs:
            mean += min(cost, cap) / group
        for i, cost in enumerate(costs):
            factors[0, first + i] = 1
            factors[1, first + i] = (min(cost, cap) - mean) * group / (group - 1)


@kernel
def _hot(
    cost: Floats, log_prob: Floats, group: int, temperature: float, plain: float, factors: Floats
) -> None:
    """Weigh the messages for each input by their importance, as `Tempered` does in a hot phase."""
    for first in range(0, len(cost), group):
        weights = factors[1, first : first + group]
        peak = f32(-np.inf)
        for i in range(group):
            weights[i] = -cost[first + i] / temperature - log_prob[first + i]
            peak = max(peak, weights[i])
        total = f32(0)
        for i in range(group):
            weights[i] = exp(weights[i] - peak)
            total += weights[i]
        for i in range(group):
            importance = group * weights[i] / total
            factors[0, first + i] = plain + (1 - plain) * importance
            factors[1, first + i] = 1 - importance


@kernel
def weigh(factors: Floats, weight: Floats, cost: Floats, terms: Floats) -> float:
    """Multiply the factors by each row's weight, and return the loss.

    `cost` stands in for the first of the `terms` [3, rows].
    """
    loss = 0.0
    for row in range(len(weight)):
        for i in range(3):
            factors[i, row] *= weight[row]
            loss += factors[i, row] * (terms[i, row] if i else cost[row])
    return loss


@kernel
def add_to_totals(
    totals: Operands,
    loss: float,
    weight: Floats,
    cost: Floats,
    entropy: Floats,
    sender_cost: Floats,
) -> float:
    """Add a step's loss, cost and entropy to `Step.totals`. Return Sender's mean cost."""
    mean = 0.0
    totals[0] += loss
    for row in range(len(weight)):
        totals[1] += weight[row] * cost[row]
        totals[2] += weight[row] * entropy[row]
        mean += weight[row] * sender_cost[row]
    return mean


# By exact type, since a subclass may change any formula.
COMPILED_ESTIMATORS: dict[type, Callable[[Any, Floats, Floats, Floats], Floats]] = {
    LeaveOneOutReinforce: _leave_one_out_factors,
    Tempered: _leave_one_out_factors,
    Gumbel: _gumbel_factors,
}
