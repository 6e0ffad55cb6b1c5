"""JSON, JSON Lines, NPZ and xlsx."""

import json
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.language.reader.options import (
    MAX_COLUMNS,
    MAX_ROWS,
    MAX_SYMBOLS,
    MAX_UNPACKED_MB,
    ReadOptions,
)
from lewis_hydra.language.reader.table import (
    HEADER_WITHIN,
    Table,
    build_table,
    find_header,
    no_header,
    too_many_rows,
    typed_cell,
)


def read_json(text: str) -> Table:
    """A list of records, a mapping of columns, either of them inside an object, or JSON Lines."""
    try:
        data = _parse(text, 0)
    except UserError as error:
        if "Extra data" not in str(error):
            raise
        return read_json_lines(text)
    if isinstance(data, dict) and isinstance(data.get("columns"), list) and "data" in data:
        if not isinstance(data["data"], list) or not all(isinstance(r, list) for r in data["data"]):
            raise UserError("`data` must be a list of rows")
        return build_table(
            "JSON rows", "row", data["columns"], enumerate(data["data"], 1), typed_cell
        )
    if isinstance(data, dict):
        lists = [v for v in data.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if len(lists) != 1:
            return _from_columns("JSON columns", _json_columns(data))
        data = lists[0]
    if not isinstance(data, list):
        raise UserError("expected a JSON list of records, or an object of columns")
    return _from_records("JSON records", "record", enumerate(data, 1))


def read_json_lines(text: str) -> Table:
    lines = enumerate(text.split("\n"), 1)
    records = ((n, _parse(line, n - 1)) for n, line in lines if line.strip())
    return _from_records("JSON Lines", "line", records)


def read_npz(path: Path) -> Table:
    _check_archive(path)
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in archive.files}
    except Exception as error:  # NumPy, zipfile and zlib each have their own
        if "allow_pickle" in str(error):
            raise UserError(
                "it holds pickled objects, which could run code: pad the arrays"
            ) from None
        raise UserError(f"this is not a readable NPZ file ({error})") from None
    arrays = {name: array for name, array in arrays.items() if getattr(array, "ndim", 0)}
    if any(len(array) > MAX_ROWS for array in arrays.values()):
        raise too_many_rows()
    if any(array.size > MAX_SYMBOLS for array in arrays.values()):
        raise UserError(f"an array has more than {MAX_SYMBOLS:,} values, which is the limit")
    return _from_columns("NPZ arrays", {name: array.tolist() for name, array in arrays.items()})


def read_xlsx(path: Path, options: ReadOptions) -> Table:
    try:
        import openpyxl
    except ImportError:
        raise UserError("reading xlsx needs openpyxl: pip install openpyxl") from None
    _check_archive(path)
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            return _read_sheet(
                openpyxl.load_workbook(file, read_only=True, data_only=True), options
            )
    except UserError:
        raise
    except Exception as error:  # openpyxl lets its parsers' errors through
        raise UserError(f"this is not a readable xlsx file ({error})") from None


def _read_sheet(book: Any, options: ReadOptions) -> Table:
    sheets = [sheet for sheet in book.worksheets if options.sheet in (None, sheet.title)]
    if not sheets:
        raise UserError(f"no sheet is called {options.sheet!r}; there are {book.sheetnames}")
    found, first = [], ""
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record them wrongly
        rows = enumerate(sheet.iter_rows(values_only=True), 1)
        top = list(islice(rows, HEADER_WITHIN))
        first = first or next((str(cell) for _, cells in top for cell in cells if cell), "")
        if header := find_header(top, options):
            found.append((sheet.title, top[header[1]], chain(top[header[1] + 1 :], rows)))
    if not found:
        raise no_header(first, options)
    if len(found) > 1:
        raise UserError(f"choose one of the sheets {[f[0] for f in found]} with --sheet")
    title, (number, names), body = found[0]
    return build_table(
        f"xlsx sheet {title!r}, header in row {number}", "row", names, body, typed_cell
    )


def _parse(text: str, lines_before: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"line {lines_before + error.lineno} is not JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise UserError("the JSON is nested too deeply, or holds an endless number") from None


def _json_columns(data: dict[str, Any]) -> dict[str, list[object]]:
    """pandas writes each column as an object from row label to value."""
    labelled = {name: column for name, column in data.items() if isinstance(column, dict)}
    if labelled and len(labelled) == len(data):
        labels = list(dict.fromkeys(label for column in labelled.values() for label in column))
        return {name: [column.get(label) for label in labels] for name, column in labelled.items()}
    return {name: column for name, column in data.items() if isinstance(column, list)}


def _from_columns(kind: str, columns: dict[str, list[object]]) -> Table:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1:
        raise UserError(f"expected columns of one length, but found {str(lengths)[:200]}")
    rows = enumerate(zip(*columns.values(), strict=True), 1)
    return build_table(kind, "row", list(columns), rows, typed_cell)


def _from_records(kind: str, unit: str, records: Iterable[tuple[int, object]]) -> Table:
    names: dict[str, None] = {}
    flat = []
    for number, record in records:
        if not isinstance(record, dict):
            raise UserError(f"{unit} {number} is not an object with named fields")
        flat.append((number, dict(_fields(record))))
        names.update(dict.fromkeys(flat[-1][1]))
        if len(flat) > MAX_ROWS:
            raise too_many_rows()
        if len(names) > MAX_COLUMNS:
            break  # `build_table` refuses it
    if not flat:
        raise UserError("there are no records")
    rows = ((number, [record.get(name) for name in names]) for number, record in flat)
    return build_table(kind, unit, list(names), rows, typed_cell)


def _fields(record: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", item) for inner, item in value.items())
        else:
            yield name, value


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        raise UserError(f"this is not a readable {path.suffix} file") from None
    if size > MAX_UNPACKED_MB * 1e6:
        raise UserError(f"it unpacks to more than {MAX_UNPACKED_MB} MB, which is the limit")
