"""Find the attributes, features and names in a file of objects.

The file holds arrays, a table, EGG's lines or word vectors.
"""

import io
import re
import shlex
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.schema import READING_KEYS, GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.readers import cells
from lewis_hydra.readers.columns import INDEX, is_bookkeeping, odd_row, stray_word
from lewis_hydra.readers.table import (
    Table,
    decode,
    find_rows,
    listed,
    parsing,
    plain,
    width,
    zip_members,
)

MAX_ARRAYS_GB = 8
_OBJECT = r"\d{1,9}(?:[\s,;]+\d{1,9})*"
_EGG_LINE = re.compile(rf"{_OBJECT}(?:\s+\.\s+{_OBJECT})*")
_WORD_VECTOR = re.compile(r"\S+(?: +-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?){2,}")
_EGG_TRIALS = "the distinct objects of its trials, which are drawn afresh"


@dataclass
class ObjectColumns:
    """What a file says about each of its rows, before repeated objects are merged."""

    attributes: dict[str, Any] = field(default_factory=dict)  # name -> [rows] values
    features: Any = None  # [rows, features] or [rows, channels, height, width]
    names: Any = None
    split: Any = None
    frequency: Any = None
    repeats_count: bool = True  # whether an object in two rows is twice as frequent
    notes: list[str] = field(default_factory=list)  # for the plan's account


def read_arrays(path: Path, game: GameConfig) -> ObjectColumns:
    """Read the objects of an .npy or .npz file."""
    with parsing("NumPy"):
        loaded = np.load(path, mmap_mode="r")
        single = isinstance(loaded, np.ndarray)
        size = loaded.nbytes if single else sum(f.file_size for f in loaded.zip.infolist())
        if size > MAX_ARRAYS_GB * 10**9:
            raise UserError(f"it holds {size / 1e9:.1f} GB, over the limit of {MAX_ARRAYS_GB}")
        arrays = {"features": loaded} if single else {k.lower(): v for k, v in loaded.items()}
    if game.header is not None:
        raise UserError("game.header is for tables, and arrays have none")
    arrays = {name: array for name, array in arrays.items() if array.ndim}
    if "train_labels" in arrays and getattr(arrays.get("train"), "ndim", 0) == 3:  # objects_game
        trials = [arrays[name] for name in ("train", "valid", "test") if name in arrays]
        objects = np.concatenate([array.reshape(-1, array.shape[-1]) for array in trials])
        return ObjectColumns(
            _by_column("attributes", objects), repeats_count=False, notes=[_EGG_TRIALS]
        )
    if len(arrays) == 1 and not arrays.keys() & {"attributes", "labels"} and not _chosen(game):
        arrays = {"features": next(iter(arrays.values()))}

    def take(key: str, *usual: str) -> dict[str, Any]:
        """Return the arrays that a key names, or else the first that has one of the usual names."""
        asked = [name.lower() for name in _asked(game, key) if name != "all"]
        if absent := [name for name in asked if name not in arrays]:
            raise UserError(f"game.{key}: no array is called {absent[0]!r}, of {listed(arrays)}")
        return {name: arrays.pop(name) for name in asked or [n for n in usual if n in arrays][:1]}

    columns = ObjectColumns()
    for name, array in take("attributes", "attributes", "labels").items():
        columns.attributes |= _by_column(name, array)
    if len(features := list(take("features", "features", "images").values())) > 1:
        raise UserError("game.features takes one array: join them with numpy.column_stack")
    columns.features = next(iter(features), None)
    columns.names = next(iter(take("names", "names").values()), None)
    columns.split = arrays.pop("split", arrays.pop("splits", None))
    columns.frequency = arrays.pop("frequency", arrays.pop("frequencies", None))
    if not columns.attributes and not features:
        raise UserError(
            f"it needs an array `features` or `attributes`, and has {', '.join(arrays)}: "
            "name yours with game.features or game.attributes"
        )
    if arrays and not _chosen(game):
        raise UserError(
            f"nothing says what {listed(arrays)} is for. To keep objects out of training, add an "
            "array `split` that says train or test for each. To leave arrays unused, name the "
            "others with game.features or game.attributes"
        )
    if arrays:
        columns.notes.append(f"unused: {listed(arrays)}")
    return columns


