"""Open a store, the folder that `outputs` names, and find its runs."""

import errno
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from lewis_hydra.config import Config, label
from lewis_hydra.config.identity import ID_LENGTH
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import read_json, read_record, write_json
from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.formats import FORMAT

log = logging.getLogger(__name__)

_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")


class _StoreFile(Struct):
    format: int


@dataclass(unsafe_hash=True)
class Store:
    """The folder that holds the runs: where its parts lie, and which runs it has."""

    root: Path

    def __post_init__(self) -> None:
        self.runs = self.root / "runs"
        self.owners = self.root / "owners"
        self.jobs = self.root / "jobs"
        self.code = self.root / "code"
        self.trash = self.root / "trash"
        self.where = self.root  # of its runs, for messages
        # A run goes to the trash by a rename, which cannot cross file systems.
        apart = self.runs.exists() and self.runs.stat().st_dev != self.root.stat().st_dev
        if apart and not any(self.trash.glob("[0-9]*")):
            self.trash = self.runs / ".trash"

    @classmethod
    def at(cls, outputs: str | os.PathLike[str]) -> "Store":
        """Return the store at a path, which need not exist yet."""
        store = cls(Path(outputs).expanduser().resolve())
        record = read_record(marker := store.root / "store.json", _StoreFile)
        if record is not None and record["format"] > FORMAT:
            raise UserError(
                f"{marker} has format {record['format']}, "
                f"but this lewis-hydra reads formats up to {FORMAT}"
            )
        return store

    @classmethod
    def existing(cls, outputs: str | os.PathLike[str]) -> "Store":
        """Return the store at a path, which must exist."""
        store = cls.at(outputs)
        if not store.root.is_dir():
            raise UserError(f"there is no store at {outputs}")
        return store

    def prepare(self) -> None:
        """Make sure that runs can be stored here."""
        try:
            for folder in (self.runs, self.owners):
                folder.mkdir(parents=True, exist_ok=True)
            if not os.access(self.runs, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            if not read_json(self.root / "store.json", _StoreFile):
                write_json(self.root / "store.json", {"format": FORMAT})
        except OSError as error:
            raise UserError(f"outputs={self.root} is not writable: {error.strerror}") from None

    def folders(self) -> dict[str, RunFolder]:
        """Return the runs' folders by id. Only the id in a name counts, so labels may change."""
        return folders_in(self.runs)

    def new_folder(self, config: Config, run_id: str) -> RunFolder:
        return RunFolder(self.runs / f"{label(config)}-seed{config.seed}-{run_id}")

    def matches(self, run: str) -> list[RunFolder]:
        """Return the runs with this id, the start of one, or this folder name."""
        wanted = Path(run).name.rpartition("-")[2].lower()
        return [f for run_id, f in self.folders().items() if wanted and run_id.startswith(wanted)]

    def find(self, run: str) -> RunFolder:
        """Return the one run that `matches`, or refuse."""
        matches = self.matches(run)
        if len(matches) != 1:
            problem = f"{len(matches)} runs match" if matches else "no run matches"
            raise UserError(f"{problem} {run!r} in {self.where}")
        return matches[0]


def folders_in(parent: Path) -> dict[str, RunFolder]:
    """Return the run folders in `parent` by id, in the order of their names, without copies."""
    chosen: dict[str, str] = {}
    names = os.listdir(parent) if parent.is_dir() else []
    # Of two names with one id, the original is the shorter of those that we would give.
    for name in sorted(names, key=lambda name: ("-seed" not in name, len(name), name)):
        if name.startswith("."):
            continue
        if not _ID.fullmatch(run_id := name.rpartition("-")[2]):
            if (parent / name).is_dir():
                log.warning("left out: %s, whose name does not end in a run id", parent / name)
        elif chosen.setdefault(run_id, name) != name:
            log.warning("left out: %s, a copy of %s", parent / name, chosen[run_id])
    ordered = sorted(chosen, key=chosen.__getitem__)
    return {run_id: RunFolder(parent / chosen[run_id]) for run_id in ordered}
