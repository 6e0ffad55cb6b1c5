"""Let a sweeper plugin, such as Optuna's, choose the runs. Each batch of trials is one plan."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from importlib.metadata import version
from itertools import repeat
from math import inf, isfinite
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from hydra.core.override_parser.types import IntervalSweep, RangeSweep
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, open_dict

from lewis_hydra.analysis.columns import DECLARED, declared, find_column
from lewis_hydra.analysis.grouping import numbers
from lewis_hydra.analysis.records import RunRecord, Runs
from lewis_hydra.config import Config
from lewis_hydra.config.game import SPLITS
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.axes import swept_values
from lewis_hydra.launching.hydra.command import key_of, last_of_each_key, parse
from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.hydra.expansion import expand
from lewis_hydra.launching.hydra.private import Callbacks
from lewis_hydra.launching.plan import Planner
from lewis_hydra.launching.printing import some_values
from lewis_hydra.launching.requested import RequestedRun
from lewis_hydra.metrics import registry
from lewis_hydra.metrics.registry import EXTRA, LENGTH, REGISTRY, USUAL, metric_of
from lewis_hydra.tables import assignments, plural, printable, show

_NEITHER_IS_BETTER = ("message_entropy", "distinct_messages", "mean_length", "mean_length_weighted")
_EFFORTS = [column.name for column in DECLARED if column.better == "lower"]  # steps and seconds
_LAUNCHER = {"_target_": "hydra_plugins.lewis_hydra_launcher.BatchLauncher"}


class NoValueError(UserError):
    """A trial has no value for the objective. That fails the trial, and not the search."""


class Objective(NamedTuple):
    """What a trial returns to the sweeper: a column of `results`, averaged over its runs."""

    column: str

    @property
    def direction(self) -> str:
        """Say which way is better, for a search that does not set `hydra.sweeper.direction`."""
        better = declared(self.column).better
        if better and self.column not in _NEITHER_IS_BETTER:
            return "minimize" if better == "lower" else "maximize"
        similar = set(get_close_matches(self.column, _results(), n=1, cutoff=0.8)) - {self.column}
        hint = f" (or did you mean {similar.pop()}?)" if similar else ""
        raise UserError(
            f"objective={self.column} needs hydra.sweeper.direction=maximize or minimize{hint}"
        )

    def check(self, config: Config) -> None:
        """Refuse a column that this run would not have. A user's classes may measure anything."""
        if self.column.startswith("val_acc") and not config.game.n_validation:
            raise UserError(
                f"objective={self.column} needs a split: add game.validation_fraction=0.1"
            )
        probed = self.column.startswith(EXTRA) and (config.probes or config.methods)
        if metric := metric_of(self.column):
            if metric.name not in (*USUAL, *LENGTH, *registry.expand(config.metrics.more)):
                raise UserError(f"objective={self.column} needs 'metrics.more=[{metric.name}]'")
        elif not (config.game.task or probed):
            user_metrics = [EXTRA + name for name in config.metrics.extra]
            further_splits = config.game.splits[len(SPLITS) :]
            find_column(self.column, [*_results(*further_splits), *user_metrics])

    def value(self, rows: Runs, direction: str) -> float:
        """Average the column over a trial's runs."""
        for row in rows:
            if row["status"] != "done":
                reason = f": {row['reason']}" if row["reason"] else ""
                raise NoValueError(f"run {row['run_id']} is {row['status']}{reason}")
            if self.column in _EFFORTS and not _has_learnt(row, self.column):
                return -inf if direction == "maximize" else inf  # giving up early is not quick
            if not numbers([row], column := find_column(self.column, row)):
                raise NoValueError(f"run {row['run_id']} has no {self.column}")
        return fmean(numbers(rows, column))


def _results(*further_splits: str) -> set[str]:
    """Return our columns that a search may aim at."""
    splits = ("train", "val", "test", *further_splits)
    names = [column.name for column in DECLARED if column.better]
    return {name.replace("SPLIT", split) for name in (*names, *REGISTRY) for split in splits}


def _has_learnt(row: RunRecord, column: str) -> bool:
    reached = row["stop_reason"] == "reached" and column != "steps_to_converge"
    return bool(row["converged"] or reached)


