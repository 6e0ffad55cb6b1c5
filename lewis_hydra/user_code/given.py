"""Copy the languages and starting weights that a run is given, and load those copies.

A config names one as NAME@DIGEST. Only the digest enters the run's id, and the run needs no more
than the copy, whatever becomes of the original.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.game.objects import Integers, Objects, make_objects
from lewis_hydra.readers.given import read_given_language
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.code import digest_of, load_files
from lewis_hydra.store.files import Content
from lewis_hydra.store.formats import Arrays, decode_arrays, encode_arrays
from lewis_hydra.store.objects import arrays_of, names_of
from lewis_hydra.user_code.sources import Sources

_FILE = "given.safetensors"


def load_given(name: str, store: Store) -> Arrays:
    """Return the arrays that NAME@DIGEST stands for."""
    return _arrays_in(load_files(store, digest_of(name)))


def _arrays_in(files: Mapping[str, Content]) -> Arrays:
    return decode_arrays(bytes(files[_FILE])) or {}


def _pinned(name: str, arrays: Arrays, sources: Sources) -> str:
    return f"{name}@{sources.add({_FILE: encode_arrays(arrays)})}"


def pin_language(file: str, config: Config, sources: Sources) -> str:
    """Pin a language file as its `symbols` [objects, c_len] for this game."""
    objects, needed = _objects_and_needed(config, sources)
    symbols = read_given_language(
        file,
        objects.attributes,
        config.channel,
        names=names_of(config.game, sources.files),
        rows=objects.arrays.get("rows"),
        needed=needed,
        keep_case=bool(config.game.keep_case),
    )
    return _pinned(Path(file).name, {"symbols": symbols}, sources)


def language_fits(name: str, config: Config, stored: Config, sources: Sources) -> bool:
    """Return whether a language that was pinned for a stored config serves this one too."""
    symbols = _arrays_in(sources.files(digest_of(name)))["symbols"]
    if _fitted_to(config) != _fitted_to(stored) or len(symbols) != config.game.n_inputs:
        return False
    _, needed = _objects_and_needed(config, sources)
    return bool(symbols[needed].min() >= 0)


def _fitted_to(config: Config) -> tuple[object, ...]:
    """Return what decides a language's table: the list of objects, and the possible messages."""
    game = config.game
    channel = config.channel
    objects = (game.data, game.task, game.sizes, game.sample, game.sample and game.split_seed)
    return (*objects, game.keep_case, channel.c_voc, channel.c_len, channel.variable)


def _objects_and_needed(config: Config, sources: Sources) -> tuple[Objects, Integers]:
    """Return a game's objects, and the items for which a given language must have a message."""
    objects = make_objects(config.game, arrays_of(config.game, sources.files))
    # Agents that imitate it need only the training inputs. A learner is tested on it too.
    splits = objects.splits if config.language else ["train"]
    return objects, np.concatenate([objects.splits[split] for split in splits])


def find_run(source: str, store: Store) -> RunFolder:
    """Return the run with this folder, which may be in another store, or with this id."""
    path = Path(source).expanduser()
    return RunFolder(path.resolve()) if (path / "config.json").is_file() else store.find(source)


def pin_weights(folder: RunFolder, role: str, sources: Sources) -> str:
    """Pin the weights of all of a finished run's Senders, or of all its Receivers."""
    weights = {key: array for key, array in folder.agents().items() if key.startswith(role)}
    if not weights:
        raise UserError(f"it has no weights of a {role.title()}")
    return _pinned(folder.run_id, weights, sources)
