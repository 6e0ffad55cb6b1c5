"""Compute estimates with 95% intervals that hold at a few seeds, and two-sided p-values.

docs/reference/statistics.md gives the methods and their coverage.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from math import atanh, comb, fsum, hypot, inf, prod, sqrt, tanh
from operator import mul, sub
from statistics import fmean, linear_regression
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

Values = Sequence[float]
Bounds = tuple[float, float]
Ranks = tuple[int, ...]

ALPHA = 0.05
Z = float(stats.norm.isf(ALPHA / 2))
UNBOUNDED = (-inf, inf)
_PERMUTATIONS = 9999
_EXACT_UP_TO = 512  # distinct subsets of the ranks, each of which an exact test visits
_PERMUTED_UP_TO = 100  # samples. With more, and few ties, Spearman's t is as good
_GROUPS_PERMUTED_UP_TO = 20  # the mean of more correlations is as good as normal


class Estimate(NamedTuple):
    """A statistic of `n` samples, with its interval and p. What the data cannot give is None."""

    n: int
    value: float | None = None
    interval: tuple[float, float] | None = None
    p: float | None = None

    def cells(self, name: str) -> dict[str, Any]:
        """Return the cells `n`, `low` and `high` of a table, and the value under this name."""
        low, high = self.interval or (None, None)
        return {"n": self.n, name: self.value, "low": low, "high": high}


def t_critical(df: float) -> float:
    return float(special.stdtrit(df, 1 - ALPHA / 2))


def sd(values: Values) -> float:
    """Return the standard deviation, which for equal values is exactly 0, despite rounding."""
    return float(np.std(sorted(values), ddof=1)) if min(values) < max(values) else 0.0


def mean(values: Values, bounds: Bounds = UNBOUNDED) -> Estimate:
    """Return the mean, with Student's interval, cut off at the bounds of what a value can be."""
    n = len(values)
    if n < 2:
        return Estimate(n, fmean(values) if n else None)
    centre = fmean(values)
    margin = t_critical(n - 1) * sd(values) / sqrt(n)
    least, most = _held_by(values, bounds)
    return Estimate(n, centre, (max(least, centre - margin), min(most, centre + margin)))


def are_outcomes(values: Values) -> bool:
    """Return whether every value is a yes or a no."""
    return all(isinstance(value, bool) for value in values)


def average(values: Values, bounds: Bounds) -> Estimate:
    """Return the share of yeses among outcomes, or the mean of other values."""
    return share(values) if are_outcomes(values) else mean(values, bounds)


def _held_by(values: Values, bounds: Bounds) -> Bounds:
    """Return the bounds if the values keep to them. A user's column may only be named like ours."""
    least, most = map(float, bounds)
    return (least, most) if least - 1e-9 <= min(values) <= max(values) <= most + 1e-9 else UNBOUNDED


def difference(first: Values, second: Values, bounds: Bounds = UNBOUNDED) -> Estimate:
    """Return the difference of the means, with Welch's interval and test."""
    n = len(first)
    m = len(second)
    if not n or not m:
        return Estimate(n + m)
    gap = fmean(first) - fmean(second)
    if min(n, m) < 2:
        return Estimate(n + m, gap)
    if len({*first, *second}) == 1:
        return Estimate(n + m, 0.0, (0.0, 0.0), 1.0)
    if sd(first) == sd(second) == 0:  # t is infinite. p is the chance of such a split
        return Estimate(n + m, gap, (gap, gap), (1 + (n == m)) / comb(n + m, n))
    # SciPy's own function for this takes several times as long, mostly to check its arguments.
    error = hypot(sd(first) / sqrt(n), sd(second) / sqrt(m))
    df = 1 / sum((sd(x) / error) ** 4 / len(x) ** 2 / (len(x) - 1) for x in (first, second))
    margin = t_critical(df) * error
    interval = possible_gaps(gap - margin, gap + margin, [*first, *second], bounds)
    return Estimate(n + m, gap, interval, 2 * float(special.stdtr(df, -abs(gap) / error)))


def possible_gaps(low: float, high: float, values: Values, bounds: Bounds) -> Bounds:
    """Return the interval of a difference, cut off at the largest that the bounds allow."""
    least, most = _held_by(values, bounds)
    return max(low, least - most), min(high, most - least)


