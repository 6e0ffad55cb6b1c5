"""Work out what each of a table's columns is, from its name and its values."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Language, row_numbers
from lewis_hydra.readers.cells import INPUT, folded, holds_vectors, numbers
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.readers.table import Table, listed, plain

MESSAGE = re.compile(r"(message|msg|utterance|signal|word|sentence)s?")
POSITION = re.compile(r"(m|msg|messages?|s|sym|symbols?|p|pos|position|tok|tokens?)(\d+)")
ATTRIBUTE = re.compile(r"(a|att|attr|attributes?|inputs?|meanings?)\d+")
INDEX = re.compile(r"|unnamed\d*|index|idx|id|row|rowid|no|nr|n")
# Names of columns that split a file into languages. Those of `_MAYBE` can be attributes too.
_GROUP = r"split|set|epoch|step|seed|run|generation|lexicon|chain|participant|dyad"
_MAYBE = r"gen|lang|language|subject|speaker|sender|agent|team|group|pair|condition|phase|round"
GROUP = re.compile(rf"({_GROUP}|{_MAYBE}|session|block|model)(id|nr|no|number)?")
POOLING = re.compile(rf"({_GROUP})(id|nr|no|number)?")
BOOKKEEPING = re.compile(
    r"split|set|epoch|step|seed|run|generation|loss|reward|acc|accuracy|correct|notes?|comments?"
    r"|remarks?|date|time|timestamp|length|count|frequency|(receiver)?output|prediction|guess"
)


def names_a_message(cells: Sequence[object], named: Sequence[str] = ()) -> bool:
    """Return whether one of these cells is the name of a message's column."""
    names = [plain(cell) for cell in cells[:2048] if isinstance(cell, str)]
    if named:
        return plain(named[0]) in names
    return any(MESSAGE.fullmatch(name) or POSITION.fullmatch(name) for name in names)


@dataclass(frozen=True)
class Roles:
    """Which columns of a language's table hold what."""

    attributes: list[int]
    features: list[int]
    frequency: list[int]  # at most one
    message: list[int]
    per_position: bool


def is_bookkeeping(name: str) -> bool:
    """Return whether a column of this name says something about a row, and not about its object."""
    return any(pattern.fullmatch(plain(name)) for pattern in (BOOKKEEPING, INDEX, POOLING))


def odd_row(columns: Iterable[list[Any]]) -> int | None:
    """Find a row whose values no other has, while all others' recur: a header or a total."""
    alone = []
    for cells in columns:
        codes = np.array(numbered(map(folded, cells)))
        if len(codes) > 4:  # fewer rows show no pattern
            alone.append(np.flatnonzero(np.bincount(codes)[codes] == 1).tolist())
    alike = len(alone) > 1 and len(alone[0]) == 1 and alone.count(alone[0]) == len(alone)
    return alone[0][0] if alike else None


def stray_word(cells: list[Any]) -> str | None:
    """Find a word in a column of numbers, such as `n/a` or `#DIV/0!`."""
    values = set(map(folded, set(map(str, cells))))
    words = [value for value in values if numbers([value]) is None]
    return min(words) if 0 < 2 * len(words) < len(values) else None


def as_a_runs_file(table: Table) -> Table:
    """Add the options that a table implies, if a run on a user's objects wrote it."""
    header = ",".join(table.header)
    if not re.fullmatch(r"(.*,)?object,(name,)?(frequency,)?message(_1)?", header):
        return table
    attributes = table.header[: table.header.index("object")]
    objects = [str(cell) for cell in table.columns[len(attributes)]]
    counted = all(re.fullmatch("[0-9]{1,18}", cell) for cell in objects)
    if not counted or len(set(objects)) < len(objects) or any(map(POOLING.fullmatch, attributes)):
        return table
    implied = {
        "attributes": tuple(attributes) or ("none",),
        "one_hot": ("none",),
        "input_distance": "hamming",
        "message": (table.header[-1],),
        "separator": "none" if header.endswith("_1") else None,
    }
    return replace(table, defaults=table.defaults | implied, from_run=True)


def assign_roles(table: Table, options: ReadOptions, groups: list[int]) -> Roles:
    """Decide which columns hold what. `groups` has the number of each row's language."""
    header = table.header
    none = options.attributes == ("none",) and "none" not in header
    named = [] if none else [table.find(name, "--attributes") for name in options.attributes]
    features = [table.find(name, "--features") for name in options.features]
    message = [table.find(name, "--message") for name in options.message]
    message = message or detect_message(header, named + features)
    if shared := {*named, *features} & set(message):
        raise UserError(f"column {header[shared.pop()]!r} is both an attribute and the message")
    free = [i for i in range(len(header)) if i not in (*named, *features, *message)]
    frequency = [i for i in free if plain(header[i]) == "frequency"][:1]
    if options.frequency:
        frequency = [table.find(options.frequency, "--frequency")]
    elif frequency and numbers(table.columns[frequency[0]][:1]) is None:  # such as high or low
        frequency = []
    if not options.attributes and not features:
        picked = set(free) if options.by else {table.find(n, "--where") for n in options.where}
        named = _detect_attributes(table, [i for i in free if i not in frequency], groups, picked)
    lone_position = bool(POSITION.fullmatch(plain(header[message[0]]))) and not options.message
    return Roles(named, features, frequency, message, len(message) > 1 or lone_position)


