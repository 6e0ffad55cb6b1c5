"""Find the attributes, features and names in a file of objects."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.game import READING_KEYS, GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.readers import cells
from lewis_hydra.readers.columns import AttributeGuess, is_bookkeeping
from lewis_hydra.readers.formats import from_json, is_json
from lewis_hydra.readers.object_lines import egg_objects, filled_lines, word_vectors
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.readers.table import (
    Table,
    decode,
    find_rows,
    listed,
    parsing,
    plain,
    read_bytes,
    width,
    zip_members,
)

MAX_ARRAYS_GB = 8
_EGG_TRIALS = "the distinct objects of its trials, which are drawn afresh"
_AS_RECORDS = 'JSON must be a list with a record for each object, as in [{"colour": "red"}]'
_NAME_THE_COLUMNS = "name the columns to use with game.attributes=[a,b] or game.features=[x,y]"


@dataclass
class ObjectColumns:
    """What a file says about each of its rows, before repeated objects are merged."""

    attributes: dict[str, Any] = field(default_factory=dict)  # name -> [rows] values
    features: Any = None  # [rows, features] or [rows, channels, height, width]
    names: Any = None
    split: Any = None
    frequency: Any = None
    place: Callable[[int], str] = "row {}".format  # names a row for an error
    repeats_count: bool = True  # whether an object in two rows is twice as frequent
    notes: list[str] = field(default_factory=list)  # for the plan's account


def read_columns(path: Path, game: GameConfig) -> ObjectColumns:
    """Read a file of arrays, a table, EGG's lines or word vectors, as the game's keys say."""
    if path.suffix.lower() in (".npy", ".npz"):
        return _from_arrays(_load_arrays(path), game)
    data = read_bytes(path)
    text = "" if zip_members(data) else decode(data)
    if is_json(path, text):
        return _from_records(path, text, game)
    if all(getattr(game, key) is None for key in READING_KEYS):
        lines = filled_lines(text)
        if egg := egg_objects(lines):
            notes = [_EGG_TRIALS] if egg.from_trials else []
            if egg.labelled:
                notes.append("unused: the labels after the semicolons")
            attributes = _by_column("attributes", np.array(egg.objects))
            return ObjectColumns(attributes, repeats_count=not egg.from_trials, notes=notes)
        if vectors := word_vectors(list(lines.values())):
            return ObjectColumns(features=vectors.features, names=vectors.words)
    rows = find_rows(data, width)
    if rows is None:
        raise UserError("it has 0 objects")
    table = rows.table(header=game.header is not False)
    if game.header is None:
        _check_header(table)
    return _from_table(table, game)


def _from_records(path: Path, text: str, game: GameConfig) -> ObjectColumns:
    if game.header is not None:
        raise UserError("game.header is for tables, and JSON names its fields")
    if "{" not in text:
        raise UserError(_AS_RECORDS)
    try:
        table = from_json(path, text, ReadOptions())
    except UserError as error:  # its advice is for a language
        raise UserError(f"{str(error).partition(': give')[0]}. {_AS_RECORDS}") from None
    return _from_table(table, game)


def _named(value: object) -> list[str]:
    """Return the columns or arrays that the value of one of the game's keys names."""
    if value is None:
        return []
    return [*map(str, value)] if isinstance(value, list) else [str(value)]


def _roles_are_named(game: GameConfig) -> bool:
    return game.attributes is not None or game.features is not None


def _load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    with parsing("NumPy"):
        loaded = np.load(path, mmap_mode="r")
        single = isinstance(loaded, np.ndarray)
        size = loaded.nbytes if single else sum(f.file_size for f in loaded.zip.infolist())
        if size > MAX_ARRAYS_GB * 10**9:
            raise UserError(f"it holds {size / 1e9:.1f} GB, over the limit of {MAX_ARRAYS_GB}")
        arrays = {"features": loaded} if single else loaded
        return {name.lower(): array for name, array in arrays.items() if array.ndim}


def _from_arrays(arrays: dict[str, Any], game: GameConfig) -> ObjectColumns:
    if game.header is not None:
        raise UserError("game.header is for tables, and arrays have none")
    if "train_labels" in arrays and np.ndim(arrays.get("train", 0)) == 3:  # EGG's objects_game
        trials = [arrays[name] for name in ("train", "valid", "test") if name in arrays]
        objects = np.concatenate([array.reshape(-1, array.shape[-1]) for array in trials])
        attributes = _by_column("attributes", objects)
        return ObjectColumns(attributes, repeats_count=False, notes=[_EGG_TRIALS])
    named = _roles_are_named(game)
    if len(arrays) == 1 and not arrays.keys() & {"attributes", "labels"} and not named:
        arrays = {"features": arrays.popitem()[1]}

    def take(key: str, *usual: str) -> dict[str, Any]:
        """Return the arrays that a key names, or else the first that has one of the usual names."""
        asked = [name.lower() for name in _named(getattr(game, key)) if name != "all"]
        if absent := [name for name in asked if name not in arrays]:
            raise UserError(f"game.{key}: no array is called {absent[0]!r}, of {listed(arrays)}")
        return {name: arrays.pop(name) for name in asked or [n for n in usual if n in arrays][:1]}

    columns = ObjectColumns()
    for name, array in take("attributes", "attributes", "labels").items():
        columns.attributes |= _by_column(name, array)
    features = take("features", "features", "images").values()
    if len(features) > 1:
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
    if arrays and not named:
        raise UserError(
            f"nothing says what {listed(arrays)} is for. To keep objects out of training, add an "
            "array `split` that says train or test for each. To leave arrays unused, name the "
            "others with game.features or game.attributes"
        )
    if arrays:
        columns.notes.append(f"unused: {listed(arrays)}")
    return columns


