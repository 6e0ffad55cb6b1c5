"""Read `game.data`: a user's objects, as attributes, features or images.

The arrays enter a run's id, so for a file that is read correctly they must never change.
"""

import re
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.game import MAX_INPUTS, MAX_VALUES, SPLITS, GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Codes, Floats
from lewis_hydra.readers import cells
from lewis_hydra.readers.object_files import ObjectColumns, read_columns
from lewis_hydra.readers.repeats import check_repeats, first_rows, merge_repeats
from lewis_hydra.readers.table import listed, naming
from lewis_hydra.store.code import PACKAGE
from lewis_hydra.store.objects import Arrays, ObjectData, ObjectNames
from lewis_hydra.tables import plural

BUNDLED = {path.stem: path for path in (PACKAGE / "data").glob("*.npz")}
MAX_ATTRIBUTES = 62
MAX_IMAGE_VALUES = 200_000  # 3 x 256 x 256 fits
_BYTES_AT_ONCE = 2**24
_SPLIT_NAMES = {"training": "train", "testing": "test"}
_SPLIT_NAMES |= dict.fromkeys(("val", "valid", "dev"), "validation")


def read_objects(game: GameConfig) -> ObjectData:
    """Read the objects in the file `game.data`, as the game's other keys say."""
    path = BUNDLED.get(str(game.data)) or Path(str(game.data)).expanduser()
    with naming(f"game.data={game.data}"):
        return _objects(read_columns(path, game), game)


def _objects(columns: ObjectColumns, game: GameConfig) -> ObjectData:
    count = _count_rows(columns)
    codes, names = _number_attributes(columns, count, game.keep_case)
    arrays: Arrays = {"attributes": codes}
    features = columns.features
    if features is not None:
        arrays["features"] = as_images(features) if features.ndim > 2 else as_features(features)
    tests: list[str] = []
    if columns.split is not None:
        arrays["split"], tests = split_numbers(columns.split)
    first = first_rows(arrays.get("features", codes))
    check_repeats(arrays, first, columns.place)
    arrays, weights = merge_repeats(arrays, first, _weights(columns.frequency, count))
    rows = np.unique(first)

    notes = list(columns.notes)
    if len(rows) < count and columns.repeats_count:
        notes.append(f"repeated in {count:,} rows")
    if game.frequencies in ("uniform", "data") and columns.repeats_count and np.ptp(weights):
        arrays["frequencies"] = weights
        notes.append(f"frequencies from {'repeats' if columns.frequency is None else 'the file'}")
    elif game.frequencies == "data":
        raise UserError("game.frequencies=data, and its objects are equally frequent")
    elif columns.frequency is not None and game.frequencies != "uniform":
        notes.append("unused: the file's frequencies, since game.frequencies gives others")
    if columns.names is not None:
        called = [cells.scalar(name, "names") for name in columns.names]
        names = replace(names, objects=[called[row] for row in rows])
        if lost := [name for name, row in zip(called, first, strict=True) if name != called[row]]:
            notes.append(f"merged into earlier objects that are the same: {listed(lost)}")
    own = names if names != ObjectNames.numbering(arrays["attributes"]) else None
    return ObjectData(arrays | {"rows": rows}, tests, own, _account(arrays, names, notes))


def _count_rows(columns: ObjectColumns) -> int:
    given = {key: getattr(columns, key) for key in ("features", "names", "split", "frequency")}
    given["attributes"] = next(iter(columns.attributes.values()), None)
    lengths = {key: len(values) for key, values in given.items() if values is not None}
    if len({*lengths.values(), *map(len, columns.attributes.values())}) > 1:
        counts = ", ".join(f"{n} {key}" for key, n in lengths.items())
        raise UserError(f"its arrays differ in rows: {counts}")
    count = max(lengths.values(), default=0)
    if not 2 <= count <= MAX_INPUTS:
        raise UserError(f"it has {count:,} objects, and must have from 2 to {MAX_INPUTS:,}")
    if not columns.attributes and columns.features is None:
        raise UserError("no column is left to be an attribute or a feature")
    return count


def _number_attributes(
    columns: ObjectColumns, count: int, keep_case: bool | None
) -> tuple[Codes, ObjectNames]:
    """Return [rows, attributes] numbers, and the words for them."""
    if len(columns.attributes) > MAX_ATTRIBUTES:
        raise UserError(f"the limit is {MAX_ATTRIBUTES} attributes: try game.features=all")
    codes = np.zeros((count, len(columns.attributes)), dtype=np.int64)
    names = ObjectNames(list(columns.attributes), [])
    for i, column in enumerate(columns.attributes.values()):
        codes[:, i], values = cells.number_values(column, keep_case=bool(keep_case))
        if len(values) > MAX_VALUES:
            raise UserError(f"an attribute has more than {MAX_VALUES:,} values, which is the limit")
        names.values.append(values)
    if keep_case is None:
        _check_case(columns, codes, names)
    return codes, names


