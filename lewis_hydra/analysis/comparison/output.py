"""Hand a comparison to the user: printed, as DataFrames and figures, or saved in a folder."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lewis_hydra.analysis.comparison.conditions import Comparison
from lewis_hydra.analysis.comparison.curves import curves_of
from lewis_hydra.analysis.comparison.labels import parse_labels
from lewis_hydra.analysis.comparison.significance import columns_of_tests, tests_of
from lewis_hydra.analysis.comparison.tables import as_format, for_a_paper, tables_of
from lewis_hydra.analysis.saving import write_files
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_csv

if TYPE_CHECKING:  # these are slow to import, and printing needs neither
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from lewis_hydra.analysis.figures import StyledFigure


class ComparisonResult:
    """What `compare` found. Printed, or shown in a notebook, it gives its tables."""

    def __init__(
        self,
        comparison: Comparison,
        store: Store | None,
        *,
        pairs: bool = False,
        labels: Iterable[str] = (),
        size: Sequence[object] | None = None,
    ) -> None:
        if comparison.obstacle:
            raise UserError(comparison.obstacle)
        if pairs and comparison.against:
            raise UserError("--pairs is for conditions, and --by names a metric")
        self._comparison = comparison
        self._store = store
        self._pairs = pairs
        self._labels = parse_labels(comparison, labels)
        self._size = _inches(size)
        self._tests = tests_of(comparison)
        self.warnings = comparison.warnings

    def as_format(self, form: str) -> str:
        return as_format(self._comparison, self._tests, form, self._labels, pairs=self._pairs)

    def __repr__(self) -> str:
        return self.as_format("table")

    def _repr_html_(self) -> str:
        return f'<div class="tex2jax_ignore mathjax_ignore">{self.as_format("html")}</div>'

    @cached_property
    def groups(self) -> "DataFrame":
        return self._frame("groups")

    @cached_property
    def tests(self) -> "DataFrame":
        return self._frame("tests")

    @cached_property
    def curves(self) -> "DataFrame":
        return self._frame("curves")

    @cached_property
    def figures(self) -> "Mapping[str, Figure]":
        return self._draw()

    def _draw(self) -> "dict[str, StyledFigure]":
        from lewis_hydra.analysis.comparison.figures import Figures

        return Figures(self._comparison, self._labels, self._size).all(self._curves)

    def save(self, folder: str | Path) -> list[Path]:
        """Write the tables and figures into a folder, and return their paths."""
        from lewis_hydra.analysis.figures import render_all

        comparison = self._comparison
        tables = tables_of(comparison, self._tests, self._labels)
        texts = {f"{n}.csv": as_csv(*self._table(n)) for n in ("groups", "tests", "curves")}
        texts["compare.json"] = self.as_format("json")
        means = [table for table in tables if table.name == "groups"]
        tests = [table for table in tables if table.name != "groups"]
        texts["groups.tex"] = for_a_paper(means, comparison, self._labels)
        texts["tests.tex"] = for_a_paper(tests, comparison, self._labels)
        drawn = {re.sub(r"[^\w-]", "_", name): figure for name, figure in self._draw().items()}
        files = render_all(drawn, ("pdf", "png", "svg"))
        files |= {name: text.encode() for name, text in texts.items()}
        return write_files(Path(folder).expanduser(), files)

    @cached_property
    def _curves(self) -> list[Json]:
        return curves_of(self._comparison, self._store.folders() if self._store else {})

    def _table(self, name: str) -> tuple[list[Json], list[str]]:
        """Return the rows and the columns of `groups`, `tests` or `curves`."""
        comparison = self._comparison
        if name == "curves":
            columns = ["metric", *comparison.keys, "step", "n", "mean", "low", "high", "stage"]
            return self._curves, columns
        if name == "tests":
            return self._tests, columns_of_tests(comparison)
        return comparison.groups, list(comparison.groups[0])

    def _frame(self, name: str) -> "DataFrame":
        import pandas

        rows, columns = self._table(name)
        return pandas.DataFrame(rows, columns=columns)


def _inches(size: Sequence[object] | None) -> tuple[float, float] | None:
    if size is None:
        return None
    with suppress(ValueError, TypeError):
        width, height = (float(str(side)) for side in size)
        if 1 <= width <= 50 and 1 <= height <= 50:
            return width, height
    raise UserError("--size takes a width and a height from 1 to 50 inches, as in 3.3,2.4")
