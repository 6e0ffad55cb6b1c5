"""Group runs into conditions, and those into samples, and take the means."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations
from typing import Any, NamedTuple

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.columns import MISSING_CORRECTIONS, declared, find_column
from lewis_hydra.analysis.comparison.ablation import CONTROL, Ablation, ablation_of
from lewis_hydra.analysis.comparison.runs import (
    Differences,
    counted_once,
    differences,
    has_versions,
    is_label,
    lacks_class,
    languages_of_one_parent,
    merge_rounding_errors,
)
from lewis_hydra.analysis.comparison.samples import Samples, Sampling
from lewis_hydra.analysis.design import Design, is_keyword
from lewis_hydra.analysis.grouping import (
    LARGEST,
    by_setting,
    count_distinct,
    having,
    is_number,
    numbers,
    partition,
)
from lewis_hydra.analysis.records import (
    BUILT_IN,
    NO_CLASSES,
    Runs,
    all_columns,
    converged,
    distinct_runs,
    finished,
    playable,
)
from lewis_hydra.analysis.selection import one_of
from lewis_hydra.analysis.settings import further_measures, usual_measures
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.analysis.versions import version_notes
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed, by_value, plural, short_names

MAX_CONDITIONS = 500
CENSORED = "steps_to_converge"  # the column that a run which did not converge has no value in
TEST_COLUMNS = (
    "key",
    "test",
    "a",
    "b",
    "n",
    "estimate",
    "low",
    "high",
    "effect_size",
    "p",
    "p_holm",
)
ANOVA_COLUMNS = ("F", "df1", "df2")
_OUR_COLUMNS = ("metric", "mean", "step", "stage", *TEST_COLUMNS, *ANOVA_COLUMNS)
_ABLATION_UP_TO = 12  # settings. More make a grid


class Condition(NamedTuple):
    """The runs that share their values of the compared keys."""

    values: Json  # by key, as the user named it
    finished: Runs
    runs: Runs  # the rows that count
    samples: Samples

    @property
    def converged(self) -> int:
        return len(converged(self.finished))

    def estimate(self, column: str) -> Estimate:
        return statistics.average(numbers(self.samples.values(), column), declared(column).bounds)

    def mean(self, column: str) -> float | None:
        return statistics.mean(numbers(self.runs, column)).value


@dataclass(frozen=True)
class Comparison:
    """Conditions side by side on some metrics, or those metrics against another."""

    rows: Runs  # finished or not, and each counted once
    keys: dict[str, str]  # those that make the conditions: their columns, by the names typed
    metrics: dict[str, str]
    against: dict[str, str] = field(default_factory=dict)  # the metric on the x axis, if any
    converged_only: bool = False
    baseline: str | None = None
    pool: bool = False  # whether the user accepts conditions that mix other keys unequally
    repeats: Counter[str] = field(default_factory=Counter)  # runs left out, by reason
    ablation: Ablation | None = None

    @property
    def measured(self) -> dict[str, str]:
        return self.against | self.metrics

    def levels(self, key: str) -> list[Any]:
        """List the values that a key takes, in the order in which they are shown."""
        return sorted({condition.values.get(key) for condition in self.conditions}, key=self._place)

    def name_of(self, key: str, value: object) -> str:
        """Name a key's value for people: as it is typed, or by what tells it from the others."""
        return self._names[key].get(as_typed(value), as_typed(value))

    def level_called(self, key: str, name: str) -> list[Any]:
        """List the values of a key that a user means: as typed, or as they are shown."""
        levels = self.levels(key)
        meant = [v for v in levels if one_of([name])(v) or self.name_of(key, v) == name]
        return meant or [v for v in levels if name == NO_CLASSES and v == BUILT_IN]

    @cached_property
    def _names(self) -> dict[str, dict[str, str]]:
        names = {}
        for key, column in self.keys.items():
            names[key] = short_names(self.levels(key))
            unset = [row for row in self.rows if row.get(column) is None]
            if key == "setting" and self.ablation:
                names[key] = self.ablation.full_names
            elif all(lacks_class(column, row) for row in unset):
                names[key][as_typed(None)] = NO_CLASSES
        return names

    def _place(self, value: object) -> tuple[int, Any]:
        first = [*(self.ablation.full_names if self.ablation else ()), NO_CLASSES, BUILT_IN]
        return (-1, first.index(value)) if value in first else by_value(value)

    @cached_property
    def sampling(self) -> Sampling:
        columns = self.keys.values()
        return Sampling(list(partition(self._counted(self.rows), *columns).values()), columns)

    def _counted(self, rows: Runs) -> Runs:
        return converged(finished(rows)) if self.converged_only else finished(rows)

    @cached_property
    def conditions(self) -> list[Condition]:
        conditions = []
        for values, rows in partition(self.rows, *self.keys.values()).items():
            named = dict(zip(self.keys, values, strict=True))
            counted = self._counted(rows)
            samples = self.sampling.samples(counted, self.measured.values())
            conditions.append(Condition(named, distinct_runs(finished(rows)), counted, samples))
        return sorted(conditions, key=lambda c: list(map(self._place, c.values.values())))

    @cached_property
    def runs(self) -> Runs:
        return [run for condition in self.conditions for run in condition.runs]

    @cached_property
    def censored(self) -> Runs:
        """The runs that have no `steps_to_converge`, if that is compared."""
        compared = CENSORED in self.measured.values()
        runs = distinct_runs(having(self.runs, CENSORED)) if compared else []
        return [run for run in runs if run["converged"] is False]

    @cached_property
    def groups(self) -> list[Json]:
        """The table `groups`, which has a row for each metric and condition."""
        rows = []
        for metric, column in self.measured.items():
            for condition in self.conditions:
                values = numbers(condition.samples.values(), column)
                rows.append(
                    {
                        "metric": metric,
                        **condition.values,
                        "n": len(values),
                        "finished": len(condition.finished),
                        "converged": condition.converged,
                        **condition.estimate(column).cells("mean"),
                        "sd": statistics.sd(values) if len(values) > 1 else None,
                        "pooled": " ".join(self.differences.pooled) or None,
                        **{c: condition.mean(c) for c in ("steps", "n_candidates", "chance")},
                    }
                    | condition.values
                )
        return rows

    @cached_property
    def differences(self) -> Differences:
        """The keys, beside those compared, in which the runs differ."""
        if self.against:  # each setting is taken by itself, but must not be there in two versions
            keys = [key for key in self.keys.values() if not has_versions(key, self.runs)]
            found = differences(list(partition(self.runs, *keys).values()), keys)
            return Differences(found.versioned, [], [], [], found.versioned)
        found = differences([c.runs for c in self.conditions if c.runs], self.keys.values())
        return found._replace(confounded=Design(self.runs).confounded) if self.ablation else found

    @cached_property
    def obstacle(self) -> str | None:
        """The reason, if any, why these conditions must not be tested against each other."""
        pooled, _, unequal, _, versioned = self.differences
        if MISSING_CORRECTIONS in pooled:
            return (
                "a condition holds runs from before and after a correction: choose the new ones "
                f"with --where outdated=false, or old ones by their {MISSING_CORRECTIONS}"
            )
        for condition in self.conditions:
            if parents := languages_of_one_parent(condition.runs):
                return (
                    "a parent was trained again, and a condition holds learners of its several "
                    f"languages ({', '.join(parents)}): leave one out with "
                    f"--where 'parent!={parents[-1]}', or choose runs with --sweep"
                )
        if self.pool:
            return None
        if key := next(iter(versioned), ""):
            how = f"a condition holds runs of several versions of {key.removesuffix('._source_')}"
        elif key := next(iter(unequal), ""):
            how = f"conditions hold unequal mixes of {key}, which could pass for an effect"
        else:
            return None
        counts = Counter(as_typed(run.get(key)) for run in self.runs).most_common(4)
        held = ", ".join(f"{plural(count, 'run')} with {value}" for value, count in counts)
        advice = f"choose runs with --where {key}=VALUE or --sweep"
        if not self.against:
            advice += ", compare by that key too, or average over it with --pool"
        return ". ".join([f"{how} ({held}): {advice}", *version_notes(self.runs)])

    @cached_property
    def mixing(self) -> list[str]:
        """The warnings about other keys that the conditions mix. Figures carry them too."""
        pooled, confounded, unequal, *_ = self.differences
        alone = [key for key in confounded if key not in unequal and not self.ablation]
        unit = "parent" if self.sampling.unit == "parent" else "seed"
        said = [
            (pooled, f"Each {unit}'s runs are averaged over {{}}."),
            (unequal, "Conditions hold unequal mixes of {}, which may explain a difference."),
            (alone, "Conditions also differ in {}, which may explain a difference."),
        ]
        return [sentence.format(", ".join(keys)) for keys, sentence in said if keys]

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        said = [*self.mixing, *version_notes(self.runs)]
        if derived := self.differences.derived:
            said.append(f"Conditions differ in values derived from keys: {', '.join(derived)}.")
        if outdated := [run for run in distinct_runs(self.runs) if run["outdated"]]:
            missing = ", ".join(sorted({run[MISSING_CORRECTIONS] for run in outdated}))
            said.append(
                f"Outdated: {plural(len(outdated), 'run')} from before a correction ({missing}). "
                "The same launch trains them anew."
            )
        if self.censored:
            said.append(
                f"{plural(len(self.censored), 'run')} did not converge. Those rank last in tests, "
                f"and count as {self.censored[0][CENSORED]} steps in means, which are lower bounds."
            )
        states = Counter(row["status"] for row in distinct_runs(self.rows) if not row.done)
        if self.converged_only:
            states["unconverged"] = sum(len(c.finished) - c.converged for c in self.conditions)
        left = [plural(count, f"{state} run") for state, count in states.items() if count]
        left += [f"{plural(count, 'run')} {reason}" for reason, count in self.repeats.items()]
        for column in dict.fromkeys([*self.measured.values(), *further_measures(self.runs)]):
            values = (run.get(column) for run in self.runs)
            if count := sum(isinstance(x, float) and abs(x) >= LARGEST for x in values):
                left.append(f"{plural(count, 'value')} of {column} beyond {LARGEST:g}")
        return [*said, f"Left out: {', '.join(left)}."] if left else said


