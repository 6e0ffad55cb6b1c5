"""The GPU engine, on a GPU where there is one, and on stand-ins for one."""

import gc
import weakref
from contextlib import nullcontext

import pytest
import torch

from lewis_hydra.engines import static
from lewis_hydra.engines.hardware import Hardware
from lewis_hydra.engines.second_device import DEVICE, SecondDevice
from lewis_hydra.game.agents.sender_receiver import Sender
from lewis_hydra.training.estimators import Estimator
from lewis_hydra.training.optimizers import Optimizer
from tests.support.games import LEAVE_ONE_OUT, REFERENCE, advance, relative_error, trainer_with
from tests.support.graphs import RecordedGraphs

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
PLACES = ["second device", "recorded", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]
# An epoch is two full batches and a short one. SGD shows a gradient's scale; Adam would not.
PLAIN = {"training.epoch_repeats": 10, "optimizer.name": "sgd", "optimizer.lr": 0.1}
PLAIN |= {"training.precision": "fp32", "channel.c_len": 2}
PHASES = LEAVE_ONE_OUT | {"estimator.heat": 0.7, "training.phase_patience": 1}
PHASES |= {"training.eval_every": 1, "optimizer.cold_factor": 0.4, "optimizer.weight_decay": 0.1}
PHASES |= {"training.order": "random", "training.revisit": 0.3}
STAGES = [{"steps": 3, "frozen": ["sender"]}, {"steps": 9, "channel.noise": 0.2}]
VARIANTS = {
    "phases": PHASES,
    "soap": PHASES | {"optimizer.name": "soap", "optimizer.lr": 0.01, "agent.hidden": 3},
    "gumbel": {"estimator.name": "gumbel", "estimator.final_temperature": 0.5}
    | {"estimator.anneal_steps": 5, "agent.cell": "lstm", "optimizer.decay_steps": 5},
    "resets": {"agent.reset_receiver_every": 4, "optimizer.clip_norm": 0.1}
    | {"optimizer.sender_lr": 0.2, "estimator.reward": "accuracy"},
    "transformer": {"agent.sender_cell": "transformer", "agent.receiver_cell": "rnn"},
    "lengths": {"channel.variable": True, "channel.length_cost": 0.1, "agent.impatient": True},
    "choice": {"game.name": "discrimination", "game.candidates": 4, "game.frequencies": "zipf"},
    "trials": {
        "game.name": "discrimination",
        "game.candidates": 3,
        "estimator.trials_per_message": 4,
    },
    "scene": {"game.name": "discrimination", "game.candidates": 3}
    | {"game.sender_sees": "candidates"},
    "population": {"population.senders": 2, "population.receiver_speeds": [0.5]},
    "stages": {"training.stages": STAGES},
}


def check_same_weights(trainer, reference, tolerance):
    expected = reference.agents.state_dict()
    for name, weights in trainer.agents.state_dict().items():
        assert relative_error(weights, expected[name]) <= tolerance, name


def check_static_path(keys, place, monkeypatch):
    """Seven steps, with a resumption after the fourth, against the reference's."""
    keys = PLAIN | keys | {"device": "cuda" if place == "cuda" else "cpu"}
    expected = advance(reference := trainer_with(keys | REFERENCE), 7)
    if place == "recorded":
        monkeypatch.setattr(static, "graphs_on", lambda _: RecordedGraphs())
    if place == "second device":
        hardware, tensor = Hardware(DEVICE, "fp32", "static"), torch.tensor
        monkeypatch.setattr("tests.support.games.choose_hardware", lambda _: hardware)
        monkeypatch.setattr(  # which would drop its values there
            torch, "tensor", lambda data, device=None, **more: tensor(data, **more).to(device)
        )
    with SecondDevice() if place == "second device" else nullcontext():
        rows = advance(first := trainer_with(keys | {"training.path": "static"}), 4)
        tensors, progress = first.state_dict()
        tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
        trainer = trainer_with(keys | {"training.path": "static"})
        trainer.load_state_dict(tensors, progress)
        rows += advance(trainer, 3)
        check_same_weights(trainer, reference, 1e-3)
    assert rows
    for row, wanted in zip(rows, expected, strict=True):
        numbers = {name: value for name, value in wanted.items() if isinstance(value, float)}
        assert row == wanted | {k: pytest.approx(v, 1e-3, 1e-5) for k, v in numbers.items()}
    assert bool(trainer.learn.replays) == (place != "second device")
    assert "estimator.heat" not in keys or {row["phase"] for row in rows} == {"hot", "cold"}


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_static_path_takes_the_references_steps(variant, place, monkeypatch):
    check_static_path(VARIANTS[variant], place, monkeypatch)


@pytest.mark.filterwarnings("ignore:.*to a meta parameter")
def test_several_trials_among_more_inputs_than_a_batch_shows(monkeypatch):
    keys = {"game.i_val": 9, "training.batch_size": 2, "training.eval_every": 3}
    check_static_path(
        VARIANTS["trials"] | keys | {"estimator.trials_per_message": 2},
        "second device",
        monkeypatch,
    )


def test_the_second_device_shows_a_tensor_left_on_the_cpu(monkeypatch):
    choose = Estimator.choose
    monkeypatch.setattr(Estimator, "choose", lambda *given: choose(*given) @ torch.eye(5))
    with pytest.raises(RuntimeError, match="mm got tensors on the GPU and on the CPU"):
        check_static_path({}, "second device", monkeypatch)


def test_the_recording_shows_a_value_that_is_baked_into_a_graph(monkeypatch):
    def schedule(self, step, _cold):
        self.lr = torch.tensor(0.1 / (1 + step))  # a new tensor, which no graph reads

    monkeypatch.setattr(Optimizer, "schedule", schedule)
    with pytest.raises(AssertionError, match=r"sender\."):
        check_static_path({}, "recorded", monkeypatch)


class Peeking(Sender):
    def forward(self, inputs, say):
        inputs.sum().item()
        super().forward(inputs, say)


@pytest.mark.parametrize("place", PLACES[1:])
def test_a_failed_capture_warns_and_leaves_no_trace(place, monkeypatch, caplog):
    keys = PLAIN | {"device": "cuda" if place == "cuda" else "cpu"}
    advance(expected := trainer_with(keys | REFERENCE), 3)
    if place == "recorded":
        monkeypatch.setattr(static, "graphs_on", lambda _: RecordedGraphs())
    advance(trainer := trainer_with(keys | {"training.path": "static"}, Peeking), 3)
    assert caplog.text.count("capture failed") == 1 and not trainer.learn.replays
    check_same_weights(trainer, expected, 1e-4)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("precision", ["tf32", "bf16"])
def test_a_captured_step_learns_without_waiting_for_the_host(precision):
    keys = LEAVE_ONE_OUT | {"device": "cuda", "training.precision": precision, "optimizer.lr": 0.01}
    trainer = trainer_with(keys | {"training.eval_every": 500, "agent.hidden": 64})
    advance(trainer, 1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        advance(trainer, 10)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.learn.replays
    assert advance(trainer, 1000)[-1]["train_acc"] > 0.7


def test_a_finished_runs_graphs_are_freed_without_a_collection():
    trainer = trainer_with({"training.path": "static"})
    advance(trainer, 1)
    graphs = weakref.ref(trainer.learn)
    gc.disable()
    try:
        del trainer
        assert graphs() is None
    finally:
        gc.enable()
