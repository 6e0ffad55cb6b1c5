"""Format rows of values as text, CSV, JSON, Markdown, HTML or LaTeX.

A user's text is escaped in each of them, so that it never acts as markup or as a formula.
"""

import csv
import html
import io
import json
import re
import shutil
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Rows = Sequence[Mapping[str, Any]]

ROUNDING_NOISE = 1e-12
_P_VALUES = ("p", "p_holm", "p (Holm)")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "ρ": r"$\rho$",
    "η": r"$\eta$",
    "²": "$^2$",
    "[": "{[}",
    "*": "{*}",
} | {char: "\\" + char for char in "&%$#_{}"}


class CaptionedTable(NamedTuple):
    """Rows to be shown under a caption. The name is that of the table's file, if it is saved."""

    name: str
    caption: str
    rows: list[dict[str, Any]]

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0])


def show(value: object) -> str:
    """Format a value for people to read."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        if abs(value) < ROUNDING_NOISE:
            return "0.000"
        if not 0.001 <= abs(value) < 1e15:
            return f"{value:.1e}"
        return f"{value:.1f}" if abs(value) >= 10 else f"{value:.3f}"
    return printable(as_typed(value))


def as_typed(value: object) -> str:
    """Write a key's value in full, as it would be typed on the command line."""
    if isinstance(value, list):
        return f"[{','.join(map(as_typed, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_typed(item)}" for key, item in value.items()) + "}"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def assignments(values: Mapping[str, object]) -> str:
    """Write keys and their values as `a=1, b=2`."""
    return printable(", ".join(f"{key}={as_typed(value)}" for key, value in values.items()))


def short_names(values: Sequence[Any]) -> dict[str, str]:
    """Map each value, as it is typed, to a shorter text that still tells it from the others.

    A file goes without its digest, and a list of stages is named by what the others lack.
    """
    typed = {as_typed(value): value for value in values}
    staged = {text: value for text, value in typed.items() if text.startswith("[{")}
    names = {text: text for text in typed}
    if len(staged) > 1:
        names = _if_distinct(names | _own_entries(staged), names)
    bare = {text: without_digests(name) for text, name in names.items()}
    return _if_distinct(bare, names)


def without_digests(text: str) -> str:
    """Write each pinned file or run in a text as NAME, where it has NAME@DIGEST."""
    return re.sub(r"@[0-9a-f]{16}\b", "", text)


def _if_distinct(names: dict[str, str], otherwise: dict[str, str]) -> dict[str, str]:
    return names if len(set(names.values())) == len(names) else otherwise


def _own_entries(staged: Mapping[str, Rows]) -> dict[str, str]:
    """Name each list of stages by the entries that not all have."""
    entries = {
        text: [(n, key, as_typed(stage[key])) for n, stage in enumerate(stages) for key in stage]
        for text, stages in staged.items()
    }
    shared = set.intersection(*map(set, entries.values()))
    own = {text: [e[1:] for e in each if e not in shared] for text, each in entries.items()}
    lacking = "no " + ",".join(dict.fromkeys(key for each in own.values() for key, _ in each))
    return {text: ",".join(map(":".join, each)) or lacking for text, each in own.items()}


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def encodable(text: str) -> str:
    """Escape the lone surrogates of a file name that is not UTF-8, which cannot be written."""
    return text.encode(errors="backslashreplace").decode()


def printable(text: str) -> str:
    """Put a text on one line, and remove the control characters that a terminal would obey."""
    return _CONTROLS.sub(" ", encodable(text))


def by_value(value: object) -> tuple[int, Any]:
    """Return a sort key for values of any kind: first null, then numbers, lists and text."""
    if isinstance(value, list | tuple):
        return 2, [by_value(item) for item in value]
    if isinstance(value, int | float):
        return 1, value
    return (0, 0) if value is None else (3, str(value))


def _cells(
    rows: Rows, columns: Sequence[str], escape: Callable[[str], str] = str
) -> list[list[str]]:
    """Turn the header and each row into escaped text."""
    # A config key's value is shown whole, or two settings could look like one.
    keys = {column for column in columns if re.fullmatch(r"[\w.]+\.\w+", column)}

    def cell(column: str, value: object) -> str:
        if isinstance(value, float) and column in keys:
            return repr(value)
        if isinstance(value, float) and column in _P_VALUES and value < ROUNDING_NOISE:
            return f"<{ROUNDING_NOISE}"
        return show(value)

    body = [[escape(cell(column, row.get(column))) for column in columns] for row in rows]
    return [[escape(show(column)) for column in columns], *body]


