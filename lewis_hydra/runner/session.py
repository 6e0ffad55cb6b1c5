"""Train one claimed run from its last checkpoint, until it ends or is told to stop."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.config.parts import user_classes
from lewis_hydra.engines.hardware import choose_hardware, computing
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.runner.assembly import METHODS, build_trainer
from lewis_hydra.runner.result import conclude, history_row
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.budgets import CappedRuns, step_to_keep
from lewis_hydra.store.claims import Claim
from lewis_hydra.store.code import library_versions
from lewis_hydra.store.files import Json, set_aside
from lewis_hydra.store.folder import BEFORE_CAP, CHECKPOINT, without_metrics
from lewis_hydra.store.formats import Arrays, Checkpoint, encode_arrays
from lewis_hydra.training.checkpoints import UnfitCheckpointError
from lewis_hydra.training.trainer import Evaluation
from lewis_hydra.user_code.opened import Guard
from lewis_hydra.user_code.parents import parent_language
from lewis_hydra.user_code.sources import errors_in_user_code, package_versions

log = logging.getLogger(__name__)

REPORT_SECONDS = 5  # how often the claim is checked, and told the step

Watcher = Callable[[int, float | None], bool]  # (step, training accuracy) -> go on?


class Session:
    """Drives a trainer, and writes its history, checkpoints and result to the run's folder."""

    def __init__(self, store: Store, claim: Claim, config: Config, guard: Guard) -> None:
        self.guard = guard
        self.store = store
        self.claim = claim
        self.config = config
        self.folder = claim.folder
        self.hardware = choose_hardware(config)
        self.source: Json = self.folder.source_version()
        checkpoint = starting_point(store, self.folder, config)
        try:
            self.trainer = build_trainer(config, self.hardware, store, checkpoint)
        except UnfitCheckpointError as error:
            path = self.folder.path / CHECKPOINT
            checkpoint = None
            log.warning("the checkpoint %s is damaged (%s): the run starts again", path, error)
            set_aside(path)
            self.trainer = build_trainer(config, self.hardware, store)
        state: Json = {"history": [], "seconds": 0.0, "threads": 1}
        state |= checkpoint[1] if checkpoint else {"learnt": parent_language(store, config)}
        logged = state.get("metrics", {})  # the metrics and probes that this history is from
        edited = [n for n, spec in logged.items() if spec not in user_classes(config).values()]
        self.history = without_metrics(state["history"], edited)
        kept = {name: spec for name, spec in logged.items() if name not in edited}
        self.metrics = kept | config.metrics.extra
        self.clock = Clock(state["seconds"])
        # Rounding depends on the thread count, so a run keeps the one that it began with.
        self.threads: int = config.threads or state["threads"]
        self.origin = {key: state[key] for key in ("learnt", "continued_from") if state.get(key)}
        # Every device that it has trained on, since rounding depends on them too.
        devices = [*state.get("devices", ()), self.hardware.name]
        self.origin["devices"] = list(dict.fromkeys(devices))
        claim.check_held()
        self.folder.write_history(self.history)  # drops rows that came after the checkpoint
        claim.update(provenance=self._provenance(), step=self.trainer.progress.step)

    def run(self, watcher: Watcher) -> bool:
        """Train, and return True if the run is done or False if it was saved to be continued."""
        with (
            computing(self.hardware, self.threads),
            self.clock.ignoring_compiler(),
            errors_in_user_code(self.config),
        ):
            if not self._train(watcher):
                return False
            self._finish()
        return True

    def _train(self, watcher: Watcher) -> bool:
        progress = self.trainer.progress
        kept_step = step_to_keep(self.config)
        saved_at = reported_at = time.monotonic()
        self._keep_snapshot()
        for evaluation in self.trainer.train():
            self.clock.tick()
            if evaluation is not None:
                self._record(evaluation)
            self._keep_snapshot()
            if self.trainer.stop_reason is not None:
                break
            if progress.step == kept_step:
                with suppress(UserError):  # this run can end without it, and a longer starts afresh
                    self._save(BEFORE_CAP)
            if (now := time.monotonic()) - reported_at >= REPORT_SECONDS:
                self.claim.check_held()
                self.claim.update(step=progress.step)
                reported_at = now
            go_on = watcher(progress.step, self.history[-1]["train_acc"] if self.history else None)
            if not go_on or now - saved_at >= self.config.training.checkpoint_seconds:
                self._save(CHECKPOINT)
                saved_at = time.monotonic()
            if not go_on:
                return False
        return True

    def _record(self, evaluation: Evaluation) -> None:
        row = history_row(self.trainer, evaluation, self.history, self.store)
        row["seconds"] = round(self.clock.seconds, 3)
        self.history.append(row)
        if self.trainer.stop_reason is None:  # the last row waits for its exact metrics
            self._check_before_writing()
            self.folder.append_history(row)

    def _save(self, name: str) -> None:
        tensors, progress = self.trainer.state_dict()
        state = {"history": self.history, "seconds": self.clock.seconds, "threads": self.threads}
        state |= self.origin | {"progress": progress, "metrics": self.metrics | self._probes()}
        self._check_before_writing()
        self.folder.write_checkpoint(_arrays(tensors), progress["step"], state, name)

    def _check_before_writing(self) -> None:
        self.claim.check_held()
        self.guard.check()

    def _keep_snapshot(self) -> None:
        step = self.trainer.progress.step
        every = self.config.training.snapshot_every
        if every and step % every == 0:
            self.trainer.check_finite()
            self._check_before_writing()
            self.folder.write_snapshot(step, _arrays(self.trainer.agents_state()))

    def _finish(self) -> None:
        result, final_scores, files = conclude(self.trainer, self.history, self.store)
        result["train_seconds"] = round(self.clock.seconds, 3)
        result |= {"precision": self.hardware.precision, "provenance": self._provenance()}
        if probes := self._probes():
            result["provenance"]["probes"] = probes
        self.history[-1] |= final_scores
        if methods := self.trainer.methods.objects:
            files[METHODS] = encode_arrays(_arrays(self.trainer.user_states.save_objects(methods)))
        self._check_before_writing()
        self.folder.finish(result, self.history, _arrays(self.trainer.agents_state()), files)

    def _probes(self) -> dict[str, Json]:
        """Return the pinned probe behind each logged number. A method is in the id already."""
        specs = user_classes(self.config)
        measured = self.trainer.measured_by.items()
        return {c.removeprefix(EXTRA): specs[k] for c, k in measured if k.startswith("probes.")}

    def _provenance(self) -> Json:
        hardware = self.hardware
        used = {"device": hardware.name, "precision": hardware.precision, "path": hardware.path}
        versions = self.source | library_versions()
        if packages := package_versions(user_classes(self.config).values(), self.store):
            versions["packages"] = packages
        return versions | used | {"threads": self.threads} | self.origin


