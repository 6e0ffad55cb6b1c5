"""Read a table's cells as single values, numbers, or lists of them.

Each column is read by one rule, which all of its cells decide together.
"""

import re
import sys
import unicodedata
from datetime import date, time
from functools import lru_cache
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Codes, Floats
from lewis_hydra.readers.options import ReadOptions, hint
from lewis_hydra.readers.table import Table, plain

INPUT = re.compile(r"(sender)?(input|meaning|attribute|object|concept)s?")  # a column's name
PICK_ROWS = ": pick the rows to score with --where"

Attributes = list[tuple[str, list[Any]]]  # each one's name, and its value in every row

_LIST = re.compile(r"(?:(?:\w+\.)?(?:array|tensor)\(\s*)?\[(.*)\](?:[^\[\]]*\))?|\((.*)\)", re.S)
_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,]+)""")
_NUMPY_SCALAR = re.compile(r"\bnp\.\w+\(((?:'[^']*'|[^()'])*)\)")
_SEPARATORS = {"space": None, "comma": ",", "dot": "."}
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_FILE_NAME = re.compile(
    r"(?is).+/.+\.\w+|.+\.(bmp|gif|jpe?g|pdf|png|svg|tiff?|webp|avi|mov|mp[34]|ogg|wav|webm|npy|pt|txt)"
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# Two numbers with only a comma between them may be one, with a decimal comma.
_VECTOR = re.compile(rf"{_NUMBER}(?:(?:,?\s+{_NUMBER})+|(?:,{_NUMBER}){{2,}})")


@lru_cache(maxsize=65_536)
def canonical(text: str) -> str:
    """Normalize a text's accents, which look the same whether or not they are stored composed."""
    return sys.intern(unicodedata.normalize("NFC", text))


def scalar(value: object, where: str) -> str:
    """Turn a cell into text, or refuse one that is no single value. `where` names its place."""
    if isinstance(value, str):
        return canonical(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, list | dict) or value is None or value != value:  # noqa: PLR0124
        shown = "NaN" if isinstance(value, float) else str(value)[:40]
        raise UserError(f"{where} holds {shown} where one value belongs")
    return canonical(
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    )


def scalars(cells: list[object], table: Table) -> list[str]:
    """Read a column of single values as text. pandas writes 7 as 7.0 in a column with gaps."""
    texts = [
        canonical(c) if isinstance(c, str) else scalar(c, table.place(i))
        for i, c in enumerate(cells)
    ]
    distinct = set(texts) - {""}
    if all(re.fullmatch(r"-?\d+\.0", text) for text in distinct):
        return [text.removesuffix(".0") for text in texts]
    return texts


def folded(value: object, *, keep_case: bool = False) -> str:
    """Reduce a value to what is left however it was typed: no case, width or final full stop."""
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if not keep_case:
        text = text.casefold()
    text = re.sub(r"^'(?=[=+\-@])", "", text)  # the guard against formulas that we write
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text).rstrip(".")


def respelled(cells: list[Any], table: Table, options: ReadOptions) -> list[Any]:
    """Spell each value as it is first spelt, so that `CIRCLE` is `circle`."""
    if options.keep_case or table.in_memory or not isinstance(cells[0], str):
        return cells
    first: dict[str, str] = {}
    spelling = {cell: first.setdefault(folded(cell), cell) for cell in dict.fromkeys(cells)}
    for cell, usual in spelling.items():
        if cell != usual and len(cell) == len(usual) == 1:  # an alphabet may well use both
            raise UserError(two_spellings(usual, cell))
    return [spelling[cell] for cell in cells]


def two_spellings(one: str, other: str) -> str:
    return f"{one!r} and {other!r} may be the same: spell them alike, or say `--keep-case`"


def number_values(values: Any, *, keep_case: bool = False) -> tuple[Codes, list[str]]:
    """Number an attribute's values in sorted order, and list each number's value as first spelt.

    In a list of text, 2 is 2.0, 2 comes before 10, and letter case counts only if it is kept.
    """
    keys = values
    if isinstance(values, list):
        spellings, which = np.unique(values, return_inverse=True)
        words = [folded(spelling, keep_case=keep_case) for spelling in spellings]
        as_numbers = numbers(words)
        keys = (np.array(words) if as_numbers is None else as_numbers)[which]
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return codes, [scalar(np.asarray(values[row]).item(), "attributes") for row in first]


