"""Encode and check the files of a run: its config, its result, its weights and its checkpoints.

A config, a result and a checkpoint carry their own checksum, which also covers the run's id, so
that another run's file does not pass. The result lists the checksums of the run's other files.
A file's own checksum is its field `seal`. Version 0.1.0 wrote no checksums.
"""

import csv
import io
import json
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zlib import crc32

from msgspec import Struct, to_builtins
from safetensors import SafetensorError, safe_open

from lewis_hydra.config import Config, from_dict, run_id
from lewis_hydra.config.keys import UnknownKeyError
from lewis_hydra.errors import UserError
from lewis_hydra.store.files import (
    DamagedError,
    Json,
    again_if_stale,
    decode,
    encode,
    fits,
    read_bytes,
)

if TYPE_CHECKING:
    from numpy.typing import NDArray

Arrays = dict[str, "NDArray[Any]"]
Checkpoint = tuple[Arrays, Json]  # the tensors, and the rest of the training's state

FORMAT = 2  # the one that is written; every earlier one is read too

_MARK = b"lewis-crc32:"  # followed by eight hex digits
_BLANK = _MARK.decode() + "0" * 8
_FILES_OF_0_1_0 = ("history.jsonl", "language.csv", "language_test.csv", "agents.safetensors")


class _ConfigFile(Struct):
    format: int
    config: dict[str, Any]
    source: dict[str, Any]


class _Result(Struct):
    converged: bool
    steps: int
    train_acc: float
    test_acc: float | None


class _Progress(Struct):
    step: int


class _CheckpointState(Struct):
    history: list[Any]
    seconds: float
    threads: int
    progress: _Progress


def encode_config(config: Config, source: Json, run: str) -> bytes:
    """Encode a config.json. `source` is the version of the code, and `run` the run's id."""
    resolved = {"batch_size": config.batch_size, "entropy_weight": config.entropy_weight}
    record = {
        "format": FORMAT,
        "config": to_builtins(config),
        "resolved": resolved,
        "source": source,
    }
    return _with_checksum(encode(record | {"seal": _BLANK}), run)


def read_config(path: Path, run: str) -> tuple[Config, int]:
    """Read the setting and the seed of the run with the id `run`."""
    data = read_bytes(path) or b""
    if (record := decode(data, _ConfigFile)) is None:
        raise DamagedError(path)
    changed = DamagedError(path, "was changed, or is another run's")
    if "seal" in record and not _json_is_intact(data, record, run):
        raise changed
    if record["format"] > FORMAT:
        raise UserError(f"{path} needs a newer lewis-hydra: it has format {record['format']}")
    try:
        seed = record["config"].pop("seed")
        setting = _setting(json.dumps(record["config"]))
        if "seal" not in record and run_id(replace(setting, seed=seed)) != run:
            raise changed
    except UnknownKeyError as error:
        if "seal" in record:
            raise UserError(f"{path} needs a newer lewis-hydra: {error}") from None
        raise DamagedError(path, f"has an {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        raise DamagedError(path) from None
    return setting, seed


@lru_cache(maxsize=4096)
def _setting(text: str) -> Config:
    """Parse a config once, so that all the seeds of a setting share one object."""
    return from_dict(json.loads(text))


def encode_result(result: Json, run: str) -> bytes:
    """Encode a result.json.

    Its checksum lies under `provenance`, with all else that two equal runs may differ in.
    """
    provenance = result.get("provenance", {}) | {"seal": _BLANK}
    return _with_checksum(encode(result | {"provenance": provenance}), run)


def decode_result(data: bytes, run: str) -> Json | None:
    """Parse a result, or return None unless it is intact and that of this run."""
    if (result := decode(data)) is None:
        return None
    if _MARK not in data and b'"seal"' not in data:  # as version 0.1.0 wrote it
        return result if fits(result, _Result) else None
    if not _json_is_intact(data, result, run):
        return None
    del result["provenance"]["seal"]
    return result


def checksum(data: bytes) -> str:
    return f"{len(data)}:{crc32(data):08x}"


def checksums(result: Json) -> dict[str, str | None]:
    """Return `SIZE:CRC32` of each file that the run left, or None where it was not recorded."""
    provenance = result.get("provenance")
    return provenance.get("files", dict.fromkeys(_FILES_OF_0_1_0)) if provenance else {}


def encode_arrays(arrays: Arrays, **metadata: str) -> bytes:
    from safetensors.numpy import save  # keeps NumPy out of planning

    return save(arrays, metadata or None)


def decode_arrays(data: bytes) -> Arrays | None:
    from safetensors.numpy import load

    try:
        return load(data)
    except (SafetensorError, ValueError, KeyError):
        return None


def encode_sealed_arrays(arrays: Arrays, run: str, **metadata: str) -> bytes:
    """Encode a checkpoint or a snapshot, with a checksum that also covers the text `run`."""
    return _with_checksum(encode_arrays(arrays, seal=_BLANK, **metadata), run)


def read_checkpoint(path: Path, run: str) -> Checkpoint | None:
    """Read a checkpoint, or return None unless it is intact and that of this run."""
    data = read_bytes(path) or b""
    if _MARK in data and not _is_intact(data, run):
        return None
    arrays = decode_arrays(data)
    state = read_checkpoint_state(path)
    return None if arrays is None or state is None else (arrays, state)


def read_checkpoint_state(path: Path) -> Json | None:
    """Read a checkpoint without its tensors, or return None if it is missing or damaged."""

    def read_header() -> dict[str, str]:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}

    try:
        return decode(again_if_stale(read_header).get("state", "").encode(), _CheckpointState)
    except (SafetensorError, OSError):
        return None


def decode_snapshot(data: bytes, run: str) -> Arrays | None:
    """Return a snapshot's weights, or None unless they are intact and were saved for `run`."""
    return decode_arrays(data) if _is_intact(data, run) else None


def _with_checksum(data: bytes, run: str) -> bytes:
    """Fill in the `_BLANK` that the data holds."""
    before, _, after = data.partition(_BLANK.encode())
    return before + _MARK + _crc(run, before, after) + after


def _is_intact(data: bytes, run: str) -> bool:
    before, _, rest = data.partition(_MARK)
    return rest[:8] == _crc(run, before, rest[8:])


def _json_is_intact(data: bytes, record: Json, run: str) -> bool:
    """Check a JSON file, whose spacing an editor, or git on Windows, may have changed."""
    return _is_intact(data, run) or _is_intact(encode(record), run)


def _crc(run: str, before: bytes, after: bytes) -> bytes:
    return b"%08x" % crc32(after, crc32(run.encode() + before + _MARK))


def messages_by_input(language_file: bytes) -> set[tuple[str, ...]]:
    """Reduce a language file to what two runs can be compared by.

    A user's objects go by their row, since only newer files have their words.
    """
    rows = csv.reader(io.StringIO(language_file.decode(errors="replace"), newline=""))
    header = next(rows, [])
    start = header.index("object") if "object" in header else None
    return {tuple(row if start is None else row[start : start + 1] + row[-1:]) for row in rows}
