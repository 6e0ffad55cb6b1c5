"""Build the tables that `show` prints: a language's messages, dictionary and mistakes."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lewis_hydra.metrics.concepts import Entry, dictionary
from lewis_hydra.metrics.information import position_information
from lewis_hydra.metrics.language import PAD, Codes, Language, row_numbers
from lewis_hydra.store.files import Json
from lewis_hydra.store.objects import ObjectNames
from lewis_hydra.tables import CaptionedTable, by_value

_COLLISIONS_SHOWN = 10
_ENTRIES_SHOWN = 24
_ABLATIONS = {
    "keep_one": "Receiver's accuracy with one position kept and the rest shuffled",
    "shuffle_one": "Receiver's accuracy with one position shuffled",
}
_GRID_ROWS, _GRID_WIDTH = 12, 90  # the latter in characters


@dataclass(frozen=True)
class Inspection:
    """One language with the user's names for its parts, from which `show` makes its tables."""

    language: Language
    names: ObjectNames | None = None  # of its rows; otherwise values go by their numbers
    symbols: list[str] | None = None  # a file's; a run's go by their numbers
    objects: list[int] | None = None  # with `game.data`, each row's place in that file
    ablations: Json | None = None  # Receiver's accuracies with positions shuffled
    inputs: list[Json] | None = None  # all of a run's inputs, from `language_rows`

    def tables(self, samples: int) -> list[CaptionedTable]:
        tables = [self._sample(samples), *self._held_out(samples), *self._grid()]
        if self.attributes:
            tables += [self._dictionary(), *self.positions()]
        return [*tables, self._collisions()]

    @property
    def attributes(self) -> list[str]:
        numbered = [f"a{i + 1}" for i in range(self.language.inputs.shape[1])]
        # These head columns, so the user's names must differ from each other and from ours.
        own = self.names.attributes if self.names else []
        distinct = len({*own} - {"message", "position", "entropy", "frequency"}) == len(numbered)
        return own if distinct else numbered

    def value(self, attribute: int, code: int) -> str | int:
        return self.names.values[attribute][code] if self.names else int(code)

    def symbol(self, code: int) -> str:
        return self.symbols[code] if self.symbols else str(code)

    def entries(self) -> list[Entry]:
        return dictionary(self.language, _ENTRIES_SHOWN)

    def positions(self) -> list[CaptionedTable]:
        """Tabulate what each position tells of each attribute, and how Receiver depends on it."""
        if not self.attributes:
            return []
        information = position_information(self.language)
        mutual = self._by_position(information.mutual.tolist())
        for row, entropy in zip(mutual, information.entropy.tolist(), strict=True):
            row["entropy"] = entropy
        caption = "Mutual information of each position with each attribute (bits)"
        tables = [CaptionedTable("information", caption, mutual)]
        if self.ablations:
            for name, caption in _ABLATIONS.items():
                rows = self._by_position(self.ablations[name])
                tables.append(CaptionedTable(name.replace("_", "-"), caption, rows))
        return tables

    def _sample(self, samples: int) -> CaptionedTable:
        """List the messages of some inputs, the most frequent first."""
        language, weights = self.language, self.language.weights
        rows = np.arange(len(language))
        if weights is not None:
            rows = np.argsort(-weights, kind="stable")
        if samples < len(language):  # neighbouring inputs show best what their messages share
            starts = np.linspace(0, max(0, len(rows) - 4), -(-samples // 4)).astype(int)
            rows = rows[np.unique(starts[:, None] + np.arange(4))[:samples]]
        said = [
            self._input(row)
            | ({} if weights is None else {"frequency": float(weights[row])})
            | {"message": self._message(language.messages[row])}
            for row in rows.tolist()
        ]
        kind = "rows" if self.symbols else "training inputs"
        return CaptionedTable(
            "messages", f"Messages for {len(said)} of {len(language)} {kind}", said
        )

    def _held_out(self, samples: int) -> list[CaptionedTable]:
        """List inputs that training has not seen, with Receiver's mistakes first."""
        rows = [row for row in self.inputs or () if row["split"] != "train"]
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
        if self.inputs:
            marked = {(*row.values(),)[:2]: _marked(row) for row in self.inputs}
        else:
            said = enumerate(self.language.messages)
            marked = {(*self._input(row).values(),)[-2:]: self._message(m) for row, m in said}
        if len(marked) < len(self.inputs or self.language):  # a cell would have several messages
            return []
        down, across = (sorted({pair[i] for pair in marked}, key=by_value) for i in (0, 1))
        fitting = max(1, _GRID_WIDTH // (2 + max(map(len, marked.values()))))
        corner = " \\ ".join(self.attributes)
        rows = [
            {corner: a} | {f"{b} ": marked.get((a, b), "") for b in across[:fitting]}
            for a in down[:_GRID_ROWS]
        ]
        caption = f"Messages by {self.attributes[0]} (down) and {self.attributes[1]} (across)"
        if len(down) > _GRID_ROWS or len(across) > fitting:
            caption += f", the top left corner of all {len(down)} x {len(across)}"
        if self.inputs:
            caption += ". Brackets mark held-out inputs, and * a wrong guess"
        return [CaptionedTable("grid", caption, rows)]

    def _dictionary(self) -> CaptionedTable:
        rows = [
            {
                "attribute": self.attributes[entry.attribute],
                "value": self.value(entry.attribute, entry.value),
                "symbol": self.symbol(entry.symbol),
                "position": str(entry.position or "any"),
                "npmi": entry.npmi,
            }
            for entry in self.entries()
        ]
        caption = "Dictionary: each value's symbol, by NPMI (1 if they always go together)"
        if len(rows) == _ENTRIES_SHOWN:
            caption += f"; the {_ENTRIES_SHOWN} strongest"
        return CaptionedTable(
            "dictionary", caption if rows else "Dictionary: no symbol goes with a value", rows
        )

    def _collisions(self) -> CaptionedTable:
        """List the messages that several inputs share.

        Rows that repeat an input and its message count once. In a corpus, every row counts.
        """
        language = self.language
        which, rows = row_numbers(language.messages), np.arange(len(language))
        if self.attributes and language.features is None:
            pairs = row_numbers(np.column_stack([which, language.inputs]))
            rows = np.sort(np.unique(pairs, return_index=True)[1])
        counts = np.bincount(which[rows])
        shared = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
        listed = []
        for message in shared[:_COLLISIONS_SHOWN]:
            some = rows[which[rows] == message][:4]
            inputs = (_spaced(self._input(row).values()) for row in some)
            said = self._message(language.messages[some[0]])
            listed.append(
                {"message": said, "inputs": int(counts[message]), "such as": "; ".join(inputs)}
            )
        caption = f"Collisions: {len(shared)} messages are shared, by {counts[shared].sum()} inputs"
        return CaptionedTable("collisions", caption if listed else "Collisions: none", listed)

    def _input(self, row: int) -> Json:
        named = {"name": self.names.objects[row]} if self.names and self.names.objects else {}
        values = (self.value(i, code) for i, code in enumerate(self.language.inputs[row]))
        place = {"object": self.objects[row]} if self.objects else {"row": row + 1}
        return named | dict(zip(self.attributes, values, strict=True)) or place

    def _message(self, codes: Codes) -> str:
        return _spaced(self.symbol(code) for code in codes if code != PAD) or "(empty)"

    def _by_position(self, table: list[list[float]]) -> list[Json]:
        rows = (zip(self.attributes, row, strict=True) for row in np.round(table, 12).tolist())
        return [{"position": position, **dict(row)} for position, row in enumerate(rows, 1)]


def _marked(row: Json) -> str:
    message = row["message"] or "(empty)"
    marked = message if row["split"] == "train" else f"[{message}]"
    return marked + "*" * (row["correct"] is False)


def _spaced(items: Iterable[object]) -> str:
    return " ".join(map(str, items))
