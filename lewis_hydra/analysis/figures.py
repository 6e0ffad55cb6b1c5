"""Create figures in one style, label their axes, and save them.

Figures are one or two columns of a paper wide, in Okabe and Ito's colours.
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
from pathlib import Path
from typing import Any

import matplotlib
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from lewis_hydra.store.files import write
from lewis_hydra.tables import printable

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_COLUMN_INCHES, _PAGE_INCHES = 3.3, 6.8
_LINE_INCHES, _CHARACTERS_PER_INCH = 0.15, 17
RASTER_FROM = 500  # marks. A PDF with more as vectors is slow to write and to show
_LABELS = {
    "test_acc": "test accuracy",
    "test_acc_noisy": "test accuracy through the noise",
    "train_acc": "training accuracy",
    "val_acc": "validation accuracy",
    "steps_to_converge": "steps to converge",
    "converged": "share of runs converged",
}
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
    "axes.prop_cycle": cycler(color=COLOURS),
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

    def set_title(self, title: str) -> None:
        if lines := textwrap.wrap(printable(title), self._characters, max_lines=5):
            self.suptitle("\n".join(lines))
            self.set_figheight(self.get_figheight() + _LINE_INCHES * len(lines))

    def set_legend(self, entries: Mapping[str, Line2D], title: str | None = None) -> None:
        """Put a legend below the panels, in as many columns as fit."""
        if entries:
            fitting = max(1, self._characters // (max(map(len, entries)) + 6))
            in_one_row = sum(len(label) + 6 for label in entries) <= self._characters
            rows = 1 if in_one_row else ceil(len(entries) / fitting)
            labels, columns = list(map(printable, entries)), ceil(len(entries) / rows)
            title = title and printable(title)
            self.legend(
                entries.values(), labels, loc="outside lower center", ncols=columns, title=title
            )
            self.set_figheight(self.get_figheight() + _LINE_INCHES * (rows + bool(title) + 0.7))

    @property
    def _characters(self) -> int:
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


def replace_files(folder: Path, files: Mapping[str, bytes], earlier: Iterable[Path] = ()) -> None:
    """Write these files, and delete those of an earlier analysis, which would pass for its own."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, content, durable=False)
    for path in set(earlier) - {folder / name for name in files}:
        path.unlink(missing_ok=True)


def new_figure(
    title: str,
    panels: int = 1,
    height: float | None = None,
    across: int | None = None,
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
    figure.set_title(title)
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
    longest, turned = max(map(len, ticks.values())), dict[str, Any]()
    if (longest + 1) * len(ticks) > fitting:
        slanted = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        turned = {"rotation": 90} if 3 * len(ticks) > fitting else slanted
        if axes.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            figure.set_figheight(figure.get_figheight() + 0.035 * longest)
    axes.set_xticks(list(ticks), list(ticks.values()), **turned)


def name_axes(axes: Axes, x: str, y: str, *, fixed: bool = True) -> None:
    """Name both axes. If `fixed`, an accuracy is shown from 0 to 1."""
    axes.set_xlabel(printable(_LABELS.get(x, x)))
    axes.set_ylabel(printable(_LABELS.get(y, y)))
    if fixed and y in _LABELS:
        axes.set_ylim(-0.04, 1.04)


def marker(series: int) -> str:
    return "osD^vP*X"[series % 8]


def logarithmic_x(axes: Axes) -> None:
    """Make the x axis logarithmic, with ticks that do not overlap. Call it after plotting."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    widest = 200 if len(axes.figure.axes) < 3 else 20  # a wider range gets only powers of ten
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > widest * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_locator(NullLocator())
