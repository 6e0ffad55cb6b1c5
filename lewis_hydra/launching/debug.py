"""Train one run for `debug=true`: in this process, from the user's own files, and in no store."""

import atexit
import logging
import shutil
import sys
import tempfile
import traceback
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lewis_hydra.config.keys import with_values
from lewis_hydra.errors import UserError
from lewis_hydra.launching.checks import check_user_code, lend_files
from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.plan import Plan, PlannedRun, enqueue
from lewis_hydra.store import Store
from lewis_hydra.store.owners import LiveOwners, holding
from lewis_hydra.user_code.debugging import in_place
from lewis_hydra.user_code.imports import forget_modules

log = logging.getLogger(__name__)


def refuse_what_is_no_single_run(composer: Composer) -> None:
    keys = composer.launch_keys
    conflicts = {
        "a sweep": composer.sweeps or composer.searches or keys["extend"],
        "hydra/launcher": not keys["launcher"]["_target_"].endswith("BasicLauncher"),
        "dry_run": keys["dry_run"],
    }
    for name, holds in conflicts.items():
        if holds:
            raise UserError(f"debug=true trains one run in this process, and cannot go with {name}")


def in_scratch_store(plan: Plan) -> Plan:
    """Move a plan's one run to a store that is deleted when Python exits, where it is new."""
    run, *others = plan.runs
    if others:  # as of an experiment
        raise UserError("debug=true trains one run in this process, and cannot go with a sweep")
    if run.reason:
        raise UserError(run.reason)
    scratch = Store(Path(tempfile.mkdtemp(prefix="lewis-hydra-debug-")))
    atexit.register(shutil.rmtree, scratch.root, ignore_errors=True)
    scratch.prepare()
    lend_files(plan, scratch)
    if run.config.parent is not None:
        parent = plan.store.find(run.config.parent).path
        (scratch.runs / parent.name).symlink_to(parent)
    config = with_values(run.config, {"wandb.mode": "disabled"})
    new = PlannedRun(config, scratch.new_folder(config, run.folder.run_id), "new")
    return replace(plan, store=scratch, runs=[new])


def train(plan: Plan) -> None:
    """Train the run even if a check fails, since a breakpoint may lie before the fault."""
    from lewis_hydra.runner.attempt import attempt_unguarded

    try:
        check_user_code(plan, plan.store)
    except UserError as error:
        log.warning("without debug=true, this would be refused: %s", error)
    with holding(plan.store) as owner:
        (run,) = enqueue(plan.runs, owner, LiveOwners(plan.store))
        attempt_unguarded(run.folder, owner)


@contextmanager
def debugging(folders: list[Path], from_shell: bool) -> Iterator[None]:
    """Import the user's own files, and let an error in them through as it was raised."""
    forget_modules()  # in a notebook, the files may have been edited since
    try:
        with in_place(folders):
            yield
    except Exception as caught:
        error = caught.__cause__ if isinstance(caught, UserError) else caught
        if error is None or isinstance(error, UserError):
            raise
        if not from_shell:
            raise error from None
        if not isinstance(error, BdbQuit):  # which is how the user leaves the prompt
            traceback.print_exception(error)
        sys.exit(1)