def _by_column(name: str, array: NDArray[Any]) -> dict[str, Any]:
    """Split an array of attributes into named columns."""
    if array.ndim > 2 or not array.size:
        raise UserError(f"attributes must be [objects, attributes], not {list(array.shape)}")
    table = array.reshape(len(array), -1)
    if table.dtype.kind == "f":
        whole = (table % 1 == 0).all(axis=1)
        if not whole.all():
            raise UserError(f"{name}[{whole.argmin()}] has NaN or a fraction: are they features?")
    if name in ("attributes", "labels"):
        name = "a"
    elif array.ndim == 1:
        return {name: array}
    return {f"{name}{i}": column for i, column in enumerate(table.T, 1)}


def _check_header(table: Table) -> None:
    """Refuse a first row that may be an object: it has a number, or a value that recurs below."""
    for name, column in zip(table.header, table.columns, strict=True):
        values = {*map(cells.folded, set(map(str, column)))} - {""}
        word_list = len(table.header) == 1 and len(values) == len(column)
        titled = re.fullmatch(r"(name|word|object|concept|item|label)s?", plain(name))
        is_number = cells.numbers([name]) is not None
        if (word_list and not titled) or cells.folded(name) in values or is_number:
            raise UserError(
                f"its first row, {listed(table.header)}, may be an object or a header: say "
                "game.header=false if it is an object, or game.header=true"
            )


def _from_table(table: Table, game: GameConfig) -> ObjectColumns:
    header = table.header
    every_other = game.features == "all"
    attributes = table.find_all(_named(game.attributes), "game.attributes")
    features = table.find_all(_named(None if every_other else game.features), "game.features")
    names = table.find_all(_named(game.names), "game.names")
    taken = attributes + features + names
    if twice := [i for i in taken if taken.count(i) > 1]:
        raise UserError(f"column {header[twice[0]]!r} is named twice")
    free = [i for i, column in enumerate(table.columns) if i not in taken and width(column)]

    columns = ObjectColumns(place=table.place)
    for i in list(free):
        if plain(header[i]) in ("split", "splits") and columns.split is None:
            columns.split = table.filled(i)
            free.remove(i)
        if plain(header[i]) in ("frequency", "frequencies") and columns.frequency is None:
            columns.frequency = cells.read_frequencies(table, i)
            free.remove(i)
    guess = AttributeGuess(table, free, [0] * len(table.numbers))
    if every_other:
        features = guess.columns
    elif not _roles_are_named(game):
        attributes, features = _attributes_or_features(table, guess)

    for i in attributes:
        name = f"a{i + 1}" if game.header is False else header[i] or f"a{i + 1}"
        if name in columns.attributes:
            name += f"_{i + 1}"
        if cells.holds_vectors(table.filled(i)):
            columns.attributes |= {f"{name}_{n}": c for n, c in cells.unpack(table, [i])}
        else:
            columns.attributes[name] = cells.scalars(table.columns[i], table)
    if features:
        columns.features = cells.read_numbers(table, cells.unpack(table, features, advice="")).T
        columns.notes.append(f"the features are {listed(header[i] for i in features)}")
    if names:
        columns.names = cells.scalars(table.filled(names[0]), table)
    if unused := [header[i] for i in free if i not in attributes + features]:
        columns.notes.append(f"unused: {listed(unused)}")
    return columns


def _attributes_or_features(table: Table, guess: AttributeGuess) -> tuple[list[int], list[int]]:
    """Take the guessed columns as attributes, or as features if all have fractions."""
    fractions = [i for i in guess.columns if _has_fractions(table, i)]
    advice = _NAME_THE_COLUMNS
    if any(is_bookkeeping(table.header[i]) for i in guess.columns):
        advice += ". Frequencies go in a column `frequency`, and the split in `split`"
    elif fractions == guess.columns:
        return [], fractions
    if names := [i for i in guess.columns if i not in fractions and guess.is_like_names(i)]:
        advice = f"say {shlex.quote(f'game.names={table.header[names[0]]}')}, or {advice}"
    guess.check(advice, [i for i in fractions if not is_bookkeeping(table.header[i])])
    if fractions:
        name = table.header[fractions[0]]
        raise UserError(f"column {name!r} has fractions, and others have none: {advice}")
    return guess.columns, []


def _has_fractions(table: Table, column: int) -> bool:
    values = table.columns[column]
    if cells.holds_vectors(values):
        values = [each for _, each in cells.unpack(table, [column])]
    array = cells.numbers(values)
    if array is None:  # a few bad cells among numbers will be named when they are read
        sample = values[:50]
        good = [cell for cell in sample if cells.numbers([cell]) is not None]
        array = cells.numbers(good) if 2 * len(good) > len(sample) else None
    return array is not None and bool((array % 1).any())
