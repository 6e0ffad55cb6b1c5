"""Build a user's own task, the class at `game.task`, and read its objects."""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lewis_hydra.config.game import MAX_INPUTS, MAX_VALUES, GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.readers.objects import as_features
from lewis_hydra.store import Store
from lewis_hydra.store.code import digest, digests_in, load_files, read_content
from lewis_hydra.store.objects import FOLDER, Arrays, ObjectData
from lewis_hydra.training.randomness import generators_restored, seed_cpu_generators
from lewis_hydra.user_code import sources

_recordings: list[dict[str, Path]] = []  # of `_files_opened`


def make_rules(game: GameConfig, store: Store) -> tuple[Any, dict[str, int], dict[str, Path]]:
    """Build a user's task, and return it with the sizes that it took and the files that it read."""
    make = sources.load(game.task, store)
    sizes = sources.asked_for(make, {"i_att": game.i_att, "i_val": game.i_val})
    if len(sizes) == 2:
        game.check_size()
    with generators_restored(), chdir(_folder_to_read_in(game, store)), _files_opened() as files:
        seed_cpu_generators(game.split_seed)  # so that random inputs are always the same
        return make(**sizes), sizes, files


def pin_own_game(game: GameConfig, pinned: sources.Sources) -> dict[str, Any]:
    """Return the keys that a user's task settles.

    Its objects are copied into `pinned` along with its source, so that the run's id follows any
    file that they come from.
    """
    own = sources.Sources(pinned.folders, pinned.store)
    spec = own.pin(game.task, "game.task")
    found = game.found if "_source_" in game.task else None
    own.is_pinned(found)  # collects the files that it read for a stored config
    with own.in_temporary_store() as store, sources.user_errors("game.task", spec):
        rules, sizes, paths = make_rules(replace(game, task=spec, found=found), store)
        data = ObjectData(_objects_of(rules))
        read = {name: read_content(path) for name, path in paths.items()}
    code = own.copies.pop(spec["_source_"])
    pinned.copies |= own.copies  # the files that its keywords name
    code = {name: text for name, text in code.items() if not name.startswith(FOLDER)}
    task = spec | {"_source_": pinned.add(code | data.files())}
    found = data.found()
    if read:  # its objects stand for these in the id, but each run builds the game anew
        found["files"] = f"read@{pinned.add(read)}"
    return sizes | {"task": task, "found": found}


def _folder_to_read_in(game: GameConfig, store: Store) -> Path:
    """Return the current folder, or the store's copy if the task's files have changed since."""
    for copy in digests_in(game.found and game.found.get("files")):
        names = load_files(store, copy)
        if digest({n: read_content(Path(n)) for n in names if os.path.isfile(n)}) != copy:
            return store.code / copy
    return Path.cwd()


@contextmanager
def _files_opened() -> Iterator[dict[str, Path]]:
    """Record the files under the current folder that are opened for reading by a relative path."""
    _listen()
    files: dict[str, Path] = {}
    _recordings.append(files)
    try:
        yield files
    finally:
        _recordings.pop()


@cache  # an audit hook cannot be removed, so it is added once
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _recordings and event == "open" and isinstance(arguments[0], str | os.PathLike):
            path, reads = Path(arguments[0]), arguments[2] & os.O_ACCMODE == os.O_RDONLY
            if reads and not path.is_absolute() and ".." not in path.parts and path.is_file():
                _recordings[-1][path.as_posix()] = path.absolute()

    sys.addaudithook(hook)


def _objects_of(rules: Any) -> Arrays:
    """Check the task's inputs, targets and context, and return them as the store keeps them."""
    for name in ("inputs", "outputs", "cost", "right"):
        if getattr(rules, name, None) is None:
            raise UserError(f"it has no `{name}`")
    for name in ("split", "splits"):
        if getattr(rules, name, None) is not None:
            raise UserError(
                f"its `{name}` would not be used. Its inputs are split by game.test_fraction and "
                "game.validation_fraction; for a split of your own, use a `split` in game.data"
            )
    if isinstance(rules, torch.nn.Module) and any(p.requires_grad for p in rules.parameters()):
        raise UserError("it has parameters, which only agents may have")
    inputs = _array(rules.inputs)
    if inputs.ndim != 2 or not 2 <= len(inputs) <= MAX_INPUTS or not inputs.shape[1]:
        shape = list(inputs.shape)
        raise UserError(f"`inputs` must be [2 to {MAX_INPUTS:,} rows, columns], not {shape}")
    arrays: Arrays = {"rows": np.arange(len(inputs))}
    if inputs.dtype.kind not in "biu":
        arrays["attributes"] = np.zeros((len(inputs), 0), np.int64)
        arrays["features"] = as_features(inputs)
    elif inputs.min() >= 0 and inputs.max() < MAX_VALUES:
        arrays["attributes"] = inputs.astype(np.int64)
    else:
        raise UserError(f"whole `inputs` are attribute values, from 0 to {MAX_VALUES - 1:,}")
    for name in ("targets", "context"):
        if getattr(rules, name, None) is not None:
            array = arrays[name] = _array(getattr(rules, name))
            if array.shape[:1] != inputs.shape[:1] or array.dtype.kind not in "biuf":
                raise UserError(f"`{name}` must be numbers, with a row for each of the inputs")
    if "context" in arrays:
        arrays["context"] = as_features(arrays["context"]).astype(np.float32)
    return arrays


def _array(values: Any) -> NDArray[Any]:
    return np.asarray(values.detach().cpu() if isinstance(values, torch.Tensor) else values)
