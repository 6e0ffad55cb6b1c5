"""What every command shares: tables, questions, warnings, and how it exits."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lewis_hydra.errors import UserError
from lewis_hydra.store.files import Json
from lewis_hydra.streams import prepare_streams, say, warnings_to
from lewis_hydra.tables import FORMATS


def print_table(rows: list[Json], form: str = "table", columns: Sequence[str] = ()) -> None:
    """Print rows in one of `FORMATS`. Without rows, only a program gets a header."""
    if rows or form != "table":
        print(FORMATS[form](rows, columns or list(rows[0])), end="", flush=True)


def confirm(question: str, *, yes: bool) -> None:
    """Stop the command unless the user agrees, by --yes or at a terminal."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError(f"nothing was changed: add --yes to {question}")
    print(f"{question[0].upper()}{question[1:]}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("nothing was changed")


@contextmanager
def friendly_exit() -> Iterator[None]:
    """Print warnings, and turn a user's error into one line and an exit status."""
    prepare_streams()
    try:
        with warnings_to(lambda message: say(f"warning: {message}")):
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
