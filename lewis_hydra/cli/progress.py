"""Progress of a local launch: bars on a terminal, a line per run elsewhere."""

import time

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn

from lewis_hydra.cli.terminal import say
from lewis_hydra.store import RunFolder
from lewis_hydra.sweep.cost import expected_seconds, expected_steps
from lewis_hydra.sweep.plan import PlannedRun
from lewis_hydra.sweep.worker import Ended, Stepped

_QUIET_SECONDS = 60


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


class LaunchProgress(Progress):
    def __init__(self, runs: list[PlannedRun]) -> None:
        console = Console(stderr=True)
        super().__init__(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=12),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=True,
            disable=not console.is_terminal,
            refresh_per_second=2,
        )
        self.costs = {run.folder: expected_seconds(run.config) for run in runs}
        self.steps = {run.folder: expected_steps(run.config) for run in runs}
        self.total, self.spent, self.ended = sum(self.costs.values()), 0.0, 0
        self.overall = self.add_task("sweep", total=self.total, note="starting")
        self.bars: dict[RunFolder, TaskID] = {}
        self.shares: dict[RunFolder, float] = {}  # how far each running run probably is
        self.started = self.spoke_at = time.monotonic()

    def observe(self, folder: RunFolder, event: Stepped | Ended) -> None:
        name = folder.path.name
        if isinstance(event, Stepped):
            if folder not in self.bars:
                self.bars[folder] = self.add_task(name.rpartition("-")[0], total=1, note="")
            self.shares[folder] = min(0.95, event.step / self.steps[folder])
            accuracy = "" if event.train_acc is None else f", acc {event.train_acc:.3f}"
            note = f"step {event.step}{accuracy}"
            self.update(self.bars[folder], completed=self.shares[folder], note=note)
        else:
            self.spent, self.ended = self.spent + self.costs[folder], self.ended + 1
            if self.shares.pop(folder, None) is not None:
                self.remove_task(self.bars.pop(folder))
            note = {"queued": "saved", "taken": "taken by another launch"}.get(
                event.state, event.state
            )

        now = time.monotonic()
        work = self.spent + sum(self.costs[f] * share for f, share in self.shares.items())
        left = duration((now - self.started) * max(0, self.total / work - 1))
        count = f"{self.ended}/{len(self.costs)}"
        self.update(self.overall, completed=work, note=f"{count}, about {left} left")
        if self.disable and (isinstance(event, Ended) or now - self.spoke_at > _QUIET_SECONDS):
            self.spoke_at = now
            say(f"[{count}] {name}: {note} (about {left} left)")
