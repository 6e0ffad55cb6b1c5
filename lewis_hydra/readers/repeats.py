"""Find the objects that stand in several rows, whether a file or a user's task lists them.

A repeat that went unnoticed could be its own distractor, or a test object that training has seen.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Codes, Floats, row_numbers
from lewis_hydra.store.objects import Arrays


def fingerprints(rows: Iterable[NDArray[Any]]) -> Iterator[bytes]:
    """Yield a short key for each row's values."""
    for row in rows:
        yield hashlib.sha1(np.ravel(row + 0).data).digest()  # -0.0 + 0 is 0.0


def first_rows(*arrays: NDArray[Any]) -> Codes:
    """Return, for each row, the first row that equals it in all these arrays."""
    columns = []
    for array in arrays:
        flat = array.reshape(len(array), -1)
        if flat.shape[1] > 64:  # sorting would be slow, and would copy mapped images
            numbers: dict[bytes, int] = {}
            flat = np.array([[numbers.setdefault(key, len(numbers))] for key in fingerprints(flat)])
        columns.append(row_numbers(flat))
    _, first, kinds = np.unique(
        row_numbers(np.column_stack(columns)), return_index=True, return_inverse=True
    )
    return np.asarray(first[kinds])


def check_repeats(arrays: Arrays, first: Codes, place: Callable[[int], str]) -> None:
    """Refuse rows that look the same to the agents, but differ in their split or attributes."""
    for name in ("split", "attributes"):
        if name not in arrays:
            continue
        differs = (arrays[name] != arrays[name][first]).reshape(len(first), -1).any(axis=1)
        if rows := np.flatnonzero(differs).tolist():
            pairs = "; ".join(f"{place(first[row])} and {place(row)}" for row in rows[:3])
            more = f"; and {len(rows) - 3:,} more" if len(rows) > 3 else ""
            raise UserError(
                f"rows of the same object differ in their {name} ({pairs}{more}): "
                "keep one of each, or make them agree"
            )


def merge_repeats(arrays: Arrays, first: Codes, weights: Floats) -> tuple[Arrays, Floats]:
    """Keep each object's `first` row, and return those with each one's summed weight."""
    rows = np.unique(first)
    if len(rows) < 2:
        raise UserError("all its objects are the same")
    if len(rows) < len(first):
        arrays = {name: array[rows] for name, array in arrays.items()}
    return arrays, np.asarray(np.bincount(first, weights)[rows], dtype=float)
