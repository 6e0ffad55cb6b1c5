"""Sweeps of the Lewis signalling game, configured with Hydra.

The names in `__all__` are the public Python API (docs/extending.md). Submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lewis_hydra.version import __version__ as __version__

if TYPE_CHECKING:
    from lewis_hydra.api import Run, bosdis, load_results, load_run, posdis, topsim, train
    from lewis_hydra.errors import UserError

__all__ = ["Run", "UserError", "bosdis", "load_results", "load_run", "posdis", "topsim", "train"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'lewis_hydra' has no attribute {name!r}")
    return getattr(import_module("lewis_hydra.api"), name)
