"""One attempt at a run: claim it, train it, and record how that ended."""

import logging
import traceback
from contextlib import suppress

import torch

from lewis_hydra.errors import UserError
from lewis_hydra.runner.session import Session, Watcher
from lewis_hydra.store import RunFolder
from lewis_hydra.store.claims import Claim, ClaimLostError, take
from lewis_hydra.store.files import write
from lewis_hydra.store.owners import Owner
from lewis_hydra.tracking.mirror import Mirror

log = logging.getLogger(__name__)


def attempt(folder: RunFolder, owner: Owner, cores: int, watcher: Watcher) -> str:
    """Returns `done`, `failed`, `queued` if it was saved, or `taken` if it is not ours to run."""
    claim = take(folder, owner)
    if claim is None:
        return "taken"
    state, mirror = "queued", None
    try:
        config = folder.config()
        with torch.random.fork_rng(devices=[]):  # in a notebook, the generator is the user's
            session = Session(owner.store, claim, config, cores)
            mirror = Mirror(owner.store, folder, config.wandb)
            if session.run(watcher):
                state = "done"
    except ClaimLostError:
        state = "taken"
    except Exception as error:
        state = "failed"
        _record_failure(claim, error)
    finally:
        # A saved run waits for its owner, which SLURM may requeue. If not, it reads as interrupted.
        with suppress(OSError):  # a full disk must not turn a finished run into a crash
            claim.update(state=state)
        if mirror is not None:
            mirror.close(state)
    return state


def _record_failure(claim: Claim, error: Exception) -> None:
    reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    claim.record["reason"] = reason.strip().partition("\n")[0]
    try:
        write(claim.folder.traceback_file, traceback.format_exc().encode())
    except OSError:
        log.error("run %s failed, and that could not be stored: %s", claim.folder.run_id, reason)
