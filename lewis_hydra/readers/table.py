"""Read a table from delimited text or an xlsx sheet, below any title.

Objects, languages and exported results all start here. Each says what its header looks like.
"""

import csv
import io
import re
import sys
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, time
from itertools import chain, islice
from pathlib import Path
from statistics import multimode
from typing import Any, NamedTuple

from lewis_hydra.errors import UserError

MAX_FILE_MB = 100
MAX_UNPACKED_MB = 400
MAX_ROWS = 500_000
MAX_COLUMNS = 1024
MAX_SYMBOLS = 10_000_000  # in all messages together, or values in an array
HEADER_WITHIN = 50
# Of those that fit a file equally well, the first: a comma or a space may be part of a cell.
_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

Row = tuple[int, list[Any]]  # its line or number in the file, and its cells
# Rates cells as a header, with 0 for none. The first of the best rows is the header.
HeaderTest = Callable[[list[Any]], int]


@dataclass(frozen=True)
class Table:
    """A source's cells, column by column, whatever its format."""

    kind: str  # how the source was read
    unit: str  # what `numbers` count: line, row or record
    header: list[str]
    numbers: list[int]
    columns: list[list[Any]]  # text, "" if empty, or as the format gave it: a list or a float
    warnings: list[str] = field(default_factory=list)
    defaults: dict[str, Any] = field(default_factory=dict)  # options that the format implies
    in_memory: bool = False  # arrays that a program handed over
    objects: Any = None  # in a language file that a run wrote, each row's place in the run's data

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def find(self, name: str, option: str) -> int:
        """Return the column of this name, in any spelling, or at this position from 0."""
        exact = [i for i, column in enumerate(self.header) if column == name]
        found = exact or [i for i, column in enumerate(self.header) if plain(column) == plain(name)]
        found = found or [i for i in range(len(self.header)) if str(i) == name]
        if len(found) != 1:
            problem = "several columns are" if found else "no column is"
            raise UserError(f"{option}: {problem} called {name!r}; there are {listed(self.header)}")
        return found[0]

    def find_all(self, names: Iterable[str], option: str) -> list[int]:
        """Return the columns that an option names. Unless a column is called so, `none` is none."""
        if list(names) == ["none"] and "none" not in self.header:
            return []
        return [self.find(name, option) for name in names]

    def filled(self, column: int, advice: str = "") -> list[Any]:
        """Return the cells of a column that must have no gaps."""
        cells = self.columns[column]
        if "" in cells:
            where = self.place(cells.index(""))
            raise UserError(f"{where} has nothing under {self.header[column]!r}{advice}")
        return cells

    def take(self, rows: list[int]) -> "Table":
        columns = [[cells[row] for row in rows] for cells in self.columns]
        return replace(self, numbers=[self.numbers[row] for row in rows], columns=columns)


class Rows(NamedTuple):
    """A file's rows from its header on, without the empty ones."""

    kind: str
    unit: str
    rows: Iterator[Row]
    delimiter: str | None = None

    def table(self, *, header: bool = True) -> Table:
        """Collect the rows. Without a header, the first is data, and columns go by position."""
        number, cells = first = next(self.rows)
        if header:
            where = f"header {'on' if self.unit == 'line' else 'in'} {self.unit} {number}"
            return from_rows(f"{self.kind}, {where}", self.unit, cells, self.rows)
        rows = chain([first], self.rows)
        return from_rows(f"{self.kind}, no header", self.unit, range(width(cells)), rows)


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        data = file.read(MAX_FILE_MB * 10**6 + 1)  # a pipe has no size to ask for
    if len(data) > MAX_FILE_MB * 10**6:
        raise UserError(f"the file is larger than {MAX_FILE_MB} MB, which is the limit")
    return data


def decode(data: bytes) -> str:
    from ftfy import guess_bytes  # slow to import, and most commands read no text

    text = guess_bytes(data)[0]
    if "\0" in text:
        raise UserError("this is not text in UTF-8, UTF-16 or Windows-1252")
    return text.removeprefix("\N{BYTE ORDER MARK}")


