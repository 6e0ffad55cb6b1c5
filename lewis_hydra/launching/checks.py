"""Check a plan before anything is queued. A dry run makes the same checks."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lewis_hydra.errors import UserError
from lewis_hydra.launching.plan import Plan, PlannedRun
from lewis_hydra.launching.requested import value_at
from lewis_hydra.store import Store, trash
from lewis_hydra.store.claims import LIVE
from lewis_hydra.tables import plural
from lewis_hydra.user_code.debugging import checking

log = logging.getLogger(__name__)

# These keys are not in a run's id, so they make no new run, but a finished or queued run keeps the
# values that it had. Each has advice on what to do instead.
_REDO = "redo=true trains finished runs again, and gives the same agents"
_TOO_LATE = {
    "probes": "launch again when they are done, to measure them",
    "training.snapshot_every": _REDO,
    "metrics.every": _REDO,
    "metrics.": "launch again when they are done, to score them",
    "wandb.": "`lewis-hydra sync` uploads stored runs, and takes --project and --entity",
}


def check_plan(plan: Plan) -> None:
    """Refuse what cannot work, and warn of keys that stored runs will ignore."""
    if any(run.config.wandb.mode == "online" for run in plan.to_run):
        from lewis_hydra.tracking.client import require_api_key

        require_api_key()
    _check_learners_of_redone(plan)
    _warn_of_rare_evaluations(plan)
    _warn_of_late_keys(plan)


def check_user_code(plan: Plan, store: Store) -> None:
    """Copy the user's files into `store`, and try their classes from there."""
    plan.pins.save(store)
    if plan.to_run:
        from lewis_hydra.runner.preflight import try_own_code

        with checking():
            try_own_code([run.config for run in plan.to_run], store)


@contextmanager
def temporary_store(plan: Plan) -> Iterator[Store]:
    """Give a dry run a store to write to, in which it can read the real one's runs and code."""
    store = plan.store
    nearest = next(path for path in (store.root, *store.root.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        log.warning("outputs=%s is not writable, so the launch would be refused", store.root)
    with tempfile.TemporaryDirectory() as root:
        temporary = Store(Path(root))
        temporary.runs.symlink_to(store.runs)
        lend_files(plan, temporary)
        yield temporary


def lend_files(plan: Plan, temporary: Store) -> None:
    """Let a temporary store read the user's files: the plan's own, and those of its store."""
    plan.pins.save(temporary)
    temporary.code.mkdir(exist_ok=True)
    for snapshot in plan.store.code.glob("*"):
        with suppress(FileExistsError):
            (temporary.code / snapshot.name).symlink_to(snapshot)


def _check_learners_of_redone(plan: Plan) -> None:
    """Check that redoing a parent does not change the language of a learner in training."""
    if not (redone := {folder.run_id for folder in plan.redone}):
        return
    if parents := redone & {run.config.parent for run in plan.runs}:
        raise UserError(f"run {parents.pop()} is a parent in this launch: redo it on its own first")
    learners = trash.learners_of(plan.store, redone)
    trash.refuse_live(plan.store, learners)
    if learners:
        log.warning(
            "redo=true replaces the parents of %s, which will keep the old languages",
            plural(len(learners), "stored learner"),
        )


def _warn_of_rare_evaluations(plan: Plan) -> None:
    typed = [run.config for run in plan.to_run if "metrics.every" in run.choices]
    if rare := [config.eval_every for config in typed if config.metrics.every < config.eval_every]:
        log.warning(
            "metrics are logged only at evaluations: to have them as often as metrics.every "
            "says, lower training.eval_every from %s",
            max(rare),
        )


def _warn_of_late_keys(plan: Plan) -> None:
    late: Counter[str] = Counter()
    for run in plan.runs:
        if run.state in ("done", *LIVE) and not run.damage and (keys := _late_keys_asked(run)):
            held = run.folder.config()
            late.update(key for key in keys if value_at(held, key) != value_at(run.config, key))
    for key, count in late.items():
        advice = next(advice for start, advice in _TOO_LATE.items() if key.startswith(start))
        runs = plural(count, "finished or queued run")
        log.warning("%s is ignored for %s: %s", key, runs, advice)


def _late_keys_asked(run: PlannedRun) -> list[str]:
    """List the keys of `_TOO_LATE` that the command sets for a stored run."""
    off_by_default = ["training.snapshot_every"]
    if run.state in LIVE:  # a finished run is scored at once
        off_by_default += ["probes", "metrics.extra", "metrics.more"]
    typed = ("metrics.every", *(["wandb."] if run.config.wandb.mode != "disabled" else []))
    keys = [key for key in off_by_default if value_at(run.config, key)]
    return keys + [key for key in run.choices if key.startswith(typed)]