def _by_column(name: str, array: NDArray[Any]) -> dict[str, Any]:
    if array.ndim > 2 or not array.size:
        raise UserError(f"attributes must be [objects, attributes], not {list(array.shape)}")
    table = array.reshape(len(array), -1)
    if table.dtype.kind == "f" and not (whole := (table % 1 == 0).all(axis=1)).all():
        raise UserError(f"{name}[{whole.argmin()}] has NaN or a fraction: are they features?")
    stem = "a" if name in ("attributes", "labels") else name
    if stem == name and array.ndim == 1:
        return {name: array}
    return {f"{stem}{i}": column for i, column in enumerate(table.T, 1)}


def _asked(game: GameConfig, key: str) -> list[str]:
    """Return the columns that one of the game's keys names."""
    given = getattr(game, key)
    return [] if given is None else [*map(str, given if isinstance(given, list) else [given])]


def _chosen(game: GameConfig) -> bool:
    return game.attributes is not None or game.features is not None


def read_text(data: bytes, game: GameConfig) -> ObjectColumns:
    """Read the objects of a table, of EGG's lines or of word vectors."""
    if not zip_members(data) and all(getattr(game, key) is None for key in READING_KEYS):
        lines = enumerate(io.StringIO(decode(data), newline=None), 1)
        filled = {number: text for number, line in lines if (text := line.strip(" \t\n,;"))}
        if columns := _egg_lines(filled) or _word_vectors(list(filled.values())):
            return columns
    if (rows := find_rows(data, width)) is None:
        raise UserError("it has 0 objects")
    table = rows.table(header=game.header is not False)
    if game.header is None:
        _check_header(table)
    return _from_table(table, game)


def _egg_lines(lines: dict[int, str]) -> ObjectColumns | None:
    """Read EGG's text, or return None for another format.

    A line is an object, perhaps with `;label`, or a trial: objects and an index, between dots.
    """
    lines = {number: text for number, text in lines.items() if not text.startswith("#")}
    body = list(dropwhile(lambda line: not _EGG_LINE.fullmatch(line[1]), lines.items()))
    if not body or not all(_EGG_LINE.fullmatch(text) for _, text in body):
        return None
    labelled = all(re.fullmatch(r"\d+( +\d+)+ *; *\d+", text) for _, text in body)
    spaced = all(" " in text and not re.search("[,;\t]", text) for _, text in body)
    above = list(lines.values())[: -len(body)]
    # Above rows with a separator, a line of words is a header, and so is a word for each value.
    if above and (not (spaced or labelled) or len(above[-1].split()) == len(body[0][1].split())):
        return None
    first = re.findall(r"\d+", body[0][1])
    if not (spaced or labelled) and len(first) > 1 and first == [*map(str, range(len(first)))]:
        return None  # perhaps the header that pandas writes
    objects: list[list[int]] = []
    for number, text in body:
        for part in text.split(";")[:1] if labelled else text.split(".")[:-1] or [text]:
            objects.append([int(value) for value in re.findall(r"\d+", part)])
            if len(objects[-1]) != len(objects[0]):
                counts = f"{len(objects[-1])} values, where the first has {len(objects[0])}"
                raise UserError(f"line {number} has an object of {counts}")
    trials = "." in body[0][1]
    notes = [_EGG_TRIALS] * trials + ["unused: the labels after the semicolons"] * labelled
    attributes = _by_column("attributes", np.array(objects))
    return ObjectColumns(attributes, repeats_count=not trials, notes=notes)


def _word_vectors(lines: list[str]) -> ObjectColumns | None:
    """Read GloVe's or fastText's lines of a word and its numbers, or return None for others."""
    body = list(dropwhile(lambda text: not _WORD_VECTOR.fullmatch(text), lines))
    if not body or "." not in body[0] or not all(map(_WORD_VECTOR.fullmatch, body)):
        return None
    words, vectors = zip(*(text.split(maxsplit=1) for text in body), strict=True)
    rows = [vector.split() for vector in vectors]
    if len(set(map(len, rows))) > 1:
        return None
    if cells.numbers(list(words)) is not None:  # they are a feature too
        return ObjectColumns(features=np.array([text.split() for text in body], dtype=float))
    distinct = len(set(words)) == len(words)
    return ObjectColumns(features=np.array(rows, dtype=float), names=words) if distinct else None


