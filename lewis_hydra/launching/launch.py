"""Carry out one launch, from the shell or from Python: expand, plan, check, train and sum up."""

import logging
import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from lewis_hydra.analysis.records import RunRecord, Runs
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.errors import UserError
from lewis_hydra.launching.backends import Backend, choose_backend, same_command, wait_for
from lewis_hydra.launching.checks import check_plan, check_user_code, temporary_store
from lewis_hydra.launching.cost import is_small
from lewis_hydra.launching.existing_sweep import describe_additions, extend, warn_of_edits
from lewis_hydra.launching.hydra.application import run_as_hydra_application
from lewis_hydra.launching.hydra.command import Command
from lewis_hydra.launching.hydra.composition import Composer
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.hydra.expansion import expand
from lewis_hydra.launching.plan import Plan, PlannedRun, Planner
from lewis_hydra.launching.printing import describe_engines, describe_plan
from lewis_hydra.launching.requested import RequestedRun
from lewis_hydra.launching.slots import may_use_gpu
from lewis_hydra.store import Store, sweeps
from lewis_hydra.store.claims import LIVE, UNFINISHED, run_state
from lewis_hydra.store.code import source_version
from lewis_hydra.store.failures import describe_failures
from lewis_hydra.store.owners import LiveOwners
from lewis_hydra.tables import plural
from lewis_hydra.user_code.sources import code_folders

log = logging.getLogger(__name__)


class LaunchResult(NamedTuple):
    """How a launch ended. It accounts for every planned run, whatever became of its folder."""

    store: Store
    name: str  # of its sweep
    runs: list[PlannedRun]
    rows: Runs | None  # None after a dry run
    lines: list[str]  # to print at the end
    succeeded: bool = True


def launch(
    command: Command, make_backend: Callable[[Composer], Backend] = choose_backend
) -> LaunchResult:
    """Carry out a command. Hydra's errors come out as a `UserError`."""
    with plain_errors():
        composer = Composer(command)
        return run_as_hydra_application(composer, lambda: Launch(composer, make_backend).run())


