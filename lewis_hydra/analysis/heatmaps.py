"""Draw the figure of `show`: a language's dictionary, and what each position tells."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from lewis_hydra.analysis.figures import new_figure, styled
from lewis_hydra.analysis.inspection import ENTRIES_SHOWN, Inspection
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.concepts import dictionary
from lewis_hydra.metrics.information import position_information
from lewis_hydra.tables import printable

_FORMATS = (".png", ".pdf", ".svg")
_LABELS = 32  # the most on one axis


def save_heatmaps(seen: Inspection, title: str, path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UserError(f"--figure takes a name that ends in {', '.join(_FORMATS)}, not {path}")
    entries, npmi = dictionary(seen.language, ENTRIES_SHOWN)
    if not entries:
        why = "no symbol goes with a value" if seen.attributes else "the inputs have no attributes"
        raise UserError(f"--figure: there is nothing to draw, as {why}")
    forms = {(entry.symbol, entry.position): i for i, entry in enumerate(entries)}
    strengths = npmi[:, list(forms.values())].toarray()
    named = ((seen.attributes[e.attribute], seen.value(e.attribute, e.value)) for e in entries)
    values = [f"{attribute[:16]} = {value!s:.16}" for attribute, value in named]
    symbols = [seen.symbol(code)[:16] + (f" at {at}" if at else "") for code, at in forms]
    mutual = position_information(seen.language).mutual
    positions = [str(i + 1) for i in range(len(mutual))]
    with styled():
        figure, (left, right) = new_figure(title, 2, height=max(2.8, 1.2 + 0.13 * len(entries)))
        _heatmap(left, strengths, values, symbols, "NPMI, where above 0", "Oranges", (0, 1))
        left.set(xlabel="symbol, anywhere or at a position")
        attributes = [name[:16] for name in seen.attributes]
        limits = (0, max(mutual.max(), 0.01))
        _heatmap(right, mutual, positions, attributes, "mutual information (bits)", "Blues", limits)
        right.set(xlabel="attribute", ylabel="position")
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path)


def _heatmap(
    axes: Axes,
    cells: ArrayLike,
    rows: Sequence[str],
    columns: Sequence[str],
    unit: str,
    colours: str,
    limits: tuple[float, float],
) -> None:
    image = axes.imshow(cells, colours, vmin=limits[0], vmax=limits[1], aspect="auto")
    axes.figure.colorbar(image, label=unit)
    for axis, labels in ((axes.yaxis, rows), (axes.xaxis, columns)):
        ticks = range(0, len(labels), -(-len(labels) // _LABELS))
        axis.set_ticks(ticks, [printable(labels[i]) for i in ticks], fontsize=7)
    if sum(map(len, columns)) > 20:
        axes.tick_params("x", labelrotation=90)