def looks_like_lists(cells: list[object]) -> bool:
    filled = [cell for cell in cells if cell != ""]
    return bool(filled) and all(isinstance(c, list) or _LIST.fullmatch(str(c)) for c in filled)


def split_column(
    cells: list[object], separator: str | None, table: Table
) -> tuple[list[list[str]], str]:
    """Return each cell's symbols, and how they were told apart."""
    if looks_like_lists(cells) and (separator is None or isinstance(cells[0], list)):
        return [_items(cell, table.place(i)) for i, cell in enumerate(cells)], "lists"
    texts = []
    for i, cell in enumerate(cells):
        if isinstance(cell, date | time) or (isinstance(cell, float) and not cell.is_integer()):
            raise UserError(
                f"{table.place(i)}: the message was saved as the number or date {cell}, which "
                "loses symbols: save that column as text"
            )
        texts.append(scalar(cell, table.place(i)) if not isinstance(cell, str) else cell)
    separator = separator or _detect(texts, table)
    if separator == "none":
        return [[canonical(text)] if text else [] for text in texts], "one symbol each"
    if separator == "chars":
        return [list(map(canonical, canonical(text))) for text in texts], "single characters"
    rows = []
    for i, text in enumerate(texts):
        parts = text.split(_SEPARATORS.get(separator, separator)) if text else []
        rows.append([canonical(part.strip()) for part in parts])
        if "" in rows[-1]:
            raise UserError(f"{table.place(i)}: {text[:40]!r} has an empty symbol")
    return rows, f"separated by {f'{separator}s' if separator in _SEPARATORS else repr(separator)}"


def _detect(texts: list[str], table: Table) -> str:
    """Work out what separates the symbols of these messages, or refuse if it is ambiguous."""

    def first(pattern: str) -> int | None:
        search = re.compile(pattern).search
        return next((i for i, text in enumerate(texts) if search(text)), None)

    def ambiguous(row: int, why: str, *choices: str) -> UserError:
        shown = f"{table.place(row)}: {texts[row][:40]!r}"
        return UserError(
            f"{shown} {why}: name the separator, as in {hint('--separator', *choices)}"
        )

    if first(r"^\[.*\]$") is not None and (row := first(r"^(?!\[.*\]$).")) is not None:
        shown = f"{table.place(row)}: {texts[row][:40]!r}"
        raise UserError(f"{shown} is not a list, though other messages are: write them all alike")
    marks = {"space": r"[^\s,]\s+[^\s,]", "comma": ",", "dot": r"\.(?!0(\s|$))|^[^\s,]*\.[^\s,]*$"}
    seen = {name: row for name, mark in marks.items() if (row := first(mark)) is not None}
    if len(seen) > 1:
        why = f"is in a column that has {' and '.join(f'{name}s' for name in seen)}"
        raise ambiguous(max(seen.values()), why, *seen)
    if not seen and (row := first(r"..")) is not None:
        if table.in_memory:  # in Python, text is a sequence
            table.warnings.append(f"{texts[row][:40]!r} is read as letters: `separator` settles it")
            return "chars"
        raise ambiguous(row, "may be one symbol or several", "chars", "none")
    return next(iter(seen), "none")


def _items(cell: object, where: str) -> list[str]:
    if isinstance(cell, list):
        return [scalar(item, where) for item in cell]
    if not (found := _LIST.fullmatch(str(cell))):
        return []
    inside = _NUMPY_SCALAR.sub(r"\1", found[1] if found[1] is not None else found[2])
    items = []
    for single, double, bare in _ITEM.findall(inside):
        if bare == "...":
            raise UserError(f"{where}: the list was cut short with ... when it was printed")
        if re.search(r"[\[\]]", bare):
            raise UserError(f"{where}: {str(cell)[:40]!r} is not a flat list")
        whole = re.fullmatch(r"(-?\d+)\.0*", bare)
        items.append(canonical(whole[1] if whole else single or double or bare))
    return items


