"""Check the keys under `hydra.launcher`, and turn them into what each job asks SLURM for."""

import logging
import math
import os
import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

from lewis_hydra.config.keys import build
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.schema import SlurmConfig
from lewis_hydra.store import Store, slurm
from lewis_hydra.tables import printable

log = logging.getLogger(__name__)

Options = dict[str, Any]  # of sbatch, with underscores in their names

# The keys that submitit takes as they are. It writes the rest of the script from them.
SCRIPT_KEYS = (
    "setup",
    "teardown",
    "signal_delay_s",
    "array_parallelism",
    "stderr_to_stdout",
)
# Every other key is an option of sbatch.
_NOT_OPTIONS = (
    *SCRIPT_KEYS,
    "_target_",
    "submitit_folder",
    "max_num_timeout",
    "runs_per_job",
    "max_jobs",
    "wait",
    "python",
    "use_srun",
    "srun_args",
    "mem_gb",
    "additional_parameters",
)
_SBATCH_NAMES = {"name": "job_name", "timeout_min": "time", "tasks_per_node": "ntasks_per_node"}
# Options of sbatch that we must set ourselves, and the key that bears on each.
_RESERVED = {
    "signal": "signal_delay_s",
    "array": "array_parallelism",
    "output": "submitit_folder",
    "error": "submitit_folder",
}
_ALWAYS_ALIKE = ("job_name", "nodes", "ntasks_per_node", "requeue")  # so the plan leaves them out
_COUNTS = ("cpus_per_task", "cpus_per_gpu", "gpus_per_node", "gpus_per_task")
_MEMORY = ("mem", "mem_per_cpu", "mem_per_gpu")
_BYTES = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


@dataclass(frozen=True)
class JobRequest:
    """What each job of a launch asks SLURM for."""

    keys: SlurmConfig
    options: Options
    workers: int | None
    gpus_left_open: bool  # whether no key says if a job gets a GPU. If so, it asks for one

    @property
    def cluster(self) -> str | None:
        """The cluster that sbatch is told to use. None is the one that this machine is in."""
        name = self.options.get("clusters") or self.options.get("cluster")
        return str(name) if name else os.getenv("SBATCH_CLUSTERS") or os.getenv("SLURM_CLUSTERS")

    @property
    def partition(self) -> str | None:
        return self.options.get("partition") or os.getenv("SBATCH_PARTITION")

    @property
    def wants_gpu(self) -> bool:
        return _names_gpus(self.options)

    @property
    def memory_bytes(self) -> int | None:
        """The memory that a job asks for. None if the site decides, or if it gets all there is."""
        options = self.options
        named = options.get("gpus_per_node") or options.get("gpus_per_task", 0)
        gpus = int(str(named).rpartition(":")[2])  # as in a100:2
        cpus = int(options.get("cpus_per_task") or gpus * int(options.get("cpus_per_gpu", 0)) or 1)
        for option, count in zip(_MEMORY, (1, cpus, gpus), strict=True):
            if option in options:
                return count * _bytes(option, options[option]) or None
        return None

    def describe(self) -> str:
        """Return the options of sbatch, as they stand in a job's script."""
        words = []
        for name, value in sorted(self.options.items()):
            flag = f"--{name.replace('_', '-')}"
            if name not in _ALWAYS_ALIKE:
                words.append(flag if value is True else f"{flag}={shlex.quote(str(value))}")
        return " ".join(words)

    def for_cpu_runs(self) -> "JobRequest":
        """Return the request without the usual single GPU. Any other request for GPUs stands."""
        options = {k: v for k, v in self.options.items() if (k, v) != ("gpus_per_node", 1)}
        if _names_gpus(options):
            log.warning("hydra.launcher asks for GPUs, but these runs train on the CPU")
        return replace(self, options=options)


def job_request(launcher: dict[str, Any], workers: int | None, store: Store) -> JobRequest | None:
    """Check and complete the keys of `hydra.launcher`. None if the runs train on this machine."""
    target = launcher["_target_"]
    if target.endswith(("BasicLauncher", "LocalLauncher")):
        return None
    if target != SlurmConfig._target_:
        raise UserError("hydra/launcher must be slurm, submitit_slurm, submitit_local or basic")
    if "wait" not in launcher:  # submitit_slurm, whose users expect it to block
        launcher = launcher | {"wait": True, "gpus_per_node": launcher["gpus_per_node"] or 0}
    keys = build(SlurmConfig, launcher, "hydra.launcher.")
    options = _options(keys)
    if workers and "cpus_per_gpu" not in options:
        options.setdefault("cpus_per_task", workers)

    gpus = options.pop("gpus_per_node", None)
    per_gpu = options.keys() & {"cpus_per_gpu", "mem_per_gpu"}  # a job without one gets neither
    left_open = gpus is None and not (per_gpu or _names_gpus(options))
    if gpus in (None, 1):
        gpus = int(not _names_gpus(options))
    if gpus:
        options["gpus_per_node"] = gpus
    request = JobRequest(keys, options, workers, left_open)
    _check(request, store)
    if left_open and request.partition and slurm.lacks_gpus(request.partition, request.cluster):
        return replace(request.for_cpu_runs(), gpus_left_open=False)
    return request


