"""A run's state, and the claims that keep two workers from sharing it.

Claims are numbered files, and the highest counts. To take a run, one creates the next number,
which only one taker can do. Nothing is deleted, so there is no moment without a holder.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lewis_hydra.store.files import Json, create_json, read_json, write_json
from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.owners import Census, Owner, process_alive, this_process

STATES = ("queued", "running", "interrupted", "done", "failed", "skipped")
LIVE = ("queued", "running")


class ClaimLostError(Exception):
    """Another worker took the run, having found this one silent for too long."""


@dataclass
class Claim:
    folder: RunFolder
    number: int
    record: Json

    @property
    def path(self) -> Path:
        return _path(self.folder, self.number)

    def update(self, **changes: Any) -> None:
        self.record |= changes
        write_json(self.path, self.record, durable=False)

    def check_held(self) -> None:
        if _path(self.folder, self.number + 1).exists():
            raise ClaimLostError

    def state(self, census: Census) -> str:
        """The recorded state, unless whoever recorded it has died. Never `done`."""
        state: str = self.record.get("state", "interrupted")
        if state not in LIVE:
            return state if state in ("failed", "skipped") else "interrupted"
        alive = process_alive(self.record["process"]) if state == "running" else None
        if alive is None:
            alive = census.alive(self.record["owner"])
        return state if alive else "interrupted"


def latest_claim(folder: RunFolder) -> Claim:
    """Number 0, with an empty record, if there has been none."""
    try:
        stems = (name.removesuffix(".json") for name in os.listdir(folder.path / "claims"))
        number = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
    except (FileNotFoundError, NotADirectoryError):
        number = 0
    return Claim(folder, number, read_json(_path(folder, number)) or {})


def run_state(folder: RunFolder, census: Census) -> str:
    if folder.result() is not None:
        return "done"
    state = latest_claim(folder).state(census)
    # It may have finished, and its worker gone, since the first look.
    return "done" if state == "interrupted" and folder.result() is not None else state


def reserve(folder: RunFolder, owner: Owner, census: Census) -> Claim | None:
    """Queue a run for an owner, unless it is done or held."""
    last = latest_claim(folder)
    if last.state(census) in LIVE:
        return None
    return _succeed(last, {"state": "queued", "owner": owner.name})


def take(folder: RunFolder, owner: Owner) -> Claim | None:
    """Start a run in this process, unless it is done, held by another, or failed in this job."""
    last = latest_claim(folder)
    if last.record.get("owner") != owner.name:
        held = last.state(Census(owner.store)) in LIVE
    elif last.record["state"] == "running":  # from before a requeue, if its process is not here
        held = bool(process_alive(last.record["process"]))
    else:
        held = last.record["state"] == "failed"
    record = {"state": "running", "owner": owner.name, "process": this_process()}
    return None if held else _succeed(last, record)


def mark_skipped(folder: RunFolder, reason: str) -> Claim | None:
    """Only a run that nobody ever tried."""
    last = latest_claim(folder)
    return None if last.number else _succeed(last, {"state": "skipped", "reason": reason})


def _succeed(last: Claim, record: Json) -> Claim | None:
    if last.folder.result() is not None:
        return None
    claim = Claim(last.folder, last.number + 1, record)
    claim.path.parent.mkdir(parents=True, exist_ok=True)
    return claim if create_json(claim.path, record) else None


def _path(folder: RunFolder, number: int) -> Path:
    return folder.path / "claims" / f"{number}.json"
