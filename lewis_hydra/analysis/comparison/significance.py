"""Test a comparison: the effects of two keys, pairs of conditions, and correlations."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import inf

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.comparison.conditions import CENSORED, Comparison, Condition
from lewis_hydra.analysis.comparison.runs import repeats_runs
from lewis_hydra.analysis.grouping import by_setting, has_converged, having, is_number, numbers
from lewis_hydra.analysis.rows import one_of
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.store.files import Json

EFFECTS = ("main_effect", "interaction")
_ALL_PAIRS_UP_TO = 6  # values of a key. More are each tested against the first
_COLUMNS = ("key", "test", "a", "b", "n", "estimate", "low", "high", "effect_size", "p", "p_holm")


def columns_of_tests(comparison: Comparison) -> list[str]:
    """List the columns of `tests`. With two keys, a pair's row has the one that it holds fixed."""
    two_keys = len(comparison.keys) == 2 and not comparison.against
    return ["metric", *(comparison.keys if two_keys else ()), *_COLUMNS, "F", "df1", "df2"]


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


def _ranked(samples: list[Json], column: str) -> list[float]:
    """List the values for a test by ranks, in which an unconverged run took the longest."""
    own = having(samples, column)
    return [inf if column == CENSORED and not has_converged(row) else row[column] for row in own]


def _effects(comparison: Comparison, column: str) -> Iterator[Json]:
    """Test main effects and interaction, given independent runs of every combination of values."""
    if len(comparison.keys) != 2 or any(map(repeats_runs, comparison.keys.values())):
        return
    first, second = comparison.keys
    levels = {key: comparison.levels(key) for key in comparison.keys}
    samples = {tuple(c.values.values()): _ranked(c.samples, column) for c in comparison.conditions}
    cells = [[samples.get((a, b), []) for b in levels[second]] for a in levels[first]]
    by_ranks = column == CENSORED and bool(comparison.censored)
    effects = statistics.two_way_anova(cells, declared(column).bounds, by_ranks=by_ranks)
    for key, effect in zip([first, second, f"{first},{second}"], effects, strict=False):
        test = "main_effect" if key in levels else "interaction"
        row = _row(key, test, effect.estimate, effect_size=effect.eta_squared)
        ends = dict(zip("ab", levels[key], strict=True)) if len(levels.get(key, ())) == 2 else {}
        yield row | ends | {"F": effect.f, "df1": effect.df1, "df2": effect.df2}


def _pairs(comparison: Comparison, column: str) -> Iterator[Json]:
    """Test along each key, at each value of the other."""
    for key in comparison.keys:
        lines: dict[tuple[tuple[str, object], ...], list[Condition]] = {}
        for condition in (c for c in comparison.conditions if numbers(c.samples, column)):
            at = tuple(item for item in condition.values.items() if item[0] != key)
            lines.setdefault(at, []).append(condition)
        for at, conditions in lines.items():
            yield from (dict(at) | test for test in _along(comparison, key, conditions, column))


def _along(
    comparison: Comparison, key: str, conditions: Sequence[Condition], column: str
) -> Iterator[Json]:
    """Test the trend along one key, and the differences between its values."""
    samples = {condition.values[key]: condition.samples for condition in conditions}
    if len(ordered := list(filter(is_number, samples))) >= 3:
        points = [(level, y) for level in ordered for y in _ranked(samples[level], column)]
        trend = statistics.spearman(*zip(*points, strict=True))
        if trend.value is not None:
            yield _row(key, "spearman", trend, a=ordered[0], b=ordered[-1])
    tested = list(combinations(samples, 2))
    if comparison.baseline is not None and key == next(iter(comparison.keys)):
        chosen = list(filter(one_of([comparison.baseline]), samples))[:1]
        tested = [(base, level) for base in chosen for level in samples if level != base]
    elif len(samples) > _ALL_PAIRS_UP_TO:
        tested = tested[: len(samples) - 1]
    for a, b in tested:
        first = numbers(samples[a], column)
        second = numbers(samples[b], column)
        if statistics.are_outcomes(first + second):
            yield _row(key, "fisher", statistics.share_difference(second, first), a=a, b=b)
        elif min(len(first), len(second)) < 2:
            continue
        elif column == CENSORED and comparison.censored:
            ranks = statistics.rank_test(_ranked(samples[b], column), _ranked(samples[a], column))
            gap = ranks._replace(value=statistics.difference(second, first).value)
            yield _row(key, "mann_whitney", gap, a=a, b=b, effect_size=ranks.value)
        else:
            gap = statistics.difference(second, first, declared(column).bounds)
            yield _row(key, "welch", gap, a=a, b=b, effect_size=statistics.hedges_g(second, first))


def _correlations(comparison: Comparison, column: str) -> Iterator[Json]:
    """Correlate two metrics within settings, and then over all runs."""
    ((name, x),) = comparison.against.items()
    settings = [
        having(having(comparison.samples_of(runs), x), column)
        for runs in by_setting(comparison.runs)
    ]
    points = [(_ranked(samples, x), _ranked(samples, column)) for samples in settings]
    yield _row(name, "spearman_within", statistics.spearman_within(points))
    if len(points) > 1:
        everyone = [sample for samples in settings for sample in samples]
        overall = statistics.spearman(_ranked(everyone, x), _ranked(everyone, column))
        if any(len(samples) > 1 for samples in settings):  # a setting's runs are not independent
            overall = Estimate(overall.n, overall.value)
        yield _row(name, "spearman", overall)