class Launch:
    """Takes the steps of a launch: once for a grid, and once for each batch of a search."""

    def __init__(self, composer: Composer, make_backend: Callable[[Composer], Backend]) -> None:
        self.composer = composer
        self.keys = composer.launch_keys
        _check_launch_keys(composer)
        self.store = Store.at(self.keys["outputs"])
        self.backend = make_backend(composer)
        if composer.sweeps and not composer.multirun:
            raise UserError(f"{composer.sweeps} is a sweep: add -m")
        config_dir = composer.command.config_dir
        self.planner = Planner(self.store, code_folders([config_dir] if config_dir else []))
        self.runs: dict[str, PlannedRun] = {}  # of all its plans, by id
        self.name = ""

    def run(self) -> LaunchResult:
        if self.keys["debug"]:
            return self._debug()
        if self.composer.searches:
            return self._search()
        later = self._requested_runs()
        while later:  # once, unless some runs are the parents of others
            now, later = self.planner.now_and_later(later)
            plan = self._plan(now)
            if not self.composer.multirun and plan.runs[0].reason:
                raise UserError(plan.runs[0].reason)
            self.name = self.name or self._sweep_name(sorted(self.runs), _topic(plan))
            self._train(plan, wait=self.backend.waits or bool(later))
            if later and self.keys["dry_run"]:
                count = sum(len(request.seeds) or 1 for request in later)
                self.backend.say(f"{plural(count, 'learner')} will follow, once these are done")
                break
        return self._outcome()

    def _requested_runs(self) -> list[RequestedRun]:
        requested = expand(self.composer, self.composer.words, self.store)
        if self.keys["extend"] is None:
            return requested
        requested = extend(self.store, self.keys["extend"], requested)
        warn_of_edits(requested, self.store, self.planner.pins.sources.folders)
        return requested

    def _plan(self, requested: list[RequestedRun]) -> Plan:
        """Plan some runs. `redo=true` does not apply to those that this launch has just trained."""
        plan = self.planner.plan(requested, lambda run: self.keys["redo"] and run not in self.runs)
        self.runs |= {run.folder.run_id: run for run in plan.runs}
        return plan

    def _train(self, plan: Plan, *, wait: bool) -> None:
        """Describe, check, record and train a plan. A dry run stops before anything is written."""
        lines = list(describe_plan(plan))
        if (self.keys["name"] or self.keys["extend"]) and not self.composer.searches:
            lines += describe_additions(plan, self.name)
        self._say(lines)
        if plan.to_run:
            plan = self._on_the_quicker_device(plan)
            self._say(describe_engines(plan, gpus=self.backend.uses_gpus(plan)))
            self._say(self.backend.describe(plan))
        check_plan(plan)
        if self.keys["dry_run"]:
            with temporary_store(plan) as store:
                check_user_code(plan, store)
            return
        if not plan.to_run and self.store.root.exists() and not os.access(self.store.root, os.W_OK):
            return  # an archived store can still be asked for its runs
        self.store.prepare()
        check_user_code(plan, self.store)
        plan.prepare()
        self._record_sweep(plan)
        if rescored := plan.update_metrics():
            runs = plural(rescored, "finished run")
            self.backend.say(f"Scored {runs} with new or edited metrics.")
        if measured := plan.update_probes():
            runs = plural(measured, "finished run")
            self.backend.say(f"Measured {runs} with new or edited probes.")
        if plan.to_run:
            self.backend.train(plan)
        if wait:
            wait_for(plan)

    def _say(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.backend.say(line)

    def _on_the_quicker_device(self, plan: Plan) -> Plan:
        """Turn device=auto into device=cpu if all the runs are small.

        Finished runs count too, so that a launch which resumes a few makes the same choice.
        """
        configs = [run.config for run in plan.runs if not run.reason and may_use_gpu(run.config)]
        all_small = all(config.device == "auto" and is_small(config) for config in configs)
        if not (configs and all_small and self.backend.offers_a_choice_of_device()):
            return plan
        self.backend.say("runs this small are quicker on CPU cores (device=cuda takes a GPU)")
        return plan.on_the_cpu()

    def _record_sweep(self, plan: Plan) -> None:
        date = datetime.now(UTC).isoformat(timespec="milliseconds")
        runs = frozenset(run.folder.run_id for run in plan.runs)
        sweep = sweeps.Sweep(
            self.name,
            self.composer.command.text,
            date,
            source_version()["commit"],
            runs,
            axes=tuple(plan.varying),
            interpolations=plan.interpolations,
        )
        sweeps.record(self.store, sweep)

    def _sweep_name(self, content: list[str], topic: str) -> str:
        """Return the typed name, or else one with a hash, so resuming makes no new sweep."""
        topic = self.composer.experiment or topic
        digest = sha256(ascii(content).encode()).hexdigest()[:6]
        return self.keys["name"] or self.keys["extend"] or f"{topic}-{digest}"

    def _outcome(self) -> LaunchResult:
        runs = list(self.runs.values())
        if self.keys["dry_run"]:
            return LaunchResult(self.store, self.name, runs, None, [])
        rows = _rows(self.store, runs)
        succeeded = not any(row["status"] in UNFINISHED for row in rows)
        lines = list(self._closing_lines(runs, rows))
        return LaunchResult(self.store, self.name, runs, rows, lines, succeeded)

    def _closing_lines(self, runs: list[PlannedRun], rows: Runs) -> Iterator[str]:
        states = Counter(row["status"] for row in rows)
        tally = ", ".join(f"{count} {state}" for state, count in states.items())
        where = runs[0].folder.path if len(runs) == 1 else self.store.root
        means = " Means are over finished runs." if states["done"] > 1 else ""
        yield f"{tally}, in {where}.{means}"
        yield from describe_failures(self.store, rows)
        selection = f"{shlex.quote(str(self.store.root))} --sweep {shlex.quote(self.name)}"
        if states.keys() & set(UNFINISHED):
            yield f"{same_command(self.keys['redo'])} tries the unfinished runs again."
        elif states.keys() & set(LIVE):
            yield f"`lewis-hydra status {selection}` shows their progress."
        elif len(runs) > 1:
            yield f"`lewis-hydra results {selection}` lists them."

    def _debug(self) -> LaunchResult:
        from lewis_hydra.launching import debug

        debug.refuse_what_is_no_single_run(self.composer)
        with debug.debugging(self.planner.pins.sources.folders, self.composer.command.from_shell):
            plan = debug.in_scratch_store(self.planner.plan(self._requested_runs()))
            self._say(describe_engines(plan, gpus=self.backend.uses_gpus(plan)))
            debug.train(plan)
        rows = _rows(plan.store, plan.runs)
        return LaunchResult(plan.store, "debug", plan.runs, rows, ["Nothing was stored."])

    def _search(self) -> LaunchResult:
        from lewis_hydra.launching.search import Search

        def train_batch(requested: list[RequestedRun]) -> Runs | None:
            plan = self._plan(requested)
            self._train(plan, wait=True)
            return None if self.keys["dry_run"] else _rows(self.store, plan.runs)

        search = Search(self.composer, self.planner, train_batch, self.backend.say)
        words = [*self.composer.words, str(search.config.hydra.sweeper)]
        self.name = self._sweep_name(words, "search")
        completed = search.run()
        outcome = self._outcome()
        if outcome.rows is None:
            return outcome
        # A trial that fails does not make the launch fail, but one that was interrupted does.
        cut_short = any(row["status"] in ("interrupted", "unstarted") for row in outcome.rows)
        lines = [*outcome.lines, *search.summary()]
        return outcome._replace(lines=lines, succeeded=completed and not cut_short)


def planned_row(run: PlannedRun) -> RunRecord:
    """Make the row of `results` for a run that the store does not hold."""
    known = {"run_id": run.folder.run_id, "status": run.state, "reason": run.reason}
    return RunRecord.of(run.config) | known


def _rows(store: Store, runs: list[PlannedRun]) -> Runs:
    """Return a row of `results` for every planned run, even if its folder is gone."""
    planned = {run.folder.run_id: run for run in runs}
    rows = result_rows(store, planned)
    for run_id in sorted(planned.keys() - {row["run_id"] for row in rows}):
        run = planned[run_id]
        # Another launch may have claimed it a moment ago, and be about to write its config.
        state = "skipped" if run.reason else run_state(run.folder, LiveOwners(store))
        state = state if state in ("skipped", *LIVE) else "failed"
        reason = "its folder was deleted or damaged" if state == "failed" else run.reason
        rows.append(planned_row(run) | {"status": state, "reason": reason})
    return rows


def _topic(plan: Plan) -> str:
    """Name a sweep after the keys that it varies, such as `i_val-c_len`."""
    names = [key.rpartition(".")[2].strip("_") for key in plan.varying if key != "seed"]
    return "-".join(names[:3]) or ("seeds" if plan.varying else "run")


def _check_launch_keys(composer: Composer) -> None:
    """Check the keys that hold for the whole launch. `validate` checks those of a run."""
    keys = composer.launch_keys
    workers = keys["workers"]
    name = keys["name"]
    if workers is not None and not 1 <= workers <= 1024:
        raise UserError(f"workers must be from 1 to 1,024, not {workers}")
    if not keys["outputs"].strip():
        raise UserError("outputs must name a folder")
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= 200):
        raise UserError(f"name must be one line of 1 to 200 characters, not {name[:200]!r}")
    if keys["extend"] is not None and (composer.searches or composer.experiment):
        raise UserError("extend repeats a stored sweep's settings, not an experiment or a search")
    if keys["objective"] is not None and not composer.searches:
        log.warning("objective has no effect: it needs hydra/sweeper=optuna")
    if composer.master.hydra.sweeper.get("max_batch_size"):
        log.warning("hydra.sweeper.max_batch_size has no effect: workers=N limits the runs at once")
