"""Find the capped run from which a run with a larger step budget can continue.

A run's last step brings an extra evaluation, which changes its state. One step earlier, nothing
has depended on the budget yet, so a run keeps the checkpoint of that step.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from lewis_hydra.config import Config, run_id
from lewis_hydra.errors import UserError
from lewis_hydra.store.folder import BEFORE_CAP, RunFolder
from lewis_hydra.store.outdated import missing_from_result
from lewis_hydra.store.root import Store


class Capped(NamedTuple):
    """A stored run that used up its step budget."""

    folder: RunFolder
    budget: int
    obstacle: str | None  # why the longer run cannot continue from it


def step_to_keep(config: Config) -> int | None:
    """Return the step to keep a checkpoint of, or None if the budget shapes several stages."""
    several = config.population.generations > 1 or config.training.stages
    return None if several else config.step_budget - 1


class CappedRuns:
    """Looks up a store's capped runs, and reads only the folders with the right label and seed."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._names: dict[str, list[str]] = defaultdict(list)  # by label and seed
        for name in os.listdir(store.runs) if store.runs.is_dir() else ():
            self._names[name.rpartition("-")[0]].append(name)
        self._budgets_among = cache(self._read_budgets)

    def before(self, config: Config) -> Capped | None:
        """Find the best run to continue from, which differs only in having had a smaller budget."""
        return max(self._shorter(config), key=lambda c: (not c.obstacle, c.budget), default=None)

    def _shorter(self, config: Config) -> Iterator[Capped]:
        stem = self.store.new_folder(config, "").path.name.removesuffix("-")
        for steps, epochs in self._budgets_among(stem):
            training = replace(config.training, max_steps=steps, max_epochs=epochs)
            shorter = replace(config, training=training)
            if shorter.step_budget >= config.step_budget:
                continue
            folder = self.store.new_folder(shorter, run_id(shorter))
            if (folder.path / BEFORE_CAP).exists():
                yield Capped(folder, shorter.step_budget, self._obstacle(config, folder))
            elif (folder.result() or {}).get("stop_reason") == "capped":
                several = step_to_keep(config) is None
                why = "it has several stages" if several else "it kept no checkpoint"
                yield Capped(folder, shorter.step_budget, why)

    def _read_budgets(self, stem: str) -> set[tuple[int | None, int | None]]:
        budgets = set()
        for name in self._names[stem]:
            with suppress(UserError):
                budgets.add(_budget_of(self.store.runs, name))
        return budgets

    def _obstacle(self, config: Config, capped: RunFolder) -> str | None:
        result = capped.result()
        if result and missing_from_result(self.store, config, result):
            return "that lacks a later correction"
        # Whoever redoes a run wants all of it computed again, perhaps by other code.
        return "this run is being redone" if run_id(config) in self._trashed else None

    @cached_property
    def _trashed(self) -> set[str]:
        return {RunFolder(path).run_id for path in self.store.trash.glob("*-redone/*")}


@cache
def _budget_of(runs: Path, name: str) -> tuple[int | None, int | None]:
    """Return a run's caps on steps and epochs. Its id fixes them, so a process reads them once."""
    training = RunFolder(runs / name).setting()[0].training
    return training.max_steps, training.max_epochs
