"""Check the keys under `hydra.launcher`, and turn them into a call of sbatch."""

import logging
import math
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from lewis_hydra.config.keys import build
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.schema import SlurmConfig
from lewis_hydra.store import Store
from lewis_hydra.store.code import copy_package

log = logging.getLogger(__name__)

SlurmKeys = dict[str, Any]  # those of `SlurmConfig`, as `slurm_keys` gives them

# The keys that are not passed on to submitit as parameters.
_OUR_KEYS = "_target_ submitit_folder max_num_timeout runs_per_job max_jobs wait python"
_SBATCH_NAMES = {"name": "job_name", "timeout_min": "time", "tasks_per_node": "ntasks_per_node"}
# Options of sbatch that we must set ourselves, and the key that bears on each.
_RESERVED = {
    "signal": "signal_delay_s",
    "array": "array_parallelism",
    "output": "submitit_folder",
    "error": "submitit_folder",
}
# These variables describe the job or process that launches. In a new job, srun would obey them.
_LAUNCHER_VARIABLES = ("SLURM_", "SLURMD_", "SRUN_", "SUBMITIT_", "CUDA_VISIBLE_", "WANDB_SERVICE")
_SITE_VARIABLES = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_EXPORT_ENV", "SLURM_HINT")
# An SBATCH_ variable beats a line of the script. Most are named after their option, but not these.
_ALWAYS_SET = "TIMELIMIT SIGNAL REQUEUE NO_REQUEUE OUTPUT ERROR OPEN_MODE ARRAY_INX WAIT"
_SBATCH_VARIABLES = {
    "mem": "MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU",
    "gpus": "GPUS GPUS_PER_NODE GPUS_PER_TASK",
}


def slurm_keys(launcher: dict[str, Any], store: Store) -> SlurmKeys | None:
    """Check and complete the keys of `hydra.launcher`. None if the runs train on this machine."""
    target = launcher["_target_"]
    if target.endswith(("BasicLauncher", "LocalLauncher")):
        return None
    if target != SlurmConfig._target_:
        raise UserError("hydra/launcher must be slurm, submitit_slurm, submitit_local or basic")
    if "wait" not in launcher:  # submitit_slurm, whose users expect it to block
        launcher = launcher | {"wait": True, "gpus_per_node": launcher["gpus_per_node"] or 0}
    keys = _with_named_parameters(asdict(build(SlurmConfig, launcher, "hydra.launcher.")))
    for key in ("runs_per_job", "max_jobs", "timeout_min", "signal_delay_s", "array_parallelism"):
        if keys[key] is not None and keys[key] < 1:
            raise UserError(f"hydra.launcher.{key} must be at least 1, not {keys[key]}")
    tasks = (keys["nodes"], keys["tasks_per_node"], keys["additional_parameters"].get("ntasks"))
    if {str(count) for count in tasks if count is not None} != {"1"}:
        raise UserError("a job has one node and one task: workers=N trains several runs in it")
    if 60 * keys["timeout_min"] <= keys["signal_delay_s"]:
        raise UserError(
            f"hydra.launcher.timeout_min={keys['timeout_min']} leaves no time before the "
            f"warning that hydra.launcher.signal_delay_s={keys['signal_delay_s']} asks for"
        )
    if keys["use_srun"] is False and (keys["srun_args"] or keys["teardown"]):
        raise UserError("hydra.launcher.srun_args and teardown cannot go with use_srun=false")
    if re.search(r"[%:\\\n]", str(store.root)):
        raise UserError(f"outputs={store.root}: for SLURM, a path cannot hold %, : or a backslash")
    cluster_of(keys)
    return keys


def _with_named_parameters(keys: SlurmKeys) -> SlurmKeys:
    """Move each entry of `additional_parameters` that has a key of its own to that key."""
    ours, rest = {option: key for key, option in _SBATCH_NAMES.items()}, {}
    for name, value in keys["additional_parameters"].items():
        option = name.replace("-", "_")
        key = ours.get(option, option)
        if option in _RESERVED:
            raise UserError(
                f"hydra.launcher.additional_parameters.{name} is set by the launch: "
                f"use hydra.launcher.{_RESERVED[option]}"
            )
        if key in keys and key not in _OUR_KEYS.split():
            keys[key] = _minutes(str(value)) if option == "time" else value
        else:
            rest[option] = value
    # Under JobRequeue=0, SLURM restarts only the jobs that ask for it.
    requeue = rest.pop("requeue", not rest.pop("no_requeue", False))
    return keys | {"additional_parameters": rest | {"requeue" if requeue else "no_requeue": True}}


