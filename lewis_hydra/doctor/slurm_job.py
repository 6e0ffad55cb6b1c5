"""Run the checks in a SLURM job, submitted as a sweep's jobs are."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lewis_hydra.doctor import FAILED, OK, WARNING, Check
from lewis_hydra.doctor.checks import Doctor, check_files
from lewis_hydra.errors import UserError
from lewis_hydra.launching.slurm import sbatch
from lewis_hydra.launching.slurm.request import JobRequest
from lewis_hydra.store import slurm
from lewis_hydra.store.files import read_bytes, read_json, write_json
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.streams import say, warnings_to

log = logging.getLogger(__name__)

POLL_SECONDS = 1
_CHECK_KEYS = "Check the hydra.launcher keys against `sinfo`"
_LOG_LINES = 5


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
        yield from _follow(check_job.report, owner, Path(log_file))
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


def _follow(report: Path, owner: Owner, log_file: Path) -> Iterator[Check]:
    shown = 0
    started = time.monotonic()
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
        for job in live_owners.jobs.values():
            if job.hopeless:
                raise UserError(f"the job can never start ({job.reason}). {_CHECK_KEYS}")
        for line in live_owners.obstacles():
            log.warning("%s", line)
        if not alive:
            raise UserError(_why_unfinished(log_file))
        time.sleep(POLL_SECONDS)


def _why_unfinished(log_file: Path) -> str:
    if (content := read_bytes(log_file)) is None:
        return (
            "the job ended without writing its log. Unless it was cancelled, the nodes cannot "
            f"reach {log_file.parent}: put the store on a file system that they share"
        )
    lines = content.decode(errors="replace").strip().splitlines()[-_LOG_LINES:]
    return (
        "the job ended early. Check hydra.launcher.setup, its memory, and that the nodes can run "
        f"this Python. {log_file} ends with:\n" + "\n".join(lines)
    )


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
