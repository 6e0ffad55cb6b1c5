"""The `outputs` folder."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lewis_hydra.config import Config, label
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import create_json, read_json
from lewis_hydra.store.folder import FORMAT, RunFolder, check_format


@dataclass(frozen=True)
class Store:
    root: Path

    @classmethod
    def at(cls, outputs: str | os.PathLike[str]) -> "Store":
        """The store at a path, which need not exist yet."""
        store = cls(Path(outputs).expanduser().resolve())
        if (record := read_json(store.root / "store.json")) is not None:
            check_format(record, store.root / "store.json")
        return store

    @classmethod
    def existing(cls, outputs: str | os.PathLike[str]) -> "Store":
        store = cls.at(outputs)
        if not store.root.is_dir():
            raise UserError(f"there is no outputs folder at {outputs}")
        return store

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def owners(self) -> Path:
        return self.root / "owners"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def code(self) -> Path:
        return self.root / "code"

    def prepare(self) -> None:
        """Make sure that runs can be stored here."""
        try:
            for folder in (self.runs, self.owners):
                folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.runs):
                create_json(self.root / "store.json", {"format": FORMAT})
        except OSError as error:
            raise UserError(f"outputs={self.root} is not writable: {error.strerror}") from None

    def folders(self) -> dict[str, RunFolder]:
        """By run id. Only the id in a folder's name counts, so labels are free to change."""
        names = sorted(os.listdir(self.runs)) if self.runs.is_dir() else []
        folders = (RunFolder(self.runs / name) for name in names if not name.startswith("."))
        return {folder.run_id: folder for folder in folders}

    def new_folder(self, config: Config, run_id: str) -> RunFolder:
        return RunFolder(self.runs / f"{label(config)}-seed{config.seed}-{run_id}")

    def find(self, run: str) -> RunFolder:
        """The run with this id, the start of one, or this folder name."""
        wanted = Path(run).name.rpartition("-")[2]
        matches = [
            f for run_id, f in self.folders().items() if wanted and run_id.startswith(wanted)
        ]
        if len(matches) != 1:
            problem = f"{len(matches)} runs match" if matches else "no run matches"
            raise UserError(f"{problem} {run!r} in {self.root}")
        return matches[0]
