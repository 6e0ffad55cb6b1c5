"""Make a `Table` of a language in any format: text, xlsx, JSON, arrays, tensors or DataFrame."""

import io
import json
import pickle
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.readers.cells import INPUT
from lewis_hydra.readers.columns import odd_row
from lewis_hydra.readers.language_columns import AS_A_RUN_WRITES, names_a_message
from lewis_hydra.readers.options import RUN_OF_FRAME, ReadOptions, hint
from lewis_hydra.readers.table import (
    MAX_COLUMNS,
    MAX_ROWS,
    MAX_SYMBOLS,
    MAX_UNPACKED_MB,
    Table,
    check_limit,
    clean,
    decode,
    find_rows,
    from_columns,
    from_rows,
    listed,
    parsing,
    plain,
    read_bytes,
    width,
    zip_members,
)

_UNZIPPED_TORCH = b"\x80\x02\x8a\x0a"
_JSON_LINES = (".jsonl", ".ndjson")
_LETTER = re.compile(r"[^\W\d]")
_AS_RECORDS = 'give a record for each input, as in {"colour": "red", "message": "4 0 1"}'
_BY_POSITION = "give positions from 0, as in `--message 0 --attributes 1`"


def from_file(path: Path, options: ReadOptions) -> Table:
    """Read a language file. A binary format is known by its content, whatever the file's name."""
    data = read_bytes(path)
    members = zip_members(data)
    if data.startswith(_UNZIPPED_TORCH) or any(name.endswith("/data.pkl") for name in members):
        with parsing("torch"):
            return _from_torch(data, options)
    if data.startswith(b"\x93NUMPY") or any(name.endswith(".npy") for name in members):
        with parsing("NumPy"):
            loaded = np.load(io.BytesIO(data), allow_pickle=False)
            if members:
                return _from_arrays("NPZ arrays", dict(loaded))
            return _from_messages(loaded)
    text = "" if members else decode(data)
    if is_json(path, text):
        return from_json(path, text, options)
    return _from_table(data, text, options)


def is_json(path: Path, text: str) -> bool:
    named_so = path.suffix.lower() in (".json", *_JSON_LINES)
    return named_so or text.lstrip().startswith(("{", "[{", "[["))


def _from_table(data: bytes, text: str, options: ReadOptions) -> Table:
    attributes = {*options.attributes} - {"none"}
    named = {*options.message, *attributes}
    by_position = bool(options.message) and all(name.isdecimal() for name in named)

    def is_header(cells: list[Any]) -> int:
        if by_position:  # numbers may be names too: pandas's, or those of a message's positions
            names = [cell for cell in cells if cell != ""]
            counts = names == [*map(str, range(len(names)))] or len(options.message) > 1
            numbered = counts and named <= {*map(str, names)}
            return width(cells) * (numbered or names_a_message(cells))
        return width(cells) * names_a_message(cells, options.message)

    if _is_printed_log(text):
        raise UserError(
            "this is a printed log, and what is needed is a table with a header that names the "
            "message's column: from EGG, save an Interaction instead (docs/reference/files.md)"
        )
    if (rows := find_rows(data, is_header, options.sheet)) is not None:
        table = rows.table()
        if by_position and all(map(list.__contains__, table.columns, table.header)):
            raise UserError("its first row may be a header or data: add a header of names")
        return table
    if (rows := find_rows(data, width, options.sheet)) is None:
        raise UserError("the file is empty")
    is_corpus = options.attributes == ("none",) and not options.features
    if is_corpus and text and (not options.message or rows.delimiter == " "):
        return _from_lines(text)
    if not by_position:
        wanted = f"a column {options.message[0]!r}" if options.message else "a message column"
        raise UserError(
            f"found no header with {wanted} (it begins {listed(map(str, next(rows.rows)[1]))}): "
            "a table needs a row for each input, and one value in each cell. Add a header, or "
            f"name the message's column with --message, or {_BY_POSITION}. If each line is just "
            "a message, say `--attributes none`"
        )
    table = rows.table(header=False)
    if odd_row(table.columns[table.find(name, "--attributes")] for name in attributes) == 0:
        raise UserError(f"{table.place(0)} looks like a header: give columns by their names in it")
    return table


