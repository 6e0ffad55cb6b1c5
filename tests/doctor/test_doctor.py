"""The doctor. test_slurm.py sends it to a cluster."""

import errno
import os

import torch

from lewis_hydra.engines.table import load_engine
from tests.support.doctor import doctor


def failures(said):
    return [line for line in said.splitlines() if line.startswith("FAILED")]


def test_it_passes_here_and_times_each_engine(outputs, capsys):
    said = doctor(capsys, f"outputs={outputs}", "device=cpu", "seed=3")
    assert said.count("steps/s") == 4 and "of the reference" in said and "\npassed" in said
    assert "does not check seed=3" in said


def test_an_engine_with_a_wrong_gradient_fails(outputs, capsys, monkeypatch):
    engine = load_engine("shared")
    play = engine._backward

    def slightly_wrong(self, step, turn, batch):
        outcome = play(self, step, turn, batch)
        next(turn.sender.parameters()).grad.neg_()
        return outcome

    monkeypatch.setattr(engine, "_backward", slightly_wrong)
    (failure,) = failures(doctor(capsys, outputs, "device=cpu", code=1))
    assert "off the reference" in failure and "training.path=reference" in failure


def test_each_failure_says_what_to_do(outputs, capsys, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    v100 = {
        "is_available": True,
        "get_device_capability": (7, 0),
        "get_device_name": "V100",
        "get_arch_list": ["sm_75", "sm_80", "compute_120"],
    }
    for name, value in v100.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    files, device, wandb = failures(doctor(capsys, outputs, "wandb.mode=online", code=1))
    assert "no hard links" in files and "another file system" in files
    assert "no kernels for V100" in device and "install another build" in device
    assert "wandb login" in wandb
    assert "device must be" in doctor(capsys, outputs, "device=gpu", code=2)
    assert "unknown key" in doctor(capsys, outputs, "devise=cpu", code=2)


def test_a_step_that_cannot_be_captured_fails(outputs, capsys, monkeypatch):
    class Failing:
        def capture(self, step):
            raise RuntimeError("no graphs here")

    monkeypatch.setattr("lewis_hydra.engines.static.graphs_on", lambda _: Failing())
    monkeypatch.setattr("lewis_hydra.doctor.device.able_engines", lambda *_: ["static"])
    (failure,) = failures(doctor(capsys, outputs, "device=cpu", code=1))
    assert "capture failed: no graphs here" in failure and "training.path=reference" in failure
