"""The command that shows a store in a browser: `view`."""

import argparse
from argparse import Namespace

from lewis_hydra.cli.options import OUTPUTS, Option, takes
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.streams import say


def _port(typed: str) -> int:
    if not typed.isdecimal() or int(typed) > 65_535:
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 65,535")
    return int(typed)


@takes(
    OUTPUTS,
    Option(
        "--port",
        type=_port,
        metavar="N",
        help="""
        The port to listen on, where 0 stands for any that is free. Otherwise it is 8642, or a free
        one if that is in use.
        """,
    ),
    Option("--no-browser", action="store_true", help="Prints the address, and does not open it."),
)
def run_view(arguments: Namespace) -> None:
    """Shows the store in a browser, and keeps it fresh while runs train: each sweep's progress,
    curves and runs, and each run's language. It prints its address on one line, and serves until
    you press Ctrl-C. It listens on this machine only, needs the token in that address, and changes
    nothing. docs/guide/viewer.md has more.
    """
    from lewis_hydra.viewer.server import Viewer  # Dash is slow to import

    root = Store.at(arguments.outputs).root
    if root.is_file():
        raise UserError(f"{arguments.outputs} is a file: name the folder that holds the runs")
    viewer = Viewer(arguments.outputs, arguments.port)
    print(viewer.address, flush=True)
    say(f"showing {root}{'' if root.exists() else ', which is not there yet'}. Ctrl-C stops it")
    say(f"from another machine, first: ssh -L {viewer.port}:127.0.0.1:{viewer.port} THIS_MACHINE")
    viewer.serve(browser=not arguments.no_browser)
