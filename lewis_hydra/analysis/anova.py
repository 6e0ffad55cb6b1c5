"""Test the main effects and the interaction of two keys, each between or within units."""

from collections.abc import Hashable, Mapping, Sequence
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from lewis_hydra.analysis.statistics import UNBOUNDED, Bounds, Estimate, possible_gaps, t_critical

Cells = Sequence[Sequence[Mapping[Hashable, float]]]  # by row and column: each unit's value
_NO_VARIANCE = 1e-12  # an effect with this share of all variance has only rounding errors


class Effect(NamedTuple):
    """A main effect or an interaction. A key of two values also has their difference."""

    estimate: Estimate
    f: float
    df1: float
    df2: float
    eta_squared: float  # partial


class _Group(NamedTuple):
    """The units that have a value in the same cells."""

    cells: list[int]
    values: Any  # [unit, cell]


def two_way_anova(
    cells: Cells, bounds: Bounds = UNBOUNDED, *, by_ranks: bool = False
) -> list[Effect | None]:
    """Test the effects of rows, of columns and of their interaction, if there are enough data.

    This is the ANOVA-type statistic of Brunner, Dette and Munk (1997), taken over each unit's
    contrasts. Each group of units has its own covariance, and counts the same whatever its size.
    An effect is None if its contrasts do not vary.
    """
    shape = len(cells), len(cells[0])
    groups, within = _groups(cells)
    if min(shape) < 2 or any(len(group.values) < 2 for group in groups):
        return []
    values = np.concatenate([group.values for group in groups])  # [unit, cell]
    if by_ranks:
        ranks = stats.rankdata(values).reshape(values.shape)
        parts = np.split(ranks, np.cumsum([len(group.values) for group in groups]))
        groups = [_Group(group.cells, part) for group, part in zip(groups, parts, strict=False)]

    means = np.zeros(np.prod(shape))
    covariance = np.zeros((len(means), len(means)))  # of the means
    for own, rows in groups:
        means[own] = rows.mean(axis=0)
        # Less its first row, a cell of equal values has exactly no variance.
        covariance[np.ix_(own, own)] = np.cov(rows - rows[0], rowvar=False) / len(rows)

    effects: list[Effect | None] = []
    for tested in ((True, False), (False, True), (True, True)):  # of the two keys
        averages = [np.full((n, n), 1 / n) for n in shape]
        rows, columns = (
            np.eye(len(average)) - average if contrasted else average
            for average, contrasted in zip(averages, tested, strict=True)
        )
        projection = np.kron(rows, columns)  # [cell, cell]
        spread = projection @ covariance
        variance = spread.trace()
        if variance <= _NO_VARIANCE * covariance.trace():
            effects.append(None)
            continue
        blocks = [(spread[np.ix_(own, own)], len(rows)) for own, rows in groups]
        f = float(((projection @ means) ** 2).sum() / variance)
        df1 = round(float(variance**2 / (spread * spread.T).sum()), 12)  # 1 is exactly 1
        df2 = float(variance**2 / sum((block * block.T).sum() / (n - 1) for block, n in blocks))
        estimate = Estimate(len(values), p=float(stats.f.sf(f, df1, df2)))
        if not all(tested) and shape[tested.index(True)] == 2 and not by_ranks:
            weights = -np.sign(projection[0]) * 2 / len(means)  # the second's mean less the first's
            gap = float(weights @ means)
            margin = t_critical(df2) * sqrt(weights @ covariance @ weights)
            interval = possible_gaps(gap - margin, gap + margin, values.ravel().tolist(), bounds)
            estimate = estimate._replace(value=gap, interval=interval)
        contrasts = np.prod(
            [n - 1 for n, *both in zip(shape, tested, within, strict=True) if all(both)]
        )
        explained = f * projection.trace()
        residual = (len(values) - len(groups)) * contrasts
        effects.append(Effect(estimate, f, df1, df2, float(explained / (explained + residual))))
    return effects


def _groups(cells: Cells) -> tuple[list[_Group], list[bool]]:
    """Group the units by the keys that vary between them, and say which keys vary within them.

    A unit that lacks one of its group's cells is left out.
    """
    flat = {(i, j): cell for i, row in enumerate(cells) for j, cell in enumerate(row)}
    within = []
    for axis in (0, 1):
        placed = {(unit, place[axis]) for place, cell in flat.items() for unit in cell}
        within.append(len(placed) > len({unit for unit, _ in placed}))
    members: dict[object, list[int]] = {}
    for index, place in enumerate(flat):
        between = tuple(at for at, varies in zip(place, within, strict=True) if not varies)
        members.setdefault(between, []).append(index)
    by_index = list(flat.values())
    groups = []
    for own in members.values():
        complete = [unit for unit in by_index[own[0]] if all(unit in by_index[i] for i in own)]
        values = [[by_index[i][unit] for i in own] for unit in complete]
        groups.append(_Group(own, np.array(values, dtype=float)))
    return groups, within
