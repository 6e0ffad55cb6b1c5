"""Sort the runs of a comparison into samples, which are independent of each other.

A sample belongs to a unit. Where two conditions have samples of the same unit, tests pair them.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from statistics import fmean

from lewis_hydra.analysis.design import Design, origin_of
from lewis_hydra.analysis.grouping import count_distinct, numbers
from lewis_hydra.analysis.records import RunRecord, Runs, distinct_runs, varies_within_runs
from lewis_hydra.store.files import Json

Samples = dict[Hashable, Json]  # by unit: its mean of each metric


class Sampling:
    """The one unit of sampling of a comparison: a parent, a run or a seed."""

    def __init__(self, conditions: Sequence[Runs], by: Collection[str]) -> None:
        runs = [run for condition in conditions for run in condition]
        # Conditions that only share seeds are independent, so a seed's unit includes its condition.
        self._between = [column for column in by if not varies_within_runs(column, runs)]
        self._by_origin = "parent" not in by and Design(runs).unit == "parent"
        self._runs = {run["run_id"]: run for run in runs}
        self.unit = "seed" if len(self._between) == len(by) else "run"
        if self._by_origin and all(map(origin_of, runs)):
            self.unit = "parent"
        varies = any(count_distinct(condition, "seed") > 1 for condition in conditions)
        self._seed = "seed" if varies else "game.split_seed"

    def by_unit(self, runs: Runs) -> dict[Hashable, Runs]:
        units: dict[Hashable, Runs] = {}
        for run in runs:
            units.setdefault(self._unit_of(run), []).append(run)
        return units

    def _unit_of(self, run: RunRecord) -> Hashable:
        origin = origin_of(run) if self._by_origin else None
        if origin and origin in self._runs:  # a parent that is compared shares its unit
            return self._unit_of(self._runs[origin])
        if origin:
            return origin
        return run[self._seed], *map(run.get, self._between)

    def samples(self, runs: Runs, columns: Iterable[str]) -> Samples:
        """Return each unit's mean of these columns, and of `converged`."""
        columns = ["converged", *columns]
        return {unit: _means(own, columns) for unit, own in self.by_unit(runs).items()}


def _means(runs: Runs, columns: Iterable[str]) -> Json:
    means = {}
    alone = len(distinct_runs(runs)) == 1
    for column in columns:
        if values := numbers(runs, column):
            # One run's yes or no stays one, so that it gets the tests for shares.
            means[column] = values[0] if alone and len(set(values)) == 1 else fmean(values)
    return means
