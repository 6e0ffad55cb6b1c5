"""Keep compiled kernels on disk, so that only a machine's first run waits for the compiler.

Numba's own cache would miss a change to a file that a kernel calls, compile again for a copy of
this package, and fail a run when the disk is full or a file is damaged.
"""

import atexit
import fcntl
import hashlib
import logging
import os
import pickle
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

log = logging.getLogger(__name__)

CPU_FEATURES: str = numba.config.CPU_FEATURES or get_host_cpu_features().flatten()
LOCK_SECONDS = 120  # after which the process that holds the lock is taken to be suspended
_DIGEST_SIZE = hashlib.sha256().digest_size


def _find_folder() -> Path:
    """Find a writable folder, named by the CPU and by all the code that makes the kernels."""
    package = Path(__file__).parent
    sources = b"".join(map(Path.read_bytes, sorted(package.glob("*.py"))))
    machine = f"{CPU_FEATURES} {numba.config.CPU_NAME} {numba.__version__} {sys.version_info[:2]}"
    digest = hashlib.sha256(sources + machine.encode()).hexdigest()
    name = f"kernels-{get_host_cpu_name()}-{digest[:12]}"
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for place in (numba.config.CACHE_DIR, package / "__pycache__", Path(home, "lewis-hydra")):
        with suppress(OSError):
            if place:
                Path(place, name).mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=Path(place, name)).close()
                return Path(place, name)
    log.warning("no folder can keep the compiled kernels: set NUMBA_CACHE_DIR to a writable one")
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


FOLDER = _find_folder()


class KernelCache(NullCache):  # type: ignore[misc]
    """Stands in for Numba's cache of one function. Each signature is a file with a checksum."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"

    def path(self, signature: Any) -> Path:
        return FOLDER / f"{self.name}-{hashlib.sha256(str(signature).encode()).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            stored = self.path(signature).read_bytes()
            content = stored[_DIGEST_SIZE:]
            if stored[:_DIGEST_SIZE] == hashlib.sha256(content).digest():
                return CompileResult._rebuild(context, *pickle.loads(content))
            _warn_once(f"a compiled kernel in {FOLDER} was damaged, and is made again")
        _warn_once("compiling the CPU engine for this machine, which is done only once")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        content = serialize.dumps(compiled._reduce())
        draft = FOLDER / f".{os.urandom(8).hex()}.tmp"
        try:
            FOLDER.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(self.path(signature))
        except OSError as error:
            _warn_once(
                f"the compiled kernels cannot be kept in {FOLDER} ({error.strerror}), so every "
                "launch compiles them again: set NUMBA_CACHE_DIR to another folder"
            )
            with suppress(OSError):
                draft.unlink()


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


class _Lock:
    """Lets one process compile while the others wait for its work. No result depends on it.

    The system releases the lock when its holder dies. On a disk without locks, nobody waits.
    """

    def __init__(self) -> None:
        self.depth = 0  # a kernel compiles those that it calls
        self.is_usable = True

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.is_usable and not self.depth:
                try:
                    _wait_for(stack.enter_context((FOLDER / "lock").open("a")))
                except OSError:
                    self.is_usable = False
            self.depth += 1
            try:
                yield
            finally:
                self.depth -= 1


def _wait_for(file: Any) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.05)
    raise TimeoutError


one_at_a_time = _Lock()
