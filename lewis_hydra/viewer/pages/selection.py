"""What the two pages of a sweep share: the runs that the address selects, and the heading."""

import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any

from dash import dcc, html

from lewis_hydra.analysis.records import Runs
from lewis_hydra.analysis.selection import filtered
from lewis_hydra.errors import UserError
from lewis_hydra.launching.printing import duration
from lewis_hydra.launching.time_left import progress_of
from lewis_hydra.store.claims import STATES
from lewis_hydra.tables import as_typed
from lewis_hydra.viewer import parts
from lewis_hydra.viewer.address import Address, link_to
from lewis_hydra.viewer.watching import WatchedStore


class Selection:
    """The runs of `sweep`, or of the whole store, that meet `where`."""

    def __init__(self, address: Address, watched: WatchedStore) -> None:
        self.address = address
        self.watched = watched
        self.sweep = watched.sweep(address["sweep"]) if address["sweep"] else None
        self.all_runs = watched.runs(self.sweep)
        self.progress = progress_of(self.all_runs, watched.live_owners)
        self.where: list[str] = []
        self.runs: Runs = []
        self.problem: UserError | None = None  # why there are no runs
        try:
            self.where = address.words("where")
            self.runs = filtered(self.all_runs, self.where)
            if not self.runs:
                raise UserError("no run meets the filter" if self.all_runs else "there are no runs")
        except UserError as error:
            self.problem = error
        self._by_id = {run["run_id"]: run for run in self.runs}

    def command(self, name: str, *options: str) -> Any:
        """Show one of our commands, as it is typed for these runs."""
        words = ["--sweep", self.sweep.name] if self.sweep else []
        for condition in self.where:
            words += ["--where", condition]
        return parts.command(self.watched.command(name, options=[*words, *options]))

    def stored(self, runs: Runs) -> Runs:
        """Return the originals of a comparison's runs, in which it has made some values alike."""
        return [self._by_id[run["run_id"]] for run in runs]

    def link_to_runs(self, runs: Runs, columns: Iterable[str]) -> str:
        """Return the link to the table of the runs that have the same values as these."""
        where = list(self.where)
        stored = self.stored(runs)
        for column in columns:
            values = dict.fromkeys(as_typed(run.get(column)) for run in stored)
            where.append(f"{column}={','.join(values)}")
        return link_to("runs", sweep=self.address["sweep"], where=shlex.join(where))

    def heading(self, tab: str) -> list[Any]:
        kept = {name: self.address[name] for name in ("sweep", "where")}
        tabs = {"Results": link_to("sweep", **kept), "Runs": link_to("runs", **kept)}
        example = "test_acc>0.9 seed=0,1"
        commands = [self.sweep.command, *reversed(self.sweep.earlier)] if self.sweep else []
        waiting = self.watched.live_owners.why_waiting()
        return [
            html.H1(parts.text(self.sweep.name if self.sweep else "All runs")),
            html.Div([parts.command(line) for line in commands]),
            self._progress(),
            html.Div([parts.note(line) for line in waiting]),
            parts.tabs(tab, tabs, parts.field("Filter", "where", self.address["where"], example)),
        ]

    def _progress(self) -> Any:
        states = Counter(run["status"] for run in self.all_runs)
        counts: list[Any] = [
            dcc.Link(
                [html.B(f"{states[state]:,}"), f" {state}"],
                link_to("runs", sweep=self.address["sweep"], where=f"status={state}"),
                className=f"status {state}",
            )
            for state in STATES
            if states[state]
        ]
        if (seconds := self.progress.seconds_left) is not None:
            counts.append(html.Span(f"about {duration(seconds)} left", className="left"))
        return html.Div([parts.progress_bar(states), *counts], className="progress")

    def chosen(self, parameter: str, options: list[str], usual: Iterable[str] = ()) -> str:
        """Return the column that the address names, or else the first usual one among `options`."""
        if self.address[parameter] in options:
            return self.address[parameter]
        return next((name for name in usual if name in options), options[0])
