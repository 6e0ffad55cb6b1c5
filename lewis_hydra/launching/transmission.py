"""Find the parents of learners, which are runs whose Receiver learns another run's language."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

from lewis_hydra.analysis.columns import SIZES
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.rows import result_rows
from lewis_hydra.analysis.selection import matching
from lewis_hydra.config import setting_id
from lewis_hydra.errors import UserError
from lewis_hydra.launching.requested import RequestedRun, agrees, value_at
from lewis_hydra.store import Store
from lewis_hydra.store.sweeps import runs_of
from lewis_hydra.tables import assignments

log = logging.getLogger(__name__)


class ParentChooser:
    """Chooses the stored runs whose languages `experiment=transmission` teaches."""

    def __init__(self, store: Store, senders: dict[str, Any]) -> None:
        self.store = store
        self.senders = senders
        if senders["per_setting"] is not None and senders["per_setting"] < 1:
            raise UserError("sweep.senders.per_setting must be at least 1")
        rows = result_rows(store, senders["sweep"] and runs_of(store, senders["sweep"]))
        finished = [row for row in rows if row["status"] == "done" and not row["learner"]]
        accurate = [row for row in finished if row["train_acc"] > senders["min_train_acc"]]
        where = {key: v if isinstance(v, list) else [v] for key, v in senders["where"].items()}
        self.rows = {row["run_id"]: row for row in matching(accurate, where)}  # by seed
        folders = store.folders()
        self.configs = {run: folders[run].config() for run in self.rows}
        self.sought: dict[str, tuple[dict[str, Any], list[str]]] = {}

    def learners(self, request: RequestedRun) -> list[RequestedRun]:
        """Request a learner for each parent with this recipe and the typed game and channel."""
        config = request.config
        keys = [
            key for key in request.asked if key.partition(".")[0] in ("game", "channel", "parent")
        ]
        wanted = {key: value_at(config, key) for key in ["recipe", *keys]}
        memo = repr(wanted)
        if memo not in self.sought:
            self.sought[memo] = wanted, self._choose(wanted)
        return [
            request._replace(
                config=replace(config, parent=parent), choices={**request.choices, "parent": parent}
            )
            for parent in self.sought[memo][1]
        ]

    def _choose(self, wanted: dict[str, Any]) -> list[str]:
        taken: Counter[str] = Counter()
        chosen = []
        for run, config in self.configs.items():
            held = {key: run if key == "parent" else value_at(config, key) for key in wanted}
            if all(agrees(key, value, held[key]) for key, value in wanted.items()):
                setting = setting_id(config)
                taken[setting] += 1
                if taken[setting] <= (self.senders["per_setting"] or taken[setting]):
                    chosen.append(run)
        return chosen

    def warn_of_differences(self) -> None:
        """Warn if the parents differ in other keys, which is easily missed in a large store."""
        chosen = {run for _, runs in self.sought.values() for run in runs}
        design = Design([self.rows[run] for run in chosen])
        if keys := design.varying("recipe", "learner", *SIZES):
            log.warning(
                "these parents also differ in %s: sweep.senders.sweep=NAME or "
                "+sweep.senders.where chooses among them",
                ", ".join(keys),
            )

    def why_none(self) -> str:
        """Explain why no parent was found."""
        wanted = next(iter(self.sought.values()))[0]
        others = {key: value for key, value in wanted.items() if key != "recipe"}
        recipes = sorted({self.configs[run].recipe for run in self._choose(others)})
        advice = f"try recipe={recipes[0]}" if recipes else "train some first"
        return (
            f"{self.store.root} has no matching run of {assignments(wanted)} with training "
            f"accuracy above {self.senders['min_train_acc']} to be a parent: {advice}"
        )
