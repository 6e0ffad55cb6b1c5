"""Group rows by setting, find the keys that tell settings apart, and average over seeds.

A setting is a run's config without its seed. This imports no SciPy, so that `status` is quick.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf, isfinite
from operator import itemgetter
from statistics import fmean, stdev
from typing import NamedTuple

from lewis_hydra.analysis.rows import (
    BUILT_IN,
    CLASS_GROUPS,
    CONFIG,
    DEFAULT_ROW,
    PARENT_SETTING,
    SIZES,
    all_columns,
    class_key_of,
    is_key,
    key_columns,
)
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.config.parts import USER_CLASS_KEYS
from lewis_hydra.metrics.registry import EXTRA, HEADLINE, metric_of
from lewis_hydra.store.files import Json
from lewis_hydra.tables import by_value

# Keys that may be null to follow the setting, and the columns of the values that they then take.
RESOLVED = {"training.batch_size": "batch_size", "estimator.entropy_weight": "entropy_weight"}
_PINNED = ("game.data", "language", "agent.sender_from", "agent.receiver_from")  # NAME@DIGEST
# The runs of one setting can spell these differently.
_ALIASED = (*RESOLVED, *_PINNED, "training.stages", "recipe")
_aliased_values = itemgetter(*_ALIASED)
# Other keys change along with these, so these are the first choice to name a setting by.
_LEADING = (
    "recipe",
    "learner",
    "game.name",
    "game.data",
    "game.values",
    "training.stages",
    *USER_CLASS_KEYS,
    *CLASS_GROUPS,
)
_TASK_SOURCE = "game.task._source_"  # a digest of the code, and of the objects that it made
_BY_SEED = "${seed}"


def by_setting(rows: list[Json]) -> list[list[Json]]:
    """Group the runs that differ only in their seed."""
    settings: dict[str, list[Json]] = {}
    for row in rows:
        settings.setdefault(row["setting"], []).append(row)
    return list(settings.values())


def one_per_setting(rows: list[Json]) -> list[Json]:
    return [runs[0] for runs in by_setting(rows)]


def group_by(rows: Iterable[Json], keys: Sequence[str]) -> list[tuple[Json, list[Json]]]:
    """Group rows by their values of these keys, and return the groups in order of those."""
    groups: dict[tuple[object, ...], list[Json]] = {}
    for row in rows:
        groups.setdefault(tuple(map(row.get, keys)), []).append(row)
    return [
        (dict(zip(keys, values, strict=True)), groups[values])
        for values in sorted(groups, key=by_value)
    ]


def count_distinct(rows: Iterable[Json], *keys: str) -> int:
    """Return how many combinations of these keys' values the rows have."""
    return len({tuple(map(row.get, keys)) for row in rows})


def follows(key: str, others: Sequence[str], rows: list[Json]) -> bool:
    """Return whether rows that agree on the other keys always agree on this one."""
    return count_distinct(rows, key, *others) == count_distinct(rows, *others)


def normalised(rows: list[Json]) -> list[Json]:
    """Return the rows so that two have the same setting exactly if their keys are equal.

    A batch size may have been typed or derived, and one file may have had two names.
    """
    alike: list[Json] = []
    names: dict[tuple[str, str], str] = {}
    for runs in by_setting(rows):
        usual = min(set(map(_aliased_values, runs)), key=by_value)  # null, if any run has that
        values = dict(zip(_ALIASED, usual, strict=True))
        for key in filter(values.get, _PINNED):
            values[key] = names.setdefault((key, values[key].rpartition("@")[2]), values[key])
        alike += [run | values for run in runs]
    return _with_replicates(alike)


def _with_replicates(rows: list[Json]) -> list[Json]:
    """Give runs one setting even if each seed has its own split, or its own run to start from."""
    keys = key_columns(rows)
    drawn = [k for k in keys if k.endswith(("seed", "_from")) and count_distinct(rows, k) > 1]
    if not drawn:
        return rows
    if _TASK_SOURCE in keys:
        drawn.append(_TASK_SOURCE)
    groups = []  # runs that agree on all other keys, and the draws that their seeds have
    for _, alike in group_by(rows, [key for key in keys if key not in drawn]):
        for unset in (True, False):
            if runs := [run for run in alike if all(run.get(k) is None for k in drawn) == unset]:
                groups.append((runs, {(run["seed"], tuple(map(run.get, drawn))) for run in runs}))
    # A draw is tied to the seed if, in some group of several seeds, each has a different one.
    one_to_one = [draws for _, draws in groups if 1 < len(draws) == len({*dict(draws).values()})]
    tied_to_seed = set().union(*one_to_one)
    for runs in (runs for runs, draws in groups if draws <= tied_to_seed):
        setting = runs[0]["setting"]
        for run in runs:
            run.update({k: _BY_SEED for k in drawn if run.get(k) is not None}, setting=setting)
    return rows


