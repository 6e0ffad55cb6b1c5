"""Main effects, correlations and censored steps, as `compare` gives them."""

import json
from itertools import product

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.anova import anova_lm

import lewis_hydra
from lewis_hydra.analysis.report.overview import conditions
from lewis_hydra.analysis.report.study import Study
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.store import Store
from tests.support.planted import command, plant


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Noise raises bosdis and lowers accuracy, but within a setting the two rise together."""
    outputs, random = tmp_path_factory.mktemp("two"), np.random.default_rng(0)
    for noise in (0.0, 0.1, 0.2):
        for c_len in (3, 4, 6):
            for seed in range(5):
                luck, other = random.normal(0, 0.02, 2)
                scores = {"bosdis": 0.3 + noise + luck, "test_acc": 0.7 - noise + luck + other}
                keys = {"channel.noise": noise, "channel.c_len": c_len, "seed": seed}
                plant(outputs, keys, **scores)
    return outputs


def test_two_keys_give_their_effects_first_and_their_pairs_on_request(store):
    found = lewis_hydra.compare(store, "channel.noise,channel.c_len", "test_acc")
    effects, frame = found.tests[:3], lewis_hydra.load_results(store)
    assert list(effects.test) == ["main_effect", "main_effect", "interaction"]
    model = smf.ols("test_acc ~ C(Q('channel.noise')) * C(c_len)", frame).fit()
    classical = anova_lm(model)
    assert list(effects.F) == pytest.approx(list(classical.F[:3]))
    squares = classical.sum_sq.to_numpy()
    assert list(effects.effect_size) == pytest.approx(squares[:3] / (squares[:3] + squares[3]))
    assert effects.p_holm[0] == pytest.approx(3 * effects.p[0]) and effects.p[0] < 1e-9
    assert len(found.tests) == 3 + 2 * 3 * 4 and " vs " not in repr(found)
    assert "channel.noise: 0.2 vs 0.1" in command("compare", store, "--pairs").out


@pytest.mark.parametrize("values", [(1.0, 1 - 2e-16, 1 - 4e-16), (0.0, 1e-17, 3e-16)])
def test_rounding_errors_are_no_effect(values, outputs):
    for c_len, posdis in zip((3, 4, 6), values, strict=True):
        for seed in range(8):
            plant(outputs, {"channel.c_len": c_len, "seed": seed}, posdis=posdis)
    tests = lewis_hydra.compare(outputs, "c_len", "posdis").tests
    assert list(tests.test) == ["welch"] * 3
    assert list(tests.p) == [1] * 3


def test_small_values_of_a_users_own_are_not_taken_for_rounding_errors(store):
    frame = lewis_hydra.load_results(store, where="c_len=3")
    frame["tiny"] = frame.bosdis * 1e-20
    tests = lewis_hydra.compare(frame, "channel.noise", "bosdis,tiny").tests
    assert list(tests[tests.metric == "tiny"].p) == pytest.approx(tests[tests.metric != "tiny"].p)


def test_an_incomplete_design_has_pairs_and_says_why(store):
    frame = lewis_hydra.load_results(store)
    found = lewis_hydra.compare(frame[(frame.c_len < 6) | (frame["channel.noise"] > 0)])
    assert "main_effect" not in set(found.tests.test)
    assert " vs " in repr(found) and "every combination" in " ".join(repr(found).split())


def test_a_metric_against_another_leads_with_the_correlation_within_settings(store):
    found = lewis_hydra.compare(store, by="bosdis", metric="test_acc")
    frame = lewis_hydra.load_results(store)
    each = [runs.bosdis.corr(runs.test_acc, "spearman") for _, runs in frame.groupby("setting")]
    within, overall = found.tests.to_dict("records")
    assert (within["test"], within["estimate"]) == ("spearman_within", pytest.approx(np.mean(each)))
    assert within["p"] < 0.01 and within["estimate"] > 0 > overall["estimate"]
    assert overall["estimate"] == pytest.approx(frame.bosdis.corr(frame.test_acc, "spearman"))
    assert repr(found).index("within settings") < repr(found).index("Means")
    (axes,) = found.figures["test_acc"].axes
    marks = {
        tuple(xy) for line in axes.lines if line.get_ls() == "None" for xy in line.get_xydata()
    }
    assert marks == set(zip(frame.bosdis, frame.test_acc, strict=True))
    assert "takes no other" in command("compare", store, "--by", "bosdis,topsim", code=2).err
    assert "--pairs is for" in command("compare", store, "--by", "bosdis", "--pairs", code=2).err


def test_runs_that_did_not_converge_rank_last(outputs):
    steps = {"gru": [100, 110, 120, 130, 140, 150], "lstm": [125, 135, 145, None, None, None]}
    for cell, own in steps.items():
        for seed, step in enumerate(own):
            # The last stalled early, and ranks last all the same.
            ended = step or (50 if seed == 5 else 160)
            result = {"steps_to_converge": step, "converged": bool(step), "steps": ended}
            plant(outputs, {"agent.cell": cell, "seed": seed}, **result)
    words = ["--metric", "steps_to_converge", "--format", "json"]
    found = json.loads(command("compare", outputs, *words).out)
    (test,), lstm = found["tests"], [step or 10**6 for step in steps["lstm"]]
    exact = stats.mannwhitneyu(lstm, steps["gru"], method=stats.PermutationMethod())
    assert (test["test"], test["n"], test["p"]) == ("mann_whitney", 12, pytest.approx(exact.pvalue))
    assert test["effect_size"] == pytest.approx(2 * exact.statistic / 36 - 1)
    assert found["groups"][1]["mean"] == pytest.approx((405 + 3 * 160) / 6)
    assert "3 runs did not converge" in found["warnings"][0]


def test_intervals_keep_within_what_is_possible(outputs):
    for cell, accuracies in {"gru": [0.0, 0.1, 0.6], "lstm": [1.0, 1.0, 0.3]}.items():
        for seed, accuracy in enumerate(accuracies):
            history = [{"step": 1, "test_acc": accuracy}]
            plant(outputs, {"agent.cell": cell, "seed": seed}, history, test_acc=accuracy)
    found = lewis_hydra.compare(outputs, metric="test_acc")
    for table in (found.groups, found.curves):
        assert (table.low.min(), table.high.max()) == (0, 1)
    assert found.tests.high[0] == 1


def test_the_interval_of_a_main_effect_keeps_within_what_is_possible(outputs):
    for cell, accuracies in {"gru": [0.0, 0.4], "lstm": [1.0, 0.6]}.items():
        for (seed, accuracy), c_len in product(enumerate(accuracies), (3, 4)):
            keys = {"agent.cell": cell, "channel.c_len": c_len, "seed": seed}
            plant(outputs, keys, test_acc=accuracy)
    effect = lewis_hydra.compare(outputs, "agent.cell,c_len", "test_acc").tests.iloc[0]
    assert (effect.estimate, effect.high) == (pytest.approx(0.6), 1)
    assert effect.low == pytest.approx(0.6 - 0.2 * stats.t.ppf(0.975, 4))


def test_a_further_test_set_is_compared_and_reported_like_the_usual_one(outputs):
    far = {"gru": [0.1, 0.2, 0.4], "lstm": [0.7, 0.9, 1.0]}
    for cell, accuracies in far.items():
        for seed, accuracy in enumerate(accuracies):
            plant(outputs, {"agent.cell": cell, "seed": seed}, far_acc=accuracy)
    tests = lewis_hydra.compare(outputs).tests.set_index("metric")
    welch = stats.ttest_ind(far["lstm"], far["gru"], equal_var=False)
    found = tests.loc["far_acc", ["p", "low", "high"]]
    assert list(found) == pytest.approx([welch.pvalue, *welch.confidence_interval()])
    (analysis,) = conditions(Study(result_rows(Store.at(outputs))))
    assert analysis.tables[0].rows[1]["far_acc"] == "0.867 [0.487, 1.000]"


def test_accuracy_without_noise_is_also_that_through_it(outputs):
    for seed in (0, 1):
        plant(outputs, {"seed": seed}, test_acc=0.9)
        plant(outputs, {"seed": seed, "channel.noise": 0.1}, test_acc_noisy=0.4, odd_acc=0.2)
    groups = lewis_hydra.compare(outputs).groups
    assert list(groups[groups.metric == "test_acc_noisy"]["mean"]) == [0.9, 0.4]
    assert "odd_acc" in set(groups.metric)
