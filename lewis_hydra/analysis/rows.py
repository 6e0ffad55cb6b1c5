"""Turn each run of a store into a row of its keys, state and results, and select rows."""

import logging
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any

from lewis_hydra.config import Config, flatten, setting_id
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.config.keys import keys_of
from lewis_hydra.config.parts import USER_CLASS_GROUPS, USER_CLASS_KEYS, user_classes
from lewis_hydra.config.schema import GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA, HEADLINE
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.claims import being_created, latest_claim
from lewis_hydra.store.files import Json
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.sweeps import runs_of
from lewis_hydra.tables import as_typed, printable

log = logging.getLogger(__name__)

SIZES = ("i_att", "i_val", "c_voc", "c_len")  # the paper's four keys, by their short names
_OUTCOME = ("converged", "steps", "steps_to_converge", "train_seconds", "train_acc", "test_acc")
MAIN_COLUMNS = ("run_id", "status", "recipe", *SIZES, "seed", *_OUTCOME, *HEADLINE)
_DETAILS = ("stop_reason", "message_entropy", "distinct_messages", "holdout_acc", "learning_speed")
_ORIGIN = ("n_inputs", "batch_size", "learner", "parent", "precision", "device", "reason")
COLUMNS = (*MAIN_COLUMNS, *_DETAILS, *_ORIGIN)
RESULTS = (*_OUTCOME, *HEADLINE, *_DETAILS)  # what every run measures
CONFIG = "_config"  # a row holds its setting's `Config` under this name, which is no column
NO_CLASSES = "none"  # stands where a group, such as `methods`, is empty
BUILT_IN = "built-in"  # stands where a key could name a user's class
PARENT_SETTING = "parent.setting"  # a learner's column: the id of its parent's setting
_NOT_COLUMNS = ("ablations", "extra", "provenance", "topsim_sample", "undefined")  # of a result


class HashableList(list[Any]):
    """A key's list of values, which runs can be grouped by."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(item for item in self if not isinstance(item, list | dict)))


def column_name(key: str) -> str:
    """Return a key's column, which for the paper's four sizes lacks the group."""
    section, _, name = key.partition(".")
    return name if section in ("game", "channel") and name in SIZES else key


def _keys_in_id(schema: type, prefix: str = "") -> Iterator[str]:
    for key in (key for key in keys_of(schema).values() if key.in_id != "never"):
        if key.section:
            yield from _keys_in_id(key.section, f"{prefix}{key.name}.")
        else:
            yield prefix + key.name


# The keys that enter a run's id, by their columns.
KEYS = {column_name(key): key for key in _keys_in_id(Config)}
CLASS_GROUPS = tuple(group for group in USER_CLASS_GROUPS if group in KEYS)  # such as `methods`
_CLASS_KEYS = "|".join([*map(re.escape, USER_CLASS_KEYS), *(rf"{g}\.[^.]+" for g in CLASS_GROUPS)])
_values_of = attrgetter(*KEYS.values())


def class_key_of(column: str) -> str | None:
    """For a keyword or the source of a user's class, return the key that names the class."""
    return found[1] if (found := re.match(rf"({_CLASS_KEYS})\.", column)) else None


def is_key(column: str) -> bool:
    """Return whether a column holds a key of the config, and not a result."""
    return column in KEYS or column == PARENT_SETTING or bool(class_key_of(f"{column}."))


def key_columns(rows: Iterable[Json]) -> list[str]:
    """List the columns that make a setting. One such as `methods` only sums up others."""
    return [c for c in all_columns(rows) if is_key(c) and c not in ("seed", *CLASS_GROUPS)]


def config_row(config: Config) -> Json:
    """Return the row of a run that has measured nothing yet."""
    row: Json = dict.fromkeys(COLUMNS) | dict(zip(KEYS, _values_of(config), strict=True))
    row |= {"entropy_weight": None, "setting": setting_id(config)} | config.derived_values()
    row |= {"recipe": config.recipe, "learner": config.is_learner, "n_inputs": config.game.n_inputs}
    row["outdated"] = config.corrections != corrections_for(config)
    row["n_features"] = config.game.n_features if config.game.has_features else None
    row |= _test_trials(config.game)
    row |= dict.fromkeys(USER_CLASS_KEYS, BUILT_IN)
    row |= {group: "+".join(sorted(row[group] or [NO_CLASSES])) for group in CLASS_GROUPS}
    for key, spec in user_classes(config).items():
        if is_key(key):
            row |= {key: None} | flatten({key: spec})
            row[key] = row.pop(f"{key}._target_", None)
    lists = {key: HashableList(value) for key, value in row.items() if type(value) is list}
    return row | lists | {CONFIG: config}


def _test_trials(game: GameConfig) -> Json:
    """Return the columns that say how hard the test trials of discrimination are."""
    if game.kind != "discrimination" or not (candidates := game.candidates_in("test")):
        return dict.fromkeys(["n_candidates", "chance", "test_distractors"])
    mixed = game.n_test < candidates or game.shared_attributes is not None
    drawn_from = ("test+train" if mixed else "test") if game.n_test else None
    return {"n_candidates": candidates, "chance": 1 / candidates, "test_distractors": drawn_from}