def varying_keys(
    rows: list[Json], within: Sequence[str] = ("recipe", "learner", *SIZES)
) -> list[str]:
    """List the keys, other than `parent`, that tell apart runs which agree on `within`."""
    examples = one_per_setting(normalised(rows))
    groups = [group for _, group in group_by(examples, within) if len(group) > 1]
    keys = [key for key in key_columns(examples) if key != "parent"]
    return [key for key in keys if any(_varies(key, group) for group in groups)]


def differing_keys(rows: list[Json], within: Sequence[str]) -> list[str]:
    """List keys as `varying_keys` does, but with `parent`, and a recipe for all that it sets."""
    groups = [group for _, group in group_by(one_per_setting(normalised(rows)), within)]
    roles = [
        k for k in ("recipe", "learner", "parent") if any(_varies(k, group) for group in groups)
    ]
    return [*roles, *varying_keys(rows, [*within, "recipe"])]


def swept_keys(rows: list[Json]) -> list[str]:
    """List a few keys that tell all these settings apart, without any that follows from others."""
    examples = one_per_setting(normalised(rows))
    keys = [*differing_keys(examples, ()), *CLASS_GROUPS]
    swept: list[str] = []
    for key in sorted(keys, key=lambda key: (key == "parent", key not in _LEADING)):
        if not follows(key, swept, examples):
            swept.append(key)
    for key in list(swept):  # a class need not be named if its keyword already tells it
        others = [other for other in swept if other != key]
        if any(is_keyword(other, key) for other in others) and follows(key, others, examples):
            swept = others
    return swept


def is_keyword(key: str, of: str) -> bool:
    """Return whether a key lies under another, as `methods.kl.weight` does under `methods`."""
    return key.startswith(f"{of}.")


def mixes_corrections(rows: list[Json]) -> bool:
    """Return whether some of these runs have a correction that others were stored without."""
    applied = {name for row in rows for name in row["corrections"] or ()}
    return any(
        applied & {*(corrections_for(row[CONFIG]) or ())} - {*(row["corrections"] or ())}
        for row in rows
    )


def _varies(key: str, rows: list[Json]) -> bool:
    """Return whether a key differs among these rows in a way that says something new."""
    if count_distinct(rows, key) == 1:
        return False
    if key in RESOLVED:
        return _varies(RESOLVED[key], rows)
    if key == "corrections":
        return mixes_corrections(rows)
    # A key that follows others counts only where it differs although they do not.
    if key == _TASK_SOURCE:
        followed = [c for c in key_columns(rows) if c.startswith(("game.", "i_")) and c != key]
    elif owner := class_key_of(key):
        followed = [owner]
    elif key == "learner":
        followed = ["language"]
    elif key == PARENT_SETTING:
        followed = [c for c in key_columns(rows) if c in SIZES or c.startswith(("game", "channel"))]
        followed.append("learner")
    else:
        return True
    return not follows(key, followed, rows)


OF_ALL = "_all"  # ends the name of a mean over all finished runs, converged or not
# Keys that say which game is played, with their values in the paper's.
GAME = {
    "game.name": "reconstruction",
    "game.task": BUILT_IN,
    "game.data": None,
    "game.values": None,
}
_USUAL = (*HEADLINE, "mean_length", "agreement", "learning_speed")


class MeanAndSd(NamedTuple):
    """A mean over seeds, with its standard deviation."""

    mean: float
    sd: float | None
    whole: bool  # whether it counts steps

    def for_programs(self) -> float:
        """Return the mean as a number, for CSV and JSON."""
        return round(self.mean) if self.whole else self.mean

    def for_people(self) -> float | str:
        if self.sd is None:
            return self.for_programs()
        digits = 0 if self.whole else 3
        return f"{round(self.mean, digits) + 0:.{digits}f} ± {self.sd:.{digits}f}"