def _arrays(tensors: dict[str, Tensor]) -> Arrays:
    return {name: tensor.cpu().contiguous().numpy() for name, tensor in tensors.items()}


def starting_point(store: Store, folder: RunFolder, config: Config) -> Checkpoint | None:
    """Find the run's own checkpoint, or that of a capped run which it carries on, or None."""
    if checkpoint := folder.checkpoint():
        return checkpoint
    set_aside(folder.path / CHECKPOINT)  # if there is one, it is damaged
    if (capped := CappedRuns(store).before(config)) is None:
        return None
    obstacle = capped.obstacle
    if config.training.snapshot_every or config.probes:
        obstacle = obstacle or "snapshots and probes begin at step 0"
    if obstacle is None and (checkpoint := capped.folder.checkpoint(BEFORE_CAP)):
        arrays, state = checkpoint
        if not config.parent or state.get("learnt", "") == parent_language(store, config):
            return arrays, state | {"continued_from": capped.folder.run_id}
        obstacle = "it may have learnt another language"
    message = "run %s trains afresh, and not on from the capped run %s: %s"
    log.warning(message, folder.run_id, capped.folder.run_id, obstacle or "that is damaged")
    return None


class Clock:
    """The time spent training, without the first step's set-up and without compiling."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._origin: float | None = None

    def tick(self) -> None:
        """Bring `seconds` up to date, after each step."""
        now = time.monotonic()
        if self._origin is None:
            self._origin = now - self.seconds
        self.seconds = now - self._origin

    @contextmanager
    def ignoring_compiler(self) -> Iterator[None]:
        if "numba" not in sys.modules:  # this engine has no kernels
            yield
            return
        from numba.core import event

        clock = self
        starts = []

        class Pause(event.Listener):  # type: ignore[misc]
            def on_start(self, _: Any) -> None:
                starts.append(time.monotonic())  # a kernel compiles those that it calls

            def on_end(self, _: Any) -> None:
                start = starts.pop()
                if not starts and clock._origin is not None:
                    clock._origin += time.monotonic() - start

        with event.install_listener("numba:compiler_lock", Pause()):
            yield
