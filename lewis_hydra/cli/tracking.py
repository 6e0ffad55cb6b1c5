"""sync and dashboard."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from lewis_hydra.cli.terminal import say
from lewis_hydra.config.schema import WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.store import Store
from lewis_hydra.tracking import sync as syncing
from lewis_hydra.tracking.client import online
from lewis_hydra.tracking.dashboard import save_dashboard


def sync(arguments: Namespace) -> None:
    outcomes: Counter[str] = Counter()
    store = Store.existing(arguments.outputs)
    with _without_waiting_on_failure():
        for folder, outcome in syncing.sync(store, arguments.project, arguments.entity):
            outcomes[outcome] += 1
            if outcome == "uploaded":
                say(f"uploaded {folder.path.name}")
    say(
        ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        or "nothing to upload"
    )


def dashboard(arguments: Namespace) -> None:
    folder = next(iter(Store.at(arguments.outputs).folders().values()), None)
    stored = folder.config().wandb if folder else WandbConfig()
    with _without_waiting_on_failure():
        print(save_dashboard(online(stored, project=arguments.project, entity=arguments.entity)))


@contextmanager
def _without_waiting_on_failure() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        say(f"error: {error}")
        sys.stdout.flush()
        os._exit(2)  # W&B's exit hooks would keep trying a dead server
