"""Decide which runs a comparison counts, and find what else sets its conditions apart."""

from collections import Counter
from collections.abc import Collection, Sequence
from fractions import Fraction
from math import inf, isclose
from operator import itemgetter
from typing import NamedTuple

from lewis_hydra.analysis.columns import (
    DERIVED,
    MISSING_CORRECTIONS,
    class_key_of,
    declared,
    names_class,
)
from lewis_hydra.analysis.design import RESOLVED, Design, is_keyword, origin_of
from lewis_hydra.analysis.grouping import count_distinct, follows, group_by, having, partition
from lewis_hydra.analysis.records import (
    BUILT_IN,
    RunRecord,
    Runs,
    distinct_runs,
    finished,
    training_of,
)
from lewis_hydra.store.files import Json
from lewis_hydra.tables import ROUNDING_NOISE, as_typed, by_value, without_digests

_BUDGET = ("training.max_steps", "training.max_epochs")
# Runs that differ only in these keys are one run, stopped at different steps.
_STOPPING = (*_BUDGET, "training.stop_acc", "training.patience")


def is_version(key: str) -> bool:
    """Return whether a key tells apart runs of one config that different code has trained."""
    return key == MISSING_CORRECTIONS or key.endswith("._source_")


def has_versions(key: str, runs: Runs) -> bool:
    """Return whether these runs had several versions of the code or the file that a key names."""
    values = {as_typed(run.get(key)) for run in runs}
    return is_version(key) or len(set(map(without_digests, values))) < len(values)


def languages_of_one_parent(runs: Runs) -> list[str]:
    """List the values of `parent`, if any, that stand for one run before and after a `redo`."""
    cells: dict[str | None, list[str]] = {}
    for (parent,), own in partition(runs, "parent").items():
        cells.setdefault(origin_of(own[0]), []).append(str(parent))
    return next((sorted(own) for own in cells.values() if len(own) > 1), [])


def repeats_runs(key: str) -> bool:
    """Return whether a seed gives much the same run at each value of this key."""
    return key in _STOPPING or is_version(key)


def is_label(name: str) -> bool:
    """Return whether the user added this column to a DataFrame."""
    return declared(name).kind == "other"


def counted_once(rows: Runs, by: Collection[str] = ()) -> tuple[Runs, Counter[str]]:
    """Return the rows without repeats of a run, and how many were left out for which reason.

    Of runs that differ only in keys without effect, one counts, and of runs that differ only in
    when they stop, the longest. What `by` names keeps runs apart. A `setting` of the result is
    shared by all the runs that are replicates of each other.
    """
    design = Design(rows)
    rows = design.runs
    for place, row in enumerate(rows, 1):
        if row["seed"] is None:  # a file need not name its runs' seeds
            row["seed"] = -place
    keys = [k for k in design.keys if count_distinct(design.settings, RESOLVED.get(k, k)) > 1]
    labels = list(filter(is_label, by))
    stopping = [key for key in _STOPPING if key not in by and "setting" not in by]

    def effective(row: RunRecord, ignored: Collection[str]) -> tuple[object, ...]:
        """Return a run's values of the keys that vary, with None for those without effect."""
        blank = row.setting.without_effect.union(ignored)
        return tuple(None if key in blank else row.get(RESOLVED.get(key, key)) for key in keys)

    families: dict[object, Runs] = {}
    for row in rows:
        # With stages or generations, the stopping keys may end each, and so shape the whole run.
        ignored = () if row["training.stages"] or row["population.generations"] > 1 else stopping
        families.setdefault((effective(row, ignored), *map(row.get, labels)), []).append(row)
    kept: Runs = []
    left_out: Counter[str] = Counter()
    for family in families.values():
        kept += [row for row in family if not row.done]
        done = finished(family)
        for _, runs in group_by(done, ["seed"]):
            run = max(runs, key=lambda row: (row["steps"] or 0, _budget(row)))
            own = [row for row in runs if training_of(row) == training_of(run)]
            for other in distinct_runs([row for row in runs if row not in own]):
                same = all(other[key] == run[key] for key in _STOPPING)
                left_out["repeated by another" if same else "continued by a longer one"] += 1
            kept += [_like_the_others(row, done, keys) for row in own]
    ids: dict[object, str] = {}
    for row in kept:
        setting = effective(row, ignored=() if "parent" in by else ("parent",))
        row["setting"] = ids.setdefault(setting, str(len(ids)))
    return kept, left_out


