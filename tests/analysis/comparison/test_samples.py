"""What counts as one sample, and the tests within parents and runs, against other libraries."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.anova import AnovaRM
from statsmodels.stats.contingency_tables import mcnemar

import lewis_hydra
from tests.support.planted import command, plant

HIDDEN, CELLS = (8, 16, 32), ("gru", "lstm")


@pytest.fixture(scope="module")
def learners(tmp_path_factory):
    """Eight parents, each with twelve learners. A learner's topsim is its parent's."""
    outputs = tmp_path_factory.mktemp("learners")
    random = np.random.default_rng(0)
    for c_voc, seed in product((10, 11), range(4)):
        channel = {"channel.c_voc": c_voc}
        parent = plant(outputs, channel | {"seed": seed}).run_id
        topsim, ease = random.uniform(0.2, 0.7, 2)
        for hidden, cell, own in product(HIDDEN, CELLS, range(2)):
            keys = {"parent": parent, "agent.hidden": hidden, "agent.cell": cell, "seed": own}
            speed = ease + hidden / 1000 + random.normal(0, 0.02)
            plant(outputs, channel | keys, topsim=topsim, learning_speed=speed)
    return lewis_hydra.load_results(outputs, where={"learner": True})


def per_parent(frame, key, metric="learning_speed"):
    return frame.pivot_table(metric, index="parent", columns=key)


def test_a_key_between_parents_is_tested_on_the_parents_means_beside_any_second_key(learners):
    means = learners.groupby(["c_voc", "parent"]).topsim.mean()
    welch = stats.ttest_ind(means[11], means[10], equal_var=False)
    for by in ("c_voc", "c_voc,agent.hidden"):
        test = lewis_hydra.compare(learners, by, "topsim").tests.iloc[0]
        assert (test.n, test.p) == (8, pytest.approx(welch.pvalue))
        assert (test.low, test.high) == pytest.approx(tuple(welch.confidence_interval()))


def test_what_no_learner_changes_shows_no_effect_of_the_learners_keys(learners):
    uneven = learners[(learners.seed == 0) | (learners["agent.hidden"] > 8)]
    tests = lewis_hydra.compare(uneven, "c_voc,agent.hidden", "topsim").tests
    assert set(tests[tests.key.str.contains("hidden")].p) == {1}


def test_a_key_within_parents_is_paired(learners):
    found = lewis_hydra.compare(learners, "agent.hidden", "learning_speed")
    trend, first, *_ = found.tests.itertuples()
    table = per_parent(learners, "agent.hidden")
    paired = stats.ttest_rel(table[16], table[8])
    assert (first.test, first.n) == ("paired_t", 8)
    assert (first.p, first.low, first.high) == pytest.approx(
        (paired.pvalue, *paired.confidence_interval())
    )
    slopes = np.polyfit(range(3), table.T, 1)[0]
    assert (trend.test, trend.estimate) == ("paired_trend", pytest.approx(slopes.mean()))
    assert trend.p == pytest.approx(stats.ttest_1samp(slopes, 0).pvalue)
    assert "within each parent" in " ".join(repr(found).split())


def test_two_keys_within_parents_equal_a_repeated_measures_anova(learners):
    effects = lewis_hydra.compare(learners, "agent.hidden,agent.cell", "learning_speed").tests[:3]
    plain = learners.rename(columns={"agent.hidden": "hidden", "agent.cell": "cell"})
    columns = ["parent", "hidden", "cell", "learning_speed"]
    model = AnovaRM(plain[columns], "learning_speed", "parent", columns[1:3], aggregate_func="mean")
    theirs = model.fit().anova_table
    assert list(effects.F) == pytest.approx(list(theirs["F Value"]))
    assert effects.p[1] == pytest.approx(theirs["Pr > F"]["cell"])
    explained = theirs["F Value"] * theirs["Num DF"]
    assert list(effects.effect_size) == pytest.approx(
        list(explained / (explained + theirs["Den DF"]))
    )
    roots = np.linalg.eigvalsh(
        np.cov(per_parent(plain, "hidden").T - per_parent(plain, "hidden").T.mean())
    )
    greenhouse_geisser = roots.sum() ** 2 / (roots**2).sum()
    assert (effects.df1[0], effects.df2[0]) == pytest.approx(
        (greenhouse_geisser, 7 * greenhouse_geisser)
    )


def test_an_interaction_with_a_key_between_parents_compares_their_differences(learners):
    gains = [
        per_parent(own, "agent.cell").diff(axis=1).lstm for _, own in learners.groupby("c_voc")
    ]
    tests = lewis_hydra.compare(learners, "c_voc,agent.cell", "learning_speed").tests
    assert tests.p[2] == pytest.approx(stats.ttest_ind(*gains, equal_var=False).pvalue)


def test_a_parent_without_one_of_its_learners_is_left_out_of_that_pair(learners):
    lost = (learners.parent == learners.parent.iloc[0]) & (learners["agent.cell"] == "gru")
    (test,) = lewis_hydra.compare(
        learners[~lost], "agent.cell", "learning_speed", pool=True
    ).tests.itertuples()
    table = per_parent(learners[~lost], "agent.cell").dropna()
    assert (test.n, test.p) == (7, pytest.approx(stats.ttest_rel(table.gru, table.lstm).pvalue))


def test_one_parent_is_one_sample_unless_the_comparison_is_about_it(learners):
    two = learners[learners.parent.isin(learners.groupby("c_voc").parent.first())]
    found = lewis_hydra.compare(two, "c_voc", "topsim")
    assert list(found.groups.n) == [1, 1] and found.tests.empty
    assert "needs two parents" in " ".join(repr(found).split())
    assert list(lewis_hydra.compare(two, "parent", "learning_speed").groups.n) == [2, 2]
    one = lewis_hydra.compare(two[two.c_voc == 10], "agent.cell", "learning_speed")
    assert list(one.tests.test) == ["welch"]


def test_a_correlation_counts_a_parent_once_whatever_its_learners(learners):
    tests = lewis_hydra.compare(learners, "topsim", "learning_speed").tests
    assert tests.n[0] == 8 and pd.isna(tests.p[1])


def test_learners_go_with_their_parents_sample_where_both_are_compared(learners):
    everyone = lewis_hydra.load_results(learners.attrs["outputs"])
    for metric in ("topsim", "learning_speed"):
        assert list(lewis_hydra.compare(everyone, "c_voc", metric).groups.n) == [4, 4]
    speeds = [lewis_hydra.compare(runs, "c_voc", "learning_speed") for runs in (everyone, learners)]
    assert speeds[0].tests.p[0] == pytest.approx(speeds[1].tests.p[0])


def test_the_learners_of_a_parents_old_and_new_language_are_not_pooled(learners):
    parent = learners.parent.iloc[0]
    old = learners[learners.parent == parent].assign(parent=f"{parent}@0123", run_id=None, topsim=0)
    both = pd.concat([learners, old])
    with pytest.raises(lewis_hydra.UserError, match=f"--where 'parent!={parent}@0123'"):
        lewis_hydra.compare(both, "c_voc", "topsim", pool=True)
    followed = lewis_hydra.compare(both, "c_voc", "topsim", where=f"parent!={parent}@0123")
    assert followed.groups.equals(lewis_hydra.compare(learners, "c_voc", "topsim").groups)


def test_runs_that_start_from_the_same_weights_are_paired(outputs):
    values = np.random.default_rng(0).uniform(size=(2, 4))
    for (row, lr), seed in product(enumerate((0.1, 0.2)), range(4)):
        keys = {"agent.sender_from": f"{seed:012}@{seed:016}", "optimizer.lr": lr, "seed": seed}
        plant(outputs, keys, topsim=values[row, seed])
    (test,) = lewis_hydra.compare(outputs, metric="topsim").tests.itertuples()
    assert test.p == pytest.approx(stats.ttest_rel(*values).pvalue)


@pytest.fixture
def positions(outputs):
    """Three rows for each run, with a factor and two measures of a user's."""
    for cell, seed in product(CELLS, range(6)):
        plant(outputs, {"agent.cell": cell, "seed": seed}, topsim=seed / 9)
    frame = lewis_hydra.load_results(outputs).merge(pd.DataFrame({"position": [1, 2, 3]}), "cross")
    bits = np.random.default_rng(0).normal(frame.position + frame.seed)
    return frame.assign(bits=bits, informative=bits > 4)


