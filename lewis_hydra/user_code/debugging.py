"""Decide what a breakpoint or a `print` in a user's code does, in a check and in a worker."""

import io
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from lewis_hydra.streams import say

log = logging.getLogger(__name__)

# Under `debug=true`, the folders from which the user's own files are imported. Else it is empty.
original_folders: list[Path] = []


@contextmanager
def in_place(folders: list[Path]) -> Iterator[None]:
    """Import the user's classes from these folders, so that a debugger shows their own files."""
    original_folders[:] = folders
    try:
        yield
    finally:
        original_folders.clear()


@contextmanager
def checking() -> Iterator[None]:
    """Pass over breakpoints, and mark what is printed, while we only try a user's classes."""
    printed = io.StringIO()
    try:
        with _breakpoints_call(lambda *_, **__: None), redirect_stdout(printed):
            yield
    finally:
        for line in printed.getvalue().splitlines():
            say(f"[check] {line}")


@contextmanager
def without_a_prompt() -> Iterator[None]:
    """Pass over breakpoints in a process that has no terminal, and say how to get one."""

    def advise(*_: Any, **__: Any) -> None:
        caller = sys._getframe(1)
        _warn_once(Path(caller.f_code.co_filename).name, caller.f_code.co_name)

    with _breakpoints_call(advise):
        yield


@cache
def _warn_once(file: str, function: str) -> None:
    log.warning(
        "the breakpoint in `%s` of %s was passed over, since a worker has no terminal. To get a "
        "prompt, launch one run with debug=true",
        function,
        file,
    )


@contextmanager
def _breakpoints_call(function: Callable[..., None]) -> Iterator[None]:
    import pdb  # it is slow to import, and most launches have no code of a user's

    hook = sys.breakpointhook
    set_trace = pdb.set_trace
    sys.breakpointhook = pdb.set_trace = function
    try:
        yield
    finally:
        sys.breakpointhook = hook
        pdb.set_trace = set_trace
