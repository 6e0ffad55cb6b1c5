"""Draw series of runs: along the values of a key, or one column against another.

`compare` and `report` both draw with this.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import log
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.colours import COLOURS
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.figures import StyledFigure, label_x_ticks, new_figure
from lewis_hydra.analysis.grouping import has_converged, is_number, numbers, pairs, partition
from lewis_hydra.store.files import Json
from lewis_hydra.tables import printable

LABELLED_UP_TO = 8  # values on an axis, entries in a legend, or stages
BAND: Json = {"alpha": 0.15, "linewidth": 0}
_BAR: Json = {"alpha": 0.25, "linewidth": 8, "solid_capstyle": "butt", "zorder": 0}
_RASTER_FROM = 500  # marks. A PDF with more as vectors is slow to write and to show


class Series(NamedTuple):
    """Runs or samples in one colour. One without a label is not in the legend."""

    label: str
    points: Sequence[Json]


@dataclass(frozen=True)
class Plot:
    """Some series, with the words and the size of the figures that show them."""

    series: Sequence[Series]
    title: str = ""
    legend: str = ""  # its title
    labels: Mapping[str, str] = field(default_factory=dict)  # for the axes, by column
    size: tuple[float, float] | None = None  # in inches

    def along(self, x: str, levels: Mapping[Any, str], *columns: str) -> StyledFigure:
        """Draw each column in a panel, along the values of `x`, which `levels` orders and names."""
        figure, grid = new_figure(self.title, len(columns), size=self.size)
        for axes, y in zip(grid, columns, strict=True):
            self.draw_along(axes, x, levels, y)
        return self.finish(figure, columns)

    def draw_along(self, axes: Axes, x: str, levels: Mapping[Any, str], y: str) -> None:
        """Draw every point, and each series's means with their intervals."""
        places, to_scale = _place(axes, levels)
        # To scale, the series share their places, where bars would hide each other.
        banded = to_scale and self._has_legend and len(self.series) > 1
        lines: dict[Any, list[tuple[float, ...]]] = {}  # by colour
        for index, series in enumerate(self.series):
            look = self.look(index)
            shift = 0.0
            if self._has_legend and not to_scale:
                shift = 0.6 * ((index + 0.5) / len(self.series) - 0.5)
            groups = partition(series.points, x)
            for (level,), points in groups.items():
                place = places[level] + shift
                _draw_points(axes, [{**point, x: place} for point in points], x, y, look)
                _, mean, interval, _ = statistics.average(numbers(points, y), declared(y).bounds)
                if mean is None:
                    continue
                line = lines.setdefault(look["color"] if self._has_legend else "0.6", [])
                line.append((place, mean, *(interval or (mean, mean))))
                if interval:
                    axes.plot(place, mean, ms=6, mec="white", mew=0.6, zorder=4, **look)
                    if not banded or len(groups) == 1:
                        axes.plot([place, place], interval, color=look["color"], **_BAR)
        for colour, line in lines.items() if all(map(is_number, levels)) else ():
            at, means, low, high = zip(*sorted(line), strict=True)
            axes.plot(at, means, color=colour, lw=1, zorder=1)
            if banded:
                axes.fill_between(at, low, high, color=colour, **BAND)
        self.name_axes(axes, x, y)

    def scatter(self, panels: Iterable[tuple[str, str]], fit_by: str = "") -> StyledFigure:
        """Draw a panel for each pair of columns that some point has.

        With `fit_by`, a line is fitted through the points of each value of that column.
        """
        filled = [panel for panel in panels if pairs(self._points, *panel)[0]]
        figure, grid = new_figure(self.title, len(filled) or 1, size=self.size)
        for axes, (x, y) in zip(grid, filled, strict=False):
            for index, series in enumerate(self.series):
                look = self.look(index)
                _draw_points(axes, series.points, x, y, look)
                for points in partition(series.points, fit_by).values() if fit_by else ():
                    xs, ys = pairs(points, x, y)
                    if len(set(xs)) > 2:
                        ends = [min(xs), max(xs)]
                        fitted = np.polyval(np.polyfit(xs, ys, 1), ends)
                        axes.plot(ends, fitted, color=look["color"], lw=0.7, alpha=0.7)
            self.name_axes(axes, x, y)
        return self.finish(figure, [y for _, y in filled])

    def look(self, index: int) -> Json:
        """Return the colour and the marker of a series."""
        count = len(self.series)
        many = count > len(COLOURS)
        colour = colormaps["viridis"](0.9 * index / count) if many else COLOURS[index]
        return {"color": colour, "marker": "osD^vP*X"[index % 8 if self._has_legend else 0]}

    def name_axes(self, axes: Axes, x: str, y: str) -> None:
        """Name both axes, and keep the y axis to the values that are possible."""
        for axis, name in ((axes.xaxis, x), (axes.yaxis, y)):
            axis.set_label_text(printable(self.labels.get(name, declared(name).label or name)))
        least, most = declared(y).bounds
        low, high = axes.get_ylim()
        if least <= axes.dataLim.y0 <= axes.dataLim.y1 <= most:
            margin = 0.04 * (min(high, most) - max(low, least))
            axes.set_ylim(max(low, least - margin), min(high, most + margin))

    def finish(self, figure: StyledFigure, columns: Sequence[str]) -> StyledFigure:
        """Give one y axis to panels whose columns share a scale, and add the legend."""
        scales = dict(zip(figure.axes, (declared(name).scale for name in columns), strict=False))
        for scale in filter(None, set(scales.values())):
            alike = [axes for axes in scales if scales[axes] == scale]
            limits = [limit for axes in alike for limit in axes.get_ylim()]
            for axes in alike:
                axes.set_ylim(min(limits), max(limits))
        entries = {
            series.label: Line2D([], [], **self.look(index))
            for index, series in enumerate(self.series)
            if series.label
        }
        if not all(map(has_converged, self._points)):
            entries["not converged"] = Line2D([], [], color="0.4", marker="o", mfc="none", ls="")
        figure.set_legend(entries, self.legend if self._has_legend else "")
        if self.size:
            figure.set_size_inches(self.size)
        return figure

    @property
    def _has_legend(self) -> bool:
        return any(series.label for series in self.series)

    @property
    def _points(self) -> Iterable[Json]:
        return chain.from_iterable(series.points for series in self.series)


