"""Who holds runs, a launch on one machine or a SLURM job, and whether it is still alive."""

import getpass
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lewis_hydra.errors import UserError
from lewis_hydra.store import slurm
from lewis_hydra.store.files import Json, read_json, write_json
from lewis_hydra.store.root import Store

HEARTBEAT_SECONDS = 30
SILENT_FOR_DEAD_SECONDS = 300


def this_process() -> Json:
    return {"host": socket.gethostname(), "pid": os.getpid(), "started": _started(os.getpid())}


def process_alive(process: Json) -> bool | None:
    """None when the process is on another machine."""
    if process["host"] != socket.gethostname():
        return None
    try:
        zombie = psutil.Process(process["pid"]).status() == psutil.STATUS_ZOMBIE
        return not zombie and bool(abs(_started(process["pid"]) - process["started"]) < 2)
    except psutil.Error:
        return False


def _started(pid: int) -> float:
    """Tells a process from a later one with the same pid, whatever is done to the clock."""
    return float(psutil.Process(pid).create_time() - psutil.boot_time())


@dataclass(frozen=True)
class Owner:
    store: Store
    name: str

    @classmethod
    def new(cls, store: Store) -> "Owner":
        owner = cls(store, f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}")
        owner.announce()
        return owner

    @property
    def path(self) -> Path:
        return self.store.owners / f"{self.name}.json"

    def announce(self, slurm_job: str | None = None, log: str | None = None) -> None:
        """Stand for a SLURM job, or else for this process."""
        record = {
            "process": this_process(),
            "user": getpass.getuser(),
            "store": str(self.store.root),
        }
        write_json(self.path, record | {"slurm_job": slurm_job, "log": log}, durable=False)

    def retire(self) -> None:
        self.path.unlink(missing_ok=True)


@contextmanager
def heartbeat(*owners: Owner) -> Iterator[None]:
    """Show machines that cannot see this process that it lives."""
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            for owner in owners:
                with suppress(OSError):
                    os.utime(owner.path)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


class Census:
    """Which owners are alive at one moment. Asks SLURM once, and only if it must."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._records: dict[str, Json | None] = {}
        self._jobs: dict[str, str] | None = None
        self._asked = False

    def record(self, name: str) -> Json | None:
        if name not in self._records:
            # Reading every owner before asking SLURM means that no job is newer than the answer.
            known = {path.stem: read_json(path) for path in self.store.owners.glob("*.json")}
            if fresh := known.keys() - self._records.keys():
                self._records |= {name: known[name] for name in fresh}
                self._asked = False
        return self._records.setdefault(name, None)

    def alive(self, name: str) -> bool:
        record = self.record(name)
        if record is None:
            return False
        if record["slurm_job"] and shutil.which("squeue"):
            jobs = self._slurm_jobs()
            return jobs is None or record["slurm_job"] in jobs  # in doubt, leave its runs alone
        alive = process_alive(record["process"])
        if alive is not None:
            return alive
        try:
            silence = time.time() - Owner(self.store, name).path.stat().st_mtime
        except FileNotFoundError:
            return False
        return silence < SILENT_FOR_DEAD_SECONDS

    def _slurm_jobs(self) -> dict[str, str] | None:
        if not self._asked:
            self._asked, self._jobs = True, None
            with suppress(UserError):
                self._jobs = slurm.queued_jobs({r["user"] for r in self._records.values() if r})
        return self._jobs
