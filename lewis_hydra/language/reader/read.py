"""From a file to a language, with an account of how it was read."""

import logging
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from lewis_hydra.errors import UserError
from lewis_hydra.language.arrays import Language
from lewis_hydra.language.reader import structured
from lewis_hydra.language.reader.delimited import decode, read_delimited
from lewis_hydra.language.reader.header import Roles, assign_roles, holds_whole_input
from lewis_hydra.language.reader.options import (
    MAX_ATTRIBUTES,
    MAX_FILE_MB,
    MAX_MESSAGE_LENGTH,
    MAX_SYMBOLS,
    MAX_VOCABULARY,
    ReadOptions,
)
from lewis_hydra.language.reader.symbols import (
    canonical,
    looks_like_lists,
    near_twins,
    scalars,
    split_column,
)
from lewis_hydra.language.reader.table import Table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reading:
    language: Language
    account: dict[str, object]


def read_language(path: Path, options: ReadOptions) -> Reading:
    try:
        table = _read_table(path, options)
        roles = assign_roles(table.header, table.columns, options)
        inputs = _inputs(table, roles)
        messages, symbols = _messages(table, roles, options)
        language = Language.encode(inputs, _trimmed(messages, table, options))
        if language.messages.max(initial=0) >= MAX_VOCABULARY:
            raise UserError(f"there are more than {MAX_VOCABULARY:,} symbols, which is the limit")
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    for values in (*zip(*inputs, strict=True), chain.from_iterable(messages)):
        if twins := near_twins(values):
            log.warning("%s: %r and %r count as different; is one a slip?", path, *twins)
    used = {*roles.attributes, *roles.message}
    account: dict[str, object] = {
        "format": table.kind,
        "attributes": [table.header[i] for i in roles.attributes],
        "message": [table.header[i] for i in roles.message],
        "symbols": symbols,
        "ignored": [name for i, name in enumerate(table.header) if i not in used],
    }
    return Reading(language, account)


def _read_table(path: Path, options: ReadOptions) -> Table:
    suffix = path.suffix.lower()
    too_large = UserError(f"the file is larger than {MAX_FILE_MB} MB, which is the limit")
    if path.stat().st_size > MAX_FILE_MB * 10**6:
        raise too_large
    if suffix == ".npz":
        return structured.read_npz(path)
    if suffix in (".xlsx", ".xlsm"):
        return structured.read_xlsx(path, options)
    with path.open("rb") as file:
        data = file.read(MAX_FILE_MB * 10**6 + 1)  # a pipe has no size
    if len(data) > MAX_FILE_MB * 10**6:
        raise too_large
    text = decode(data)
    if suffix in (".jsonl", ".ndjson"):
        return structured.read_json_lines(text)
    if suffix == ".json" or text.lstrip().startswith(("{", "[{")):
        return structured.read_json(text)
    return read_delimited(text, options)


def _filled(table: Table, column: int) -> list[object]:
    cells = table.columns[column]
    if "" in cells:
        raise UserError(
            f"{table.place(cells.index(''))} has nothing under {table.header[column]!r}"
        )
    return cells


def _inputs(table: Table, roles: Roles) -> list[tuple[str, ...]]:
    attributes: list[list[str]] = []
    for column in roles.attributes:
        cells = _filled(table, column)
        packed = holds_whole_input(table.header[column]) and len(roles.attributes) == 1
        if looks_like_lists(cells) and (packed or isinstance(cells[0], list)):
            packed = True
        elif packed:
            packed = any(mark in str(cells[0]) for mark in " ,.")
        if not packed:
            attributes.append(scalars(cells, table.place))
            continue
        rows, _ = split_column(cells, None, table.place)
        for i, row in enumerate(rows):
            if len(row) != len(rows[0]) or not row:
                raise UserError(
                    f"{table.place(i)} has {len(row)} attributes, the first {len(rows[0])}"
                )
        attributes += map(list, zip(*rows, strict=True))
    if len(attributes) > MAX_ATTRIBUTES:
        raise UserError(f"there are more than {MAX_ATTRIBUTES} attributes, which is the limit")
    return list(zip(*attributes, strict=True))


def _messages(table: Table, roles: Roles, options: ReadOptions) -> tuple[list[list[str]], str]:
    if not roles.per_position:
        return split_column(_filled(table, roles.message[0]), options.separator, table.place)
    _filled(table, roles.message[0])
    positions = [scalars(table.columns[column], table.place) for column in roles.message]
    if len(positions) == 1 and any(" " in symbol for symbol in positions[0]):
        return split_column(table.columns[roles.message[0]], options.separator, table.place)
    messages = [list(row) for row in zip(*positions, strict=True)]
    for i, message in enumerate(messages):
        while not message[-1]:
            message.pop()
        if "" in message:
            raise UserError(f"{table.place(i)} has an empty position inside its message")
    return messages, "a column per position"


def _trimmed(messages: list[list[str]], table: Table, options: ReadOptions) -> list[list[str]]:
    if options.end is not None:
        end = canonical(options.end)
        messages = [m[: m.index(end)] if end in m else m for m in messages]
    if options.pad is not None:
        pad = canonical(options.pad)
        messages = [[symbol for symbol in message if symbol != pad] for message in messages]
    lengths = list(map(len, messages))
    if (longest := max(lengths)) > MAX_MESSAGE_LENGTH:
        place = table.place(lengths.index(longest))
        raise UserError(f"{place} has {longest:,} symbols; the limit is {MAX_MESSAGE_LENGTH}")
    if longest * len(messages) > MAX_SYMBOLS:
        raise UserError(f"rows times the longest message exceed the limit of {MAX_SYMBOLS:,}")
    return messages
