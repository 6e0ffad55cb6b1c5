"""Keep the objects of a data file, or of a user's task, in a copy under `code/`.

They are raw bytes beside a list of shapes, so that neither saving nor loading needs a copy.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.schema import SPLITS, GameConfig
from lewis_hydra.store import Store
from lewis_hydra.store.code import load_files

Arrays = dict[str, NDArray[Any]]  # each [objects, ...]
FOLDER = "objects.arrays"  # no module can have this name
_NAMES = "names.json"


@dataclass(frozen=True)
class ObjectNames:
    """The user's own words for attributes, values and objects.

    They change nothing that is computed, so they are a copy of their own, outside a run's id.
    """

    attributes: list[str]
    values: list[list[str]]  # for each attribute, by a value's number
    objects: list[str] | None = None

    @classmethod
    def numbering(cls, attributes: NDArray[np.int64]) -> "ObjectNames":
        """Make the names a1, a2, ... and 0, 1, ... for [objects, attributes] without words."""
        values = [[*map(str, range(column.max() + 1))] for column in attributes.T]
        return cls([f"a{i}" for i in range(1, len(values) + 1)], values)

    def take(self, items: NDArray[np.int64]) -> "ObjectNames":
        return replace(self, objects=self.objects and [self.objects[item] for item in items])

    def describe(self, item: int, codes: NDArray[np.int64]) -> str:
        if self.objects:
            return self.objects[item]
        words = (values[code] for values, code in zip(self.values, codes, strict=True))
        return ", ".join(map("{}={}".format, self.attributes, words)) or f"object {item}"

    def files(self) -> dict[str, bytes]:
        return {_NAMES: json.dumps(asdict(self)).encode()}


@dataclass(frozen=True)
class ObjectData:
    """The objects that were read from `game.data`, or that a user's task listed."""

    arrays: Arrays  # attributes, rows, and perhaps features, split and frequencies
    tests: list[str] = field(default_factory=list)  # further test sets, numbered after SPLITS
    names: ObjectNames | None = None
    account: str = ""  # how the file was read, for the plan

    def files(self) -> dict[str, Any]:
        """Return the files of the copy whose digest enters a run's id."""
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        files: dict[str, Any] = {n: a.reshape(-1).view(np.uint8).data for n, a in arrays.items()}
        shapes = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
        files["shapes.json"] = json.dumps(shapes).encode()
        if self.tests:
            files["tests.json"] = json.dumps(self.tests).encode()
        return {f"{FOLDER}/{name}": content for name, content in files.items()}

    def found(self) -> dict[str, Any]:
        """Return `game.found`, which is what planning needs to know of the objects."""
        arrays, splits = self.arrays, None
        if "split" in arrays:
            names = enumerate([*SPLITS, *self.tests])
            splits = {name: int((arrays["split"] == i).sum()) for i, name in names}
        shape = list(arrays["features"].shape[1:]) if "features" in arrays else [0]
        found = {
            "inputs": len(arrays["attributes"]),
            "values": (arrays["attributes"].max(axis=0) + 1).tolist(),
            "features": prod(shape),
            "splits": splits,
        }
        return found | ({"image": shape} if len(shape) > 1 else {})


def load_names(game: GameConfig, store: Store) -> ObjectNames | None:
    """Load the user's words for the objects, or return None if they only have our numbers."""
    if not (digest := (game.found or {}).get("names", "").rpartition("@")[2]):
        return None
    return ObjectNames(**json.loads(bytes(load_files(store, digest)[_NAMES])))


def load_arrays(game: GameConfig, store: Store) -> Arrays:
    """Map the objects' arrays into memory, which runs share. A grid of attributes has none."""
    if not game.found:
        return {}
    digest = game.data.rpartition("@")[2] if game.data else game.task["_source_"]
    shapes = json.loads(bytes(load_files(store, digest)[f"{FOLDER}/shapes.json"]))
    folder = store.code / digest / FOLDER
    return {
        name: np.memmap(folder / name, dtype, "c", shape=tuple(shape)).view(np.ndarray)
        if all(shape)
        else np.empty(shape, dtype)
        for name, (dtype, shape) in shapes.items()
    }
