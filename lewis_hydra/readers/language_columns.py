"""Find the message among a language's columns, and notice a table that holds several languages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import ROUND, Codes, Language, row_numbers
from lewis_hydra.readers.cells import numbers
from lewis_hydra.readers.columns import ATTRIBUTE, POOLING, AttributeGuess, numbered
from lewis_hydra.readers.options import ReadOptions, hint
from lewis_hydra.readers.table import Table, listed, plain

_MESSAGE = re.compile(r"(message|msg|utterance|signal|word|sentence)s?")
_POSITION = re.compile(r"(m|msg|messages?|s|sym|symbols?|p|pos|position|tok|tokens?)(\d+)")
# Names that may tell languages apart. Beyond those of POOLING, they can be attributes too.
_GROUP = re.compile(
    rf"{POOLING.pattern}|(gen|lang|language|subject|speaker|sender|agent|team|group|pair|condition"
    r"|phase|round|session|block|model)(id|nr|no|number)?"
)
# In a run's language, 0 is an ordinary symbol and an empty cell is a message.
AS_A_RUN_WRITES = {"end": "none", "allow_empty": True, "one_hot": ("none",)}
_RUNS_COLUMNS = (
    "object",
    "name",
    "frequency",
    ROUND,
    "message",
    "message_1",
)  # after the attributes
_ADVICE = "name the attributes with --attributes, and what tells several languages apart with --by"


@dataclass(frozen=True)
class Roles:
    """Which columns of a language's table hold what."""

    attributes: list[int]
    features: list[int]
    frequency: list[int]  # at most one
    message: list[int]
    per_position: bool


def names_a_message(cells: Sequence[object], named: Sequence[str] = ()) -> bool:
    """Return whether one of these cells is the name of a message's column."""
    names = [plain(cell) for cell in cells[:2048] if isinstance(cell, str)]
    if named:
        return plain(named[0]) in names
    return any(_MESSAGE.fullmatch(name) or _POSITION.fullmatch(name) for name in names)


def as_a_runs_file(table: Table) -> Table:
    """Add the options that a table implies, if it is a run's `language()` or language file."""
    attributes = list(takewhile(lambda name: name not in _RUNS_COLUMNS, table.header))
    others = ",".join(table.header[len(attributes) :])
    objects = _objects(table.columns[len(attributes)]) if others.startswith("object,") else None
    has_rounds = ROUND in table.header
    # One run has no two rows of one object, or else of one round.
    ids = table.columns[table.header.index(ROUND)] if has_rounds else objects
    if ids is None or len(set(ids)) < len(ids):
        objects = None
    others = re.sub(rf"{ROUND},(\w+,)*?(?=message(_1)?\b)", "", others, count=1)
    implied: dict[str, object] = {
        "attributes": tuple(attributes) or ("none",),
        "one_hot": ("none",),
        "input_distance": "hamming",
    }
    if re.match(
        r"(object,)?(name,)?(frequency,)?message,(message_\w+,)*split,guess,correct", others
    ):
        implied |= AS_A_RUN_WRITES | {
            "message": ("message",),
            "separator": "space",
            "keep_case": True,
        }
    elif (
        re.fullmatch(r"(object,)?(name,)?(frequency,)?message(_1)?", others)
        and (objects is not None or has_rounds)
        and not any(map(POOLING.fullmatch, attributes))
    ):
        implied["message"] = (table.header[-1],)
        implied["separator"] = "none" if others.endswith("_1") else table.defaults.get("separator")
    else:
        return table
    return replace(table, defaults=table.defaults | implied, objects=objects)


def _objects(cells: list[object]) -> Codes | None:
    """Read a run's column `object`, or return None unless it has only whole numbers."""
    texts = [str(cell) for cell in cells]
    if not all(re.fullmatch("[0-9]{1,18}", text) for text in texts):
        return None
    return np.array(texts, np.int64)


def rounds_column(table: Table) -> str | None:
    """Return the name of the column that numbers the rows, if they are a run's rounds."""
    return next((name for name in table.header if plain(name) == plain(ROUND)), None)


