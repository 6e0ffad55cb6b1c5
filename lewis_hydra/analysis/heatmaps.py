"""Draw the figure of `show`: a language's dictionary, and what each position tells."""

from math import ceil
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lewis_hydra.analysis.figures import new_figure, styled
from lewis_hydra.analysis.inspection import HeatMap, Inspection
from lewis_hydra.errors import UserError
from lewis_hydra.tables import printable

_FORMATS = (".png", ".pdf", ".svg")
_ROW_LABELS = 60  # the most on an axis
_COLUMN_LABELS = 32
_LABEL_WIDTH = 36  # characters


def save_heatmaps(seen: Inspection, title: str, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"--figure takes a name that ends in {', '.join(_FORMATS)}, not {path}")
    figure = draw_heatmaps(seen, title)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def draw_heatmaps(seen: Inspection, title: str) -> Figure:
    associations = seen.associations()
    if not associations.rows:
        why = "no symbol goes with a value" if seen.attributes else "the inputs have no attributes"
        raise UserError(f"there is no figure to draw, as {why}")
    information = seen.information()
    height = max(2.8, 1.2 + 0.11 * min(len(associations.rows), _ROW_LABELS))
    with styled():
        figure, (left, right) = new_figure(title, 2, height=height)
        if grid := left.get_gridspec():
            grid.set_width_ratios([np.clip(len(associations.columns) / 12, 1, 4), 1])
        _draw(left, associations, "NPMI, where above 0", "Oranges", 1)
        left.set(xlabel="symbol, anywhere or at a position", ylabel=associations.caption)
        _draw(right, information, information.caption, "Blues", np.max(information.cells))
        right.set(xlabel="attribute", ylabel="position")
    return figure


def _draw(axes: Axes, heat: HeatMap, unit: str, colours: str, highest: float) -> None:
    limits = (0, max(highest, 0.01))
    image = axes.imshow(heat.cells, colours, clim=limits, aspect="auto", interpolation="none")
    axes.figure.colorbar(image, label=unit)
    sides = ((axes.yaxis, heat.rows, _ROW_LABELS), (axes.xaxis, heat.columns, _COLUMN_LABELS))
    for axis, labels, most in sides:
        ticks = range(0, len(labels), ceil(len(labels) / most))
        axis.set_ticks(ticks, [printable(labels[i][:_LABEL_WIDTH]) for i in ticks], fontsize=7)
    if sum(map(len, heat.columns)) > 20:
        axes.tick_params("x", labelrotation=90)