def _from_lines(text: str) -> Table:
    """Read a corpus that has a message on each line, and no header."""
    lines = enumerate(io.StringIO(text, newline=None), 1)
    table = from_rows("text, no header", "line", ["message"], ((n, [line]) for n, line in lines))
    first, *others = messages = table.columns[0]
    if any("\t" in message and " " in message for message in messages):
        raise UserError("the lines have tabs and spaces: add a header that names their columns")
    if others and _LETTER.search(first) and not any(map(_LETTER.search, others)):
        raise UserError(f"{table.place(0)} is unlike the others: remove it, or make it `message`")
    return table


def _is_printed_log(text: str) -> bool:
    """Recognize what EGG prints: arrows between fields, or all messages under a caption."""
    return bool(re.search(r"(?m)^MESSAGES\s+\[\[| -> (message: )?[\d,]+ -> ", text))


def from_json(path: Path, text: str, options: ReadOptions) -> Table:
    """Read a list of rows, an object of columns, a list of rows in an object, or JSON Lines."""
    if path.suffix.lower() in _JSON_LINES:
        return _from_json_lines(text, options)
    try:
        data = _parse_json(text, 0)
    except UserError as error:
        if "Extra data" not in str(error):
            raise
        return _from_json_lines(text, options)
    if isinstance(data, list):
        return _from_records("JSON records", "record", enumerate(data, 1), options)
    if not isinstance(data, dict) or not any(isinstance(v, list | dict) for v in data.values()):
        raise UserError(f"it is one value, or a map from names to single values: {_AS_RECORDS}")
    if isinstance(data.get("columns"), list) and "data" in data:
        if not isinstance(data["data"], list) or not all(isinstance(r, list) for r in data["data"]):
            raise UserError("`data` must be a list of rows")
        return from_rows("JSON rows", "row", data["columns"], enumerate(data["data"], 1))
    if data and all(isinstance(column, dict) for column in data.values()):
        # pandas writes each column as an object from row label to value.
        labels = dict.fromkeys(label for column in data.values() for label in column)
        data = {name: [column.get(label) for label in labels] for name, column in data.items()}
    lists = {name: value for name, value in data.items() if isinstance(value, list)}
    if (key := _key_of_rows(lists, options)) is None:
        return from_columns("JSON columns", lists)
    table = _from_records("JSON records", "record", enumerate(lists.pop(key), 1), options)
    if lists and key != options.sheet:
        raise UserError(
            f"the rows may be {key!r} or {listed(lists)}: choose, as in {hint('--sheet', key)}"
        )
    return table


def _key_of_rows(lists: dict[str, list[Any]], options: ReadOptions) -> str | None:
    """Find which of an object's lists holds the rows, or return None if they are its columns."""
    if options.sheet is not None:
        if options.sheet not in lists:
            raise UserError(f"--sheet: no list is called {options.sheet!r}, of {listed(lists)}")
        return options.sheet
    records = [key for key, rows in lists.items() if rows and isinstance(rows[0], dict)]
    if len(records) == 1:
        return records[0]
    most = max(map(len, lists.values()), default=0)
    longest = [key for key, rows in lists.items() if len(rows) == most]
    columns = len(longest) != 1 or records or names_a_message(list(lists), options.message)
    return None if columns else longest[0]


def _from_json_lines(text: str, options: ReadOptions) -> Table:
    lines = enumerate(io.StringIO(text, newline=None), 1)
    records = ((n, _parse_json(line.rstrip(), n - 1)) for n, line in lines if line.strip())
    return _from_records("JSON Lines", "line", records, options)


def _from_records(
    kind: str, unit: str, records: Iterable[tuple[int, Any]], options: ReadOptions
) -> Table:
    """Read objects with named fields, lists of fields, or a corpus of lists of symbols."""
    rows = dict(islice(records, MAX_ROWS + 1))
    if not rows:
        raise UserError("there are no records")
    if not options.message and all(isinstance(row, list) for row in rows.values()):
        kinds = {type(item) for row in rows.values() for item in row}
        if kinds & {list, dict} or (str in kinds and len(set(map(len, rows.values()))) == 1):
            raise UserError(f"the fields of a {unit} have no names: {_BY_POSITION}")
        return from_rows(kind, unit, ["message"], ((n, [row]) for n, row in rows.items()))
    names: dict[object, None] = {}
    for number, row in rows.items():
        if not isinstance(row, dict | list):
            raise UserError(f"{unit} {number} is a single value, without fields: {_AS_RECORDS}")
        rows[number] = _fields(row) if isinstance(row, dict) else dict(enumerate(row))
        names |= dict.fromkeys(rows[number])
        check_limit(len(names), MAX_COLUMNS, "columns")
    return from_rows(kind, unit, names, ((n, [*map(row.get, names)]) for n, row in rows.items()))


