"""Put the store's copies of a user's code on the import path.

Each class has a copy of its own, which also holds what it read. Where copies agree on a module, it
is imported once, so that the classes of a run share its variables as they would in any program.
"""

import importlib
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from lewis_hydra.store import Store
from lewis_hydra.store.code import load_files, modules_without_layout
from lewis_hydra.user_code.debugging import original_folders

checked: set[Path] = set()  # the copies that were found intact, and may be on the import path
_current: dict[str, tuple[Path, bytes]] = {}  # by a module's file, its origin and its code


def check(store: Store, copy: str) -> None:
    """Refuse a copy that is damaged."""
    if store.code / copy not in checked:
        load_files(store, copy)
        checked.add(store.code / copy)


def is_in_a_copy(file: str) -> bool:
    return not checked.isdisjoint(Path(file).parents)


def forget_modules() -> None:
    """Make every module of a user's be imported anew when it is next needed."""
    _current.clear()


def make_importable(store: Store, copy: str) -> None:
    """Let an import find this copy's modules, and no other version of them."""
    origin = next(iter(original_folders), store.code)
    wanted = {file: (origin, code) for file, code in _modules_in(store.root, copy).items()}
    if any(_current.get(file, version) != version for file, version in wanted.items()):
        forget_modules()
    if wanted.keys() - _current.keys():
        load_files(store, copy)  # it may have been damaged since the last run
        _unload(set(map(_top_level, wanted)) - set(map(_top_level, _current)))
        _extend_packages(store.code / copy, wanted)
        _current.update(wanted)
    sys.path[:] = dict.fromkeys([*map(str, original_folders), str(store.code / copy), *sys.path])
    importlib.invalidate_caches()


@cache
def _modules_in(root: Path, copy: str) -> dict[str, bytes]:
    return modules_without_layout(load_files(Store(root), copy))


def _top_level(file: str) -> str:
    return file.partition("/")[0].removesuffix(".py")


def _unload(top_levels: set[str]) -> None:
    for module in [name for name in sys.modules if name.partition(".")[0] in top_levels]:
        del sys.modules[module]


def _extend_packages(folder: Path, files: Iterable[str]) -> None:
    """Let a package that came from another copy find the modules that only this one has."""
    for package in {parent for file in files for parent in Path(file).parents[:-1]}:
        if module := sys.modules.get(".".join(package.parts)):
            module.__path__.append(str(folder / package))
