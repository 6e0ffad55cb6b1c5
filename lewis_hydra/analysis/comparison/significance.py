"""Test a comparison: the effects of two keys, pairs of conditions, and correlations."""

from collections.abc import Hashable, Iterator
from itertools import combinations
from math import inf
from typing import Any

import numpy as np
from scipy.stats import rankdata

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.anova import two_way_anova
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.comparison.conditions import (
    ANOVA_COLUMNS,
    CENSORED,
    TEST_COLUMNS,
    Comparison,
)
from lewis_hydra.analysis.comparison.runs import repeats_runs
from lewis_hydra.analysis.comparison.samples import Samples
from lewis_hydra.analysis.grouping import by_setting, has_converged, is_number
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.store.files import Json

EFFECTS = ("main_effect", "interaction")
_ALL_PAIRS_UP_TO = 6  # values of a key. More are each tested against the first


def columns_of_tests(comparison: Comparison) -> list[str]:
    """List the columns of `tests`. With two keys, a pair's row has the one that it holds fixed."""
    two_keys = len(comparison.keys) == 2 and not comparison.against
    return ["metric", *(comparison.keys if two_keys else ()), *TEST_COLUMNS, *ANOVA_COLUMNS]


def tests_of(comparison: Comparison) -> list[Json]:
    """Make a row for each test, with the main effects and interactions first.

    Holm's correction covers those as one family, and the other tests as another.
    """
    if comparison.obstacle:
        return []
    rows = []
    empty = dict.fromkeys(columns_of_tests(comparison))
    for tests in [_correlations] if comparison.against else [_effects, _pairs]:
        family: list[Json] = [
            empty | test | {"metric": metric}
            for metric, column in comparison.metrics.items()
            for test in tests(comparison, column)
        ]
        corrected = statistics.holm([row["p"] for row in family])
        rows += [row | {"p_holm": p} for row, p in zip(family, corrected, strict=True)]
    return rows


def _row(key: str, test: str, found: Estimate, **more: object) -> Json:
    cells = {"key": key, "test": test, "effect_size": found.value, "p": found.p}
    return cells | found.cells("estimate") | more


def _values(samples: Samples, column: str) -> dict[Hashable, float]:
    return {unit: sample[column] for unit, sample in samples.items() if column in sample}


def _ranked(samples: Samples, column: str) -> dict[Hashable, float]:
    """Return the values for a test by ranks, in which an unconverged run took the longest."""
    return {
        unit: inf if column == CENSORED and not has_converged(samples[unit]) else value
        for unit, value in _values(samples, column).items()
    }


def _effects(comparison: Comparison, column: str) -> Iterator[Json]:
    """Test main effects and interaction, given two samples of every combination of values."""
    if len(comparison.keys) != 2 or any(map(repeats_runs, comparison.keys.values())):
        return
    first, second = comparison.keys
    levels = {key: comparison.levels(key) for key in comparison.keys}
    by_ranks = column == CENSORED and bool(comparison.censored)
    samples = {tuple(c.values.values()): _ranked(c.samples, column) for c in comparison.conditions}
    cells = [[samples.get((a, b), {}) for b in levels[second]] for a in levels[first]]
    effects = two_way_anova(cells, declared(column).bounds, by_ranks=by_ranks)
    for key, effect in zip([first, second, f"{first},{second}"], effects, strict=False):
        if effect is None:
            continue
        test = "main_effect" if key in levels else "interaction"
        row = _row(key, test, effect.estimate, effect_size=effect.eta_squared)
        ends = dict(zip("ab", levels[key], strict=True)) if len(levels.get(key, ())) == 2 else {}
        yield row | ends | {"F": effect.f, "df1": effect.df1, "df2": effect.df2}


def _pairs(comparison: Comparison, column: str) -> Iterator[Json]:
    """Test along each key, at each value of the other."""
    for key in comparison.keys:
        lines: dict[tuple[tuple[str, object], ...], dict[Any, Samples]] = {}
        for condition in comparison.conditions:
            if _values(condition.samples, column):
                at = tuple(item for item in condition.values.items() if item[0] != key)
                lines.setdefault(at, {})[condition.values[key]] = condition.samples
        for at, samples in lines.items():
            tests = [
                *_trend(key, samples, column),
                *(
                    test | {"a": a, "b": b}
                    for a, b in _tested_pairs(comparison, key, list(samples))
                    for test in _difference(comparison, key, samples[b], samples[a], column)
                ),
            ]
            yield from (dict(at) | test for test in tests)