def _options(keys: SlurmConfig) -> Options:
    """Collect the options of sbatch. An entry of `additional_parameters` beats a named key."""
    options = {_SBATCH_NAMES.get(k, k): v for k, v in vars(keys).items() if k not in _NOT_OPTIONS}
    if keys.mem_gb and not keys.mem:
        options["mem"] = f"{keys.mem_gb}GB"
    for name, value in keys.additional_parameters.items():
        if name in _RESERVED:
            raise UserError(
                f"hydra.launcher.additional_parameters.{name} is set by the launch: "
                f"use hydra.launcher.{_RESERVED[name]}"
            )
        options[name.replace("-", "_")] = value
    options["time"] = _minutes(str(options["time"]))
    # Under JobRequeue=0, SLURM restarts only the jobs that ask for it.
    options.setdefault("requeue", not options.get("no_requeue"))
    options["no_requeue"] = not options["requeue"]
    return {k: v for k, v in options.items() if v is not None and v is not False}


def _minutes(time: str) -> int:
    """Count the minutes in M, M:S, H:M:S, D-H, D-H:M or D-H:M:S, rounded up as SLURM does."""
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", time)
    if not found:
        raise UserError(f"hydra.launcher's time limit, {time}, is not a SLURM time")
    parts = list(map(int, found[2].split(":")))
    units = (3600, 60, 1) if found[1] or len(parts) == 3 else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    return 1440 * int(found[1] or 0) + math.ceil(seconds / 60)


def _bytes(option: str, size: object) -> int:
    found = re.fullmatch(r"(\d+)(?:([KMGT])B?)?", str(size).upper())
    if not found:
        raise UserError(f"hydra.launcher asks for {option}={size}: a size is like 500M or 8G")
    return int(found[1]) * _BYTES[found[2] or "M"]


def _names_gpus(options: Options) -> bool:
    """Return whether the options ask for GPUs, or for a share of one."""
    resources = f"{options.get('gres', os.getenv('SBATCH_GRES'))} {options.get('tres_per_task')}"
    return bool(re.search(r"gpu|\b(shard|mps)\b", resources)) or any("gpus" in o for o in options)


def _check(request: JobRequest, store: Store) -> None:
    keys = request.keys
    for key in ("runs_per_job", "max_jobs", "signal_delay_s", "array_parallelism"):
        value = getattr(keys, key)
        if value is not None and value < 1:
            raise UserError(f"hydra.launcher.{key} must be at least 1, not {value}")
    texts = request.options | {key: getattr(keys, key) for key in ("python", "submitit_folder")}
    for name, value in texts.items():
        setting = f"{name}={value}"
        if printable(setting) != setting:  # the rest would become a line of the job's script
            raise UserError(f"hydra.launcher's {setting!r} must be one line")
        count = re.sub(r"^[\w.-]+:", "", str(value)) if "gpus" in name else str(value)
        if name in _COUNTS and not (count.isdecimal() and int(count)):
            raise UserError(f"hydra.launcher.{name} must be at least 1, not {value}")
        if name in _MEMORY:
            _bytes(name, value)
    if {str(request.options.get(o, 1)) for o in ("nodes", "ntasks_per_node", "ntasks")} != {"1"}:
        raise UserError("a job has one node and one task: workers=N trains several runs in it")
    if 60 * request.options["time"] <= keys.signal_delay_s:
        raise UserError(
            f"hydra.launcher.timeout_min={request.options['time']} leaves no time before the "
            f"warning that hydra.launcher.signal_delay_s={keys.signal_delay_s} asks for"
        )
    if keys.use_srun is False and (keys.srun_args or keys.teardown):
        raise UserError("hydra.launcher.srun_args and teardown cannot go with use_srun=false")
    if re.search(r"[%:\\\n]", str(store.root)):
        raise UserError(f"outputs={store.root}: for SLURM, a path cannot hold %, : or a backslash")
    if re.search("^all$|,", str(request.cluster)):
        raise UserError(f"clusters={request.cluster}: name one, as job ids are unique only in it")
