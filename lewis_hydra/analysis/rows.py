"""Read the records of a store's runs once, or again as it changes."""

import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from operator import itemgetter

from lewis_hydra.analysis.columns import PARENT_SETTING, SIZES
from lewis_hydra.analysis.records import RunRecord, Runs, Setting, all_columns, lacking
from lewis_hydra.analysis.selection import filtered
from lewis_hydra.config import Config, setting_id
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import being_created, latest_claim
from lewis_hydra.store.files import Json
from lewis_hydra.store.outdated import missing_from_id, missing_from_result
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.sweeps import read_sweeps, runs_of
from lewis_hydra.tables import printable

log = logging.getLogger(__name__)

_NOT_COLUMNS = ("ablations", "extra", "provenance", "topsim_sample", "undefined")  # of a result


class RecordReader:
    """Reads a store's records. Asked again, it reads only the runs that may have changed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._settings: dict[int, Setting] = {}  # the seeds of a setting share one config object
        self._finished: dict[str, tuple[object, RunRecord]] = {}  # with the stamp of its result

    def read(
        self, run_ids: Container[str] | None = None, live_owners: LiveOwners | None = None
    ) -> Runs:
        """Return a new record for each run, or for each of these, less the damaged ones."""
        live_owners = live_owners or LiveOwners(self.store)
        folders = self.store.folders()
        sweeps = read_sweeps(self.store)
        parent_setting = cache(partial(_setting_of, folders))
        runs = []
        for run_id, folder in folders.items():
            if run_ids is not None and run_id not in run_ids:
                continue
            try:
                known = self._record(folder, live_owners)
            except UserError as error:
                if not being_created(folder, live_owners):
                    log.warning("left out: %s", error)
                continue
            run = RunRecord(known, known.setting, [s for s in sweeps if run_id in s.runs])
            if run["parent"]:
                run[PARENT_SETTING] = parent_setting(run["parent"])
            runs.append(run)
        _keep_metric_versions_apart(runs, folders)
        return sorted(runs, key=itemgetter("recipe", *SIZES, "seed"))

    def _record(self, folder: RunFolder, live_owners: LiveOwners) -> RunRecord:
        stamp = None
        with suppress(OSError):  # before reading, so that a change meanwhile shows next time
            file = (folder.path / "result.json").stat()
            stamp = file.st_ino, file.st_mtime_ns, file.st_size
        before, run = self._finished.get(folder.run_id, (None, None))
        if run and stamp == before:
            return run
        config, seed = folder.setting()
        setting = self._settings.setdefault(id(config), Setting(config))
        run = RunRecord(setting.cells, setting)
        run.update(_outcome(folder, config, live_owners), seed=seed)
        if stamp and run.done:
            self._finished[folder.run_id] = stamp, run
        return run


def result_rows(
    store: Store, run_ids: Container[str] | None = None, live_owners: LiveOwners | None = None
) -> Runs:
    """Return a record for each run of the store, or for each of these, less the damaged ones."""
    return RecordReader(store).read(run_ids, live_owners)


def _keep_metric_versions_apart(runs: Runs, folders: Mapping[str, RunFolder]) -> None:
    """Give each version of a user's metric its own column NAME@VERSION, if there are several."""
    versions_in = cache(lambda run_id: folders[run_id].metric_versions())
    for column in all_columns(runs):
        name = column.removeprefix(EXTRA)
        scored = [run for run in runs if column in run] if name != column else []
        versions = [versions_in(run["run_id"]).get(name, "old") for run in scored]
        if len(set(versions)) > 1:
            for run, version in zip(scored, versions, strict=True):
                run[f"{column}@{version}"] = run.pop(column)
            log.warning(
                "each version of the metric %s has its own column: `lewis-hydra rescore --metric "
                "%s=MODULE.FUNCTION` scores all runs alike (for a probe, launch with redo=true)",
                name,
                name,
            )


def result_row(folder: RunFolder, live_owners: LiveOwners) -> RunRecord:
    config = folder.config()
    return RunRecord.of(config) | _outcome(folder, config, live_owners)


def _setting_of(folders: Mapping[str, RunFolder], run_id: str) -> str | None:
    with suppress(UserError, KeyError):
        return setting_id(folders[run_id].config())
    return None


def _outcome(folder: RunFolder, config: Config, live_owners: LiveOwners) -> Json:
    """Return a finished run's results, or else the run's state and its last saved step."""
    if (result := folder.result()) is None:
        claim = latest_claim(folder)
        state = {"status": claim.state(live_owners), "reason": claim.record.get("reason")}
        if (result := folder.result()) is None:  # or it has finished meanwhile
            return {"run_id": folder.run_id, "steps": folder.checkpoint_step()} | state
    own = {EXTRA + name: value for name, value in result.get("extra", {}).items()}
    provenance = result.get("provenance", {})
    own |= {"device": provenance.get("device"), "engine": provenance.get("path")}
    if missing := missing_from_result(live_owners.store, config, result):
        own |= lacking(missing + missing_from_id(config))
    for key in _NOT_COLUMNS:
        result.pop(key, None)
    return result | own | {"run_id": folder.run_id, "status": "done"}


def history_of(run: Json, folders: Mapping[str, RunFolder]) -> list[Json]:
    """Return a run's history, which is empty if the run is not in the store or is damaged."""
    try:
        return folders[run["run_id"]].history() if run["run_id"] in folders else []
    except UserError as error:
        log.warning("left out: %s", error)
        return []


def describe_failures(store: Store, rows: Sequence[Json]) -> list[str]:
    """Say of each run that failed or was killed why it did, and where to read more."""
    failed = [r for r in rows if r["status"] in ("failed", "interrupted") and r["reason"]]
    folders = store.folders() if failed else {}
    live_owners = LiveOwners(store)
    lines = []
    for row in failed:
        folder = folders.get(row["run_id"])  # None if it was deleted
        name = folder.path.name if folder else row["run_id"]
        lines.append(f"{row['status']}: {name}: {printable(row['reason'])}")
        if folder and folder.traceback_file.exists():
            lines.append(f"  traceback: {folder.traceback_file}")
        owner = folder and live_owners.record(latest_claim(folder).record.get("owner", ""))
        if owner and owner.get("log"):
            lines.append(f"  log: {owner['log']}")
    return lines


def selected(
    store: Store, where: Iterable[str], sweeps: Iterable[str], live_owners: LiveOwners | None = None
) -> Runs:
    """Return the runs that are in any of the sweeps, and meet every `--where`."""
    of_each = [runs_of(store, name) for name in sweeps]
    run_ids = set().union(*of_each) if of_each else None
    return filtered(result_rows(store, run_ids, live_owners), where)
