"""Show how far a launch on this machine is."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import NamedTuple, TextIO, cast

from lewis_hydra.launching.cost import expected_steps, seconds_of
from lewis_hydra.launching.plan import Plan, PlannedRun
from lewis_hydra.launching.pool import Ended, Observer, Stepped
from lewis_hydra.launching.printing import duration, run_name
from lewis_hydra.store import RunFolder
from lewis_hydra.streams import say

_SECONDS_BETWEEN_LINES = 60
_TRUST_AFTER_SECONDS = 30
_ENDINGS = {"queued": "saved", "taken": "taken by another launch"}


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
        news = progress.update(folder, event)
        bar.n = min(1, progress.done / progress.total)
        bar.set_description_str(f"{news.ended}{news.time_left} | {news.run}")

    above_the_bar = cast(TextIO, DummyTqdmFile(sys.stderr))
    with bar, redirect_stderr(above_the_bar):
        yield draw


def seconds_left(total: float, done: float, elapsed: float, workers: int) -> float:
    """Estimate how long a launch still needs. `total` and `done` are sums of expected seconds.

    The measured pace replaces the expected one only by degrees, since it begins with start-up.
    """
    pace = (elapsed + _TRUST_AFTER_SECONDS) / (done + _TRUST_AFTER_SECONDS * workers)
    return max(0, total - done) * pace


class _News(NamedTuple):
    """The parts of a line of progress."""

    ended: str  # how many runs, and of how many
    run: str
    time_left: str


class _Progress:
    """Keeps track of how far a launch is, weighting each run by its expected seconds."""

    def __init__(self, plan: Plan, runs: list[PlannedRun], workers: int) -> None:
        self.plan = plan
        self.workers = workers
        self.runs = {run.folder: run for run in runs}
        self.costs = dict(zip(self.runs, seconds_of(runs), strict=True))
        self.total = sum(self.costs.values())
        self.done = 0.0
        self.shares = dict.fromkeys(self.runs, 0.0)  # of each run's cost, counted in `done`
        self.ended = 0
        self.started = self.printed_at = time.monotonic()

    def update(self, folder: RunFolder, event: Stepped | Ended) -> _News:
        run = self.runs[folder]
        if isinstance(event, Stepped):
            # A run that outlasts its estimate is taken to have a fifth of its way to go.
            share = min(0.8, event.step / expected_steps(run.config))
            note = f"step {event.step}"
            if event.train_acc is not None:
                note += f", acc {event.train_acc:.3f}"
        else:
            share = 1
            self.ended += 1
            note = _ENDINGS.get(event.state, event.state)
        self.done += self.costs[folder] * (share - self.shares[folder])
        self.shares[folder] = share
        time_left = ""
        if self.ended < len(self.runs) and note != _ENDINGS["queued"]:
            elapsed = time.monotonic() - self.started
            left = seconds_left(self.total, self.done, elapsed, self.workers)
            time_left = f", about {duration(left)} left"
        name = f"{run_name(run, self.plan)} ({folder.run_id})"
        return _News(f"{self.ended}/{len(self.runs)}", f"{name}: {note}", time_left)

    def print_line(self, folder: RunFolder, event: Stepped | Ended) -> None:
        news = self.update(folder, event)
        now = time.monotonic()
        if isinstance(event, Ended) or now - self.printed_at > _SECONDS_BETWEEN_LINES:
            self.printed_at = now
            say(f"[{news.ended}] {news.run}{news.time_left}")
