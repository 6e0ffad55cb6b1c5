"""Seed and restore the global generators of PyTorch, NumPy and Python.

Our own training draws from PyTorch's alone. A user's code may draw from all three.
"""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def generators_restored(gpus: Iterable[torch.device | int] = ()) -> Iterator[None]:
    """Put the generators back afterwards, whatever was drawn or seeded meanwhile."""
    of_python = random.getstate()
    of_numpy = np.random.get_state()
    try:
        with torch.random.fork_rng(devices=list(gpus)):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


def seed_cpu_generators(seed: int) -> None:
    for seed_with in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed_with(seed)


@contextmanager
def own_random_numbers(device: torch.device, *seeds: int) -> Iterator[None]:
    """Seed the generators for a measurement, and give training its own back afterwards."""
    gpus = [device] if device.type == "cuda" else []
    seed = int(np.random.SeedSequence(seeds).generate_state(1)[0])
    with generators_restored(gpus):
        seed_cpu_generators(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def seed_python_and_numpy(seed: int, step: int) -> None:
    """Seed Python's and NumPy's generators for a step, so that no checkpoint need hold them."""
    random.seed(f"{seed} {step}")
    np.random.seed([seed, step])