def _numeric(rows: Rows, column: str) -> bool:
    return not any(isinstance(row.get(column), str | bool | list) for row in rows)


def _tabulated(
    rows: Rows, columns: Sequence[str], style: str, escape: Callable[[str], str] = str
) -> str:
    """Lay out a table with `tabulate`, with the numbers flush right."""
    import tabulate  # here, since most commands that import this module print no table

    tabulate.MIN_PADDING = 0
    header, *body = _cells(rows, columns, escape)
    aligns = ["right" if _numeric(rows, column) else "left" for column in columns] if rows else None
    return tabulate.tabulate(body, header, style, disable_numparse=True, colalign=aligns) + "\n"


def _terminal_width() -> int:
    """Return the terminal's width, or 0 if the output goes to a file or a program."""
    return shutil.get_terminal_size((0, 0)).columns


def paragraph(text: str) -> str:
    width = min(_terminal_width() or 100, 100)
    return textwrap.fill(printable(text), width, break_on_hyphens=False) + "\n"


def as_text(rows: Rows, columns: Sequence[str], labels: int = 1) -> str:
    """Lay out a table for the terminal.

    One that is too wide goes on in further blocks, which repeat the first `labels` columns.
    """
    blocks = [list(columns)]
    if width := _terminal_width():
        cells = zip(*_cells(rows, columns), strict=True)
        widths = {name: 2 + max(map(len, own)) for name, own in zip(columns, cells, strict=True)}
        while labels and sum(map(widths.__getitem__, columns[:labels])) > 0.6 * width:
            labels -= 1
        blocks = [list(columns[:labels])]
        for column in columns[labels:]:
            full = sum(map(widths.__getitem__, [*blocks[-1], column])) - 2 > width
            if full and len(blocks[-1]) > labels:
                blocks.append(list(columns[:labels]))
            blocks[-1].append(column)
    return "\n".join(_tabulated(rows, block, "plain") for block in blocks)


def as_html(rows: Rows, columns: Sequence[str]) -> str:
    return _tabulated(rows, columns, "unsafehtml", html.escape)


def as_csv(rows: Rows, columns: Sequence[str]) -> str:
    def inert(value: object) -> object:
        """Guard text that starts like a formula, which a spreadsheet would run."""
        if isinstance(value, list):
            return json.dumps(value)
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows([inert(row.get(column)) for column in columns] for row in rows)
    return encodable(text.getvalue())


def as_json(rows: Rows, columns: Sequence[str]) -> str:
    return json.dumps([{c: row.get(c) for c in columns} for row in rows], indent=1) + "\n"


def in_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def as_markdown(rows: Rows, columns: Sequence[str]) -> str:
    return _tabulated(rows, columns, "pipe", in_markdown)


def as_latex(
    rows: Rows, columns: Sequence[str], note: str = "", headers: Sequence[str] = ()
) -> str:
    """Write a table with a note below it. `headers` stand in for the columns' names."""

    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in text)

    cells = _cells(rows, columns, escape)
    cells[0] = [escape(show(name)) for name in headers or columns]
    header, *body = (" & ".join(line) + r" \\" for line in cells)
    aligns = "".join("r" if _numeric(rows, column) else "l" for column in columns)
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{aligns}}}", r"\toprule"]
    closing = [r"\bottomrule"]
    for line in textwrap.wrap(printable(note), 70):
        closing.append(rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {escape(line)}}} \\")
    return "\n".join([*opening, header, r"\midrule", *body, *closing, "\\end{tabular}\n"])


FORMATS = {
    "table": as_text,
    "csv": as_csv,
    "json": as_json,
    "markdown": as_markdown,
    "latex": as_latex,
}


def with_constants_once(
    rows: Rows, columns: Sequence[str], keys: Sequence[str], form: str = "table"
) -> str:
    """Lay out a table with the `keys` that vary first, and say the others once, below it."""
    shared = {k: rows[0].get(k) for k in keys if all(r.get(k) == rows[0].get(k) for r in rows)}
    varying = [key for key in keys if key not in shared]
    columns = [*varying, *(c for c in columns if c not in keys)]
    note = assignments(shared)
    if form == "latex":
        return as_latex(rows, columns, note)
    if form == "markdown":
        return as_markdown(rows, columns) + f"\nAll with {in_markdown(note)}\n" * bool(note)
    return as_text(rows, columns, len(varying) or 1) + paragraph(f"All with {note}") * bool(note)
