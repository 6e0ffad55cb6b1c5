"""The command `doctor`, which checks this machine or a cluster's node."""

import logging
import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path

from lewis_hydra.cli.options import Option, takes
from lewis_hydra.config import Config, validate
from lewis_hydra.doctor import FAILED, WARNING
from lewis_hydra.doctor.checks import Doctor
from lewis_hydra.doctor.slurm_job import check_on_slurm
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.command import Command, hydra_options, key_of, parse, quoted
from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.hydra.schema import run_config
from lewis_hydra.launching.slurm.request import job_request
from lewis_hydra.store import Store
from lewis_hydra.tables import plural

log = logging.getLogger(__name__)

_KEYS_USED = ("outputs", "device", "workers", "wandb.mode", "wandb.timeout_seconds")


@takes(
    Option(
        "words",
        nargs="*",
        metavar="OUTPUTS|KEY=VALUE",
        help="""
        The store, and keys as in a launch. It uses `hydra/launcher`, `hydra.launcher.*`, `outputs`,
        `device`, `workers`, `wandb.mode` and `wandb.timeout_seconds`.
        """,
    ),
    Option("--config-dir", metavar="FOLDER", help="A folder of your own configs, as in a launch."),
)
def run_doctor(arguments: Namespace) -> None:
    """Checks this machine, or a cluster's, before a long sweep. With `hydra/launcher=slurm`, it
    submits one job with your launcher's keys, waits for it, and checks the node. Each failure says
    what to do. It exits with 0 if nothing failed, and otherwise with 1.

    - SLURM passes if the job is accepted, starts and runs to its end. It warns if the job cannot
      requeue itself.
    - The store passes if exactly one of eight attempts to claim a run at once succeeds, files can
      be replaced, and their dates are within a minute of the clock.
    - The device passes if torch can use the GPU that it is offered. That is the first, unless
      `device=cuda:N`.
    - An engine passes if, after three steps in fp32, its cost, entropy and changes of weights are
      within 1% of the reference engine's on that device. Rounding can tip a sampled symbol, so it
      has three seeds to do so. On a GPU, the step must also be captured as a CUDA graph.
    - With `wandb.mode=online`, W&B passes if the server answers and takes the key.

    It prints each engine's steps per second on one thread, for `recipe=fast` at (2, 10, 10, 6) and
    `recipe=paper` at (2, 100, 100, 3). On a CPU, the latter has a batch of 512.
    """
    with plain_errors():
        composer = _compose(arguments)
        keys = composer.launch_keys
        config = run_config(composer.base.resolve(()))
    validate(Config(device=config.device, wandb=config.wandb))
    doctor = Doctor.of(Store.at(keys["outputs"]), config)
    request = job_request(keys["launcher"], keys["workers"], doctor.store)
    if request and config.device == "cpu":
        request = request.for_cpu_runs()

    verdicts: Counter[str] = Counter()
    for check in check_on_slurm(doctor, request) if request else doctor.check_machine():
        print(f"{check.verdict:<8}{check.subject:<11}{check.text}", flush=True)
        verdicts[check.verdict] += 1
    if verdicts[FAILED]:
        print(f"{plural(verdicts[FAILED], 'check')} failed")
        sys.exit(1)
    print(f"passed, with {plural(verdicts[WARNING], 'warning')}" if verdicts[WARNING] else "passed")


def _compose(arguments: Namespace) -> Composer:
    words = [
        word if "=" in word and not Path(word).is_dir() else f"outputs={quoted(word)}"
        for word in arguments.words
    ]
    if sum(word.startswith("outputs=") for word in words) > 1:
        raise UserError("give one store; every other word is KEY=VALUE")
    folder = [f"--config-dir={arguments.config_dir}"] if arguments.config_dir else []
    composer = Composer(Command.of(hydra_options([*words, *folder]), ""))
    if unused := [
        word
        for word in composer.words
        if key_of(override := parse(word)) not in _KEYS_USED or override.is_sweep_override()
    ]:
        log.warning("doctor trains settings of its own, and does not check %s", " ".join(unused))
    return composer
