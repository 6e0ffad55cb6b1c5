"""Ask SLURM who is alive. Nothing here needs `sacct`."""

import subprocess

from lewis_hydra.errors import UserError


def run_command(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    except FileNotFoundError:
        raise UserError(f"{command[0]} was not found: is this machine part of a cluster?") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{command[0]} gave no answer within a minute") from None
    if done.returncode:
        raise UserError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def queued_jobs(users: set[str]) -> dict[str, str]:
    """The script of each pending or running job, by id. An array's tasks have ids like 12_3."""
    options = ["--noheader", "--all", "--array", "--format=%i|%o"]
    listing = run_command("squeue", *options, f"--user={','.join(sorted(users))}")
    return dict(line.strip().split("|", 1) for line in listing.splitlines() if "|" in line)
