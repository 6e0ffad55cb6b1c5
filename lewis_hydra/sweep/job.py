"""What a cluster job does: train its pack of runs, and save them when SLURM says so."""

import logging
import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from lewis_hydra.errors import UserError
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import latest_claim
from lewis_hydra.store.files import read_json, write_json
from lewis_hydra.store.owners import Owner
from lewis_hydra.sweep.pool import Pool
from lewis_hydra.sweep.signals import catching_stop_signals
from lewis_hydra.sweep.slots import make_slots
from lewis_hydra.sweep.worker import Ended, Stepped

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    outputs: str
    name: str  # of its owner, and of the file that lists its runs

    @property
    def owner(self) -> Owner:
        return Owner(Store(Path(self.outputs)), self.name)

    @property
    def path(self) -> Path:
        return self.owner.store.jobs / f"{self.name}.json"

    def describe(self, folders: list[RunFolder], workers: int | None, idle_limit: int) -> None:
        self.path.parent.mkdir(exist_ok=True)
        runs = [folder.path.name for folder in folders]
        record = {"runs": runs, "workers": workers, "idle_limit": idle_limit, "idle_requeues": 0}
        write_json(self.path, record, durable=False)

    def __call__(self) -> None:
        if unfinished := self.work():
            raise UserError(f"{len(unfinished)} runs did not finish: {', '.join(unfinished)}")

    def checkpoint(self) -> Any:
        """submitit requeues a job that has this method. Our state is in the store already."""
        return submitit.helpers.DelayedSubmission(self)

    def work(self) -> list[str]:
        """Returns the ids of the runs that failed or were cut short."""
        package_log = logging.getLogger("lewis_hydra")
        package_log.addHandler(logging.StreamHandler())
        package_log.setLevel(logging.INFO)
        environment, owner = submitit.JobEnvironment(), self.owner
        if environment.global_rank > 0:
            return []
        on_slurm = environment.cluster == "slurm"
        owner.announce(environment.job_id if on_slurm else None, str(_log_file(environment.paths)))
        record = read_json(self.path)
        if record is None:
            raise UserError(f"{self.path} is missing or damaged")
        folders = [RunFolder(owner.store.runs / name) for name in record["runs"]]
        todo = [folder for folder in folders if folder.result() is None]
        before = _progress(folders)

        slots = make_slots(record["workers"], len(todo), {f.config().device for f in todo})
        with catching_stop_signals() as signals:
            Pool(owner, slots, _log_ending).run(todo, signals)
        claims = {f.run_id: latest_claim(f).record for f in todo if f.result() is None}
        ours = {run: c["state"] for run, c in claims.items() if c.get("owner") == self.name}

        # TERM means cancelled or preempted, and then requeueing is SLURM's decision.
        if (
            signal.SIGUSR2 in signals
            and signal.SIGTERM not in signals
            and "queued" in ours.values()
        ):
            record["idle_requeues"] = (
                0 if _progress(folders) > before else record["idle_requeues"] + 1
            )
            if record["idle_requeues"] > record["idle_limit"]:
                raise UserError("no run advances within the time limit: raise timeout_min")
            write_json(self.path, record)
            # submitit's handler is back in place: it requeues the job and exits.
            os.kill(os.getpid(), signal.SIGUSR2)
        return list(ours)


def _log_file(paths: Any) -> Path:
    return Path(paths.stderr if paths.stderr.exists() else paths.stdout)  # they may be merged


def _progress(folders: list[RunFolder]) -> tuple[int, int]:
    return sum(f.result() is not None for f in folders), sum(f.checkpoint_step() for f in folders)


def _log_ending(folder: RunFolder, event: Stepped | Ended) -> None:
    if isinstance(event, Ended):
        log.info("%s: %s", folder.path.name, "saved" if event.state == "queued" else event.state)
        if event.state == "failed" and folder.traceback_file.exists():
            log.error("%s", folder.traceback_file.read_text())