def _fields(record: dict[str, Any]) -> dict[str, object]:
    flat: dict[str, object] = {}
    for name, value in record.items():
        inner = value.items() if isinstance(value, dict) else None
        flat |= {name: value} if inner is None else {f"{name}.{key}": item for key, item in inner}
    return flat


def _parse_json(text: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"line {lines_before + error.lineno} is not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UserError("the JSON is nested too deeply, or a number in it is too long") from None


def _from_arrays(kind: str, arrays: Mapping[str, Any]) -> Table:
    """Take each array as a column, with a row for each example. Lone numbers are left out."""
    columns = {name: _argmax(array) for name, array in arrays.items() if getattr(array, "ndim", 0)}
    for array in columns.values():
        check_limit(len(array), MAX_ROWS, "rows")
        check_limit(array.size, MAX_SYMBOLS, "values in an array")
    if soft := [name for name, array in columns.items() if array.ndim < arrays[name].ndim]:
        kind += f", with the likeliest of each choice in {' and '.join(soft)}"
    return from_columns(kind, {name: array.tolist() for name, array in columns.items()})


def _from_messages(array: Any) -> Table:
    """Read [inputs, length], or [speakers, inputs, length] with a language for each speaker."""
    if _argmax(array).ndim != 3 or array.dtype.kind == "f":
        return _from_arrays("an array", {"message": array})
    speakers = np.arange(1, len(array) + 1).repeat(array.shape[1])
    columns = {"speaker": speakers, "message": array.reshape(len(speakers), -1)}
    table = _from_arrays("an array [speakers, inputs, length]", columns)
    return replace(table, defaults={"by": ("speaker",)})


def _argmax(array: Any, ndim: int = 3) -> Any:
    """Take the likeliest symbols, if the array holds distributions over them, as Gumbel's does."""
    if array.ndim != ndim or array.dtype.kind not in "biuf" or not array.size or array.min() < 0:
        return array
    return array.argmax(axis=-1) if np.allclose(array.sum(axis=-1), 1, atol=0.02) else array


class _Interaction:
    """Stands in for EGG's class of that name."""


def _from_torch(data: bytes, options: ReadOptions) -> Table:
    """Read an Interaction that EGG saved, or a dictionary of tensors."""
    arrays, is_interaction = _load_tensors(data)
    if not is_interaction:
        return _from_arrays("tensors", arrays)
    if not getattr(message := arrays.get("message", ()), "ndim", 0):
        raise UserError("this is not an EGG Interaction with messages")
    message = _argmax(message, 2) if arrays["message"].dtype.kind == "f" else message
    arrays["message"] = message[:, None] if message.ndim == 1 else message
    # Other tensors are kept only on request: they may be large, or have a row for each batch.
    asked = {"message", "sender_input", "labels", *options.attributes, *options.features}
    asked |= {*options.by, *options.where, options.frequency or ""}
    kept = {
        name: array
        for name, array in arrays.items()
        if array.shape[:1] == message.shape[:1] and (name in asked or array.ndim == 1)
    }
    table = _from_arrays("an EGG Interaction", kept)
    if not options.attributes and not options.features:
        instead = hint("--attributes", *(["labels"] if "labels" in kept else []), "none")
        if "sender_input" not in kept:
            raise UserError(f"it has no sender_input: say {instead}")
        if _argmax(kept["sender_input"]).ndim > 2:
            raise UserError(
                f"its sender_input is {list(kept['sender_input'].shape)}, where [rows, attributes "
                f"or features] is needed: save that, or say {instead}"
            )
        table.defaults["attributes"] = ("sender_input",)
    if message.ndim > 1 and options.end is None:  # games of one symbol have no end symbol
        ended = [0 in said for said in table.columns[table.header.index("message")]]
        if all(ended):
            table.defaults["end"] = "0"
        elif any(ended):
            raise UserError(
                "only some messages have EGG's end symbol 0: say `--end 0` or `--end none`"
            )
    return table


def _load_tensors(data: bytes) -> tuple[dict[str, Any], bool]:
    """Load tensors as arrays, and say if they are an Interaction's. No code in the file runs."""
    import torch

    try:
        with torch.serialization.safe_globals([(_Interaction, "egg.core.interaction.Interaction")]):
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # its own advice is to load the file unsafely
        found = re.search(r"GLOBAL (\S+)", str(error))
        what = found[1] if found else "more than tensors"
        raise UserError(f"it holds {what}, which could run code: save only tensors") from None
    fields = _fields(saved if isinstance(saved, dict) else getattr(saved, "__dict__", {}))
    tensors = {name: value for name, value in fields.items() if isinstance(value, torch.Tensor)}
    check_limit(sum(t.nbytes for t in tensors.values()) // 10**6, MAX_UNPACKED_MB, "MB of tensors")
    arrays = {
        str(name): (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        for name, tensor in tensors.items()
    }
    return arrays, not isinstance(saved, dict)


def from_frame(frame: Any) -> Table:
    """Read a DataFrame. An index with names is data, as it would be in the DataFrame's file."""
    if any(frame.index.names) and not set(frame.index.names) & set(frame.columns):
        frame = frame.reset_index()
    table = from_rows("a DataFrame", "row", frame.columns, enumerate(_frame_rows(frame), 1))
    if RUN_OF_FRAME in frame.attrs:
        table.defaults.update(AS_A_RUN_WRITES, separator="space")
    return table


def from_pair(inputs: Any, messages: Any, frequency: Any) -> Table:
    """Read inputs and messages as a program holds them: arrays, tensors, frames or lists."""
    said = _rows(messages, "messages", packed=r" |^\[")
    columns = {} if inputs is None else {"inputs": _rows(inputs, "inputs", packed=r"^\[|\d \d")}
    roles = {"attributes": tuple(columns) or ("none",), "allow_empty": True}
    if frequency is not None:
        columns["frequencies"] = np.ravel(frequency).tolist()
        roles["frequency"] = "frequencies"
    for name, cells in columns.items():
        if len(cells) != len(said):
            raise UserError(f"there are {len(cells)} {name} but {len(said)} messages")
    if not said:
        raise UserError("there are no rows")
    cleaned = [[*map(clean, cells)] for cells in (*columns.values(), said)]
    header = [*columns, "messages"]
    numbers = list(range(1, len(said) + 1))
    return Table("arrays", "row", header, numbers, cleaned, defaults=roles, in_memory=True)


def _frame_rows(frame: Any) -> list[list[Any]]:
    """List a DataFrame's rows, without the empty cells at the end of each."""
    rows = [[*map(_cell, row)] for row in frame.to_numpy(object, copy=True, na_value=None)]
    for row in rows:
        while row and row[-1] is None:
            row.pop()
    return rows


def _rows(rows: Any, what: str, packed: str) -> list[Any]:
    """Return each row as text or as a list.

    A frame's only column may be `packed` with whole rows.
    """
    if hasattr(rows, "columns"):
        table = _frame_rows(rows)
        if len(rows.columns) != 1:
            return table
        cells = [row[0] if row else "" for row in table]
        if INPUT.fullmatch(plain(rows.columns[0])):
            packed += "| "
        return cells if any(re.search(packed, str(cell)) for cell in cells) else table
    if getattr(rows, "ndim", 0) == 3:
        rows = _argmax(np.array(rows.tolist()))
    try:
        return [
            row if isinstance(row, str) else [*map(_item, _native(row))] for row in _native(rows)
        ]
    except TypeError:
        shape = "a two-dimensional array or a list of sequences, with none missing"
        raise UserError(f"{what} must be {shape}") from None


def _cell(cell: Any) -> Any:
    cell = _native(cell)
    return [*map(_item, cell)] if isinstance(cell, list | tuple) else cell


def _item(item: Any) -> Any:
    """Make one value of an item, which may be anything hashable."""
    return repr(item) if item is None or isinstance(item, tuple) else _native(item)


def _native(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
