"""Move runs to the trash and back, each by one rename, so that a kill leaves it whole on one side.

The trash holds entries named `WHEN-WHY`, each with the run folders that one command put there.
"""

import errno
import shutil
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from lewis_hydra.errors import UserError
from lewis_hydra.store.claims import LIVE, latest_claim, take
from lewis_hydra.store.files import read_json, token, write_json
from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.owners import LiveOwners, Owner, holding
from lewis_hydra.store.root import Store, folders_in

# In the trash, the runs that a command has set out to move. Only a kill leaves these files behind.
_REDOING = "redoing.json"
_SWAPPING = "swapping.json"


class LiveRunError(UserError):
    """Runs cannot be moved while a launch or a job holds them."""

    def __init__(self, folders: list[RunFolder]) -> None:
        super().__init__(f"still queued or running: {list_ids(folders)}. Stop or cancel that first")


def list_ids(folders: list[RunFolder], shown: int = 5) -> str:
    more = f" and {len(folders) - shown} more" if len(folders) > shown else ""
    return ", ".join(folder.run_id for folder in folders[:shown]) + more


@dataclass(unsafe_hash=True)
class Trash(Store):
    """The trashed runs as a store, so that they are listed and selected like any others."""

    entry: str | None = None  # only this one

    def __post_init__(self) -> None:
        super().__post_init__()
        self.where = self.trash

    def entries(self) -> list[Path]:
        """List the trash's entries, oldest first."""
        return sorted(path for path in self.trash.glob("[0-9]*") if self.entry in (None, path.name))

    def folders(self) -> dict[str, RunFolder]:
        """Return the newest copy of each run."""
        return {run: f for entry in self.entries() for run, f in folders_in(entry).items()}


def learners_of(store: Store, run_ids: Container[str]) -> list[RunFolder]:
    """Return the other runs whose parent is among these."""
    learners = []
    for run_id, folder in store.folders().items():
        with suppress(UserError):
            parent = folder.setting()[0].parent
            if parent is not None and parent in run_ids and run_id not in run_ids:
                learners.append(folder)
    return learners


def refuse_live(store: Store, folders: Iterable[RunFolder]) -> None:
    live_owners = LiveOwners(store)
    if live := [folder for folder in folders if latest_claim(folder).state(live_owners) in LIVE]:
        raise LiveRunError(live)


def discard(store: Store, folders: Iterable[RunFolder], why: str) -> None:
    """Move runs to the trash, or none if any is live. `why` is one word, such as `redone`."""
    folders = [folder for folder in folders if folder.path.exists()]
    if not folders:
        return
    refuse_live(store, folders)
    store.prepare()
    entry = store.trash / f"{datetime.now(UTC):%Y%m%d-%H%M%S.%f}-{why}"
    try:
        with holding(store) as owner:
            for folder in folders:
                _move(folder, entry, owner)
    finally:
        _drop_if_empty(entry)


def _move(folder: RunFolder, entry: Path, owner: Owner) -> None:
    # Holding an unfinished run keeps a launch from starting it. Nobody can claim a finished one.
    claim = take(folder, owner)
    if claim is None and folder.result() is None:
        raise LiveRunError([folder])
    place = folder.path
    try:
        entry.mkdir(parents=True, exist_ok=True)  # each time, as the trash may be emptied meanwhile
        place = _rename(place, entry, owner.store)
    finally:
        if claim is not None:
            (place / "claims" / claim.path.name).unlink(missing_ok=True)


def discard_to_redo(store: Store, folders: list[RunFolder]) -> None:
    """Do as `discard` does, but so that after a kill `left_to_redo` knows what was not moved."""
    refuse_live(store, folders)
    runs = {folder.run_id for folder in folders}
    if begun := left_to_redo(store):  # those that a killed launch had moved are struck off too
        runs |= begun - store.folders().keys()
    with _noted(store.trash / _REDOING, dict.fromkeys(runs, "")):
        discard(store, folders, "redone")


def left_to_redo(store: Store) -> set[str]:
    """Return the ids of the runs that a killed launch had set out to redo."""
    return set(read_json(store.trash / _REDOING) or {})


def restore(store: Store, trashed: list[RunFolder]) -> None:
    """Bring runs back. One that the store has again changes places with its trashed copy."""
    present = store.folders()
    discard(store, [present[f.run_id] for f in trashed if f.run_id in present], "replaced")
    store.prepare()
    for folder in trashed:
        _rename(folder.path, store.runs, store)
        _drop_if_empty(folder.path.parent)


def restore_newest(store: Store, trashed: list[RunFolder]) -> None:
    """Restore the newest copies, and finish any swap that was killed.

    By then the newest copy may be the very one that the swap put aside.
    """
    present = store.folders()
    begun = read_json(store.trash / _SWAPPING) or {}
    copies = []
    notes = {}
    for newest in trashed:
        run = newest.run_id
        folder = newest
        if run in begun:
            notes[run] = begun[run]
            if (meant := store.trash / begun[run]).exists():
                folder = RunFolder(meant)
            elif run in present:  # the killed command had swapped this one
                continue
        if run in present:
            notes[run] = str(folder.path.relative_to(store.trash))
        copies.append(folder)
    with _noted(store.trash / _SWAPPING, notes):
        restore(store, copies)


def empty(store: Store, entries: Iterable[Path]) -> None:
    """Delete entries for good, and whatever a killed command left half copied or half deleted."""
    for entry in entries:  # hidden first, so that a half-deleted run is never restored
        with suppress(FileNotFoundError):
            entry.rename(store.trash / f".{token()}.tmp")
    live_owners = LiveOwners(store)
    drafts = [p for p in store.runs.glob(".*.tmp") if not live_owners.alive(p.stem[1:])]
    for path in (*store.trash.glob(".*.tmp"), *drafts):
        with suppress(FileNotFoundError):
            shutil.rmtree(path)


def draft_path(owner: Owner) -> Path:
    """Return where to put a run together. Nothing deletes that while its owner lives."""
    return owner.store.runs / f".{owner.name}.tmp"


@contextmanager
def _noted(path: Path, runs: dict[str, str]) -> Iterator[None]:
    """Record these run ids until the block succeeds, so that a killed command can be resumed."""
    others = {run: note for run, note in (read_json(path) or {}).items() if run not in runs}
    if runs:
        path.parent.mkdir(exist_ok=True)
        write_json(path, others | runs)
    yield
    if not others:
        path.unlink(missing_ok=True)
    elif runs:
        write_json(path, others)


def _rename(run: Path, into: Path, store: Store) -> Path:
    try:
        return run.rename(into / run.name)
    except FileNotFoundError:
        raise UserError(f"another command moved or deleted {run} meanwhile") from None
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        raise UserError(
            f"{store.runs} is on another file system than the trash: "
            f"move {store.trash} to {store.runs / '.trash'}"
        ) from None


def _drop_if_empty(entry: Path) -> None:
    with suppress(OSError):
        entry.rmdir()
