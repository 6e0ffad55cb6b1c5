"""Guess which of a table's columns are attributes, for languages and objects alike.

A guess is refused if any column may be something else, and the user then names the columns.
"""

import re
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.readers.cells import INPUT, folded, holds_vectors, numbers
from lewis_hydra.readers.table import Table, plain

ATTRIBUTE = re.compile(r"(a|att|attr|attributes?|inputs?|meanings?)\d+")
INDEX = re.compile(r"|unnamed\d*|index|idx|id|row|rowid|no|nr|n")
# These say whose language a row is from, and are never attributes.
POOLING = re.compile(
    r"(split|set|epoch|step|seed|run|generation|lexicon|chain|participant|dyad)(id|nr|no|number)?"
)
_BOOKKEEPING = re.compile(
    r"split|set|epoch|step|seed|run|generation|loss|reward|acc|accuracy|correct|notes?|comments?"
    r"|remarks?|date|time|timestamp|length|count|frequency|(receiver)?output|prediction|guess"
)


class AttributeGuess:
    """Takes the columns that have no other role for attributes.

    `groups` has the number of each row's language, if a table holds several. An index is left out,
    and so is a label of a whole language: a column such as `participant`, or one of the `picked`.
    """

    def __init__(
        self, table: Table, free: list[int], groups: list[int], picked: Collection[int] = ()
    ) -> None:
        self.table = table
        self.n_languages = max(groups) + 1
        self.names = [plain(name) for name in table.header]
        cells = {i: [*map(str, table.columns[i])] for i in free if any(map(str, table.columns[i]))}
        self.n_values = {i: len(set(zip(groups, cells[i], strict=True))) for i in cells}
        self.columns = [i for i in cells if not self._is_index(i) and not self._is_label(i, picked)]
        self.n_inputs = len(set(zip(groups, *(cells[i] for i in self.columns), strict=True)))

    def _is_index(self, column: int) -> bool:
        unique = self.n_values[column] == len(self.table.numbers) and len(self.names) > 1
        return unique and bool(INDEX.fullmatch(self.names[column]))

    def _is_label(self, column: int, picked: Collection[int]) -> bool:
        name = self.names[column]
        named_so = POOLING.fullmatch(name) and not _BOOKKEEPING.fullmatch(name)
        return self.n_values[column] == self.n_languages and bool(named_so or column in picked)

    def is_like_names(self, column: int) -> bool:
        most = max(2 * self.n_languages, 0.8 * self.n_inputs)
        return len(self.columns) > 1 and self.n_values[column] > most

    def _objection(self, column: int) -> str | None:
        """Return why this column may be no attribute, or None."""
        name = self.names[column]
        cells = self.table.columns[column]
        others = [i for i in self.columns if i != column]
        if self.table.header[column] in (self.table.header[i] for i in others):
            return "appears twice"
        if not ATTRIBUTE.fullmatch(name):
            if is_bookkeeping(name) or any(ATTRIBUTE.fullmatch(self.names[i]) for i in others):
                return "does not look like an attribute"
            may_be_input = INPUT.fullmatch(name) or isinstance(cells[0], str)
            if others and may_be_input and holds_vectors(cells):
                return "holds vectors, which may be the whole input"
            if self.is_like_names(column):
                return "differs in nearly every row, like an index or a name"
        word = _stray_word(cells)
        return word and f"has {word!r} among numbers"

    def check(self, advice: str, features: Collection[int] = ()) -> None:
        """Refuse columns or a row that do not fit. `advice` says how to name the columns."""
        table = self.table
        objections = [
            f"column {_title(table, column)} {reason}"
            for column in self.columns
            if column not in features and (reason := self._objection(column))
        ]
        if objections:
            raise UserError(f"{', and '.join(objections[:4])}: {advice}")
        row = odd_row(table.columns[column] for column in self.columns)
        if row is not None:
            raise UserError(f"{table.place(row)} is unlike the other rows: remove it, or {advice}")


def is_bookkeeping(name: str) -> bool:
    """Return whether a column of this name says something about a row, and not about its object."""
    return any(pattern.fullmatch(plain(name)) for pattern in (_BOOKKEEPING, INDEX, POOLING))


def odd_row(columns: Iterable[list[Any]]) -> int | None:
    """Find a row whose values no other has, while all others' recur: a header or a total."""
    alone = []
    for cells in columns:
        codes = np.array(numbered(map(folded, cells)))
        if len(codes) > 4:  # fewer rows show no pattern
            alone.append(np.flatnonzero(np.bincount(codes)[codes] == 1).tolist())
    alike = len(alone) > 1 and len(alone[0]) == 1 and alone.count(alone[0]) == len(alone)
    return alone[0][0] if alike else None


def numbered(items: Iterable[Hashable]) -> list[int]:
    """Number the items from 0, in the order in which each first appears."""
    codes: dict[Hashable, int] = {}
    return [codes.setdefault(item, len(codes)) for item in items]


def _stray_word(cells: list[Any]) -> str | None:
    """Find a word in a column of numbers, such as `n/a` or `#DIV/0!`."""
    values = set(map(folded, set(map(str, cells))))
    words = [value for value in values if numbers([value]) is None]
    return min(words) if 0 < 2 * len(words) < len(values) else None


def _title(table: Table, column: int) -> str:
    name = table.header[column]
    return repr(name) if name else f"{column + 1}, which has no header,"