def hedges_g(first: Values, second: Values) -> float | None:
    """Return the difference in pooled standard deviations, less the bias of small samples."""
    if min(len(first), len(second)) < 2:
        return None
    df = len(first) + len(second) - 2
    pooled = sqrt(sum((len(x) - 1) * sd(x) ** 2 for x in (first, second)) / df)
    return (1 - 3 / (4 * df - 1)) * (fmean(first) - fmean(second)) / pooled if pooled else None


def share(outcomes: Values) -> Estimate:
    """Return the share of outcomes that are true, with Clopper and Pearson's exact interval."""
    if not outcomes:
        return Estimate(0)
    n = len(outcomes)
    k = int(sum(outcomes))
    return Estimate(n, k / n, _clopper_pearson(k, n))


@cache
def _clopper_pearson(k: int, n: int) -> tuple[float, float]:
    low, high = stats.binomtest(k, n).proportion_ci(1 - ALPHA, method="exact")
    return float(low), float(high)


def share_difference(first: Values, second: Values) -> Estimate:
    """Return two shares' difference, with Newcombe's (1998) interval and Fisher's exact test."""
    a = share(first)
    b = share(second)
    if a.value is None or b.value is None or not a.interval or not b.interval:
        return Estimate(a.n + b.n)
    gap = a.value - b.value
    low = gap - hypot(a.value - a.interval[0], b.interval[1] - b.value)
    high = gap + hypot(a.interval[1] - a.value, b.value - b.interval[0])
    counts = [[sum(outcomes), len(outcomes) - sum(outcomes)] for outcomes in (first, second)]
    return Estimate(a.n + b.n, gap, (low, high), float(stats.fisher_exact(counts).pvalue))


def rank_test(first: Values, second: Values) -> Estimate:
    """Do Mann and Whitney's test. The rank-biserial estimate is 1 if `first` is always more."""
    n = len(first)
    m = len(second)
    ranks = _centred_ranks([*first, *second])
    p = spearman([1] * n + [0] * m, ranks).p
    return Estimate(n + m, sum(ranks[:n]) / (n * m), None, 1.0 if p is None else p)


def mean_change(changes: Values, scale: float) -> Estimate:
    """Return the mean of each unit's change, with Student's interval and test.

    `scale` is the size of the values, against which a change may be only a rounding error.
    """
    n = len(changes)
    found = mean(changes)
    noise = 1e-12 * scale
    if found.value is None or n < 2:
        return found
    if sd(changes) > noise:
        return found._replace(p=float(stats.ttest_1samp(changes, 0).pvalue))
    if abs(found.value) <= noise:
        return Estimate(n, 0.0, (0.0, 0.0), 1.0)
    return found._replace(p=2 * 0.5**n)  # t is infinite. p is the chance that all signs agree


def paired_difference(first: Values, second: Values, bounds: Bounds = UNBOUNDED) -> Estimate:
    """Return the mean difference within pairs, with the paired t-test."""
    both = [*first, *second]
    found = mean_change(list(map(sub, first, second)), max(map(abs, both)))
    return found._replace(interval=found.interval and possible_gaps(*found.interval, both, bounds))


def paired_share_difference(first: Values, second: Values) -> Estimate:
    """Return the difference of two shares of the same units, with McNemar's exact test."""
    changes = list(map(sub, first, second))
    gains = changes.count(1)
    changed = gains + changes.count(-1)
    p = float(stats.binomtest(gains, changed).pvalue) if changed else 1.0
    return Estimate(len(changes), fmean(changes), None, p)


def paired_trend(units: Sequence[tuple[Values, Values]]) -> Estimate:
    """Fit a line to each unit's places and values, and test the mean slope."""
    slopes = [linear_regression(x, y).slope for x, y in units]
    return mean_change(slopes, max(abs(value) for _, y in units for value in y))


def spearman(x: Values, y: Values) -> Estimate:
    """Return Spearman's ρ, with p from permutations, or for many values from Student's t."""
    n = len(x)
    if n < 3 or len(set(x)) < 2 or len(set(y)) < 2:
        return Estimate(n)
    a = _centred_ranks(x)
    b = _centred_ranks(y)
    rho = _dot(a, b) / sqrt(_dot(a, a) * _dot(b, b))
    untied = min(n - max(Counter(ranks).values()) for ranks in (a, b))
    if n > _PERMUTED_UP_TO and untied >= 20:
        p = float(stats.spearmanr(a, b).pvalue)
    else:
        products, chances = _null_distribution(tuple(sorted(a)), tuple(sorted(b)))
        p = min(1.0, fsum(chances[np.abs(products) >= abs(_dot(a, b))]))
    return Estimate(n, rho, _around_correlation(rho, n), p)