def _like_the_others(run: RunRecord, family: Runs, keys: list[str]) -> RunRecord:
    """Give a run its family's values of the keys that made no difference to it.

    A family is the runs that differ only in their seed, in such keys, and in when they stop.
    """
    unused = [key for key in keys if key in run.setting.without_effect]
    usual = (
        min(family, key=lambda row: by_value([row.get(key) for key in unused])) if unused else run
    )
    run = run | {key: usual.get(key) for key in unused}
    if run["stop_reason"] in ("reached", "stalled") and not run["learner"]:
        longest = max(family, key=_budget)
        run |= {key: longest[key] for key in _BUDGET}
    return run


def _budget(row: RunRecord) -> list[float]:
    return [row[key] or inf for key in _BUDGET]


def merge_rounding_errors(runs: Runs, column: str) -> None:
    """Make values equal that differ only by rounding, or a test would tell them apart."""
    # A score up to 1 is a difference of larger numbers, so its error does not shrink with it.
    near_zero = ROUNDING_NOISE if declared(column).bounds[1] == 1 else 0
    kept = -inf
    for run in sorted(having(runs, column), key=itemgetter(column)):
        if isclose(run[column], kept, rel_tol=ROUNDING_NOISE, abs_tol=near_zero):
            run[column] = kept
        kept = run[column]


class Differences(NamedTuple):
    """The keys, beside those compared, in which the runs of a comparison differ."""

    pooled: list[str]  # within a condition
    confounded: list[str]  # between conditions
    unequal: list[str]  # both: conditions hold their values in different proportions
    derived: list[str]  # values that nobody typed, and that differ between conditions
    versioned: list[str]  # pooled, with several versions of one class or file


def differences(conditions: Sequence[Runs], by: Collection[str]) -> Differences:
    """Find the other keys in which runs differ, within conditions and between them.

    `conditions` has the runs of each, and `by` the columns that made them.
    """
    runs = [run for condition in conditions for run in condition]
    design = Design(runs)
    pooled = []
    confounded = []
    for key in design.differing + design.factors:
        if key in (*by, "parent"):
            continue
        mixes = _mixes(key, conditions)
        within = any(len(mix) > 1 for mix in mixes)
        if within:
            pooled.append(key)
        if len(mixes) > 1 and not any(_defines(key, c, runs, pooled=within) for c in by):
            confounded.append(key)
    derived = [
        name
        for name in DERIVED
        if name not in by
        and len(_mixes(name, conditions)) > 1
        and not any(all(run[name] == run.get(key) for run in runs) for key in design.keys)  # typed
    ]
    unequal = [key for key in pooled if key in confounded]
    versioned = [key for key in pooled if any(has_versions(key, runs) for runs in conditions)]
    return Differences(pooled, confounded, unequal, derived, versioned)


def _mixes(name: str, conditions: Sequence[Runs]) -> set[frozenset[object]]:
    """Return the proportions in which conditions hold a column's values, where it matters."""
    counts = [Counter(r.get(name) for r in runs if has_effect(name, r)) for runs in conditions]
    return {frozenset((v, Fraction(n, c.total())) for v, n in c.items()) for c in counts if c}


def _defines(key: str, compared: str, runs: Runs, *, pooled: bool) -> bool:
    """Return whether a key belongs to the compared column, and so is not another cause."""
    if is_label(compared):
        return not pooled or follows(compared, [key], runs)
    return not pooled and (is_keyword(key, compared) or is_keyword(compared, key))


def has_effect(name: str, row: RunRecord) -> bool:
    """Return whether a column's value matters to a run."""
    if name in DERIVED:
        return row[name] is not None
    return name not in row.setting.without_effect and (
        names_class(name) or not lacks_class(name, row)
    )


def lacks_class(name: str, row: Json) -> bool:
    """Return whether a column is that of a user's class, or of its keyword, that a run lacks."""
    owner = class_key_of(f"{name}.")
    return owner is not None and row.get(owner) in (None, BUILT_IN)
