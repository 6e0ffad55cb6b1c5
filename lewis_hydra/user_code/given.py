"""Read the languages and starting weights that a run is given, and load the store's copies.

A config names one as NAME@DIGEST. Only the digest enters the run's id, and the run needs no more
than the copy, whatever becomes of the original.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.code import load_files
from lewis_hydra.store.formats import Arrays, decode_arrays, encode_arrays

if TYPE_CHECKING:
    from lewis_hydra.store.objects import ObjectData

FILE = "given.safetensors"


def as_files(arrays: Arrays) -> dict[str, bytes]:
    return {FILE: encode_arrays(arrays)}


def load_given(name: str, store: Store) -> Arrays:
    """Return the arrays that NAME@DIGEST stands for."""
    return decode_arrays(bytes(load_files(store, name.rpartition("@")[2])[FILE])) or {}


def language_table(
    file: str, config: Config, data: "ObjectData | None", store: Store
) -> tuple[str, Arrays]:
    """Return the name of a language file, and its `symbols` [objects, c_len] for this game.

    `data` are the game's objects, if they were just read and so are not yet in the store.
    """
    import numpy as np

    from lewis_hydra.game.objects import make_objects
    from lewis_hydra.readers.given import read_given_language
    from lewis_hydra.store.objects import load_arrays, load_names

    objects = make_objects(config.game, data.arrays if data else load_arrays(config.game, store))
    names, rows = data.names if data else load_names(config.game, store), objects.arrays.get("rows")
    # Agents that imitate it need only the training inputs. A learner is tested on it too.
    splits = objects.splits if config.language else ["train"]
    needed = np.concatenate([objects.splits[split] for split in splits])
    symbols = read_given_language(
        file, objects.attributes, config.channel, names=names, rows=rows, needed=needed
    )
    return Path(file).name, {"symbols": symbols}


def starting_weights(source: str, role: str, store: Store) -> tuple[str, Arrays]:
    """Return a name and the weights of all Senders or all Receivers, from a run or its file."""
    path = Path(source).expanduser()
    if (file := path / "agents.safetensors" if path.is_dir() else path).is_file():
        name = path.name.rpartition("-")[2] if path.is_dir() else path.name
        arrays = decode_arrays(file.read_bytes()) or {}
    else:
        folder = store.find(source)
        name, arrays = folder.run_id, folder.agents()
    if not (own := {key: array for key, array in arrays.items() if key.startswith(role)}):
        raise UserError(f"it has no weights of a {role.title()}")
    return name, own
