"""The entry point of `lewis-hydra` and `launch.py`: find the command, and run it."""

import argparse
import sys

from lewis_hydra.cli.commands import COMMANDS, parser_of
from lewis_hydra.cli.terminal import friendly_exit
from lewis_hydra.errors import refuse_windows
from lewis_hydra.version import __version__

_COMPLETION_FLAGS = ("-sc", "--shell-completion")  # Hydra's


def main(words: list[str] | None = None) -> None:
    words = sys.argv[1:] if words is None else words
    chosen = words[0] if words else None
    with friendly_exit():
        if chosen != "score":
            refuse_windows()
        if set(words) & set(_COMPLETION_FLAGS) and words[-1].startswith("query="):
            from lewis_hydra.cli.completion import complete

            complete(only_launch=chosen == "launch")
        elif chosen in ("launch", *_COMPLETION_FLAGS):
            from lewis_hydra.cli.commands.launch import run_launch

            run_launch(words[1:] if chosen == "launch" else words)
        elif chosen in COMMANDS:
            arguments = parser_of(chosen).parse_args(words[1:])
            arguments.command(arguments)
        else:
            _list_commands(words)


def _list_commands(words: list[str]) -> None:
    """Answer `--help` or `--version`, or say that the first word is no command."""
    parser = argparse.ArgumentParser(
        prog="lewis-hydra", description="Train, sweep and study the Lewis signalling game."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (_, purpose) in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    parser.parse_args(words[:1])
