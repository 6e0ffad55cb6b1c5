"""The command `launch`, which is also `launch.py`. It takes Hydra's flags and overrides."""

import atexit
import gc
import shlex
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from pathlib import Path

from hydra import version

from lewis_hydra.analysis.settings import keys_to_show, summarise
from lewis_hydra.errors import UserError
from lewis_hydra.launching.backends import Stopped
from lewis_hydra.launching.hydra.command import Command, hydra_options
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.hydra.loader import Loader
from lewis_hydra.launching.hydra.private import Hydra, get_args_parser
from lewis_hydra.launching.launch import launch
from lewis_hydra.streams import say
from lewis_hydra.tables import with_constants_once

_DESCRIPTION = """
Trains one run, or with `-m` a sweep. In a clone, `python launch.py` is the same command.

It first prints its plan, with the keys that vary and the engine that will play. The plan drops
duplicates, skips settings with |C| < |I| or no test input, and compares the rest with the store. So
the same command again skips what is done, resumes what was interrupted, retries what failed,
repairs what is damaged, and leaves alone what another launch holds. A run that fails stops no
other. Ctrl-C saves the runs and exits, and a second Ctrl-C exits at once. The launch ends with a
row for each setting, of means over its finished runs.

It exits with 0 if every run is done, skipped, submitted or held by another launch. It exits with 1
if a run failed, its worker was killed or its folder was deleted. Bad input gives 2, and Ctrl-C 130.
"""
# Our help for Hydra's flags. Those that are not here are left to `--hydra-help`.
_FLAGS = {
    "overrides": """
    The keys and options, as `KEY=VALUE`. A key that does not exist is refused, even with a `+`,
    unless an interpolation reads it, as in `+n=4 'game.i_val=${n}'`. So is a value that a parent, a
    data file or `game.values` would overrule.

    A key that has no effect in a run, such as `estimator.temperature` under REINFORCE, makes no new
    run. It goes back to what the recipe and the groups give, and if it has no effect in any run,
    the launch says why.
    """,
    "multirun": """
    Trains every combination of the values that you give, as in `game.i_val=4,10 'seed=range(5)'`. A
    range leaves out its end, as in Python. Quote it, since the shell reads bare parentheses as
    syntax.
    """,
    "config_dir": """
    A folder of your own options and experiments, such as `agent/mine.yaml`. Your modules are looked
    for in the current folder, in this one, in the one above it, and on the import path.
    """,
    "cfg": "Prints what the command resolves to, and trains nothing. `job` gives our keys.",
    "resolve": "With `--cfg`, fills in the interpolations.",
    "package": "With `--cfg`, prints only this part of the config, such as `channel`.",
    "shell_completion": """
    Sets up tab completion of commands, options, groups and keys. In bash, run `eval "$(lewis-hydra
    -sc install=bash)"`. In zsh, run `autoload -Uz bashcompinit && bashcompinit` first. In fish, it
    is `lewis-hydra -sc install=fish | source`. These are Hydra's scripts, of which the one for bash
    is tested.
    """,
    "run": "Trains one run, as a launch does anyway without `-m`.",
    "hydra_help": "Lists Hydra's own flags and groups.",
}


def launch_parser() -> ArgumentParser:
    """Return Hydra's parser with our help in it."""
    parser = get_args_parser()
    parser.description = _DESCRIPTION
    for action in parser._actions:
        action.help = _FLAGS.get(action.dest, SUPPRESS)
    return parser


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

    names = [*asked.overrides, *(flag.lstrip("-") for flag in unknown)]
    asked.overrides = []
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
    hydra = Hydra("lewis-hydra", Loader(command))
    name = command.config_name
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
