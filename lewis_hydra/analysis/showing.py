"""Put together what `show` says of a run, for a terminal and for a notebook."""

import html
import re
from functools import cached_property
from typing import TYPE_CHECKING

from lewis_hydra.analysis.inspection import inspect_run
from lewis_hydra.analysis.rows import result_row
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.tables import CaptionedTable, as_html, as_text, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

_ALWAYS_SHOWN = ("recipe", "converged", "steps", "train_acc", "test_acc", *HEADLINE)
_IF_MEASURED = re.compile(r"\w+_acc(_noisy)?|mean_length|agreement")


class ShownRun:
    """A run's scores and language. Printed, or shown in a notebook, it gives its tables."""

    def __init__(
        self,
        store: Store,
        folder: RunFolder,
        guesses: Json | None,
        *,
        samples: int,
        sender: int,
        speaker: str,
    ) -> None:
        self.title = folder.path.name
        self.inspection = inspect_run(store, folder, sender, guesses, speaker)
        row = result_row(folder, LiveOwners(store))
        measured = (key for key in row if _IF_MEASURED.fullmatch(key) and row[key] is not None)
        self.scores = {column: row[column] for column in (*_ALWAYS_SHOWN, *measured)}
        self._parts = [CaptionedTable("scores", self.title, [self.scores])]
        config = folder.config()
        if self.inspection.language.features is not None:
            note = (
                f"Sender sees {config.game.n_features:,} features, and topsim uses cosine distance"
            )
            self._parts.append(CaptionedTable("features", note, []))
        if config.population.senders > 1:
            note = (
                f"Those are means over {config.population.senders} Senders. This is Sender {sender}"
            )
            self._parts.append(CaptionedTable("senders", note, []))
        if speaker != "sender":
            own = {name: row[f"{name}_of_{speaker}"] for name in HEADLINE}
            self._parts.append(CaptionedTable("speaker", f"The language of {speaker}", [own]))
        self._parts += self.inspection.tables(samples)

    def __repr__(self) -> str:
        return as_page(self._parts)

    def _repr_html_(self) -> str:
        parts = []
        for part in self._parts:
            parts.append(f"<p>{html.escape(printable(part.caption))}</p>")
            if part.rows:
                parts.append(as_html(part.rows, part.columns))
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    @cached_property
    def tables(self) -> "dict[str, DataFrame]":
        import pandas as pd

        return {part.name: pd.DataFrame(part.rows) for part in self._parts if part.rows}

    @cached_property
    def figure(self) -> "Figure":
        from lewis_hydra.analysis.heatmaps import draw_heatmaps  # Matplotlib is slow to import

        return draw_heatmaps(self.inspection, self.title)


def as_page(tables: list[CaptionedTable]) -> str:
    """Lay out tables for a terminal, each under its caption."""
    parts = []
    for table in tables:
        body = as_text(table.rows, table.columns) if table.rows else ""
        parts.append(f"{printable(table.caption)}\n{body}".rstrip())
    return "\n\n".join(parts)
