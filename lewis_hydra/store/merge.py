"""Copy another store's runs into this one. Each arrives by one rename, and none is overwritten."""

import logging
import os
import shutil
from collections import Counter
from pathlib import Path

from lewis_hydra.errors import UserError
from lewis_hydra.store import trash
from lewis_hydra.store.claims import LIVE, had_finished, run_state
from lewis_hydra.store.code import load_files, save_files, user_code_digests
from lewis_hydra.store.files import DamagedError, again_if_stale, read_bytes, write
from lewis_hydra.store.folder import RunFolder
from lewis_hydra.store.formats import messages_by_input
from lewis_hydra.store.owners import LiveOwners, holding
from lewis_hydra.store.root import Store
from lewis_hydra.store.sweeps import copy_sweeps

log = logging.getLogger(__name__)

LEFT_OUT = "left out"
_KEPT = "here already with another language, which is kept"
_REPLACED = "copied over an unfinished or damaged one, now in the trash"


def merge(source: Store, store: Store) -> Counter[str]:
    """Copy the runs of `source`, which is only read, and count what became of them."""
    store.prepare()
    outcomes: Counter[str] = Counter()
    for name in user_code_digests(source):  # first, so that no run is here without its code
        try:
            save_files(store, name, load_files(source, name))
        except DamagedError as error:
            log.warning("left out: %s %s", error.path, error.problem)
    ours = store.folders()
    theirs = source.folders()
    live_owners = LiveOwners(source)
    whole = {run for run in ours.keys() & theirs.keys() if _is_whole(ours[run])}
    # Another CPU rounds differently, and so finds another language under the same id.
    differing = {run for run in whole if _language(ours[run]) != _language(theirs[run])}
    for run, folder in theirs.items():
        try:
            parent = folder.config().parent
            result = folder.result()
            if run in whole or (run in ours and not result):
                outcomes[_KEPT if result and run in differing else "here already"] += 1
                continue
            if parent in differing:
                raise UserError(f"it learnt from {parent}, which speaks another language here")
            _check(folder, live_owners)
            _copy(folder, store, ours.get(run))
            outcomes[_REPLACED if run in ours else "copied"] += 1
        except UserError as error:
            damaged = isinstance(error, DamagedError) and f"{error.path} {error.problem}"
            log.warning("left out run %s: %s", run, damaged or error)
            outcomes[LEFT_OUT] += 1
    copy_sweeps(source, store)
    return outcomes


def _check(folder: RunFolder, live_owners: LiveOwners) -> None:
    if result := folder.result():
        folder.check_files(result, thorough=True)
    elif had_finished(folder):
        raise DamagedError(folder.path / "result.json")
    elif run_state(folder, live_owners) in LIVE:
        raise UserError("it is still queued or running")
    for step in folder.snapshot_steps():
        folder.snapshot(step)


def _copy(theirs: RunFolder, store: Store, ours: RunFolder | None) -> None:
    with holding(store) as owner:
        draft = trash.draft_path(owner)
        try:
            _copy_files(theirs.path, draft)
            trash.discard(store, [ours] if ours else [], "replaced")
            draft.rename(store.runs / theirs.path.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _is_whole(folder: RunFolder) -> bool:
    try:
        folder.setting()
        if result := folder.result():
            folder.check_files(result)
    except DamagedError:
        return False
    return bool(result)


def _language(folder: RunFolder) -> set[tuple[str, ...]]:
    return messages_by_input(read_bytes(folder.path / "language.csv") or b"")


def _copy_files(source: Path, target: Path) -> None:
    """Copy a folder with its files' times, but our permissions, as the source may be read-only."""
    target.mkdir()
    for path in source.iterdir():
        if path.is_symlink():  # it could bring any file of ours into a store that we share
            raise UserError(f"{path} is a link")
        if path.is_dir():
            _copy_files(path, target / path.name)
        elif path.is_file() and not path.name.startswith("."):
            times = path.stat()
            write(target / path.name, again_if_stale(path.read_bytes))
            os.utime(target / path.name, ns=(times.st_atime_ns, times.st_mtime_ns))
