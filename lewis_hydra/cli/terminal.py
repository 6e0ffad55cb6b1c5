"""What every command shares: tables, questions, warnings, and how it exits."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json
from lewis_hydra.streams import prepare_streams, say
from lewis_hydra.tables import as_text


def print_table(rows: list[Json]) -> None:
    if rows:
        print(as_text(rows, list(rows[0])), end="", flush=True)


def confirm(question: str, *, yes: bool) -> None:
    """Stop the command unless the user agrees, by --yes or at a terminal."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError(f"nothing was changed: add --yes to {question}")
    print(f"{question[0].upper()}{question[1:]}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was changed")


class _Warnings(logging.Handler):
    """Shows each warning once, however often a command comes across the same damaged file."""

    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self.show = show
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.said:
            self.said.add(message)
            self.show(f"warning: {message}")


@contextmanager
def warnings_to(show: Callable[[str], None]) -> Iterator[None]:
    logger, handler = logging.getLogger("lewis_hydra"), _Warnings(show)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def friendly_exit() -> Iterator[None]:
    """Print warnings, and turn a user's error into one line and an exit status."""
    prepare_streams()
    try:
        with warnings_to(say):
            yield
        sys.stdout.flush()
    except BrokenPipeError:  # as in `results | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UserError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
