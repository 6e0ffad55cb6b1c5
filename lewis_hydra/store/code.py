"""Snapshots of code, named by their content: the package for a job, a user's files for a run."""

import hashlib
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from lewis_hydra.store.provenance import PACKAGE
from lewis_hydra.store.root import Store


def digest(files: Mapping[str, bytes]) -> str:
    total = hashlib.sha256()
    for name in sorted(files):
        total.update(name.encode() + b"\0" + hashlib.sha256(files[name]).digest())
    return total.hexdigest()[:16]


def save_files(store: Store, files: Mapping[str, bytes]) -> Path:
    target = store.code / digest(files)
    if not target.exists():
        draft = _draft(store)
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        _publish(draft, target)
    return target


def snapshot_package(store: Store) -> Path:
    """A folder to put on the import path. Compiled kernels come along, and stay valid."""
    sources = {str(path.relative_to(PACKAGE)): path.read_bytes() for path in PACKAGE.rglob("*.py")}
    target = store.code / digest(sources)
    if not target.exists():
        draft = _draft(store)
        shutil.copytree(PACKAGE, draft / PACKAGE.name, ignore=shutil.ignore_patterns("*.pyc"))
        _publish(draft, target)
    return target


def _draft(store: Store) -> Path:
    draft = store.code / f".{secrets.token_hex(4)}.tmp"
    draft.mkdir(parents=True)
    return draft


def _publish(draft: Path, target: Path) -> None:
    try:
        draft.rename(target)
    except OSError:
        shutil.rmtree(draft)
        if not target.exists():  # otherwise another launch saved the same code first
            raise
