"""Measure finished runs with probes that they did not have, from their weights and snapshots."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace

from lewis_hydra.config.parts import Spec
from lewis_hydra.config.stages import stages_of
from lewis_hydra.errors import UserError
from lewis_hydra.game.dialogue import make_round
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.runner.assembly import RunParts, restore_agents
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.training import probes
from lewis_hydra.training.randomness import own_random_numbers
from lewis_hydra.user_code.sources import errors_in_user_code

log = logging.getLogger(__name__)


def add_probes(store: Store, lacking: Mapping[RunFolder, dict[str, Spec]]) -> int:
    """Give each finished run the probes that it lacks, and return how many runs got them."""
    measured = 0
    for folder, specs in lacking.items():
        try:
            _measure(store, folder, specs)
            measured += 1
        except UserError as error:
            log.warning("run %s was not measured: %s", folder.run_id, error)
    return measured


def _measure(store: Store, folder: RunFolder, specs: dict[str, Spec]) -> None:
    result = folder.final_result()
    history = folder.history(result)
    config = replace(folder.config(), probes=specs)
    parts = RunParts(config, store)
    stages = {stage.name: stage.config for stage in stages_of(config)}
    earlier = result.get("provenance", {}).get("probes", {})
    taken = [EXTRA + name for name in result.get("extra", {}) if name not in earlier]
    with own_random_numbers(parts.task.device, config.seed):
        by_key = {f"probes.{name}": parts.user_object(f"probes.{name}") for name in specs}

    curves: dict[str, dict[str, float | None]] = {}  # by name and step
    behind: dict[str, Spec] = {}  # the probe behind each name
    for step in sorted({*folder.snapshot_steps(), result["steps"]}):
        snapshot = None if step == result["steps"] else folder.snapshot(step)
        task, agents = restore_agents(folder, store, snapshot)
        later = (row["stage"] for row in history if row["step"] >= step and "stage" in row)
        stage = next(later, "play")
        with errors_in_user_code(config):
            game = make_round(stages[stage], task)
            values = probes.measure(by_key, game, agents.pairs[0], step, stage, taken)
        for column, (key, value) in values.items():
            name = column.removeprefix(EXTRA)
            curves.setdefault(name, {})[str(step)] = value if math.isfinite(value) else None
            behind[name] = specs[key.removeprefix("probes.")]

    def amended(stored: Json) -> Json:
        provenance = dict(stored.get("provenance", {}))
        provenance["probes"] = provenance.get("probes", {}) | behind
        provenance["curves"] = provenance.get("curves", {}) | curves
        final = {name: curve.get(str(result["steps"])) for name, curve in curves.items()}
        return stored | {"extra": stored.get("extra", {}) | final, "provenance": provenance}

    folder.amend_result(result, amended)
