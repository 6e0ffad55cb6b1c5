"""Print a launch's plan, and then its progress."""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from statistics import fmean
from typing import Any, TextIO, cast

from lewis_hydra.config import label
from lewis_hydra.config.schema import GameConfig
from lewis_hydra.engines.table import ENGINES, choose_engine
from lewis_hydra.launching.cost import (
    expected_seconds,
    expected_steps,
    most_steps,
    seconds_left,
    step_seconds,
    with_seed_counts,
)
from lewis_hydra.launching.plan import Plan, PlannedRun, distinct
from lewis_hydra.launching.pool import Ended, Observer, Stepped
from lewis_hydra.launching.slots import may_use_gpu
from lewis_hydra.store import RunFolder
from lewis_hydra.store.budgets import CappedRuns
from lewis_hydra.streams import say
from lewis_hydra.tables import as_typed, by_value, plural, printable

_STATE_WORDS = {
    "new": "new",
    "done": "done",
    "skipped": "skipped",
    "redo": "to redo",
    "interrupted": "to resume",
    "failed": "to retry",
    "live": "queued or running",
}
_LINES_SHOWN, _VALUES_SHOWN = 12, 10
_SECONDS_BETWEEN_LINES = 60
_ENDINGS = {"queued": "saved", "taken": "taken by another launch"}


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def describe_plan(plan: Plan) -> Iterator[str]:
    """Say how many runs are in each state, what varies, what was read, and what is skipped."""
    counts, always = plan.counts, ("new", "done", "skipped")
    parts = [
        f"{counts[s]} {words}" for s, words in _STATE_WORDS.items() if counts[s] or s in always
    ]
    dropped = f" ({plural(plan.duplicates, 'duplicate')} dropped)" if plan.duplicates else ""
    yield f"{plural(len(plan.runs), 'run')}{dropped}: {', '.join(parts)}"
    for key, values in plan.varying.items():
        yield f"  {key}: {some_values(values)}"
    readings = (_describe_data(run.config.game) for run in plan.runs if run.config.game.data)
    yield from first_lines(distinct(readings), "readings of game.data")
    reasons = Counter(f"{label(run.config)}: {run.reason}" for run in plan.runs if run.reason)
    skipped = [f"skipped {count} of {why}" for why, count in reasons.items()]
    yield from first_lines(skipped, "skipped settings")
    yield from first_lines([run.damage for run in plan.runs if run.damage], "damaged runs")
    if counts["new"] and plan.store.runs.is_dir():
        capped = CappedRuns(plan.store)
        starts = (capped.before(run.config) for run in plan.runs if run.state == "new")
        if continued := sum(start is not None and not start.obstacle for start in starts):
            yield f"  {continued} of the new continue from capped runs"


def _describe_data(game: GameConfig) -> str:
    shares = {"train": game.n_train, "validation": game.n_validation, "test": game.n_test}
    sizes = shares | (game.found["splits"] or {})
    splits = ", ".join(f"{size:,} {name}" for name, size in sizes.items() if size)
    read = game.found.get("read") or plural(game.n_inputs, "object")
    topsim = "; topsim by cosine distance" * game.has_features
    return printable(f"{str(game.data).rpartition('@')[0]}: {read}; {splits}{topsim}")


def describe_engines(plan: Plan, *, gpus: bool) -> Iterator[str]:
    """Say which engine plays the runs, and why, if that is not the fastest one."""
    slowdowns: dict[str, list[float]] = {}
    for config, seeds in with_seed_counts(run.config for run in plan.to_run):
        gpu = gpus and may_use_gpu(config)
        device = "cuda" if gpu else "cpu"
        fastest = next(name for name, entry in ENGINES.items() if device in entry.devices)
        engine, slowdown = choose_engine(config, device), 1.0
        if engine != fastest and config.training.path == "auto":
            slowdown = step_seconds(config, gpu, engine) / step_seconds(config, gpu, fastest)
            declined = ", ".join(dict.fromkeys(ENGINES[fastest].declines(config)))
            engine += f", since {fastest} cannot play {declined}"
        slowdowns.setdefault(engine, []).extend([slowdown] * seeds)
    for engine, factors in slowdowns.items():
        share = f" for {plural(len(factors), 'run')}" if len(slowdowns) > 1 else ""
        factor = fmean(factors)
        price = f": a step takes roughly {factor:.0f} times as long" if factor > 1.5 else ""
        yield f"engine{share}: {engine}{price}"


def _run_name(run: PlannedRun, plan: Plan) -> str:
    """Name a run by the keys that tell it from the others of its launch."""
    words = [f"{key}={_short(run.choices[key])}" for key in plan.varying if key in run.choices]
    return " ".join(words) or run.folder.path.name.rpartition("-")[0]


