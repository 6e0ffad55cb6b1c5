"""Build a user's own task, the class at `game.task`, and read its objects."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lewis_hydra.config.game import MAX_INPUTS, MAX_VALUES, GameConfig
from lewis_hydra.config.parts import Spec
from lewis_hydra.errors import UserError
from lewis_hydra.readers.objects import as_features, split_numbers
from lewis_hydra.readers.repeats import check_repeats, first_rows, merge_repeats
from lewis_hydra.store import Store
from lewis_hydra.store.objects import FOLDER, Arrays, ObjectData
from lewis_hydra.training.randomness import (
    generators_restored,
    own_random_numbers,
    seed_cpu_generators,
)
from lewis_hydra.user_code import imports, opened, sources
from lewis_hydra.user_code.deals import try_deal

_CPU = torch.device("cpu")


def import_seeded(spec: Spec, store: Store, device: torch.device = _CPU) -> None:
    """Import a user's class with generators of its own, which its file may draw from or seed."""
    with own_random_numbers(device, 0):
        sources.find(spec, store)


def make_rules(game: GameConfig, store: Store) -> tuple[Any, dict[str, int]]:
    """Build a user's task, and return it with the sizes that it took."""
    import_seeded(game.task, store)
    make = sources.load(game.task, store)
    sizes = sources.asked_for(make, {"i_att": game.i_att, "i_val": game.i_val})
    if len(sizes) == 2:
        replace(game, found=None).check_size()
    with generators_restored():
        seed_cpu_generators(game.split_seed)  # so that random inputs are always the same
        return make(**sizes), sizes


def pin_own_game(game: GameConfig, pinned: sources.Sources) -> dict[str, Any]:
    """Return the keys that a user's task settles.

    Its objects are copied into `pinned` along with its source, so that they enter the run's id.
    """
    own = pinned.draft()
    spec = own.pin(game.task, "game.task")
    code = {n: text for n, text in own.copies.pop(spec["_source_"]).items() if FOLDER not in n}
    if "_source_" in game.task:
        code |= opened.files_of_0_3_0(game, own.files)
    spec = spec | {"_source_": own.add_code(code)}
    imports.forget_modules()  # whose variables an earlier task may have changed
    with (
        own.in_temporary_store() as store,
        opened.as_planned(code),
        sources.user_errors("game.task", spec),
    ):
        rules, sizes = make_rules(replace(game, task=spec), store)
        data = _objects_of(rules, game.frequencies in ("uniform", "data"))
    del own.copies[spec["_source_"]]
    pinned.copies |= own.copies  # the files that its keywords name
    keys = {
        "task": spec | {"_source_": pinned.add_code(code | data.files())},
        "found": data.found(),
    }
    if "frequencies" in data.arrays:
        return sizes | keys | {"frequencies": "data"}
    return sizes | keys | ({"frequencies": "uniform"} if game.frequencies == "data" else {})


def _objects_of(rules: Any, repeats_count: bool) -> ObjectData:
    """Return the task's distinct rows as the store keeps them.

    Rows that agree in everything become one, unless a `deal` may tell them apart. Others that have
    one meaning stay apart, but share a number in `meanings`, so that they fall into the same split.
    """
    _check_members(rules)
    deals = hasattr(rules, "deal")
    arrays = _meanings_of(rules) if deals else _arrays_of(rules)
    rows = arrays["rows"]
    tests: list[str] = []
    if getattr(rules, "split", None) is not None:
        arrays["split"], tests = split_numbers(_for_each_row(rules, "split", "U", len(rows)))
    inputs = arrays.get("inputs", arrays.get("features", arrays["attributes"]))
    alike = first_rows(inputs, *([arrays["context"]] if "context" in arrays else []))
    check_repeats(arrays, alike, "row {}".format)
    first = rows if deals else first_rows(alike, arrays.get("targets", alike))
    if getattr(rules, "attributes", None) is not None:
        alike = first_rows(arrays["attributes"])
    if "split" not in arrays and (alike != first).any():
        arrays["meanings"] = np.unique(alike, return_inverse=True)[1]
    arrays, counts = merge_repeats(arrays, first, np.ones(len(first)))
    if repeats_count and np.ptp(counts):
        arrays["frequencies"] = counts
    return ObjectData(arrays, tests, deals=try_deal(rules, len(rows)) if deals else None)


