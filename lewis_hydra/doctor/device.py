"""Check that torch suits the device, and that each engine trains there as the reference does."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from lewis_hydra.config import Config
from lewis_hydra.doctor import FAILED, OK, Check
from lewis_hydra.engines.hardware import choose_hardware, computing, gpu_trouble
from lewis_hydra.engines.static import StaticStep
from lewis_hydra.engines.table import able_engines
from lewis_hydra.errors import UserError
from lewis_hydra.runner.assembly import build_trainer
from lewis_hydra.store import Store

REFERENCE = "reference"
COMPARED_STEPS = 3
TOLERANCE = 0.01
SEEDS = 3  # rounding can change a sampled symbol, after which two sound engines differ
TIMED_SECONDS = 1.0
CPU_BATCH = 512  # the paper's 5,120 would take seconds a step


def check_device(store: Store, configs: list[Config], expects_gpu: bool) -> Iterator[Check]:
    """Check the device and time each engine. Engines are compared on the first of `configs`."""
    if trouble := gpu_trouble() if expects_gpu else None:
        yield Check(FAILED, "device", f"{trouble}. device=cpu asks for no GPU")
        return
    try:
        hardware = choose_hardware(configs[0])
    except UserError as error:
        yield Check(FAILED, "device", f"{error}. `nvidia-smi` lists the GPUs, from 0")
        return
    gpu = hardware.device.type == "cuda"
    yield Check(OK, "device", f"{hardware.name}, with torch {torch.__version__}")

    if not gpu:
        configs = [_with_training(c, batch_size=min(c.batch_size, CPU_BATCH)) for c in configs]
    for engine in reversed(able_engines(configs[0], hardware.device.type)):
        try:
            agreement = "" if engine == REFERENCE else _agreement(store, configs[0], engine)
            timed = [_time(store, _with_training(config, path=engine), gpu) for config in configs]
        except Exception as error:
            way_out = "Reinstall torch" if engine == REFERENCE else f"Use training.path={REFERENCE}"
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            yield Check(FAILED, engine, f"{cause}. {way_out}, and report this if it persists")
            continue
        speeds = (
            f"{1 / seconds:,.1f} steps/s with recipe={c.recipe}, batch {c.batch_size}"
            for c, seconds in zip(configs, timed, strict=True)
        )
        yield Check(OK, engine, agreement + "; ".join(speeds))


def _agreement(store: Store, config: Config, engine: str) -> str:
    """Check that an engine's first steps match the reference's, and say how closely."""
    for seed in range(SEEDS):
        steps = {"max_steps": COMPARED_STEPS, "eval_every": COMPARED_STEPS, "precision": "fp32"}
        ours, theirs = (
            _first_steps(store, _with_training(replace(config, seed=seed), path=path, **steps))
            for path in (engine, REFERENCE)
        )
        errors = [(a - b).norm() / b.norm() for a, b in zip(ours, theirs, strict=True)]
        if (error := torch.stack(errors).max().item()) < TOLERANCE:
            return f"within {error:.0e} of the reference; "
    raise UserError(f"its first {COMPARED_STEPS} steps are {error:.0%} off the reference's")


def _first_steps(store: Store, config: Config) -> list[Tensor]:
    """Return the mean cost and entropy of a few steps, and how each agent's weights changed."""
    hardware = choose_hardware(config)
    trainer = build_trainer(config, hardware, store)

    def weights() -> list[Tensor]:
        agents = trainer.agents.values()
        return [parameters_to_vector(agent.parameters()).detach().cpu() for agent in agents]

    before = weights()
    with computing(hardware, 1):
        (row,) = filter(None, trainer.train())
    changes = [after - start for after, start in zip(weights(), before, strict=True)]
    return [torch.tensor(row["cost"]), torch.tensor(row["entropy"]), *changes]


def _time(store: Store, config: Config, gpu: bool) -> float:
    """Return the seconds that a step takes."""
    config = _with_training(config, eval_every=10**9, max_steps=10**9, max_epochs=None)
    hardware = choose_hardware(config)
    trainer = build_trainer(config, hardware, store)
    steps = trainer.train()

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        list(islice(steps, count))
        if gpu:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    with computing(hardware, 1):
        seconds_for(1)  # compiles, or captures
        count = max(1, round(TIMED_SECONDS / seconds_for(1)))
        seconds = seconds_for(count) / count
    if isinstance(trainer.learn, StaticStep) and trainer.learn.failure:
        raise UserError(trainer.learn.failure)
    if not all(parameter.isfinite().all() for parameter in trainer.agents.parameters()):
        raise UserError(f"the weights turned NaN with precision={hardware.precision}")
    return seconds


def _with_training(config: Config, **training: Any) -> Config:
    return replace(config, training=replace(config.training, **training))
