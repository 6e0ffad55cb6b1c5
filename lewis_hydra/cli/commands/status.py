"""The command `status`, which shows how far the runs are."""

import sys
import time
from argparse import Namespace
from collections import Counter
from functools import partial
from statistics import fmean

from lewis_hydra.analysis.columns import find_column
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import group_by, having, numbers
from lewis_hydra.analysis.records import Runs, all_columns, converged, finished
from lewis_hydra.analysis.settings import keys_to_show
from lewis_hydra.cli.options import OUTPUTS, SELECTION, Option, names_option, seconds, select, takes
from lewis_hydra.errors import UserError
from lewis_hydra.launching.printing import duration
from lewis_hydra.launching.time_left import Progress, progress_of
from lewis_hydra.store import Store
from lewis_hydra.store.claims import LIVE, STATES
from lewis_hydra.store.failures import describe_failures
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.store.sweeps import runs_of
from lewis_hydra.streams import warnings_to
from lewis_hydra.tables import as_text, plural, printable, with_constants_once

_CLEAR_SCREEN = "\033[H\033[2J"
_USUAL_METRICS = ("test_acc", "topsim")


@takes(
    OUTPUTS,
    *SELECTION,
    names_option(
        "--metric",
        "NAME,...",
        help="""
        The results that are shown for each setting, as means over its finished runs. Otherwise they
        are `test_acc` and `topsim`.
        """,
    ),
    Option(
        "--watch",
        nargs="?",
        const=5.0,
        type=partial(seconds, hint=" (put OUTPUTS before --watch)"),
        metavar="SECONDS",
        help="""
        Keeps refreshing, every five seconds unless you give a number. It waits for a store or a
        sweep that is not there yet. It calls `squeue` once in 30 seconds, and again when there is a
        new job.
        """,
    ),
)
def run_status(arguments: Namespace) -> None:
    """Shows how far the runs are. For each setting, it counts the runs by their `status`, and gives
    their results so far. For each running run, it gives the step, which is up to five seconds old,
    the latest training accuracy, the host, the process and the SLURM job.

    While runs train, `time_left` adds up the training that a setting's runs still need, and the
    last line says how long all will take if as many train at once as now. A run is expected to take
    as long as its setting's finished runs did. Without any, the launch's estimate is scaled to what
    the other runs took.

    It gives SLURM's reason for each job that waits. For a job that ended and left runs unfinished,
    it says how it ended, and quotes the end of its log. For each run that failed, it gives the
    reason, the traceback and the job's log.
    """
    while arguments.watch:
        warnings: list[str] = []
        with warnings_to(warnings.append):  # or clearing the screen would hide them
            text = _what_is_missing(arguments) or _status(arguments)
        if sys.stdout.isatty():
            text = "\n".join([_CLEAR_SCREEN + text, *warnings])
        print(text, flush=True)
        time.sleep(arguments.watch)
    print(_status(arguments))


def _what_is_missing(arguments: Namespace) -> str | None:
    """Name the store or the sweep that a launch has yet to make, if there is one."""
    try:
        store = Store.existing(arguments.outputs)
        for name in arguments.sweep:
            runs_of(store, name)
    except UserError as error:
        return printable(f"waiting, since {error}")
    return None


def _status(arguments: Namespace) -> str:
    store = Store.existing(arguments.outputs)
    live_owners = LiveOwners(store, patient=True)
    runs = select(store, arguments, live_owners)
    if not runs:
        return f"no {'such ' if arguments.where or arguments.sweep else ''}runs in {store.root}"
    counts = Counter(run["status"] for run in runs)
    states = [state for state in STATES if counts[state]]
    progress = progress_of(runs, live_owners)
    parts = [_by_setting(runs, states, _metrics(runs, arguments.metric), progress)]
    tally = f"{plural(len(runs), 'run')}: " + ", ".join(f"{counts[s]} {s}" for s in states)
    if progress.seconds_left is not None:
        parts.append(_running(runs, progress))
        tally += f"; about {duration(max(1, progress.seconds_left))} left"
    parts += map(printable, live_owners.why_waiting())
    return "\n".join([*parts, *describe_failures(store, runs, live_owners), tally])


def _metrics(runs: Runs, names: list[str]) -> list[str]:
    """Find the columns of `--metric`. A user's own has none until a run has finished."""
    done = finished(runs)
    if not (names and done):
        return [name for name in _USUAL_METRICS if having(done, name)]
    columns = list(dict.fromkeys(find_column(name, all_columns(runs)) for name in names))
    for column in columns:
        if any(isinstance(run.get(column), str | bool | list) for run in done):
            raise UserError(f"--metric takes columns of numbers, which {column} is not")
    return columns


def _by_setting(runs: Runs, states: list[str], metrics: list[str], progress: Progress) -> str:
    keys = keys_to_show(runs)
    lines = []
    for setting, own in group_by(Design(runs).runs, keys):
        line = {**setting, **Counter(run["status"] for run in own)}
        line["converged"] = len(converged(own))
        for metric in metrics:
            if values := numbers(finished(own), metric):
                line.setdefault(metric, fmean(values))
        if needed := sum(progress.seconds_needed.get(run["run_id"], 0) for run in own):
            line["time_left"] = duration(max(1, needed))
        lines.append(line)
    columns = [*states, "converged", *metrics]
    if progress.running:
        columns.append("time_left")
    return with_constants_once(lines, columns, keys)


def _running(runs: Runs, progress: Progress) -> str:
    live = [run for run in runs if run["status"] in LIVE]
    lines = [
        run | progress.running[run["run_id"]]._asdict()
        for run in live
        if run["run_id"] in progress.running
    ]
    columns = ["run_id", *Design(live).axes, "seed", "step", "train_acc", "host", "pid", "job"]
    return as_text(lines, columns)
