"""Keep a record of each launch, and join the launches that share a name into a sweep.

A record never changes, and its file is named by its content. So damage shows, launches at once need
no lock, and two stores' records are merged by copying them.
"""

import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path
from textwrap import shorten
from typing import NamedTuple

from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json, read_json, write_json
from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.root import Store

log = logging.getLogger(__name__)


class Sweep(NamedTuple):
    """All the launches of one name."""

    name: str
    command: str  # this, the date and the commit are the latest launch's
    date: str
    commit: str | None
    runs: frozenset[str]  # the ids that any of its launches planned
    earlier: tuple[str, ...] = ()  # the other commands of its launches, oldest first
    # The design. Both are None if a launch did not record them, as none did before version 0.4.0.
    axes: tuple[str, ...] | None = None  # the dotted keys and the groups that were swept
    interpolations: dict[str, str] | None = None  # by dotted key, its text, such as "${seed}"


def record(store: Store, sweep: Sweep) -> None:
    launch = sweep._asdict() | {"runs": sorted(sweep.runs)}
    del launch["earlier"]
    _write(store, launch)


def read_sweeps(store: Store) -> list[Sweep]:
    """Read the store's sweeps, with the one that was launched last at the end."""
    sweeps: dict[str, Sweep] = {}
    for launch in sorted(_records(store), key=lambda launch: launch["date"]):
        latest = Sweep(**launch)._replace(runs=frozenset(launch["runs"]))
        if latest.axes is not None:
            latest = latest._replace(axes=tuple(latest.axes))
        if latest.name in sweeps:
            latest = _join(sweeps.pop(latest.name), latest)
        sweeps[latest.name] = latest
    return list(sweeps.values())


def first_launches(store: Store) -> dict[str, str]:
    """Return, by run, the date of the first launch that planned it."""
    latest_first = sorted(_records(store), key=lambda launch: launch["date"], reverse=True)
    return {run: launch["date"] for launch in latest_first for run in launch["runs"]}


def find_sweep(store: Store, name: str) -> Sweep:
    sweeps = {sweep.name: sweep for sweep in read_sweeps(store)}
    if name not in sweeps:
        known = shorten(", ".join(reversed(sweeps)), 500, placeholder=" ...") or "none"
        raise UserError(f"{store.root} has no sweep named {name!r} (it has {known})")
    return sweeps[name]


def runs_of(store: Store, name: str) -> set[str]:
    """Return the ids of a sweep's runs, including any that have been removed since."""
    return set(find_sweep(store, name).runs)


def folders_of(store: Store, sweep: Sweep) -> list[RunFolder]:
    """List a sweep's stored runs, less any whose launch was killed before it wrote the config."""
    folders = (folder for run, folder in store.folders().items() if run in sweep.runs)
    return [folder for folder in folders if any(folder.path.glob("*.json"))]


def copy_sweeps(source: Store, target: Store) -> None:
    for launch in _records(source):
        _write(target, launch)


def _join(before: Sweep, latest: Sweep) -> Sweep:
    """Add a launch to the earlier launches of its name."""
    commands = (*before.earlier, before.command)
    earlier = tuple(command for command in commands if command != latest.command)
    joined = latest._replace(runs=before.runs | latest.runs, earlier=earlier)
    if before.runs <= latest.runs:
        return joined
    if before.axes is None or latest.axes is None:
        return joined._replace(axes=None, interpolations=None)
    axes = tuple(dict.fromkeys(before.axes + latest.axes))
    interpolations = (before.interpolations or {}) | (latest.interpolations or {})
    return joined._replace(axes=axes, interpolations=interpolations)


def _records(store: Store) -> Iterable[Json]:
    for path in sorted((store.root / "sweeps").glob("*.json")):
        launch = read_json(path)
        if launch is not None and path == _path(store, launch):
            yield launch
        else:
            log.warning("left out: %s is damaged, or is a copy", path)


def _write(store: Store, launch: Json) -> None:
    path = _path(store, launch)
    path.parent.mkdir(exist_ok=True)
    write_json(path, launch)


def _path(store: Store, launch: Json) -> Path:
    digest = hashlib.sha256(json.dumps(launch, sort_keys=True).encode()).hexdigest()
    return store.root / "sweeps" / f"{digest[:16]}.json"
