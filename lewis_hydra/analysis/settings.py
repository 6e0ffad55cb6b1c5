"""Sum up runs by setting, for `results --summary`, `status` and the end of a launch.

A setting is a run's config without its seed.
"""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from lewis_hydra.analysis.columns import SIZES, declared, is_key
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import group_by, having
from lewis_hydra.analysis.grouping import numbers as numbers
from lewis_hydra.analysis.records import (
    BUILT_IN,
    DEFAULT_ROW,
    Runs,
    all_columns,
    converged,
    finished,
)
from lewis_hydra.metrics.registry import EXTRA, HEADLINE
from lewis_hydra.store.files import Json

OF_ALL = "_all"  # ends the name of a mean over all finished runs, converged or not
_GAME = ("game.name", "game.task", "game.data", "game.values")  # these say which game is played


def differing_keys(runs: Runs, _: object) -> list[str]:
    return Design(runs).differing


def varying_keys(runs: Runs) -> list[str]:
    return Design(runs).varying("recipe", "learner", *SIZES)


class MeanAndSd(NamedTuple):
    """A mean over seeds, with its standard deviation."""

    mean: float
    sd: float | None
    whole: bool  # whether it counts something, such as steps

    def for_programs(self) -> float:
        """Return the mean as a number, for CSV and JSON."""
        return round(self.mean) if self.whole else self.mean

    def for_people(self) -> float | str:
        if self.sd is None:
            return self.for_programs()
        digits = 0 if self.whole else 3
        return f"{self.mean:z.{digits}f} ± {self.sd:.{digits}f}"


def setting_keys(runs: Runs) -> list[str]:
    """List the keys that describe these settings. Learners' parents are not told apart."""
    game = [key for key in _GAME if any(run[key] != DEFAULT_ROW[key] for run in runs)]
    role = ["learner"] if any(run["learner"] for run in runs) else []
    return list(dict.fromkeys(["recipe", *game, *SIZES, *role, *varying_keys(runs)]))


def keys_to_show(runs: Runs) -> list[str]:
    """List `setting_keys` for people, without i_att and i_val if the objects are a user's."""
    keys = setting_keys(runs)
    if not all(run["game.data"] or run["game.task"] != BUILT_IN for run in runs):
        return keys
    features = ["n_features"] if having(runs, "n_features") else []
    return [*(key for key in keys if key not in ("i_att", "i_val")), "n_inputs", *features]


def further_measures(runs: Runs) -> list[str]:
    """List what only some runs measure, such as validation accuracy and a user's metrics."""
    further = [c for c in all_columns(runs) if c not in DEFAULT_ROW and not is_key(c)]
    return sorted(further, key=lambda name: name.startswith(EXTRA))


def usual_measures(runs: Runs) -> list[str]:
    """List the results that are shown by default, as far as these runs have them."""
    further = further_measures(runs)
    usual = [
        *("val_acc", "test_acc", "test_acc_noisy"),
        *(name for name in further if name.endswith("_acc")),
        *(*HEADLINE, "mean_length", "agreement", "learning_speed"),
        *(name for name in further if name.startswith(EXTRA)),
    ]
    return [name for name in dict.fromkeys(usual) if having(runs, name)]


def means_by_setting(runs: Runs, keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, with means over its converged runs and over all finished."""
    learners = "learner" in keys
    columns = ["test_acc", *HEADLINE, *further_measures(runs), *["learning_speed"] * learners]
    summary = []
    for setting, own in group_by(Design(runs).runs, keys):
        line = setting | {"runs": len(own), "converged": len(converged(own))}
        line |= {c: _mean_and_sd(converged(own), c) for c in ["steps_to_converge", *columns]}
        line["finished"] = len(finished(own))
        if learners:
            line["parents"] = len({run["parent"] for run in own} - {None})
        for name in ["steps", "train_acc", *columns]:
            line[name + OF_ALL] = _mean_and_sd(finished(own), name)
        summary.append(line)
    return summary


def summarise(runs: Runs, keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, with means over all its finished runs, converged or not."""
    columns = ["steps", "train_acc", *usual_measures(runs)]
    return [
        {key: line[key] for key in [*keys, "runs", "converged"]}
        | {c: line[c + OF_ALL] and line[c + OF_ALL].for_programs() for c in columns}
        for line in means_by_setting(runs, keys)
    ]


def count_states(runs: Runs, keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, which counts its runs in each state."""
    return [
        {**setting, **Counter(run["status"] for run in own), "converged": len(converged(own))}
        for setting, own in group_by(Design(runs).runs, keys)
    ]


def _mean_and_sd(runs: Runs, name: str) -> MeanAndSd | None:
    values = numbers(runs, name)
    if not values:
        return None
    sd = stdev(values) if len(values) > 1 else None
    return MeanAndSd(fmean(values), sd, whole=declared(name).type is int)
