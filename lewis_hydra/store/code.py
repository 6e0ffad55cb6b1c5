"""Record the code behind a run: its versions, and copies of it under `code/`.

A copy is named by the digest of its content. A SLURM job runs from a copy of this package, and a
run from a copy of the user's code and data.
"""

import hashlib
import logging
import mmap
import platform
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from lewis_hydra.store.files import Content, DamagedError, Json, set_aside, token, write
from lewis_hydra.store.root import Store
from lewis_hydra.store.syntax import without_layout
from lewis_hydra.version import __version__

log = logging.getLogger(__name__)

PACKAGE = Path(__file__).parents[1]
_DIGEST_LENGTH = 16
PINNED = re.compile(rf"(.+)@([0-9a-f]{{{_DIGEST_LENGTH}}})")  # how a config names a file's copy
_STAND_IN = "redacted.digests"  # in a redacted copy: the original's digest, and its own
OPENED = "opened.files"  # in a class's copy, what it read; no module can have this name
OPENED_COPIES = f"{OPENED}/here/"
_MAPPED_FROM = 2**24  # bytes: a data file can be gigabytes, and every run checks it


@cache
def source_version() -> Json:
    """Return this package's version and commit.

    A launch records them, as a job's copy of the package has no git history.
    """
    commit = None
    if (PACKAGE.parent / ".git").exists():
        describe = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        with suppress(OSError, subprocess.CalledProcessError):
            done = subprocess.run(describe, cwd=PACKAGE, capture_output=True, text=True, check=True)
            commit = done.stdout.strip()
    return {"lewis_hydra": __version__, "commit": commit}


@cache
def library_versions() -> Json:
    from importlib import metadata  # slow to import, and planning does without it

    libraries = {name: metadata.version(name) for name in ("torch", "numpy", "numba")}
    return {"python": platform.python_version(), **libraries}


def digest(files: Mapping[str, Content]) -> str:
    """Name a copy by its files. One that an export redacted keeps the name of its original."""
    if _STAND_IN in files:
        original, _, own = bytes(files[_STAND_IN]).decode(errors="replace").strip().partition(" ")
        rest = {name: content for name, content in files.items() if name != _STAND_IN}
        if own == digest(rest) and PINNED.fullmatch(f"code@{original}"):
            return original
    total = hashlib.sha256()
    for name in sorted(files):
        total.update(name.encode() + b"\0" + hashlib.sha256(files[name]).digest())
    return total.hexdigest()[:_DIGEST_LENGTH]


def is_source(name: str) -> bool:
    """Return whether a file in the copy of a class is one of its modules."""
    return name.endswith(".py") and not name.startswith(OPENED)


def code_digest(files: Mapping[str, Content]) -> str:
    """Name the copy of a class by its files, but not by its modules' comments and layout."""
    return digest({**files, **modules_without_layout(files)})


def stored_as_text(store: Store, files: Mapping[str, Content]) -> dict[str, Content] | None:
    """Find this code in a copy that is named by its exact text, as version 0.3.0 named them all.

    Return that copy's files, which may have other comments.
    """
    modules = modules_without_layout(files)
    if not modules or not store.code.is_dir():
        return None
    if (store.code / digest(files)).is_dir():
        return dict(files)
    for folder in sorted(store.code.iterdir()):
        with suppress(OSError):
            texts = {name: (folder / name).read_bytes() for name in modules}
            same = modules_without_layout(texts) == modules
            if same and digest({**files, **texts}) == folder.name:
                return {**files, **texts}
    return None


def modules_without_layout(files: Mapping[str, Content]) -> dict[str, bytes]:
    return {name: without_layout(bytes(files[name])) for name in files if is_source(name)}


def _is_named(files: Mapping[str, Content], name: str) -> bool:
    return digest(files) == name or (any(map(is_source, files)) and code_digest(files) == name)


def as_stand_in(files: Mapping[str, Content], original: str) -> dict[str, Content]:
    """Mark files that an export has redacted, so that their runs keep their ids."""
    rest = {name: content for name, content in files.items() if name != _STAND_IN}
    return rest | {_STAND_IN: f"{original} {digest(rest)}\n".encode()}


def digests_in(value: object) -> Iterator[str]:
    """Yield the digests of the copies that a config, or a part of one, refers to."""
    if isinstance(value, dict):
        yield from filter(None, [value.get("_source_")])
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from digests_in(item)
    elif isinstance(value, str) and (pinned := PINNED.fullmatch(value)):
        yield pinned[2]


def digest_of(name: str) -> str:
    """Return the digest in NAME@DIGEST."""
    return name.rpartition("@")[2]


def load_files(store: Store, name: str) -> dict[str, Content]:
    """Read what `save_files` stored under this digest, and check it against that."""
    files = _read(store.code / name)
    if not _is_named(files, name):
        held = f"is damaged (it holds {', '.join(sorted(files))})"
        raise DamagedError(store.code / name, held if files else "is missing")
    return files


def save_files(store: Store, copy: str, files: Mapping[str, Content]) -> Path:
    """Store a copy of these files under their digest, `copy`, and return its folder."""

    def fill(draft: Path) -> None:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            write(draft / name, content)

    return _save(store.code / copy, fill, _read)


def copy_package(store: Store) -> Path:
    """Copy this package into the store, and return a folder to put on the import path.

    Its compiled kernels come along, and stay valid.
    """

    def fill(draft: Path) -> None:
        shutil.copytree(PACKAGE, draft / PACKAGE.name, ignore=shutil.ignore_patterns("*.pyc"))

    target = store.code / digest(_read(PACKAGE, "*.py"))
    return _save(target, fill, lambda copy: _read(copy / PACKAGE.name, "*.py"))


def user_code_digests(store: Store) -> list[str]:
    """List the copies of users' code and data, without those of this package."""
    paths = sorted(store.code.glob("[0-9a-f]" * _DIGEST_LENGTH))
    return [path.name for path in paths if not (path / PACKAGE.name).is_dir()]


def _read(folder: Path, pattern: str = "*") -> dict[str, Content]:
    paths = (path.relative_to(folder) for path in folder.rglob(pattern) if path.is_file())
    return {p.as_posix(): read_content(folder / p) for p in paths if "__pycache__" not in p.parts}


def read_content(path: Path) -> Content:
    """Read a file, or map it into memory if it is large."""
    if path.stat().st_size < _MAPPED_FROM:
        return path.read_bytes()
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


def _save(
    target: Path, fill: Callable[[Path], None], read: Callable[[Path], Mapping[str, Content]]
) -> Path:
    """Unless an intact copy is there, `fill` a hidden folder and rename it."""
    if target.exists():
        if _is_named(read(target), target.name):
            return target
        log.warning("%s was damaged, and is written again", target)
        set_aside(target)
    draft = target.with_name(f".{token()}.tmp")
    draft.mkdir(parents=True)
    fill(draft)
    try:
        draft.rename(target)
    except OSError:
        shutil.rmtree(draft)
        if not target.exists():  # otherwise another launch saved the same code first
            raise
    return target
