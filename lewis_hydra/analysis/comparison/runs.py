"""Decide which runs a comparison counts, and find what else sets its conditions apart."""

from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction
from math import inf
from typing import NamedTuple

from lewis_hydra.analysis.rows import (
    BUILT_IN,
    CONFIG,
    DEFAULT_ROW,
    DERIVED,
    class_key_of,
    column_name,
    is_key,
    key_columns,
)
from lewis_hydra.analysis.settings import (
    RESOLVED,
    count_distinct,
    differing_keys,
    follows,
    group_by,
    is_keyword,
    mixes_corrections,
    normalised,
    one_per_setting,
)
from lewis_hydra.config import keys_without_effect
from lewis_hydra.store.files import Json
from lewis_hydra.tables import by_value

_BUDGET = ("training.max_steps", "training.max_epochs")
# Runs that differ only in these keys are one run, stopped at different steps.
_STOPPING = (*_BUDGET, "training.stop_acc", "training.patience")
_NO_EFFECT = "_no_effect"  # a row's keys that change nothing in its run


def is_version(key: str) -> bool:
    """Return whether a key tells apart runs of one config that different code has trained."""
    return key == "corrections" or key.endswith("._source_")


def repeats_runs(key: str) -> bool:
    """Return whether a seed gives much the same run at each value of this key."""
    return key in _STOPPING or is_version(key)


def is_label(column: str) -> bool:
    """Return whether the user added this column to a DataFrame."""
    return column not in DEFAULT_ROW and not is_key(column)


def counted_once(rows: list[Json], by: Collection[str] = ()) -> tuple[list[Json], Counter[str]]:
    """Return the rows without repeats of a run, and how many were left out for which reason.

    Of runs that differ only in keys without effect, one counts, and of runs that differ only in
    when they stop, the longest. What `by` names keeps runs apart. A `setting` of the result is
    shared by all the runs that are replicates of each other.
    """
    rows = normalised(rows)
    configs = {row["setting"]: row[CONFIG] for row in rows}
    idle = {name: set(map(column_name, keys_without_effect(c))) for name, c in configs.items()}
    rows = [
        row | {_NO_EFFECT: idle[row["setting"]], "seed": -i if row["seed"] is None else row["seed"]}
        for i, row in enumerate(rows, 1)  # a file need not name its runs' seeds
    ]
    examples = one_per_setting(rows)
    keys = [k for k in key_columns(rows) if count_distinct(examples, RESOLVED.get(k, k)) > 1]
    labels = list(filter(is_label, by))
    stopping = [key for key in _STOPPING if key not in by and "setting" not in by]

    def effective(row: Json, ignored: Collection[str]) -> tuple[object, ...]:
        """Return a run's values of the keys that vary, with None for those without effect."""
        blank = row[_NO_EFFECT].union(ignored)
        return tuple(None if key in blank else row.get(RESOLVED.get(key, key)) for key in keys)

    families: dict[object, list[Json]] = {}
    for row in rows:
        # With stages or generations, the stopping keys may end each, and so shape the whole run.
        ignored = () if row["training.stages"] or row["population.generations"] > 1 else stopping
        families.setdefault((effective(row, ignored), *map(row.get, labels)), []).append(row)
    kept: list[Json] = []
    left_out: Counter[str] = Counter()
    for family in families.values():
        kept += [row for row in family if row["status"] != "done"]
        finished = [row for row in family if row["status"] == "done"]
        for _, runs in group_by(finished, ["seed"]):
            run = max(runs, key=lambda row: (row["steps"] or 0, _budget(row)))
            for other in (other for other in runs if other is not run):
                same = all(other[key] == run[key] for key in _STOPPING)
                left_out["repeated by another" if same else "continued by a longer one"] += 1
            kept.append(_like_the_others(run, finished, keys))
    ids: dict[object, str] = {}
    for row in kept:
        setting = effective(row, ignored=() if "parent" in by else ("parent",))
        row["setting"] = ids.setdefault(setting, str(len(ids)))
    return kept, left_out


def _like_the_others(run: Json, family: list[Json], keys: list[str]) -> Json:
    """Give a run its family's values of the keys that made no difference to it.

    A family is the runs that differ only in their seed, in such keys, and in when they stop.
    """
    idle = [key for key in keys if key in run[_NO_EFFECT]]
    usual = min(family, key=lambda row: by_value([row.get(key) for key in idle])) if idle else run
    run = run | {key: usual.get(key) for key in idle}
    if run["stop_reason"] in ("reached", "stalled") and not run["learner"]:
        longest = max(family, key=_budget)
        run |= {key: longest[key] for key in _BUDGET}
    return run


def _budget(row: Json) -> list[float]:
    return [row[key] or inf for key in _BUDGET]


class Differences(NamedTuple):
    """The keys, beside those compared, in which the runs of a comparison differ."""

    pooled: list[str]  # within a condition
    confounded: list[str]  # between conditions
    unequal: list[str]  # both: conditions hold their values in different proportions
    derived: list[str]  # values that nobody typed, and that differ between conditions


def differences(conditions: Sequence[list[Json]], by: Collection[str]) -> Differences:
    """Find the other keys in which runs differ, within conditions and between them.

    `conditions` has the runs of each, and `by` the columns that made them.
    """
    runs = [run for condition in conditions for run in condition]
    pooled, confounded = [], []
    for key in (key for key in differing_keys(runs, ()) if key not in (*by, "parent")):
        mixes = _mixes(key, conditions)
        if key == "corrections":  # which follow from the other keys, unless a run is older
            within = any(map(mixes_corrections, conditions))
        else:
            within = any(len(mix) > 1 for mix in mixes)
        if within:
            pooled.append(key)
        if len(mixes) > 1 and not any(_defines(key, c, runs, pooled=within) for c in by):
            confounded.append(key)
    keys = key_columns(runs)
    derived = [
        column
        for column in DERIVED
        if column not in by
        and len(_mixes(column, conditions)) > 1
        and not any(all(run[column] == run.get(key) for run in runs) for key in keys)  # as typed
    ]
    return Differences(pooled, confounded, [key for key in pooled if key in confounded], derived)


def _mixes(column: str, conditions: Sequence[list[Json]]) -> set[frozenset[object]]:
    """Return the proportions in which conditions hold a column's values, where it matters."""
    counts = [Counter(r.get(column) for r in runs if has_effect(column, r)) for runs in conditions]
    return {frozenset((v, Fraction(n, c.total())) for v, n in c.items()) for c in counts if c}


def _defines(key: str, compared: str, runs: list[Json], *, pooled: bool) -> bool:
    """Return whether a key belongs to the compared column, and so is not another cause."""
    if is_label(compared):
        return not pooled or follows(compared, [key], runs)
    return not pooled and (is_keyword(key, compared) or is_keyword(compared, key))


def has_effect(column: str, row: Json) -> bool:
    """Return whether a column's value matters to a run. The row is from `counted_once`."""
    if column in DERIVED:
        return row[column] is not None
    owner = class_key_of(column)
    return column not in row[_NO_EFFECT] and not (owner and row.get(owner) in (None, BUILT_IN))
