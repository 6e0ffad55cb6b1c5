"""Find the source of a user's classes and functions, copy it to the store, and load that copy.

A spec is the part of a config that names one: its `_target_`, its keywords, and once it is pinned,
the digest of its source as `_source_`.
"""

import ast
import importlib
import inspect
import os
import site
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FrameType
from typing import Any, cast

from lewis_hydra.config import Config
from lewis_hydra.config.parts import Spec, user_classes
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.code import (
    PINNED,
    code_digest,
    digest,
    digest_of,
    digests_in,
    load_files,
    read_content,
    save_files,
    stored_as_text,
)
from lewis_hydra.store.files import Content, DamagedError
from lewis_hydra.user_code import imports

# PyTorch's own classes fit at these keys. Its version is recorded, but enters no run's id.
_KEYS_FOR_PYTORCH = ("optimizer.custom", "channel.custom", "game.view", "agent.encoder")

_distributions = cache(metadata.packages_distributions)


def code_folders(config_dirs: list[Path]) -> list[Path]:
    """List where a user's modules may lie: here, in the --config-dir, or beside it."""
    return [Path.cwd(), *config_dirs, *(folder.parent for folder in config_dirs)]


class Sources:
    """Collects the files of users' targets as they are at planning time, without importing them."""

    def __init__(self, folders: list[Path], store: Store | None = None) -> None:
        self.folders = folders
        self.store = store
        self._holders = [*filter(None, [store]), *map(Store, folders)]  # an export has copies too
        # A copy that is on the import path would hide later edits to the original.
        self._importable = [Path(e) for e in sys.path if e and Path(e) not in imports.checked]
        self.copies: dict[str, Mapping[str, Content]] = {}  # by digest
        # Each file is read once, so that all the runs of a launch get the same.
        self._pin_targets = cache(self._read_targets)
        self._pin_keyword = cache(self._read_keyword)
        self._as_typed: dict[str, str] = {}  # each pinned keyword's text

    def draft(self) -> "Sources":
        """Return sources that read as these do, but whose copies are kept apart."""
        draft = Sources(self.folders, self.store)
        draft._as_typed = self._as_typed
        return draft

    def pin(self, spec: object, key: str) -> Spec:
        """Add its source's digest to a spec, and write each file that it names as NAME@DIGEST."""
        if not isinstance(spec, dict) or not isinstance(spec.get("_target_"), str):
            raise UserError(f"{key} needs a _target_, as in {key}._target_=my_module.Name")
        self.is_pinned(spec)
        source = spec.get("_source_") or self._pin_targets(key, *_targets(spec))
        return {**_with_keywords(spec, self._pin_keyword), "_source_": source}

    def unpin_keywords(self, spec: Spec, copies: Collection[str]) -> Spec:
        """Put back the typed text of the keywords that were taken for the files in these copies."""

        def unpinned(text: str) -> str:
            return self._as_typed.get(text, text) if digest_of(text) in copies else text

        return cast(Spec, _with_keywords(spec, unpinned))

    def is_pinned(self, value: object) -> bool:
        """Return whether a value is from a stored config, and if so collect its files again."""
        return bool([self.files(name) for name in digests_in(value)])

    def files(self, name: str) -> Mapping[str, Content]:
        """Return the copy with this digest: a new one, the store's, or an export's."""
        if name not in self.copies:
            holder = next((each for each in self._holders if (each.code / name).is_dir()), None)
            if holder is None:
                raise UserError(f"neither the store nor the --config-dir has code/{name}")
            try:
                self.copies[name] = load_files(holder, name)
            except DamagedError as error:
                raise UserError(
                    f"{error.path} was changed. To train with edited code, copy it to the current "
                    "folder and leave `_source_` out of the config"
                ) from None
        return self.copies[name]

    def add(self, files: Mapping[str, Content]) -> str:
        """Keep these files for the store, and return their digest."""
        name = digest(files)
        self.copies[name] = files
        return name

    def add_code(self, files: Mapping[str, Content]) -> str:
        """Do as `add` does for a class's files, whose comments and layout do not count.

        Code that is already stored under its exact text keeps that digest, and its runs their ids.
        """
        for holder in self._holders:
            if stored := stored_as_text(holder, files):
                return self.add(stored)
        name = code_digest(files)
        self.copies[name] = files
        return name

    def save(self, store: Store) -> None:
        for name, files in self.copies.items():
            save_files(store, name, files)

    @contextmanager
    def in_temporary_store(self) -> Iterator[Store]:
        """Yield a store to import the copies from, since planning leaves the real one alone."""
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder))
            self.save(store)
            if self.store:  # a learner reads its parent, and the parent's objects
                store.runs.symlink_to(self.store.runs)
                store.code.mkdir(exist_ok=True)
                for copy in self.store.code.glob("*"):
                    if copy.name not in self.copies:
                        (store.code / copy.name).symlink_to(copy)
            yield store

    def _read_targets(self, key: str, *targets: str) -> str:
        return self.add_code({n: text for t in targets for n, text in self._read(t, key).items()})

    def _read_keyword(self, text: str) -> str:
        """Pin a keyword that is written as a file's path. A bare word is passed on as it is."""
        if not self.is_pinned(text) and ("/" in text or Path(text).suffix):
            for folder in (Path.cwd(), *self.folders):
                path = folder / os.path.expanduser(text)
                if os.path.isfile(path):
                    pinned = f"{path.name}@{self.add({path.name: read_content(path)})}"
                    self._as_typed[pinned] = text
                    return pinned
        return text

    def _read(self, target: str, key: str) -> dict[str, bytes]:
        module, _, name = target.rpartition(".")
        if target.lower() == "none":
            raise UserError(f"{key}._target_={target}: to leave it out, say null")
        if not module or name == "py" or not name.isidentifier():
            raise UserError(
                f"{key}._target_={target}: name it as module.Class, "
                "such as my_code.Mine for the class Mine in my_code.py"
            )
        if module == "__main__":
            raise UserError(
                f"{key}._target_={target}: a run keeps its code as a file, and workers cannot "
                "import a notebook cell or the running script. Begin the cell with "
                "`%%writefile my_code.py` (or move the code there, with its imports), run it, and "
                f"use {key}._target_=my_code.{name}"
            )
        if key in _KEYS_FOR_PYTORCH and module.partition(".")[0] in ("torch", "torchvision"):
            return {f"installed/{module}.txt": b""}
        for root in (*self.folders, *self._importable):
            if _file(root, module):
                if not is_installed(root):
                    return _with_local_imports(module, root, [*self._importable, *self.folders])
                # An installed package is imported where it lies; its file only names the run.
                return {f"installed/{module}.txt": cast(Path, _file(root, module)).read_bytes()}
        raise UserError(
            f"{key}._target_={target}: no module {module!r} in the current folder, "
            "the --config-dir or the import path (a notebook cell becomes one by beginning with "
            "`%%writefile my_code.py`)"
        )


