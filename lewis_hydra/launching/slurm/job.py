"""Train a job's runs on its node, and save them when SLURM stops the job."""

import logging
import os
import signal
from contextlib import suppress
from dataclasses import dataclass

import submitit

from lewis_hydra.errors import UserError
from lewis_hydra.launching.pool import Ended, Pool, Stepped, catching_stop_signals
from lewis_hydra.launching.slots import bound_cores, slots_for
from lewis_hydra.store import RunFolder, slurm
from lewis_hydra.store.folder import readable_configs
from lewis_hydra.store.owners import Owner, heartbeat
from lewis_hydra.tables import plural

log = logging.getLogger(__name__)


@dataclass
class Job:
    """What submitit calls on a node. It trains the job's runs in a pool of workers."""

    owner: Owner
    folders: list[RunFolder]
    workers: int | None
    most_stalled_requeues: int
    stalled_requeues: int = 0  # the time limits in a row within which no run advanced

    def __call__(self) -> None:
        package_log = logging.getLogger("lewis_hydra")
        package_log.addHandler(logging.StreamHandler())
        package_log.setLevel(logging.INFO)
        job = submitit.JobEnvironment()
        log_file = job.paths.stderr if job.paths.stderr.exists() else job.paths.stdout
        self.owner.announce(job.job_id, str(log_file))
        todo = [folder for folder in self.folders if folder.result() is None]
        before = self._progress()

        workers = self.workers and min(self.workers, bound_cores())
        slots = slots_for(workers, readable_configs(todo))  # a damaged config fails only its run
        with heartbeat(self.owner), catching_stop_signals() as signals:
            states = Pool(self.owner, slots, _log_ending).run(todo, signals)
            cut_short = signals and {"queued", "interrupted"} & set(states.values())
            advanced = self._progress() > before
            again = cut_short and self._should_requeue(job.job_id, signals, advanced)
        if again:  # submitit's handler is back in place: it requeues the job and exits
            os.kill(os.getpid(), signal.SIGUSR2)
        self.owner.stop_heartbeat()
        unfinished = [f.run_id for f, state in states.items() if state not in ("done", "taken")]
        if unfinished:
            raise UserError(
                f"{plural(len(unfinished), 'run')} did not finish: {', '.join(unfinished)}"
            )

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """Let submitit requeue this job, with its fields as they are now."""
        return submitit.helpers.DelayedSubmission(self)

    def _should_requeue(self, job: str, signals: list[int], advanced: bool) -> bool:
        # Before 24.05, SLURM takes a job that exits within a preemption's GraceTime for finished.
        with suppress(UserError):
            if slurm.is_preempted(job):
                return True
        # Any other TERM means that SLURM has cancelled the job, or requeued it already.
        if signal.SIGUSR2 not in signals or signal.SIGTERM in signals:
            return False
        self.stalled_requeues = 0 if advanced else self.stalled_requeues + 1
        if self.stalled_requeues > self.most_stalled_requeues:
            raise UserError("no run advances within the time limit: raise timeout_min")
        return True

    def _progress(self) -> tuple[int, int]:
        finished = sum(folder.result() is not None for folder in self.folders)
        return finished, sum(folder.checkpoint_step() for folder in self.folders)


def _log_ending(folder: RunFolder, event: Stepped | Ended) -> None:
    if isinstance(event, Ended):
        log.info("%s: %s", folder.path.name, "saved" if event.state == "queued" else event.state)
        if event.state == "failed":
            with suppress(OSError):
                log.error("%s", folder.traceback_file.read_text("utf-8", errors="replace"))
