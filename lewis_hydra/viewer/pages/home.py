"""The first page: the store's sweeps, and its newest runs."""

import heapq
import shlex
from collections import Counter
from datetime import datetime
from typing import Any

from dash import html

from lewis_hydra.analysis.records import Runs
from lewis_hydra.analysis.settings import usual_measures
from lewis_hydra.store.sweeps import Sweep
from lewis_hydra.tables import plural, show
from lewis_hydra.viewer import parts
from lewis_hydra.viewer.address import Address, link_to
from lewis_hydra.viewer.watching import WatchedStore

_SWEEPS_SHOWN = 20
_RUNS_SHOWN = 12
_MEASURES_SHOWN = 3


def page(address: Address, watched: WatchedStore) -> list[Any]:
    runs = watched.runs()
    if not runs:
        return _empty(watched)
    totals = f"{plural(len(watched.sweeps), 'sweep')} and {plural(len(runs), 'run')}"
    return [
        html.H1(parts.text(watched.store.root.name)),
        parts.note(f"{totals} in {watched.store.root}"),
        _sweeps(address, watched, runs),
        _newest(watched, runs),
    ]


def _empty(watched: WatchedStore) -> list[Any]:
    root = watched.store.root
    launch = ["lewis-hydra", "launch", "-m", "experiment=quickstart", f"outputs={watched.outputs}"]
    state = f"{root} has no runs." if root.is_dir() else f"There is no store at {root} yet."
    return [
        html.H1("No runs yet"),
        parts.note(f"{state} This page will show them as soon as some are launched, as by:"),
        parts.command(shlex.join(launch)),
    ]


def _sweeps(address: Address, watched: WatchedStore, runs: Runs) -> Any:
    statuses = {run["run_id"]: run["status"] for run in runs}

    def row(sweep: Sweep) -> list[Any]:
        states = Counter(statuses[run_id] for run_id in sweep.runs if run_id in statuses)
        return [
            parts.link(sweep.name, link_to("sweep", sweep=sweep.name), "name"),
            parts.progress_bar(states),
            ", ".join(f"{count:,} {state}" for state, count in states.most_common()) or "removed",
            _date(datetime.fromisoformat(sweep.date)),
            html.Code(parts.text(sweep.command), title=parts.text(sweep.command)),
        ]

    shown = watched.sweeps[::-1][: None if address["sweeps"] == "all" else _SWEEPS_SHOWN]
    links = [parts.link("All runs together", link_to("sweep"))]
    if len(shown) < len(watched.sweeps):
        links.append(parts.link("Older sweeps", address.changed(sweeps="all")))
    listed = parts.table(
        ["name", "progress", "runs", "launched", "command"], map(row, shown), "sweeps"
    )
    return parts.card(
        "Sweeps",
        listed if shown else parts.note("No launch is recorded."),
        parts.command(watched.command("sweeps", options=[])),
        controls=links,
    )


def _newest(watched: WatchedStore, runs: Runs) -> Any:
    newest = heapq.nlargest(
        _RUNS_SHOWN, runs, key=lambda run: (run["status"] == "running", watched.changed_at(run))
    )
    measures = ["train_acc", *usual_measures(newest)[:_MEASURES_SHOWN]]
    rows = [
        [
            parts.link(run["run_id"], link_to("run", id=run["run_id"]), "id"),
            parts.status(run["status"]),
            parts.text(watched.folders[run["run_id"]].path.name.rpartition("-")[0]),
            *(show(run.get(name)) for name in measures),
            _date(datetime.fromtimestamp(watched.changed_at(run))),
        ]
        for run in newest
    ]
    return parts.card(
        "Newest runs",
        parts.table(["run_id", "status", "setting", *measures, "changed"], rows, "newest"),
        controls=[
            parts.link("All runs", link_to("runs")),
            parts.field("Open", "id", "", "the start of an id", page="run"),
        ],
    )


def _date(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
