"""Print messages to standard error, even if it is closed or has a narrow encoding."""

import io
import os
import sys
from contextlib import suppress
from typing import Any


def say(message: str) -> None:
    """Tell the user something. Standard output is kept for data."""
    print(message, file=sys.stderr, flush=True)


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
