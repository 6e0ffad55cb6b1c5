"""`compare`, on made-up runs, against SciPy."""

import csv
import json
import random
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
from scipy import stats

import lewis_hydra
from lewis_hydra.errors import UserError
from tests.support.planted import command, plant

NOISES, SEEDS = (0.2, 0.0, 0.1), range(4)
HOSTILE = "=<img src=x onerror=alert(1)> $\\nope{$ & |\x1b[2J 漢"


def topsim(noise, hidden, seed):
    return noise + hidden / 100 + random.Random(f"{noise} {hidden} {seed}").random() / 10


def sample(noise, hidden=8):
    return [topsim(noise, hidden, seed) for seed in SEEDS]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Seed 0 stops early, and at the most noise, seeds 2 and 3 fall short."""
    outputs = tmp_path_factory.mktemp("noise")
    for noise in NOISES:
        for hidden in (8, 16):
            for seed in SEEDS:
                final = topsim(noise, hidden, seed)
                history = [{"step": 100, "topsim": 0.0}, {"step": 150, "train_acc": 0.5}]
                history.append({"step": 300 if seed else 200, "topsim": final})
                keys = {"channel.noise": noise, "agent.hidden": hidden, "seed": seed}
                own = {"mine": None if seed == 0 else seed}
                plant(
                    outputs,
                    keys,
                    history,
                    topsim=final,
                    converged=noise < 0.2 or seed < 2,
                    extra=own,
                )
    plant(outputs, {"channel.noise": 0.1, "agent.hidden": 8, "seed": 9}, unfinished=True)
    return outputs


def compare(store, *words, by="channel.noise", metric="topsim"):
    words = ["--by", by, "--metric", metric, "--format", "json", *words]
    return json.loads(command("compare", store, *words).out)


def test_means_and_tests_equal_scipys(store):
    found = compare(store, "--where", "agent.hidden=8")
    assert [(g["channel.noise"], g["n"], g["converged"]) for g in found["groups"]] == [
        (0, 4, 4),
        (0.1, 4, 4),
        (0.2, 4, 2),
    ]
    for group in found["groups"]:
        values = sample(group["channel.noise"])
        expected = (np.mean(values), *stats.ttest_1samp(values, 0).confidence_interval())
        assert (group["mean"], group["low"], group["high"]) == pytest.approx(expected)
    trend, *pairs = found["tests"]
    rho = stats.spearmanr(np.repeat(NOISES, 4), np.ravel([sample(noise) for noise in NOISES]))
    # The levels do not overlap, as in 2 of the 34,650 ways to deal twelve runs to them.
    assert (trend["estimate"], trend["p"]) == pytest.approx((rho.statistic, 2 / 34_650))
    assert [(test["a"], test["b"]) for test in pairs] == [(0, 0.1), (0, 0.2), (0.1, 0.2)]
    for test in pairs:
        welch = stats.ttest_ind(sample(test["b"]), sample(test["a"]), equal_var=False)
        expected = (*welch.confidence_interval(), welch.pvalue)
        assert (test["low"], test["high"], test["p"]) == pytest.approx(expected)
    assert min(t["p_holm"] for t in found["tests"]) == 4 * min(t["p"] for t in found["tests"])
    assert found["pooled"] == found["confounded"] == [] and "Left out: 1 " in found["warnings"][0]


def test_converged_runs_alone_count_only_when_asked(store):
    found = compare(store, "--where", "agent.hidden=8", "--converged")
    last = found["groups"][-1]
    assert (last["n"], last["finished"]) == (2, 4) and "2 unconverged runs" in found["warnings"][0]
    assert last["mean"] == pytest.approx(np.mean(sample(0.2)[:2]))


def test_two_keys_are_tested_along_each_at_each_value_of_the_other(store):
    found = compare(store, "--baseline", "0.1", by="channel.noise,agent.hidden")
    assert len(found["groups"]) == 6 and found["pooled"] == []
    along_noise = [
        t for t in found["tests"] if t["key"] == "channel.noise" and t["test"] == "welch"
    ]
    assert [(t["agent.hidden"], t["a"], t["b"]) for t in along_noise] == [
        (hidden, 0.1, other) for hidden in (8, 16) for other in (0, 0.2)
    ]
    (wider,) = [t for t in found["tests"] if t["channel.noise"] == 0.1]
    assert wider["estimate"] == pytest.approx(np.mean(sample(0.1, 16)) - np.mean(sample(0.1)))


def test_any_column_is_a_metric(store):
    groups = compare(store, "--where", "agent.hidden=8", metric="mine,converged")["groups"]
    assert [(g["metric"], g["n"], g["mean"]) for g in (groups[0], groups[-1])] == [
        ("mine", 3, 2),
        ("converged", 4, 0.5),
    ]
    assert groups[3]["low"] == pytest.approx(0.025**0.25)  # four of four do not prove 100%


@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown", "latex"])
def test_pooling_is_said_in_every_format(store, form):
    assert (
        "agent.hidden" in command("compare", store, "--by", "channel.noise", "--format", form).out
    )


def test_a_sweep_with_one_finished_setting_shows_its_means(outputs):
    for c_voc, c_len, seed in product((5, 10), (3, 4), (0, 1)):
        keys = {"channel.c_voc": c_voc, "channel.c_len": c_len, "seed": seed}
        plant(outputs, keys, topsim=seed / 2, unfinished=(c_voc, c_len) != (5, 3))
    found = lewis_hydra.compare(outputs, metric="topsim")
    assert list(found.groups.n) == [2, 0, 0, 0] and found.groups["mean"][0] == 0.25
    assert "Left out: 6 " in " ".join(repr(found).split()) and found.figures["topsim"]


def test_a_key_that_changes_with_the_condition_is_named(outputs):
    for seed in (0, 1):
        plant(outputs, {"seed": seed})
        plant(outputs, {"seed": seed, "channel.noise": 0.1, "optimizer.lr": 0.1})
    found = compare(outputs)
    assert (found["pooled"], found["confounded"]) == ([], ["optimizer.lr"])


def test_an_ablation_names_each_setting_by_its_change_and_tests_it_against_the_control(outputs):
    control = {"agent.hidden": 8, "channel.noise": 0.1}
    changes = [{"agent.hidden": 100}, {"agent.hidden": 20}, {"population.senders": 4}]
    changes += [{"channel.length_cost": 0.5, "channel.laziness": 2, "corrections": ["length"]}, {}]
    for seed in (0, 1):
        for change in changes:
            plant(
                outputs,
                control | change | {"seed": seed},
                topsim=seed / 10 + min(len(change), 2) / 4,
            )
    found = json.loads(command("compare", outputs, "--metric", "topsim", "--format", "json").out)
    names = ["length_cost=0.5", "hidden=20", "hidden=100", "senders=4"]
    assert [group["setting"] for group in found["groups"]] == ["control", *names]
    assert [(test["a"], test["b"]) for test in found["tests"]] == [("control", n) for n in names]
    assert found["tests"][0]["estimate"] == pytest.approx(0.5) and found["warnings"] == []
    assert found["confounded"] == ["channel.laziness"]
    both = "length_cost=0.5, laziness=2"
    shown = command("compare", outputs).out
    assert f"{both} vs control" in shown and "hidden=20 vs control" in shown
    for baseline in (both, "length_cost=0.5"):
        assert f"control vs {both}" in command("compare", outputs, "--baseline", baseline).out
    (axes,) = lewis_hydra.compare(outputs, metric="topsim").figures["topsim"].axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["control", both, *names[1:]]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--by noise", "nearest is channel.noise"),
        ("--by seed,i_val,c_len", "one key or by two"),
        ("--metric status", "not a number"),
        ("--metric learning_speed", "no finished run has a value"),
        ("--baseline 0.3", "must be a value of channel.noise (0.0, 0.1, 0.2)"),
        ("--where seed=9", "none finished"),
        ("--where converged=false --converged", "none converged"),
        ("--where channel.noise=0 --where agent.hidden=8", "all have the same setting"),
    ],
)
def test_what_cannot_be_compared_is_refused(store, words, cause):
    assert cause in command("compare", store, *words.split(), code=2).err


def test_curves_keep_the_runs_that_have_stopped(store):
    found = lewis_hydra.compare(store, "channel.noise", "topsim", where={"agent.hidden": 8})
    curve, finals = found.curves[found.curves["channel.noise"] == 0.1], sample(0.1)
    assert list(curve.step) == [100, 200, 300] and set(curve.n) == {4}
    halfway = (finals[0] + sum(finals[1:]) / 2) / 4
    assert list(curve["mean"]) == pytest.approx([0, halfway, np.mean(finals)])
    assert curve.low.iloc[-1] == pytest.approx(found.groups.low[1])
    (axes,) = found.figures["topsim"].axes
    drawn = {y for line in axes.lines for y in line.get_ydata()}
    assert drawn >= {*(y for noise in NOISES for y in sample(noise)), *found.groups.high}
    assert found.figures["topsim-curves"]._repr_png_().startswith(b"\x89PNG")


def test_a_dataframe_compares_like_its_store_and_may_have_more_columns(store):
    frame = lewis_hydra.load_results(store)
    ours, theirs = (lewis_hydra.compare(runs, metric="topsim") for runs in (frame, store))
    assert ours.groups.equals(theirs.groups) and ours.curves.equals(theirs.curves)
    derived = frame.assign(noisy=frame["channel.noise"] > 0, double=2 * frame.topsim)
    found = lewis_hydra.compare(derived, by="noisy", metric="double", where={"agent.hidden": 8})
    assert found.groups["mean"][0] == pytest.approx(2 * np.mean(sample(0.0)))
    with pytest.raises(UserError, match="no column i_att"):
        lewis_hydra.compare(frame[["topsim"]])


def test_load_history_has_the_keys_that_vary(store):
    history = lewis_hydra.load_history(store, where={"seed": [1, 2]})
    assert len(history) == 3 * 12
    last = history[history.step == 300].set_index(["channel.noise", "agent.hidden", "seed"])
    assert last.topsim[0.1, 16, 2] == topsim(0.1, 16, 2)


@pytest.mark.parametrize("extreme", [1.7e308, -1e155, 9e59, 1e-200])
def test_an_extreme_value_gives_finite_numbers_or_is_left_out_by_name(outputs, extreme):
    for noise, c_len, seed in product((0, 0.1), (3, 4), range(3)):
        keys = {"channel.noise": noise, "channel.c_len": c_len, "seed": seed}
        own = {"v": extreme * (1 - seed / 9 - noise)}
        plant(outputs, keys, [{"step": 1, "metric_v": own["v"]}], extra=own)
    found = lewis_hydra.compare(outputs)
    assert np.isfinite(found.tests.p).all() and np.isfinite(found.groups.high).all()
    assert ("12 values of metric_v beyond" in "".join(found.warnings)) == (abs(extreme) > 1e60)
    for words in ([], ["--summary"]):
        assert max(map(len, command("results", outputs, *words).out.split())) < 30


def test_labels_reach_the_latex_tables(store):
    labels = ["channel.noise=Noise & more", "agent.hidden=Width", "topsim=TopSim", "0.2=high"]
    words = ["--by", "channel.noise,agent.hidden", "--metric", "topsim", "--pairs"]
    words += [part for label in labels for part in ("--label", label)]
    latex = command("compare", store, *words, "--format", "latex").out
    assert r"Noise \& more & Width & n & converged & steps & TopSim" in latex
    assert "TopSim & Width=8 & Noise \\& more: high vs 0.1" in latex and "\nhigh & 16" in latex
    assert not any(name in latex for name in ("topsim", "channel.noise", "agent.hidden"))


def test_a_users_text_stays_text(outputs, tmp_path):
    for seed in (0, 1):
        for text in (HOSTILE, "plain"):
            own = {"agent.sender": {"_target_": "mine.Sender", "style": text}, "seed": seed}
            plant(outputs, own, [{"step": 1, "topsim": 0.1}], topsim=seed / 3)
    shown = command("compare", outputs, "--metric", "topsim", "--to", tmp_path / "to").out
    assert "\x1b" not in shown and "<img src=x" in shown
    assert {path.name for path in (tmp_path / "to").glob("*.p*")} == {
        f"topsim{kind}.{suffix}" for kind in ("", "-curves") for suffix in ("png", "pdf")
    }
    for name, column in {
        "groups": "agent.sender.style",
        "tests": "a",
        "curves": "agent.sender.style",
    }.items():
        with (tmp_path / f"to/{name}.csv").open(encoding="utf-8") as file:
            assert next(csv.DictReader(file))[column] == "'" + HOSTILE
    for name in ("groups", "tests"):
        latex = (tmp_path / f"to/{name}.tex").read_text()
        assert r"\$\textbackslash{}nope\{\$ \& \textbar{}" in latex
    assert r"=\<img" in command("compare", outputs, "--format", "markdown").out
    assert "<img" not in lewis_hydra.compare(outputs)._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["status", "results"])
def test_listing_runs_needs_no_slow_import(store, name):
    script = (
        "import sys; from lewis_hydra.cli.main import main; main();"
        "assert not {'pandas', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, name, store], check=True, capture_output=True)
