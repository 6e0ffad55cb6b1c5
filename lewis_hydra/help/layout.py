"""Lay out entries and sections as plain text, wrapped to the terminal."""

import re
import shutil
import textwrap
from collections.abc import Iterable

from lewis_hydra.help.texts import Entry, Section

_WIDEST = 100
_NAME_WIDTH = 28  # a longer name does not push all the others' texts to the right


def paragraphs(markdown: str, indent: str = "") -> str:
    """Wrap each paragraph and list item."""
    blocks = []
    for block in markdown.strip().split("\n\n"):
        hanging = indent + "  " * block.startswith("- ")
        items = re.split(r"\n(?=- )", block)
        blocks.append("\n".join(_fill(item, indent, hanging) for item in items))
    return "\n\n".join(blocks)


def in_full(entry: Entry, kind: str) -> str:
    """Show an entry's name, its whole text and its facts."""
    return f"{entry.name} ({kind})\n" + paragraphs(f"{entry.text}\n\n{entry.facts}", "    ")


def in_brief(entries: Iterable[Entry]) -> str:
    """Show each entry's name, and beside it the first sentence of its text."""
    entries = list(entries)
    lines = []
    width = min(_NAME_WIDTH, max(len(entry.name) for entry in entries))
    for entry in entries:
        name = f"  {entry.name:<{width}}  "
        lines.append(_fill(entry.summary, name, " " * (width + 4)) or name.rstrip())
    return "\n".join(lines)


def overview(section: Section) -> str:
    """Show a group or a table, with a line for each of its options and entries."""
    lists = [in_brief(entries) for entries in (section.options, section.entries) if entries]
    more = ["`lewis-hydra help NAME` explains each in full."] if lists else []
    return "\n\n".join([paragraphs(section.about), *lists, *more])


def manual(command: Section) -> str:
    """Show a command, with the whole text of each option."""
    options = (
        f"{option.name}\n{paragraphs(f'{option.text} {option.facts}', '    ')}"
        for option in command.entries
    )
    usage, _, about = command.about.partition("\n\n")
    return "\n\n".join([f"usage: {usage.strip('`')}", paragraphs(about), *options])


def _fill(text: str, first: str, others: str) -> str:
    return textwrap.fill(
        " ".join(text.split()),
        max(len(others) + 20, min(_WIDEST, shutil.get_terminal_size().columns)),
        initial_indent=first,
        subsequent_indent=others,
        break_long_words=False,
        break_on_hyphens=False,
    )
