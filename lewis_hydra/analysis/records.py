"""Hold what is known of a run: its config, its state and its results, also by column."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

from lewis_hydra.analysis.columns import (
    CLASS_GROUPS,
    COLUMNS,
    KEYS,
    MISSING_CORRECTIONS,
    column_name,
    declared,
    is_key,
)
from lewis_hydra.config import Config, flatten, keys_without_effect, setting_id
from lewis_hydra.config.game import GameConfig
from lewis_hydra.config.parts import USER_CLASS_KEYS, user_classes
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.outdated import missing_from_id
from lewis_hydra.store.sweeps import Sweep

NO_CLASSES = "none"  # stands where a group, such as `methods`, is empty
BUILT_IN = "built-in"  # stands where a key could name a user's class
_values_of = attrgetter(*KEYS.values())


class HashableList(list[Any]):
    """A key's list of values, which runs can be grouped by."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(item for item in self if not isinstance(item, list | dict)))


@dataclass
class Setting:
    """A config and what follows from it. The runs that differ only in their seed share one."""

    config: Config
    store: Store | None = None  # where its copies of the user's code lie

    @cached_property
    def without_effect(self) -> set[str]:
        """The columns of the keys that change nothing in these runs."""
        return set(map(column_name, keys_without_effect(self.config)))

    @cached_property
    def cells(self) -> Json:
        """The row of a run that has measured nothing yet."""
        config = self.config
        row: Json = dict.fromkeys(COLUMNS) | dict(zip(KEYS, _values_of(config), strict=True))
        row |= {"entropy_weight": None, "setting": setting_id(config)} | config.derived_values()
        row |= {
            "recipe": config.recipe,
            "learner": config.is_learner,
            "n_inputs": config.game.n_inputs,
            "n_test": config.game.n_test,
            "engine": None,
            **lacking(missing_from_id(config)),
            "n_features": config.game.n_features if config.game.has_features else None,
        }
        row |= _test_trials(config.game) | dict.fromkeys(USER_CLASS_KEYS, BUILT_IN)
        for group in CLASS_GROUPS:
            row[group] = "+".join(sorted(row[group] or [NO_CLASSES]))
        for key, spec in user_classes(config).items():
            if is_key(key):
                row |= {key: None} | flatten({key: spec})
                row[key] = row.pop(f"{key}._target_", None)
        return {key: HashableList(v) if type(v) is list else v for key, v in row.items()}


def lacking(corrections: Iterable[str]) -> Json:
    """Return the cells that mark a run as lacking these corrections."""
    names = "+".join(sorted(set(corrections)))
    return {"outdated": bool(names), MISSING_CORRECTIONS: names or None}


def _test_trials(game: GameConfig) -> Json:
    """Return the columns that say how hard the test trials of a game with candidates are."""
    candidates = game.candidates_in("test")
    if not (game.task_kind.has_candidates and candidates):
        return dict.fromkeys(["n_candidates", "chance", "test_distractors"])
    mixed = game.n_test < candidates or game.shared_attributes is not None
    source = "test+train" if mixed else "test"
    return {
        "n_candidates": candidates,
        "chance": 1 / candidates,
        "test_distractors": source if game.n_test else None,
    }


class RunRecord(Json):
    """One run. It maps each column to its cell, as a row of `results` does, and has no other items.

    `record | cells` is the same run with some cells changed.
    """

    def __init__(self, cells: Json, setting: Setting, sweeps: Iterable[Sweep] = ()) -> None:
        super().__init__(cells)
        self.setting = setting
        self.sweeps = tuple(sweeps)  # those that planned it, where that is known

    @classmethod
    def of(cls, config: Config, sweeps: Iterable[Sweep] = ()) -> "RunRecord":
        """Return the record of a run that has measured nothing yet."""
        setting = Setting(config)
        return cls(setting.cells, setting, sweeps)

    def __or__(self, cells: Json) -> "RunRecord":  # type: ignore[override]
        changed = RunRecord(self, self.setting, self.sweeps)
        changed.update(cells)
        return changed

    @property
    def done(self) -> bool:
        return bool(self["status"] == "done")


Runs = list[RunRecord]
DEFAULT_ROW = RunRecord.of(Config())


def finished(runs: Runs) -> Runs:
    return [run for run in runs if run.done]


def converged(runs: Runs) -> Runs:
    return [run for run in runs if run["converged"]]


def playable(runs: Runs) -> Runs:
    return [run for run in runs if run["status"] != "skipped"]


def training_of(run: RunRecord) -> tuple[object, ...]:
    """Return what the rows of one run share. Two stores may each hold a training of one id."""
    return run["run_id"] or (run["setting"], run["seed"]), run["steps"], run["train_seconds"]


def by_run(rows: Runs) -> list[Runs]:
    """Group the rows of each run. Only a user's DataFrame has several."""
    groups: dict[object, Runs] = {}
    for row in rows:
        groups.setdefault(training_of(row), []).append(row)
    return list(groups.values())


def distinct_runs(rows: Runs) -> Runs:
    return [own[0] for own in by_run(rows)]


def varies_within_runs(column: str, rows: Runs) -> bool:
    return declared(column).kind == "other" and any(
        len({row.get(column) for row in own}) > 1 for own in by_run(rows)
    )


def all_columns(rows: Iterable[Json]) -> list[str]:
    """List the columns that any of the rows has, the usual ones first."""
    return list(dict.fromkeys(chain(COLUMNS, *dict.fromkeys(map(tuple, rows)))))
