"""Read the records of a store's runs, and select among them."""

import logging
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from operator import itemgetter

from lewis_hydra.analysis.columns import KEYS as KEYS
from lewis_hydra.analysis.columns import PARENT_SETTING, SIZES
from lewis_hydra.analysis.columns import find_column as find_column
from lewis_hydra.analysis.records import RunRecord, Runs, Setting
from lewis_hydra.analysis.records import all_columns as all_columns
from lewis_hydra.config import Config, setting_id
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import being_created, latest_claim
from lewis_hydra.store.files import Json
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.sweeps import read_sweeps, runs_of
from lewis_hydra.tables import as_typed, printable

log = logging.getLogger(__name__)

_NOT_COLUMNS = ("ablations", "extra", "provenance", "topsim_sample", "undefined")  # of a result


config_row = RunRecord.of


def result_rows(
    store: Store, run_ids: Container[str] | None = None, live_owners: LiveOwners | None = None
) -> Runs:
    """Return a record for each run of the store, or for each of these, less the damaged ones."""
    live_owners = live_owners or LiveOwners(store)
    folders = store.folders()
    sweeps = read_sweeps(store)
    settings: dict[int, Setting] = {}  # the seeds of a setting share one config object
    runs = []
    for run_id, folder in folders.items():
        if run_ids is not None and run_id not in run_ids:
            continue
        try:
            config, seed = folder.setting()
            setting = settings.setdefault(id(config), Setting(config))
            run = RunRecord(setting.cells, setting, [s for s in sweeps if run_id in s.runs])
            run.update(_of_parent(config, folders) | _outcome(folder, live_owners), seed=seed)
            runs.append(run)
        except UserError as error:
            if not being_created(folder, live_owners):
                log.warning("left out: %s", error)
    _keep_metric_versions_apart(runs, folders)
    return sorted(runs, key=itemgetter("recipe", *SIZES, "seed"))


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
    return RunRecord.of(folder.config()) | _outcome(folder, live_owners)


def _of_parent(config: Config, folders: Mapping[str, RunFolder]) -> Json:
    if config.parent is None:
        return {}
    with suppress(UserError, KeyError):
        return {PARENT_SETTING: setting_id(folders[config.parent].config())}
    return {PARENT_SETTING: None}


def _outcome(folder: RunFolder, live_owners: LiveOwners) -> Json:
    """Return a finished run's results, or else the run's state and its last saved step."""
    if (result := folder.result()) is None:
        claim = latest_claim(folder)
        state = {"status": claim.state(live_owners), "reason": claim.record.get("reason")}
        if (result := folder.result()) is None:  # or it has finished meanwhile
            return {"run_id": folder.run_id, "steps": folder.checkpoint_step()} | state
    own = {EXTRA + name: value for name, value in result.get("extra", {}).items()}
    own["device"] = result.get("provenance", {}).get("device")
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


def filtered(runs: Runs, where: Iterable[str]) -> Runs:
    """Keep the runs that match each KEY=A,B. A list is one value: `game.values=[3,4],[5,6]`."""
    wanted = []
    for word in where:
        key, equals, values = word.partition("=")
        if not equals:
            raise UserError(f"--where takes KEY=VALUE, not {word!r}")
        wanted.append((key.strip(), _split(values)))
    return _meeting(runs, wanted)


def _split(values: str) -> list[str]:
    """Split values at the commas that are outside any list."""
    parts: list[str] = []
    for piece in values.split(","):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return parts


def matching(runs: Runs, wanted: Mapping[str, Iterable[object]]) -> Runs:
    """Keep the runs that have a wanted value for every key, compared as text or as numbers."""
    return _meeting(runs, wanted.items())


def _meeting(runs: Runs, wanted: Iterable[tuple[str, Iterable[object]]]) -> Runs:
    known = all_columns(runs)
    for key, values in wanted if runs else ():
        column = find_column(key, known)
        accepts = one_of(values)
        runs = [run for run in runs if accepts(run.get(column))]
    return runs


def one_of(values: Iterable[object]) -> Callable[[object], bool]:
    """Make a test of whether a value is one of these. A file NAME@DIGEST also matches NAME."""
    accepted = set(map(_comparable, values))

    def accepts(value: object) -> bool:
        name = value.rsplit("@", 1)[0] if isinstance(value, str) else value
        return _comparable(value) in accepted or _comparable(name) in accepted

    return accepts


def _comparable(value: object) -> object:
    text = as_typed(value).lower().strip()
    if text.startswith("[") and text.endswith("]"):
        return tuple(map(_comparable, _split(text[1:-1])))
    try:  # an id or a digest may look like a number
        return float(text) if len(text) < 12 or "." in text else text
    except ValueError:
        return text