def detect_message(header: list[str], taken: list[int]) -> list[int]:
    """Find the one column that is named like a message, or those named like its positions."""
    candidates: dict[str, list[tuple[int, int]]] = {}  # stem -> (position, column)
    for column, name in enumerate(map(plain, header)):
        if column in taken:
            continue
        if MESSAGE.fullmatch(name):
            candidates[f"whole {column}"] = [(0, column)]
        elif found := POSITION.fullmatch(name):
            candidates.setdefault(found[1], []).append((int(found[2]), column))
    if len(candidates) > 1:  # beside another message, p1 or s1 is a property or a shape
        candidates = {stem: each for stem, each in candidates.items() if stem not in ("p", "s")}
    if len(candidates) != 1:
        raise UserError(f"name the message's column with --message; there are {listed(header)}")
    positions, columns = zip(*sorted(*candidates.values()), strict=True)
    if positions[0] > 1 or positions != tuple(range(positions[0], positions[0] + len(columns))):
        names = listed(header[column] for column in columns)
        raise UserError(f"the positions {names} are not consecutive: list them with --message")
    return list(columns)


def _detect_attributes(
    table: Table, free: list[int], groups: list[int], picked: set[int]
) -> list[int]:
    """Choose the attributes among the `free` columns, or refuse if any is doubtful.

    Those that are `picked` may merely describe a whole language.
    """
    names, languages = [plain(name) for name in table.header], max(groups) + 1
    kinds = {i: len(set(zip(groups, map(str, table.columns[i]), strict=True))) for i in free}
    unique = {i for i in free if kinds[i] == len(groups)}
    index = {i for i in unique if INDEX.fullmatch(names[i])}
    labels = {i for i in free if i in picked and kinds[i] == languages}
    kept = [i for i in free if i not in index | labels and any(c != "" for c in table.columns[i])]
    numbered = any(ATTRIBUTE.fullmatch(names[i]) for i in kept)
    vectors = [i for i in kept if holds_vectors(table.columns[i])] if len(kept) > 1 else []

    def doubt(i: int) -> str | None:
        if ATTRIBUTE.fullmatch(names[i]):
            return "appears twice" if [names[j] for j in kept].count(names[i]) > 1 else None
        pools = POOLING.fullmatch(names[i]) and kinds[i] > languages
        if pools or BOOKKEEPING.fullmatch(names[i]) or INDEX.fullmatch(names[i]) or numbered:
            return "does not look like an attribute"
        if i in vectors and (INPUT.fullmatch(names[i]) or isinstance(table.columns[i][0], str)):
            return "holds vectors, which may be the whole input"
        if i in unique and len(kept) > 1 and len(groups) > 2 * languages:
            return "has another value in every row, like an index"
        return (
            "appears twice" if [table.header[j] for j in kept].count(table.header[i]) > 1 else None
        )

    titles = {
        i: repr(table.header[i]) if table.header[i] else f"{i + 1}, which has no header,"
        for i in kept
    }
    if doubts := [f"column {titles[i]} {why}" for i in kept if (why := doubt(i))]:
        raise UserError(
            f"{', and '.join(doubts[:4])}: name the attributes with --attributes, and what tells "
            f"several languages apart with --by; there are {listed(table.header)}"
        )
    return kept


def numbered(items: Iterable[Hashable]) -> list[int]:
    """Number the items from 0, in the order in which each first appears."""
    codes: dict[Hashable, int] = {}
    return [codes.setdefault(item, len(codes)) for item in items]


def check_attributes(table: Table, attributes: list[int], groups: list[int]) -> None:
    """Doubt columns that may be bookkeeping, and cells or rows that do not fit the others.

    Such a column is named like a participant, or adds nothing to a full grid of those before it.
    """
    doubtful, cells, grid = [], groups, max(groups) + 1
    for column in (i for i in attributes if not ATTRIBUTE.fullmatch(plain(table.header[i]))):
        values = numbered(map(str, table.columns[column]))
        before, cells = max(cells) + 1, numbered(zip(cells, values, strict=True))
        follows = max(cells) + 1 == before == grid
        if max(values) and (follows or GROUP.fullmatch(plain(table.header[column]))):
            doubtful.append(table.header[column])
        grid *= 1 if follows else max(values) + 1
    if doubtful:
        table.doubt(
            f"{listed(doubtful)} may be attributes or bookkeeping: name the attributes with "
            "--attributes, and what tells several languages apart with --by"
        )
    for column in attributes:
        if word := stray_word(table.columns[column]):
            name = table.header[column]
            table.doubt(f"{name!r} has {word!r} among numbers: mend it, or say --attributes")
    if (row := odd_row(table.columns[column] for column in attributes)) is not None:
        table.doubt(f"{table.place(row)} is unlike the other rows: remove it, or say --attributes")


def check_pooling(table: Table, language: Language, ignored: list[int], groups: list[int]) -> None:
    """Doubt a table in which an unused column may say whose an input's several messages are."""
    if not ignored or not language.inputs.shape[1]:
        return
    inputs = row_numbers(np.column_stack([groups, language.inputs]))
    if row_numbers(np.column_stack([inputs, language.messages])).max() == inputs.max():
        return
    doubtful = []
    for column in ignored:
        values = np.array(numbered(map(str, table.columns[column])))
        kinds = row_numbers(np.column_stack([inputs, values])).max() + 1
        once_each = kinds == len(inputs) and 3 * (values.max() + 1) <= len(inputs)
        if once_each or (kinds > inputs.max() + 1 and GROUP.fullmatch(plain(table.header[column]))):
            doubtful.append(table.header[column])
    if doubtful:
        table.doubt(
            f"rows that differ in {listed(doubtful)} may be of several languages: score each "
            "with --by, or pool them with --by none"
        )