def _tested_pairs(comparison: Comparison, key: str, levels: list[Any]) -> list[tuple[Any, Any]]:
    if comparison.baseline is not None and key == next(iter(comparison.keys)):
        base = comparison.level_called(key, comparison.baseline)[0]
        return [(base, level) for level in levels if level != base and base in levels]
    if len(levels) > _ALL_PAIRS_UP_TO:
        return [(levels[0], level) for level in levels[1:]]
    return list(combinations(levels, 2))


def _trend(key: str, samples: dict[Any, Samples], column: str) -> Iterator[Json]:
    """Test the trend along a key's numbers: within units, if any has several of them."""
    ordered = list(filter(is_number, samples))
    if len(ordered) < 3:
        return
    ends = {"a": ordered[0], "b": ordered[-1]}
    by_unit: dict[Hashable, dict[int, float]] = {}
    for place, level in enumerate(ordered):
        for unit, value in _values(samples[level], column).items():
            by_unit.setdefault(unit, {})[place] = value
    lines = [(list(own), list(own.values())) for own in by_unit.values() if len(own) > 1]
    if len(lines) > 1:
        yield _row(key, "paired_trend", statistics.paired_trend(lines), **ends)
    elif not lines:
        points = [(level, y) for level in ordered for y in _ranked(samples[level], column).values()]
        trend = statistics.spearman(*zip(*points, strict=True))
        if trend.value is not None:
            yield _row(key, "spearman", trend, **ends)


def _difference(
    comparison: Comparison, key: str, second: Samples, first: Samples, column: str
) -> Iterator[Json]:
    """Test the second condition against the first.

    Where they share only some units, it takes those or the others, whichever are more.
    """
    both = _values(second, column), _values(first, column)
    shared = [unit for unit in both[0] if unit in both[1]]
    apart = [[unit for unit in side if unit not in shared] for side in both]
    paired = len(shared) >= min(map(len, apart))
    units = [shared, shared] if paired else apart
    b, a = ([side[unit] for unit in own] for side, own in zip(both, units, strict=True))
    bounds = declared(column).bounds
    if statistics.are_outcomes(a + b):
        if paired:
            yield _row(key, "mcnemar", statistics.paired_share_difference(b, a))
        else:
            yield _row(key, "fisher", statistics.share_difference(b, a))
    elif min(len(a), len(b)) < 2:
        return
    elif paired:
        gap = statistics.paired_difference(b, a, bounds)
        yield _row(key, "paired_t", gap, effect_size=statistics.hedges_g(b, a))
    elif column == CENSORED and comparison.censored:
        ranked = _ranked(second, column) | _ranked(first, column)
        ranks = statistics.rank_test(*([ranked[unit] for unit in own] for own in units))
        gap = ranks._replace(value=statistics.difference(b, a).value)
        yield _row(key, "mann_whitney", gap, effect_size=ranks.value)
    else:
        gap = statistics.difference(b, a, bounds)
        yield _row(key, "welch", gap, effect_size=statistics.hedges_g(b, a))


def _correlations(comparison: Comparison, column: str) -> Iterator[Json]:
    """Correlate two metrics within settings, and then over all runs."""
    ((name, x),) = comparison.against.items()
    settings = []  # of each, the two values by unit
    for runs in by_setting(comparison.runs):
        samples = comparison.sampling.samples(runs, [x, column])
        xs = _ranked(samples, x)
        ys = _ranked(samples, column)
        settings.append({unit: (xs[unit], ys[unit]) for unit in xs if unit in ys})
    yield _row(name, "spearman_within", statistics.spearman_within(_each_unit_once(settings)))
    if len(settings) > 1:
        points = [point for setting in settings for point in setting.values()]
        overall = statistics.spearman([p[0] for p in points], [p[1] for p in points])
        units = {unit for setting in settings for unit in setting}
        if len(units) < len(points) or any(len(setting) > 1 for setting in settings):
            overall = Estimate(overall.n, overall.value)  # the points are not independent
        yield _row(name, "spearman", overall)


def _each_unit_once(
    settings: list[dict[Hashable, tuple[float, float]]],
) -> list[tuple[list[float], list[float]]]:
    """Return each setting's points. A unit of several is in the first, with its mean ranks."""
    ranks: dict[Hashable, list[Any]] = {}
    groups = []
    for setting in filter(None, settings):
        groups.append([unit for unit in setting if unit not in ranks])
        relative = (rankdata(list(setting.values()), axis=0) - 0.5) / len(setting)  # [unit, 2]
        for unit, point in zip(setting, relative, strict=True):
            ranks.setdefault(unit, []).append(point)
    means = {unit: np.mean(points, axis=0).round(12) for unit, points in ranks.items()}
    return [([means[u][0] for u in units], [means[u][1] for u in units]) for units in groups]
