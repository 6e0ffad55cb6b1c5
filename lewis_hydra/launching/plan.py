"""Decide what a launch has to do, before anything is written."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lewis_hydra.config import (
    Config,
    UnplayableError,
    check_playable,
    keys_without_effect,
    validate,
)
from lewis_hydra.config.identity import ids_by_seed
from lewis_hydra.config.validation import check_values
from lewis_hydra.engines.table import check_engine
from lewis_hydra.launching.requested import (
    RequestedRun,
    agrees,
    check_measured_alike,
    check_obeyed,
    reset_keys_without_effect,
    warn_of_keys_without_effect,
)
from lewis_hydra.runner.preflight import keys_of_dialogue, rehearse
from lewis_hydra.store import RunFolder, Store, trash
from lewis_hydra.store.claims import LIVE, mark_skipped, reserve
from lewis_hydra.store.code import source_version
from lewis_hydra.store.outdated import missing_from_result
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.store.repair import examine, repair
from lewis_hydra.user_code.debugging import checking
from lewis_hydra.user_code.pins import Pins

TO_RUN = ("new", "redo", "interrupted", "failed")


class PlannedRun(NamedTuple):
    """A run with its final config and its folder, and its state in the store."""

    config: Config
    folder: RunFolder
    state: str  # `new`, `redo`, or one of the store's states
    reason: str | None = None  # why it is skipped
    damage: str | None = None  # what is wrong with its files, which `Plan.prepare` repairs
    choices: Mapping[str, Any] = {}  # as in `RequestedRun`
    outdated: Sequence[str] = ()  # the corrections that its stored result lacks


@dataclass(frozen=True)
class Plan:
    """The runs of a launch, and which of them are to be trained."""

    store: Store
    runs: list[PlannedRun]
    duplicates: int  # how many requested runs were the same as another
    pins: Pins  # the user's files, named by their content
    interpolations: dict[str, str]  # by key, a text such as ${seed} that gave some run its value

    @cached_property
    def to_run(self) -> list[PlannedRun]:
        return [run for run in self.runs if run.state in TO_RUN]

    @property
    def redone(self) -> list[RunFolder]:
        return [run.folder for run in self.runs if run.state == "redo"]

    @property
    def counts(self) -> Counter[str]:
        return Counter("live" if run.state in LIVE else run.state for run in self.runs)

    @cached_property
    def varying(self) -> dict[str, list[Any]]:
        """The keys and groups that tell these runs apart, with their values."""
        found = {}
        for key in dict.fromkeys(key for run in self.runs for key in run.choices):
            given = [run.choices[key] for run in self.runs if key in run.choices]
            if len(values := distinct(given)) > 1 or len(given) < len(self.runs):
                found[key] = values
        return found

    def on_the_cpu(self) -> "Plan":
        """Return the same plan with device=cpu in place of device=auto."""
        runs = [
            run._replace(config=replace(run.config, device="cpu"))
            if run.config.device == "auto"
            else run
            for run in self.runs
        ]
        return replace(self, runs=runs)

    def prepare(self) -> None:
        """Make the store ready: repair damage, trash what is redone, and record skipped runs."""
        self.store.prepare()
        self.pins.save(self.store)
        for run in self.runs:
            if run.damage:
                repair(self.store, run.folder, run.config)
        trash.discard_to_redo(self.store, self.redone)
        for run in self.runs:
            if run.reason is not None and mark_skipped(run.folder, run.reason):
                run.folder.write_config(run.config, source_version())

    def update_metrics(self) -> int:
        """Score finished runs whose metrics are missing or were edited. Returns how many."""
        asked = {run.folder: run.config.metrics for run in self.runs}
        if not any(metrics.extra or metrics.more for metrics in asked.values()):
            return 0
        from lewis_hydra.user_code.metrics import update_metrics  # imports NumPy

        return update_metrics(self.store, asked)

    def update_probes(self) -> int:
        """Measure finished runs whose probes are missing or were edited. Returns how many."""
        lacking: dict[RunFolder, dict[str, Any]] = {}
        for run in self.runs:
            if run.config.probes and (result := run.folder.result()):
                held = list(result.get("provenance", {}).get("probes", {}).values())
                specs = {name: spec for name, spec in run.config.probes.items() if spec not in held}
                lacking |= {run.folder: specs} if specs else {}
        if not lacking:
            return 0
        from lewis_hydra.runner.remeasure import add_probes  # imports torch

        return add_probes(self.store, lacking)


class Planner:
    """Makes plans by comparing requested runs with the store.

    It reads each of a user's files once, so that all the plans of a search share their code.
    """

    def __init__(self, store: Store, code_folders: list[Path]) -> None:
        self.store = store
        self.pins = Pins(code_folders, store, rehearse, keys_of_dialogue)

    def plan(
        self, requests: list[RequestedRun], redo: Callable[[str], bool] = lambda _: False
    ) -> Plan:
        """Give each requested run its id and its state. `redo` says which ids to train again."""
        folders = self.store.folders()
        live_owners = LiveOwners(self.store)
        with checking():  # pinning imports a user's classes, and may rehearse them
            resolved = [(request, self.resolve(request)) for request in requests]
        warn_of_keys_without_effect(resolved)
        runs: dict[str, PlannedRun] = {}
        interpolations: dict[str, str] = {}
        left_to_redo = trash.left_to_redo(self.store)
        for request, setting in resolved:
            unplayable = _why_unplayable(setting)
            no_effect = keys_without_effect(setting)
            interpolations |= _without(request.interpolations, no_effect)
            choices = _without(request.choices, no_effect)
            for name, config in self.runs_by_id(request, setting, folders).items():
                if name in runs:
                    check_measured_alike(request, config, runs[name].config)
                    continue
                folder = folders.get(name) or self.store.new_folder(config, name)
                state, damage = examine(folder, live_owners) if name in folders else ("new", None)
                reason = None if state in ("done", *LIVE) else unplayable
                result = folder.result() if state == "done" else None
                outdated = missing_from_result(self.store, config, result) if result else []
                if reason:
                    state = "skipped"
                elif state == "skipped":  # it can be played now
                    state = "new"
                elif state not in ("new", *LIVE) and (
                    outdated or redo(name) or name in left_to_redo
                ):
                    state = "redo"
                seeded = choices | {"seed": config.seed}
                runs[name] = PlannedRun(config, folder, state, reason, damage, seeded, outdated)
        asked = sum(len(request.seeds) or 1 for request in requests)
        return Plan(self.store, list(runs.values()), asked - len(runs), self.pins, interpolations)

    def now_and_later(
        self, requests: list[RequestedRun]
    ) -> tuple[list[RequestedRun], list[RequestedRun]]:
        """Set aside for later the learners whose parents this launch has yet to train."""
        if not (parents := {run.config.parent for run in requests if run.config.parent}):
            return requests, []
        stored = self.store.folders()
        found = {p: [stored[p]] if p in stored else self.store.matches(p) for p in parents}
        missing = {p for p, folders in found.items() if not any(f.result() for f in folders)}
        now = [run for run in requests if run.config.parent not in missing]
        ids = (name for run in now for name in self.runs_by_id(run, self.resolve(run), stored))
        if not (missing and any(agrees("parent", p, name) for name in ids for p in missing)):
            return requests, []  # if a parent is missing, planning says so
        return now, [run for run in requests if run.config.parent in missing]

    def resolve(self, request: RequestedRun) -> Config:
        """Complete a request's config with a parent's keys and its files' digests, and check it."""
        config = self.pins.pin(request.config, request.stored)
        check_obeyed(request, config)
        validate(config)
        check_engine(config)
        for seed in (min(request.seeds), max(request.seeds)) if request.seeds else ():
            check_values(replace(config, seed=seed))
        return config

    def runs_by_id(
        self, request: RequestedRun, resolved: Config, stored: Container[str]
    ) -> dict[str, Config]:
        """Return the id and the config to store for each of a request's seeds.

        A key without effect makes no new run, so it is reset. But if the store already has the run
        with that key, the stored run is used.
        """
        plain = resolved
        runs = {}
        id_of = plain_id_of = ids_by_seed(resolved)
        if reset := reset_keys_without_effect(request, resolved):
            plain = self.pins.pin(reset, request.stored)
            plain_id_of = ids_by_seed(plain)
        for seed in request.seeds or [resolved.seed]:
            if reset and id_of(seed) in stored:
                runs[id_of(seed)] = replace(resolved, seed=seed)
            else:
                runs[plain_id_of(seed)] = replace(plain, seed=seed)
        return runs


def distinct(values: Iterable[Any]) -> list[Any]:
    """List each value once, in order. The values may be lists or dictionaries."""
    return list({repr(value): value for value in values}.values())


def _without(values: Mapping[str, Any], keys: Container[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _why_unplayable(config: Config) -> str | None:
    try:
        check_playable(config)
    except UnplayableError as error:
        return str(error)
    return None


def enqueue(runs: list[PlannedRun], owner: Owner, live_owners: LiveOwners) -> list[PlannedRun]:
    """Claim runs and write their configs. Leaves out any that another launch claimed first."""
    claimed = []
    for run in runs:
        if reserve(run.folder, owner, live_owners):
            run.folder.write_config(run.config, source_version())
            claimed.append(run)
    return claimed
