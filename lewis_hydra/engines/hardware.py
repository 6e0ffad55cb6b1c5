"""Choose the device, precision and engine of a run on this machine, and set PyTorch up for them."""

import logging
import os
import platform
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from lewis_hydra.config import Config
from lewis_hydra.engines.table import WIDE, choose_engine, plays_on_trees
from lewis_hydra.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """Where and how a run computes."""

    device: torch.device
    precision: str
    path: str  # the engine, as `training.path` names it
    uses_blas: bool = False  # whether SciPy does the matrix products, and not PyTorch

    @property
    def name(self) -> str:
        if self.device.type == "cuda":
            return torch.cuda.get_device_name(self.device)
        return f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"


def choose_hardware(config: Config) -> Hardware:
    device = _choose_device(config)
    on_gpu = device.type == "cuda"
    path = choose_engine(config, device.type)
    precision = config.training.precision
    has_tf32 = on_gpu and torch.cuda.get_device_capability(device) >= (8, 0)
    if precision == "auto":
        precision = _choose_precision(config, on_gpu)
    elif precision == "tf32" and not has_tf32:
        log.warning("training.precision=tf32 needs a GPU that has it: using fp32")
    if precision == "tf32" and not has_tf32:
        precision = "fp32"
    uses_blas = path == "shared" and precision == "fp32" and plays_on_trees(config)
    return Hardware(device, precision, path, uses_blas)


def _choose_precision(config: Config, on_gpu: bool) -> str:
    """Choose by the machine and the agents' width, so that a treatment keeps its control's."""
    if config.training.path == "reference":  # which is asked for as a strict check
        return "fp32"
    if on_gpu:
        return "tf32"
    wide = config.built_in_networks and config.agent.widest >= WIDE
    return "bf16" if wide and cpu_has_bf16() else "fp32"


def cpu_has_bf16() -> bool:
    """Return whether the CPU has bf16 instructions. PyTorch emulates them, but slowly."""
    from llvmlite.binding import get_host_cpu_features  # Numba's, which only `shared` loads

    return bool(get_host_cpu_features().get("avx512bf16"))


def _choose_device(config: Config) -> torch.device:
    available = torch.cuda.is_available()
    if config.training.path == "shared":
        return torch.device("cpu")
    if config.device == "auto":
        return torch.device("cuda" if available else "cpu")
    device = torch.device(config.device)
    if device.type == "cuda" and (
        not available or (device.index or 0) >= torch.cuda.device_count()
    ):
        raise UserError(f"device={config.device}, but PyTorch finds no such GPU here")
    return device


@contextmanager
def tensor_float_32(enabled: bool) -> Iterator[None]:
    """Allow or forbid TF32, also in cuDNN, which a user's agents may call and which allows it.

    PyTorch has two kinds of flag for it. `torch.backends.cudnn.flags` fails unless they agree.
    """
    cudnn: Any = torch.backends.cudnn
    matmul = torch.backends.cuda.matmul
    before = []
    newer = [matmul, cudnn.conv, cudnn.rnn] if hasattr(cudnn, "conv") else []
    for name, owners in (("allow_tf32", [matmul, cudnn]), ("fp32_precision", newer)):
        for owner in owners:
            with suppress(RuntimeError):  # the user has set the newer alone
                before.append((owner, name, getattr(owner, name)))
    matmul.allow_tf32 = cudnn.allow_tf32 = enabled
    for owner in newer:
        owner.fp32_precision = "tf32" if enabled else "ieee"
    try:
        yield
    finally:
        for owner, name, value in before:
            setattr(owner, name, value)


@contextmanager
def computing(hardware: Hardware, threads: int) -> Iterator[None]:
    """Set PyTorch's and NumPy's threads and the current GPU for a run, and restore them after.

    Only the library that does the matrix products gets the threads, since two pools would fight for
    the cores.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1 if hardware.uses_blas else threads)
    torch.set_flush_denormal(True)  # Adam's moments decay into denormal numbers, which are slow
    try:
        current_gpu = torch.cuda.device(hardware.device if hardware.device.type == "cuda" else -1)
        with threadpool_limits(threads if hardware.uses_blas else 1, user_api="blas"), current_gpu:
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


_WHEELS = "install another build of torch (docs/guide/cluster.md says which)"


def require_offered_gpu(config: Config) -> None:
    """Refuse to train on the CPU, many times more slowly, where a run was given a GPU."""
    offered = os.environ.get("CUDA_VISIBLE_DEVICES", "") not in ("", "-1", "NoDevFiles")
    expected = config.device.startswith("cuda") or (config.device == "auto" and offered)
    if expected and config.training.path != "shared" and (trouble := gpu_trouble()):
        raise UserError(f"the run was given a GPU, but {trouble}. device=cpu asks for no GPU")


def gpu_trouble() -> str | None:
    """Say why this build of torch cannot use the GPU and what to do, or return None if it can."""
    build = f"torch {torch.__version__}"
    with warnings.catch_warnings(action="ignore"):  # torch's own, at much greater length
        if torch.cuda.is_available():
            major, minor = torch.cuda.get_device_capability()
            if not torch.version.cuda or has_kernels(torch.cuda.get_arch_list(), major, minor):
                return None
            card = f"{torch.cuda.get_device_name()} (sm_{major}{minor})"
            return f"{build}, for CUDA {torch.version.cuda}, has no kernels for {card}: {_WHEELS}"
    if not torch.version.cuda:
        return f"{build} was built without CUDA: {_WHEELS}"
    return (
        f"{build} needs a driver for CUDA {torch.version.cuda}, and finds none: if `nvidia-smi` "
        f"shows an older CUDA version, {_WHEELS}"
    )


def has_kernels(architectures: list[str], major: int, minor: int) -> bool:
    """Return whether a build of torch for these architectures runs on a GPU of this version.

    sm_80 runs on 8.0 to 8.9. The driver compiles compute_80 for anything from 8.0 on.
    """
    return any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    )
