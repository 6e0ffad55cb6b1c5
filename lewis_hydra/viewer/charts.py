"""Draw curves and scatters for Plotly, as plain dictionaries."""

from collections.abc import Iterable, Sequence
from html import escape
from math import isfinite
from typing import Any

from dash import dcc

from lewis_hydra.analysis.colours import COLOURS
from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.grouping import is_number, numbers
from lewis_hydra.store.files import Json
from lewis_hydra.tables import printable
from lewis_hydra.viewer.address import link_to

_AXIS = {"gridcolor": "#eef1f4", "linecolor": "#d0d7de", "zeroline": False, "automargin": True}
_LEGEND = {"orientation": "h", "y": 1.02, "yanchor": "bottom", "tracegroupgap": 0, "maxheight": 70}
_STAGES_NAMED = 8


def label(words: str) -> str:
    """Keep Plotly from reading a text as HTML, or as a template."""
    return escape(printable(words), quote=False).replace("%", "&#37;")


def colours(count: int) -> Sequence[str]:
    """Return the colours that the figures of `compare` give to so many series."""
    if count <= len(COLOURS):
        return COLOURS
    from matplotlib import colormaps, colors

    return [colors.to_hex(colormaps["viridis"](0.9 * i / count)) for i in range(count)]


def line(rows: Sequence[Json], y: str, name: str, colour: str, href: str = "") -> Json:
    """Draw a column over the steps. A click on it follows `href`."""
    return {
        "x": numbers(rows, "step"),
        "y": numbers(rows, y),
        "mode": "lines+markers" if len(rows) < 8 else "lines",
        "name": label(name),
        "legendgroup": colour,
        "line": {"color": colour, "width": 2},
        "marker": {"size": 5},
        "customdata": [href] * len(rows),
        "hovertemplate": f"{label(name)}<br>step %{{x:,}}: %{{y:.3f}}<extra></extra>",
    }


def band(rows: Sequence[Json], colour: str) -> Json:
    """Shade from `low` to `high`."""
    rows = [row for row in rows if row["low"] is not None]
    steps = numbers(rows, "step")
    return {
        "x": steps + steps[::-1],
        "y": numbers(rows, "low") + numbers(rows, "high")[::-1],
        "mode": "none",
        "fill": "toself",
        "fillcolor": f"{colour}22",
        "legendgroup": colour,
        "showlegend": False,
        "hoverinfo": "skip",
    }


def curves(
    name: str, traces: list[Json], y: str, stages: Iterable[tuple[int, str]], **layout: Any
) -> Any:
    """Draw traces over training, with a dotted line after the step at which each stage begins."""
    starts = list(dict.fromkeys(stages))
    dotted = {"type": "line", "yref": "paper", "y0": 0, "y1": 1}
    dotted["line"] = {"color": "#8c959f", "width": 1, "dash": "dot"}
    words = {"yref": "paper", "y": 1, "yanchor": "top", "xanchor": "left", "showarrow": False}
    layout["shapes"] = [dotted | {"x0": step, "x1": step} for step, _ in starts]
    if len(starts) <= _STAGES_NAMED:
        layout["annotations"] = [
            words | {"x": step, "text": label(stage)} for step, stage in starts
        ]
    steps = [step for trace in traces for step in trace["x"]] or [0]
    logarithmic = max(steps) > 30 * min(steps) > 0 and not starts
    scale = (
        {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
        if logarithmic
        else {"type": "linear"}
    )
    return chart(name, traces, "step", y, scale, **layout)


def points(rows: Sequence[Json], x: str, y: str, name: str, colour: str) -> Json:
    """Draw a mark for each run, which is hollow if it did not converge."""
    rows = sorted(rows, key=lambda row: not row["converged"])  # the legend copies the first
    return {
        "x": [row[x] if is_number(row[x]) else label(str(row[x])) for row in rows],
        "y": [float(row[y]) for row in rows],
        "mode": "markers",
        "name": label(name),
        "marker": {
            "color": colour,
            "size": 8 if len(rows) < 60 else 5,
            "opacity": 0.8,
            "symbol": ["circle" if row["converged"] else "circle-open" for row in rows],
        },
        "text": [f"{row['run_id']}, seed {row['seed']}" for row in rows],
        "customdata": [link_to("run", id=row["run_id"]) for row in rows],
        "hovertemplate": "%{text}<br>%{x}, %{y:.3f}<extra></extra>",
    }


def chart(
    name: str,
    traces: list[Json],
    x: str,
    y: str,
    scale: Json,
    height: int = 320,
    legend: str = "",
    **layout: Any,
) -> Any:
    """Frame traces. `name` tells the chart from the others of its page."""
    titles = [
        {"text": label(declared(c).label or c), "standoff": 8, "font": {"size": 12}} for c in (x, y)
    ]
    layout |= {
        "height": height,
        "margin": {"l": 50, "r": 10, "t": 10, "b": 40},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#57606a"},
        "xaxis": _AXIS | {"title": titles[0]} | scale,
        "yaxis": _AXIS | {"title": titles[1], "autorangeoptions": _within_bounds(y)},
        "showlegend": bool(legend),
        "legend": _LEGEND | {"title": {"text": label(legend), "font": {"size": 12}}},
        "hovermode": "closest",
        "uirevision": f"{x} {y}",  # a refresh keeps the zoom
    }
    config: Any = {"displayModeBar": False, "responsive": True, "showTips": False}
    figure = {"data": traces, "layout": layout}
    return dcc.Graph(id={"chart": name}, figure=figure, config=config, style={"height": height})


def _within_bounds(column: str) -> Json:
    """Keep an axis near its column's bounds. Around a lone point, Plotly would go from -1 to 1."""
    low, high = declared(column).bounds
    margin = 0.04 * (high - low)
    return {"clipmin": low - margin, "clipmax": high + margin} if isfinite(margin) else {}
