"""Submit a plan to SLURM through submitit, and cancel what a store has there."""

import getpass
import logging
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

from lewis_hydra.errors import UserError
from lewis_hydra.store import Store, slurm
from lewis_hydra.store.code import snapshot_package
from lewis_hydra.store.files import read_json
from lewis_hydra.store.owners import Census, Owner
from lewis_hydra.sweep.cost import expected_seconds
from lewis_hydra.sweep.job import Job
from lewis_hydra.sweep.packing import count_jobs, pack
from lewis_hydra.sweep.plan import Plan, PlannedRun, enqueue

log = logging.getLogger(__name__)

Options = dict[str, Any]  # hydra.launcher
_OURS = ("_target_", "submitit_folder", "max_num_timeout", "runs_per_job", "max_jobs", "wait")
_LONGEST_JOB_SECONDS = 1800  # beyond this, more jobs beat longer ones


def check_options(options: Options, store: Store) -> None:
    for key in ("runs_per_job", "max_jobs", "timeout_min", "signal_delay_s", "array_parallelism"):
        if options[key] is not None and options[key] < 1:
            raise UserError(f"hydra.launcher.{key} must be at least 1, not {options[key]}")
    if options["nodes"] != 1 or options["tasks_per_node"] != 1:
        raise UserError("hydra.launcher.nodes and tasks_per_node must be 1: use workers=N instead")
    if 60 * options["timeout_min"] <= options["signal_delay_s"]:
        raise UserError(
            f"hydra.launcher.timeout_min={options['timeout_min']} leaves no time before the "
            f"warning that hydra.launcher.signal_delay_s={options['signal_delay_s']} asks for"
        )
    if re.search(r"[%:\\\n]", str(store.root)):
        raise UserError(f"outputs={store.root}: for SLURM, a path cannot hold %, : or a backslash")


def wants_gpu(options: Options) -> bool:
    return bool(options.get("gpus_per_node") or _names_gpus(options))


def make_packs(
    runs: list[PlannedRun], options: Options, workers: int | None, cap: int
) -> list[list[PlannedRun]]:
    costs = [expected_seconds(run.config, gpu=wants_gpu(options)) for run in runs]
    job_seconds = min(_LONGEST_JOB_SECONDS, 60 * options["timeout_min"] / 2) * (workers or 1)
    runs_per_job = options.get("runs_per_job")
    jobs = count_jobs(costs, job_seconds, runs_per_job, cap)
    if runs_per_job and jobs * runs_per_job < len(runs):
        log.warning("jobs take more runs than runs_per_job, to stay within hydra.launcher.max_jobs")
    return pack(runs, costs, jobs, even=bool(runs_per_job))


def make_jobs(
    store: Store, packs: list[list[PlannedRun]], workers: int | None, idle_limit: int
) -> dict[Job, int]:
    """Claim each pack for a job that is about to be submitted. Maps a job to its number of runs."""
    owners, census, jobs = [Owner.new(store) for _ in packs], Census(store), {}
    for owner, runs in zip(owners, packs, strict=True):
        if claimed := enqueue(runs, owner, census):
            job = Job(str(store.root), owner.name)
            job.describe([run.folder for run in claimed], workers, idle_limit)
            jobs[job] = len(claimed)
        else:
            owner.retire()
    return jobs


def submit(plan: Plan, options: Options, workers: int | None) -> Iterator[tuple[str, int, int]]:
    """Yields the SLURM id, the jobs and the runs of each array, as it is accepted."""
    store = plan.store
    for command in ("sbatch", "srun"):
        if shutil.which(command) is None:
            raise UserError(f"{command} was not found: hydra/launcher=slurm needs a SLURM cluster")
    room = options["max_jobs"] - len(own_jobs(store))
    if room < 1:
        raise UserError(
            f"this store has hydra.launcher.max_jobs={options['max_jobs']} jobs already"
        )
    packs = make_packs(plan.to_run, options, workers, room)
    executor, size = _executor(store, options, workers), max_array_size()
    for start in range(0, len(packs), size):
        jobs = make_jobs(store, packs[start : start + size], workers, options["max_num_timeout"])
        if not jobs:
            continue
        try:
            accepted = executor.submit_array(list(jobs))
        except submitit.core.utils.FailedJobError as error:
            reason = str(error).strip()
            raise UserError(f"sbatch refused: {reason}\nLaunch again to submit the rest.") from None
        for job, queued in zip(jobs, accepted, strict=True):
            log_file = queued.paths.stdout if options["stderr_to_stdout"] else queued.paths.stderr
            job.owner.announce(queued.job_id, str(log_file))
        yield accepted[0].job_id.partition("_")[0], len(jobs), sum(jobs.values())


def max_array_size() -> int:
    found = re.search(
        r"^MaxArraySize\s*=\s*(\d+)", slurm.run_command("scontrol", "show", "config"), re.M
    )
    return max(1, int(found[1])) if found else 1001


def own_jobs(store: Store) -> list[str]:
    """The user's live jobs that were submitted from this store, whichever launcher did it."""
    queue = slurm.queued_jobs({getpass.getuser()})
    # With a submitit_folder of the user's own, only the owners' records tie a job to the store.
    records = filter(None, map(read_json, store.owners.glob("*.json")))
    recorded = {r["slurm_job"] for r in records if r["store"] == str(store.root)}
    inside = {
        job for job, script in queue.items() if Path(script).resolve().is_relative_to(store.root)
    }
    return [job for job in queue if job in recorded or job in inside]


def cancel(store: Store) -> list[str]:
    jobs = own_jobs(store)
    if jobs:
        slurm.run_command("scancel", *jobs)
    return jobs


def _names_gpus(options: Options) -> bool:
    extra = options.get("additional_parameters", {})
    gres = f"{options.get('gres')} {extra.get('gres')}"
    return bool(
        "gpu" in gres or options.get("gpus_per_task") or any("gpus" in key for key in extra)
    )


def _executor(store: Store, options: Options, workers: int | None) -> submitit.AutoExecutor:
    # -P keeps the working directory, which may be the checkout, off the import path.
    path = shlex.quote(str(snapshot_package(store))) + '"${PYTHONPATH:+:$PYTHONPATH}"'
    executor = submitit.AutoExecutor(
        options["submitit_folder"],
        cluster="slurm",
        slurm_python=f"env PYTHONPATH={path} {shlex.quote(sys.executable)} -P",
        slurm_max_num_timeout=10**6,  # `Job` bounds requeues by their progress instead
    )
    settings = {key: value for key, value in options.items() if key not in _OURS}
    if not settings["gpus_per_node"] or (settings["gpus_per_node"] == 1 and _names_gpus(options)):
        settings["gpus_per_node"] = None
    if not settings["cpus_per_gpu"]:
        settings["cpus_per_task"] = settings["cpus_per_task"] or workers
    generic = {key.name for key in fields(BaseQueueConf)}
    executor.update_parameters(
        **{k if k in generic else f"slurm_{k}": v for k, v in settings.items() if v is not None}
    )
    return executor
