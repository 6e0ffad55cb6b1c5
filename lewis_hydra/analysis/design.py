"""Find the design of some runs: what was varied, what follows the seed, and what a sample is.

It uses what their launches recorded, and infers the rest, as it must for older stores and for CSV
files. This imports no SciPy, so that `status` is quick.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from operator import itemgetter

from lewis_hydra.analysis.columns import (
    CLASS_GROUPS,
    KEYS,
    MISSING_CORRECTIONS,
    PARENT_SETTING,
    SIZES,
    class_key_of,
    column_name,
    is_key,
)
from lewis_hydra.analysis.grouping import by_setting, count_distinct, follows, partition
from lewis_hydra.analysis.records import (
    BUILT_IN,
    RunRecord,
    Runs,
    all_columns,
    by_run,
    varies_within_runs,
)
from lewis_hydra.config.parts import USER_CLASS_KEYS
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.tables import by_value

# Keys that may be null to follow the setting, and the columns of the values that they then take.
RESOLVED = {"training.batch_size": "batch_size", "estimator.entropy_weight": "entropy_weight"}
PINNED = [key for key in KEYS.values() if DECLARED[key].names in ("file", "run")]  # NAME@DIGEST
_ALIASED = (*RESOLVED, *PINNED, "training.stages", "recipe")  # may differ within one setting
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


class Design:
    """What sets some runs apart. Keys go by their columns, and `declared(name).key` is as typed."""

    def __init__(self, runs: Runs) -> None:
        # Copies of the runs, in which replicates have equal keys and one `setting`.
        self.runs = _with_one_name_each(runs)
        self.keys = [c for c in all_columns(runs) if is_key(c) and c not in ("seed", *CLASS_GROUPS)]
        self._sweeps = {sweep.name: sweep for run in runs for sweep in run.sweeps}.values()
        # The keys of which each seed has its own value, as with `game.split_seed=${seed}`.
        self.tied_to_seed = self._join_replicates()
        self.settings = [replicates[0] for replicates in by_setting(self.runs)]

    @cached_property
    def differing(self) -> list[str]:
        """All the keys in which settings differ. A recipe stands for the keys that it sets."""
        roles = [key for key in ("recipe", "learner", "parent") if self._varies(key, self.settings)]
        return roles + self.varying("recipe")

    def varying(self, *within: str) -> list[str]:
        """List the keys, other than `parent`, that tell apart runs which agree on `within`."""
        groups = [group for group in partition(self.settings, *within).values() if len(group) > 1]
        keys = [key for key in self.keys if key != "parent"]
        return [key for key in keys if any(self._varies(key, group) for group in groups)]

    @cached_property
    def axes(self) -> list[str]:
        """A few keys that tell all the settings apart, without any that follows from others."""
        swept = {column_name(key) for sweep in self._sweeps for key in sweep.axes or ()}
        axes: list[str] = []
        for key in sorted(
            self.differing + CLASS_GROUPS,
            key=lambda key: (key == "parent", key not in _LEADING, key not in swept),
        ):
            if not follows(key, axes, self.settings):
                axes.append(key)
        for key in list(axes):  # a class need not be named if its keyword already tells it
            others = [other for other in axes if other != key]
            if any(is_keyword(o, key) for o in others) and follows(key, others, self.settings):
                axes = others
        return axes

    @cached_property
    def confounded(self) -> list[str]:
        """The keys that change along with the axes, but not a class that an axis implies."""

        def is_implied(key: str) -> bool:
            if any(is_keyword(axis, key) for axis in self.axes):
                return len({run.get(key) for run in self.settings} - {None, BUILT_IN}) == 1
            return any(is_keyword(key, a) and follows(key, [a], self.settings) for a in self.axes)

        return [k for k in self.differing if k not in (*self.axes, "parent") and not is_implied(k)]

    @cached_property
    def unit(self) -> str:
        """What counts as one sample.

        It is the `parent` if runs start from several, since those of one parent are alike. It is
        the `run` if runs have several rows, and otherwise the `seed`.
        """
        if len(set(map(origin_of, self.runs))) > 1:
            return "parent"
        return "run" if len(by_run(self.runs)) < len(self.runs) else "seed"

    @cached_property
    def factors(self) -> list[str]:
        """A user's columns that tell apart the rows of a run, with the same values in each run."""
        rows = by_run(self.runs)
        most = max(map(len, rows), default=0)
        complete = [own for own in rows if len(own) == most]

        def is_factor(column: str) -> bool:
            held = {frozenset(Counter(row.get(column) for row in own).items()) for own in complete}
            return len(held) == 1 and count_distinct(self.runs, column) <= most

        columns = all_columns(self.runs) if most > 1 else []
        return [c for c in columns if varies_within_runs(c, self.runs) and is_factor(c)]

    def _varies(self, key: str, settings: Runs) -> bool:
        """Return whether a key differs among these settings in a way that says something new."""
        # `corrections` follows from the other keys, and from which of them are missing.
        if key == "corrections" or count_distinct(settings, key) <= 1:
            return False
        if key in RESOLVED:
            return self._varies(RESOLVED[key], settings)
        return not follows(key, self._determining(key), settings)

    def _determining(self, key: str) -> Sequence[str]:
        """List the keys that a key follows from. It counts only where it differs and they agree."""
        game = [c for c in self.keys if c.startswith(("game.", "i_")) and c != key]
        if key == _TASK_SOURCE:
            return game
        if key == PARENT_SETTING:
            return [*game, *SIZES, "learner", *(c for c in self.keys if c.startswith("channel."))]
        if key == "learner":
            return ["language"]
        owner = class_key_of(key)
        return [owner] if owner else []

    def _join_replicates(self) -> list[str]:
        """Give runs one setting even if each seed has its own split, or its own run to start from.

        Return the keys that are tied to the seed in that way.
        """
        recorded = {
            column_name(key)
            for sweep in self._sweeps
            for key, text in (sweep.interpolations or {}).items()
            if _BY_SEED in text
        }
        drawn = [key for key in self.keys if key in recorded or self._may_follow_seed(key)]
        if not drawn:
            return []
        if _TASK_SOURCE in self.keys:
            drawn.append(_TASK_SOURCE)
        groups = []  # runs that agree on all other keys, and the draws that their seeds have
        for alike in partition(self.runs, *(k for k in self.keys if k not in drawn)).values():
            for unset in (True, False):
                runs = [run for run in alike if all(run.get(k) is None for k in drawn) == unset]
                groups.append((runs, {(run["seed"], tuple(map(run.get, drawn))) for run in runs}))
        # A draw is tied to the seed if, in some group of several seeds, each has a different one.
        tied = set().union(*(d for _, d in groups if 1 < len(d) == len({*dict(d).values()})))
        for runs, draws in groups:
            for run in runs if draws <= tied else ():
                run.update({key: _BY_SEED for key in drawn if run.get(key) is not None})
                run["setting"] = runs[0]["setting"]
        return [k for k in drawn if k in recorded or (k != _TASK_SOURCE and tied)]

    def _may_follow_seed(self, key: str) -> bool:
        """Without a record, judge a key by its name, and a class's keyword also by its values."""
        is_seed = class_key_of(key) and all(repr(r.get(key)) == repr(r["seed"]) for r in self.runs)
        named = key.endswith(("seed", "_from"))
        return bool(named or is_seed) and count_distinct(self.runs, key) > 1