def _check_case(columns: ObjectColumns, codes: Codes, names: ObjectNames) -> None:
    """Refuse values that differ only in case, if they are letters or tell two rows apart."""
    for i, column in enumerate(columns.attributes.values()):
        if not isinstance(column, list) or len(set(column)) == len(names.values[i]):
            continue
        cased, _ = cells.number_values(column, keep_case=True)
        same_value = first_rows(codes[:, i])
        same_object = first_rows(codes) if columns.features is None else np.arange(len(codes))
        is_letter = np.array([len(str(value)) == 1 for value in column])
        other = np.where(is_letter, same_value, same_object)
        for row in np.flatnonzero(cased != cased[other])[:1]:
            raise UserError(
                f"{column[other[row]]!r} and {column[row]!r} ({columns.place(row)}) differ only in "
                "case: say game.keep_case=true if they are two values, or game.keep_case=false"
            )


def _weights(frequency: Any, count: int) -> Floats:
    weights = np.ones(count) if frequency is None else cells.numbers(list(frequency))
    if weights is None or weights.ndim != 1 or weights.min() <= 0:
        raise UserError("each object's `frequency` must be a number above 0")
    return weights


def as_features(features: NDArray[Any]) -> NDArray[Any]:
    """Check [objects, features], and return them in single precision if that loses nothing."""
    if features.ndim != 2 or not 1 <= features.shape[1] <= MAX_VALUES:
        shape = list(features.shape)
        raise UserError(f"features must be [objects, 1 to {MAX_VALUES:,} features], not {shape}")
    _check_numbers(features)
    return np.ascontiguousarray(features, np.float32 if np.can_cast(features, "f4") else float)


def as_images(images: NDArray[Any]) -> NDArray[Any]:
    """Check [objects, channels, height, width].

    Bytes stay bytes, so a mapped file is not copied.
    """
    shape = list(images.shape)
    if images.ndim != 4 or not images.size or shape[1] > 4 >= shape[3]:
        raise UserError(
            f"it must be [objects, features], or images [objects, channels, height, width], not "
            f"{shape}. array[:, None] adds a channel, and array.transpose(0, 3, 1, 2) moves it"
        )
    if prod(shape[1:]) > MAX_IMAGE_VALUES:
        raise UserError(f"an image of {shape[1:]} is over the limit of {MAX_IMAGE_VALUES:,} values")
    _check_numbers(images)
    kept = images.dtype in (np.uint8, np.float32, np.float64)
    return np.ascontiguousarray(images, None if kept else np.float32)


def _check_numbers(features: NDArray[Any]) -> None:
    if features.dtype.kind not in "biuf":
        raise UserError(f"features must be real numbers, not {features.dtype}")
    peak = 0.0
    rows = max(1, _BYTES_AT_ONCE // features[0].nbytes)
    for start in range(0, len(features) * (features.dtype.kind == "f"), rows):
        part = features[start : start + rows]
        peaks = np.abs(part).reshape(len(part), -1).max(axis=1)
        if not np.isfinite(peaks).all():
            raise UserError(f"features[{start + np.isfinite(peaks).argmin()}] has NaN or infinity")
        peak = max(peak, float(peaks.max()))
    if peak and not 1e-100 < peak < 1e100:  # their squares must exist
        raise UserError(f"the largest feature is {peak:g}, and must be from 1e-100 to 1e100")


def split_numbers(given: Any) -> tuple[NDArray[np.int8], list[str]]:
    """Return each row's place among SPLITS and the further test sets, and the names of those."""
    spellings, which = np.unique(np.asarray(given).astype(str), return_inverse=True)
    names = [re.sub(r"[\s-]+", "_", cells.folded(spelling)) for spelling in spellings]
    names = [_SPLIT_NAMES.get(name, name) for name in names]
    for name in names:
        # It becomes part of a column's name and of a file's.
        fits = re.fullmatch(r"(?!true$|false$|sender\d|metric_)[a-z][a-z0-9_]{0,31}", name)
        if not fits or which.ndim != 1:
            raise UserError(
                "`split` must say train, validation or test for each object, or name a further "
                f"test set in letters, digits and underscores, not {name!r}"
            )
    if "train" not in names:
        raise UserError("`split` leaves no object for training")
    if len(tests := sorted(set(names) - set(SPLITS))) > 32:
        raise UserError(f"`split` names {len(tests)} further test sets, and the limit is 32")
    return np.array([[*SPLITS, *tests].index(name) for name in names], np.int8)[which], tests


def _account(arrays: Arrays, names: ObjectNames, notes: list[str]) -> str:
    """Say how the file was read, for the plan."""
    parts = [plural(len(arrays["attributes"]), "object")]
    if names.objects:
        parts[0] += f", named {listed(names.objects[:2])} and so on"
    if names.attributes:
        sizes = (plural(len(values), "value") for values in names.values)
        parts.append("attributes " + ", ".join(map("{} ({})".format, names.attributes, sizes)))
    if (features := arrays.get("features")) is not None:
        shape = " x ".join(map(str, features.shape[1:]))
        parts.append(f"images of {shape}" if features.ndim > 2 else f"{shape} features")
    return "; ".join([*parts, *notes])
