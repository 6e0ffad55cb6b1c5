"""Entries and sections, of which all help is made, and the files that hold their texts."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Entry(NamedTuple):
    """One key, option or column."""

    name: str
    text: str  # Markdown
    facts: str = ""  # sentences made from the code, such as the default

    @property
    def summary(self) -> str:
        """The first sentence of the text."""
        return re.split(r"(?<!\bal\.)(?<=[.?])\s", " ".join(self.text.split()), maxsplit=1)[0]


class Section(NamedTuple):
    """A group's keys, a table's columns, or a command's options."""

    name: str
    about: str
    entries: list[Entry]
    options: tuple[Entry, ...] = ()  # of a group, such as `agent=lstm`


def read_texts(kind: str) -> dict[str, dict[str, str]]:
    """Read the texts of the `keys` or the `columns`, by section and name."""
    tables = tomllib.loads(Path(__file__).with_name(f"{kind}.toml").read_text(encoding="utf-8"))
    return {title: {k: v.strip() for k, v in table.items()} for title, table in tables.items()}


def one_of(values: Iterable[object]) -> str:
    """Write the sentence that lists what a key or an option may be."""
    *others, last = (f"`{value}`" for value in values)
    return f"The choices are {', '.join(others)} and {last}."


def in_range(low: float, high: float | None, subject: str = "It") -> str:
    """Write the sentence that gives inclusive bounds."""
    if high is None:
        return f"{subject} is at least {low:,}."
    return f"{subject} ranges from {low:,} to {high:,}."
