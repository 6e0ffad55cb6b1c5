"""Rows of values as text, CSV, JSON, Markdown or LaTeX. Users' text stays text in all of them."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

Rows = Sequence[Mapping[str, Any]]

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "ρ": r"$\rho$",
    "[": "{[}",
    "*": "{*}",
} | {char: "\\" + char for char in "&%$#_{}"}


class Table(NamedTuple):
    name: str
    caption: str
    rows: list[dict[str, Any]]


def show(value: object) -> str:
    """A value for people to read."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        tiny, large = 0 < abs(value) < 0.001, abs(value) >= 10
        return f"{value:.1e}" if tiny else f"{value:.1f}" if large else f"{value:.3f}"
    return printable(str(value))


def printable(text: str) -> str:
    """On one line, and with nothing that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def cells(
    rows: Rows, columns: Sequence[str], escape: Callable[[str], str] = str
) -> list[list[str]]:
    def cell(column: str, value: object) -> str:
        # A config key's value is shown whole, or two settings could look like one.
        exact = isinstance(value, float) and re.fullmatch(r"[\w.]+\.\w+", column)
        return escape(repr(value) if exact else show(value))

    body = [[cell(column, row.get(column)) for column in columns] for row in rows]
    return [[escape(show(column)) for column in columns], *body]


def _numeric(rows: Rows, column: str) -> bool:
    return not any(isinstance(row.get(column), str | bool) for row in rows)


def as_text(rows: Rows, columns: Sequence[str]) -> str:
    table = cells(rows, columns)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    aligns = [">" if _numeric(rows, column) else "<" for column in columns]
    lines = (
        "  ".join(f"{cell:{a}{w}}" for cell, a, w in zip(line, aligns, widths, strict=True))
        for line in table
    )
    return "".join(line.rstrip() + "\n" for line in lines)


def as_csv(rows: Rows, columns: Sequence[str]) -> str:
    def inert(value: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows([inert(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def as_json(rows: Rows, columns: Sequence[str]) -> str:
    return json.dumps([{c: row.get(c) for c in columns} for row in rows], indent=1) + "\n"


def as_markdown(rows: Rows, columns: Sequence[str]) -> str:
    special = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
    header, *body = cells(rows, columns, lambda text: special.sub(r"\\\g<0>", text))
    rule = ["---:" if _numeric(rows, column) else "---" for column in columns]
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, rule, *body])


def as_latex(rows: Rows, columns: Sequence[str], note: str = "") -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in text)

    header, *body = (" & ".join(line) + r" \\" for line in cells(rows, columns, escape))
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