def inputs_of_rounds(table: Table, language: Language) -> Codes | None:
    """Number the input that each row was dealt for, if the table lists a run's rounds."""
    if not rounds_column(table):
        return None
    columns = list(language.inputs.T)
    for name, cells in zip(table.header, table.columns, strict=True):
        if re.fullmatch(r"object|a\d+", plain(name)):  # these tell inputs apart, even if not scored
            columns.append(numbered(map(str, cells)))
    return row_numbers(np.column_stack(columns)) if columns else None


def assign_roles(table: Table, options: ReadOptions, groups: list[int]) -> Roles:
    """Decide which columns hold what. `groups` has the number of each row's language."""
    header = table.header
    attributes = table.find_all(options.attributes, "--attributes")
    features = table.find_all(options.features, "--features")
    inputs = attributes + features
    message = table.find_all(options.message, "--message") or detect_message(header, inputs)
    if shared := set(inputs) & set(message):
        raise UserError(f"column {header[shared.pop()]!r} is both an attribute and the message")
    free = [i for i in range(len(header)) if i not in inputs + message]
    frequency = [i for i in free if plain(header[i]) == "frequency"][:1]
    if options.frequency:
        frequency = [table.find(options.frequency, "--frequency")]
    elif frequency and numbers(table.columns[frequency[0]][:1]) is None:  # such as high or low
        frequency = []
    if not options.attributes and not features:
        picked = free if options.by else table.find_all(options.where, "--where")
        guess = AttributeGuess(table, [i for i in free if i not in frequency], groups, picked)
        guess.check(f"{_ADVICE}; there are {listed(header)}")
        attributes = guess.columns
        _check_for_groups(table, attributes, groups)
    lone_position = bool(_POSITION.fullmatch(plain(header[message[0]]))) and not options.message
    return Roles(attributes, features, frequency, message, len(message) > 1 or lone_position)


def detect_message(header: list[str], taken: list[int]) -> list[int]:
    """Find the one column that is named like a message, or those named like its positions."""
    candidates: dict[str, list[tuple[int, int]]] = {}  # stem -> (position, column)
    for column, name in enumerate(map(plain, header)):
        if column in taken:
            continue
        if _MESSAGE.fullmatch(name):
            candidates[f"whole {column}"] = [(0, column)]
        elif found := _POSITION.fullmatch(name):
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


def _check_for_groups(table: Table, attributes: list[int], groups: list[int]) -> None:
    """Refuse a column that is named like a speaker, or follows from a full grid of earlier ones."""
    suspects = []
    cells = groups  # each row's cell in the grid of the columns so far
    grid_size = max(groups) + 1
    for column in attributes:
        name = plain(table.header[column])
        if ATTRIBUTE.fullmatch(name):
            continue
        values = numbered(map(str, table.columns[column]))
        filled_before = max(cells) + 1
        cells = numbered(zip(cells, values, strict=True))
        follows = max(cells) + 1 == filled_before == grid_size
        if max(values) and (follows or _GROUP.fullmatch(name)):
            suspects.append(table.header[column])
        if not follows:
            grid_size *= max(values) + 1
    if suspects:
        raise UserError(f"{listed(suspects)} may be attributes or bookkeeping: {_ADVICE}")


def check_pooling(
    table: Table, language: Language, ignored: list[int], groups: list[int], by: list[str]
) -> None:
    """Refuse a table in which an unused column may say whose an input's several messages are."""
    if not ignored or not language.inputs.shape[1]:
        return
    inputs = row_numbers(np.column_stack([groups, language.inputs]))
    if row_numbers(np.column_stack([inputs, language.messages])).max() == inputs.max():
        return
    suspects = []
    for column in ignored:
        name = table.header[column]
        values = np.array(numbered(map(str, table.columns[column])))
        n_pairs = row_numbers(np.column_stack([inputs, values])).max() + 1
        once_each = n_pairs == len(inputs) and 3 * (values.max() + 1) <= len(inputs)
        if once_each or (n_pairs > inputs.max() + 1 and _GROUP.fullmatch(plain(name))):
            suspects.append(name)
    if suspects:
        raise UserError(
            f"rows that differ in {listed(suspects)} may be of several languages: score each "
            f"with {hint('--by', ','.join([*by, *suspects]))}, or pool them with "
            + hint("--by", ",".join([*by, "none"]))
        )
