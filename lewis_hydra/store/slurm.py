"""Ask SLURM about its jobs and its limits. Nothing here needs `sacct`."""

import os
import re
import subprocess
from typing import NamedTuple

from lewis_hydra.errors import UserError

# A user's defaults for these commands would hide jobs, or change how they are printed.
_USER_DEFAULTS = ("SQUEUE_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS")
# Reasons for waiting that no amount of waiting removes.
_HOPELESS = re.compile(
    r"NeverSatisfied|BadConstraints|Invalid|NotAllowed|Partition(Config|TimeLimit)|Max\w*PerJob"
)


class QueuedJob(NamedTuple):
    """A line of `squeue`."""

    state: str
    priority: str
    reason: str
    script: str

    @property
    def held(self) -> bool:
        return self.priority == "0" and self.state in ("PENDING", "REQUEUE_HOLD", "SPECIAL_EXIT")

    @property
    def hopeless(self) -> bool:
        return self.state == "PENDING" and bool(_HOPELESS.search(self.reason))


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
    """Return the pending and running jobs, by id. An array's tasks have ids like 12_3."""
    options = ["--noheader", "--all", "--array", "--format=%i|%T|%Q|%r|%o"]
    listing = run_command("squeue", *options, f"--user={','.join(sorted(users))}", cluster=cluster)
    rows = (line.strip().split("|", 4) for line in listing.splitlines())
    return {row[0]: QueuedJob(*row[1:]) for row in rows if len(row) == 5}


def is_preempted(job: str) -> bool:
    """Return whether a job is in a preemption's GraceTime, and so what a TERM means."""
    described = run_command("scontrol", "show", "job", job)
    return "JobState=RUNNING" in described and bool(re.search(r"PreemptTime=(?!None)", described))


def max_array_size(cluster: str | None = None) -> int:
    described = run_command("scontrol", "show", "config", cluster=cluster)
    limits = re.findall(r"(?:^MaxArraySize\s*=\s*|max_array_tasks=)(\d+)", described, re.M | re.I)
    return max(1, min(map(int, limits), default=1001))
