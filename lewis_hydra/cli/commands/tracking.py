"""The commands that talk to W&B: `sync` and `dashboard`."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from lewis_hydra.cli.options import OUTPUTS, Option, seconds, takes
from lewis_hydra.config.wandb import WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.streams import say
from lewis_hydra.tables import plural
from lewis_hydra.tracking.dashboard import save_dashboard
from lewis_hydra.tracking.mirror import NOT_UPLOADED, sync


@contextmanager
def _exit_at_once_on_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        say(f"error: {error}")
        sys.stdout.flush()
        os._exit(2)  # W&B's exit hooks would keep trying a dead server


_DESTINATION = (
    OUTPUTS,
    Option("--project", help="The W&B project. Otherwise it is the runs' `wandb.project`."),
    Option("--entity", help="The W&B user or team. Otherwise it is the runs' `wandb.entity`."),
)


def _wandb_keys(arguments: Namespace) -> Json:
    """Return the options that replace keys under `wandb`."""
    keys = vars(WandbConfig())
    return {
        key: value for key, value in vars(arguments).items() if key in keys and value is not None
    }


@takes(
    *_DESTINATION,
    Option(
        "--timeout",
        type=seconds,
        default=90.0,  # W&B's retries wait up to a minute
        dest="timeout_seconds",
        metavar="SECONDS",
        help="The longest wait to start one run, and to finish it.",
    ),
)
def run_sync(arguments: Namespace) -> None:
    """Uploads to W&B whatever it lacks, from the store. This suits nodes without internet. It never
    sends a step twice, and sends a run's summary again when `rescore` has changed it.

    It goes on past a run that W&B refuses or whose files are damaged, and then exits with 2. It
    stops early only if the server no longer answers. If you delete a run in W&B, delete
    `wandb.json` in its folder too, since W&B does not let an id be used again.
    """
    outcomes: Counter[str] = Counter()
    store = Store.existing(arguments.outputs)
    with _exit_at_once_on_error():
        for folder, outcome in sync(store, _wandb_keys(arguments)):
            outcomes[outcome] += 1
            if outcome == "uploaded":
                say(f"uploaded {folder.path.name}")
        tally = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        say(tally or "nothing to upload")
        if outcomes[NOT_UPLOADED]:
            left = plural(outcomes[NOT_UPLOADED], "run")
            raise UserError(f"W&B lacks {left}, named above. The next `sync` tries again")


@takes(*_DESTINATION)
def run_dashboard(arguments: Namespace) -> None:
    """Creates a W&B workspace, and prints its address. It has learning curves by setting, the
    accuracy on every split, test accuracy against the number of inputs, and each metric against
    test accuracy. One that the project has already is left as it is. It needs the `dashboard`
    extra.
    """
    folder = next(iter(Store.at(arguments.outputs).folders().values()), None)
    stored = folder.config().wandb if folder else WandbConfig()
    with _exit_at_once_on_error():
        print(save_dashboard(replace(stored, **_wandb_keys(arguments))))
