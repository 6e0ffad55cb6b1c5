import re
import runpy
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import gammaln
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.oneway import anova_oneway
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.weightstats import CompareMeans

from lewis_hydra.analysis.anova import two_way_anova
from lewis_hydra.analysis.statistics import (
    difference,
    hedges_g,
    holm,
    mean,
    share,
    share_difference,
    spearman,
    spearman_within,
)
from lewis_hydra.tables import show
from tests.support.commands import ROOT

SAMPLES = st.lists(st.integers(0, 999).map(lambda n: n / 999), min_size=2, max_size=12, unique=True)
OUTCOMES = st.lists(st.booleans(), min_size=1, max_size=30)
PAIRS = st.tuples(st.integers(0, 6), st.integers(0, 6))


def independent_anova(cells):
    return two_way_anova([[{object(): value for value in cell} for cell in row] for row in cells])


def rho(x, y):
    return stats.spearmanr(x, y).statistic


@given(st.lists(PAIRS, min_size=3, max_size=14))
def test_rho_equals_scipys(points):
    x, y = zip(*points, strict=True)
    assume(len(set(x)) > 1 and len(set(y)) > 1)
    assert spearman(x, y).value == pytest.approx(rho(x, y), abs=1e-9)


def test_a_trend_along_three_values_has_its_exact_p_value():
    """Of the 1,680 ways to deal nine runs, two are in order. The t approximation gives 9.6e-05."""
    assert spearman([0, 0, 0, 1, 1, 1, 2, 2, 2], range(9)).p == pytest.approx(2 / 1680)


@pytest.mark.parametrize("n", [20, 150])
def test_many_runs_get_the_p_value_of_a_permutation_test(n):
    x, noise = np.random.default_rng(1).normal(size=(2, n))
    y = 2 * x / np.sqrt(n) + noise
    a, b = (stats.rankdata(values) - (n + 1) / 2 for values in (x, y))
    null = np.random.default_rng(2).permuted(np.tile(b, (20_000, 1)), axis=1) @ a
    assert spearman(x, y).p == pytest.approx(np.mean(np.abs(null) >= abs(a @ b)), abs=0.01)


def test_many_ties_are_no_case_for_the_approximation():
    one = [1] + [0] * 199
    assert spearman(one, one).p == pytest.approx(1 / 200, abs=0.002)


def test_a_main_effect_of_two_values_is_welchs_test_of_a_contrast():
    random = np.random.default_rng(0)
    cells = [[random.normal(a, 1 + b, 3 + 2 * a + b) for b in range(3)] for a in range(2)]
    effect = independent_anova(cells)[0]
    flat = [cell for row in cells for cell in row]
    gap = np.mean([cell.mean() for cell in cells[1]]) - np.mean([c.mean() for c in cells[0]])
    parts = np.array([cell.var(ddof=1) / len(cell) / 9 for cell in flat])
    df = parts.sum() ** 2 / sum(part**2 / (len(c) - 1) for part, c in zip(parts, flat, strict=True))
    null = stats.t(df, scale=np.sqrt(parts.sum()))
    assert effect.estimate.p == pytest.approx(2 * null.sf(abs(gap)))
    assert effect.estimate.interval == pytest.approx(tuple(gap + np.array(null.interval(0.95))))


def test_a_main_effect_equals_statsmodels_test_for_unequal_variances():
    """With equal sizes, and the second key's two values alike, this is a one-way design."""
    groups = [np.random.default_rng(sd).normal(sd / 4, sd, 6) for sd in (1, 2, 4)]
    effect = independent_anova([[group, group] for group in groups])[0]
    theirs = anova_oneway(groups, use_var="bf")
    assert (effect.f / 2, effect.df1, effect.df2 / 2) == pytest.approx(
        (theirs.statistic, *theirs.df)
    )


def test_a_few_runs_get_an_exact_p_value():
    x, y = [1, 2, 3, 4, 5], [2, 1, 4, 3, 5]
    exact = stats.permutation_test((x,), lambda a: rho(a, y), permutation_type="pairings")
    assert spearman(x, y).p == pytest.approx(exact.pvalue)
    assert spearman([1, 2, 3], [1, 2, 3]).p == pytest.approx(1 / 3)


@given(st.lists(PAIRS, min_size=3, max_size=6))
def test_the_exact_p_value_counts_every_order_even_with_ties(points):
    x, y = (stats.rankdata(values) for values in zip(*points, strict=True))
    assume(np.ptp(x) and np.ptp(y))
    null = np.abs(np.array(list(permutations(y - y.mean()))) @ x)
    assert spearman(list(x), list(y)).p == pytest.approx(np.mean(null >= null[0] - 1e-9))


