"""Keep the objects of a data file, or of a user's task, in a copy under `code/`.

They are raw bytes beside a list of shapes, so that neither saving nor loading needs a copy.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.config.game import SPLITS, Deals, Found, GameConfig
from lewis_hydra.store import Store
from lewis_hydra.store.code import digest_of, load_files
from lewis_hydra.store.files import Content

Arrays = dict[str, NDArray[Any]]  # each [objects, ...]
ReadCopy = Callable[[str], Mapping[str, Content]]  # returns the files with this digest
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

    # `attributes` and `rows`, and perhaps `features`, `split` and `frequencies`. A task may add
    # `targets`, `context`, `meanings`, and `inputs` that Sender sees but metrics do not.
    arrays: Arrays
    tests: list[str] = field(default_factory=list)  # further test sets, numbered after SPLITS
    names: ObjectNames | None = None
    account: str = ""  # how the file was read, for the plan
    deals: Deals | None = None  # if a task deals its own rounds

    def files(self) -> dict[str, Any]:
        """Return the files of the copy whose digest enters a run's id."""
        arrays = {name: np.ascontiguousarray(array) for name, array in self.arrays.items()}
        files: dict[str, Any] = {n: a.reshape(-1).view(np.uint8).data for n, a in arrays.items()}
        shapes = {name: [array.dtype.str, array.shape] for name, array in arrays.items()}
        files["shapes.json"] = json.dumps(shapes).encode()
        if self.tests:
            files["tests.json"] = json.dumps(self.tests).encode()
        return {f"{FOLDER}/{name}": content for name, content in files.items()}

    def found(self) -> Found:
        """Return `game.found`, which is what planning needs to know of the objects."""
        arrays = self.arrays
        values = (arrays["attributes"].max(axis=0) + 1).tolist()
        found = Found(inputs=len(arrays["attributes"]), values=values, features=0, splits=None)
        if "split" in arrays:
            names = enumerate([*SPLITS, *self.tests])
            found["splits"] = {name: int((arrays["split"] == i).sum()) for i, name in names}
        if self.deals:
            found["deals"] = self.deals
        if "meanings" in arrays:
            found["meanings"] = int(arrays["meanings"].max()) + 1
        seen = arrays.get("features", arrays.get("inputs"))
        if "inputs" in arrays and arrays["inputs"].dtype.kind == "i":
            found["input_values"] = (arrays["inputs"].max(axis=0) + 1).tolist()
        elif seen is not None:
            found["features"] = seen[0].size
            if seen.ndim > 2:
                found["image"] = list(seen.shape[1:])
        return found


def load_names(game: GameConfig, store: Store) -> ObjectNames | None:
    return names_of(game, partial(load_files, store))


def load_arrays(game: GameConfig, store: Store) -> Arrays:
    """Load the objects' arrays from the store. They are writable, as PyTorch wants them."""
    arrays = arrays_of(game, partial(load_files, store))
    return {name: np.require(array, requirements="W") for name, array in arrays.items()}


def names_of(game: GameConfig, read: ReadCopy) -> ObjectNames | None:
    """Return the user's words for the objects, or None if they only have our numbers."""
    if not game.found or "names" not in game.found:
        return None
    return ObjectNames(**json.loads(bytes(read(digest_of(game.found["names"]))[_NAMES])))


def arrays_of(game: GameConfig, read: ReadCopy) -> Arrays:
    """Return the objects' arrays. Runs share the large ones, which stay mapped. A grid has none."""
    if not game.found:
        return {}
    files = read(digest_of(game.data) if game.data else game.task["_source_"])
    arrays = {}
    for name, (dtype, shape) in json.loads(bytes(files[f"{FOLDER}/shapes.json"])).items():
        arrays[name] = np.frombuffer(files[f"{FOLDER}/{name}"], dtype).reshape(shape)
    return arrays
