"""Define a report's sections, and build the kinds of table and chart that several share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from lewis_hydra.analysis import statistics
from lewis_hydra.analysis.comparison.tables import interval_text
from lewis_hydra.analysis.figures import (
    COLOURS,
    RASTER_FROM,
    StyledFigure,
    label_x_ticks,
    marker,
    name_axes,
    new_figure,
)
from lewis_hydra.analysis.grouping import group_by, numbers, pairs
from lewis_hydra.analysis.records import Runs, converged
from lewis_hydra.analysis.report.study import RunGroup, Study, count_runs
from lewis_hydra.analysis.statistics import Estimate
from lewis_hydra.store.files import Json
from lewis_hydra.tables import Table

Statistics = dict[str, tuple[Estimate, str]]  # by name: our estimate, and what the paper says
Series = Mapping[str, Sequence[Json]]  # runs, by their entry in the legend
_GREY = COLOURS.index("#999999")


class Chart(NamedTuple):
    """A figure of the report. Its files' names end in its `name`."""

    name: str
    caption: str
    figure: StyledFigure


@dataclass
class Analysis:
    """The figures and tables of one section for one group of runs."""

    group: RunGroup
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


Analyse = Callable[[Study], Iterator[Analysis]]


class Section(NamedTuple):
    """A heading of the report, and the function that fills it."""

    title: str
    analyse: Analyse
    paper: str | None = None  # what the paper found
    launch: str | None = None  # the arguments of a launch that can test that


def statistics_table(found: Statistics, caption: str, name: str = "statistics") -> Table:
    """Tabulate our estimates beside the paper's."""
    corrected = statistics.holm([ours.p for ours, _ in found.values()])
    rows = [
        {"statistic": label, "n": n, "ours": value, "95% CI": interval_text(interval)}
        | {"p": p, "p (Holm)": p_holm, "paper": paper}
        for (label, ((n, value, interval, p), paper)), p_holm in zip(
            found.items(), corrected, strict=True
        )
    ]
    return Table(name, caption, rows)


def accuracy(runs: Runs) -> Estimate:
    """Estimate the mean test accuracy of the runs that converged."""
    return statistics.mean(numbers(converged(runs), "test_acc"), (0, 1))


def accuracy_row(keys: Json, runs: Runs) -> Json:
    _, value, interval, _ = accuracy(runs)
    return keys | count_runs(runs) | {"test_acc": value, "95% CI": interval_text(interval)}


def scatter(group: RunGroup, series: Series, panels: Sequence[tuple[str, str]]) -> StyledFigure:
    """Draw a panel for each pair of columns that some run has, with a colour for each series."""
    filled = [(x, y) for x, y in panels if any(pairs(rows, x, y)[0] for rows in series.values())]
    figure, grid = new_figure(group.name, len(filled) or 1)
    for axes, (x, y) in zip(grid, filled, strict=False):
        for index, (name, rows) in enumerate(series.items()):
            _draw_dots(axes, *pairs(rows, x, y), index, name)
        name_axes(axes, x, y)
    legend_below(figure)
    return figure


def accuracy_figure(
    group: RunGroup,
    series: Mapping[str, Runs],
    x: str,
    label: str,
    paper: tuple[list[float], list[float]] = ([], []),
) -> StyledFigure:
    """Draw test accuracy along a column of numbers or names: each series's runs and means."""
    figure, (axes,) = new_figure(group.name)
    levels = list(dict.fromkeys(row[x] for row in group.rows))
    named = isinstance(levels[0], str)
    places: dict[Any, float] = {level: i if named else level for i, level in enumerate(levels)}
    for index, (name, rows) in enumerate(series.items()):
        shift = 0.4 * ((index + 0.5) / len(series) - 0.5) if named else 0
        placed = [row | {"place": places[row[x]] + shift} for row in rows]
        _draw_dots(axes, *pairs(converged(placed), "place", "test_acc"), _GREY)
        means = {keys["place"]: accuracy(runs) for keys, runs in group_by(placed, ["place"])}
        draw_means(axes, means, index, name, joined=not named)
    _draw_dots(axes, *paper, len(series), "paper")
    if named:
        label_x_ticks(axes, dict(enumerate(levels)))
    name_axes(axes, label, "test_acc")
    legend_below(figure)
    return figure


def _look(series: int, label: str) -> Json:
    return {"marker": marker(series), "color": COLOURS[series % len(COLOURS)], "label": label}


def _draw_dots(axes: Axes, x: list[float], y: list[float], series: int, label: str = "") -> None:
    size: Json = {"ms": 2.5, "alpha": 0.4} if len(x) > 40 else {"ms": 3.5, "alpha": 0.8}
    axes.plot(
        x, y, ls="none", mew=0, rasterized=len(x) >= RASTER_FROM, **size, **_look(series, label)
    )


def draw_means(
    axes: Axes, means: Mapping[float, Estimate], series: int, label: str, *, joined: bool = True
) -> None:
    """Draw each mean at its place on the x axis, with its interval."""
    known = {x: mean.value for x, mean in means.items() if mean.value is not None}
    look = _look(series, label)
    axes.plot(list(known), list(known.values()), ls="-" if joined else "none", **look)
    bars = [
        (x, end) for x, mean in means.items() if mean.interval for end in (*mean.interval, np.nan)
    ]
    axes.plot(*zip(*bars, strict=True), color=look["color"])


def legend_below(figure: StyledFigure) -> None:
    entries = {
        str(line.get_label()): line
        for axes in figure.axes
        for line in axes.lines
        if np.size(line.get_xydata()) and not str(line.get_label()).startswith("_")
    }
    figure.set_legend(entries)