def compare_runs(
    rows: Runs,
    by: Sequence[str] = (),
    metrics: Sequence[str] = (),
    *,
    converged_only: bool = False,
    baseline: str | None = None,
    pool: bool = False,
) -> Comparison:
    """Compare runs by some keys, or those that vary, on some metrics, or the usual ones."""
    rows = playable(rows)
    done = finished(rows)
    columns = all_columns(rows)
    if not done:
        raise UserError(f"there is nothing to compare: {plural(len(rows), 'run')}, none finished")
    keys, against = _keys_and_metric(by or _default_keys(rows), columns, done)
    if against and (len(against) > 1 or pool or baseline is not None):
        name = next(iter(against))
        raise UserError(
            f"--by {name} is a metric, so it takes no other, no --baseline and no --pool"
        )
    usual = [column for column in usual_measures(done) if column not in against.values()]
    chosen = {name: find_column(name, columns) for name in metrics or usual or ["train_acc"]}

    rows, repeats = counted_once(rows, keys.values() if by else _kept_apart(done))
    _fill_in(rows, converged_only)
    for name, column in (against | chosen).items():
        if any(isinstance(row.get(column), str | list) for row in done):
            raise UserError(f"{name} is not a number, so it cannot be a metric")
        if not numbers(finished(rows), column):
            raise UserError(f"no finished run has a value of {name} that is below {LARGEST:g}")
        merge_rounding_errors(finished(rows), column)
    if against:  # a condition for each setting. The last key gives the colours
        keys = {key: key for key in Design(rows).axes if key not in keys.values()} | keys
    elif count_distinct(rows, *keys.values()) > MAX_CONDITIONS:
        raise UserError(f"{', '.join(keys)} make over {MAX_CONDITIONS} conditions, the limit")

    ablation = ablation_of(rows) if "setting" in keys else None
    if ablation:
        rows = [row | {"setting": ablation.names[row["setting"]]} for row in rows]
        if baseline is None and next(iter(keys)) == "setting":
            baseline = CONTROL
    comparison = Comparison(
        rows, keys, chosen, against, converged_only, baseline, pool, repeats, ablation
    )
    if not comparison.runs:
        raise UserError(f"of {plural(len(done), 'finished run')}, none converged")
    first = next(iter(keys), "")
    if baseline is not None and not comparison.level_called(first, baseline):
        listed = ", ".join(comparison.name_of(first, level) for level in comparison.levels(first))
        raise UserError(f"the baseline must be a value of {first} ({listed}), not {baseline!r}")
    return comparison


