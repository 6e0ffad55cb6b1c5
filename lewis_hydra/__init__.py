"""Sweeps of the Lewis signalling game, configured with Hydra.

The names in `__all__` are the public Python API (docs/reference/python.md). Submodules are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lewis_hydra.errors import refuse_windows
from lewis_hydra.version import __version__ as __version__

if TYPE_CHECKING:
    from lewis_hydra.api.launching import *  # noqa: F403
    from lewis_hydra.api.results import *  # noqa: F403
    from lewis_hydra.api.runs import Run as Run
    from lewis_hydra.api.runs import load_run as load_run
    from lewis_hydra.api.scoring import *  # noqa: F403
    from lewis_hydra.errors import UserError as UserError
    from lewis_hydra.game.agents.sender_receiver import Receiver as Receiver
    from lewis_hydra.game.agents.sender_receiver import Sender as Sender

_HOMES = {
    "api.launching": ("train", "launch"),
    "api.results": ("load_results", "load_history", "compare"),
    "api.runs": ("Run", "load_run"),
    "api.scoring": ("topsim", "posdis", "bosdis", "score"),
    "game.agents.sender_receiver": ("Sender", "Receiver"),
    "errors": ("UserError",),
}
__all__ = [name for names in _HOMES.values() for name in names]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that the command line starts quickly."""
    for home, names in _HOMES.items():
        if name in names:
            if home not in ("api.scoring", "errors"):
                refuse_windows()
            return getattr(import_module(f"lewis_hydra.{home}"), name)
    raise AttributeError(f"module 'lewis_hydra' has no attribute {name!r}")


def __dir__() -> list[str]:
    """List the public names too, for tab completion and `help`."""
    return [*globals(), *__all__]