def setting_keys(rows: list[Json]) -> list[str]:
    """List the keys that describe these settings. Learners' parents are not told apart."""
    game = [key for key, usual in GAME.items() if any(row[key] != usual for row in rows)]
    role = ["learner"] if any(row["learner"] for row in rows) else []
    return list(dict.fromkeys(["recipe", *game, *SIZES, *role, *varying_keys(rows)]))


def keys_to_show(rows: list[Json]) -> list[str]:
    """List `setting_keys` for people, without i_att and i_val if the objects are a user's."""
    keys = setting_keys(rows)
    if not all(row["game.data"] or row["game.task"] != BUILT_IN for row in rows):
        return keys
    features = ["n_features"] if any(row["n_features"] for row in rows) else []
    return [*(key for key in keys if key not in ("i_att", "i_val")), "n_inputs", *features]


def further_measures(rows: list[Json]) -> list[str]:
    """List what only some runs measure, such as validation accuracy and a user's metrics."""
    further = [
        c for c in all_columns(rows) if c not in DEFAULT_ROW and not is_key(c) and "." not in c
    ]
    return sorted(further, key=lambda column: column.startswith(EXTRA))


def usual_measures(rows: list[Json]) -> list[str]:
    """List the results that are shown by default, as far as these runs have them."""
    known = all_columns(rows)
    further = [c for c in known if c.endswith("_acc") and c not in (*DEFAULT_ROW, "val_acc")]
    own = [column for column in known if column.startswith(EXTRA)]
    usual = dict.fromkeys(["val_acc", "test_acc", "test_acc_noisy", *further, *_USUAL, *own])
    return [column for column in usual if column in known and having(rows, column)]


def bounds_of(column: str) -> tuple[float, float]:
    """Return the least and the most that a column can hold, where that is known."""
    if metric := metric_of(column):
        return metric.range
    if column.startswith(EXTRA) or is_key(column):
        return -inf, inf
    if "_acc" in column or column.startswith(("converged", "learning_speed", "agreement")):
        return 0, 1
    return (0, inf) if column.startswith(("steps", "train_seconds")) else (-inf, inf)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def having(rows: Sequence[Json], column: str) -> list[Json]:
    """Return the rows with a finite number in this column."""
    return [row for row in rows if isinstance(x := row.get(column), (int, float)) and isfinite(x)]


def numbers(rows: Sequence[Json], column: str) -> list[float]:
    return [row[column] for row in having(rows, column)]


def pairs(rows: Sequence[Json], x: str, y: str) -> tuple[list[float], list[float]]:
    """Return the values of two columns, in the rows that have both."""
    both = having(having(rows, x), y)
    return [row[x] for row in both], [row[y] for row in both]


def means_by_setting(rows: list[Json], keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, with means over its converged runs and over all finished."""
    learners, summary = "learner" in keys, []
    columns = ["test_acc", *HEADLINE, *further_measures(rows), *["learning_speed"] * learners]
    for setting, runs in group_by(normalised(rows), keys):
        finished = [run for run in runs if run["status"] == "done"]
        converged = [run for run in finished if run["converged"]]
        line = setting | {"runs": len(runs), "converged": len(converged)}
        line |= {c: _mean_and_sd(converged, c) for c in ["steps_to_converge", *columns]}
        line["finished"] = len(finished)
        if learners:
            line["parents"] = len({run["parent"] for run in runs} - {None})
        line |= {c + OF_ALL: _mean_and_sd(finished, c) for c in ["steps", "train_acc", *columns]}
        summary.append(line)
    return summary


def summarise(rows: list[Json], keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, with means over all its finished runs, converged or not."""
    columns = ["steps", "train_acc", *usual_measures(rows)]
    return [
        {key: line[key] for key in [*keys, "runs", "converged"]}
        | {c: line[c + OF_ALL] and line[c + OF_ALL].for_programs() for c in columns}
        for line in means_by_setting(rows, keys)
    ]


def count_states(rows: list[Json], keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, which counts its runs in each state."""
    counted = []
    for setting, runs in group_by(normalised(rows), keys):
        states = Counter(run["status"] for run in runs)
        counted.append(
            setting | dict(states) | {"converged": sum(bool(r["converged"]) for r in runs)}
        )
    return counted


def _mean_and_sd(runs: list[Json], column: str) -> MeanAndSd | None:
    if not (values := numbers(runs, column)):
        return None
    sd = stdev(values) if len(values) > 1 else None
    return MeanAndSd(fmean(values), sd, whole=column.startswith("steps"))
