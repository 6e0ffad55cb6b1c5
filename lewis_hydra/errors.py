"""The exception for a user's mistakes, which every package may raise."""

import sys


class UserError(Exception):
    """A problem that the user can mend. The command line prints it without a traceback."""


def refuse_windows() -> None:
    """Stop on Windows, since workers and claims need the signals and processes of Unix."""
    if sys.platform == "win32":
        raise UserError("on Windows, run lewis-hydra inside WSL (`wsl --install` sets that up)")
