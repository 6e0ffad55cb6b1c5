"""Create figures in one style, label their axes, and save them.

Figures are one or two columns of a paper wide.
"""

import io
import os
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from math import ceil, log
from multiprocessing import get_context
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from lewis_hydra.tables import printable

_COLUMN_INCHES = 3.3
_PAGE_INCHES = 6.8
_LINE_INCHES = 0.15
_CHARACTERS_PER_INCH = 17
_STYLE: dict[Any, Any] = {
    # Like the Times of ACL's papers, and far quicker to embed than Matplotlib's usual font.
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "font.size": 9,
    "text.parse_math": False,  # a user's $ is a $
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # else each draw measures the axes to place it
    "figure.titlesize": 8,
    "figure.constrained_layout.wspace": 0.05,
    "legend.fontsize": 8,
    "legend.title_fontsize": 9,
    "legend.labelspacing": 0.3,
    "legend.handlelength": 1.5,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
    "lines.linewidth": 1.2,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",  # text stays text, which a drawing program can edit
    "svg.hashsalt": "",
    "savefig.dpi": 200,
}
_SAVED_WITH: dict[str, Any] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": {"Date": None}},
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply our style to whatever is drawn inside the block."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # at a tiny size
        yield


class StyledFigure(Figure):
    """A figure that keeps its style wherever it is saved, and that a notebook shows."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with styled():
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := io.BytesIO(), format="png", dpi=130)
        return buffer.getvalue()

    def rendered(self, suffixes: Iterable[str]) -> dict[str, bytes]:
        """Return the figure as a file of each type. The layout is worked out once, for all."""
        with styled():
            if engine := self.get_layout_engine():
                engine.execute(self)
            self.set_layout_engine(None)
        files = {suffix: io.BytesIO() for suffix in suffixes}
        for suffix, file in files.items():
            self.savefig(file, format=suffix, **_SAVED_WITH[suffix])
        return {suffix: file.getvalue() for suffix, file in files.items()}

    def set_legend(self, entries: Mapping[str, Line2D], title: str) -> None:
        """Put a legend below the panels, in as many columns as fit."""
        if not entries:
            return
        fitting = max(1, self.characters // (max(map(len, entries)) + 6))
        in_one_row = sum(len(label) + 6 for label in entries) <= self.characters
        rows = 1 if in_one_row else ceil(len(entries) / fitting)
        self.legend(
            entries.values(),
            list(map(printable, entries)),
            loc="outside lower center",
            ncols=ceil(len(entries) / rows),
            title=title or None,
        )
        self.add_lines(rows + bool(title) + 0.7)

    def add_lines(self, count: float) -> None:
        """Make the figure taller by so many lines of text."""
        self.set_figheight(self.get_figheight() + _LINE_INCHES * count)

    @property
    def characters(self) -> int:
        """How many characters fit across the figure."""
        return int(_CHARACTERS_PER_INCH * self.get_figwidth())


def render_all(
    figures: Mapping[str, StyledFigure], suffixes: Sequence[str] = ("pdf", "png")
) -> dict[str, bytes]:
    """Return each figure's files as NAME.SUFFIX, drawn in parallel where it is safe to fork."""
    workers = min(len(figures), len(os.sched_getaffinity(0)), 8) if sys.platform == "linux" else 1
    if workers < 2 or threading.active_count() > 1:
        drawn = [figure.rendered(suffixes) for figure in figures.values()]
    else:  # the workers inherit the figures, since sending one costs as much as drawing it
        with ProcessPoolExecutor(workers, get_context("fork"), _forked.update, (figures,)) as pool:
            drawn = list(pool.map(_render, figures, repeat(suffixes)))
    named = zip(figures, drawn, strict=True)
    return {f"{name}.{suffix}": data for name, files in named for suffix, data in files.items()}


_forked: dict[str, StyledFigure] = {}  # filled only in the workers


def _render(name: str, suffixes: Sequence[str]) -> dict[str, bytes]:
    return _forked[name].rendered(suffixes)


def new_figure(
    title: str,
    panels: int = 1,
    height: float | None = None,
    across: int = 0,
    size: tuple[float, float] | None = None,
) -> tuple[StyledFigure, list[Axes]]:
    """Create an empty figure, and return it with its panels.

    A row has `across` panels, and is `height` inches high. `size` fixes the whole figure's inches.
    """
    if size and not across:
        across = min(range(1, panels + 1), key=lambda n: _misfit(size, panels, n))
    rows = ceil(panels / (across or 4))
    usual = (
        (_COLUMN_INCHES, height or 2.4) if panels == 1 else (_PAGE_INCHES, rows * (height or 2.1))
    )
    figure = StyledFigure(figsize=size or usual, layout="constrained")
    if lines := textwrap.wrap(printable(title), figure.characters, max_lines=5):
        figure.suptitle("\n".join(lines))
        figure.add_lines(len(lines))
    grid = figure.add_gridspec(rows, across or ceil(panels / rows))
    for index in range(panels):
        axes = figure.add_subplot(grid[index])
        axes.xaxis.set_major_locator(MaxNLocator(4 if panels > 2 else 6, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    return figure, figure.axes


def _misfit(size: tuple[float, float], panels: int, across: int) -> tuple[int, float]:
    """Rate a grid of panels by its empty places, and by how unusual its panels' shape is."""
    rows = ceil(panels / across)
    aspect = (size[0] / across) / (size[1] / rows)
    return max(0, rows * across - panels - 1), abs(log(aspect / 1.2))


def letters_across(axes: Axes) -> int:
    """Estimate how many letters fit into a panel's width."""
    return max(1, int(16 * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi))


def label_x_ticks(axes: Axes, ticks: Mapping[float, str]) -> None:
    """Label the x axis. Labels that would touch are turned, and the figure grows for them."""
    figure: Any = axes.figure
    fitting = letters_across(axes)
    longest = max(map(len, ticks.values()))
    turned: dict[str, Any] = {}
    if (longest + 1) * len(ticks) > fitting:
        slanted = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        turned = {"rotation": 90} if 3 * len(ticks) > fitting else slanted
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            figure.add_lines(longest / 4)
    axes.set_xticks(list(ticks), list(ticks.values()), **turned)


def logarithmic_x(axes: Axes) -> None:
    """Make the x axis logarithmic, with ticks that do not overlap. Call it after plotting."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    widest = 200 if len(axes.figure.axes) < 3 else 20  # a wider range gets only powers of ten
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > widest * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(NullLocator())
