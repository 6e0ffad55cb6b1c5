"""A file's cells, whatever its format."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time

from lewis_hydra.errors import UserError
from lewis_hydra.language.reader.header import names_a_message
from lewis_hydra.language.reader.options import MAX_COLUMNS, MAX_ROWS, ReadOptions

Row = tuple[int, Sequence[object]]  # its line or number in the file, and its cells
HEADER_WITHIN = 50


@dataclass(frozen=True)
class Table:
    kind: str  # how the file was read
    unit: str  # what `numbers` count: line, row or record
    header: list[str]
    numbers: list[int]
    columns: list[list[object]]  # text, "" if empty, or as the format gave it: a list or a float

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"


def find_header(rows: Sequence[Row], options: ReadOptions) -> tuple[int, int] | None:
    """The width and index of the widest row that names a message, among titles and notes."""
    found = [
        (sum(cell not in ("", None) for cell in cells), -index)
        for index, (_, cells) in enumerate(rows)
        if names_a_message(cells, options)
    ]
    width, index = max(found, default=(0, 0))
    return (width, -index) if width > 1 else None


def no_header(first: str, options: ReadOptions) -> UserError:
    if not first:
        return UserError("the file is empty")
    wanted = f"a column {options.message[0]!r}" if options.message else "a message column"
    return UserError(
        f"found no header with {wanted} and an attribute (it begins {first[:80]!r}): "
        "add a header, or name the message's column with --message"
    )


def build_table(
    kind: str,
    unit: str,
    header: Sequence[object],
    rows: Iterable[Row],
    clean: Callable[[object], object],
) -> Table:
    names = [str(clean(name)) for name in header]
    while names and not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise UserError(f"there are more than {MAX_COLUMNS:,} columns, which is the limit")
    table = Table(kind, unit, names, [], [[] for _ in names])
    for number, raw in rows:
        cells = [clean(cell) for cell in raw]
        if all(cell == "" for cell in cells):
            continue
        if cells[: len(names)] == names:
            raise UserError(f"{unit} {number} repeats the header: is this two tables in one file?")
        if any(cell != "" for cell in cells[len(names) :]):
            raise UserError(
                f"{unit} {number} has {len(cells)} cells under a header of {len(names)}: "
                "does a cell hold the delimiter without quotes?"
            )
        if len(table.numbers) == MAX_ROWS:
            raise too_many_rows()
        table.numbers.append(number)
        for i, column in enumerate(table.columns):
            column.append(cells[i] if i < len(cells) else "")
    if not table.numbers:
        raise UserError("there is a header but no rows")
    return table


def too_many_rows() -> UserError:
    return UserError(f"there are more than {MAX_ROWS:,} rows, which is the limit")


def typed_cell(value: object) -> object:
    """For formats whose cells have types. NaN is how pandas and NumPy write an empty cell."""
    if value is None or value != value:  # noqa: PLR0124
        return ""
    if isinstance(value, list | float | date | time):
        return value
    return str(
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
    ).strip()
