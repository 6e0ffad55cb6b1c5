"""Record who holds runs, a launch on one machine or a SLURM job, and tell if it is alive."""

import getpass
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import which
from typing import ClassVar, NamedTuple

from msgspec import Struct

from lewis_hydra.errors import UserError
from lewis_hydra.store import slurm
from lewis_hydra.store.files import Json, read_record, token, write_json
from lewis_hydra.store.root import Store
from lewis_hydra.store.slurm import QueuedJob

HEARTBEAT_SECONDS = 30
SILENT_FOR_DEAD_SECONDS = 300
SQUEUE_EVERY_SECONDS = 30


class Process(Struct):
    """What `this_process` records."""

    host: str
    pid: int
    started: float


class _OwnerFile(Struct):
    process: Process
    user: str
    store: str
    slurm_job: str | None
    log: str | None
    cluster: str | None = None


def this_process() -> Json:
    return {"host": os.uname().nodename, "pid": os.getpid(), "started": _started(os.getpid())}


def process_alive(process: Json) -> bool | None:
    """Return whether a process is alive, or None if it is on another machine."""
    import psutil

    if process["host"] != os.uname().nodename:
        return None
    try:
        zombie = psutil.Process(process["pid"]).status() == psutil.STATUS_ZOMBIE
        return not zombie and bool(abs(_started(process["pid"]) - process["started"]) < 2)
    except (psutil.Error, ValueError):
        return False


def _started(pid: int) -> float:
    """Return when a process started, which tells it from a later one with the same pid."""
    import psutil

    # This must not move when the clock is set. On Linux that takes the time since the boot, and on
    # macOS the date.
    return float(psutil.Process(pid).create_time() - (psutil.boot_time() if psutil.LINUX else 0))


@dataclass(frozen=True)
class Owner:
    """A launch or a SLURM job that holds runs. It has a file in `owners/` while it lives."""

    store: Store
    name: str
    cluster: str | None = None  # of its job, unless that is the one that it was submitted from

    @classmethod
    def new(cls, store: Store, cluster: str | None = None) -> "Owner":
        owner = cls(store, f"{time.strftime('%Y%m%d-%H%M%S')}-{token()}", cluster)
        owner.announce()
        return owner

    @property
    def path(self) -> Path:
        return self.store.owners / f"{self.name}.json"

    def announce(self, slurm_job: str | None = None, log: str | None = None) -> None:
        """Write the owner's file, which names a SLURM job, or else stands for this process."""
        record = {
            "process": this_process(),
            "user": getpass.getuser(),
            "store": str(self.store.root),
            "slurm_job": slurm_job,
            "log": log,
            "cluster": self.cluster,
        }
        write_json(self.path, record, durable=False)

    def stop_heartbeat(self) -> None:
        """Count as dead at once where SLURM cannot be asked. The file stays, to name the log."""
        with suppress(OSError):
            os.utime(self.path, (0, 0))

    def retire(self) -> None:
        self.path.unlink(missing_ok=True)


def owner_records(store: Store) -> dict[str, Json | None]:
    """Read each owner's file, by its name. A damaged one gives None."""
    return {path.stem: read_record(path, _OwnerFile) for path in store.owners.glob("*.json")}


@contextmanager
def heartbeat(owner: Owner) -> Iterator[None]:
    """Show machines that cannot see this process that it lives."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(owner.path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def holding(store: Store) -> Iterator[Owner]:
    """Yield a live owner, for as long as this process trains or moves runs."""
    owner = Owner.new(store)
    try:
        with heartbeat(owner):
            yield owner
    finally:
        owner.retire()


class _Answer(NamedTuple):
    at: float
    about: set[str]  # the jobs that were known to exist when SLURM was asked
    queue: dict[str, QueuedJob] | None  # None if it did not answer


class LiveOwners:
    """Tells which owners are alive at one moment. It asks SLURM once, and only if it must.

    A loop that waits is `patient`: it makes do with SLURM's last answer for a while.
    """

    _answers: ClassVar[dict[tuple[Store, str | None], _Answer]] = {}

    def __init__(self, store: Store, *, patient: bool = False) -> None:
        self.store = store
        self._records: dict[str, Json | None] = {}
        self.jobs: dict[str, QueuedJob] = {}  # those that `alive` has met
        self._not_before = time.monotonic() - (SQUEUE_EVERY_SECONDS if patient else 0)

    def record(self, name: str) -> Json | None:
        if name not in self._records:
            self._records = owner_records(self.store) | self._records
        return self._records.setdefault(name, None)

    def alive(self, name: str) -> bool:
        record = self.record(name)
        if record is None:
            return False
        job = record["slurm_job"]
        if job and which("squeue"):
            queue = self._queue(job, record.get("cluster"))
            if queue is None:
                return True  # SLURM did not answer, so its runs are left alone
            if job in queue:
                self.jobs[job] = queue[job]
                return not queue[job].ended
            # It ended long ago, unless it belongs to another cluster that shares the store.
            return record["process"]["host"] != os.uname().nodename and self._beats(name)
        alive = process_alive(record["process"])
        return self._beats(name) if alive is None else alive

    def _beats(self, name: str) -> bool:
        try:
            silence = time.time() - Owner(self.store, name).path.stat().st_mtime
        except FileNotFoundError:
            return False
        return silence < SILENT_FOR_DEAD_SECONDS

    def why_waiting(self) -> list[str]:
        """Return a line for each of SLURM's reasons why some of the `jobs` have not started."""
        alike: dict[str, list[str]] = {}
        for name, job in self.jobs.items():
            if job.waits and job.reason != "None":
                alike.setdefault(job.reason, []).append(name)
        return [
            self.jobs[names[0]].why_waiting(",".join(sorted(set(map(slurm.array_of, names)))))
            for names in alike.values()
        ]

    def endings(self, names: list[str]) -> list[str | None]:
        """Return how the SLURM job of each of these owners ended, or None if SLURM does not say."""
        records = [self.record(name) or {} for name in names]
        arrays = frozenset(slurm.array_of(record["slurm_job"]) for record in records)
        endings: list[str | None] = []
        for name, record in zip(names, records, strict=True):
            job = record["slurm_job"]
            if self.alive(name):  # it has been requeued meanwhile
                endings.append(None)
            elif job in self.jobs:
                endings.append(self.jobs[job].ending)
            else:
                states = slurm.accounted_states(arrays, record.get("cluster"))
                endings.append(states.get(job) or states.get(slurm.array_of(job)))
        return endings

    def _queue(self, job: str, cluster: str | None) -> dict[str, QueuedJob] | None:
        answer = self._answers.get((self.store, cluster))
        if not answer or answer.at < self._not_before or job not in answer.about:
            records = [r for r in self._records.values() if r and r.get("cluster") == cluster]
            queue = None
            with suppress(UserError):
                queue = slurm.queued_jobs({r["user"] for r in records}, cluster)
            answer = _Answer(time.monotonic(), {r["slurm_job"] for r in records}, queue)
            self._answers[self.store, cluster] = answer
        return answer.queue
