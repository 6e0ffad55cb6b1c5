"""Ask SLURM about its jobs, its partitions and its limits."""

import os
import re
import subprocess
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from lewis_hydra.errors import UserError

# A user's defaults for these commands would hide jobs, or change how they are printed.
_USER_DEFAULTS = ("SQUEUE_", "SCANCEL_", "SCONTROL_", "SINFO_", "SACCT_", "SLURM_CLUSTERS")
# Reasons for waiting that say that the job does not fit the site's rules. SLURM may name one only
# in passing, as when it tries the job in one of several partitions.
_MISFITS = re.compile(
    r"NeverSatisfied|BadConstraints|Invalid|NotAllowed|Partition(Config|TimeLimit|NodeLimit)"
    r"|Max\w*Per(Job|Node|Limit)|QOSMin"
)
_ENDED = (
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
)


class QueuedJob(NamedTuple):
    """A line of `squeue`."""

    state: str
    priority: str
    reason: str
    script: str

    @property
    def ended(self) -> bool:
        return self.state in _ENDED

    @property
    def ending(self) -> str:
        """How the job ended, with SLURM's reason where the state alone says little."""
        return f"{self.state}, {self.reason}" if self.state == "FAILED" else self.state

    @property
    def waits(self) -> bool:
        return self.state in ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT")

    @property
    def is_misfit(self) -> bool:
        return self.waits and bool(_MISFITS.search(self.reason))

    def why_waiting(self, ids: str) -> str:
        """Say why the jobs with these ids wait as this one does, and what the user can do."""
        if self.is_misfit:
            return (
                f"SLURM job {ids} waits ({self.reason}). If that lasts, it cannot start: "
                "`lewis-hydra cancel`, then launch with other values for the hydra.launcher keys"
            )
        if self.priority == "0":
            return (
                f"SLURM job {ids} is held ({self.reason}): `scontrol release {ids}` lets it go on"
            )
        return f"SLURM job {ids} waits ({self.reason})"


def array_of(job: str) -> str:
    """Return the id of a job's array, or its own if it is in none."""
    return job.partition("_")[0]


def run_command(command: str, *words: str, cluster: str | None = None) -> str:
    line = [command, *([f"--clusters={cluster}"] if cluster else []), *words]
    env = {name: text for name, text in os.environ.items() if not name.startswith(_USER_DEFAULTS)}
    try:
        done = subprocess.run(
            line, env=env, capture_output=True, errors="replace", timeout=60, check=False
        )
    except FileNotFoundError:
        raise UserError(f"{command} was not found: is this machine part of a cluster?") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{command} gave no answer within a minute") from None
    if done.returncode:
        raise UserError(f"{command} failed: {done.stderr.strip()}")
    return done.stdout


def queued_jobs(users: set[str], cluster: str | None = None) -> dict[str, QueuedJob]:
    """Return the jobs by id, also those that have just ended. A task's id is like 12_3."""
    options = ["--noheader", "--all", "--array", "--states=all", "--format=%i|%T|%Q|%r|%o"]
    listing = run_command("squeue", *options, f"--user={','.join(sorted(users))}", cluster=cluster)
    rows = (line.strip().split("|", 4) for line in listing.splitlines())
    return {row[0]: QueuedJob(*row[1:]) for row in rows if len(row) == 5}


@cache
def accounted_states(arrays: frozenset[str], cluster: str | None) -> dict[str, str]:
    """Return the states of jobs that have ended, by id. It is empty at a site without `sacct`."""
    options = ["--noheader", "--parsable2", "--allocations", "--format=JobID,State"]
    with suppress(UserError):
        listing = run_command("sacct", *options, f"--jobs={','.join(arrays)}", cluster=cluster)
        # Tasks that never started share a line, as in `12_[3-9]|CANCELLED by 1000`.
        return dict(re.findall(r"^(\d+(?:_\d+)?)[^|\n]*\|(\w+)", listing, re.M))
    return {}


def lacks_gpus(partitions: str, cluster: str | None) -> bool:
    """Return whether SLURM says that no node of these partitions has a GPU."""
    options = ["--noheader", f"--partition={partitions}", "--format=gres:%G"]
    with suppress(UserError):
        listing = run_command("sinfo", *options, cluster=cluster)
        return "gres:" in listing and "gpu" not in listing.partition("gres:")[2]
    return False


def is_preempted(job: str) -> bool:
    """Return whether a job is in a preemption's GraceTime, and so what a TERM means."""
    described = run_command("scontrol", "show", "job", job)
    return "JobState=RUNNING" in described and bool(re.search(r"PreemptTime=(?!None)", described))


def max_array_size(cluster: str | None = None) -> int:
    described = run_command("scontrol", "show", "config", cluster=cluster)
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", described, re.M | re.I)
    return max(1, min(map(int, limits), default=1001))
