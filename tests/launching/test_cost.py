"""Expected costs, and what goes by them: packing, estimates and the choice of a device."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from lewis_hydra.engines.hardware import choose_hardware
from lewis_hydra.launching import cost
from lewis_hydra.launching.cost import TimedStep, Timing, place_of, write_timing
from lewis_hydra.launching.hydra.composition import compose
from lewis_hydra.launching.slurm.submit import pack
from lewis_hydra.runner.assembly import build_trainer
from lewis_hydra.store import Store
from tests.support.commands import ROOT
from tests.support.games import config_with
from tests.support.launching import said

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
        ("recipe=paper", "2 workers on 2 GPUs", False),
        (f"recipe=robust {ON_SLURM}", "without GPUs", True),
        (f"recipe=robust {ON_SLURM} hydra.launcher.gpus_per_node=1", "with GPUs", False),
        (f"recipe=paper {ON_SLURM}", "with GPUs", False),
    ],
)
def test_the_plan_picks_the_quicker_device(line, where, says_so):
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


@pytest.mark.usefixtures("two_gpus")
@pytest.mark.slow
def test_packing_and_estimates_follow_a_timed_device(outputs):
    line = "game.i_val=100 seed=range(6) device=cuda"
    old, new = (f"{line} {ON_SLURM} hydra.launcher.partition={name}" for name in ("old", "new"))
    assert "in 1 SLURM job" in plan(old) and "on 2 GPUs\n" in plan(line)

    config, store = compose(["game.i_val=100"])[0], Store.at(outputs)
    store.prepare()
    step = TimedStep("static", cost.step_flops(config), cost.step_seconds(config, True), 0.15)
    for place in (place_of({"partition": "old"}), place_of(None)):
        write_timing(store, place, True, Timing("K80", True, [step]))
    assert "in 3 SLURM jobs" in plan(old)  # 5,500 steps of 0.15 s each, in half an hour
    assert "in 1 SLURM job" in plan(new)
    assert "on 2 GPUs: very roughly 42 minutes" in plan(line)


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


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"agent.sender_cell": "lstm", "agent.receiver_hidden": 16},
        {"agent.receiver_layers": 3, "agent.sender_cell": "rnn"},
        {"agent.receiver_cell": "transformer"},
        {"game.values": [3, 400]},
    ],
)
def test_a_steps_arithmetic_is_near_what_torch_counts(keys, outputs):
    small = {"agent.hidden": 128, "channel.c_voc": 20, "training.batch_size": 8, "device": "cpu"}
    config = config_with(small | {"training.path": "reference"} | keys)
    steps = build_trainer(config, choose_hardware(config), Store.at(outputs)).train()
    with FlopCounterMode(display=False) as counter:
        next(steps)
    assert cost.step_flops(config) == pytest.approx(counter.get_total_flops(), rel=0.3)


def test_expected_steps_are_near_the_recorded_ones_and_count_generations():
    recipe = {"estimator.baseline": "leave_one_out", "estimator.messages_per_input": 4}
    recipe |= {"optimizer.name": "soap", "training.eval_every": 100}
    recipe |= {"training.max_steps": 15_000, "training.max_epochs": None}
    with (ROOT / "docs/results/replication/robust/grid.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["status"] == "done"]
    keys = ("game.i_att", "game.i_val", "channel.c_voc", "channel.c_len")
    settings = [recipe | {key: int(row[key.partition(".")[2]]) for key in keys} for row in rows]
    expected = [cost.expected_steps(config_with(setting)) for setting in settings]
    assert 0.7 < sum(expected) / sum(int(row["steps"]) for row in rows) < 1.4
    iterated = config_with(settings[0] | {"population.generations": 3})
    assert cost.expected_steps(iterated) == 3 * expected[0] + 2 * 100


def test_the_time_left_starts_at_the_estimate_and_ends_at_the_pace():
    assert 180 < cost.seconds_left(total=360, done=0.002, elapsed=5, workers=2) < 240
    assert cost.seconds_left(9000, 3000, elapsed=6000, workers=2) == pytest.approx(12e3, rel=0.03)
