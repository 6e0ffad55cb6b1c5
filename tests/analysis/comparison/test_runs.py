"""Which runs `compare` counts, and what it says or refuses where other keys differ too."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import lewis_hydra
from lewis_hydra.analysis.comparison.conditions import compare_runs
from lewis_hydra.analysis.comparison.significance import tests_of as all_tests
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.store import Store
from tests.support.planted import command, plant

TOPSIM = {"gru": [0.30, 0.34, 0.31, 0.37, 0.33], "lstm": [0.40, 0.45, 0.38, 0.47, 0.41]}
WELCH = stats.ttest_ind(TOPSIM["lstm"], TOPSIM["gru"], equal_var=False).pvalue


def cells(outputs, keys=None, shift=0.0, only=TOPSIM, seeds=range(5), **result):
    for cell in only:
        for seed in seeds:
            own = {"agent.cell": cell, "seed": seed} | (keys or {})
            plant(outputs, own, topsim=TOPSIM[cell][seed % 5] + shift, **result)


def capped(steps):
    return {"keys": {"training.max_steps": steps}, "steps": steps, "stop_reason": "capped"}


def compare(outputs, *words):
    words = ["--metric", "topsim", "--format", "json", *words]
    return json.loads(command("compare", outputs, *words).out)


def refusal(outputs, *words):
    return command("compare", outputs, *words, code=2).err


def counts(found):
    return [group["n"] for group in found["groups"]]


@pytest.mark.parametrize("by", [[], ["--by", "agent.cell"]])
def test_a_continued_run_counts_once_and_as_the_longer(outputs, by):
    cells(outputs, shift=-0.1, **capped(100))
    cells(outputs, **capped(200))
    found = compare(outputs, *by)
    assert counts(found) == [5, 5] and found["tests"][0]["p"] == pytest.approx(WELCH)
    assert (found["groups"][0]["mean"], found["groups"][0]["steps"]) == (pytest.approx(0.33), 200)
    assert found["warnings"] == ["Left out: 10 runs continued by a longer one."]


def test_budgets_are_conditions_when_asked_for_or_when_nothing_else_varies(outputs):
    cells(outputs, shift=-0.1, **capped(100))
    cells(outputs, **capped(200))
    alone = compare(outputs, "--where", "agent.cell=gru")
    assert alone["by"] == ["training.max_steps"] and counts(alone) == [5, 5]
    both = compare(outputs, "--by", "agent.cell,training.max_steps")
    assert [test["test"] for test in both["tests"]] == ["welch"] * 4  # no effect counts a run twice


def test_a_key_that_is_named_like_an_accuracy_makes_conditions(outputs):
    for stop_acc in (0.9, 1.0):
        cells(outputs, {"training.stop_acc": stop_acc}, stop_acc / 10, only=["gru"])
    for by in ([], ["--by", "training.stop_acc"]):
        found = compare(outputs, *by)
        assert counts(found) == [5, 5] and found["tests"][0]["estimate"] == pytest.approx(0.01)


def test_continuing_only_the_capped_seeds_mixes_nothing(outputs):
    cells(outputs, {"training.max_steps": 100}, seeds=range(3), steps=50, stop_reason="reached")
    cells(outputs, seeds=[3, 4], shift=-0.2, **capped(100))
    cells(outputs, seeds=[3, 4], **capped(200))
    found = compare(outputs)
    assert found["pooled"] == [] and found["tests"][0]["p"] == pytest.approx(WELCH)


def test_runs_of_edited_code_are_not_pooled(outputs):
    for source in ("a" * 16, "b" * 16):
        cells(outputs, {"agent.sender": {"_target_": "mine.Sender", "_source_": source}})
    assert "--where agent.sender._source_=VALUE" in refusal(outputs, "--by", "agent.cell")
    assert "several versions of agent.sender" in refusal(outputs, "--by", "topsim")
    for words in (["--where", f"agent.sender._source_={'a' * 16}"], ["--pool"]):
        found = compare(outputs, "--by", "agent.cell", *words)
        assert counts(found) == [5, 5] and found["tests"][0]["p"] == pytest.approx(WELCH)


def test_old_and_corrected_runs_are_never_pooled_but_a_correction_is_no_confound(outputs):
    resets = {"agent.reset_receiver_every": 50}
    cells(outputs, only=["gru"])
    cells(outputs, resets | {"corrections": ["resets"]}, only=["gru"])
    found = compare(outputs)
    assert found["by"] == ["agent.reset_receiver_every"] and found["warnings"] == []
    assert compare(outputs, "--by", "agent.cell")["pooled"] == ["agent.reset_receiver_every"]
    cells(outputs, resets, only=["gru"], seeds=[5, 6])
    by = ["--by", "agent.reset_receiver_every"]
    assert "before and after a correction" in refusal(outputs, *by, "--pool")
    assert counts(compare(outputs, *by, "--where", "corrections=null")) == [5, 2]
    old = compare(outputs, *by, "--where", "missing_corrections=resets")
    assert counts(old) == [2] and "Outdated: 2 runs" in old["warnings"][0]
    assert counts(compare(outputs, *by, "--where", "outdated=false")) == [5, 5]
    summary = json.loads(command("results", outputs, "--summary", "--format", "json").out)
    assert sorted(line["runs"] for line in summary) == [2, 5, 5]


def test_a_run_that_only_its_result_shows_to_be_outdated_is_marked_and_kept_apart(outputs):
    keys = {"training.stop_acc": 1.0, "training.revisit_memory": 0.5}
    old = {"provenance": {"lewis_hydra": "0.2.0"}, "stop_reason": "reached"}
    cells(outputs, keys, seeds=[0, 1, 2])
    cells(outputs, keys, seeds=[3, 4], **old)
    assert "before and after a correction" in refusal(outputs, "--by", "agent.cell", "--pool")
    assert counts(compare(outputs, "--where", "outdated=false")) == [3, 3]
    summary = json.loads(command("results", outputs, "--summary", "--format", "json").out)
    assert sorted((line["runs"], line["missing_corrections"]) for line in summary) == [
        *[(2, "revisiting")] * 2,
        *[(3, None)] * 2,
    ]
    (outputs / "all.csv").write_text(command("results", outputs, "--format", "csv").out)
    with pytest.raises(lewis_hydra.UserError, match="before and after a correction"):
        lewis_hydra.compare(pd.read_csv(outputs / "all.csv"), "agent.cell")


def test_a_method_is_compared_with_its_absence_and_by_its_arguments(outputs):
    cells(outputs, only=["gru"])
    for weight in (0.1, 1.0):
        kl = {"_target_": "mine.KL", "_source_": "a" * 16, "weight": weight}
        cells(outputs, {"methods": {"kl": kl}}, weight / 10, only=["gru"])
    found = compare(outputs)
    assert [group["methods.kl.weight"] for group in found["groups"]] == [None, 0.1, 1]
    assert found["warnings"] == []
    found = compare(outputs, "--by", "methods")
    assert [(g["methods"], g["n"]) for g in found["groups"]] == [("none", 5), ("kl", 5)]
    assert (found["pooled"], found["confounded"]) == (["methods.kl.weight"], [])


def test_a_weight_names_its_setting_and_the_class_does_too_if_there_are_several(outputs):
    def with_class(name, weight):
        method = {"_target_": f"mine.{name}", "_source_": "a" * 16, "weight": weight}
        cells(outputs, {"methods": {"alike": method}}, only=["gru"])

    cells(outputs, only=["gru"])
    with_class("A", 1)
    with_class("A", 2)
    assert compare(outputs, "--by", "setting")["confounded"] == []
    shown = command("compare", outputs, "--by", "setting").out
    assert "weight=2 vs none" in shown and "mine.A" not in shown
    with_class("B", 5)
    shown = command("compare", outputs, "--by", "setting").out
    assert "weight=2, alike=mine.A vs" in shown and "weight=5, alike=mine.B vs" in shown


def test_several_methods_and_their_weights_are_each_tested_against_none(outputs):
    cells(outputs, only=["gru"])
    for name, keywords in [("ema", {}), *(("kl", {"weight": w}) for w in (0.1, 0.3, 1.0))]:
        method = {"_target_": f"mine.{name}", "_source_": "a" * 16} | keywords
        cells(outputs, {"methods": {name: method}}, 0.1, only=["gru"])
    found = compare(outputs)
    assert found["control"] == {"methods": "none", "methods.kl.weight": None}
    assert [(test["a"], test["b"]) for test in found["tests"]] == [
        ("control", "methods=ema"),
        *(("control", f"methods=kl, weight={weight}") for weight in (0.1, 0.3, 1.0)),
    ]


def test_the_runs_without_a_class_are_the_control_and_are_called_none(outputs):
    cells(outputs, only=["gru"])
    for weight, decay in product((0.1, 1.0), (0.5, 0.9, 0.99)):
        method = {"_target_": "mine.KL", "_source_": "a" * 16, "weight": weight, "decay": decay}
        cells(outputs, {"methods": {"kl": method}}, 0.1, only=["gru"])
    for baseline in ([], ["--baseline", "none"], ["--baseline", "control"]):
        found = compare(outputs, "--by", "setting", *baseline)
        assert found["groups"][0]["mean"] == pytest.approx(0.33)
        assert [test["a"] for test in found["tests"]] == ["control"] * 6
    for by in ("setting", "methods", "methods.kl", "methods.kl.weight"):
        words = ["--by", by, "--metric", "topsim", "--baseline", "none"]
        shown = command("compare", outputs, *words).out
        assert "\nnone " in shown and " vs none " in shown and "null" not in shown
    assert lewis_hydra.load_results(outputs)["methods.kl.weight"].isna().sum() == 5


def test_runs_of_a_data_file_and_of_its_corrected_version_are_not_pooled(outputs):
    for digest in "ab":
        cells(outputs, {"game.data": f"things.csv@{digest * 16}"})
    for by in ("agent.cell", "topsim"):
        said = refusal(outputs, "--by", by)
        assert "several versions of game.data" in said and f"things.csv@{'b' * 16}" in said
    found = compare(outputs, "--by", "agent.cell", "--where", f"game.data=things.csv@{'b' * 16}")
    assert found["tests"][0]["p"] == pytest.approx(WELCH)
    cells(outputs, {"game.data": f"others.csv@{'c' * 16}"})
    two_files = f"game.data=others.csv,things.csv@{'b' * 16}"
    assert compare(outputs, "--by", "agent.cell", "--where", two_files)["pooled"] == ["game.data"]


def test_a_difference_of_engines_is_named(outputs):
    cells(outputs, only=["gru"], provenance={"path": "shared"})
    cells(outputs, only=["lstm"], provenance={"path": "reference"})
    assert compare(outputs)["derived"] == ["engine"]


def test_stages_are_tested_against_plain_training_whatever_its_budget(outputs):
    cells(outputs, {"training.max_steps": 20}, only=["gru"])
    for more in ({}, {"renew": ["receiver"]}):
        cells(outputs, {"training.stages": [{"steps": 10}, {"steps": 10} | more]}, only=["gru"])
    found = compare(outputs)
    assert (found["by"], len(found["tests"]), found["warnings"]) == (["training.stages"], 3, [])
    assert "no renew vs null " in command("compare", outputs).out


def test_a_games_digest_follows_its_keywords(outputs):
    for depth in (1, 2):
        task = {"_target_": "mine.Game", "_source_": str(depth) * 16, "depth": depth}
        cells(outputs, {"game.task": task}, only=["gru"])
    assert compare(outputs)["warnings"] == [] and "_source_" not in command("results", outputs).out


def test_files_and_stages_are_named_by_what_tells_them_apart(outputs):
    for name in "ab":
        stages = [{"steps": 5, "imitate": f"{name}.csv@{name * 16}"}, {"steps": 9}]
        cells(outputs, {"training.stages": stages}, only=["gru"])
        cells(outputs / "one name", {"language": f"a.csv@{name * 16}"}, only=["gru"])
    assert "imitate:b.csv vs imitate:a.csv " in command("compare", outputs).out
    assert f"a.csv@{'b' * 16} vs" in command("compare", outputs / "one name").out


def test_a_smoke_test_does_not_turn_a_difference_round(outputs):
    cells(outputs, **capped(1000))
    cells(outputs, only=["lstm"], seeds=[0, 1], shift=-0.4, **capped(5))
    assert compare(outputs, "--by", "agent.cell")["tests"][0]["p"] == pytest.approx(WELCH)
    cells(outputs, only=["lstm"], seeds=[7], shift=-0.4, **capped(5))
    said = refusal(outputs, "--by", "agent.cell")
    assert "unequal mixes of training.max_steps" in said and "1 run with 5" in said
    found = compare(outputs, "--by", "agent.cell", "--pool")
    assert counts(found) == [5, 6] and found["confounded"] == ["training.max_steps"]


def test_a_seed_is_one_sample_however_many_settings_are_pooled(outputs):
    for hidden, shift in {8: -0.2, 16: 0.2}.items():
        cells(outputs, {"agent.hidden": hidden}, shift)
    found = compare(outputs, "--by", "agent.cell")
    assert counts(found) == [5, 5] and found["pooled"] == ["agent.hidden"]
    assert found["tests"][0]["p"] == pytest.approx(WELCH)


def test_the_learners_of_one_language_are_one_sample(outputs):
    for seed in range(3):
        cells(outputs, {"parent": plant(outputs, {"seed": seed}).run_id}, seed / 10)
    found = compare(outputs, "--where", "learner=true")
    assert found["by"] == ["agent.cell"] and counts(found) == [3, 3] and found["pooled"] == []
    assert "unequal mixes of learner" in refusal(outputs, "--by", "agent.cell")


def test_copies_that_differ_in_a_key_without_effect_count_once(outputs):
    for name in ("reinforce", "gumbel"):
        for temperature in (1.0, 2.0, 3.0):
            keys = {"estimator.name": name, "estimator.temperature": temperature}
            cells(outputs, keys, only=["gru"], seeds=range(3))
    found = compare(outputs)
    assert [(g["estimator.name"], g["n"]) for g in found["groups"]] == [
        *[("gumbel", 3)] * 3,
        ("reinforce", 3),
    ]
    found = compare(outputs, "--by", "estimator.name")
    assert [g["finished"] for g in found["groups"]] == [9, 3] and found["confounded"] == []
    assert "6 runs repeated by another" in found["warnings"][-1]


def test_a_split_for_each_seed_makes_replicates(outputs):
    for seed in range(5):
        cells(outputs, {"game.split_seed": seed}, seeds=[seed])
    found = compare(outputs)
    assert found["by"] == ["agent.cell"] and found["warnings"] == []
    assert found["tests"][0]["p"] == pytest.approx(WELCH)
    summary = json.loads(command("results", outputs, "--summary", "--format", "json").out)
    assert [line["runs"] for line in summary] == [5, 5]
    for seed in range(5):  # crossed with the seeds, a split is a key like any other
        cells(outputs, {"game.split_seed": (seed + 1) % 5}, seeds=[seed])
    assert compare(outputs)["by"] == ["game.split_seed", "agent.cell"]


def test_derived_values_are_columns_and_are_named_where_they_differ(outputs):
    robust = {"optimizer.lr": 0.02, "optimizer.lr_width": 100, "training.batch_size": None}
    for hidden in (100, 200):
        cells(outputs, robust | {"agent.hidden": hidden}, only=["gru"])
    assert set(lewis_hydra.load_results(outputs).learning_rate) == {0.02, 0.01}
    found = compare(outputs)
    assert found["derived"] == ["learning_rate"] and "learning_rate" in found["warnings"][0]
    for keys, derived in [({"optimizer.lr": 0.1}, []), ({"game.i_val": 100}, ["batch_size"])]:
        cells(own := outputs / next(iter(keys)), robust | {"agent.hidden": 50})
        cells(own, robust | {"agent.hidden": 50} | keys)
        assert compare(own)["derived"] == derived


def test_discrimination_has_its_candidates_and_chance(outputs):
    for candidates in (4, 10):
        cells(outputs, {"game.name": "discrimination", "game.candidates": candidates}, only=["gru"])
    found = compare(outputs)["groups"]
    assert [(g["n_candidates"], g["chance"]) for g in found] == [(4, 0.25), (10, 0.1)]
    assert "chance" in command("compare", outputs).out.splitlines()[1]


def test_a_test_split_that_is_too_small_for_its_trials_is_named(outputs):
    game = {"game.name": "discrimination", "game.candidates": 8, "game.i_val": 10}
    for share in (0.07, 0.08):
        cells(outputs, game | {"game.test_fraction": share}, only=["gru"])
    drawn_from = lewis_hydra.load_results(outputs).groupby("game.test_fraction").test_distractors
    assert drawn_from.first().to_dict() == {0.07: "test+train", 0.08: "test"}
    assert "test_distractors" in compare(outputs)["derived"]


def test_the_same_runs_from_two_stores_do_not_get_one_stores_curves(outputs):
    frames = []
    for name, topsim in {"old": 0.1, "new": 0.9}.items():
        for seed in range(2):
            plant(outputs / name, {"seed": seed}, [{"step": 9, "topsim": topsim}], topsim=topsim)
        frames.append(lewis_hydra.load_results(outputs / name).assign(code=name))
    found = lewis_hydra.compare(pd.concat(frames), "code", "topsim")
    assert list(found.groups["mean"]) == [0.9, 0.1] and found.curves.empty


def test_a_users_column_renames_conditions_and_changes_nothing_else(outputs):
    for cell, values in TOPSIM.items():
        for seed, topsim in enumerate(values):
            history = [{"step": 1, "topsim": 0.0}, {"step": 9, "topsim": topsim}]
            plant(outputs, {"agent.cell": cell, "seed": seed}, history, topsim=topsim)
    names = pd.DataFrame({"agent.cell": ["gru", "lstm"], "model": ["none", "ours"]})
    found = lewis_hydra.compare(lewis_hydra.load_results(outputs).merge(names), "model", "topsim")
    assert found.warnings == [] and found.tests.p[0] == pytest.approx(WELCH)
    assert set(found.curves.model) == {"none", "ours"}
    assert found.figures["topsim-curves"].get_suptitle() == ""


@pytest.mark.slow
def test_a_true_null_is_rejected_at_the_stated_rate_among_continued_and_repeated_runs(outputs):
    """Each seed is there four times: capped and continued, at two temperatures without effect."""
    for steps in (100, 200):
        for temperature in (1.0, 2.0):
            keys = {"training.max_steps": steps, "estimator.temperature": temperature}
            cells(outputs, keys, steps=steps, stop_reason="capped")
    rows, random, trials = result_rows(Store.at(outputs)), np.random.default_rng(0), 400
    ours = naive = 0
    for _ in range(trials):
        drawn = {"gru": random.normal(0, 0.02, 5), "lstm": random.normal(0, 0.06, 5)}
        for row in rows:
            row["topsim"] = drawn[row["agent.cell"]][row["seed"]] + row["steps"] / 1e4
        (test,) = all_tests(compare_runs(rows, metrics=["topsim"]))
        ours += test["p"] < 0.05
        each = ([row["topsim"] for row in rows if row["agent.cell"] == cell] for cell in drawn)
        naive += stats.ttest_ind(*each, equal_var=False).pvalue < 0.05
    assert stats.binomtest(ours, trials, 0.05, alternative="greater").pvalue > 0.05
    assert naive > 0.25 * trials
