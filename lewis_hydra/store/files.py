"""Write files so that a reader sees them whole or not at all, and read JSON that may be damaged."""

import errno
import json
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lewis_hydra.errors import UserError

log = logging.getLogger(__name__)

Json = dict[str, Any]
Content = bytes | memoryview
T = TypeVar("T")

_PAUSES_IF_STALE = (0, 0.05, 0.2, 1)  # seconds


class DamagedError(UserError):
    """A file of the store is not as it was written."""

    def __init__(self, path: str | Path, problem: str = "is missing or damaged") -> None:
        super().__init__(path, problem)
        self.path = Path(path)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path} {self.problem}: launching its run again repairs it"


def token() -> str:
    """Return a random word, to make a name unique."""
    return os.urandom(4).hex()


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Add the file's name to an error. A failed write, as on a full disk, comes without it."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def drafted(path: Path, data: Content, *, durable: bool = True) -> Iterator[Path]:
    """Write the data to a hidden file beside `path`, for the caller to rename or link."""
    draft = path.with_name(f".{path.name}.{token()}.tmp")
    try:
        with errors_naming(path), draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, data: Content, *, durable: bool = True) -> None:
    """Replace a file. If not `durable`, a power cut may leave it empty."""
    with drafted(path, data, durable=durable) as draft:
        draft.replace(path)


def write_json(path: Path, value: Json, *, durable: bool = True) -> None:
    write(path, encode(value), durable=durable)


def create_json(path: Path, value: Json) -> bool:
    """Create a file unless it exists. Of any number of racing callers, exactly one gets True."""
    with drafted(path, encode(value), durable=False) as draft:
        try:
            os.link(draft, path)  # atomic on NFS, unlike some clients' O_EXCL
        except FileExistsError:
            # NFS may have retried a link that had gone through.
            return draft.stat().st_nlink == 2
        return True


def set_aside(path: Path) -> None:
    """Rename a damaged file or folder, to make room for a new one."""
    with suppress(FileNotFoundError):
        path.rename(path.with_name(f"{path.name}.{token()}.damaged"))


def again_if_stale(read: Callable[[], T]) -> T:
    """Call a function that reads a file, and again if NFS says that it was replaced meanwhile."""
    for pause in _PAUSES_IF_STALE:
        try:
            return read()
        except OSError as error:
            # An error of safetensors has the text, but no number.
            if error.errno != errno.ESTALE and os.strerror(errno.ESTALE) not in str(error):
                raise
        time.sleep(pause)
    return read()


def read_bytes(path: str | Path) -> bytes | None:
    """Read a file, or return None if there is none."""
    try:
        return again_if_stale(Path(path).read_bytes)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def read_json(path: str | Path, schema: type = dict) -> Json | None:
    """Read a JSON object, or return None if the file is missing or damaged."""
    return decode(read_bytes(path) or b"", schema)


def read_record(path: str | Path, schema: type) -> Json | None:
    """Do as `read_json` does, but warn if the file is damaged."""
    if (data := read_bytes(path)) is None:
        return None
    if (record := decode(data, schema)) is None:
        log.warning("%s is damaged, and is ignored", path)
    return record


def decode(data: bytes, schema: type = dict) -> Json | None:
    """Parse a JSON object, or return None if it is broken or does not fit the schema."""
    try:
        value: Json = json.loads(data)  # unlike msgspec's parser, it takes NaN and Infinity
    except (ValueError, RecursionError):
        return None
    return value if fits(value, schema) else None


def fits(value: object, schema: type) -> bool:
    """Return whether a value fits a type, such as a msgspec `Struct`. Further keys are allowed."""
    try:
        msgspec.convert(value, schema)
    except msgspec.ValidationError:
        return False
    return True


def encode(value: Json) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"