def _with_one_name_each(runs: Runs) -> Runs:
    """Copy the runs so that two have the same setting exactly if their keys are equal.

    A batch size may have been typed or derived, and one file may have had two names. An outdated
    run is a setting apart, even under the same id.
    """
    alike = []
    names: dict[tuple[str, str], str] = {}
    groups = partition(runs, "setting", MISSING_CORRECTIONS)
    versions = Counter(setting for setting, _ in groups)
    for (setting, missing), replicates in groups.items():
        usual = min(set(map(itemgetter(*_ALIASED), replicates)), key=by_value)  # null comes first
        values = dict(zip(_ALIASED, usual, strict=True))
        for key in filter(values.get, PINNED):
            values[key] = names.setdefault((key, values[key].rpartition("@")[2]), values[key])
        values["setting"] = f"{setting} {missing}" if versions[setting] > 1 else setting
        alike += [run | values for run in replicates]
    return alike


def origin_of(run: RunRecord) -> str | None:
    """Return the id of the run that this one starts from, unless that is part of its setting."""
    agent = run.setting.config.agent
    starts = {"agent.sender_from": agent.sender_from, "agent.receiver_from": agent.receiver_from}
    origin = run["parent"] or next((v for k, v in starts.items() if run[k] == _BY_SEED), None)
    return origin.partition("@")[0] if origin else None


def is_keyword(key: str, of: str) -> bool:
    """Return whether a key lies under another, as `methods.kl.weight` does under `methods`."""
    return key.startswith(f"{of}.")
