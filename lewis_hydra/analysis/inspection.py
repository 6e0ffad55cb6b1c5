"""Work out what `show` says of a language, as plain data: its messages, dictionary and mistakes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, starmap
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from lewis_hydra.analysis.grouping import partition
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.dictionary import dictionary
from lewis_hydra.metrics.information import position_information
from lewis_hydra.metrics.language import PAD, ROUND, Language, row_numbers
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.languages import (
    language_rows,
    message_column,
    other_speakers,
    stored_guesses,
    stored_languages,
)
from lewis_hydra.store.objects import ObjectNames, load_names
from lewis_hydra.tables import CaptionedTable, by_value, plural

_COLLISIONS_SHOWN = 10
_ENTRIES_LISTED = 24
_ENTRIES_DRAWN = 400
_ABLATIONS = {
    "keep_one": "Receiver's accuracy with one position kept and the rest shuffled",
    "shuffle_one": "Receiver's accuracy with one position shuffled",
}
_GRID_ROWS = 12
_GRID_WIDTH = 90  # characters
_OUR_COLUMNS = {"message", "position", "entropy", "frequency"}


class HeatMap(NamedTuple):
    """A grid of numbers, with a label for each row and column."""

    rows: list[str]
    columns: list[str]
    cells: list[list[float]]
    caption: str


class SpokenTurn(NamedTuple):
    """Some symbols that one speaker of a dialogue says in a row."""

    speaker: str
    positions: range  # among all that it says in a round, from 0

    def said_in(self, row: Json) -> str:
        symbols = row[message_column(self.speaker)].split()
        return _spaced(symbols[position] for position in self.positions)


@dataclass(frozen=True)
class Inspection:
    """One language with the user's names for its parts, from which `show` makes its tables."""

    language: Language
    names: ObjectNames | None = None  # of its rows; otherwise values go by their numbers
    symbols: list[str] | None = None  # a file's; a run's go by their numbers
    objects: list[int] | None = None  # with `game.data`, each row's place in that file
    ablations: Json | None = None  # Receiver's accuracies with positions shuffled
    inputs: Sequence[Json] = ()  # all of a run's inputs, from `language_rows`
    turns: Sequence[SpokenTurn] = ()  # of a dialogue
    speaker: str = "sender"  # whose the language is

    def tables(self, samples: int) -> list[CaptionedTable]:
        tables = [self._sample(samples), *self._transcripts(samples), *self._held_out(samples)]
        if self.speaker == "sender":
            tables += self._grid()
        if self.attributes:
            tables += [self.dictionary(_ENTRIES_LISTED), *self.positions()]
        return [*tables, self._collisions()]

    def rows(self) -> Sequence[Json]:
        """Return each input with its message. A run's first Sender has its held-out ones too."""
        return self.inputs or [self._row(row) for row in range(len(self.language))]

    def mistakes(self) -> list[Json]:
        """Return the held-out inputs that Receiver gets wrong."""
        return [row for row in self.inputs if row["split"] != "train" and row["correct"] is False]

    def associations(self) -> HeatMap:
        """Return the NPMI of values with their best symbols. The caption says which values."""
        entries, npmi = dictionary(self.language, _ENTRIES_DRAWN)
        forms = {(entry.symbol, entry.position): i for i, entry in enumerate(entries)}
        values = [
            f"{self.attributes[entry.attribute]} = {self.value(entry.attribute, entry.value)}"
            for entry in entries
        ]
        symbols = [self.symbol(code) + (f" at {at}" if at else "") for code, at in forms]
        cells = npmi[:, list(forms.values())].toarray().clip(0).tolist() if entries else []
        return HeatMap(values, symbols, cells, self._which_values(len(entries)))

    def information(self) -> HeatMap:
        """Return what each position tells of each attribute."""
        cells = position_information(self.language).mutual.tolist()
        positions = [str(i + 1) for i in range(len(cells))]
        return HeatMap(positions, self.attributes, cells, "mutual information (bits)")

    @property
    def attributes(self) -> list[str]:
        numbered = [f"a{i + 1}" for i in range(self.language.n_attributes)]
        # These head columns, so the user's names must differ from each other and from ours.
        own = self.names.attributes if self.names else []
        distinct = len(set(own) - _OUR_COLUMNS) == len(numbered)
        return own if distinct else numbered

    @property
    def unit(self) -> str:
        """What a run's rows are: inputs, or rounds if Sender sees what is dealt."""
        return "rounds" if ROUND in self.language.labels else "inputs"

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
        listed = [self._row(row) for row in self._sampled_rows(samples)]
        kind = "rows" if self.symbols else f"training {self.unit}"
        caption = f"Messages for {len(listed)} of {len(self.language)} {kind}"
        return CaptionedTable("messages", caption, listed)

    def _sampled_rows(self, samples: int) -> list[int]:
        weights = self.language.weights
        total = len(self.language)
        rows = np.arange(total) if weights is None else np.argsort(-weights, kind="stable")
        if samples < total:  # runs of four, as neighbours show best what their messages share
            starts = np.linspace(0, max(0, total - 4), ceil(samples / 4), dtype=int)
            rows = rows[np.unique(np.add.outer(starts, range(4)))[:samples]]
        return list(rows.tolist())

    def _transcripts(self, samples: int) -> list[CaptionedTable]:
        """List what was said in the same rounds, turn by turn."""
        if not self.turns:
            return []
        trained = [row for row in self.inputs if row["split"] == "train"]
        listed = []
        for row in self._sampled_rows(samples):
            numbered = enumerate(self.turns, 1)
            said = {f"{n}: {turn.speaker}": turn.said_in(trained[row]) for n, turn in numbered}
            listed.append(self._input(row) | said | {"correct": trained[row]["correct"]})
        return [CaptionedTable("transcripts", "Their transcripts, turn by turn", listed)]

    def _held_out(self, samples: int) -> list[CaptionedTable]:
        """List inputs that training has not seen, with Receiver's mistakes first."""
        rows = [row for row in self.inputs if row["split"] != "train"]
        if not rows:
            return []
        rows.sort(key=lambda row: bool(row["correct"]))
        listed = [
            row | {"guess": _spaced(row["guess"])} if isinstance(row["guess"], tuple) else row
            for row in _distinct_rounds(rows)[:samples]
        ]
        caption = f"Held-out {self.unit}: {len(listed)} of {len(rows):,}"
        if rows[0]["correct"] is None:
            caption += (
                ". Receiver's guesses were not stored, and need this run's own code: "
                "load_run(ID, trust_code=True).language() gives them"
            )
        else:
            caption += f". Receiver gets {len(self.mistakes()):,} wrong"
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
        if any(row["correct"] is not None or row["split"] != "train" for row in self.inputs):
            caption += ". Brackets mark held-out inputs, and * a wrong guess"
        return [CaptionedTable("grid", caption, rows)]

    def dictionary(self, size: int) -> CaptionedTable:
        """List up to `size` values, each with the symbol that goes best with it."""
        entries, _ = dictionary(self.language, size)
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
        caption += f"; {self._which_values(len(rows))}"
        if not rows:
            caption = "Dictionary: no symbol goes with a value"
        return CaptionedTable("dictionary", caption, rows)

    def _which_values(self, shown: int) -> str:
        total = sum(len(np.unique(column)) for column in self.language.inputs.T)
        return (
            f"all {total:,} values"
            if shown == total
            else f"the {shown} strongest of {total:,} values"
        )

    def _collisions(self) -> CaptionedTable:
        """List the messages that several inputs share.

        Rows that repeat an input and its message count once. In a corpus, every row counts.
        """
        language = self.language
        input_of = np.arange(len(language))  # for each row
        inputs = language.inputs if language.features is None else self.objects
        if inputs is not None and np.size(inputs):
            input_of = row_numbers(np.column_stack([inputs]))
        pairs = row_numbers(np.column_stack([language.messages, input_of]))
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
        sharing = np.unique(input_of[rows][counts[which] > 1])  # one may share several messages
        caption = f"Collisions: {len(shared)} messages are shared, by {len(sharing)} inputs"
        return CaptionedTable("collisions", caption if listed else "Collisions: none", listed)

    def _row(self, row: int) -> Json:
        weights = self.language.weights
        frequency = {} if weights is None else {"frequency": float(weights[row])}
        labels = {name: int(values[row]) for name, values in self.language.labels.items()}
        return self._input(row) | frequency | labels | {"message": self._message(row)}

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