def _check_header(table: Table) -> None:
    """Refuse a first row that may be an object: it has a number, or a value that recurs below."""
    for name, column in zip(table.header, table.columns, strict=True):
        values = {*map(cells.folded, set(map(str, column)))} - {""}
        lone = len(table.header) == 1 and len(values) == len(column)
        lone = lone and not re.fullmatch(r"(name|word|object|concept|item|label)s?", plain(name))
        if lone or cells.folded(name) in values or cells.numbers([name]) is not None:
            raise UserError(
                f"its first row, {listed(table.header)}, may be an object or a header: say "
                "game.header=false if it is an object, or game.header=true"
            )


def _from_table(table: Table, game: GameConfig) -> ObjectColumns:
    free = {i: plain(name) for i, name in enumerate(table.header) if width(table.columns[i])}

    def take(key: str) -> list[int]:
        asked = [] if (key, game.features) == ("features", "all") else _asked(game, key)
        found = [table.find(name, f"game.{key}") for name in asked]
        if twice := [i for i in found if free.pop(i, None) is None and width(table.columns[i])]:
            raise UserError(f"game.{key}: column {table.header[twice[0]]!r} is named twice")
        return found

    def called(*names: str) -> list[int]:
        found = [i for i, name in free.items() if name in names][:1]
        return [i for i in found if free.pop(i)]

    attributes, features, names = take("attributes"), take("features"), take("names")
    split, frequency = called("split", "splits"), called("frequency", "frequencies")
    rest = [i for i in free if not _is_index(table, i)]
    if game.features == "all":
        features = rest
    elif not _chosen(game):
        attributes, features = _guess_roles(table, rest)
    columns = ObjectColumns()
    for i in attributes:
        name = f"a{i + 1}" if game.header is False else table.header[i] or f"a{i + 1}"
        if cells.holds_vectors(filled := table.filled(i)):
            columns.attributes |= {f"{name}_{n}": c for n, c in cells.unpack(table, [i])}
        else:
            name += f"_{i + 1}" * (name in columns.attributes)
            columns.attributes[name] = cells.scalars(filled, table)
    if features:
        for i in features:
            table.filled(i)
        columns.features = cells.read_numbers(table, cells.unpack(table, features)).T
        columns.notes.append(f"the features are {listed(table.header[i] for i in features)}")
    columns.names = cells.scalars(table.filled(names[0]), table) if names else None
    columns.split = table.filled(split[0]) if split else None
    columns.frequency = cells.read_frequencies(table, frequency[0]) if frequency else None
    if unused := [table.header[i] for i in free if i not in {*attributes, *features}]:
        columns.notes.append(f"unused: {listed(unused)}")
    return columns


def _is_index(table: Table, column: int) -> bool:
    values = table.columns[column]
    unique = len(set(map(str, values))) == len(values) and len(table.header) > 1
    return unique and bool(INDEX.fullmatch(plain(table.header[column])))


def _guess_roles(table: Table, columns: list[int]) -> tuple[list[int], list[int]]:
    """Take the columns as attributes, or as features if all have fractions. Refuse any doubt."""
    say = "name the columns to use with game.attributes=[a,b] or game.features=[x,y]"
    for name in (table.header[i] for i in columns):
        if is_bookkeeping(name):
            raise UserError(
                f"column {name!r} does not look like an attribute: {say}. The objects' "
                "frequencies go in a column `frequency`, and their split in `split`"
            )
    texts = {i: cells.scalars(table.filled(i), table) for i in columns}
    fractions = [i for i in columns if _has_fractions(table, i)]
    if fractions == columns:
        return [], columns
    objects = len(set(zip(*texts.values(), strict=True)))
    for i, values in texts.items():
        name, kinds = table.header[i], set(map(cells.folded, set(values)))
        if len(columns) > 1 and i not in fractions and len(kinds) > max(2, 0.8 * objects):
            raise UserError(
                f"column {name!r} differs in nearly every row, so it may name the objects: say "
                f"{shlex.quote(f'game.names={name}')}, or {say}"
            )
        if word := stray_word(values):
            raise UserError(f"column {name!r} has {word!r} among numbers: mend it, or {say}")
    if fractions:
        name = table.header[fractions[0]]
        raise UserError(f"column {name!r} has fractions, and others have none: {say}")
    if (row := odd_row(texts.values())) is not None:
        raise UserError(f"{table.place(row)} is unlike the other rows: remove it, or {say}")
    return columns, []


def _has_fractions(table: Table, column: int) -> bool:
    vectors = cells.holds_vectors(values := table.columns[column])
    array = cells.numbers([c for _, c in cells.unpack(table, [column])] if vectors else values)
    return array is not None and bool((array % 1).any())
