"""Draw a comparison: final values, curves over training, and one metric against another.

In each of them, a colour stands for the same value of the last key.
"""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil
from typing import Any

from matplotlib.axes import Axes

from lewis_hydra.analysis import figures
from lewis_hydra.analysis.comparison.conditions import Comparison
from lewis_hydra.analysis.comparison.labels import NO_LABELS, Labels
from lewis_hydra.analysis.figures import StyledFigure, new_figure
from lewis_hydra.analysis.grouping import is_number, numbers, partition
from lewis_hydra.analysis.plots import BAND, LABELLED_UP_TO, Plot, Series
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed, printable

_MAX_PANELS = 16
_MARKED_UP_TO = 40  # points of a curve. More are too close for a line to pass for data


@dataclass(frozen=True)
class Figures:
    """Draws a comparison's figures, with the user's labels and at their size."""

    comparison: Comparison
    labels: Labels = NO_LABELS
    size: tuple[float, float] | None = None  # in inches

    def all(self, curves: list[Json]) -> dict[str, StyledFigure]:
        """Draw METRIC for final values, METRIC-curves over training, and `panels` with them all."""
        metrics = list(self.comparison.metrics)
        shown = {metric: [metric] for metric in metrics}
        if 1 < len(metrics) <= _MAX_PANELS:
            shown["panels"] = metrics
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
        columns = [comparison.metrics[metric] for metric in metrics]
        for x in comparison.against.values():
            fit_by = "condition" if len(comparison.conditions) <= _MAX_PANELS else ""
            return self.plot(legend=True).scatter([(x, y) for y in columns], fit_by)
        return self.plot(legend=len(comparison.keys) > 1).along(*self.x_axis(), *columns)

    def x_axis(self) -> tuple[str, dict[Any, str]]:
        """Return the first key, and the names of its values."""
        key = next(iter(self.comparison.keys))
        return key, {level: self._name(key, level) for level in self.comparison.levels(key)}

    def plot(self, *, legend: bool, samples: bool = True) -> Plot:
        """Make a series for each value of the last key. Of many numbers, only some are named."""
        comparison = self.comparison
        key = next(reversed(comparison.keys), "")
        levels = comparison.levels(key)
        points: dict[Any, list[Json]] = {level: [] for level in levels}
        for place, condition in enumerate(comparison.conditions if samples else ()):
            cells = condition.values | {"condition": place}
            points[cells.get(key)] += [sample | cells for sample in condition.samples.values()]
        stride = ceil(len(levels) / LABELLED_UP_TO) if all(map(is_number, levels)) else 1
        named = levels[::stride] if legend and key else []
        series = [Series(self._name(key, v) if v in named else "", points[v]) for v in levels]
        labels = {
            column: self.labels.of(name)
            for name, column in comparison.measured.items()
            if name != column or name in self.labels.names
        }
        title = " ".join(comparison.mixing)
        return Plot(
            series, title, printable(self.labels.of(key)), self.labels.names | labels, self.size
        )

    def over_training(self, metrics: Sequence[str], curves: list[Json]) -> StyledFigure | None:
        """Draw a panel for each logged metric, and with two keys for each value of the first."""
        comparison = self.comparison
        rows = [row for metric in metrics for row in curves if row["metric"] == metric]
        panels = partition(rows, "metric", *list(comparison.keys)[:-1])
        if not 0 < len(panels) <= _MAX_PANELS:
            return None
        *outer, key = comparison.keys
        plot = self.plot(legend=True, samples=False)
        levels = comparison.levels(key)
        across = len(comparison.levels(outer[0])) if outer else 0
        across = across if 1 < across <= 4 else 0
        figure, grid = new_figure(plot.title, len(panels), across=across, size=self.size)
        first: dict[object, Axes] = {}  # by metric
        for axes, ((metric, *values), own) in zip(grid, panels.items(), strict=True):
            if first.setdefault(metric, axes) is not axes:
                axes.sharey(first[metric])
            if axes is not grid[0]:
                axes.sharex(grid[0])
            lines = {
                plot.look(levels.index(level))["color"]: line
                for (level,), line in partition(own, key).items()
            }
            _draw_curves(axes, lines)
            for value in values:
                title = f"{printable(self.labels.of(outer[0]))} = {self._name(outer[0], value)}"
                width = figures.letters_across(axes)
                axes.set_title(textwrap.fill(title, width, break_long_words=False))
        steps = numbers(rows, "step")
        if max(steps) > 30 * min(steps) > 0 and not any(row["stage"] for row in curves):
            figures.logarithmic_x(grid[0])
        columns = [comparison.metrics[str(panel[0])] for panel in panels]
        for place, axes in enumerate(grid):
            plot.name_axes(axes, "step", columns[place])
            if len(panels) == across * len(first):  # a full grid names its edges only
                axes.label_outer()
                if place >= across:
                    axes.set_title("")
        return plot.finish(figure, columns)

    def _name(self, key: str, value: object) -> str:
        """Return the user's label for a key's value, or else a short name."""
        short = f"{value:.4g}" if isinstance(value, float) else self.comparison.name_of(key, value)
        if len(short) > 50:
            short = f"{short[:23]}…{short[-26:]}"
        return printable(self.labels.values.get((key, as_typed(value)), short))


def _draw_curves(axes: Axes, lines: Mapping[Any, list[Json]]) -> None:
    """Draw each colour's curve. A dotted line starts a stage, and is grey if all curves have it."""
    starts: dict[tuple[int, str], list[Any]] = {}
    for colour, rows in lines.items():
        steps, means, low, high = (numbers(rows, c) for c in ("step", "mean", "low", "high"))
        axes.plot(
            steps, means, color=colour, marker="o" if len(steps) <= _MARKED_UP_TO else "", ms=2.5
        )
        if low:
            axes.fill_between(steps, low, high, color=colour, **BAND)
        for before, row in pairwise(rows):
            if row["stage"] != before["stage"]:
                starts.setdefault((before["step"], row["stage"]), []).append(colour)
    for (step, stage), colours in starts.items():
        colour = "0.4" if len(colours) == len(lines) else colours[0]
        axes.axvline(step, color=colour, ls=":", lw=0.7, zorder=0)
        if len(starts) <= LABELLED_UP_TO:
            axes.annotate(
                printable(str(stage)),
                (step, 0),
                (2, 3),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                rotation=90,
                va="bottom",
                fontsize=7,
                color=colour,
            )