def inspect_run(
    store: Store,
    folder: RunFolder,
    sender: int = 1,
    guesses: Json | None = None,
    speaker: str = "sender",
) -> Inspection:
    """Read a finished run's language. Without `guesses`, the stored ones are taken."""
    config = folder.config()
    game = config.game
    languages = stored_languages(store, folder)
    if speaker not in config.speakers:
        known = ", ".join(config.speakers)
        raise UserError(f"run {folder.run_id} has no speaker {speaker!r}, only {known}")
    if sender not in range(1, len(languages) + 1):
        senders = plural(len(languages), "Sender")
        raise UserError(f"run {folder.run_id} has {senders}, so there is no Sender {sender}")
    inputs = language_rows(store, folder, guesses or stored_guesses(folder))
    trained = [row for row in inputs if row["split"] == "train"]
    names = load_names(game, store)
    if names and names.objects:
        names = replace(names, objects=[row["name"] for row in trained])
    objects = [row["object"] for row in trained] if game.found else None
    language = languages[sender - 1]
    turns = _turns_of(config.agent.turns["order"]) if config.agent.turns else ()
    if speaker != "sender":
        language = other_speakers(store, folder)[speaker]
        return Inspection(language, names, None, objects, None, inputs, turns, speaker)
    if sender == 1:
        ablations = folder.final_result().get("ablations")
        return Inspection(language, names, None, objects, ablations, inputs, turns)
    # Only the first Sender's held-out messages and its Receiver's guesses are stored.
    inputs = [
        row | {"message": _spaced(codes[codes != PAD]), "guess": None, "correct": None}
        for row, codes in zip(trained, language.messages, strict=True)
    ]
    return Inspection(language, names, objects=objects, inputs=inputs)


def _turns_of(order: list[str]) -> list[SpokenTurn]:
    """Group a round's symbols, which `order` lists by their speakers, into turns."""
    turns = []
    said = dict.fromkeys(order, 0)
    for speaker, symbols in groupby(order):
        first = said[speaker]
        said[speaker] += len(list(symbols))
        turns.append(SpokenTurn(speaker, range(first, said[speaker])))
    return turns


def _distinct_rounds(rows: list[Json]) -> list[Json]:
    """Keep the first of any rows that differ only in the number of their round."""
    columns = [column for column in rows[0] if column != ROUND]
    return [alike[0] for alike in partition(rows, *columns).values()]


def _marked(row: Json) -> str:
    message = row["message"] or "(empty)"
    marked = message if row["split"] == "train" else f"[{message}]"
    return marked + "*" * (row["correct"] is False)


def _spaced(items: Iterable[object]) -> str:
    return " ".join(map(str, items))
