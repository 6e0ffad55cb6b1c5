"""Fit a language file to a game, so that a Sender can speak it or agents can imitate it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from lewis_hydra.config.channel import ChannelConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import PAD, Codes, row_numbers
from lewis_hydra.readers.cells import folded, number_values, numbers
from lewis_hydra.readers.language_columns import detect_message
from lewis_hydra.readers.languages import Reading, interpret, read_table
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.readers.table import Table, listed, plain
from lewis_hydra.store.objects import ObjectNames

Keys = Sequence[object]
_BY_OBJECT = (
    "To tell apart objects whose attributes are the same, put just before the message a column "
    "`object` with each one's row in the game's data, from 0"
)


def read_given_language(
    file: str | Path,
    attributes: Codes,
    channel: ChannelConfig,
    *,
    names: ObjectNames | None = None,
    rows: Codes | None = None,
    needed: Codes | None = None,
    keep_case: bool = False,
) -> Codes:
    """Return each object's symbols, as [objects, c_len] with `c_voc` from a message's end on.

    `attributes` is the game's [objects, attributes]. With `game.data`, `names` are the user's words
    for them, and `rows` each object's row in that file. The items `needed`, by default all, must
    have a message. Any other object that has none gets a row of PAD.
    """
    names = names or ObjectNames.numbering(attributes)
    table = read_table(Path(file).expanduser(), ReadOptions())
    # If the game itself has both `a` and `A`, they must be kept apart.
    keep_case = keep_case or any(len({*map(folded, own)}) < len(own) for own in names.values)
    column = _column_of_names(table, names)
    try:
        options = replace(_options(table, channel, names, column), keep_case=keep_case)
        reading, *others = interpret(table, options)
    except UserError as error:
        problem = str(error).replace("--keep-case", "game.keep_case=true")
        if "--" in problem:
            problem += ". A launch takes none of `score`'s options, so save it to need none"
        raise UserError(problem) from None
    if others:
        raise UserError(f"it holds {len(others) + 1} languages: give a file with one")
    game = _Game(attributes, names, rows, keep_case)
    said, wanted = game.keys(table, reading, by_name=column is not None)
    messages = _symbols(reading, channel)
    first: dict[object, int] = {}  # each input's first row
    for row, key in enumerate(said):
        if (messages[first.setdefault(key, row)] != messages[row]).any():
            places = f"{table.place(first[key])} and {table.place(row)}"
            advice = f". {_BY_OBJECT}" if game.has_alike_objects else ""
            raise UserError(f"{places} give one input two messages{advice}")
    found = np.array([first.get(key, PAD) for key in wanted])
    needed = np.arange(len(found)) if needed is None else np.sort(needed)
    if len(missing := needed[found[needed] == PAD]):
        example = names.describe(missing[0], attributes[missing[0]])
        raise UserError(
            f"it has no message for {len(missing):,} of the game's {len(needed):,} inputs, "
            f"such as {example}"
        )
    if column is not None or reading.objects is not None:
        game.check_attributes(table, found)
    return np.where(found[:, None] == PAD, PAD, messages[found])


def _column_of_names(table: Table, names: ObjectNames) -> str | None:
    """Return the column that calls the objects by their names, if these tell them apart."""
    known = {folded(name) for name in names.objects or ()}
    if len(known) < len(names.objects or ()):
        return None
    for name, cells in zip(table.header, table.columns, strict=True):
        if known and 2 * len(known & set(map(folded, cells))) > len(known):
            return name
    return None


def _options(
    table: Table, channel: ChannelConfig, names: ObjectNames, column: str | None
) -> ReadOptions:
    """Choose from the game the options that `score` would ask its user for."""
    named = {plain(name) for name in names.attributes} <= set(map(plain, table.header))
    attributes = [column] if column else names.attributes if named else []
    message = detect_message(table.header, [table.find(name, "column") for name in attributes])
    cells = table.columns[message[0]]
    spaced = any(re.search(r"[\s,.\[(]", str(cell)) for cell in cells)
    whole = channel.c_len == 1 or table.header[message[0]] == "message_1"
    return ReadOptions(
        attributes=tuple(attributes),
        input_distance="hamming",
        separator=None if spaced else "none" if whole else "chars",
        end=None if channel.variable or "end" in table.defaults else "none",
        allow_empty=channel.variable,
    )


@dataclass
class _Game:
    """A game's objects, with which a file's rows are matched."""

    attributes: Codes
    names: ObjectNames
    rows: Codes | None
    keep_case: bool

    @cached_property
    def has_alike_objects(self) -> bool:
        """Whether some objects have the same attributes, so that only their features differ."""
        return bool(row_numbers(self.attributes).max() + 1 < len(self.attributes))

    def keys(self, table: Table, reading: Reading, *, by_name: bool) -> tuple[Keys, Keys]:
        """Identify each row of the file, and each object of the game, in the same terms."""
        words = [
            [values[code] for code in column]
            for values, column in zip(reading.names.values, reading.language.inputs.T, strict=True)
        ]
        if by_name:
            called = map(" ".join, zip(*words, strict=True))
            return [*map(folded, called)], [*map(folded, self.names.objects or ())]
        if self.has_alike_objects and reading.objects is not None and self.rows is not None:
            return reading.objects.tolist(), self.rows.tolist()
        in_order = range(len(self.attributes))
        if not words:
            self._check_order(table, reading.account["ignored"])
            return in_order, in_order
        if len(words) != len(self.names.attributes):
            advice = f". {_BY_OBJECT}" if self.has_alike_objects else ""
            raise UserError(
                f"it has the attributes {listed(reading.names.attributes)}, and the game has "
                f"{listed(self.names.attributes) or 'none'}{advice}"
            )
        said = [*zip(*map(self._codes, words, range(len(words))), strict=True)]
        wanted = [*map(tuple, self.attributes.tolist())]
        return (in_order, in_order) if said == wanted else (said, wanted)

    def check_attributes(self, table: Table, found: Codes) -> None:
        """Refuse a match by name or by number that a column of an attribute contradicts."""
        items = np.flatnonzero(found != PAD)
        header = [*map(plain, table.header)]
        for attribute, name in enumerate(self.names.attributes):
            if plain(name) in header:
                cells = table.columns[header.index(plain(name))]
                codes = self._codes([cells[row] for row in found[items]], attribute)
                for item in items[codes != self.attributes[items, attribute]][:1]:
                    place = table.place(found[item])
                    raise UserError(f"{place} has another {name} than its object in the game")

    def _check_order(self, table: Table, indexes: list[str]) -> None:
        """Refuse messages without inputs, unless they can be the objects' in order."""
        numbered = (numbers(table.columns[table.header.index(name)]) for name in indexes)
        shuffled = any(index is not None and (np.diff(index) < 0).any() for index in numbered)
        if shuffled or len(table.numbers) != len(self.attributes):
            raise UserError(
                f"its {len(table.numbers):,} messages must be those of the game's "
                f"{len(self.attributes):,} objects in order, since no attributes or names say "
                f"whose they are{', but its index is out of order' if shuffled else ''}"
            )

    def _codes(self, cells: list[str], attribute: int) -> list[int]:
        """Return the game's numbers for an attribute's values in the file."""
        fold = cache(partial(folded, keep_case=self.keep_case))
        values = self.names.values[attribute]
        words = [fold(str(cell)) for cell in cells]
        own = {fold(value): code for code, value in enumerate(values)}
        if set(words) <= own.keys():
            return [own[word] for word in words]
        numbered = list(own) == [*map(str, range(len(own)))]
        if numbered and len(set(words)) == len(own):  # as `game.data` would number them
            return [*map(int, number_values(words, keep_case=self.keep_case)[0])]
        unknown = min(set(words) - own.keys())
        name = self.names.attributes[attribute]
        raise UserError(f"the game's {name} has no value {unknown!r}, only {listed(values)}")


def _symbols(reading: Reading, channel: ChannelConfig) -> Codes:
    """Number the symbols for the channel, as [rows, c_len]. Its own numbers stay as they are."""
    language = reading.language
    symbols = reading.symbols
    shortest = language.lengths.min()
    longest = language.lengths.max()
    if longest > channel.c_len:
        raise UserError(f"it has a message of {longest} symbols, and channel.c_len={channel.c_len}")
    if shortest < channel.c_len and not channel.variable:
        remedy = f"channel.c_len={longest}" if shortest == longest else "channel=variable"
        raise UserError(
            f"it has a message of {shortest} symbols, and channel.c_len={channel.c_len}: "
            f"say {remedy}"
        )
    if len(symbols) > channel.c_voc:
        raise UserError(f"it has {len(symbols):,} symbols, and channel.c_voc={channel.c_voc}")
    if set(symbols) <= set(map(str, range(channel.c_voc))):
        codes = [*map(int, symbols)]
    else:
        codes = np.argsort(np.argsort(symbols)).tolist()
    said = np.pad(language.messages, [(0, 0), (0, channel.c_len - longest)], constant_values=PAD)
    return np.asarray(np.array([*codes, channel.c_voc])[said])  # PAD picks the last
