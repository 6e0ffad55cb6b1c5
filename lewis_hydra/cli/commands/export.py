"""The command `export`, which writes a sweep into one folder for a reviewer."""

from argparse import Namespace
from pathlib import Path

from lewis_hydra.cli.options import OUTPUTS, Option, takes
from lewis_hydra.export.supplement import export, launch_command
from lewis_hydra.store import Store
from lewis_hydra.streams import say
from lewis_hydra.tables import plural


@takes(
    OUTPUTS,
    Option(
        "--sweep",
        required=True,
        metavar="NAME",
        help="""
        The sweep to export. If it is named like one of our experiments, its own is called
        `NAME-export`. A sweep whose runs a correction has since given new ids is refused, as the
        export would not train those runs again.
        """,
    ),
    Option("--to", required=True, metavar="FOLDER", help="A new or empty folder."),
    Option(
        "--allow",
        action="append",
        default=[],
        metavar="TEXT",
        help="""
        A text that looks like a name, a path or a key, but gives nobody away. Use it when your user
        name is also a word in your data.
        """,
    ),
)
def run_export(arguments: Namespace) -> None:
    """Writes a sweep into one folder, for a paper's supplement or a colleague. It needs neither
    your store nor your code to be trained again: `lewis-hydra launch -m --config-dir FOLDER
    experiment=NAME` trains the same runs, with the same ids.

    - `README.md` has that command, and the versions that were used.
    - `experiment/` and `variant/` have every key of every run, but for the device and W&B's.
    - `results.csv` has the results, less why a run failed, and `history.csv` has every evaluation.
    - `languages/` has the language files of each finished run.
    - `versions.csv` has each run's versions, also of your code's packages, and its kind of
      hardware.
    - `code/` has your own code and data, as the runs used them.

    The export also has the runs that the sweep's runs start from, which a launch trains first.
    Final weights are left out, but those that a run starts from are in `code/`, as are the
    languages that it is given.

    It does not say who you are. It looks through what it writes for your user name, your full
    name and surname as the system and git know them, your W&B entity, the names of this machine and
    of those that trained the runs, absolute paths of any system, e-mail addresses and API keys.
    In your code's comments and docstrings, and in the names of your files and their unused columns,
    it puts `anonymous` in their place, and the runs keep their ids. Anywhere else a change could
    alter the results, so it stops and names the place.

    It cannot know your co-authors, your institution or your project's name. It opens archives such
    as xlsx and npz files, but in other binary data it finds only your folders, your keys and names
    of six letters or more. So read the files under `code/` before you send them.
    """
    store = Store.existing(arguments.outputs)
    target = Path(arguments.to).expanduser()
    runs, name = export(store, arguments.sweep, target, arguments.allow)
    say(f"exported {plural(runs, 'run')}: `{launch_command(arguments.to, name)}` trains them again")
