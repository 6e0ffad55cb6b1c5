"""CSV, TSV and other delimited text."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import charset_normalizer

from lewis_hydra.errors import UserError
from lewis_hydra.language.reader.options import ReadOptions
from lewis_hydra.language.reader.table import (
    HEADER_WITHIN,
    Row,
    Table,
    build_table,
    find_header,
    no_header,
)

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def decode(data: bytes) -> str:
    encodings = ["utf_8", "utf_16", "utf_32", "cp1252"]
    decoded = charset_normalizer.from_bytes(data, threshold=10, cp_isolation=encodings).best()
    if decoded is None or "\0" in (text := str(decoded).lstrip("\ufeff")):
        raise UserError("this is not text in UTF-8, UTF-16 or Windows-1252")
    return text


def read_delimited(text: str, options: ReadOptions) -> Table:
    found = []
    for rank, delimiter in enumerate(_DELIMITERS):
        top: list[Row] = []
        with suppress(UserError):  # with the wrong delimiter, quotes need not balance
            top.extend(islice(_rows(text, delimiter, strict=False), HEADER_WITHIN))
        if header := find_header(top, options):
            width, index = header
            # A title or a header may well contain spaces, so they are the last resort.
            found.append((delimiter != " ", width, -rank, delimiter, top[index]))
    if not found:
        raise no_header(text.strip().partition("\n")[0].strip(), options)
    *_, delimiter, (line, names) = max(found)
    rows = _rows(text, delimiter, strict=True, after=line)
    kind = f"text separated by {_DELIMITERS[delimiter]}, header on line {line}"
    return build_table(kind, "line", names, rows, lambda cell: sys.intern(str(cell).strip()))


def _rows(text: str, delimiter: str, *, strict: bool, after: int = 0) -> Iterator[Row]:
    lines: Iterator[str] = islice(io.StringIO(text, newline=None), after, None)
    if delimiter == " ":
        lines = (line.strip() + "\n" for line in lines)
    elif strict:  # typed by hand, a closing quote may be followed by spaces
        lines = (
            re.sub(r'" +$', '"', line) if line.endswith((" \n", " ")) else line for line in lines
        )
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = after + 1
    try:
        for cells in reader:
            # NumPy wraps a long array over lines; otherwise a line break means a stray quote.
            if strict and after + reader.line_num > start:
                broken = [cell for cell in cells if "\n" in cell.strip()]
                if any(delimiter in cell and "[" not in cell for cell in broken):
                    raise UserError(f"line {start} opens a quote that a later line closes")
            yield (start if strict else reader.line_num), cells
            start = after + reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"line {start} is malformed, perhaps by a stray quote ({error})") from None
