"""Build the tables that `show` prints: a language's messages, dictionary and mistakes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import starmap
from math import ceil
from typing import Any

import numpy as np

from lewis_hydra.metrics.concepts import dictionary
from lewis_hydra.metrics.information import position_information
from lewis_hydra.metrics.language import PAD, Language, row_numbers
from lewis_hydra.store.files import Json
from lewis_hydra.store.objects import ObjectNames
from lewis_hydra.tables import CaptionedTable, by_value

_COLLISIONS_SHOWN = 10
ENTRIES_SHOWN = 24
_ABLATIONS = {
    "keep_one": "Receiver's accuracy with one position kept and the rest shuffled",
    "shuffle_one": "Receiver's accuracy with one position shuffled",
}
_GRID_ROWS = 12
_GRID_WIDTH = 90  # characters
_OUR_COLUMNS = {"message", "position", "entropy", "frequency"}


@dataclass(frozen=True)
class Inspection:
    """One language with the user's names for its parts, from which `show` makes its tables."""

    language: Language
    names: ObjectNames | None = None  # of its rows; otherwise values go by their numbers
    symbols: list[str] | None = None  # a file's; a run's go by their numbers
    objects: list[int] | None = None  # with `game.data`, each row's place in that file
    ablations: Json | None = None  # Receiver's accuracies with positions shuffled
    inputs: Sequence[Json] = ()  # all of a run's inputs, from `language_rows`

    def tables(self, samples: int) -> list[CaptionedTable]:
        tables = [self._sample(samples), *self._held_out(samples), *self._grid()]
        if self.attributes:
            tables += [self._dictionary(), *self.positions()]
        return [*tables, self._collisions()]

    @property
    def attributes(self) -> list[str]:
        numbered = [f"a{i + 1}" for i in range(self.language.n_attributes)]
        # These head columns, so the user's names must differ from each other and from ours.
        own = self.names.attributes if self.names else []
        distinct = len(set(own) - _OUR_COLUMNS) == len(numbered)
        return own if distinct else numbered

    def value(self, attribute: int, code: int) -> str | int:
        return self.names.values[attribute][code] if self.names else int(code)

    def symbol(self, code: int) -> str:
        return self.symbols[code] if self.symbols else str(code)

    def positions(self) -> list[CaptionedTable]:
        """Tabulate what each position tells of each attribute, and how Receiver depends on it."""
        if not self.attributes:
            return []
        information = position_information(self.language)
        rows = self._by_position(np.column_stack([information.mutual, information.entropy]))
        caption = "Mutual information of each position with each attribute (bits)"
        tables = [CaptionedTable("information", caption, rows)]
        if self.ablations:
            for name, caption in _ABLATIONS.items():
                rows = self._by_position(self.ablations[name])
                tables.append(CaptionedTable(name.replace("_", "-"), caption, rows))
        return tables

    def _sample(self, samples: int) -> CaptionedTable:
        """List the messages of some inputs, the most frequent first."""
        weights = self.language.weights
        total = len(self.language)
        rows = np.arange(total) if weights is None else np.argsort(-weights, kind="stable")
        if samples < total:  # runs of four, as neighbours show best what their messages share
            starts = np.linspace(0, max(0, total - 4), ceil(samples / 4), dtype=int)
            rows = rows[np.unique(np.add.outer(starts, range(4)))[:samples]]
        listed = [
            self._input(row)
            | ({} if weights is None else {"frequency": float(weights[row])})
            | {"message": self._message(row)}
            for row in rows.tolist()
        ]
        kind = "rows" if self.symbols else "training inputs"
        return CaptionedTable("messages", f"Messages for {len(listed)} of {total} {kind}", listed)

    def _held_out(self, samples: int) -> list[CaptionedTable]:
        """List inputs that training has not seen, with Receiver's mistakes first."""
        rows = [row for row in self.inputs if row["split"] != "train"]
        if not rows:
            return []
        rows.sort(key=lambda row: bool(row["correct"]))
        listed = [
            row | {"guess": _spaced(row["guess"])} if isinstance(row["guess"], tuple) else row
            for row in rows[:samples]
        ]
        caption = f"Held-out inputs: {len(listed)} of {len(rows):,}"
        if rows[0]["correct"] is None:
            caption += (
                ". Receiver's guesses were not stored, and need this run's own code: "
                "load_run(ID, trust_code=True).language() gives them"
            )
        else:
            caption += f". Receiver gets {sum(not row['correct'] for row in rows):,} wrong"
        return [CaptionedTable("held-out", caption, listed)]

    def _grid(self) -> list[CaptionedTable]:
        """Lay out the messages of two attributes, with one down and the other across."""
        if len(self.attributes) != 2:
            return []
        marked = {tuple(row.values())[:2]: _marked(row) for row in self.inputs} or {
            self._values(row): self._message(row) for row in range(len(self.language))
        }
        if len(marked) < len(self.inputs or self.language):  # a cell would have several messages
            return []
        down, across = (sorted(set(side), key=by_value) for side in zip(*marked, strict=True))
        fitting = _GRID_WIDTH // (2 + max(map(len, marked.values()))) or 1
        corner = " \\ ".join(self.attributes)
        rows = [
            {corner: a} | {f"{b} ": marked.get((a, b), "") for b in across[:fitting]}
            for a in down[:_GRID_ROWS]
        ]
        caption = "Messages by {} (down) and {} (across)".format(*self.attributes)
        if len(down) > _GRID_ROWS or len(across) > fitting:
            caption += f", the top left corner of all {len(down)} x {len(across)}"
        if self.inputs:
            caption += ". Brackets mark held-out inputs, and * a wrong guess"
        return [CaptionedTable("grid", caption, rows)]

    def _dictionary(self) -> CaptionedTable:
        entries, _ = dictionary(self.language, ENTRIES_SHOWN)
        rows = [
            {
                "attribute": self.attributes[entry.attribute],
                "value": self.value(entry.attribute, entry.value),
                "symbol": self.symbol(entry.symbol),
                "position": str(entry.position or "any"),
                "npmi": entry.npmi,
            }
            for entry in entries
        ]
        caption = "Dictionary: each value's symbol, by NPMI (1 if they always go together)"
        if len(rows) == ENTRIES_SHOWN:
            caption += f"; the {ENTRIES_SHOWN} strongest"
        if not rows:
            caption = "Dictionary: no symbol goes with a value"
        return CaptionedTable("dictionary", caption, rows)

    def _collisions(self) -> CaptionedTable:
        """List the messages that several inputs share.

        Rows that repeat an input and its message count once. In a corpus, every row counts.
        """
        language = self.language
        rows = np.arange(len(language))
        if self.attributes and language.features is None:
            pairs = row_numbers(np.hstack([language.messages, language.inputs]))
            rows = np.sort(np.unique(pairs, return_index=True)[1])
        which = row_numbers(language.messages[rows])
        counts = np.bincount(which)
        shared = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
        listed = []
        for message in shared[:_COLLISIONS_SHOWN]:
            some = rows[which == message]
            such_as = "; ".join(_spaced(self._input(row).values()) for row in some[:4])
            listed.append(
                {"message": self._message(some[0]), "inputs": len(some), "such as": such_as}
            )
        caption = f"Collisions: {len(shared)} messages are shared, by {counts[shared].sum()} inputs"
        return CaptionedTable("collisions", caption if listed else "Collisions: none", listed)

    def _values(self, row: int) -> tuple[str | int, ...]:
        return tuple(starmap(self.value, enumerate(self.language.inputs[row])))

    def _input(self, row: int) -> Json:
        """Describe an input by its name and its values, or else by its place."""
        named = {"name": self.names.objects[row]} if self.names and self.names.objects else {}
        place = {"object": self.objects[row]} if self.objects else {"row": row + 1}
        return named | dict(zip(self.attributes, self._values(row), strict=True)) or place

    def _message(self, row: int) -> str:
        codes = self.language.messages[row]
        return _spaced(map(self.symbol, codes[codes != PAD])) or "(empty)"

    def _by_position(self, table: Any) -> list[Json]:
        """Name the columns of [positions, attributes], and a further one `entropy`."""
        columns = ["position", *self.attributes, "entropy"]
        rows = enumerate(np.round(table, 12).tolist(), 1)
        return [dict(zip(columns, [position, *row], strict=False)) for position, row in rows]


def _marked(row: Json) -> str:
    message = row["message"] or "(empty)"
    marked = message if row["split"] == "train" else f"[{message}]"
    return marked + "*" * (row["correct"] is False)


def _spaced(items: Iterable[object]) -> str:
    return " ".join(map(str, items))