def _check_members(rules: Any) -> None:
    needed = ("attributes",) if hasattr(rules, "deal") else ("inputs", "outputs")
    for name in (*needed, "cost", "right"):
        if getattr(rules, name, None) is None:
            raise UserError(f"it has no `{name}`")
    if getattr(rules, "splits", None) is not None:
        raise UserError("its `splits` would not be used: give `split` a name for each row")
    if isinstance(rules, torch.nn.Module) and any(p.requires_grad for p in rules.parameters()):
        raise UserError("it has parameters, which only agents may have")


def _meanings_of(rules: Any) -> Arrays:
    """Return the arrays of a task that deals, which has only its `attributes`."""
    attributes = _array(rules.attributes)
    fits = attributes.ndim in (1, 2) and attributes.size and 2 <= len(attributes) <= MAX_INPUTS
    if not fits or attributes.dtype.kind not in "biu":
        raise UserError(f"`attributes` must be whole numbers, [2 to {MAX_INPUTS:,} meanings, n]")
    attributes = _values(attributes.reshape(len(attributes), -1), "`attributes`")
    return {"rows": np.arange(len(attributes)), "attributes": attributes}


def _arrays_of(rules: Any) -> Arrays:
    """Return the task's members that have a row for each input."""
    inputs = _array(rules.inputs)
    if inputs.ndim != 2 or not 2 <= len(inputs) <= MAX_INPUTS or not inputs.shape[1]:
        shape = list(inputs.shape)
        raise UserError(f"`inputs` must be [2 to {MAX_INPUTS:,} rows, columns], not {shape}")
    whole = inputs.dtype.kind in "biu"
    inputs = _values(inputs, "whole `inputs`") if whole else as_features(inputs)
    arrays: Arrays = {"rows": np.arange(len(inputs))}
    if getattr(rules, "attributes", None) is not None:
        attributes = _for_each_row(rules, "attributes", "biu", len(inputs))
        arrays["attributes"] = _values(attributes.reshape(len(inputs), -1), "`attributes`")
        if not whole or not np.array_equal(inputs, arrays["attributes"]):
            arrays["inputs"] = inputs
    elif whole:
        arrays["attributes"] = inputs
    else:
        arrays["attributes"] = np.zeros((len(inputs), 0), np.int64)
        arrays["features"] = inputs
    if getattr(rules, "targets", None) is not None:
        arrays["targets"] = _for_each_row(rules, "targets", "biuf", len(inputs))
    if getattr(rules, "context", None) is not None:
        context = _for_each_row(rules, "context", "biuf", len(inputs))
        arrays["context"] = as_features(context).astype(np.float32)
    return arrays


def _for_each_row(rules: Any, name: str, kinds: str, rows: int) -> NDArray[Any]:
    """Return a member that has a row for each input, and one of NumPy's `kinds` of values."""
    array = _array(getattr(rules, name))
    if kinds == "U":
        array = array.astype(str)
    if array.shape[:1] != (rows,) or not array.size or array.dtype.kind not in kinds:
        what = {"U": "names", "biu": "whole numbers", "biuf": "numbers"}[kinds]
        raise UserError(f"`{name}` must be {what}, with a row for each of the inputs")
    return array


def _values(array: NDArray[Any], what: str) -> NDArray[np.int64]:
    if array.min() < 0 or array.max() >= MAX_VALUES:
        raise UserError(f"{what} are attribute values, from 0 to {MAX_VALUES - 1:,}")
    return array.astype(np.int64)


def _array(values: Any) -> NDArray[Any]:
    return np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values)
