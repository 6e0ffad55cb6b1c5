"""Read the records of a store's runs."""

import logging
from collections import Counter
from collections.abc import Container, Iterable, Mapping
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
from lewis_hydra.store.sweeps import Sweep, read_sweeps, runs_of

log = logging.getLogger(__name__)

_NOT_COLUMNS = ("ablations", "extra", "provenance", "topsim_sample", "undefined")  # of a result


def result_rows(
    store: Store, run_ids: Container[str] | None = None, live_owners: LiveOwners | None = None
) -> Runs:
    """Return a record for each run of the store, or for each of these, less the damaged ones."""
    folders = store.folders()
    reader = RecordReader(folders, read_sweeps(store), live_owners or LiveOwners(store))
    wanted = [folder for i, folder in folders.items() if run_ids is None or i in run_ids]
    return as_table(list(filter(None, map(reader.read, wanted))), folders)


class RecordReader:
    """Reads runs one by one, given what the store holds at one moment."""

    def __init__(
        self, folders: Mapping[str, RunFolder], sweeps: list[Sweep], live_owners: LiveOwners
    ) -> None:
        self._sweeps = sweeps
        self._live_owners = live_owners
        self._settings: dict[int, Setting] = {}  # the seeds of a setting share one config object
        self._parent_setting = cache(partial(_setting_of, folders))

    def read(self, folder: RunFolder) -> RunRecord | None:
        """Return a run's record, or None if it is damaged or is being created."""
        try:
            config, seed = folder.setting()
            outcome = _outcome(folder, config, self._live_owners)
        except UserError as error:
            if not being_created(folder, self._live_owners):
                log.warning("left out: %s", error)
            return None
        setting = self._settings.setdefault(id(config), Setting(config, self._live_owners.store))
        sweeps = [sweep for sweep in self._sweeps if outcome["run_id"] in sweep.runs]
        run = RunRecord(setting.cells, setting, sweeps)
        run.update(outcome, seed=seed)
        if run["parent"]:
            run[PARENT_SETTING] = self._parent_setting(run["parent"])
        return run


def as_table(runs: Runs, folders: Mapping[str, RunFolder]) -> Runs:
    """Return records in their usual order, and with columns that mean the same in all of them."""
    runs = sorted(runs, key=itemgetter("recipe", *SIZES, "seed"))
    _keep_metric_versions_apart(runs, folders)
    _keep_parents_languages_apart(runs)
    return runs


def _keep_metric_versions_apart(runs: Runs, folders: Mapping[str, RunFolder]) -> None:
    """Give each version of a user's metric its own column NAME@VERSION, if there are several."""
    versions_in = cache(lambda run_id: folders[run_id].metric_versions())
    for column in all_columns(runs):
        name = column.removeprefix(EXTRA)
        scored = [i for i, run in enumerate(runs) if column in run] if name != column else []
        versions = [versions_in(runs[i]["run_id"]).get(name, "old") for i in scored]
        if len(set(versions)) > 1:
            for i, version in zip(scored, versions, strict=True):
                runs[i] = runs[i] | {f"{column}@{version}": runs[i][column]}  # a copy
                del runs[i][column]
            log.warning(
                "each version of the metric %s has its own column: `lewis-hydra rescore --metric "
                "%s=MODULE.FUNCTION` scores all runs alike (for a probe, launch with redo=true)",
                name,
                name,
            )


def _keep_parents_languages_apart(runs: Runs) -> None:
    """Write a parent as ID@LANGUAGE, if it was trained again and its learners learnt several.

    They get another `parent.setting` too, so that no summary pools them.
    """
    languages = {
        i: run.setting.config.parent_language for i, run in enumerate(runs) if run["parent"]
    }
    pairs = {(runs[i]["parent"], language) for i, language in languages.items()}
    n_languages = Counter(parent for parent, _ in pairs)
    for i, language in languages.items():
        run = runs[i]
        if language and n_languages[run["parent"]] > 1:
            mark = language.rpartition(":")[2]
            runs[i] = run | {key: f"{run[key]}@{mark}" for key in ("parent", PARENT_SETTING)}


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


def selected(
    store: Store, where: Iterable[str], sweeps: Iterable[str], live_owners: LiveOwners | None = None
) -> Runs:
    """Return the runs that are in any of the sweeps, and meet every `--where`."""
    of_each = [runs_of(store, name) for name in sweeps]
    run_ids = set().union(*of_each) if of_each else None
    return filtered(result_rows(store, run_ids, live_owners), where)
