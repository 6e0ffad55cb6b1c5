"""Notice the files that a user's classes open, so that each enters the run's id.

Planning rehearses a run, and adds the files that a class read to the copy of its source. The run
then reads those copies if the originals have changed, and fails if it reads any other file.
"""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

from lewis_hydra.config import Config
from lewis_hydra.config.game import GameConfig
from lewis_hydra.config.parts import Spec, user_classes
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.code import (
    OPENED,
    OPENED_COPIES,
    PACKAGE,
    digest,
    digest_of,
    load_files,
    read_content,
)
from lewis_hydra.store.files import Content
from lewis_hydra.user_code import debugging, imports, sources

_DIGESTS = f"{OPENED}/elsewhere/"
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", sys.prefix, sys.base_prefix)
_STORED_COPY = re.compile(r"/code/([0-9a-f]{16})/")
# What these read for a class is code, and not its data.
_READERS_OF_CODE = re.compile(r"<frozen importlib|[/\\](linecache\.py|numba[/\\])")
_SIGNS_OF_READING = re.compile(
    rb"open|load|read|file|path|folder|dataset|pretrained|\w\.\w{2,5}['\"]", re.IGNORECASE
)

Files = Mapping[str, Content]
_watches: list["Watch"] = []


class Watch:
    """Records the files that a run's classes open, for as long as it is entered."""

    def __init__(self, config: Config) -> None:
        self.specs = user_classes(config)
        self.written: set[Path] = set()
        self._read: dict[tuple[str, Path, int], tuple[str, Content]] = {}  # by key, path and time
        self._busy = False

    def __enter__(self) -> "Watch":
        if self.specs:
            _listen()
        _watches.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _watches.remove(self)

    def reads(self) -> Iterator[tuple[str, Path, str, Content]]:
        """Yield each class's key and file, with the name and the content that stand for the file.

        A file that the classes also write, such as a log, is their output and is left out.
        """
        for (key, path, _), (name, content) in self._read.items():
            if path not in self.written:
                yield key, path, name, content

    def written_copies(self) -> set[str]:
        """Return the digests of the copies that a class wrote to."""
        return {copy for path in self.written for copy in _STORED_COPY.findall(str(path))}

    def note(self, name: str, flags: int, frame: FrameType) -> None:
        if self._busy or not (keys := self._openers(frame)):
            return
        path = Path(os.path.abspath(name))
        if flags & os.O_ACCMODE != os.O_RDONLY:
            self.written.add(path)
        elif path not in self.written and _is_users(path):
            self._busy = True  # since we open it too
            try:
                for key in keys:
                    version = (key, path, path.stat().st_mtime_ns)
                    if version not in self._read:
                        self._read[version] = _entry(Path(os.path.normpath(name)))
            finally:
                self._busy = False

    def _openers(self, innermost: FrameType) -> list[str]:
        frames = []
        frame: FrameType | None = innermost
        while frame and not _READERS_OF_CODE.search(frame.f_code.co_filename):
            frames.append(frame)
            frame = frame.f_back
        return sources.keys_running(frames, self.specs)


@cache  # an audit hook cannot be removed, so it is added once
def _listen() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watches and not isinstance(arguments[0], int):
            _watches[-1].note(os.fsdecode(arguments[0]), arguments[2], sys._getframe(1))

    sys.addaudithook(hook)


def _is_users(path: Path) -> bool:
    """Return whether a file is the user's, and not the system's, a library's, or pinned already."""
    if not os.path.isfile(path) or _STORED_COPY.search(str(path)) or path.is_relative_to(PACKAGE):
        return False
    here = path.is_relative_to(Path.cwd())
    folders = path.parent.relative_to(Path.cwd()).parts if here else path.parent.parts
    in_a_cache = any(name.startswith(".") for name in folders)
    of_the_system = not here and any(map(path.is_relative_to, _SYSTEM))
    return not (in_a_cache or of_the_system or sources.is_installed(path.parent))


def _entry(path: Path) -> tuple[str, Content]:
    """Return the name and the content that stand for a file in the copy of a class's source.

    Only a file under the current folder can be served from a copy, and a hidden one may be secret.
    Any other leaves just its digest.
    """
    content = read_content(path)
    if path.is_absolute() or any(name.startswith(".") for name in path.parts):
        return _DIGESTS + digest({path.name: content}), b""
    return OPENED_COPIES + path.as_posix(), content