def _place(axes: Axes, named: Mapping[Any, str]) -> tuple[dict[Any, float], bool]:
    """Return each value's place on the x axis, and whether those are to scale.

    They are if the values are numbers, unless that would crowd their labels.
    """
    levels = list(named)
    places: list[Any] = list(range(len(levels)))
    many = len(levels) > LABELLED_UP_TO
    to_scale = len(levels) > 2 and all(map(is_number, levels))
    if to_scale:
        scales = [levels, list(map(log, levels))] if levels[0] > 0 else [levels]
        scaled = min(scales, key=lambda scale: np.diff(scale).max() / np.ptp(scale))
        to_scale = many or np.diff(scaled).min() > 0.1 * np.ptp(scaled)
        places = scaled if to_scale else places
    labelled: Any = range(len(levels))
    if many and to_scale:
        wanted = np.linspace(places[0], places[-1], 4)
        labelled = np.abs(np.subtract.outer(wanted, places)).argmin(axis=1)
    label_x_ticks(axes, {places[i]: named[levels[i]] for i in labelled})
    margin = 0.1 * np.ptp(places) if to_scale else 0.55
    axes.set_xlim(places[0] - margin, places[-1] + margin)
    return dict(zip(levels, places, strict=True)), to_scale


def _draw_points(axes: Axes, points: Sequence[Json], x: str, y: str, look: Json) -> None:
    """Draw a mark for each point, which is hollow if it did not converge."""
    size: Json = {"ms": 2, "alpha": 0.35} if len(points) > 40 else {"ms": 3.5, "alpha": 0.75}
    fills: dict[bool, Json] = {True: {"mew": 0}, False: {"mew": 0.6, "mfc": "none"}}
    for solid, fill in fills.items():
        xs, ys = pairs([point for point in points if has_converged(point) == solid], x, y)
        if xs:
            axes.plot(xs, ys, ls="", rasterized=len(xs) >= _RASTER_FROM, **size, **look, **fill)