def zip_members(data: bytes) -> list[str]:
    """Return the names in an archive, such as an xlsx or NPZ file. Other files have none."""
    if not data.startswith(b"PK\x03\x04"):
        return []
    with parsing("NPZ, xlsx or torch"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_MB * 10**6:
            raise UserError(f"it unpacks to more than {MAX_UNPACKED_MB} MB, which is the limit")
        return archive.namelist()


def find_rows(data: bytes, test: HeaderTest, sheet: str | None = None) -> Rows | None:
    """Find the table in an xlsx file or in text, or return None if no row can be its header."""
    if "[Content_Types].xml" in zip_members(data):
        with parsing("xlsx"):
            return _sheet_rows(data, test, sheet)
    return text_rows(decode(data), test)


def text_rows(text: str, test: HeaderTest) -> Rows | None:
    """Find the table in text, by the delimiter that gives a header and the most rows like it."""
    found = {}
    for delimiter in _DELIMITERS:
        top: list[Row] = []
        with suppress(UserError):  # with the wrong delimiter, quotes need not balance
            top.extend(islice(_lines(text, delimiter, 1, strict=False), 2 * HEADER_WITHIN))
        if (start := _find_header(top, test)) is not None:
            widths = [width(cells) for _, cells in top[start:]]
            splits = widths[0] > 1 and 2 * widths.count(1) < len(widths)
            found[delimiter, top[start][0]] = splits, delimiter != " ", widths.count(widths[0])
    if not found:
        return None
    delimiter, line = best = max(found, key=found.__getitem__)
    kind = f"text separated by {_DELIMITERS[delimiter]}" if found[best][0] else "text"
    return Rows(kind, "line", _lines(text, delimiter, line, strict=True), delimiter)


def _lines(text: str, delimiter: str, first: int, *, strict: bool) -> Iterator[Row]:
    lines = islice(io.StringIO(text, newline=None), first - 1, None)
    # Typed by hand, a closing quote may be followed by spaces.
    trimmed = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = first
    try:
        for cells in reader:
            # NumPy wraps a long array over lines; otherwise a line break means a stray quote.
            if strict and first + reader.line_num > number + 1:
                broken = [cell for cell in cells if "\n" in cell.strip()]
                if any(delimiter in cell and "[" not in cell for cell in broken):
                    raise UserError(f"line {number} opens a quote that a later line closes")
            if any(stripped := [cell.strip() for cell in cells]):
                yield number, stripped
            number = first + reader.line_num
    except csv.Error as error:
        raise UserError(f"line {number} is malformed, perhaps by a stray quote ({error})") from None


def _sheet_rows(data: bytes, test: HeaderTest, title: str | None) -> Rows | None:
    try:
        import openpyxl
    except ImportError:
        raise UserError("reading xlsx needs openpyxl: pip install openpyxl") from None
    book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    if title not in (None, *book.sheetnames):
        raise UserError(f"no sheet is called {title!r}; there are {book.sheetnames}")
    found = {}
    for sheet in (sheet for sheet in book.worksheets if title in (None, sheet.title)):
        sheet.reset_dimensions()  # some programs record them wrongly
        numbered = enumerate(([*map(clean, cells)] for cells in sheet.values), 1)
        rows = (row for row in numbered if width(row[1]))
        top = list(islice(rows, 2 * HEADER_WITHIN))
        if (start := _find_header(top, test)) is not None:
            found[sheet.title] = [*top[start:], *islice(rows, MAX_ROWS)]
    # A sheet of one column, beside a wider one, holds notes.
    titles = [name for name, rows in found.items() if width(rows[0][1]) > 1] or list(found)
    if len(titles) > 1:
        raise UserError(f"the sheets {titles} all hold tables: keep one, or score it with --sheet")
    return Rows(f"xlsx sheet {titles[0]!r}", "row", iter(found[titles[0]])) if titles else None


def _find_header(rows: list[Row], test: HeaderTest) -> int | None:
    """Find the header among the first rows.

    A title loses by being narrower than the table, and a stray row gains nothing by being wider.
    """
    usual = max(multimode(n for _, cells in rows if (n := width(cells)) > 1), default=1)
    marks = [min(test(cells), usual) for _, cells in rows[:HEADER_WITHIN]]
    return marks.index(max(marks)) if any(marks) else None


def width(cells: Sequence[object]) -> int:
    """Return the number of cells up to the last that is filled.

    As a `HeaderTest`, it takes any row.
    """
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1] != ""), 0)


def from_rows(kind: str, unit: str, header: Iterable[object], rows: Iterable[Row]) -> Table:
    """Build a `Table` from a header and numbered rows, and check its shape and size."""
    names = [str(clean(name)) for name in header]
    names = names[: width(names)]
    check_limit(len(names), MAX_COLUMNS, "columns")
    table = Table(kind, unit, names, [], [[] for _ in names])
    for number, raw in rows:
        cells = [clean(cell) for cell in raw]
        if not (filled := width(cells)):
            continue
        if cells[:filled] == names and not names[-1].isdecimal():
            raise UserError(f"{unit} {number} repeats the header: is this two tables in one file?")
        if filled > len(names):
            raise UserError(
                f"{unit} {number} has {filled} cells under a header of {len(names)}: "
                "does a cell hold the delimiter without quotes?"
            )
        table.numbers.append(number)
        check_limit(len(table.numbers), MAX_ROWS, "rows")
        for i, column in enumerate(table.columns):
            column.append(cells[i] if i < filled else "")
    if not table.numbers:
        raise UserError("there is a header but no rows")
    return table


def from_columns(kind: str, columns: Mapping[Any, list[Any]]) -> Table:
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1:
        raise UserError(f"expected columns of one length, but found {str(lengths)[:200]}")
    rows = map(list, zip(*columns.values(), strict=True))
    return from_rows(kind, "row", columns, enumerate(rows, 1))


def clean(value: object) -> object:
    """Convert a cell to what a `Table` keeps. NaN is how pandas and NumPy write an empty one."""
    if isinstance(value, str):
        return sys.intern(str(value).strip())
    if value is None or value != value:  # noqa: PLR0124
        return ""
    if isinstance(value, list | float | date | time):
        return value
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return clean(str(value))


def plain(name: object) -> str:
    """Return a column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def listed(names: Iterable[str]) -> str:
    """Quote some names for an error message."""
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def check_limit(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise UserError(f"there are more than {limit:,} {things}, which is the limit")


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the source's name before whatever goes wrong in reading it."""
    try:
        yield
    except (UserError, OSError) as error:
        raise UserError(f"{source}: {getattr(error, 'strerror', error)}") from None


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Turn the many errors of a library's parser into one that names the format."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (UserError, FileNotFoundError):
        raise
    except Exception as error:
        if re.search("allow_pickle|Python objects", str(error)):
            raise UserError(
                "it holds pickled objects, which could run code. Rows of different lengths "
                "make such objects: pad them"
            ) from None
        raise UserError(f"this is not a readable {kind} file ({error})") from None