def test_no_correlation_is_exactly_zero():
    assert spearman([1, 2, 3, 4, 5, 6, 7], [1, 2, 3, 4, 3, 2, 1]).value == 0
    assert show(2.5e-17) == show(-2.5e-17) == "0.000"


@given(SAMPLES, SAMPLES)
def test_means_and_differences_equal_a_reference(a, b):
    assert mean(a).interval == pytest.approx(tuple(stats.ttest_1samp(a, 0).confidence_interval()))
    ours, theirs = difference(a, b), CompareMeans.from_data(a, b)
    welch = (*theirs.tconfint_diff(usevar="unequal"), theirs.ttest_ind(usevar="unequal")[1])
    assert (*ours.interval, ours.p) == pytest.approx(welch)
    df = len(a) + len(b) - 2
    cohens_d = stats.ttest_ind(a, b).statistic * np.sqrt(1 / len(a) + 1 / len(b))
    exact = np.exp(gammaln(df / 2) - gammaln((df - 1) / 2)) / np.sqrt(df / 2)  # Hedges (1981)
    assert hedges_g(a, b) == pytest.approx(exact * cohens_d, rel=0.015, abs=1e-9)


def test_samples_without_spread_are_not_infinitely_significant():
    assert difference([0.1] * 3, [0.1] * 3).p == 1
    assert difference([1] * 3, [0] * 3).p == pytest.approx(0.1)  # 2 of the 20 ways to deal them
    assert hedges_g([0.1] * 3, [0.7] * 3) is None


@given(OUTCOMES, OUTCOMES)
def test_shares_equal_a_reference(a, b):
    exact = proportion_confint(sum(a), len(a), method="beta")
    assert share(a).interval == pytest.approx(tuple(exact), abs=1e-9)
    ours = share_difference(a, b)
    fisher = stats.fisher_exact([[sum(x), len(x) - sum(x)] for x in (a, b)])
    assert (ours.value, ours.p) == pytest.approx((np.mean(a) - np.mean(b), fisher.pvalue))
    assert -1 - 1e-9 <= ours.interval[0] <= ours.value <= ours.interval[1] <= 1 + 1e-9


@pytest.mark.slow
def test_intervals_hold_at_three_five_and_ten_seeds():
    """With 300 trials, a true 95% falls below 90% about once in 7,000 times."""
    simulation = runpy.run_path(ROOT / "benchmarks/intervals.py")
    for name, shares in simulation["coverage"](300).items():
        if not re.search("uniform|real|skewed|collapses", name):  # the docs give these as limits
            assert min(shares) >= 0.9, name
        if re.search("normal|spreads", name):
            assert max(shares) < 0.995, name


@pytest.mark.slow
def test_true_nulls_are_rejected_at_the_stated_rate_with_unequal_variances():
    """With 400 trials, a true 5% rises above 9% about once in 2,000 times."""
    simulation = runpy.run_path(ROOT / "benchmarks/intervals.py")
    for name, rates in simulation["false_alarms"](400, seeds=[5]).items():
        assert 0 < rates[0] <= 0.09, name


def planted(effect, seed, settings=20):
    """Settings whose means rise together, which must not pass for an effect within them."""
    random = np.random.default_rng(seed)
    noise = [random.normal(size=(2, 6)) for _ in range(settings)]
    return [(list(10 * i + x), list(10 * i + effect * x + y)) for i, (x, y) in enumerate(noise)]


def test_a_planted_effect_is_found():
    estimate = spearman_within(planted(1, seed=0))
    assert estimate.p < 0.001 and estimate.interval[0] > 0.3 and estimate.n == 120
    assert estimate.value == pytest.approx(np.mean([rho(*group) for group in planted(1, seed=0)]))


@pytest.mark.parametrize("settings", [3, 30])
def test_without_an_effect_false_alarms_stay_near_five_percent(settings):
    estimates = [spearman_within(planted(0, seed, settings)) for seed in range(40)]
    assert sum(estimate.p < 0.05 for estimate in estimates) <= 5
    assert sum(e.interval[0] < 0 < e.interval[1] for e in estimates) >= 33


def test_holm():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])
    p = np.random.default_rng(0).random(20) ** 4
    assert holm(p) == pytest.approx(multipletests(p, method="holm")[1])


def test_too_little_data_gives_no_number():
    assert spearman([1, 2], [1, 2]).value is None
    assert spearman([1, 2, 3], [0, 0, 0]).value is None
    assert mean([0.5]).interval is None and mean([]).value is None
    assert difference([], [1.0]).value is None
