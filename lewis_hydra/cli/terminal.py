"""How commands speak, and how they end."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.claims import latest_claim
from lewis_hydra.store.files import Json
from lewis_hydra.store.owners import Census
from lewis_hydra.tables import as_text, printable


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def print_table(rows: list[Json]) -> None:
    if rows:
        print(as_text(rows, list(rows[0])), end="", flush=True)


def describe_failures(store: Store, rows: list[Json]) -> list[str]:
    """For each run that failed or was killed: the reason, and where to read more."""
    census, folders, lines = Census(store), store.folders(), []
    for row in rows:
        if row["status"] == "failed" or (row["status"] == "interrupted" and row["reason"]):
            folder = folders[row["run_id"]]
            lines.append(f"{row['status']}: {folder.path.name}: {printable(row['reason'] or '')}")
            if folder.traceback_file.exists():
                lines.append(f"  traceback: {folder.traceback_file}")
            owner = census.record(latest_claim(folder).record.get("owner", ""))
            if owner and owner["log"]:
                lines.append(f"  log: {owner['log']}")
    return lines


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"warning: {record.getMessage()}")


@contextmanager
def friendly_exit() -> Iterator[None]:
    logger, handler = logging.getLogger("lewis_hydra"), _Warnings(logging.WARNING)
    logger.addHandler(handler)
    try:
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
    finally:
        logger.removeHandler(handler)
