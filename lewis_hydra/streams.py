"""Print messages to standard error, even if it is closed or has a narrow encoding."""

import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any


def say(message: str) -> None:
    """Tell the user something. Standard output is kept for data."""
    print(message, file=sys.stderr, flush=True)


class _Warnings(logging.Handler):
    """Shows each warning once, however often a command comes across the same damaged file."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self.show_once = cache(show)

    def emit(self, record: logging.LogRecord) -> None:
        self.show_once(record.getMessage())


@contextmanager
def warnings_to(show: Callable[[str], None]) -> Iterator[None]:
    """Pass the text of this package's warnings to a function."""
    logger = logging.getLogger("lewis_hydra")
    handler = _Warnings(show)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def prepare_streams() -> None:
    """Keep printing from ending this process, as a closed pipe or a narrow encoding would."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # opened in this order, each gets its usual descriptor
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "r" if name == "stdin" else "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    encoding = sys.stderr.encoding
    if sys.stderr is sys.__stderr__:
        raw = _IgnoringWriteErrors(2, "w", closefd=False)
        sys.stderr = io.TextIOWrapper(raw, encoding, "backslashreplace", write_through=True)


class _IgnoringWriteErrors(io.FileIO):
    def write(self, data: Any) -> int:
        with suppress(OSError):
            return super().write(data)
        return len(data)