def _minutes(time: str) -> int:
    """Count the minutes in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, rounded up as SLURM does."""
    if not (found := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", time)):
        raise UserError(f"hydra.launcher.additional_parameters.time={time} is not a SLURM time")
    parts = list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return 1440 * int(found[1] or 0) + math.ceil(seconds / 60)


def cluster_of(keys: SlurmKeys) -> str | None:
    """Name the cluster that sbatch is told to use. None is the one that this machine is in."""
    extra = keys["additional_parameters"]
    name = extra.get("clusters") or extra.get("cluster")
    name = name or os.environ.get("SBATCH_CLUSTERS") or os.environ.get("SLURM_CLUSTERS")
    if name and (name == "all" or "," in str(name)):
        raise UserError(f"clusters={name}: name one, since job ids are unique only within it")
    return str(name) if name else None


def leaves_gpus_open(keys: SlurmKeys) -> bool:
    """Say whether the keys let the plan choose between one GPU and none."""
    per_gpu = keys["cpus_per_gpu"] or keys["mem_per_gpu"]  # a job without one would get neither
    return keys["gpus_per_node"] is None and not (per_gpu or _names_gpus(keys))


def wants_gpu(keys: SlurmKeys) -> bool:
    return keys["gpus_per_node"] != 0 or _names_gpus(keys)


def for_cpu_runs(keys: SlurmKeys) -> SlurmKeys:
    """Take the usual single GPU out of the keys. Any other request for GPUs stands."""
    if keys["gpus_per_node"] in (None, 1):
        keys = keys | {"gpus_per_node": 0}
    if wants_gpu(keys):
        log.warning("hydra.launcher asks for GPUs, but these runs train on the CPU")
    return keys


def _names_gpus(keys: SlurmKeys) -> bool:
    in_extra = any("gpus" in option for option in keys["additional_parameters"])
    return bool("gpu" in str(keys["gres"]) or keys["gpus_per_task"] or in_extra)


def require_slurm() -> None:
    for command in ("sbatch", "srun"):
        if shutil.which(command) is None:
            raise UserError(f"{command} was not found: hydra/launcher=slurm needs a SLURM cluster")


def submit_array(
    jobs: Sequence[Callable[[], object]], store: Store, keys: SlurmKeys, cpus: int | None
) -> list[tuple[str, str]]:
    """Submit jobs that run a snapshot of this package. Returns each one's id and log file."""
    import submitit

    path = shlex.quote(str(copy_package(store))) + '"${PYTHONPATH:+:$PYTHONPATH}"'
    # -P keeps the working directory, which may be the checkout, off the import path.
    python = f"env PYTHONPATH={path} {keys['python'] or shlex.quote(sys.executable)} -P"
    executor = submitit.SlurmExecutor(
        keys["submitit_folder"],
        python=f"exec {python}" if keys["use_srun"] is False else python,
        max_num_timeout=10**6,  # `Job` bounds requeues by their progress instead
    )
    executor.update_parameters(**(parameters := _parameters(keys, cpus)))
    try:
        with _hiding_variables([*parameters, *parameters["additional_parameters"]]):
            accepted = executor.submit_array(jobs)
    except submitit.core.utils.FailedJobError as error:
        raise UserError(f"sbatch refused: {str(error).strip()}") from None
    merged = keys["stderr_to_stdout"]
    return [(job.job_id, str(job.paths.stdout if merged else job.paths.stderr)) for job in accepted]


def _parameters(keys: SlurmKeys, cpus: int | None) -> dict[str, Any]:
    """Turn the keys into the arguments of submitit's executor."""
    given = {_SBATCH_NAMES.get(k, k): v for k, v in keys.items() if k not in _OUR_KEYS.split()}
    if gigabytes := given.pop("mem_gb"):
        given["mem"] = given["mem"] or f"{gigabytes}GB"
    if given["gpus_per_node"] in (None, 1):
        given["gpus_per_node"] = int(not _names_gpus(keys))
    given["gpus_per_node"] = given["gpus_per_node"] or None
    if not given["cpus_per_gpu"]:
        given["cpus_per_task"] = given["cpus_per_task"] or cpus
    if given["use_srun"] is False:  # there is no job step, so the warning goes to the script
        warning = {"signal": f"B:USR2@{keys['signal_delay_s']}"}
        given["additional_parameters"] = given["additional_parameters"] | warning
    elif count := given["cpus_per_task"]:  # from 22.05 to 23.02, srun does not inherit it
        given["srun_args"] = [f"--cpus-per-task={count}", *(given["srun_args"] or [])]
    return {name: value for name, value in given.items() if value is not None}


@contextmanager
def _hiding_variables(options: list[str]) -> Iterator[None]:
    """Hide the variables that would mislead the new job, or overrule these options of sbatch."""
    suffixes = [_SBATCH_VARIABLES.get(o.partition("_")[0], o.upper()) for o in options]
    overruling = {f"SBATCH_{name}" for name in " ".join([_ALWAYS_SET, *suffixes]).split()}
    hidden = {
        name: os.environ.pop(name)
        for name in list(os.environ)
        if name in overruling
        or (name.startswith(_LAUNCHER_VARIABLES) and not name.startswith(_SITE_VARIABLES))
    }
    try:
        yield
    finally:
        os.environ.update(hidden)
