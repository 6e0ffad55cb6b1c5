"""Sum up runs by setting, for `results --summary` and for the end of a launch.

A setting is a run's config without its seed.
"""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from lewis_hydra.analysis.columns import MISSING_CORRECTIONS, SIZES, declared, is_key
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import follows, group_by, having, numbers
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

OF_CONVERGED = "_converged"  # ends the name of a mean over the converged runs only
OF_ALL = "_all"  # says outright that a mean is over all finished runs
_GAME = ("game.name", "game.task", "game.data", "game.values")  # these say which game is played


def setting_keys(runs: Runs) -> list[str]:
    """List the keys that describe these settings. Learners' parents are not told apart."""
    game = [key for key in _GAME if any(run[key] != DEFAULT_ROW[key] for run in runs)]
    marks = [key for key in ("learner", MISSING_CORRECTIONS) if any(run[key] for run in runs)]
    varying = Design(runs).varying("recipe", "learner", *SIZES)
    return list(dict.fromkeys(["recipe", *game, *SIZES, *marks, *varying]))


def keys_to_show(runs: Runs) -> list[str]:
    """List `setting_keys` for people. Of a user's objects, i_att and i_val usually say nothing."""
    keys = setting_keys(runs)
    if not all(run["game.data"] or run["game.task"] != BUILT_IN for run in runs):
        return keys
    others = [key for key in keys if key not in ("i_att", "i_val")]
    needed = [key for key in keys if key in others or not follows(key, others, runs)]
    return [*needed, "n_inputs", *(["n_features"] if having(runs, "n_features") else [])]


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


class MeanAndSd(NamedTuple):
    """A mean over seeds, with its standard deviation."""

    mean: float  # whole, if it counts something
    sd: float | None

    def for_people(self) -> float | str:
        if self.sd is None:
            return self.mean
        style = "z.3f" if max(abs(self.mean), self.sd) < 1e15 else ".1e"
        if isinstance(self.mean, int):
            style = ".0f"
        return f"{self.mean:{style}} ± {self.sd:{style}}"


def _mean_and_sd(runs: Runs, name: str) -> MeanAndSd | None:
    values = numbers(runs, name)
    if not values:
        return None
    mean = round(fmean(values)) if declared(name).type is int else fmean(values)
    return MeanAndSd(mean, stdev(values) if len(values) > 1 else None)


def means_by_setting(runs: Runs, keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, with means over its finished runs and over the converged."""
    learners = "learner" in keys
    scores = ["test_acc", *HEADLINE, *further_measures(runs), *["learning_speed"] * learners]
    summary = []
    for setting, own in group_by(Design(runs).runs, keys):
        line = dict(setting)
        done = finished(own)
        successes = converged(own)
        if learners:
            line["parents"] = len({run["parent"] for run in own} - {None})
        line |= {"runs": len(own), "finished": len(done), "converged": len(successes)}
        line["steps_to_converge"] = _mean_and_sd(successes, "steps_to_converge")
        means = {name: _mean_and_sd(done, name) for name in ["steps", "train_acc", *scores]}
        line |= means | {name + OF_CONVERGED: _mean_and_sd(successes, name) for name in scores}
        summary.append(line | {name + OF_ALL: mean for name, mean in means.items()})
    return summary


def main_columns(summary: list[Json]) -> list[str]:
    """Choose the columns of `means_by_setting` that people are shown."""
    hidden = [] if any(line["finished"] < line["runs"] for line in summary) else ["finished"]
    if any(line["converged"] < line["finished"] for line in summary):
        hidden += ["steps_to_converge"]
    else:
        hidden += ["steps", "train_acc"]
    hidden += [name + suffix for name in summary[0] for suffix in (OF_CONVERGED, OF_ALL)]
    return [c for c in summary[0] if c not in hidden and any(r[c] is not None for r in summary)]


def summarise(runs: Runs, keys: Sequence[str]) -> list[Json]:
    """Make a row for each setting, with the usual means over its finished runs."""
    columns = ["steps", "train_acc", *usual_measures(runs)]
    return [
        {key: line[key] for key in [*keys, "runs", "converged"]}
        | {name: line[name] and line[name].mean for name in columns}
        for line in means_by_setting(runs, keys)
    ]
