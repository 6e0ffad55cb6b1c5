"""Find a table's header, and what each of its columns is."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from lewis_hydra.errors import UserError
from lewis_hydra.language.reader.options import ReadOptions

_MESSAGE = re.compile(r"(message|msg|utterance|signal|word|sentence)s?")
_POSITION = re.compile(r"(m|msg|messages?|s|sym|symbols?|p|pos|position|tok|tokens?)(\d+)")
_INPUT = re.compile(r"(input|meaning|attribute|object|concept)s?")
_ATTRIBUTE = re.compile(r"(a|att|attr|attributes?|inputs?|meanings?)\d+")
_INDEX = re.compile(r"|unnamed\d*|index|idx|id|row|rowid|no|nr|n")
_OTHER = re.compile(
    r"split|set|epoch|step|seed|run|loss|reward|acc|accuracy|correct|notes?|comments?|remarks?"
    r"|date|time|timestamp|length|count|frequency|(receiver)?output|prediction|guess|generation"
)


def plain(name: object) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def names_a_message(cells: Sequence[object], options: ReadOptions) -> bool:
    names = [plain(cell) for cell in cells[:2048] if isinstance(cell, str)]
    if options.message:
        return plain(options.message[0]) in names
    return any(_MESSAGE.fullmatch(name) or _POSITION.fullmatch(name) for name in names)


def holds_whole_input(name: str) -> bool:
    return bool(_INPUT.fullmatch(plain(name)))


@dataclass(frozen=True)
class Roles:
    attributes: list[int]
    message: list[int]
    per_position: bool


def assign_roles(header: list[str], columns: list[list[object]], options: ReadOptions) -> Roles:
    named = [_find(name, header, "--attributes") for name in options.attributes]
    message = [_find(name, header, "--message") for name in options.message]
    message = message or _detect_message(header, named)
    if shared := set(named) & set(message):
        raise UserError(f"column {header[shared.pop()]!r} is both an attribute and the message")
    attributes = named or _detect_attributes(header, columns, message)
    lone_position = bool(_POSITION.fullmatch(plain(header[message[0]]))) and not options.message
    return Roles(attributes, message, len(message) > 1 or lone_position)


def _find(name: str, header: list[str], option: str) -> int:
    exact = [i for i, column in enumerate(header) if column == name]
    found = exact or [i for i, column in enumerate(header) if plain(column) == plain(name)]
    if len(found) != 1:
        problem = "several columns are" if found else "no column is"
        raise UserError(f"{option}: {problem} called {name!r}; there are {_listed(header)}")
    return found[0]


def _detect_message(header: list[str], taken: list[int]) -> list[int]:
    candidates: dict[str, list[tuple[int, int]]] = {}  # stem -> (position, column)
    for column, name in enumerate(map(plain, header)):
        if column in taken:
            continue
        if _MESSAGE.fullmatch(name):
            candidates[f"whole {column}"] = [(0, column)]
        elif found := _POSITION.fullmatch(name):
            candidates.setdefault(found[1], []).append((int(found[2]), column))
    if len(candidates) != 1:
        raise UserError(f"name the message's column with --message; there are {_listed(header)}")
    positions, columns = zip(*sorted(*candidates.values()), strict=True)
    if positions[0] > 1 or list(positions) != list(
        range(positions[0], positions[0] + len(columns))
    ):
        names = _listed([header[column] for column in columns])
        raise UserError(f"the positions {names} are not consecutive: list them with --message")
    return list(columns)


def _detect_attributes(
    header: list[str], columns: list[list[object]], message: list[int]
) -> list[int]:
    filled = [
        i for i, cells in enumerate(columns) if i not in message and any(c != "" for c in cells)
    ]
    unique = {i for i in filled if len(set(map(str, columns[i]))) == len(columns[i])}
    kept = [i for i in filled if not (i in unique and _INDEX.fullmatch(plain(header[i])))]
    if not kept:
        raise UserError(f"there is no attribute column among {_listed(header)}")
    numbered = sum(bool(_ATTRIBUTE.fullmatch(plain(header[i]))) for i in kept)
    for i in kept:
        name = plain(header[i])
        if _ATTRIBUTE.fullmatch(name):
            doubt = "appears twice" if [plain(header[j]) for j in kept].count(name) > 1 else None
        elif _OTHER.fullmatch(name) or _INDEX.fullmatch(name) or numbered:
            doubt = "does not look like an attribute"
        elif i in unique and len(kept) > 1 and len(columns[i]) > 2:
            doubt = "has another value in every row, like an index"
        else:
            doubt = "appears twice" if [header[j] for j in kept].count(header[i]) > 1 else None
        if doubt:
            title = repr(header[i]) if header[i] else f"{i + 1}, which has no header,"
            raise UserError(
                f"column {title} {doubt}: name the attributes with --attributes; "
                f"there are {_listed(header)}"
            )
    return kept


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:12])
    return shown + (", ..." if len(names) > 12 else "")
