"""Expected costs, and what goes by them: packing, estimates and the choice of a device."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from lewis_hydra.config.keys import with_values
from lewis_hydra.launching import cost
from lewis_hydra.launching.hydra.composition import compose
from lewis_hydra.launching.progress import seconds_left
from lewis_hydra.launching.slurm.submit import pack
from lewis_hydra.store import Store
from tests.support.commands import ROOT
from tests.support.launching import planned, said

ON_SLURM = "hydra/launcher=slurm"


@pytest.fixture
def two_gpus(monkeypatch):
    """And 16 cores."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr("lewis_hydra.launching.slots.bound_cores", lambda: 16)


def plan(line):
    return said(f"-m dry_run=true {line}")


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.parametrize(
    ("line", "where", "says_so"),
    [
        ("recipe=robust", "16 workers on 16 CPU cores", True),
        ("recipe=robust device=cuda", "2 workers on 2 GPUs", False),
        ("recipe=robust agent.hidden=64,256", "2 workers on 2 GPUs", False),
        ("recipe=robust training.batch_size=1024", "2 workers on 2 GPUs", False),
        ("recipe=paper", "2 workers on 2 GPUs", False),
        (f"recipe=robust {ON_SLURM}", "without GPUs", True),
        (f"recipe=robust {ON_SLURM} hydra.launcher.gpus_per_node=1", "with GPUs", False),
        (f"recipe=paper {ON_SLURM}", "with GPUs", False),
    ],
)
def test_the_plan_takes_a_gpu_unless_all_runs_are_small(line, where, says_so):
    printed = plan(f"seed=range(32) {line}")
    assert where in printed and ("quicker on CPU cores" in printed) == says_so


@pytest.mark.usefixtures("two_gpus")
def test_runs_that_go_to_the_cpu_are_frozen_so(launch, outputs):
    launch("device=auto")
    (folder,) = Store.at(outputs).folders().values()
    assert folder.config().device == "cpu"


@pytest.mark.usefixtures("two_gpus")
def test_a_torch_without_cuda_is_refused_for_runs_that_are_to_use_a_gpu(monkeypatch, outputs):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "2.13.0+cpu")
    assert "torch has no CUDA" in said("recipe=paper", code=2) and not outputs.exists()


def test_a_run_that_cannot_stop_early_is_expected_to_take_its_budget():
    assert cost.expected_steps(compose(["recipe=robust"])[0]) < 1000
    assert cost.expected_steps(compose(["recipe=robust", "training.stop_acc=1"])[0]) == 15_000


def test_evaluations_count_where_the_inputs_are_many():
    def seconds(every):
        words = ["recipe=robust", "game.i_val=1000", "training.max_steps=200"]
        return cost.expected_seconds(compose([*words, f"training.eval_every={every}"])[0])

    assert seconds(50) > 1.5 * seconds(200)


def test_a_bare_launch_points_to_a_quick_recipe():
    assert "recipe=faithful plays" in plan("device=cpu")
    assert "recipe=faithful plays" not in plan("device=cpu training.max_steps=5")


@given(st.lists(st.floats(0.1, 100), min_size=1, max_size=60), st.integers(1, 20))
def test_packs_hold_every_run_once_and_are_balanced(costs, most):
    runs, jobs = list(range(len(costs))), min(most, len(costs))
    packs = pack(runs, costs, jobs)
    loads = [sum(costs[run] for run in packed) for packed in packs]
    assert sorted(run for packed in packs for run in packed) == runs and len(packs) == jobs
    assert min(loads) > 0 and max(loads) - min(loads) <= max(costs) + 1e-6
    sizes = list(map(len, pack(runs, costs, jobs, even=True)))
    assert max(sizes) - min(sizes) <= 1


@pytest.mark.parametrize("recipe", ["faithful", "robust"])
def test_the_estimate_ranks_the_published_runs_as_their_times_do(recipe):
    with (ROOT / f"docs/results/replication/{recipe}/grid.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "done"]
    keys = ("game.i_att", "game.i_val", "channel.c_voc", "channel.c_len")
    base = compose([f"recipe={recipe}"])[0]
    configs = [with_values(base, {k: int(row[k.partition(".")[2]]) for k in keys}) for row in rows]
    steps = sum(map(cost.expected_steps, configs))
    assert 0.7 < steps / sum(int(row["steps"]) for row in rows) < 1.4
    seconds = [float(row["train_seconds"]) for row in rows]
    assert spearmanr(list(map(cost.expected_seconds, configs)), seconds).statistic > 0.85


@pytest.mark.usefixtures("study")
@pytest.mark.parametrize("name", ["concepts", "hierarchy", "repair", "task_and_talk"])
def test_a_users_game_is_not_expected_to_end_sooner_than_its_published_runs(name, outputs):
    with (ROOT / f"docs/results/papers/{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    line = f"--config-dir {ROOT}/examples/conf experiment={name} outputs={outputs}"
    configs = planned(f"-m {line}")
    assert sum(map(cost.expected_steps, configs)) >= sum(int(row["steps"]) for row in rows)
    assert sum(map(cost.expected_seconds, configs)) > sum(float(r["train_seconds"]) for r in rows)
    assert "very roughly up to" in plan(line)


def test_candidates_add_to_the_time():
    def seconds(candidates):
        words = ["recipe=faithful", "game=discrimination", "game.i_val=30"]
        return cost.expected_seconds(compose([*words, f"game.candidates={candidates}"])[0])

    assert seconds(16) > 1.3 * seconds(2)


def test_expected_steps_count_every_generation():
    config = compose(["recipe=robust"])[0]
    iterated = with_values(config, {"population.generations": 3})
    assert cost.expected_steps(iterated) == 3 * cost.expected_steps(config) + 2 * 100


def test_the_time_left_starts_at_the_estimate_and_ends_at_the_pace():
    assert 180 < seconds_left(total=360, done=0.002, elapsed=5, workers=2) < 240
    assert seconds_left(9000, 3000, elapsed=6000, workers=2) == pytest.approx(12e3, rel=0.03)
