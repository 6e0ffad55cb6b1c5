"""Pack a plan's runs into SLURM jobs and submit them, or cancel a store's jobs."""

import getpass
import heapq
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from lewis_hydra.errors import UserError
from lewis_hydra.launching.cost import seconds_of
from lewis_hydra.launching.plan import Plan, PlannedRun, enqueue
from lewis_hydra.launching.slurm import sbatch
from lewis_hydra.launching.slurm.job import Job
from lewis_hydra.launching.slurm.request import JobRequest
from lewis_hydra.store import Store, slurm
from lewis_hydra.store.files import Json
from lewis_hydra.store.owners import LiveOwners, Owner, owner_records

log = logging.getLogger(__name__)

T = TypeVar("T")

_LONGEST_JOB_SECONDS = 1800  # beyond this, more jobs beat longer ones


def submit(plan: Plan, request: JobRequest) -> Iterator[tuple[str, int, int]]:
    """Submit a plan. Yield each job array's id, and its numbers of jobs and runs."""
    room = request.keys.max_jobs - len(_own_jobs(plan.store, request.cluster))
    if room < 1:
        raise UserError(
            f"this store has hydra.launcher.max_jobs={request.keys.max_jobs} jobs already"
        )
    packs = make_packs(plan, request, room)
    size = slurm.max_array_size(request.cluster)
    for start in range(0, len(packs), size):
        jobs = _claim(plan.store, packs[start : start + size], request)
        if not jobs:
            continue
        try:
            accepted = sbatch.submit_array(jobs, plan.store, request)
        except UserError as error:
            for job in jobs:  # or their runs would stay queued while this process lives
                job.owner.retire()
            raise UserError(f"{error}\nLaunch again to submit the rest.") from None
        for job, (slurm_job, log_file) in zip(jobs, accepted, strict=True):
            job.owner.announce(slurm_job, log_file)
        yield slurm.array_of(slurm_job), len(jobs), sum(len(job.folders) for job in jobs)


def _claim(store: Store, packs: list[list[PlannedRun]], request: JobRequest) -> list[Job]:
    """Make a job for each pack, and claim for it the runs that no other launch got first."""
    owners = [Owner.new(store, request.cluster) for _ in packs]
    live_owners = LiveOwners(store)
    jobs = []
    for owner, runs in zip(owners, packs, strict=True):
        if folders := [run.folder for run in enqueue(runs, owner, live_owners)]:
            jobs.append(Job(owner, folders, request.workers, request.keys.max_num_timeout))
        else:
            owner.retire()
    return jobs


def make_packs(plan: Plan, request: JobRequest, most: int) -> list[list[PlannedRun]]:
    """Share a plan's runs out into at most `most` packs. A pack is the runs of one job."""
    runs = plan.to_run
    runs_per_job = request.keys.runs_per_job
    costs = seconds_of(runs, gpu=request.wants_gpu)
    job_seconds = min(_LONGEST_JOB_SECONDS, 60 * request.options["time"] / 2)
    wanted = sum(costs) / job_seconds / (request.workers or 1)
    if runs_per_job:
        wanted = len(runs) / runs_per_job
    if runs_per_job and wanted > most:
        log.warning("jobs take more runs than runs_per_job, to stay within hydra.launcher.max_jobs")
    return pack(runs, costs, min(math.ceil(wanted), len(runs), most), even=bool(runs_per_job))


def pack(runs: list[T], costs: list[float], jobs: int, *, even: bool = False) -> list[list[T]]:
    """Deal the runs, longest first, to the job with the least work, or if `even`, fewest runs."""
    packs: list[list[T]] = [[] for _ in range(jobs)]
    loads = [(0, 0.0, job) for job in range(jobs)]
    for index in sorted(range(len(runs)), key=lambda i: -costs[i]):
        size, load, job = heapq.heappop(loads)
        packs[job].append(runs[index])
        heapq.heappush(loads, (size + even, load + costs[index], job))
    return packs


def cancel(store: Store) -> list[str]:
    """Cancel the user's jobs that were submitted from this store. Return their ids."""
    cancelled = []
    for cluster in {record.get("cluster") for record in _owners(store)} or {None}:
        if jobs := _own_jobs(store, cluster):
            slurm.run_command("scancel", *jobs, cluster=cluster)
            cancelled += jobs
    return cancelled


def _own_jobs(store: Store, cluster: str | None) -> list[str]:
    # With a submitit_folder of the user's own, only the owners' records tie a job to the store.
    recorded = {r["slurm_job"] for r in _owners(store) if r.get("cluster") == cluster}
    return [
        name
        for name, job in slurm.queued_jobs({getpass.getuser()}, cluster).items()
        if not job.ended
        and (name in recorded or Path(job.script).resolve().is_relative_to(store.root))
    ]


def _owners(store: Store) -> list[Json]:
    return [r for r in owner_records(store).values() if r and r["store"] == str(store.root)]
