"""Group runs into conditions, with one sample for each seed, and take each condition's means."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from statistics import fmean
from typing import Any, NamedTuple

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.columns import declared, find_column
from lewis_hydra.analysis.comparison.runs import (
    Differences,
    counted_once,
    differences,
    has_effect,
    is_label,
    is_version,
)
from lewis_hydra.analysis.design import Design, is_keyword
from lewis_hydra.analysis.grouping import (
    by_setting,
    count_distinct,
    group_by,
    having,
    is_number,
    numbers,
)
from lewis_hydra.analysis.records import (
    DEFAULT_ROW,
    NO_CLASSES,
    Runs,
    all_columns,
    converged,
    finished,
    playable,
)
from lewis_hydra.analysis.rows import one_of
from lewis_hydra.analysis.settings import usual_measures
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed, assignments, by_value, plural, short_names

CONTROL = "control"
MAX_CONDITIONS = 500
CENSORED = "steps_to_converge"  # the column that a run which did not converge has no value in
_OUR_COLUMNS = (
    "metric",
    "n",
    "mean",
    "low",
    "high",
    "step",
    "stage",
    "key",
    "test",
    "a",
    "b",
    "p",
    "estimate",
    "effect_size",
    "p_holm",
    "F",
    "df1",
    "df2",
)
_ABLATION_UP_TO = 12  # settings. More make a grid
_REPLICATES = ("parent", "seed", "game.split_seed")  # the first that varies tells samples apart


class Condition(NamedTuple):
    """The runs that share their values of the compared keys."""

    values: Json  # by key, as the user named it
    finished: Runs
    runs: Runs  # those that count
    samples: list[Json]  # a row for each seed: its run's metrics, or its runs' means

    @property
    def converged(self) -> int:
        return len(converged(self.finished))

    def estimate(self, column: str) -> Estimate:
        return statistics.average(numbers(self.samples, column), declared(column).bounds)

    def mean(self, column: str) -> float | None:
        return statistics.mean(numbers(self.runs, column)).value


def by_sample(runs: Runs) -> list[Runs]:
    """Group runs into samples. Those of one seed, or of one parent, are not independent."""
    known = [key for key in _REPLICATES if all(run[key] is not None for run in runs)]
    unit = next((key for key in known if len({run[key] for run in runs}) > 1), "seed")
    return [own for _, own in group_by(runs, [unit])]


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
    # In an ablation: each setting's name in order, with its full name, and the control's keys.
    settings: dict[str, str] = field(default_factory=dict)
    control: Json | None = None

    @property
    def measured(self) -> dict[str, str]:
        return self.against | self.metrics

    def levels(self, key: str) -> list[Any]:
        """List the values that a key takes, in the order in which they are shown."""
        return sorted({condition.values.get(key) for condition in self.conditions}, key=self._place)

    def name_of(self, value: object) -> str:
        """Name a key's value for people: as it is typed, or by what tells it from the others."""
        return self._names.get(as_typed(value), as_typed(value))

    @cached_property
    def _names(self) -> dict[str, str]:
        names: dict[str, str] = {}
        for key in self.keys:
            names |= self.settings if key == "setting" else short_names(self.levels(key))
        return names

    def _place(self, value: object) -> tuple[int, Any]:
        first = list(self.settings) or [NO_CLASSES]  # what the others are measured from
        return (-1, first.index(value)) if value in first else by_value(value)

    @cached_property
    def conditions(self) -> list[Condition]:
        conditions = []
        for values, runs in group_by(self.rows, list(self.keys.values())):
            done = finished(runs)
            counted = converged(done) if self.converged_only else done
            named = dict(zip(self.keys, values.values(), strict=True))
            conditions.append(Condition(named, done, counted, self.samples_of(counted)))
        return sorted(conditions, key=lambda c: list(map(self._place, c.values.values())))

    def samples_of(self, runs: Runs) -> list[Json]:
        """Make a row for each sample among these runs, with its mean of each metric."""
        samples = []
        for own in by_sample(runs):
            sample = {}
            for column in ("converged", *self.measured.values()):
                if values := numbers(own, column):
                    sample[column] = fmean(values) if len(values) > 1 else values[0]
            samples.append(sample)
        return samples

    @cached_property
    def runs(self) -> Runs:
        return [run for condition in self.conditions for run in condition.runs]

    @cached_property
    def censored(self) -> Runs:
        """The runs that have no `steps_to_converge`, if that is compared."""
        compared = CENSORED in self.measured.values()
        return [
            run for run in having(self.runs, CENSORED) if compared and run["converged"] is False
        ]

    @cached_property
    def groups(self) -> list[Json]:
        """The table `groups`, which has a row for each metric and condition."""
        rows = []
        for metric, column in self.measured.items():
            for condition in self.conditions:
                values = numbers(condition.samples, column)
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
            keys = [key for key in self.keys.values() if not is_version(key)]
            pooled = differences([runs for _, runs in group_by(self.runs, keys)], keys).pooled
            return Differences(list(filter(is_version, pooled)), [], [], [])
        found = differences([c.runs for c in self.conditions if c.runs], self.keys.values())
        if self.control is None:
            return found
        return found._replace(confounded=Design(self.runs).confounded)

    @cached_property
    def obstacle(self) -> str | None:
        """The reason, if any, why these conditions must not be tested against each other."""
        pooled, _, unequal, _ = self.differences
        if "corrections" in pooled:
            return (
                "a condition holds runs from before and after a correction: choose the new ones "
                "with --where outdated=false, or the old ones with --where corrections=null"
            )
        if self.pool:
            return None
        if key := next(filter(is_version, pooled), ""):
            how = f"a condition holds runs of several versions of {key.rpartition('.')[0]}"
        elif key := next(iter(unequal), ""):
            how = f"conditions hold unequal mixes of {key}, which could pass for an effect"
        else:
            return None
        counts = Counter(as_typed(run.get(key)) for run in self.runs).most_common(4)
        held = ", ".join(f"{plural(count, 'run')} with {value}" for value, count in counts)
        advice = f"choose runs with --where {key}=VALUE or --sweep"
        if not self.against:
            advice += ", compare by that key too, or average over it with --pool"
        return f"{how} ({held}): {advice}"

    @cached_property
    def mixing(self) -> list[str]:
        """The warnings about other keys that the conditions mix. Figures carry them too."""
        pooled, confounded, unequal, _ = self.differences
        alone = [key for key in confounded if key not in unequal and not self.settings]
        said = [
            (pooled, "Each seed's runs are averaged over {}."),
            (unequal, "Conditions hold unequal mixes of {}, which may explain a difference."),
            (alone, "Conditions also differ in {}, which may explain a difference."),
        ]
        return [sentence.format(", ".join(keys)) for keys, sentence in said if keys]

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the numbers."""
        said = list(self.mixing)
        if derived := self.differences.derived:
            said.append(f"Conditions differ in values derived from keys: {', '.join(derived)}.")
        if self.censored:
            said.append(
                f"{plural(len(self.censored), 'run')} did not converge. Those rank last in tests, "
                f"and count as {self.censored[0][CENSORED]} steps in means, which are lower bounds."
            )
        states = Counter(row["status"] for row in self.rows if not row.done)
        if self.converged_only:
            states["unconverged"] = sum(len(c.finished) - c.converged for c in self.conditions)
        left = [plural(count, f"{state} run") for state, count in states.items() if count]
        left += [f"{plural(count, 'run')} {reason}" for reason, count in self.repeats.items()]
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
            raise UserError(f"no finished run has a value of {name}")
    if against:  # a condition for each setting. The last key gives the colours
        keys = {key: key for key in Design(rows).axes if key not in keys.values()} | keys
    elif count_distinct(rows, *keys.values()) > MAX_CONDITIONS:
        raise UserError(f"{', '.join(keys)} make over {MAX_CONDITIONS} conditions, the limit")

    comparison = Comparison(rows, keys, chosen, against, converged_only, baseline, pool, repeats)
    if "setting" in keys:
        comparison = _as_ablation(comparison)
    if not comparison.runs:
        raise UserError(f"of {plural(len(done), 'finished run')}, none converged")
    if baseline is not None:
        levels = comparison.levels(first := next(iter(keys)))
        if not any(map(one_of([comparison.baseline]), levels)):
            listed = ", ".join(map(as_typed, levels))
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
    keys = Design(rows).axes
    # A class and its keyword make no grid, since the other classes lack that keyword.
    no_grid = len(keys) > 2 or any(is_keyword(a, b) for a, b in permutations(keys, 2))
    return ["setting"] if no_grid and len(by_setting(rows)) <= _ABLATION_UP_TO else keys


def _default_keys(rows: Runs) -> list[str]:
    if not (keys := keys_to_compare(rows)):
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
        return any(len(set(numbers(own, name))) > 2 for own in by_setting(Design(runs).runs))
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


def _as_ablation(comparison: Comparison) -> Comparison:
    """Choose a control, and name each other setting by how it differs from that.

    The control is the setting nearest to all the others, or among equals, to the defaults. A
    setting's name has the fewest keys that tell the settings apart. Its full name, which people
    see, adds the keys that change along with those.
    """
    design = Design(comparison.rows)
    keys = design.axes
    examples = design.settings

    def changes(row: Json, base: Json) -> Json:
        return {key: row.get(key) for key in keys if row.get(key) != base.get(key)}

    def distance(row: Json, base: Json) -> int:
        """Count the changes. Another class is one change, whatever keywords come with it."""
        changed = changes(row, base)
        return sum(not any(is_keyword(key, other) for other in changed) for key in changed)

    def remoteness(row: Json) -> tuple[object, ...]:
        to_others = sum(distance(other, row) for other in examples)
        return to_others, distance(row, DEFAULT_ROW), by_value([row.get(key) for key in keys])

    def place(row: Json) -> tuple[object, ...]:
        changed = changes(row, control)
        return len(changed), list(map(keys.index, changed)), by_value(list(changed.values()))

    control = min(examples, key=remoteness)
    along = design.confounded
    names, full_names = {}, {}
    for row in sorted(examples, key=place):
        changed = changes(row, control)
        also = {k: row.get(k) for k in along if row.get(k) != control.get(k) and has_effect(k, row)}
        name = names[row["setting"]] = CONTROL if row is control else _named_by(changed, keys)
        full_names[name] = _named_by(changed | also, [*keys, *along]) if also else name
    baseline = comparison.baseline
    if next(iter(comparison.keys)) == "setting":
        by_full_name = {full: name for name, full in full_names.items()}
        baseline = CONTROL if baseline is None else by_full_name.get(baseline, baseline)
    return replace(
        comparison,
        rows=[row | {"setting": names[row["setting"]]} for row in comparison.rows],
        baseline=baseline,
        settings=full_names,
        control={key: control.get(key) for key in keys},
    )


def _named_by(changes: Json, keys: Sequence[str]) -> str:
    """Name a setting by its changes. A key loses its group, unless another ends alike."""
    endings = Counter(key.rpartition(".")[2] for key in keys)
    named = {}
    for key, value in changes.items():
        ending = key.rpartition(".")[2]
        named[ending if endings[ending] == 1 and ending != "name" else key] = value
    return assignments(named)
