"""Run the checks in a SLURM job, submitted as a sweep's jobs are."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lewis_hydra.doctor import FAILED, OK, WARNING, Check
from lewis_hydra.doctor.checks import Doctor, check_files
from lewis_hydra.errors import UserError
from lewis_hydra.launching.slurm import sbatch
from lewis_hydra.launching.slurm.request import JobRequest
from lewis_hydra.store import slurm
from lewis_hydra.store.failures import describe_log
from lewis_hydra.store.files import read_json, write_json
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.streams import say, warnings_to
from lewis_hydra.tables import printable

POLL_SECONDS = 1
_CHECK_KEYS = "Check the hydra.launcher keys against `sinfo`"
_MISFIT_SECONDS = 120  # two of SLURM's scheduling rounds, at their usual pace


@dataclass(frozen=True)
class CheckJob:
    """What the job runs. It writes each check to the file `report` as it goes."""

    doctor: Doctor
    asked_for_gpu: bool
    report: Path

    def __call__(self) -> None:
        checks = [_check_requeue()]
        # These would otherwise be seen only in the job's log.
        with warnings_to(lambda text: checks.append(Check(WARNING, "training", text))):
            for check in self.doctor.check_machine(asked_for_gpu=self.asked_for_gpu):
                checks.append(check)
                write_json(self.report, {"checks": checks, "complete": False})
        write_json(self.report, {"checks": checks, "complete": True})


def check_on_slurm(doctor: Doctor, request: JobRequest) -> Iterator[Check]:
    """Submit a job that checks its node, and yield its checks as they come."""
    store = doctor.store
    if failed := [check for check in check_files(store) if check.verdict == FAILED]:
        yield from failed
        return
    store.prepare()
    store.jobs.mkdir(exist_ok=True)
    owner = Owner.new(store, request.cluster)
    check_job = CheckJob(doctor, request.wants_gpu, store.jobs / f"doctor-{owner.name}.json")
    job = None  # its id, for as long as it is to be cancelled if we stop
    try:
        sbatch.require_slurm()
        ((job, log_file),) = sbatch.submit_array([check_job], store, request)
        owner.announce(job, log_file)
        say(f"waiting for SLURM job {job} (Ctrl-C cancels it)")
        yield from _follow(check_job.report, owner, log_file)
        job = None
    except UserError as error:
        advice = "" if job else f". {_CHECK_KEYS}"
        yield Check(FAILED, "SLURM", f"{error}{advice}")
    finally:
        if job:
            with suppress(UserError):
                slurm.run_command("scancel", job, cluster=request.cluster)
        owner.retire()
        check_job.report.unlink(missing_ok=True)


def _follow(report: Path, owner: Owner, log_file: str) -> Iterator[Check]:
    shown = 0
    started = fitted_at = time.monotonic()
    say_once = cache(say)
    while True:
        # Wrong keys show at once. After that, SLURM is asked as seldom as by any other wait.
        live_owners = LiveOwners(owner.store, patient=time.monotonic() - started > 5)
        alive = live_owners.alive(owner.name)
        os.listdir(report.parent)  # makes NFS look again
        record = read_json(report) or {"checks": [], "complete": False}
        yield from map(Check._make, record["checks"][shown:])
        shown = len(record["checks"])
        if record["complete"]:
            return
        if not alive:
            (ending,) = live_owners.endings([owner.name])
            raise UserError(
                f"the job ended early{f' ({ending})' if ending else ''}. Check "
                "hydra.launcher.setup, its memory, and that the nodes can run this Python.\n"
                + "\n".join(map(printable, describe_log(log_file)))
            )
        for line in live_owners.why_waiting():
            say_once(line)
        misfits = [job.reason for job in live_owners.jobs.values() if job.is_misfit]
        if not misfits:
            fitted_at = time.monotonic()
        elif time.monotonic() - fitted_at > _MISFIT_SECONDS:
            raise UserError(f"the job can never start ({misfits[0]}). {_CHECK_KEYS}")
        time.sleep(POLL_SECONDS)


def _check_requeue() -> Check:
    job = os.environ["SLURM_JOB_ID"]
    where = f"job {job} runs on {os.uname().nodename}"
    try:
        if "Requeue=1" in slurm.run_command("scontrol", "show", "job", job):
            return Check(OK, "SLURM", f"{where}, and can requeue itself")
        problem = "SLURM will not requeue it"
    except UserError as error:
        problem = str(error)
    advice = "After a time limit or a preemption, launch again to continue"
    return Check(WARNING, "SLURM", f"{where}, but {problem}. {advice}")
