"""Keep a store's runs in memory, and read again only those whose files have changed."""

import os
import shlex
import time
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from lewis_hydra.analysis.records import RunRecord, Runs
from lewis_hydra.analysis.rows import RecordReader, as_table
from lewis_hydra.errors import UserError
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import LIVE
from lewis_hydra.store.files import Json
from lewis_hydra.store.owners import LiveOwners, owner_records
from lewis_hydra.store.sweeps import Sweep, read_sweeps
from lewis_hydra.streams import warnings_to

# A file's time may be as coarse as this, so a file so young could change again unnoticed.
_SETTLED_SECONDS = 2


class _Stamp(NamedTuple):
    """What tells, without opening them, whether some files have changed."""

    files: list[tuple[float, int, int] | None]  # each one's time, size and inode
    settled: bool

    @classmethod
    def of(cls, folder: Path, *names: str) -> "_Stamp":
        files = [_stat(f"{folder}/{name}") for name in names]
        now = time.time()
        return cls(files, all(abs(now - file[0]) > _SETTLED_SECONDS for file in files if file))


def _stat(path: str) -> tuple[float, int, int] | None:
    try:
        file = os.stat(path)
    except OSError:
        return None
    return file.st_mtime, file.st_size, file.st_ino


def _stamp_of(folder: RunFolder) -> _Stamp:
    finished = _Stamp.of(folder.path, "result.json", "config.json")
    if finished.files[0]:
        return finished
    return _Stamp.of(folder.path, ".", "config.json", "claims", "history.jsonl")


class _RememberedFolder(RunFolder):
    """A folder that reads only once what every drawing of a sweep needs."""

    def history(self, result: Json | None = None) -> list[Json]:
        return self._history

    def metric_versions(self) -> dict[str, str]:
        return self._metric_versions

    @cached_property
    def _history(self) -> list[Json]:
        return super().history()

    @cached_property
    def _metric_versions(self) -> dict[str, str]:
        return super().metric_versions()


class _Reading(NamedTuple):
    """What was found in a run's folder."""

    stamp: _Stamp
    folder: RunFolder
    run: RunRecord | None  # None if it is damaged, or is being created
    warnings: list[str]
    read_at: float


class WatchedStore:
    """A store as it was at the last `refresh`. It need not exist yet."""

    store: Store
    live_owners: LiveOwners

    def __init__(self, outputs: str) -> None:
        self.outputs = outputs  # as it was typed
        self.sweeps: list[Sweep] = []
        self.folders: dict[str, RunFolder] = {}
        self._readings: dict[str, _Reading] = {}
        self._sweeps_stamp: _Stamp | None = None
        self._sweeps_read_at = 0.0
        self._alive: set[str] = set()  # the launches and jobs that hold runs
        self._listing_warnings: list[str] = []
        self._sweep_warnings: list[str] = []

    def refresh(self) -> None:
        self.store = Store.at(self.outputs)
        self.live_owners = LiveOwners(self.store, patient=True)
        self._refresh_sweeps()
        self._listing_warnings = []
        with warnings_to(self._listing_warnings.append):
            folders = self.store.folders()
            alive = set(filter(self.live_owners.alive, owner_records(self.store)))
        # These states can end with no file changed, since their process may die.
        fragile = ["running"] if alive == self._alive else [*LIVE, "unstarted", "interrupted"]
        self._alive = alive
        reader = RecordReader(folders, self.sweeps, self.live_owners)
        warnings: list[str] = []

        def current(run_id: str, folder: RunFolder) -> _Reading:
            stamp = _stamp_of(folder)
            known = self._readings.get(run_id)
            same = known and known.stamp == stamp and known.folder.path == folder.path
            if known and same and stamp.settled and _status(known) not in fragile:
                return known
            warnings.clear()
            run = reader.read(folder)
            return _Reading(stamp, _RememberedFolder(folder.path), run, [*warnings], time.time())

        with warnings_to(warnings.append):
            self._readings = {run_id: current(run_id, folder) for run_id, folder in folders.items()}
        self.folders = {run_id: reading.folder for run_id, reading in self._readings.items()}

    def _refresh_sweeps(self) -> None:
        stamp = _Stamp.of(self.store.root, ".", "sweeps")
        if stamp == self._sweeps_stamp and stamp.settled:
            return
        self._sweeps_stamp = stamp
        self._sweeps_read_at = time.time()
        self._sweep_warnings = []
        with warnings_to(self._sweep_warnings.append):
            self.sweeps = read_sweeps(self.store)
        for run_id, reading in self._readings.items():
            if reading.run:
                reading.run.sweeps = tuple(sweep for sweep in self.sweeps if run_id in sweep.runs)

    def version(self, sweep: str = "", runs: Sequence[str] = ()) -> list[object]:
        """Return what changes whenever these runs do, or else this sweep's, or else any."""
        ids: Iterable[str] = self._readings
        if runs and all(run_id in self._readings for run_id in runs):
            ids = runs
        elif named := [each for each in self.sweeps if each.name == sweep]:
            ids = named[0].runs & self._readings.keys()
        latest = max((self._readings[run_id].read_at for run_id in ids), default=0)
        return [latest, self._sweeps_read_at, len(self._readings), len(self.warnings)]

    @property
    def warnings(self) -> list[str]:
        """What is wrong with the store's files."""
        of_runs = [warning for reading in self._readings.values() for warning in reading.warnings]
        return self._listing_warnings + self._sweep_warnings + of_runs

    def runs(self, sweep: Sweep | None = None) -> Runs:
        """Return the records that `results` has for a sweep, or for the whole store."""
        ids = [run_id for run_id in self._readings if sweep is None or run_id in sweep.runs]
        return as_table([run for i in ids if (run := self._readings[i].run)], self.folders)

    def sweep(self, name: str) -> Sweep:
        for sweep in self.sweeps:
            if sweep.name == name:
                return sweep
        raise UserError(f"{self.store.root} has no sweep named {name!r}")

    def run(self, name: str) -> RunRecord:
        """Return the run with this id, the start of one, or this folder name."""
        try:
            run_id = name if name in self._readings else self.store.find(name).run_id
        except UserError as error:
            raise UserError(f"{error}. `lewis-hydra trash` lists the removed runs") from None
        reading = self._readings.get(run_id)
        if reading and reading.run:
            return reading.run
        why = reading.warnings if reading else []
        raise UserError(why[0] if why else f"run {run_id} is still being created")

    def changed_at(self, run: RunRecord) -> float:
        """Return when a run's files last changed."""
        files = self._readings[run["run_id"]].stamp.files
        return max((file[0] for file in files if file), default=0)

    def command(self, *words: str, options: list[str]) -> str:
        """Write a command of ours on this store, for the folder in which the viewer was started."""
        return shlex.join(["lewis-hydra", *words, self.outputs, *options])


def _status(reading: _Reading) -> str:
    return str(reading.run["status"]) if reading.run else "queued"