def may_read(spec: Spec, pinned: sources.Sources) -> bool:
    """Guess whether a class is worth a rehearsal. If this misses a file, `Guard` stops the run."""
    keywords = (value for key, value in spec.items() if key not in ("_target_", "_source_"))
    if any(isinstance(value, str | list | dict) for value in keywords):
        return True
    files = pinned.files(spec["_source_"])
    code = (text for name, text in files.items() if name.endswith((".py", ".txt")))
    return any(map(_SIGNS_OF_READING.search, code))


def with_opened_files(
    config: Config, pinned: sources.Sources, rehearse: Callable[[Config, Store], None]
) -> dict[str, Spec]:
    """Rehearse a run, and return its classes by key, each with the files that it read."""
    with pinned.in_temporary_store() as store, as_planned(pinned_files(config, store)):
        for _ in range(2):  # the second time, a class reads any cache that it wrote the first
            imports.forget_modules()
            # The launch's own checks will report a mistake, and show what is printed.
            quietly = redirect_stdout(io.StringIO())
            with Watch(config) as watch, suppress(UserError), debugging.checking(), quietly:
                rehearse(config, store)
            if not watch.written or watch.written_copies():
                break
    specs = {}
    for key, spec in watch.specs.items():
        before = pinned.files(spec["_source_"])
        # A learner keeps its parent's classes whole, although it may not call them all.
        files = {name: data for name, data in before.items() if config.parent or OPENED not in name}
        files |= {name: content for reader, _, name, content in watch.reads() if reader == key}
        # A file that a class writes is no input, so it gets the path that was typed.
        specs[key] = pinned.unpin_keywords(spec, watch.written_copies())
        if files != before:
            specs[key]["_source_"] = pinned.add_code(files)
    return specs


def files_of_0_3_0(game: GameConfig, read: Callable[[str], Files]) -> dict[str, Content]:
    """Return the files of a task that version 0.3.0 stored, which kept them outside the id."""
    if not game.found or "files" not in game.found:
        return {}
    return {
        OPENED_COPIES + name: data for name, data in read(digest_of(game.found["files"])).items()
    }


def pinned_files(config: Config, store: Store) -> Files:
    """Return the files that a run's classes read when it was planned."""
    files = files_of_0_3_0(config.game, lambda copy: load_files(store, copy))
    for spec in user_classes(config).values():
        if (store.code / spec["_source_"] / OPENED).is_dir():
            files |= load_files(store, spec["_source_"])
    return files


@contextmanager
def as_planned(files: Files) -> Iterator[None]:
    """Work in the current folder or, if some of these files have changed there, in a stand-in.

    That has the old files, and links to all else. What is made in it is moved back afterwards.
    """
    copies = {
        n.removeprefix(OPENED_COPIES): data
        for n, data in files.items()
        if n.startswith(OPENED_COPIES)
    }
    changed = {
        Path(name): data
        for name, data in copies.items()
        if not os.path.isfile(name) or read_content(Path(name)) != data
    }
    if not changed:
        yield
        return
    here = Path.cwd()
    folders = sorted({folder for path in changed for folder in path.parents})
    with tempfile.TemporaryDirectory() as stand_in, chdir(stand_in):
        for folder in folders:
            folder.mkdir(exist_ok=True)
            for name in os.listdir(here / folder) if (here / folder).is_dir() else ():
                if folder / name not in (*changed, *folders):
                    (folder / name).symlink_to(here / folder / name)
        for path, data in changed.items():
            path.write_bytes(data)
        try:
            yield
        finally:
            for path in [path for folder in folders for path in folder.iterdir()]:
                if not path.is_symlink() and path not in (*changed, *folders):
                    (here / path).parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(path, here / path)


class Guard(Watch):
    """Watches a run in training, so that nothing is saved that rests on a file outside its id."""

    def __init__(self, config: Config, store: Store) -> None:
        super().__init__(config)
        self.files = pinned_files(config, store)
        self._n_checked = 0

    def check(self) -> None:
        if self._n_checked == len(self._read):
            return
        for key, path, name, content in self.reads():
            if key.startswith(("metrics.", "probes.")) or self.files.get(name) == content:
                continue  # those two are not in the id
            imports.forget_modules()  # one may hold what it read
            raise UserError(
                f"{key} read {path.name}, which planning did not see as it is now, so the run's id "
                "does not hold it. If it has just changed, launch again. Otherwise read it in "
                f"__init__, or pass its path as a keyword, as in +{key}.path={path.name}"
            )
        self._n_checked = len(self._read)
