"""`lewis-hydra`. A command's module is imported only when it runs, so that help comes at once."""

import argparse
import sys
from importlib import import_module
from typing import Any

from lewis_hydra.cli.terminal import friendly_exit
from lewis_hydra.tables import FORMATS
from lewis_hydra.version import __version__


def main() -> None:
    if sys.argv[1:2] == ["launch"]:
        del sys.argv[1]  # the rest is Hydra's
        import_module("lewis_hydra.cli.launch").main()
        return
    arguments = _parser().parse_args()
    module, _, function = arguments.handler.partition(":")
    with friendly_exit():
        getattr(import_module(f"lewis_hydra.cli.{module}"), function)(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lewis-hydra", description="Train, sweep and study the Lewis signalling game."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(handler: str, purpose: str, first: str = "", **how: Any) -> Any:
        sub = commands.add_parser(handler.partition(":")[2], help=purpose, description=purpose)
        sub.set_defaults(handler=handler)
        if first:
            sub.add_argument(first, **how)
        if first != "files":
            sub.add_argument("outputs", nargs="?", default="outputs", help="default: outputs")
        return sub.add_argument

    commands.add_parser("launch", help="train one run, or with -m a sweep (see launch --help)")
    where = {"action": "append", "default": [], "metavar": "KEY=A,B", "help": "keep these runs"}

    option = command("store:status", "show the runs by state, and why any failed")
    option(
        "--watch", nargs="?", const=5.0, type=_seconds, metavar="SECONDS", help="keep refreshing"
    )

    command("store:cancel", "cancel this store's SLURM jobs")

    option = command("store:results", "print one row per run")
    option("--format", choices=FORMATS, default="table")
    option("--where", **where)
    option("--summary", action="store_true", help="one row per setting: mean and sd over seeds")

    option = command("study:report", "write an HTML report with figures and tables")
    option("--csv", nargs="+", metavar="FILE", help="read `results --format csv` files instead")
    option("--to", metavar="FOLDER", help="default: OUTPUTS/report")
    option("--where", **where)

    option = command(
        "study:show", "look into one run's language", "run", help="an id, or its start"
    )
    option("--samples", type=_count, default=12, metavar="N", help="messages to list")

    option = command(
        "score:score", "measure the compositionality of language files", "files", nargs="+"
    )
    option("--attributes", type=_names, default=(), metavar="A,B", help="the attributes' columns")
    option("--message", type=_names, default=(), metavar="COLUMN", help="or one per position: A,B")
    option("--separator", type=_text, help="space, comma, dot, chars, none, or any other text")
    option("--end", metavar="SYMBOL", help="cut each message at this symbol")
    option("--pad", metavar="SYMBOL", help="drop this symbol wherever it is")
    option("--sheet", help="of an xlsx file")
    option("--permutations", type=_count, default=0, metavar="N", help="compare with chance")
    option("--seed", type=_count, default=0, help="for permutations, and topsim's sample")
    option("--format", choices=("table", "json", "csv"), default="table")

    option = command("score:rescore", "apply your own metric to finished runs")
    option("--metric", action="append", required=True, metavar="NAME=MODULE.FUNCTION")
    option("--config-dir", metavar="FOLDER", help="where the module is, if not here")

    for handler, purpose in (
        ("tracking:sync", "upload to W&B whatever it lacks"),
        ("tracking:dashboard", "create the W&B workspace"),
    ):
        option = command(handler, purpose)
        option("--project", help="default: the runs' wandb.project")
        option("--entity", help="default: the runs' wandb.entity")
    return parser


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _text(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("cannot be empty; use chars for single characters")
    return "space" if text == " " else text


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) > 100_000:
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 100,000")
    return int(text)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or float(text) < 0.1:
        raise argparse.ArgumentTypeError("must be at least 0.1 (put OUTPUTS before --watch)")
    return float(text)
