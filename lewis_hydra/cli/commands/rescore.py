"""The command `rescore`, which applies more metrics to finished runs."""

import sys
from argparse import Namespace
from pathlib import Path

from lewis_hydra.cli.options import (
    OUTPUTS,
    SELECTION,
    Option,
    names_option,
    select,
    takes,
)
from lewis_hydra.config.parts import Spec
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import REGISTRY, expand
from lewis_hydra.store import Store
from lewis_hydra.store.files import DamagedError
from lewis_hydra.store.folder import RunMovedError
from lewis_hydra.streams import say
from lewis_hydra.tables import plural
from lewis_hydra.user_code.metrics import check_name, rescore
from lewis_hydra.user_code.sources import Sources, code_folders


@takes(
    OUTPUTS,
    *SELECTION,
    names_option(
        "--metrics",
        "NAME,...",
        help="Which of our metrics to add: their names, `harris`, `length` or `all`.",
    ),
    Option(
        "--metric",
        action="append",
        default=[],
        metavar="NAME=MODULE.FUNCTION",
        help="""
        A function of your own, as for `metrics.extra`. It becomes the column `metric_NAME`. Give it
        once for each.
        """,
    ),
    Option(
        "--config-dir",
        metavar="FOLDER",
        help="The folder of your module, if that is not the current one.",
    ),
)
def run_rescore(arguments: Namespace) -> None:
    """Applies more metrics to finished runs, without training them again. Each becomes a column of
    `results`, for `compare` and W&B too.
    """
    more = expand(arguments.metrics, "--metrics")
    if not more and not arguments.metric:
        have = f"every run has {', '.join(arguments.metrics)}: " if arguments.metrics else ""
        raise UserError(f"{have}choose more with --metrics NAME, or --metric MODULE.FUNCTION")
    store = Store.existing(arguments.outputs)
    specs = _pin_metrics(arguments, store)
    folders = store.folders()
    rows = select(store, arguments)
    done = [row["run_id"] for row in rows if row["status"] == "done" and row["run_id"] in folders]
    rescored = 0
    for run_id in done:
        try:
            rescore(store, folders[run_id], more, specs)
            rescored += 1
        except (DamagedError, RunMovedError) as error:
            say(f"error: {error}")
    say(f"rescored {plural(rescored, 'run')}: `results` has a column for each metric")
    if rescored < len(done):
        sys.exit(2)


def _pin_metrics(arguments: Namespace, store: Store) -> dict[str, Spec]:
    """Copy the functions of `--metric` into the store, and return their specs by name."""
    given = [Path(arguments.config_dir).resolve()] if arguments.config_dir else []
    sources = Sources(code_folders(given))
    specs = {}
    for metric in arguments.metric:
        if metric in (*REGISTRY, "all"):
            raise UserError(f"--metric is for your own functions: say --metrics {metric}")
        name, _, target = metric.rpartition("=")
        name = name or target.rpartition(".")[2]
        check_name(name)
        specs[name] = sources.pin({"_target_": target}, name)
    sources.save(store)
    return specs