def find(spec: Spec, store: Store) -> object:
    """Import a pinned target from its copy in the store. This runs the user's code."""
    for copy in digests_in(spec):
        imports.check(store, copy)
    imports.make_importable(store, spec["_source_"])
    module, _, name = spec["_target_"].rpartition(".")
    if not hasattr(importlib.import_module(module), name):
        raise UserError(f"_target_={spec['_target_']}: {module} defines no {name}")
    return getattr(sys.modules[module], name)


def load(spec: Spec, store: Store) -> Callable[..., Any]:
    """Return the pinned target, with the spec's keywords bound."""
    from hydra.utils import instantiate

    def path_of(text: str) -> str:
        return str(store.code / file[2] / file[1]) if (file := PINNED.fullmatch(text)) else text

    find(spec, store)
    arguments = _with_keywords({k: v for k, v in spec.items() if k != "_source_"}, path_of)
    return cast(Callable[..., Any], instantiate(arguments, _partial_=True, _convert_="all"))


def package_versions(specs: Iterable[Spec], store: Store) -> dict[str, str]:
    """Return the versions of the installed packages that these targets lie in or import."""
    modules: set[str] = set()
    for spec in specs:
        modules.update(_targets(spec))
        for path in (store.code / spec["_source_"]).rglob("*.py"):
            modules.update(_imports(path.read_bytes(), path, []))
    tops = {module.partition(".")[0] for module in modules} - {"lewis_hydra"}
    names = sorted({name for top in tops for name in _distributions().get(top, [])})
    return {name: metadata.version(name) for name in names}


def takes_any_keyword(make: Any) -> bool:
    """Return whether a loaded target has **kwargs."""
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(make.func).parameters.values())


