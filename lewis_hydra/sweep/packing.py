"""Divide runs among cluster jobs."""

import heapq
import math
from typing import TypeVar

T = TypeVar("T")


def count_jobs(costs: list[float], job_seconds: float, runs_per_job: int | None, cap: int) -> int:
    wanted = len(costs) / runs_per_job if runs_per_job else sum(costs) / job_seconds
    return max(1, min(math.ceil(wanted), len(costs), cap))


def pack(runs: list[T], costs: list[float], jobs: int, *, even: bool = False) -> list[list[T]]:
    """Longest first, each to the job with the least work, or if `even` with the fewest runs."""
    packs: list[list[T]] = [[] for _ in range(jobs)]
    loads = [(0, 0.0, job) for job in range(jobs)]
    for index in sorted(range(len(runs)), key=lambda i: -costs[i]):
        size, load, job = heapq.heappop(loads)
        packs[job].append(runs[index])
        heapq.heappush(loads, (size + even, load + costs[index], job))
    return packs
