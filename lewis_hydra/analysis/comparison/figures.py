"""Draw a comparison: final values, curves over training, and one metric against another.

In each of them, a colour stands for the same value of the last key.
"""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise
from math import ceil, log
from statistics import median_low
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from lewis_hydra.analysis import figures, statistics
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.comparison.conditions import CONVERGED, Comparison, Condition, by_sample
from lewis_hydra.analysis.figures import COLOURS, StyledFigure, name_axes, new_figure
from lewis_hydra.analysis.grouping import group_by, having, is_number, pairs
from lewis_hydra.analysis.rows import history_of
from lewis_hydra.store import RunFolder
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed, printable

_MAX_PANELS = 16
_CURVE_POINTS = 150
_LABELLED_UP_TO = 8  # values on an axis, entries in a legend, or stages
# Columns that are read against each other: agreement by distance, and the sets beside training.
_ONE_SCALE = (r"agreement_\w+", r"(?!train_|metric_)\w+_acc(_noisy)?")
_BAND: Json = {"alpha": 0.15, "linewidth": 0}
_BAR: Json = {"alpha": 0.25, "linewidth": 8, "solid_capstyle": "butt", "zorder": 0}


def curves_of(comparison: Comparison, folders: Mapping[str, RunFolder]) -> list[Json]:
    """Make a row for each metric, condition and step. A stopped run keeps its last value."""
    rows = []
    for condition in () if comparison.against else comparison.conditions:
        histories = {run["run_id"]: history_of(run, folders) for run in condition.runs}
        for metric, column in comparison.metrics.items():
            points = _curve(condition, histories, column)
            rows += [{"metric": metric} | condition.values | point for point in points]
    return rows


def _curve(condition: Condition, histories: dict[str, list[Json]], column: str) -> Iterator[Json]:
    logged = {name: pairs(history, "step", column) for name, history in histories.items()}
    # The runs that have a final value, so that a curve ends at its condition's mean.
    if not (runs := [run for run in having(condition.runs, column) if logged[run["run_id"]][0]]):
        return
    logged = {run["run_id"]: logged[run["run_id"]] for run in runs}
    starts = _stage_starts([histories[name] for name in logged])
    steps = np.unique([step for at, _ in logged.values() for step in at])
    if len(steps) > _CURVE_POINTS:
        steps = steps[np.unique(np.geomspace(1, len(steps), _CURVE_POINTS).round().astype(int) - 1)]
    steps = np.union1d(steps, list(starts))
    steps = steps[steps >= max(at[0] for at, _ in logged.values())]  # so that each has every run
    curves = {name: np.interp(steps, *run) for name, run in logged.items()}
    samples = [np.mean([curves[run["run_id"]] for run in own], axis=0) for own in by_sample(runs)]
    for step, *values in zip(steps.tolist(), *samples, strict=True):
        n, mean, interval, _ = statistics.mean(values, declared(column).bounds)
        low, high = interval or (None, None)
        stage = starts[max(start for start in starts if start < step)]
        yield {"step": int(step), "n": n, "mean": mean, "low": low, "high": high, "stage": stage}


def _stage_starts(histories: list[list[Json]]) -> dict[int, str | None]:
    """Return the stages' names, by the step after which each begins in the median run."""
    starts: dict[tuple[int, str | None], list[int]] = {}
    for history in histories:
        names = [
            f"{row['stage']} {row.get('generation', '')}".strip() if "stage" in row else None
            for row in history
        ]
        steps_before = [-1, *(row["step"] for row in history)]
        for place, (name, own) in enumerate(groupby(range(len(history)), names.__getitem__)):
            starts.setdefault((place, name), []).append(steps_before[next(own)])
    return {median_low(steps): name for (_, name), steps in starts.items()}


