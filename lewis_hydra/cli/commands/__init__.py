"""The table of commands. Each is a function `run_NAME`, whose options `@takes` lists.

Its docstring and each option's `help` are Markdown, for `--help` and the reference. A command's
module is imported only when it runs, so that it starts at once.
"""

from argparse import ArgumentParser
from importlib import import_module
from typing import cast

from lewis_hydra.help.commands import command_section
from lewis_hydra.help.layout import manual

# Each command's module in this package, and its line of help. Hydra parses the words of `launch`.
COMMANDS = {
    "launch": ("launch", "train one run, or with -m a sweep (see launch --help)"),
    "help": ("help", "explain a key, a group, a command, a column or a metric"),
    "doctor": ("doctor", "check this machine, or a cluster's, before a long sweep"),
    "status": ("status", "show the runs by state, and why any failed"),
    "sweeps": ("sweeps", "list the sweeps"),
    "cancel": ("chores", "cancel this store's SLURM jobs"),
    "results": ("results", "print one row per run"),
    "compare": ("results", "compare conditions: a table, tests and figures"),
    "report": ("results", "write an HTML report with figures and tables"),
    "view": ("view", "show the store in a browser, live"),
    "show": ("show", "look into the language of a run or a file"),
    "diff": ("sweeps", "show how two runs differ"),
    "score": ("score", "measure the compositionality of language files"),
    "rescore": ("rescore", "apply more metrics to finished runs"),
    "remove": ("chores", "move runs to the trash"),
    "restore": ("chores", "bring runs back from the trash"),
    "trash": ("chores", "list the trash, or empty it"),
    "merge": ("chores", "copy in the runs of another store"),
    "export": ("export", "write a sweep into one anonymous folder, for a reviewer"),
    "sync": ("tracking", "upload to W&B whatever it lacks"),
    "dashboard": ("tracking", "create the W&B workspace"),
}


def parser_of(name: str) -> ArgumentParser:
    """Make a command's parser. What it parses has as `command` the function that carries it out."""
    module = import_module(f"{__name__}.{COMMANDS[name][0]}")
    if name == "launch":
        return cast(ArgumentParser, module.launch_parser())
    options, run = getattr(module, f"run_{name}")
    parser = _CommandParser(prog=f"lewis-hydra {name}", description=run.__doc__)
    for option in options:
        parser.add_argument(*option.flags, **option.settings)
    parser.set_defaults(command=run)
    return parser


class _CommandParser(ArgumentParser):
    """A parser whose `--help` is laid out like the reference."""

    def format_help(self) -> str:
        return manual(command_section(self.prog.split()[-1], self)) + "\n"