def numbers(cells: list[Any]) -> Floats | None:
    """Convert cells to an array, or return None unless all are finite numbers.

    True and False count too, since pandas writes one-hot bits so.
    """
    try:
        array = np.array(cells, dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        try:
            array = np.vectorize(_number, [float])(np.array(cells, dtype=object))
        except (ValueError, OverflowError):
            return None
    return array if np.isfinite(array).all() else None


def _number(cell: object) -> float:
    text = str(cell).lower().replace(",", ".").replace("\u2212", "-")
    return float({"true": "1", "false": "0"}.get(text, text))


def read_numbers(table: Table, columns: Attributes) -> Floats:
    """Read cells that must all be numbers, as [columns, rows]."""
    read = []
    for name, cells in columns:
        if (array := numbers(cells)) is None or array.ndim != 1:
            row = next((i for i, cell in enumerate(cells) if numbers([cell]) is None), 0)
            shown = f"{table.place(row)} has {str(cells[row])[:40]!r} under {name!r}"
            raise UserError(f"{shown}, which takes finite numbers only")
        if cell := _with_thousands([cell for cell in cells if isinstance(cell, str)]):
            raise UserError(
                f"{cell!r} under {name!r} may have decimals or thousands, or be two numbers: save "
                "one number in each cell, as in 1234 or 1.2340"
            )
        read.append(array)
    return np.array(read)


def _with_thousands(texts: list[str]) -> str | None:
    """Find a number such as 1,234 or 1.234 whose mark may separate thousands, given its column."""
    marked = [text for text in texts if "," in text or "." in text]
    alike = [text for text in marked if _THOUSANDS.fullmatch(text)]
    if alike and "," in alike[0]:
        return alike[0] if 2 * len(alike) > len(marked) else None
    return alike[0] if 0 < len(alike) == len(marked) < len(texts) else None


def read_frequencies(table: Table, column: int) -> Floats:
    name = table.header[column]
    weights: Floats = read_numbers(table, [(name, table.filled(column))])[0]
    if weights.min() < 0 or not weights.any():
        raise UserError(f"the values of {name!r} must be numbers from 0 up")
    return weights


def holds_vectors(cells: list[Any]) -> bool:
    return looks_like_lists(cells) or all(_VECTOR.fullmatch(str(cell)) for cell in cells)


def unpack(table: Table, columns: list[int], advice: str = PICK_ROWS) -> Attributes:
    """Return the columns, with each that holds vectors split into a column for each element.

    `advice` is for a column with gaps.
    """
    attributes: Attributes = []
    for column in columns:
        name = table.header[column]
        cells = table.filled(column, advice)
        rows = _vectors(table, name, cells, alone=len(columns) == 1)
        if rows is None:
            attributes.append((name, scalars(cells, table)))
            continue
        for i, row in enumerate(rows):
            if len(row) != len(rows[0]) or not row:
                raise UserError(
                    f"{table.place(i)} has {len(row)} attributes, the first {len(rows[0])}: "
                    "inputs must all have the same number of attributes"
                )
        stem = "a" if len(columns) == 1 else name
        attributes += [
            (f"{stem}{i}", list(each)) for i, each in enumerate(zip(*rows, strict=True), 1)
        ]
    return attributes


def _vectors(table: Table, name: str, cells: list[Any], *, alone: bool) -> list[list[Any]] | None:
    """Return each cell's values, or None if a cell is one value."""
    if table.objects is not None:  # a run writes one value in each cell
        return None
    typed = isinstance(cells[0], list)
    numeric = typed and isinstance(next(iter(cells[0]), None), int | float)
    if numeric and getattr(numbers(cells), "ndim", 0) == 2:
        return cells  # there may be millions, and they need no cleaning
    if holds_vectors(cells):
        rows, _ = split_column(
            cells if looks_like_lists(cells) else [f"[{c}]" for c in cells], None, table
        )
        return rows if alone or typed or len(set(map(len, rows))) == 1 else None
    if not alone or not isinstance(cells[0], str):
        return None
    if all(_FILE_NAME.fullmatch(str(cell)) for cell in cells):
        return None
    if INPUT.fullmatch(plain(name)):
        packed = re.search("[ ,.]", cells[0]) or table.in_memory
        return split_column(cells, None, table)[0] if packed else None
    for mark in " ." if name.isdecimal() else " ":
        if mark in cells[0] and len({str(cell).count(mark) for cell in cells}) == 1:
            if name.isdecimal():  # it cannot be renamed
                return split_column(cells, mark, table)[0]
            table.warnings.append(f"{name!r} is one attribute: call it `meaning` to split it")
    return None
