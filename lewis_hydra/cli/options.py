"""The options that several commands share: the store, a choice of its runs, a table's layout."""

import argparse
from argparse import ArgumentParser, Namespace

from lewis_hydra.analysis.records import Runs
from lewis_hydra.analysis.rows import selected
from lewis_hydra.store import Store
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.tables import FORMATS


def names(typed: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in typed.split(","))


def separator(typed: str) -> str:
    if not typed:
        raise argparse.ArgumentTypeError("cannot be empty; use chars for single characters")
    return "space" if typed == " " else typed


def count(typed: str) -> int:
    if not typed.isdecimal() or int(typed) > 100_000:
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 100,000")
    return int(typed)


def seconds(typed: str, hint: str = "") -> float:
    if not typed.replace(".", "", 1).isdecimal() or float(typed) < 0.1:
        raise argparse.ArgumentTypeError(f"must be a number of seconds, at least 0.1{hint}")
    return float(typed)


def add_outputs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "outputs", nargs="?", default="outputs", help="The store: the folder that holds the runs."
    )


def add_selection(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="""
        Keeps the runs that have one of these values, of any key or column. A list is one value, as
        in `'game.values=[3,4]'`. If it is given twice, both must hold.
        """,
    )
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="NAME",
        help="Keeps the runs of the sweep with this name. Given again, it adds those of another.",
    )


def select(store: Store, arguments: Namespace, live_owners: LiveOwners | None = None) -> Runs:
    """Return the rows of the runs that `--where` and `--sweep` choose."""
    return selected(store, arguments.where, arguments.sweep, live_owners)


def add_names(parser: ArgumentParser, option: str, metavar: str, *, help: str) -> None:
    """Add an option that takes names, separated by commas or one at a time."""
    parser.add_argument(option, action="extend", type=names, default=[], metavar=metavar, help=help)


_FORMAT_HELP = """
How the table is written. `latex` uses booktabs. In CSV, text that a spreadsheet would take for a
formula gets a leading `'`.
"""


def add_format(parser: ArgumentParser, help: str = _FORMAT_HELP) -> None:
    parser.add_argument("--format", choices=FORMATS, default="table", help=help)
