"""The entry point of `lewis-hydra` and `launch.py`: find the command, and run it."""

import argparse
import sys

from lewis_hydra.cli.commands import COMMANDS, add_arguments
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
        else:
            arguments = _parser(chosen).parse_args(words)
            arguments.command(arguments)


class _CommandParser(argparse.ArgumentParser):
    """One command's parser, which takes its `--help` from help/commands.toml."""

    def format_help(self) -> str:
        from lewis_hydra.help.commands import command_section
        from lewis_hydra.help.layout import manual

        return manual(command_section(self.prog.split()[-1], self)) + "\n"


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lewis-hydra", description="Train, sweep and study the Lewis signalling game."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=_CommandParser)
    for name, (_, purpose) in COMMANDS.items():
        if chosen in COMMANDS and name != chosen:
            continue  # a parser that will not be used costs a millisecond
        options = commands.add_parser(name, help=purpose)
        if name == chosen:
            add_arguments(name, options)
    return parser
