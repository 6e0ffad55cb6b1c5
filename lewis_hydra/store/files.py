"""Writes that a reader sees whole or not at all."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@contextmanager
def _draft(path: Path, data: bytes, *, durable: bool) -> Iterator[Path]:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Replace a file. If not `durable`, a power cut may leave it empty."""
    with _draft(path, data, durable=durable) as draft:
        draft.replace(path)


def write_json(path: Path, value: Json, *, durable: bool = True) -> None:
    write(path, _encode(value), durable=durable)


def create_json(path: Path, value: Json) -> bool:
    """Create a file unless it exists. Of any number of racing callers, exactly one gets True."""
    with _draft(path, _encode(value), durable=False) as draft:
        try:
            os.link(draft, path)  # atomic on NFS, unlike some clients' O_EXCL
        except FileExistsError:
            # NFS may have retried a link that had gone through.
            return draft.stat().st_nlink == 2
        return True


def read_json(path: Path) -> Json | None:
    """None if the file is missing or damaged."""
    try:
        value = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def _encode(value: Json) -> bytes:
    return json.dumps(value, indent=1).encode() + b"\n"