def some_values(values: list[Any]) -> str:
    """List values in order. Of many, only the first few and the last are shown."""
    texts = [_short(value) for value in sorted(values, key=by_value)]
    if len(texts) <= _VALUES_SHOWN:
        return ", ".join(texts)
    return f"{', '.join(texts[:3])}, ..., {texts[-1]} ({len(texts):,} values)"


def _short(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else printable(as_typed(value))


def first_lines(lines: list[str], others: str, most: int = _LINES_SHOWN) -> Iterator[str]:
    """Indent the first few lines, and say how many `others` there are."""
    yield from (f"  {line}" for line in lines[:most])
    if len(lines) > most:
        yield f"  and {len(lines) - most} more {others}"


@contextmanager
def showing_progress(plan: Plan, runs: list[PlannedRun], workers: int) -> Iterator[Observer]:
    """Show progress as a bar on a terminal or in a notebook, and elsewhere as a line per run.

    Yields the function that a pool calls with each of its runs' events.
    """
    progress = _Progress(plan, runs, workers)
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield progress.print_line
        return
    with warnings.catch_warnings(action="ignore"):  # that a notebook without widgets gets text
        from tqdm.auto import tqdm
        from tqdm.contrib import DummyTqdmFile

    layout = "{percentage:3.0f}% |{bar:12}| {desc}"
    bar = tqdm(desc="starting", total=1, bar_format=layout, leave=False, dynamic_ncols=True)

    def draw(folder: RunFolder, event: Stepped | Ended) -> None:
        count, run, ahead = progress.update(folder, event)
        bar.n = progress.share_done
        bar.set_description_str(f"{count}{ahead} | {run}")

    above_the_bar = cast(TextIO, DummyTqdmFile(sys.stderr))
    with bar, redirect_stderr(above_the_bar):
        yield draw


class _Progress:
    """Keeps track of how far a launch is, weighting each run by its expected seconds."""

    def __init__(self, plan: Plan, runs: list[PlannedRun], workers: int) -> None:
        self.names = {run.folder: _run_name(run, plan) for run in runs}
        self.costs = {run.folder: expected_seconds(run.config) for run in runs}
        self.steps = {run.folder: expected_steps(run.config) for run in runs}
        self.budgets = {run.folder: most_steps(run.config) for run in runs}
        self.total, self.ended, self.workers = sum(self.costs.values()), 0, workers
        self.spent = 0.0  # the expected seconds of the runs that have ended
        self.under_way: dict[RunFolder, float] = {}  # and those that the others have got through
        self.started = self.printed_at = time.monotonic()

    @property
    def share_done(self) -> float:
        return min(1, (self.spent + sum(self.under_way.values())) / self.total)

    def update(self, folder: RunFolder, event: Stepped | Ended) -> tuple[str, str, str]:
        """Note an event, and give three texts: the runs ended, this run, and the time left."""
        if isinstance(event, Stepped):
            self._expect_more_than(folder, event.step)
            self.under_way[folder] = self.costs[folder] * event.step / self.steps[folder]
            accuracy = "" if event.train_acc is None else f", acc {event.train_acc:.3f}"
            note = f"step {event.step}{accuracy}"
        else:
            self.under_way.pop(folder, None)
            self.spent, self.ended = self.spent + self.costs[folder], self.ended + 1
            note = _ENDINGS.get(event.state, event.state)
        elapsed = time.monotonic() - self.started
        left = seconds_left(self.total, self.share_done * self.total, elapsed, self.workers)
        stopping = isinstance(event, Ended) and event.state == "queued"  # it was saved unfinished
        goes_on = self.ended < len(self.costs) and not stopping
        ahead = f", about {duration(left)} left" if goes_on else ""
        count = f"{self.ended}/{len(self.costs)}"
        return count, f"{self.names[folder]} ({folder.run_id}): {note}", ahead

    def _expect_more_than(self, folder: RunFolder, step: int) -> None:
        """Expect a run to take a quarter more steps than it has so far, within its budget."""
        steps = max(self.steps[folder], step, min(self.budgets[folder], round(1.25 * step)))
        more = self.costs[folder] * (steps / self.steps[folder] - 1)
        self.steps[folder], self.total = steps, self.total + more
        self.costs[folder] += more

    def print_line(self, folder: RunFolder, event: Stepped | Ended) -> None:
        (count, run, ahead), now = self.update(folder, event), time.monotonic()
        if isinstance(event, Ended) or now - self.printed_at > _SECONDS_BETWEEN_LINES:
            self.printed_at = now
            say(f"[{count}] {run}{ahead}")