DEFAULT_ROW = config_row(Config())
# The columns that follow from the keys.
DERIVED = (*Config().derived_values(), "precision", "n_candidates", "test_distractors")


def result_rows(
    store: Store, run_ids: Container[str] | None = None, live_owners: LiveOwners | None = None
) -> list[Json]:
    """Return a row for each run of the store, or for each of these. A damaged one is left out."""
    live_owners, folders = live_owners or LiveOwners(store), store.folders()
    rows: list[Json] = []
    known: dict[int, tuple[Config, Json]] = {}  # the seeds of a setting share one config object
    for folder in (f for f in folders.values() if run_ids is None or f.run_id in run_ids):
        try:
            config, seed = folder.setting()
            if id(config) not in known:
                known[id(config)] = config, config_row(config) | _of_parent(config, folders)
            rows.append(known[id(config)][1] | {"seed": seed} | _outcome(folder, live_owners))
        except UserError as error:
            if not being_created(folder, live_owners):
                log.warning("left out: %s", error)
    _keep_metric_versions_apart(rows, folders)
    return sorted(rows, key=itemgetter("recipe", *SIZES, "seed"))


def _keep_metric_versions_apart(rows: list[Json], folders: Mapping[str, RunFolder]) -> None:
    """Give each version of a user's metric its own column NAME@VERSION, if there are several."""
    columns = [column for column in all_columns(rows) if column.startswith(EXTRA)]
    scored = [row for row in rows if not row.keys().isdisjoint(columns)]
    versions = [folders[row["run_id"]].metric_versions() for row in scored]
    for column in columns:
        name = column.removeprefix(EXTRA)
        held = [
            (r, v.get(name, "old")) for r, v in zip(scored, versions, strict=True) if column in r
        ]
        if len({version for _, version in held}) > 1:
            for row, version in held:
                row[f"{column}@{version}"] = row.pop(column)
            advice = f"`lewis-hydra rescore --metric {name}=MODULE.FUNCTION` scores all runs alike"
            advice += " (for a probe, launch with redo=true)"
            log.warning("each version of the metric %s has its own column: %s", name, advice)


def result_row(folder: RunFolder, live_owners: LiveOwners) -> Json:
    return config_row(folder.config()) | _outcome(folder, live_owners)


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


def describe_failures(store: Store, rows: list[Json]) -> list[str]:
    """Say of each run that failed or was killed why it did, and where to read more."""
    failed = [r for r in rows if r["status"] in ("failed", "interrupted") and r["reason"]]
    live_owners, folders, lines = LiveOwners(store), store.folders() if failed else {}, []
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


def all_columns(rows: Iterable[Json]) -> list[str]:
    """List the columns that any of the rows has, the usual ones first."""
    names = dict.fromkeys(chain(COLUMNS, *dict.fromkeys(map(tuple, rows))))
    return [name for name in names if not name.startswith("_")]


def find_column(name: str, columns: Iterable[str]) -> str:
    """Find the column that a user means, who may type a key in full, or leave out `metric_`."""
    known = list(columns)
    for column in (name, column_name(name), EXTRA + name):
        if column in known:
            return column
    endings = [column for column in known if column.endswith(f".{name}")]
    nearest = endings or get_close_matches(name, known, n=1, cutoff=0)
    raise UserError(f"runs have no key or column {name!r} (the nearest is {nearest[0]})")


def selected(
    store: Store, where: Iterable[str], sweeps: Iterable[str], live_owners: LiveOwners | None = None
) -> list[Json]:
    """Return the runs that are in any of the sweeps, and meet every `--where`."""
    of_each = [runs_of(store, name) for name in sweeps]
    run_ids = set().union(*of_each) if of_each else None
    return filtered(result_rows(store, run_ids, live_owners), where)


def filtered(rows: list[Json], where: Iterable[str]) -> list[Json]:
    """Keep the rows that match each KEY=A,B. A list is one value: `game.values=[3,4],[5,6]`."""
    kept = rows
    for word in where:
        key, equals, values = word.partition("=")
        if not equals:
            raise UserError(f"--where takes KEY=VALUE, not {word!r}")
        # Against all the rows, so that a mistyped key is named even if none are left.
        ids = set(map(id, matching(rows, {key.strip(): _split(values)})))
        kept = [row for row in kept if id(row) in ids]
    return kept


def _split(values: str) -> list[str]:
    """Split values at the commas that are outside any list."""
    parts: list[str] = []
    for piece in values.split(","):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return parts


def matching(rows: list[Json], wanted: Mapping[str, Iterable[object]]) -> list[Json]:
    """Keep the rows that have a wanted value for every key, compared as text or as numbers."""
    known = all_columns(rows)
    for key, values in wanted.items() if rows else ():
        column, accepts = find_column(key, known), one_of(values)
        rows = [row for row in rows if accepts(row.get(column))]
    return rows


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
