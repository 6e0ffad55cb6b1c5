"""Tell a run's state, and keep two workers from training the same run.

Claims are numbered files, and the highest counts. To take a run, one creates the next number, which
only one taker can do. Nothing is deleted, so there is no moment without a holder.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from lewis_hydra.store.files import (
    DamagedError,
    Json,
    create_json,
    read_json,
    read_record,
    token,
    write_json,
)
from lewis_hydra.store.folder import CHECKPOINT, RunFolder
from lewis_hydra.store.owners import LiveOwners, Owner, Process, process_alive, this_process

log = logging.getLogger(__name__)

LIVE = ("queued", "running")
UNFINISHED = ("unstarted", "interrupted", "failed")  # the next launch trains these
STATES = (*LIVE, "unstarted", "interrupted", "done", "failed", "skipped")
HIDDEN_SECONDS = 90  # NFS may go on denying for a minute that a new file exists


class _ClaimFile(Struct):
    state: Literal["queued", "running", "interrupted", "done", "failed", "skipped"]
    owner: str | None = None
    process: Process | None = None
    reason: str | None = None
    step: int | None = None

    def __post_init__(self) -> None:
        worked = self.owner and self.process
        needed = {"queued": self.owner, "running": worked, "done": worked, "skipped": self.reason}
        if not needed.get(self.state, True):
            raise ValueError("it lacks what its state needs")


class ClaimLostError(Exception):
    """Another worker took the run, having found this one silent for too long."""


class RunDeletedError(ClaimLostError):
    """The claim is gone. Whatever is at the run's path now is another launch's."""


@dataclass
class Claim:
    """One numbered record of who holds, or held, a run."""

    folder: RunFolder
    number: int
    record: Json

    @property
    def path(self) -> Path:
        return _file(self.folder, self.number)

    def update(self, **changes: Any) -> None:
        """Change the record, and write it unless the run's folder was deleted."""
        self.record |= changes
        if self._is_ours():
            write_json(self.path, self.record, durable=False)

    def check_held(self) -> None:
        """Raise if the run was deleted, or if another worker has taken it."""
        if not self._is_ours():
            raise RunDeletedError(f"{self.path} was deleted while its run was training")
        if _file(self.folder, self.number + 1).exists():
            raise ClaimLostError

    def _is_ours(self) -> bool:
        """Tell by the token, since a folder that is made anew numbers its claims from 1 again."""
        if (stored := read_json(self.path)) is None:
            return self.path.exists()
        return stored.get("token") == self.record.get("token")

    def state(self, live_owners: LiveOwners) -> str:
        """Return the recorded state, or `interrupted` or `unstarted` if its holder has died.

        It is never `done`, which only a result can show.
        """
        if not self.record:
            return self._state_without_holder()
        state: str = self.record["state"]
        if state == "done":
            return self._state_without_result(live_owners)
        if state not in LIVE:
            return state
        alive = process_alive(self.record["process"]) if state == "running" else None
        if alive is None:
            alive = live_owners.alive(self.record["owner"])
        return state if alive else self._state_without_holder()

    def _state_without_holder(self) -> str:
        traces = (CHECKPOINT, "history.jsonl", "result.json")
        started = "process" in self.record or any((self.folder.path / t).exists() for t in traces)
        return "interrupted" if started else "unstarted"

    def _state_without_result(self, live_owners: LiveOwners) -> str:
        """Return the state of a run that was recorded as done, but whose result was not found."""
        if (result := self.folder.path / "result.json").exists():
            return "interrupted"  # if the caller found none, it is damaged or has just come
        in_a_job = (live_owners.record(self.record["owner"]) or {}).get("slurm_job")
        if in_a_job or process_alive(self.record["process"]) is None:
            with suppress(FileNotFoundError):
                if abs(time.time() - self.path.stat().st_mtime) < HIDDEN_SECONDS:
                    return "running"
        log.warning("%s", DamagedError(result, "is missing"))
        return "interrupted"


def latest_claim(folder: RunFolder) -> Claim:
    """Return the claim that counts, or number 0 if there has been none.

    Its record is empty then, or if it is damaged.
    """
    stems = (path.stem for path in folder.path.glob("claims/*.json"))
    number = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    record = read_record(_file(folder, number), _ClaimFile) or {}
    if record.get("state") == "done":  # nobody asks for the reason while the result is there
        record["reason"] = "its result.json is missing or damaged"
    return Claim(folder, number, record)


def run_state(folder: RunFolder, live_owners: LiveOwners) -> str:
    """Return which of `STATES` a run is in."""
    if folder.result() is not None:
        return "done"
    state = latest_claim(folder).state(live_owners)
    # It may have finished, and its worker gone, since the first look.
    return "done" if state in UNFINISHED and folder.result() is not None else state


def had_finished(folder: RunFolder) -> bool:
    """Tell a run that has lost its result from one that never had any."""
    done = latest_claim(folder).record.get("state") == "done"
    return done or (folder.path / "result.json").exists()


def being_created(folder: RunFolder, live_owners: LiveOwners) -> bool:
    """Return whether a run lacks its config only because a launch is about to write it."""
    if (folder.path / "config.json").exists() or had_finished(folder):
        return False
    last = latest_claim(folder)
    return not last.number or last.state(live_owners) == "queued"


def reserve(folder: RunFolder, owner: Owner, live_owners: LiveOwners) -> Claim | None:
    """Queue a run for an owner, unless it is done or held."""
    last = latest_claim(folder)
    if last.state(live_owners) in LIVE:
        return None
    return _claim_after(last, {"state": "queued", "owner": owner.name})


def take(folder: RunFolder, owner: Owner) -> Claim | None:
    """Start a run in this process, unless it is gone, done, held by another, or failed here."""
    if not folder.path.is_dir():
        return None
    last = latest_claim(folder)
    if last.record.get("owner") != owner.name:
        held = last.state(LiveOwners(owner.store)) in LIVE
    elif last.record["state"] == "running":  # from before a requeue, if its process is not here
        held = bool(process_alive(last.record["process"]))
    else:
        held = last.record["state"] in ("failed", "done")
    record = {"state": "running", "owner": owner.name, "process": this_process()}
    return None if held else _claim_after(last, record)


def mark_skipped(folder: RunFolder, reason: str) -> Claim | None:
    """Record that a run is skipped, if nobody ever tried it or its claim is damaged."""
    last = latest_claim(folder)
    return None if last.record else _claim_after(last, {"state": "skipped", "reason": reason})


def _claim_after(last: Claim, record: Json) -> Claim | None:
    if last.folder.result() is not None:
        return None
    claim = Claim(last.folder, last.number + 1, record | {"token": token()})
    claim.path.parent.mkdir(parents=True, exist_ok=True)
    return claim if create_json(claim.path, claim.record) else None


def _file(folder: RunFolder, number: int) -> Path:
    return folder.path / f"claims/{number}.json"
