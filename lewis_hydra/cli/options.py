"""How a command declares its options, and those that several commands share."""

import argparse
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from lewis_hydra.analysis.records import Runs
from lewis_hydra.analysis.rows import selected
from lewis_hydra.store import Store
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.tables import FORMATS


class Option:
    """An argument of a command, as `ArgumentParser.add_argument` takes it."""

    def __init__(self, *flags: str, **settings: Any) -> None:
        self.flags = flags
        self.settings = settings


class Subcommand(NamedTuple):
    """A command's options, and the function that carries it out."""

    options: tuple[Option, ...]
    run: Callable[[Namespace], None]


def takes(*options: Option) -> Callable[..., Subcommand]:
    """Make a command of a function. Its docstring is the command's help."""
    return partial(Subcommand, options)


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


OUTPUTS = Option(
    "outputs", nargs="?", default="outputs", help="The store: the folder that holds the runs."
)


SELECTION = (
    Option(
        "--where",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="""
        Keeps the runs that have one of these values, of any key or column. A list is one value, as
        in `'game.values=[3,4]'`. `'KEY!=A,B'` keeps the other runs. Numbers can be compared with
        `>`, `>=`, `<` and `<=`, as in `'test_acc>0.9'`, which needs its quotes and drops the runs
        without a value. If it is given twice, both must hold.
        """,
    ),
    Option(
        "--sweep",
        action="append",
        default=[],
        metavar="NAME",
        help="Keeps the runs of the sweep with this name. Given again, it adds those of another.",
    ),
)


def select(store: Store, arguments: Namespace, live_owners: LiveOwners | None = None) -> Runs:
    """Return the rows of the runs that `--where` and `--sweep` choose."""
    return selected(store, arguments.where, arguments.sweep, live_owners)


def names_option(flag: str, metavar: str, *, help: str) -> Option:
    """Make an option that takes names, separated by commas or one at a time."""
    return Option(flag, action="extend", type=names, default=[], metavar=metavar, help=help)


def format_option(help: str) -> Option:
    return Option("--format", choices=FORMATS, default="table", help=help)


FORMAT = format_option("""
    How the table is written. `latex` uses booktabs. In CSV, text that a spreadsheet would take for
    a formula gets a leading `'`.
    """)