def asked_for(
    make: Any, offered: Mapping[str, Any], on_request: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Return the sizes to pass to a loaded target: those that it names as arguments.

    With **kwargs it gets all of `offered`. It gets one of `on_request` only if neither a default
    nor its config gives that argument a value.
    """
    parameters = inspect.signature(make.func).parameters
    takes_all = takes_any_keyword(make)
    sizes = {name: size for name, size in offered.items() if takes_all or name in parameters}
    for name in sizes.keys() & make.keywords.keys():
        if make.keywords[name] != sizes[name]:
            raise UserError(f"its {name} comes from the run's config, so leave that keyword out")
    bare = {name for name, p in parameters.items() if p.default is p.empty} - make.keywords.keys()
    return sizes | {name: size for name, size in (on_request or {}).items() if name in bare}


@contextmanager
def user_errors(key: str, spec: Spec) -> Iterator[None]:
    """Report whatever goes wrong in a user's code as a `UserError` that quotes their line."""
    who = f"{key} ({spec['_target_']})"
    try:
        yield
    except DamagedError:
        raise
    except UserError as error:
        raise UserError(f"{who} breaks its contract: {error}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if imports.is_in_a_copy(frame.filename)]
        where = f" at line {own[-1].lineno} ({own[-1].line})" if own else ""
        # By name, since the class would bring torch along.
        of_play = isinstance(error, AttributeError) and type(error.obj).__name__.endswith("Play")
        hint = ". `lewis-hydra help play` lists what it has" if of_play else ""
        raise UserError(f"{who} raised {type(error).__name__}{where}: {error}{hint}") from error


@contextmanager
def errors_in_user_code(config: Config) -> Iterator[None]:
    """Do as `user_errors` does for an error that passed through any of a run's classes."""
    try:
        yield
    except Exception as error:
        specs = user_classes(config)
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        for key in keys_running(frames[::-1], specs)[:1]:
            with user_errors(key, specs[key]):
                raise
        raise


def keys_running(frames: Iterable[FrameType], specs: Mapping[str, Spec]) -> list[str]:
    """Return the keys of the class that these frames run, which begin with the innermost.

    If they run no class, but a file that has some, return the keys of all of those.
    """
    keys: list[str] = []
    for frame in frames:
        file = frame.f_code.co_filename
        module = frame.f_globals.get("__name__")
        in_file = [
            key
            for key, spec in specs.items()
            if spec["_source_"] in file or spec["_target_"].rpartition(".")[0] == module
        ]
        if not in_file:
            continue
        owners = (
            frame.f_code.co_qualname.partition(".")[0],
            type(frame.f_locals.get("self")).__name__,
        )
        if in_class := [k for k in in_file if specs[k]["_target_"].rpartition(".")[2] in owners]:
            return in_class
        keys = keys or in_file
    return keys


def _targets(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if "_target_" in value:
            yield str(value["_target_"])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _targets(item)


def _with_keywords(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to each text among a spec's keywords, however deep it lies."""
    if isinstance(value, dict):
        return {k: v if k == "_target_" else _with_keywords(v, change) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_keywords(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def is_installed(root: Path) -> bool:
    """Return whether a folder holds libraries, and not a user's work."""
    libraries = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    # A cluster's modules put their packages on PYTHONPATH.
    return "site-packages" in root.parts or any(map(root.is_relative_to, libraries))


def _file(root: Path, module: str) -> Path | None:
    base = root.joinpath(*module.split("."))
    return next((p for p in (base / "__init__.py", Path(f"{base}.py")) if p.is_file()), None)


def _with_local_imports(module: str, root: Path, others: list[Path]) -> dict[str, bytes]:
    """Return a module's file, and those of the user's that it imports, directly or not."""
    files: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        module = waiting.pop()
        if not module or (package := module.partition(".")[0]) == "lewis_hydra":
            continue
        waiting.append(module.rpartition(".")[0])
        home = next((folder for folder in (root, *others) if _file(folder, module)), None)
        if home is None or (home != root and _is_library(home, package)):
            continue
        path = cast(Path, _file(home, module))
        if (name := path.relative_to(home).as_posix()) not in files:
            files[name] = path.read_bytes()
            waiting.extend(_imports(files[name], path, name.split("/")[:-1]))
    return files


def _is_library(home: Path, package: str) -> bool:
    """Return whether a package is a library, which is not copied.

    Clusters put libraries on PYTHONPATH too, and a copy would lack their compiled parts.
    """
    if package in sys.stdlib_module_names or is_installed(home):
        return True
    return any(home.glob("*.dist-info")) or any((home / package).rglob("*.so"))


def _imports(source: bytes, path: Path, package: list[str]) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError as error:
        raise UserError(f"{path}, line {error.lineno}: {error.msg}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base = [*base, *filter(None, [node.module])]
            yield from (".".join([*base, alias.name]) for alias in node.names)
