"""The command `export`, which writes a sweep into one folder for a reviewer."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from lewis_hydra.cli.options import add_outputs
from lewis_hydra.export.supplement import export, launch_command
from lewis_hydra.store import Store
from lewis_hydra.streams import say
from lewis_hydra.tables import plural


def add_export_arguments(parser: ArgumentParser) -> None:
    add_outputs(parser)
    parser.add_argument("--sweep", required=True, metavar="NAME")
    parser.add_argument("--to", required=True, metavar="FOLDER")
    parser.add_argument("--allow", action="append", default=[], metavar="TEXT")


def run_export(arguments: Namespace) -> None:
    store, target = Store.existing(arguments.outputs), Path(arguments.to).expanduser()
    runs, name = export(store, arguments.sweep, target, arguments.allow)
    say(f"exported {plural(runs, 'run')}: `{launch_command(arguments.to, name)}` trains them again")
