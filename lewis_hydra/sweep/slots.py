"""Share out this machine's cores and GPUs among workers, without importing torch."""

import os
import subprocess
from typing import NamedTuple

import psutil


class Slot(NamedTuple):
    cores: int
    gpu: str | None  # the worker's CUDA_VISIBLE_DEVICES


def make_slots(workers: int | None, runs: int, devices: set[str]) -> list[Slot]:
    """By default one worker per GPU, or per core where there is none. GPUs are dealt in turn."""
    cores = available_cores()
    gpus = [] if devices == {"cpu"} else visible_gpus()
    count = max(1, min(runs, workers or len(gpus) or cores))
    if any(":" in device for device in devices):
        gpus = []  # the user chose by number, so all must stay visible
    return [
        Slot(max(1, cores // count), gpus[i % len(gpus)] if gpus else None) for i in range(count)
    ]


def available_cores() -> int:
    if "SLURM_JOB_ID" in os.environ:  # not every cluster confines a job to its cores
        return int(
            os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "1")
        )
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return psutil.cpu_count(logical=False) or 1


def visible_gpus() -> list[str]:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu for gpu in listed.split(",") if gpu not in ("", "-1", "NoDevFiles")]
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        return subprocess.check_output(
            query, text=True, stderr=subprocess.DEVNULL, timeout=20
        ).split()
    except (OSError, subprocess.SubprocessError):
        return []
