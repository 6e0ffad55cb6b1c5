"""Find out from a store how far its live runs are, and estimate how long they still need."""

from statistics import fmean
from typing import NamedTuple

from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import by_setting, numbers
from lewis_hydra.analysis.records import Runs, finished
from lewis_hydra.launching.cost import expected_seconds, expected_steps
from lewis_hydra.store import RunFolder
from lewis_hydra.store.claims import LIVE, latest_claim
from lewis_hydra.store.owners import LiveOwners

_LEAST_SHARE_LEFT = 0.25  # of the time spent, for a run that outlasts its estimate


class Running(NamedTuple):
    """Where a running run is."""

    step: int
    train_acc: float | None  # at its latest evaluation
    seconds: float  # that it has trained for
    host: str | None
    pid: int | None
    job: str | None


class Progress(NamedTuple):
    """How far some runs are. Both dictionaries go by run id, and are empty if none trains."""

    running: dict[str, Running]
    seconds_needed: dict[str, float]  # the training that each queued or running run still needs

    @property
    def seconds_left(self) -> float | None:
        """How long all of them take, if as many train at once as now. None if none trains."""
        if not self.running:
            return None
        needed = self.seconds_needed.values()
        return max(sum(needed) / len(self.running), *needed)


def progress_of(runs: Runs, live_owners: LiveOwners) -> Progress:
    """Measure the progress of some runs of a store.

    A run is expected to take as long as the finished runs of its setting did. Without any, the
    launch's model of time is scaled to what the other runs took.
    """
    if not any(run["status"] == "running" for run in runs):
        return Progress({}, {})
    folders = live_owners.store.folders()
    running = {
        run["run_id"]: _running(folders[run["run_id"]], live_owners)
        for run in runs
        if run["status"] == "running" and run["run_id"] in folders
    }
    settings = by_setting(Design(runs).runs)
    pace = _pace(settings, running)
    needed = {}
    for replicates in settings:
        config = replicates[0].setting.config
        took = numbers(finished(replicates), "train_seconds")
        whole = fmean(took) if took else pace * expected_seconds(config)
        for run in replicates:
            if run["run_id"] in running:
                spent = running[run["run_id"]].seconds
                needed[run["run_id"]] = max(whole - spent, _LEAST_SHARE_LEFT * spent)
            elif run["status"] in LIVE:
                needed[run["run_id"]] = whole
    return Progress(running, needed)


def _running(folder: RunFolder, live_owners: LiveOwners) -> Running:
    claim = latest_claim(folder).record
    process = claim.get("process", {})
    owner = live_owners.record(claim.get("owner", "")) or {}
    evaluated = (folder.history() or [{"step": 0}])[-1]
    step = max(claim.get("step") or 0, evaluated["step"])
    seconds = evaluated.get("seconds", 0) * step / max(1, evaluated["step"])
    return Running(
        step,
        evaluated.get("train_acc"),
        seconds,
        process.get("host"),
        process.get("pid"),
        owner.get("slurm_job"),
    )


def _pace(settings: list[Runs], running: dict[str, Running]) -> float:
    """Return the seconds that training has taken so far, for each that the model expected."""
    measured = 0.0
    expected = 0.0
    for replicates in settings:
        config = replicates[0].setting.config
        took = numbers(finished(replicates), "train_seconds")
        under_way = [running[run["run_id"]] for run in replicates if run["run_id"] in running]
        timed = [run for run in under_way if run.seconds]
        whole_runs = len(took) + sum(run.step for run in timed) / expected_steps(config)
        measured += sum(took) + sum(run.seconds for run in timed)
        expected += whole_runs * expected_seconds(config)
    return measured / expected if expected else 1
