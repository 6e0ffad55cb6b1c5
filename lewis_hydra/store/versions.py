"""Compare the stored versions of a user's code with each other, and with the files on disk."""

import os
from collections.abc import Iterable, Iterator, Mapping
from difflib import unified_diff
from pathlib import Path

from lewis_hydra.store.code import OPENED_COPIES, is_source, read_content
from lewis_hydra.store.files import Content
from lewis_hydra.store.root import Store
from lewis_hydra.store.sweeps import first_launches
from lewis_hydra.store.syntax import without_layout

_LONGEST_DIFFED = 10**6  # bytes


def files_of(store: Store, version: str) -> dict[str, Content]:
    """Return a version's modules and the files that they read, by the names that the user knows."""
    folder = store.code / version
    modules = (p for p in folder.rglob("*.py") if is_source(p.relative_to(folder).as_posix()))
    files = {path.relative_to(folder).as_posix(): read_content(path) for path in modules}
    for path in (folder / OPENED_COPIES).rglob("*"):
        if path.is_file():
            files[path.relative_to(folder / OPENED_COPIES).as_posix()] = read_content(path)
    return files


def changed_on_disk(files: Mapping[str, Content], folders: list[Path]) -> list[str] | None:
    """List the files that differ in the first of these folders that has them.

    Return None if that cannot be told, since some are nowhere and the others are the same.
    """
    changed = []
    missing = not files
    for name, content in files.items():
        path = next((folder / name for folder in folders if os.path.isfile(folder / name)), None)
        if path is None:
            missing = True
        elif _meaning(name, read_content(path)) != _meaning(name, content):
            changed.append(name)
    return None if missing and not changed else changed


def describe_versions(store: Store, runs: Mapping[str, Iterable[str]]) -> str | None:
    """Say which version is newer and which is on disk, given each one's runs.

    Return None if they have the same files, as a task with other objects does.
    """
    files = {version: files_of(store, version) for version in runs}
    first, *others = files.values()
    if all(each == first for each in others):
        return None
    launched = first_launches(store)
    dates = {v: min(filter(None, map(launched.get, own)), default="") for v, own in runs.items()}
    ordered = sorted(runs, key=dates.__getitem__)
    notes: dict[str, list[str]] = {version: [] for version in ordered}
    if all(dates.values()) and len(set(dates.values())) == len(dates):
        notes[ordered[0]].append("older" if len(ordered) == 2 else "oldest")
        notes[ordered[-1]].append("newer" if len(ordered) == 2 else "newest")
    for version in ordered:
        changed = changed_on_disk(files[version], [Path.cwd()])
        if changed is not None:
            notes[version].append("not on disk" if changed else "on disk")
    return ", ".join(f"{v} ({', '.join(own)})" if own else v for v, own in notes.items())


def changed_lines(store: Store, first: str, second: str) -> Iterator[str]:
    """Yield the lines of a unified diff from one version to another."""
    before = files_of(store, first)
    after = files_of(store, second)
    for name in sorted(before.keys() | after.keys()):
        old = before.get(name, b"")
        new = after.get(name, b"")
        if old == new:
            continue
        if any(len(data) > _LONGEST_DIFFED or b"\0" in bytes(data) for data in (old, new)):
            yield f"{name} differs"
        else:
            titles = f"first/{name}", f"second/{name}"
            yield from unified_diff(_lines(old), _lines(new), *titles, lineterm="", n=2)


def _lines(content: Content) -> list[str]:
    return bytes(content).decode(errors="replace").splitlines()


def _meaning(name: str, content: Content) -> Content:
    return without_layout(bytes(content)) if name.endswith(".py") else content