@dataclass(frozen=True)
class Figures:
    """Draws a comparison's figures, with the user's labels and at their size."""

    comparison: Comparison
    labels: Mapping[str, str] = field(default_factory=dict)  # for keys, metrics and values
    size: tuple[float, float] | None = None  # in inches

    def all(self, curves: list[Json]) -> dict[str, StyledFigure]:
        """Draw METRIC for final values, METRIC-curves over training, and `panels` with them all."""
        metrics = list(self.comparison.metrics)
        shown = {metric: [metric] for metric in metrics}
        shown |= {"panels": metrics} if 1 < len(metrics) <= _MAX_PANELS else {}
        drawn = {}
        with figures.styled():
            for name, own in shown.items():
                drawn[name] = self.final_values(own)
                if figure := self.over_training(own, curves):
                    drawn[f"{name}-curves"] = figure
        return drawn

    def final_values(self, metrics: Sequence[str]) -> StyledFigure:
        """Draw the runs' final values, in a panel for each metric."""
        comparison = self.comparison
        figure, grid = new_figure("", len(metrics), size=self.size)
        for axes, metric in zip(grid, metrics, strict=True):
            (self._draw_scatter if comparison.against else self.draw_final)(axes, metric)
        self._share_scales(grid, metrics)
        entries = self._entries() if len(comparison.keys) > 1 or comparison.against else {}
        key = self._word(list(comparison.keys)[-1]) if entries else None
        if not all(sample[CONVERGED] for c in comparison.conditions for sample in c.samples):
            entries["not converged"] = Line2D([], [], color="0.4", marker="o", mfc="none", ls="")
        return self._with_notes(figure, entries, key)

    def draw_final(self, axes: Axes, metric: str) -> None:
        """Draw one metric, with the first key on the x axis and a series for each of a second."""
        comparison, (key, *others) = self.comparison, self.comparison.keys
        column, levels = comparison.metrics[metric], comparison.levels(key)
        places, to_scale = self._place(axes, levels)
        series = comparison.levels(others[0]) if others else [None]
        for index, level in enumerate(series):
            own = [c for c in comparison.conditions if not others or c.values[others[0]] == level]
            shift = 0 if to_scale else 0.6 * (index - (len(series) - 1) / 2) / len(series)
            at = [places[condition.values[key]] + shift for condition in own]
            # To scale, the series share their places, where bars would hide each other.
            banded = to_scale and len(series) > 1 and len(own) > 1
            line = self._draw_conditions(axes, own, at, column, bars=not banded)
            if line and all(map(is_number, levels)):
                x, means, low, high = zip(*line, strict=True)
                colour = self._look(own[0])["color"] if others else "0.6"
                axes.plot(x, means, color=colour, lw=1, zorder=1)
                if banded:
                    axes.fill_between(x, low, high, color=colour, **_BAND)
        self._name_axes(axes, key, metric)

    def _draw_conditions(
        self, axes: Axes, conditions: list[Condition], at: list[float], column: str, *, bars: bool
    ) -> list[tuple[float, ...]]:
        """Draw their seeds and means, and give the place, mean, low and high of each."""
        line: list[tuple[float, ...]] = []
        for condition, x in zip(conditions, at, strict=True):
            look = self._look(condition)
            _draw_samples(axes, [s | {"x": x} for s in condition.samples], "x", column, look)
            _, mean, interval, _ = self.comparison.estimate(condition, column)
            if mean is None:
                continue
            line.append((x, mean, *(interval or (mean, mean))))
            if interval:
                axes.plot(x, mean, ms=6, mec="white", mew=0.6, zorder=4, **look)
            if interval and bars:
                axes.plot([x, x], interval, color=look["color"], **_BAR)
        return line

    def _place(self, axes: Axes, levels: list[Any]) -> tuple[dict[Any, float], bool]:
        """Give each value its place on the x axis, and say whether those are to scale.

        They are if the values are numbers, unless that would crowd their labels.
        """
        places, many = list(map(float, range(len(levels)))), len(levels) > _LABELLED_UP_TO
        if to_scale := len(levels) > 2 and all(map(is_number, levels)):
            scales = [levels, list(map(log, levels))] if levels[0] > 0 else [levels]
            scaled = min(scales, key=lambda scale: np.diff(scale).max() / np.ptp(scale))
            to_scale = many or np.diff(scaled).min() > 0.1 * np.ptp(scaled)
            places = scaled if to_scale else places
        ticks = dict(zip(places, map(self._word, levels), strict=True))
        if many and to_scale:
            wanted = np.linspace(places[0], places[-1], 4)
            nearest = np.unique(np.abs(np.subtract.outer(wanted, places)).argmin(axis=1))
            ticks = {places[i]: f"{levels[i]:.3g}" for i in nearest}
        figures.label_x_ticks(axes, ticks)
        margin = 0.1 * (places[-1] - places[0]) if to_scale else 0.55
        axes.set_xlim(places[0] - margin, places[-1] + margin)
        return dict(zip(levels, places, strict=True)), to_scale

    def _draw_scatter(self, axes: Axes, metric: str) -> None:
        """Draw one metric against another, with a line fitted to each setting if they are few."""
        comparison, column = self.comparison, self.comparison.metrics[metric]
        ((name, against),) = comparison.against.items()
        for condition in comparison.conditions:
            look, (x, y) = self._look(condition), pairs(condition.samples, against, column)
            _draw_samples(axes, condition.samples, against, column, look | {"ms": 4, "alpha": 0.8})
            if len(set(x)) > 2 and len(comparison.conditions) <= _MAX_PANELS:
                ends = [min(x), max(x)]
                fitted = np.polyval(np.polyfit(x, y, 1), ends)
                axes.plot(ends, fitted, color=look["color"], lw=0.7, alpha=0.7)
        self._name_axes(axes, name, metric)

    def over_training(self, metrics: Sequence[str], curves: list[Json]) -> StyledFigure | None:
        """Draw a panel for each logged metric, and with two keys for each value of the first."""
        comparison = self.comparison
        panels = group_by(
            [row for row in curves if row["metric"] in metrics],
            ["metric", *list(comparison.keys)[:-1]],
        )
        if not 0 < len(panels) <= _MAX_PANELS:
            return None
        *outer, key = comparison.keys
        levels = comparison.levels(outer[0]) if outer else []
        panels.sort(
            key=lambda p: (metrics.index(p[0]["metric"]), *(levels.index(p[0][k]) for k in outer))
        )
        across = len(levels) if 1 < len(levels) <= 4 else None
        figure, grid = new_figure("", len(panels), across=across, size=self.size)
        first: dict[str, Axes] = {}
        for axes, (panel, rows) in zip(grid, panels, strict=True):
            if first.setdefault(panel["metric"], axes) is not axes:
                axes.sharey(first[panel["metric"]])
            if axes is not grid[0]:
                axes.sharex(grid[0])
            lines = {self._colour(values[key]): line for values, line in group_by(rows, [key])}
            for colour, line in lines.items():
                x, y, low, high = ([r[c] for r in line] for c in ("step", "mean", "low", "high"))
                axes.plot(x, y, color=colour, marker="." if len(x) < 3 else "")
                if line[0]["n"] > 1:
                    axes.fill_between(x, low, high, color=colour, **_BAND)
            _draw_stages(axes, lines)
            title = ", ".join(f"{self._word(k)} = {self._word(panel[k])}" for k in outer)
            axes.set_title(
                textwrap.fill(title, figures.letters_across(axes), break_long_words=False)
            )
        steps = [row["step"] for _, rows in panels for row in rows]
        if max(steps) > 30 * min(steps) > 0 and not any(row["stage"] for row in curves):
            figures.logarithmic_x(grid[0])
        for axes, (panel, _) in zip(grid, panels, strict=True):
            self._name_axes(axes, "step", panel["metric"])
            if across and len(panels) == across * len(first):  # a full grid names its edges only
                axes.label_outer()
                if not axes.get_subplotspec().is_first_row():  # type: ignore[union-attr]
                    axes.set_title("")
        self._share_scales(grid, [panel["metric"] for panel, _ in panels])
        return self._with_notes(figure, self._entries(marked=False), self._word(key))

    def _share_scales(self, grid: Sequence[Axes], metrics: Sequence[str]) -> None:
        columns = {axes: self.comparison.metrics[m] for axes, m in zip(grid, metrics, strict=True)}
        for pattern in _ONE_SCALE:
            alike = [axes for axes in grid if re.fullmatch(pattern, columns[axes])]
            limits = [limit for axes in alike for limit in axes.get_ylim()]
            for axes in alike:
                axes.set_ylim(min(limits), max(limits))

    def _name_axes(self, axes: Axes, x: str, metric: str) -> None:
        name_axes(axes, self.labels.get(x, x), self.labels.get(metric, metric), fixed=False)
        least, most = declared(self.comparison.metrics[metric]).bounds
        low, high = axes.get_ylim()  # around equal values, these reach beyond what is possible
        if least <= axes.dataLim.y0 <= axes.dataLim.y1 <= most:
            margin = 0.04 * (min(high, most) - max(low, least))
            axes.set_ylim(max(low, least - margin), min(high, most + margin))

    def _with_notes(
        self, figure: StyledFigure, entries: dict[str, Line2D], key: str | None
    ) -> StyledFigure:
        """Add the warnings and the legend, and give the figure its size."""
        figure.set_title(" ".join(self.comparison.mixing))
        figure.set_legend(entries, key)
        if self.size:
            figure.set_size_inches(self.size)
        return figure

    @cached_property
    def _coloured(self) -> list[Any]:
        """The values of the last key."""
        keys = list(self.comparison.keys)
        return self.comparison.levels(keys[-1]) if keys else []

    def _colour(self, level: object) -> Any:
        index, count = self._coloured.index(level), len(self._coloured)
        if count <= len(COLOURS):
            return COLOURS[index]
        return colormaps["viridis"](0.9 * index / count)

    def _look(self, condition: Condition) -> Json:
        if not condition.values:
            return {"color": COLOURS[0], "marker": "o"}
        level = list(condition.values.values())[-1]
        in_legend = len(condition.values) > 1 or bool(self.comparison.against)
        marker = figures.marker(self._coloured.index(level) if in_legend else 0)
        return {"color": self._colour(level), "marker": marker}

    def _entries(self, *, marked: bool = True) -> dict[str, Line2D]:
        levels = self._coloured
        stride = (
            ceil(len(levels) / _LABELLED_UP_TO) if levels and all(map(is_number, levels)) else 1
        )
        return {
            self._word(level): Line2D(
                [], [], color=self._colour(level), marker=figures.marker(i) if marked else ""
            )
            for i, level in list(enumerate(levels))[::stride]
        }

    def _word(self, value: object) -> str:
        """Return the user's label for a key or a value, or else its name."""
        short = f"{value:.4g}" if isinstance(value, float) else self.comparison.name_of(value)
        short = short if len(short) <= 50 else f"{short[:23]}…{short[-26:]}"
        return printable(self.labels.get(as_typed(value), short))