def _keys_and_metric(
    by: Sequence[str], columns: list[str], runs: Runs
) -> tuple[dict[str, str], dict[str, str]]:
    """Sort what `by` names into keys, which make conditions, and metrics, which runs measured."""
    named = {name: find_column(name, columns) for name in by}
    if len(named) > 2 or len(set(named.values())) < len(named):
        raise UserError(f"compare by one key or by two different ones, not by {', '.join(named)}")
    measured = {name: column for name, column in named.items() if _is_measured(column, runs)}
    keys = {name: column for name, column in named.items() if name not in measured}
    if taken := next((name for name in keys if name in _OUR_COLUMNS), None):
        raise UserError(f"a comparison's tables have a column {taken} of their own: rename yours")
    return keys, measured


def _kept_apart(rows: Runs) -> list[str]:
    """Let continued runs, and learners' parents, make conditions only if nothing else varies."""
    return [] if Design(counted_once(rows)[0]).axes else ["setting", "parent"]


def keys_to_compare(rows: Runs) -> list[str]:
    """List the keys that vary, or `setting` if they make no grid and the settings are few."""
    rows, _ = counted_once(finished(rows), _kept_apart(finished(rows)))
    design = Design(rows)
    keys = design.axes + design.factors
    # A class and its keyword make no grid, since the other classes lack that keyword.
    no_grid = len(design.axes) > 2 or any(is_keyword(a, b) for a, b in permutations(keys, 2))
    return ["setting"] if no_grid and len(by_setting(rows)) <= _ABLATION_UP_TO else keys


