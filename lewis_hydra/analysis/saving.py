"""Write an analysis's files into a folder, and lose nothing that a user has there."""

import logging
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from lewis_hydra.store.files import read_json, write, write_json
from lewis_hydra.store.formats import checksum

log = logging.getLogger(__name__)

_WRITTEN = ".lewis-hydra.json"  # by name, the checksum of each file as we wrote it


def write_files(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write these files, and return their paths.

    A file that is in the way is replaced only if it is still as we wrote it. Any other is moved to
    a new folder `kept-N`.
    """
    written = read_json(folder / _WRITTEN) or {}
    checksums = {name: checksum(content) for name, content in files.items()}
    present = {n: checksum((folder / n).read_bytes()) for n in files if (folder / n).is_file()}
    changed = [n for n, found in present.items() if found not in (written.get(n), checksums[n])]
    if changed:
        kept = next(path for n in count(1) if not (path := folder / f"kept-{n}").exists())
        for name in changed:
            (kept / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).rename(kept / name)
        listed = ", ".join(changed[:3]) + (", ..." if changed[3:] else "")
        log.warning("files that may hold your own changes were moved to %s: %s", kept, listed)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write(folder / name, content, durable=False)
    write_json(folder / _WRITTEN, written | checksums)
    return [folder / name for name in files]
