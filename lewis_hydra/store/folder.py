"""Read and write the files of one run. Whatever is read here has been checked."""

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zlib import crc32

from msgspec import Struct

from lewis_hydra.config import Config
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.store import formats
from lewis_hydra.store.files import (
    DamagedError,
    Json,
    decode,
    drafted,
    errors_naming,
    read_bytes,
    read_json,
    write,
)
from lewis_hydra.store.formats import Arrays, Checkpoint

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"
BEFORE_CAP = "before_cap.safetensors"  # the checkpoint that a larger budget starts from


class RunMovedError(UserError):
    """Another command took a run away while this one worked on it."""

    def __init__(self, folder: "RunFolder") -> None:
        super().__init__(f"run {folder.run_id} was removed or replaced meanwhile")


class _HistoryRow(Struct):
    step: int
    train_acc: float | None = None


@dataclass(frozen=True)
class RunFolder:
    """The folder of one run, whose name ends in the run's id."""

    path: Path

    @property
    def run_id(self) -> str:
        return self.path.name.rpartition("-")[2]

    @property
    def traceback_file(self) -> Path:
        return self.path / "traceback.txt"

    def write_config(self, config: Config, source: Json) -> None:
        """Freeze the config. A launch writes thousands, so only `finish` syncs it to the disk."""
        content = formats.encode_config(config, source, self.run_id)
        write(self.path / "config.json", content, durable=False)

    def source_version(self) -> Json:
        """Return the version and the commit of the code that planned the run."""
        self.setting()  # checks the file
        return dict((read_json(self.path / "config.json") or {})["source"])

    def setting(self) -> tuple[Config, int]:
        """Return the run's setting, as its config at seed 0, and its seed.

        All the seeds of a setting share that object, so do not change it.
        """
        return formats.read_config(self.path / "config.json", self.run_id)

    def config(self) -> Config:
        setting, seed = self.setting()
        return replace(setting, seed=seed)

    def result(self) -> Json | None:
        """Return the run's result, or None until it is done.

        A damaged one is None, with a warning.
        """
        if (data := read_bytes(path := self.path / "result.json")) is None:
            return None
        if (result := formats.decode_result(data, self.run_id)) is None:
            log.warning("%s", DamagedError(path, "is damaged"))
        return result

    def final_result(self) -> Json:
        """Return the result of a run that must be done."""
        if (result := self.result()) is None:
            lacking = f"{self.path / 'result.json'} is missing or damaged"
            raise UserError(f"run {self.run_id} has not finished: {lacking}")
        return result

    def metric_specs(self, result: Json) -> dict[str, Json]:
        """Return, by name, the spec of each user's metric that the result has a value of."""
        specs = self.setting()[0].metrics.extra | result.get("provenance", {}).get("metrics", {})
        return {name: spec for name, spec in specs.items() if name in result.get("extra", {})}

    def metric_versions(self) -> dict[str, str]:
        """Return, by name, a short hash of the user's metric or probe behind each value."""
        result = self.result() or {}
        specs = result.get("provenance", {}).get("probes", {}) | self.metric_specs(result)
        return {n: f"{crc32(repr(sorted(spec.items())).encode()):08x}" for n, spec in specs.items()}

    def write_result(self, result: Json) -> None:
        write(self.path / "result.json", formats.encode_result(result, self.run_id))

    def amend_result(self, result: Json, amend: Callable[[Json], Json]) -> None:
        """Change the stored result, unless the run was trained again since `result` was read.

        It is read anew, so that whatever another command has added meanwhile stays.
        """
        path = self.path / "result.json"
        if stored := self.result():
            content = formats.encode_result(amend(stored), self.run_id)
            # A draft moves with its folder, so a swap after this last look makes the rename fail.
            with suppress(FileNotFoundError), drafted(path, content) as draft:
                if _training(result) == _training(stored) == _training(self.result() or {}):
                    draft.replace(path)
                    return
        raise RunMovedError(self)

    def finish(
        self, result: Json, history: list[Json], agents: Arrays, files: Mapping[str, bytes]
    ) -> None:
        """Write all that a run leaves. The result comes last, and holds the others' checksums."""
        weights = formats.encode_arrays(agents)
        files = {**files, "history.jsonl": _lines(history), "agents.safetensors": weights}
        for name, content in files.items():
            write(self.path / name, content)
        with open(self.path / "config.json", "rb") as config:
            os.fsync(config.fileno())
        checksums = {name: formats.checksum(content) for name, content in files.items()}
        provenance = result.get("provenance", {}) | {"files": checksums}
        self.write_result(result | {"provenance": provenance})
        # What a finished run no longer needs, and drafts that a kill left behind.
        for path in (self.path / CHECKPOINT, self.traceback_file, *self.path.glob(".*.tmp")):
            path.unlink(missing_ok=True)

    def read(self, name: str, result: Json | None = None) -> bytes:
        """Read and check a file of this finished run. Pass the result if it is at hand."""
        result = result or self.final_result()
        if (data := read_bytes(path := self.path / name)) is None:
            raise DamagedError(path, "is missing")
        if checksum := formats.checksums(result).get(name):
            intact = formats.checksum(data) == checksum
        else:  # of version 0.1.0
            is_weights = name.endswith(".safetensors")
            intact = bool(formats.decode_arrays(data)) if is_weights else data.endswith(b"\n")
        if not intact:
            with suppress(OSError):
                os.utime(path)  # a launch reads only the files that are newer than the result
            raise DamagedError(path, "is damaged")
        return data

    def check_files(self, result: Json, *, thorough: bool = False) -> None:
        """Raise if a file of this finished run is damaged.

        Unless `thorough`, one of the right size that is no newer than the result is not read.
        """
        finished_at = (self.path / "result.json").stat().st_mtime_ns
        for name, checksum in formats.checksums(result).items():
            with suppress(FileNotFoundError):
                file = (self.path / name).stat()
                sized = checksum.startswith(f"{file.st_size}:") if checksum else file.st_size
                if sized and file.st_mtime_ns <= finished_at and not thorough:
                    continue
            self.read(name, result)

    def history(self, result: Json | None = None) -> list[Json]:
        """Return a row for each evaluation so far. A metric that was edited since has no curve."""
        result = result or self.result()
        return self._final_history(result) if result else self._history_so_far()

    def _final_history(self, result: Json) -> list[Json]:
        lines = self.read("history.jsonl", result).splitlines()
        try:
            rows: list[Json] = json.loads(b"[%s]" % b",".join(lines))
        except ValueError:  # it has no checksum
            raise DamagedError(self.path / "history.jsonl", "is damaged") from None
        rescored = result.get("provenance", {}).get("metrics")
        logged = self.setting()[0].metrics.extra if rescored else {}
        edited = [name for name, spec in logged.items() if rescored.get(name, spec) != spec]
        # What a probe has measured since, by name and step. A snapshot may lie between evaluations.
        curves = result.get("provenance", {}).get("curves", {})
        by_step = {row["step"]: row for row in without_metrics(rows, [*edited, *curves])}
        for name, curve in curves.items():
            for step, value in curve.items():
                by_step.setdefault(int(step), {"step": int(step)})[EXTRA + name] = value
        return [by_step[step] for step in sorted(by_step)]

    def _history_so_far(self) -> list[Json]:
        state = formats.read_checkpoint_state(self.path / CHECKPOINT)
        saved = state["history"] if state else []
        # What follows the last line end is being written, or was cut short by a kill.
        *lines, _ = (read_bytes(path := self.path / "history.jsonl") or b"").split(b"\n")
        rows = [row for line in lines if (row := decode(line, _HistoryRow))]
        if len(rows) < len(lines) or json.dumps(rows[: len(saved)]) != json.dumps(saved):
            log.warning("%s", DamagedError(path, "is damaged, or differs from the checkpoint"))
        return rows

    def write_history(self, rows: list[Json]) -> None:
        write(self.path / "history.jsonl", _lines(rows))

    def append_history(self, row: Json) -> None:
        with errors_naming(path := self.path / "history.jsonl"), path.open("ab") as file:
            file.write(_lines([row]))

    def write_checkpoint(
        self, arrays: Arrays, step: int, state: Json, name: str = CHECKPOINT
    ) -> None:
        header = {"step": str(step), "state": json.dumps(state)}
        write(self.path / name, formats.encode_sealed_arrays(arrays, self.run_id, **header))

    def checkpoint(self, name: str = CHECKPOINT) -> Checkpoint | None:
        """Read a checkpoint, or return None if there is none. A damaged one also warns."""
        if not (path := self.path / name).exists():
            return None
        if (checkpoint := formats.read_checkpoint(path, self.run_id)) is None:
            log.warning("the checkpoint %s is damaged: the run starts again", path)
        return checkpoint

    def checkpoint_step(self) -> int:
        """Return how many steps the checkpoint has, or 0 if there is none."""
        if state := formats.read_checkpoint_state(path := self.path / CHECKPOINT):
            return int(state["progress"]["step"])
        if path.exists():
            log.warning("the checkpoint %s is damaged", path)
        return 0

    def agents(self) -> Arrays:
        """Return the agents' final weights."""
        if (arrays := formats.decode_arrays(self.read("agents.safetensors"))) is None:
            raise DamagedError(self.path / "agents.safetensors")
        return arrays

    def write_snapshot(self, step: int, agents: Arrays) -> None:
        (self.path / "snapshots").mkdir(exist_ok=True)
        content = formats.encode_sealed_arrays(agents, f"{self.run_id} {step}")
        write(self.path / f"snapshots/{step}.safetensors", content)

    def snapshot_steps(self) -> list[int]:
        paths = self.path.glob("snapshots/*.safetensors")
        return sorted(int(path.stem) for path in paths if path.stem.isdecimal())

    def snapshot(self, step: int) -> Arrays:
        """Return the agents' weights after so many steps."""
        steps = self.snapshot_steps()
        if step not in steps:
            shown = steps if len(steps) < 9 else [*steps[:3], "...", steps[-1]]
            kept = ", ".join(map(str, shown)) or "none: train it with training.snapshot_every=N"
            raise UserError(f"run {self.run_id} has no snapshot at step {step}. It has {kept}")
        path = self.path / f"snapshots/{step}.safetensors"
        agents = formats.decode_snapshot(read_bytes(path) or b"", f"{self.run_id} {step}")
        if agents is None:
            raise UserError(f"{path} is damaged: delete it, or train the run again with redo=true")
        return agents


def readable_configs(folders: Iterable[RunFolder]) -> list[Config]:
    """Return the configs of these runs, less any that is missing or damaged."""
    configs = []
    for folder in folders:
        with suppress(UserError):
            configs.append(folder.config())
    return configs


def without_metrics(history: list[Json], names: Iterable[str]) -> list[Json]:
    """Return the history less the curves of these metrics of a user's."""
    if not (keys := {EXTRA + name for name in names}):
        return history
    return [{key: value for key, value in row.items() if key not in keys} for row in history]


def _training(result: Json) -> object:
    """Return what tells one training of a run from another."""
    return result.get("train_seconds"), formats.checksums(result)


def _lines(rows: list[Json]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