def test_a_factor_within_runs_keeps_every_row_and_is_paired_by_run(positions):
    own = positions[positions["agent.cell"] == "gru"]
    table = own.pivot(index="run_id", columns="position", values="bits")
    for by in ("position", ()):
        found = lewis_hydra.compare(own, by, "bits")
        assert list(found.groups["mean"]) == pytest.approx(list(table.mean()))
        assert found.tests.p[2] == pytest.approx(stats.ttest_rel(table[3], table[1]).pvalue)
        assert found.warnings == []
    test = lewis_hydra.compare(own, "position", "informative").tests.iloc[2]
    counts = pd.crosstab(table[1] > 4, table[3] > 4).reindex(
        index=[False, True], columns=[False, True], fill_value=0
    )
    assert (test.test, test.p) == ("mcnemar", pytest.approx(mcnemar(counts).pvalue))


def test_the_rows_of_a_run_are_averaged_if_their_factor_is_not_compared(positions):
    found = lewis_hydra.compare(positions, "agent.cell", "bits")
    means = positions.groupby(["agent.cell", "run_id"]).bits.mean()
    welch = stats.ttest_ind(means["gru"], means["lstm"], equal_var=False)
    assert found.tests.p[0] == pytest.approx(welch.pvalue)
    assert list(found.groups.finished) == [6, 6]
    assert found.warnings == ["Each seed's runs are averaged over position."]
    fewer = positions[(positions["agent.cell"] == "gru") | (positions.position == 1)]
    with pytest.raises(lewis_hydra.UserError, match="unequal mixes of position"):
        lewis_hydra.compare(fewer, "agent.cell", "bits")


def test_the_order_of_the_rows_and_of_two_metrics_changes_no_p_value(outputs):
    random = np.random.default_rng(1)
    for c_len, seed in product((3, 4, 6), range(6)):
        topsim, accuracy = random.integers(1, 6, 2) / 10
        plant(outputs, {"channel.c_len": c_len, "seed": seed}, topsim=topsim, test_acc=accuracy)
    frame = lewis_hydra.load_results(outputs)
    shuffled = frame.sample(frac=1, random_state=0)
    one = lewis_hydra.compare(frame, "topsim", "test_acc").tests.p[0]
    assert one == lewis_hydra.compare(shuffled, "test_acc", "topsim").tests.p[0]
    assert f"{one:.3f}" in command("compare", outputs, "--by", "topsim", "--metric", "test_acc").out
