"""Complete commands, options, keys and help topics, for the shell that `-sc install=` set up."""

import os
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

from hydra.errors import HydraException
from hydra.plugins.completion_plugin import CompletionPlugin, DefaultCompletionPlugin

from lewis_hydra.cli.commands import COMMANDS, parser_of
from lewis_hydra.cli.commands.help import topics
from lewis_hydra.launching.hydra.command import Command
from lewis_hydra.launching.hydra.loader import Loader


def complete(*, only_launch: bool) -> None:
    """Print the matches for the word at the cursor. `python launch.py` has no other command."""
    line = os.environ.get("COMP_LINE", "lewis-hydra ")
    line = CompletionPlugin.strip_python_or_app_name(
        line[: int(os.getenv("COMP_POINT") or len(line))]
    )
    *before, word = [*line.split(), *([""] if line[-1:] in ("", " ") else [])]
    launching = only_launch or before[:1] == ["launch"]
    if before[:1] == ["help"] or (launching and {"-h", "--help"} & set(before)):
        matches = topics()
    elif launching:
        matches = _overrides(before, word)
    elif not before:
        matches = list(COMMANDS)
    elif word.startswith("-") and before[0] in COMMANDS:
        matches = list(parser_of(before[0])._option_string_actions)
    else:
        matches = []
    print("\n".join(match for match in matches if match.startswith(word)))


def _overrides(before: list[str], word: str) -> list[str]:
    parser = ArgumentParser(add_help=False)
    parser.add_argument("--config-dir", "-cd", nargs="?")
    options, others = parser.parse_known_args(before)
    if word.startswith("-") or before[-1:] in (["--config-dir"], ["-cd"]):
        return []
    folder = options.config_dir and Path(options.config_dir).expanduser().resolve()
    overrides = [other.strip("'\"") for other in others if "=" in other]
    with suppress(HydraException):
        plugin = DefaultCompletionPlugin(Loader(Command([], config_dir=folder)))
        return plugin._query("config", " ".join(["-m", *overrides, word]))
    return []