def _around_correlation(rho: float, n: int) -> tuple[float, float]:
    """Return Bonett and Wright's (2000) interval, widened by half the step between values of ρ.

    Without that, a few runs that happen to be in order would give the interval [1, 1].
    """
    if n == 3:
        return -1.0, 1.0
    margin = Z * sqrt((1 + rho**2 / 2) / (n - 3))
    half_step = 6 / (n**3 - n)

    def bound(side: int) -> float:
        edge = rho + side * half_step
        return float(side) if abs(edge) >= 1 else tanh(atanh(edge) + side * margin)

    return bound(-1), bound(1)


def spearman_within(groups: Sequence[tuple[Values, Values]]) -> Estimate:
    """Return the mean correlation within groups, tested by permuting inside each."""
    usable = [(x, y) for x, y in groups if len(x) >= 3 and len(set(x)) > 1 and len(set(y)) > 1]
    if len(usable) < 2:
        return spearman(*usable[0]) if usable else Estimate(sum(len(x) for x, _ in groups))
    ranks = [(_centred_ranks(x), _centred_ranks(y)) for x, y in usable]
    rhos = [_dot(a, b) / sqrt(_dot(a, a) * _dot(b, b)) for a, b in ranks]
    k = len(rhos)
    centre = fmean(rhos)
    by_chance = sqrt(sum(1 / (len(x) - 1) for x, _ in usable)) / k  # the mean's sd, exactly
    if k > _GROUPS_PERMUTED_UP_TO:
        p = 2 * float(stats.norm.sf(abs(centre) / by_chance))
    else:
        random = np.random.default_rng(0)
        # Sorted, so that p depends on the order of neither the runs, the groups nor the metrics.
        in_order = sorted(sorted(map(sorted, pair)) for pair in ranks)
        null = sum(
            _shuffled_products(a, b, random) / sqrt(_dot(a, a) * _dot(b, b)) for a, b in in_order
        )
        p = (1 + int(np.sum(np.abs(null) >= abs(k * centre) - 1e-9))) / (1 + _PERMUTATIONS)
    # A few groups may agree by luck, so the interval is never narrower than chance would make it.
    margin = max(t_critical(k - 1) * sd(rhos) / sqrt(k), Z * by_chance)
    interval = (max(-1.0, centre - margin), min(1.0, centre + margin))
    return Estimate(sum(len(x) for x, _ in usable), centre, interval, p)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Apply Holm's correction for making all of these tests at once."""
    tested = sorted((p, i) for i, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, i) in enumerate(tested):
        highest = max(highest, min(1.0, p * (len(tested) - rank)))
        corrected[i] = highest
    return corrected


def _centred_ranks(values: Values) -> list[int]:
    """Return twice the ranks, centred on 0. Ties are then whole too, so nothing is rounded."""
    return [int(2 * rank) - len(values) - 1 for rank in stats.rankdata(values)]


def _dot(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(map(mul, a, b))


def _shuffled_products(a: Sequence[int], b: Sequence[int], random: np.random.Generator) -> Any:
    batch = np.tile(b, (_PERMUTATIONS // 9, 1))  # in nine parts, to spare memory
    return np.concatenate([random.permuted(batch, axis=1) @ a for _ in range(9)])


@lru_cache(maxsize=256)
def _null_distribution(a: Ranks, b: Ranks) -> tuple[Any, Any]:
    """Return the dot products of `a` with `b` in a random order, and the chance of each."""
    parts = {ranks: prod(count + 1 for count in Counter(ranks).values()) for ranks in (a, b)}
    a, b = sorted((a, b), key=parts.__getitem__, reverse=True)
    if parts[b] > _EXACT_UP_TO or len(a) > _PERMUTED_UP_TO:
        # The observed order counts as one of the sample, so that p is never too small.
        products = np.append(_shuffled_products(a, b, np.random.default_rng(0)), inf)
        return products, np.full(len(products), 1 / len(products))
    most = _dot(sorted(map(abs, a)), sorted(map(abs, b)))
    products = np.arange(-most, most + 1)
    sums = {b: (products == 0) * 1.0}  # the chance of each sum so far, by what is left of b
    for rank in a:
        longer: defaultdict[Ranks, Any] = defaultdict(float)
        for left, chances in sums.items():
            for other, count in Counter(left).items():
                at = left.index(other)
                longer[left[:at] + left[at + 1 :]] += (
                    np.roll(chances, rank * other) * count / len(left)
                )
        sums = longer
    return products, sums[()]