def _draw_samples(axes: Axes, samples: list[Json], x: str, y: str, look: Json) -> None:
    """Draw a mark for each seed, which is hollow if it did not converge."""
    size: Json = {"ms": 1.8, "alpha": 0.3} if len(samples) > 40 else {"ms": 3, "alpha": 0.7}
    fills: dict[bool, Json] = {True: {"mew": 0}, False: {"mew": 0.6, "mfc": "none"}}
    for converged, fill in fills.items():
        if (points := pairs([s for s in samples if s[CONVERGED] == converged], x, y))[0]:
            many = len(samples) >= figures.RASTER_FROM
            axes.plot(*points, ls="", rasterized=many, **(size | look | fill))


def _draw_stages(axes: Axes, lines: Mapping[Any, list[Json]]) -> None:
    """Draw a dotted line where a stage begins, which is grey if it does so in every curve."""
    starts: dict[tuple[int, str], list[Any]] = {}
    for colour, rows in lines.items():
        for before, row in pairwise(rows):
            if row["stage"] != before["stage"]:
                starts.setdefault((before["step"], row["stage"]), []).append(colour)
    for (step, stage), colours in starts.items():
        colour = "0.4" if len(colours) == len(lines) else colours[0]
        axes.axvline(step, color=colour, ls=":", lw=0.7, zorder=0)
        if len(starts) <= _LABELLED_UP_TO:
            place: Json = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
            look: Json = {"rotation": 90, "va": "bottom", "fontsize": 7, "color": colour}
            axes.annotate(printable(str(stage)), (step, 0), (2, 3), **place, **look)