class _DryRunEndedError(Exception):
    """Ends a dry run's search after one batch, since later trials depend on its results."""


@dataclass
class SearchTrial:
    """One point that the sweeper chose, with its runs and what they gave."""

    words: list[str]  # those that the sweeper chose
    requests: list[RequestedRun]
    run_ids: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    error: UserError | None = None

    @property
    def return_value(self) -> Any:
        """The trial's value. A sweeper reads nothing else of what Hydra calls a job."""
        if self.error:
            raise self.error
        return self.values[0] if len(self.values) == 1 else self.values


class Search:
    """Runs a sweeper plugin to its end.

    `train` plans and trains a batch's runs, and returns their rows, or in a dry run None.
    """

    def __init__(
        self,
        composer: Composer,
        planner: Planner,
        train: Callable[[list[RequestedRun]], Runs | None],
        say: Callable[[str], None],
    ) -> None:
        self.composer = composer
        self.planner = planner
        self.train = train
        self.say = say
        columns = composer.launch_keys["objective"]
        columns = columns if isinstance(columns, list) else [columns]
        self.objectives = [Objective(str(column)) for column in columns if column is not None]
        overrides = last_of_each_key([*composer.base.sweeper_params, *composer.words])
        self.words = [str(override.input_line) for override in overrides]
        self.fixed = [word for word in self.words if not parse(word).is_sweep_override()]
        self.trials: list[SearchTrial] = []
        self.config = self._sweepers_config()

    def run(self) -> bool:
        """Run the search. False if all trials failed, or more than `max_failure_rate` allows."""
        completed = self._sweep()
        if self.trials and not any(trial.run_ids for trial in self.trials):
            raise UserError(f"every trial was refused: {self.trials[0].error}")
        return completed

    def summary(self) -> Iterator[str]:
        valued = [trial for trial in self.trials if not trial.error]
        yield f"{plural(len(self.trials), 'trial')}, {len(self.trials) - len(valued)} failed."
        for index, (objective, direction) in enumerate(self._directed_objectives if valued else []):
            pick, word = (max, "Highest") if direction == "maximize" else (min, "Lowest")
            values = [trial.values[index] for trial in valued]
            best = valued[values.index(pick(values))]
            yield f"{word} {objective.column}: {self._describe(best)}"

    @property
    def _directed_objectives(self) -> list[tuple[Objective, str]]:
        """Pair each objective with its direction. Only Optuna's sweeper is sure to have them."""
        directions = self.config.hydra.sweeper.get("direction") or repeat("minimize")
        return list(zip(self.objectives, directions, strict=False))

    def _sweep(self) -> bool:
        for name in ("optuna.storages", "hydra_plugins.hydra_optuna_sweeper"):  # we print the same
            logging.getLogger(name).setLevel(logging.CRITICAL)
        context = HydraContext(self.composer.loader, Callbacks())
        space = [self._for_the_sweeper(word) for word in self.words if not word.startswith("~")]
        if "params" in self.config.hydra.sweeper:
            self.config.hydra.sweeper.params = None  # they are among the words
        try:
            sweeper = Plugins.instance().instantiate_sweeper(
                config=self.config, hydra_context=context, task_function=self._run_batch
            )
            sweeper.sweep(space)
        except _DryRunEndedError:
            pass
        except (UserError, ValueError) as error:
            errors = [trial.error for trial in self.trials]
            if error in errors or (isinstance(error, ValueError) and errors and all(errors)):
                return False
            if isinstance(error, UserError) or errors:
                raise
            raise UserError(f"the search cannot start: {error}") from None
        return not all(trial.error for trial in self.trials)

    def _for_the_sweeper(self, word: str) -> str:
        """Rewrite an override for the sweeper, and print the values that it can draw.

        The files of a swept group are read now, so that later edits do not reach the search.
        """
        override = parse(word)
        key = override.get_key_element()
        sweep = override.value()
        if isinstance(sweep, IntervalSweep):
            kind = "whole number" if type(sweep.start) is type(sweep.end) is int else "number"
            self.say(f"{key} can be any {kind} from {sweep.start} to {sweep.end}, both included")
        elif override.is_sweep_override():
            values = [getattr(v, "text", v) for v in swept_values(override, self.composer)]
            self.say(f"{key} can be {some_values(values) or 'nothing'}")
            if self.composer.is_group(override.key_or_group):
                for option in values:
                    self.composer.loader.repository.load_config(f"{key_of(override)}/{option}")
            if isinstance(sweep, RangeSweep) and values:  # to Optuna, a range includes its end
                return f"{key}=range({min(values)},{round(max(values), 12)},{abs(sweep.step)})"
        return word

    def _sweepers_config(self) -> DictConfig:
        config = copy.deepcopy(self.composer.master)
        sweeper = config.hydra.sweeper
        with open_dict(config.hydra):
            config.hydra.launcher = _LAUNCHER
        if "n_trials" not in sweeper:
            return config
        if not self.objectives:
            raise UserError("a search needs objective=COLUMN, as in objective=val_acc")
        for key in ("n_trials", "n_jobs"):
            if sweeper[key] < 1:
                raise UserError(f"hydra.sweeper.{key} must be at least 1, not {sweeper[key]}")
        if not 0 <= sweeper.max_failure_rate <= 1:
            raise UserError("hydra.sweeper.max_failure_rate must be from 0 to 1")
        given = sweeper.direction or [objective.direction for objective in self.objectives]
        sweeper.direction = [given] if isinstance(given, str) else list(given)
        if len(sweeper.direction) != len(self.objectives):
            raise UserError("hydra.sweeper.direction needs one entry for each objective")
        if sweeper.storage and version("optuna") < "3" and version("sqlalchemy") >= "2":
            raise UserError(
                "this Optuna's storage needs `pip install 'sqlalchemy<2'`. Without a storage, a "
                "search with hydra.sweeper.sampler.seed=0 continues when you repeat its command"
            )
        if self.composer.launch_keys["dry_run"]:
            sweeper.storage = None
        return config

    def _run_batch(self, batch: Sequence[Sequence[str]]) -> list[SearchTrial]:
        trials = [self._trial(words) for words in batch]
        if playable := [trial for trial in trials if not trial.error]:
            trained = self.train([run for trial in playable for run in trial.requests])
            if trained is None:
                self.say("These are the first trials. Later ones depend on their results.")
                raise _DryRunEndedError
            Path(self.config.hydra.sweep.dir).mkdir(parents=True, exist_ok=True)  # for its summary
            rows = {row["run_id"]: row for row in trained}
            for trial in playable:
                runs = [rows[run] for run in trial.run_ids]
                try:
                    trial.values = [
                        objective.value(runs, direction)
                        for objective, direction in self._directed_objectives
                    ]
                except NoValueError as error:
                    trial.error = error
        for trial in trials:
            self.trials.append(trial)
            self.say(f"trial {len(self.trials)}: {self._describe(trial)}")
        return trials

    def _trial(self, words: Sequence[str]) -> SearchTrial:
        """Plan a trial. A mistyped key ends the search, and a refused value only this trial."""
        fixed = {key_of(parse(word)) for word in self.fixed}
        chosen = [word for word in words if key_of(parse(word)) not in fixed]
        if not chosen:
            raise UserError("nothing to search: give a range, as in 'optimizer.lr=interval(0,1)'")
        trial = SearchTrial(
            chosen, expand(self.composer, [*self.fixed, *chosen], self.planner.store)
        )
        try:
            configs = [self.planner.resolve(request) for request in trial.requests]
        except UserError as error:
            trial.error = error
            return trial
        for config in configs:
            for objective in self.objectives:
                objective.check(config)
        stored = self.planner.store.folders()
        for request, config in zip(trial.requests, configs, strict=True):
            trial.run_ids += self.planner.runs_by_id(request, config, stored)
        return trial

    def _describe(self, trial: SearchTrial) -> str:
        words = printable(" ".join(trial.words))
        if trial.error:
            return f"{words} failed: {printable(str(trial.error))}"
        values = {
            objective.column: show(value) if isfinite(value) else "none, as it did not converge"
            for objective, value in zip(self.objectives, trial.values, strict=True)
        }
        ids = trial.run_ids
        runs = f"run {ids[0]}" if len(ids) == 1 else f"{len(ids)} runs"
        return f"{words} gave {assignments(values)} ({runs})" if values else f"{words} ({runs})"
