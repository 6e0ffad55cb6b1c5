"""Share out this machine's cores and GPUs among workers, without importing torch."""

import os
import subprocess
from collections.abc import Sequence
from typing import NamedTuple

import psutil

from lewis_hydra.config import Config
from lewis_hydra.launching.memory import workers_that_fit

_GRANTED_BY_SLURM = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS")


class WorkerSlot(NamedTuple):
    """Room for one worker, with the GPU that it may use."""

    gpu: str | None  # an entry of CUDA_VISIBLE_DEVICES, or the cuda:N that the user chose
    hides_gpus: bool = False  # for runs that were planned on the CPU, but would take any GPU

    @property
    def environment(self) -> dict[str, str]:
        if self.hides_gpus or _in_a_job_without_gpus():
            return {"CUDA_VISIBLE_DEVICES": ""}
        if self.gpu is None or self.gpu.startswith("cuda:"):  # N counts among all that are visible
            return {}
        return {"CUDA_VISIBLE_DEVICES": self.gpu}


def may_use_gpu(config: Config) -> bool:
    return config.device != "cpu" and config.training.path != "shared"


def slots_for(workers: int | None, configs: Sequence[Config]) -> list[WorkerSlot]:
    """Make a slot for each worker, dealing out the GPUs in turn.

    By default there is one worker for each GPU, or else as many as the cores and memory hold.
    """
    devices = {config.device for config in configs if may_use_gpu(config)}
    gpus = sorted(device for device in devices if ":" in device)
    if devices and not gpus:
        gpus = visible_gpus()
        # Without nvidia-smi a GPU cannot be listed, but the user or SLURM may know of one.
        if not gpus and ("cuda" in devices or any(map(os.getenv, _GRANTED_BY_SLURM))):
            gpus = ["cuda:0"]
    count = workers or len(gpus)
    count = count or min(available_cores() // most_threads(configs), workers_that_fit(configs))
    count = max(1, min(len(configs), count))
    if not gpus:
        return [WorkerSlot(None, hides_gpus=bool(devices))] * count
    return [WorkerSlot(gpus[number % len(gpus)]) for number in range(count)]


def most_threads(configs: Sequence[Config]) -> int:
    return max((config.threads or 1 for config in configs), default=1)


def available_cores() -> int:
    if "SLURM_JOB_ID" not in os.environ:
        return bound_cores()
    # Some clusters bind a job to fewer cores than they allot it, and some bind it to none.
    allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "1")
    return min(int(allotted), bound_cores())


def bound_cores() -> int:
    """Count the cores on which the system lets this process run."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return psutil.cpu_count(logical=False) or 1


def visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu not in ("", "-1", "NoDevFiles")]
    return [] if _in_a_job_without_gpus() else installed_gpus()


def installed_gpus() -> list[str]:
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return subprocess.check_output(
            query, text=True, stderr=subprocess.DEVNULL, timeout=20
        ).split()
    except (OSError, subprocess.SubprocessError):
        return []


def _in_a_job_without_gpus() -> bool:
    """Notice such a job, in which an unset CUDA_VISIBLE_DEVICES would let CUDA use every GPU."""
    granted = ("CUDA_VISIBLE_DEVICES", *_GRANTED_BY_SLURM)
    return "SLURM_JOB_ID" in os.environ and not any(name in os.environ for name in granted)
