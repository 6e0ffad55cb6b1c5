"""Check one machine: its file system, its device and the W&B server."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from lewis_hydra.config import Config
from lewis_hydra.config.wandb import WandbConfig
from lewis_hydra.doctor import FAILED, OK, WARNING, Check
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.composition import compose
from lewis_hydra.launching.slots import slots_for
from lewis_hydra.store import Store
from lewis_hydra.store.files import create_json, read_json, write_json
from lewis_hydra.tracking.client import base_url, require_server

CLAIMS_AT_ONCE = 8
MOST_SKEW_SECONDS = 60  # a file's age tells whether a launch on another machine is alive
LEAST_FREE_GB = 1
_ELSEWHERE = "Put the store on another file system, such as NFS, Lustre, GPFS or a local disk"
# The two ends of what people train: small steps are bound by Python, large ones by arithmetic.
_SETTINGS = (
    ["recipe=fast", "game.i_val=10", "channel.c_voc=10", "channel.c_len=6"],
    ["recipe=paper", "game.i_val=100", "channel.c_voc=100", "channel.c_len=3"],
)


@dataclass(frozen=True)
class Doctor:
    """What to check on a machine. A SLURM job takes it to a node."""

    store: Store
    configs: list[Config]
    wandb: WandbConfig

    @classmethod
    def of(cls, store: Store, config: Config) -> "Doctor":
        configs = [replace(compose(words)[0], device=config.device) for words in _SETTINGS]
        return cls(store, configs, config.wandb)

    def check_machine(self, *, asked_for_gpu: bool = False) -> Iterator[Check]:
        yield from check_files(self.store)
        (slot,) = slots_for(1, self.configs)
        os.environ.update(slot.environment)  # as a worker would have it, before torch looks
        from lewis_hydra.doctor.device import check_device

        device = self.configs[0].device
        expects_gpu = bool(slot.gpu or asked_for_gpu) if device == "auto" else device != "cpu"
        yield from check_device(self.store, self.configs, expects_gpu)
        yield check_wandb_server(self.wandb)


def check_files(store: Store) -> Iterator[Check]:
    """Check that the store's file system does what claims and checkpoints rely on."""
    try:
        store.root.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".doctor", dir=store.root) as scratch:
            problem = _file_system_problem(Path(scratch) / "claim.json")
    except OSError as error:
        problem = f"cannot be written ({error.strerror}). Free some space, or choose another store"
    if problem:
        yield Check(FAILED, "store", f"{store.root} {problem}")
        return
    free = shutil.disk_usage(store.root).free / 1e9
    yield Check(OK, "store", f"claims and atomic writes work in {store.root}; {free:,.0f} GB free")
    if free < LEAST_FREE_GB:
        yield Check(WARNING, "store", "a run fails when the disk is full: free some space")


def _file_system_problem(path: Path) -> str | None:
    write_json(writable := path.with_name("result.json"), {"version": 1})
    try:
        with ThreadPoolExecutor(CLAIMS_AT_ONCE) as pool:
            won = list(pool.map(lambda n: create_json(path, {"thread": n}), range(CLAIMS_AT_ONCE)))
    except OSError as error:
        return f"has no hard links ({error.strerror}), which claims need. {_ELSEWHERE}"
    if sum(won) != 1 or read_json(path) != {"thread": won.index(True)}:
        return f"let {sum(won)} of {CLAIMS_AT_ONCE} workers claim one run. {_ELSEWHERE}"
    write_json(writable, {"version": 2})
    if read_json(writable) != {"version": 2}:
        return f"does not replace files when asked to. {_ELSEWHERE}"
    os.utime(writable)
    if abs(skew := writable.stat().st_mtime - time.time()) > MOST_SKEW_SECONDS:
        return (
            f"dates files {skew:+,.0f} s from this machine's clock, so live launches may be taken "
            "for dead. Ask the administrator to synchronise the clocks"
        )
    return None


def check_wandb_server(options: WandbConfig) -> Check:
    if options.mode != "online":
        return Check(OK, "W&B", f"not called, since wandb.mode={options.mode}")
    try:
        require_server(options.timeout_seconds)
    except UserError as error:
        return Check(FAILED, "W&B", str(error))
    return Check(OK, "W&B", f"{base_url()} answers, and takes the key")
