"""Nothing that was typed is ignored, and no command deletes or sends what nobody asked it to."""

import socket
from pathlib import Path

import pytest

from tests.invariants.draws import assert_same, drawn, everything, names_a_key, weights
from tests.invariants.features import FEATURES
from tests.support.stores import command

# The other two change how a run is measured or computed, and not what it learns.
IN_TRAINING = {name: name for name in FEATURES if name not in ("measure", "engine")}
METRIC = "users.sampled_length"


@drawn(1, each=IN_TRAINING, usually=["method", "estimator", "view"])
def test_a_feature_changes_the_weights_or_the_launch_says_why_not(draw, name):
    draw.include(name)
    option = draw.options[name].split()
    words = draw.words()
    run = draw.train_words(words)
    if names_a_key(draw.warnings, option):
        return
    draw.exclude(name)
    if set(option) <= set(draw.words()):  # another feature has brought it too
        return
    assert weights(run) != weights(draw.train()), f"{option} is ignored in {' '.join(words)}"


@drawn(1)
def test_a_measurement_is_stored(draw):
    draw.include("measure")
    measured = draw.train()
    draw.exclude("measure")
    plain = draw.train(outputs="plain")
    files = [{path.name for path in run.path.iterdir()} for run in (measured, plain)]
    assert everything(measured) != everything(plain) or files[0] != files[1]


# Each with the key that is swept, its two values, and what it needs.
SWEEPS = {
    "a probe's": ("+probes.own.power", "1,2", "+probes.own._target_=users.Certainty"),
    "a metric's": ("+metrics.extra.n.scale", "1,2", f"+metrics.extra.n._target_={METRIC}"),
    "an estimator's": ("estimator.cost_margin", "0.001,1", "estimator.heat=0"),
    "an optimizer's": ("optimizer.beta2", "0.5,0.9", ""),
}


@drawn(1, each=SWEEPS, usually=["a probe's", "a metric's"])
def test_a_swept_key_gives_two_results_or_the_launch_says_why_not(draw, case):
    key, values, needed = case
    draw.exclude("measure")
    draw.train(f"{needed} {key}={values.partition(',')[0]}", outputs="one")
    runs = draw.sweep_unless_refused(f"{needed} {key}={values}")
    if runs and not names_a_key(draw.warnings, [key]):
        assert len(runs) == 2, "a value was dropped"
        first, second = runs.values()
        assert everything(first) != everything(second), "both values have one result"


def contents(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@drawn(1)
def test_commands_keep_all_files_and_send_nothing(draw):
    connections = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket.socket, "connect", lambda _, address: connections.append(address))
        runs = draw.sweep("name=study seed=0,1 optimizer.lr=0.01,0.02")
        compare = ["compare", "--by", "optimizer.lr", "--to", "figures", "--metric"]
        command(*compare, "train_acc")
        for path in Path("figures").glob("train_acc*.svg"):
            path.write_text(path.read_text() + "<!-- edited by hand -->")
        Path("figures/notes.txt").write_text("mine")
        before = contents(".")
        command(*compare, "test_acc")
        command("results")
        command("status")
        command("show", next(iter(runs)))
        command("export", "--sweep", "study", "--to", "supplement")
    after = contents(".")
    assert before.keys() <= after.keys(), "a file was deleted"
    kept = [name for name in before if not name.startswith("figures/") or "train_acc" in name]
    assert_same(*({name: files[name] for name in kept} for files in (before, after)))
    assert not connections
    here = str(Path.cwd()).encode()
    assert not [name for name, content in contents("supplement").items() if here in content]
