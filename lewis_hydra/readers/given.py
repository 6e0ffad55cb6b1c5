"""Fit a language file to a game, so that a Sender can speak it or agents can imitate it."""

import re
from pathlib import Path

import numpy as np

from lewis_hydra.config.channel import ChannelConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import PAD, Codes
from lewis_hydra.readers.cells import folded, number_values
from lewis_hydra.readers.language_columns import detect_message
from lewis_hydra.readers.languages import Reading, interpret, read_table
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.readers.table import Table, listed, plain
from lewis_hydra.store.objects import ObjectNames


def read_given_language(
    file: str | Path,
    attributes: Codes,
    channel: ChannelConfig,
    *,
    names: ObjectNames | None = None,
    rows: Codes | None = None,
    needed: Codes | None = None,
) -> Codes:
    """Return each object's symbols, as [objects, c_len] with `c_voc` from a message's end on.

    `attributes` is the game's [objects, attributes]. With `game.data`, `names` are the user's words
    for them, and `rows` each object's row in that file. The items `needed`, by default all, must
    have a message. Any other object that has none gets a row of PAD.
    """
    names = names or ObjectNames.numbering(attributes)
    table = read_table(Path(file).expanduser(), ReadOptions())
    column = _column_of_names(table, names)
    try:
        reading, *others = interpret(table, _options(table, channel, names, column))
    except UserError as error:
        advice = ". A launch takes none of `score`'s options, so save it to need none"
        raise UserError(f"{error}{advice * ('--' in str(error))}") from None
    if others:
        raise UserError(f"it holds {len(others) + 1} languages: give a file with one")
    said, wanted = _keys(reading, attributes, names, rows, by_name=column is not None)
    messages = _symbols(reading, channel)
    first: dict[object, int] = {}  # each input's first row
    for row, key in enumerate(said):
        if (messages[first.setdefault(key, row)] != messages[row]).any():
            places = f"{table.place(first[key])} and {table.place(row)}"
            raise UserError(f"{places} give one input two messages")
    found = np.array([first.get(key, PAD) for key in wanted])
    needed = np.arange(len(found)) if needed is None else np.sort(needed)
    if len(missing := needed[found[needed] == PAD]):
        example = names.describe(missing[0], attributes[missing[0]])
        raise UserError(
            f"it has no message for {len(missing):,} of the game's {len(needed):,} inputs, "
            f"such as {example}"
        )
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


def _keys(
    reading: Reading, attributes: Codes, names: ObjectNames, rows: Codes | None, *, by_name: bool
) -> tuple[list[object], list[object]]:
    """Identify each row of the file, and each object of the game, in the same terms."""
    inputs = reading.language.inputs
    words = [
        [folded(values[code]) for code in column]
        for values, column in zip(reading.names.values, inputs.T, strict=True)
    ]
    if by_name:
        return [*map(" ".join, zip(*words, strict=True))], [*map(folded, names.objects or ())]
    alike = len(np.unique(attributes, axis=0)) < len(attributes)  # then their features differ
    if alike and reading.objects is not None and rows is not None:
        return reading.objects.tolist(), rows.tolist()
    if alike or not words:
        if len(inputs) != len(attributes):
            raise UserError(
                f"its {len(inputs):,} messages must be those of the game's {len(attributes):,} "
                "objects in order, since no attributes or names say whose they are"
            )
        return [*range(len(inputs))], [*range(len(inputs))]
    if len(words) != len(names.attributes):
        raise UserError(
            f"it has the attributes {listed(reading.names.attributes)}, and the game has "
            f"{listed(names.attributes)}"
        )
    codes = map(_game_codes, words, names.attributes, names.values)
    return [*zip(*codes, strict=True)], [*map(tuple, attributes.tolist())]


def _game_codes(words: list[str], attribute: str, values: list[str]) -> list[int]:
    """Return the game's numbers for an attribute's values in the file."""
    own = {folded(value): code for code, value in enumerate(values)}
    if set(words) <= own.keys():
        return [own[word] for word in words]
    numbered = list(own) == [*map(str, range(len(own)))]
    if numbered and len(set(words)) == len(own):  # as `game.data` would number them
        return [*map(int, number_values(words)[0])]
    unknown = min(set(words) - own.keys())
    raise UserError(f"the game's {attribute} has no value {unknown!r}, only {listed(values)}")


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
        numbers = [*map(int, symbols)]
    else:
        numbers = np.argsort(np.argsort(symbols)).tolist()
    said = np.pad(language.messages, [(0, 0), (0, channel.c_len - longest)], constant_values=PAD)
    return np.asarray(np.array([*numbers, channel.c_voc])[said])  # PAD picks the last
