"""A sweep's results: a heat map of its grid, its curves, and one column against another."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from dash import html

from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.comparison.conditions import Comparison, Condition, compare_runs
from lewis_hydra.analysis.comparison.curves import curves_of
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.grouping import group_by, having, is_number, partition
from lewis_hydra.analysis.records import Runs, all_columns, finished, playable
from lewis_hydra.analysis.rows import history_of
from lewis_hydra.analysis.settings import usual_measures
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed, short_names, show
from lewis_hydra.viewer import charts, parts
from lewis_hydra.viewer.address import Address, link_to
from lewis_hydra.viewer.pages.selection import Selection
from lewis_hydra.viewer.watching import WatchedStore

_CURVES_UNASKED = 2000  # runs. Reading more histories takes seconds
_LIVE_CURVES = 50
_NO_KEY = "-"
_NONE_FINISHED = "no run has finished yet"


def page(address: Address, watched: WatchedStore) -> list[Any]:
    selection = Selection(address, watched)
    if selection.problem:
        return [*selection.heading("Results"), parts.problem(selection.problem)]
    results = _Results(selection)
    return [
        *selection.heading("Results"),
        parts.columns(results.curves(), results.scatter()),
        results.heat_map(),
    ]


class _Results:
    """The three cards. Each has menus, and shows the `compare` that has its numbers."""

    def __init__(self, selection: Selection) -> None:
        self.selection = selection
        self.address = selection.address
        self.done = finished(selection.runs)
        design = Design(playable(selection.runs) or selection.runs)
        self.axes = design.axes
        self.keys = list(dict.fromkeys([*design.axes, *design.differing, "setting", "seed"]))
        self.usual = [*usual_measures(self.done), "train_acc"]

    @cached_property
    def results(self) -> list[str]:
        """The columns that finished runs have measured, the usual ones first."""
        measured = [
            name
            for name in all_columns(self.done)
            if declared(name).kind == "result"
            and any(isinstance(run.get(name), int | float) for run in self.done)
        ]
        return list(dict.fromkeys(self.usual + measured))

    def heat_map(self) -> Any:
        metric = self.selection.chosen("metric", self.results)
        down = self.selection.chosen("down", self.keys)
        others = [key for key in self.keys if key != down]
        across = self.selection.chosen("across", [_NO_KEY, *others], self.axes)
        controls = [
            parts.choice("of", "metric", self.results, metric),
            parts.choice("by", "down", self.keys, down),
            parts.choice("and", "across", [_NO_KEY, *others], across),
        ]
        keys = [down] if across == _NO_KEY else [down, across]
        return _card("Heat map", controls, lambda: self._heat_map(keys, metric))

    def _heat_map(self, keys: list[str], metric: str) -> list[Any]:
        comparison = self._compare(keys, metric)
        cells = {tuple(c.values.values()): c for c in comparison.conditions}

        def cell(*values: object) -> parts.Cell | None:
            if values not in cells:
                return None
            estimate = cells[values].estimate(metric)
            detail = f"n = {estimate.n}"
            if estimate.interval:
                detail = f"{' to '.join(map(show, estimate.interval))}, {detail}"
            return parts.Cell(estimate.value, detail, self._link(comparison, cells[values]))

        first = keys[0]
        last = keys[-1]
        header = [f"{last} = {comparison.name_of(last, v)}" for v in comparison.levels(last)]
        rows = [("", [cell(level) for level in comparison.levels(last)])]
        if len(keys) == 2:
            rows = [
                (
                    f"{first} = {comparison.name_of(first, a)}",
                    [cell(a, b) for b in comparison.levels(last)],
                )
                for a in comparison.levels(first)
            ]
        caption = "Means over finished runs, with 95% intervals."
        most = 1 if declared(metric).bounds[1] == 1 else 0
        return [parts.heat_map(["", *header], rows, most), *self._below(comparison, caption)]

    def curves(self) -> Any:
        folders = self.selection.watched.folders
        running = [run for run in self.selection.runs if run["status"] == "running"]
        examples = [*running[:_LIVE_CURVES], *self.done[:: len(self.done) // 20 + 1]]
        logged = {name for run in examples for row in history_of(run, folders) for name in row}
        known = self.results if self.done else ["train_acc", *sorted(logged)]
        metrics = [n for n in dict.fromkeys(known) if n in logged and declared(n).kind == "result"]
        if not metrics:
            return parts.card("Curves", parts.note("No run has logged an evaluation yet."))
        metric = self.selection.chosen("curve", metrics)
        key = self.selection.chosen("by", self.keys)
        controls = [
            parts.choice("of", "curve", metrics, metric),
            parts.choice("by", "by", self.keys, key),
        ]
        return _card("Curves", controls, lambda: self._curves(key, metric, running[:_LIVE_CURVES]))

    def _curves(self, key: str, metric: str, running: Runs) -> list[Any]:
        if len(self.done) > _CURVES_UNASKED and not self.address["curves"]:
            ask = parts.link("Draw them", self.address.changed(curves="all"))
            return [parts.note(f"The curves of {len(self.done):,} runs take a while to read."), ask]
        folders = self.selection.watched.folders
        traces = []
        stages: list[tuple[int, str]] = []
        below = [parts.note("Each dotted line is a run that is training.")]
        colours = self._colours(key)
        if self.done:
            comparison = self._compare([key], metric)
            means = partition(curves_of(comparison, folders), key)
            for condition in comparison.conditions:
                value = condition.values[key]
                rows = means.get((value,), [])
                colour = self._colour_of(comparison, condition, colours)
                name = comparison.name_of(key, value)
                mean = charts.line(rows, "mean", name, colour, self._link(comparison, condition))
                traces += [charts.band(rows, colour), mean] if rows else []
                changes = [(a, b) for a, b in pairwise(rows) if a["stage"] != b["stage"]]
                stages += [(before["step"], str(row["stage"])) for before, row in changes]
            caption = "Means over finished runs, with 95% bands."
            caption += " Dotted lines are still training." * bool(running)
            below = self._below(comparison, caption, "--to", "figures")
        named = {trace["legendgroup"] for trace in traces}
        for run in running:
            colour = colours[as_typed(run.get(key))]
            rows = having(history_of(run, folders), metric)
            href = link_to("run", id=run["run_id"])
            trace = charts.line(rows, metric, as_typed(run.get(key))[:30], colour, href)
            trace["line"] |= {"width": 1.5, "dash": "dot"}
            traces.append(trace | {"showlegend": colour not in named})
            named.add(colour)
        return [charts.curves("curves", traces, metric, stages, legend=key), *below]

    def scatter(self) -> Any:
        y = self.selection.chosen("y", self.results)
        columns = [name for name in [*self.results, *self.keys] if name != y]
        x = self.selection.chosen("x", columns, ["topsim"])
        controls = [
            parts.choice("of", "y", self.results, y),
            parts.choice("against", "x", columns, x),
        ]
        return _card("Scatter", controls, lambda: self._scatter(x, y))

    def _scatter(self, x: str, y: str) -> list[Any]:
        runs = [run for run in having(self.done, y) if run.get(x) is not None]
        if not runs:
            raise UserError(f"no run has both {x} and {y}" if self.done else _NONE_FINISHED)
        key = self.selection.chosen("by", self.keys)
        colours = self._colours(key)
        groups = group_by(runs, [key])
        names = short_names([values[key] for values, _ in groups])
        traces = []
        for values, own in groups:
            value = as_typed(values[key])
            traces.append(charts.points(own, x, y, names[value][:30], colours[value]))
        scale = {"type": "linear" if all(is_number(run[x]) for run in runs) else "category"}
        pool = _pool_option(self._compare([x], y)) if x in self.keys else []
        return [
            charts.chart("scatter", traces, x, y, scale, legend=key),
            parts.note("Each mark is a run, and is hollow if that did not converge."),
            self.selection.command("compare", "--by", x, "--metric", y, *pool, "--to", "figures"),
        ]

    def _colours(self, key: str) -> dict[str, str]:
        """Give each value of a key, as it is typed, the colour that it has in both charts."""
        values = [as_typed(values[key]) for values, _ in group_by(self.selection.runs, [key])]
        return dict(zip(values, charts.colours(len(values)), strict=False))

    def _colour_of(self, comparison: Comparison, condition: Condition, colours: Json) -> str:
        key = next(iter(comparison.keys))
        stored = self.selection.stored(self._runs_of(comparison, condition))
        return str(colours[as_typed(stored[0].get(key))])

    def _compare(self, keys: list[str], metric: str) -> Comparison:
        """Compare as `compare` does. An uneven grid is pooled, which the warnings then say."""
        if not self.done:
            raise UserError(_NONE_FINISHED)
        comparison = compare_runs(self.selection.runs, keys, [metric], pool=True)
        if comparison.differences.versioned:  # two versions of code are not averaged unasked
            comparison = replace(comparison, pool=False)
        if comparison.obstacle:
            raise UserError(comparison.obstacle)
        return comparison

    def _link(self, comparison: Comparison, condition: Condition) -> str:
        return self.selection.link_to_runs(self._runs_of(comparison, condition), comparison.keys)

    def _runs_of(self, comparison: Comparison, condition: Condition) -> Runs:
        """Return a condition's finished runs, or else those that it waits for."""
        values = tuple(condition.values.values())
        return condition.finished or partition(comparison.rows, *comparison.keys)[values]

    def _below(self, comparison: Comparison, caption: str, *options: str) -> list[Any]:
        words = ["--by", ",".join(comparison.keys), "--metric", *comparison.metrics]
        pool = _pool_option(comparison)
        return [
            parts.note(" ".join([caption, *comparison.warnings]), "caution" * len(pool)),
            self.selection.command("compare", *words, *pool, *options),
        ]


def _pool_option(comparison: Comparison) -> list[str]:
    """Return `--pool` if `compare` needs it."""
    return ["--pool"] if comparison.differences.unequal else []


def _card(title: str, controls: list[Any], content: Callable[[], list[Any]]) -> Any:
    """Make a card whose menus stay, even if what they choose cannot be drawn."""
    try:
        drawn = content()
    except UserError as error:
        drawn = [parts.problem(error)]
    return parts.card(title, html.Div(drawn), controls=controls)
