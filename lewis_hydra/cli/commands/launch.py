"""The command `launch`, which is also `launch.py`. It takes Hydra's flags and overrides."""

import atexit
import gc
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser

from lewis_hydra.analysis.settings import keys_to_show, summarise
from lewis_hydra.errors import UserError
from lewis_hydra.launching.backends import Stopped
from lewis_hydra.launching.hydra.command import Command, hydra_options
from lewis_hydra.launching.hydra.composition import Loader
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.launch import launch
from lewis_hydra.streams import say
from lewis_hydra.tables import with_constants_once


def run_launch(words: list[str]) -> None:
    version.setbase("1.3")
    atexit.register(gc.freeze)  # or Python walks over every planned run once more as it exits
    script = Path(sys.argv[0]).suffix == ".py"
    program = ["python", sys.argv[0]] if script else ["lewis-hydra", "launch"]
    with plain_errors():
        if _answer_help(words):
            return
        options = hydra_options(words)
        command = Command.of(options, shlex.join([*program, *words]), from_shell=True)
        if not _answer_flags(options, command):
            _launch(command)


def _launch(command: Command) -> None:
    try:
        outcome = launch(command)
    except Stopped as stop:
        say(str(stop))
        sys.exit(128 + stop.signal)
    tried = [row for row in outcome.rows or [] if row["status"] != "skipped"]
    if any(row["status"] == "done" for row in tried):
        summary = summarise(tried, keys := keys_to_show(tried))
        print(with_constants_once(summary, list(summary[0]), keys), end="", flush=True)
    for line in outcome.lines:
        say(line)
    if not outcome.succeeded:
        sys.exit(1)


def _answer_help(words: list[str]) -> bool:
    """Answer --help, whose other words may be bare names. A user's own config gets Hydra's help."""
    asked, unknown = get_args_parser().parse_known_intermixed_args(words)
    if not asked.help or asked.config_name or asked.config_path:
        return False
    from lewis_hydra.cli.commands.help import launch_help

    names, asked.overrides = [*asked.overrides, *(flag.lstrip("-") for flag in unknown)], []
    print(launch_help(names, Command.of(asked, "").config_dir))
    return True


def _answer_flags(options: Namespace, command: Command) -> bool:
    """Answer Hydra's flags that launch nothing, if there are any."""
    asked = [options.help, options.hydra_help, options.cfg, options.info, options.shell_completion]
    if (options.resolve or options.package) and not (options.cfg or options.help):
        raise UserError("--resolve and --package go with --cfg")
    if options.run and options.multirun:
        raise UserError("--run and --multirun exclude each other")
    if not any(asked):
        return False
    hydra, name = Hydra("lewis-hydra", Loader(command)), command.config_name
    if options.help or options.hydra_help:
        (hydra.app_help if options.help else hydra.hydra_help)(name, get_args_parser(), options)
        sys.exit(0)
    if options.cfg:
        hydra.show_cfg(name, command.overrides, options.cfg, options.package, options.resolve)
    elif options.info:
        hydra.show_info(options.info, name, command.overrides)
    else:
        hydra.shell_completion(name, command.overrides)
    return True
