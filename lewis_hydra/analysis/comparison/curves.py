"""Average each condition's histories into curves over training."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from statistics import median_low

import numpy as np

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.comparison.conditions import Comparison
from lewis_hydra.analysis.comparison.samples import Sampling
from lewis_hydra.analysis.grouping import having, pairs
from lewis_hydra.analysis.records import Runs
from lewis_hydra.analysis.rows import history_of
from lewis_hydra.store import RunFolder
from lewis_hydra.store.files import Json

_CURVE_POINTS = 150


def curves_of(comparison: Comparison, folders: Mapping[str, RunFolder]) -> list[Json]:
    """Make a row for each metric, condition and step. A stopped run keeps its last value."""
    rows = []
    for condition in () if comparison.against else comparison.conditions:
        histories = {run["run_id"]: history_of(run, folders) for run in condition.runs}
        for metric, column in comparison.metrics.items():
            # The runs that have a final value, so that a curve ends at its condition's mean.
            points = _curve(having(condition.runs, column), comparison.sampling, histories, column)
            rows += [{"metric": metric} | condition.values | point for point in points]
    return rows


def _curve(
    runs: Runs, sampling: Sampling, histories: dict[str, list[Json]], column: str
) -> Iterator[Json]:
    runs = [run for run in runs if having(histories[run["run_id"]], column)]
    if not runs:
        return
    logged = {run["run_id"]: pairs(histories[run["run_id"]], "step", column) for run in runs}
    starts = stage_starts([histories[name] for name in logged])
    steps = np.unique([step for at, _ in logged.values() for step in at])
    if len(steps) > _CURVE_POINTS:
        steps = steps[np.geomspace(1, len(steps), _CURVE_POINTS).round().astype(int) - 1]
    steps = np.union1d(steps, list(starts))
    steps = steps[steps >= max(at[0] for at, _ in logged.values())]  # so that each has every run
    samples = [
        np.mean([np.interp(steps, *logged[run["run_id"]]) for run in own], axis=0)
        for own in sampling.by_unit(runs).values()
    ]
    for step, *values in zip(steps.tolist(), *samples, strict=True):
        stage = starts[max(start for start in starts if start < step)]
        mean = statistics.mean(values, declared(column).bounds)
        yield {"step": int(step), **mean.cells("mean"), "stage": stage}


def stage_starts(histories: list[list[Json]]) -> dict[int, str | None]:
    """Return the stages' names, by the step after which each begins in the median run."""
    starts: dict[tuple[int, str | None], list[int]] = {}
    for history in histories:
        before = -1
        for place, (name, rows) in enumerate(groupby(history, _stage_of)):
            starts.setdefault((place, name), []).append(before)
            before = list(rows)[-1]["step"]
    return {median_low(steps): name for (_, name), steps in starts.items()}


def _stage_of(row: Json) -> str | None:
    return f"{row['stage']} {row.get('generation', '')}".strip() if "stage" in row else None