def _default_keys(rows: Runs) -> list[str]:
    # Early in a sweep, only the runs that are still to come show what it varies.
    keys = keys_to_compare(rows) or Design(counted_once(rows)[0]).axes[:2]
    if not keys:
        raise UserError("these runs all have the same setting: --by setting gives its means")
    if len(keys) > 2:
        raise UserError(
            f"these runs differ in {', '.join(keys)}: name one or two keys to compare by"
        )
    return keys


def _is_measured(name: str, runs: Runs) -> bool:
    """Return whether a column holds a number that a run measured, and not one that it was given."""
    if not all(is_number(run.get(name)) or run.get(name) is None for run in runs):
        return False
    if is_label(name):
        design = Design(runs)
        settings = by_setting(design.runs)
        return name not in design.factors and any(len(set(numbers(s, name))) > 2 for s in settings)
    return declared(name).kind == "result"


def _fill_in(rows: Runs, converged_only: bool) -> None:
    """Add the values that runs lack for a known reason, so that those runs do not drop out."""
    done = finished(rows)
    failing = [row for row in done if row["converged"] is False and not converged_only]
    longest = max([*numbers(failing, "steps"), *numbers(done, CENSORED)], default=None)
    for row in failing:
        row[CENSORED] = longest
    for column in (column for column in all_columns(rows) if column.endswith("_acc_noisy")):
        for row in (row for row in done if not row["channel.noise"]):
            if row.get(column) is None:
                row[column] = row.get(column.removesuffix("_noisy"))
