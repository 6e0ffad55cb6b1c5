"""One attempt at a run: claim it, train it, and record how that ended."""

import logging
import traceback
from contextlib import suppress

import torch

from lewis_hydra.engines.hardware import require_offered_gpu
from lewis_hydra.errors import UserError
from lewis_hydra.runner.session import Session, Watcher
from lewis_hydra.store import RunFolder
from lewis_hydra.store.claims import Claim, ClaimLostError, RunDeletedError, take
from lewis_hydra.store.files import write
from lewis_hydra.store.owners import Owner
from lewis_hydra.tables import encodable, printable
from lewis_hydra.tracking.mirror import Mirror
from lewis_hydra.training.randomness import generators_restored
from lewis_hydra.user_code.opened import Guard, as_planned

log = logging.getLogger(__name__)

REASON_CHARACTERS = 500


def attempt(folder: RunFolder, owner: Owner, watcher: Watcher) -> str:
    """Train a run, and return how that ended.

    It is `done`, `failed`, `queued` if the run was saved to go on later, or `taken` if another
    worker holds it.
    """
    claim = take(folder, owner)
    if claim is None:
        return "taken" if folder.path.is_dir() else _deleted(folder)
    state = "queued"
    mirror = None
    try:
        config = folder.config()
        require_offered_gpu(config)
        # In a notebook, the generators are the user's.
        gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
        guard = Guard(config, owner.store)
        with generators_restored(gpus), as_planned(guard.files), guard:
            session = Session(owner.store, claim, config, guard)
            mirror = Mirror(owner.store, folder, config.wandb)
            if session.run(watcher):
                state = "done"
    except (Exception, SystemExit) as error:  # a user's sys.exit(0) is no success
        state = _end_in_error(claim, error)
    finally:
        # A saved run waits for its owner, which SLURM may requeue. If not, it reads as interrupted.
        with suppress(OSError):  # a full disk must not turn a finished run into a crash
            claim.update(state=state)
        if mirror is not None:
            mirror.close(state)
    return state


def attempt_unguarded(folder: RunFolder, owner: Owner) -> None:
    """Train a run for `debug=true`. An error is raised and not recorded."""
    claim = take(folder, owner)
    assert claim is not None  # nobody else knows its store
    config = folder.config()
    guard = Guard(config, owner.store)  # which is not entered, since nothing is stored
    with generators_restored(), as_planned(guard.files):
        Session(owner.store, claim, config, guard).run(lambda *_: True)


def _end_in_error(claim: Claim, error: BaseException) -> str:
    try:
        claim.check_held()
    except RunDeletedError:
        return _deleted(claim.folder)
    except ClaimLostError:
        return "taken"
    _record_failure(claim, error)
    return "failed"


def _deleted(folder: RunFolder) -> str:
    log.warning("run %s failed: its folder, %s, was deleted", folder.run_id, folder.path)
    return "failed"


def _record_failure(claim: Claim, error: BaseException) -> None:
    reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        reason = f"sys.exit({error.code!r}) was called during the run"
    reason = reason.strip().partition("\n")[0][:REASON_CHARACTERS]
    claim.record["reason"] = printable(reason)
    try:
        write(claim.folder.traceback_file, encodable(traceback.format_exc()).encode())
    except OSError:
        log.error("run %s failed, and that could not be stored: %s", claim.folder.run_id, reason)
