"""Tell which corrections a stored run lacks.

Most corrections give new ids: see `config/corrections.py`. A few left the ids as they were, so the
runs that they touch are known by their stored results, and must be trained again.
"""

import re

from lewis_hydra.config import Config
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.store.files import Json
from lewis_hydra.store.root import Store

# Before version 0.3.0, an evaluation put every module back into training mode, and a run seeded
# neither NumPy nor `random`.
_AFFECTED_AGENT = re.compile(rb"\.(eval|train)\(|\brandom\b")


def missing_from_id(config: Config) -> list[str]:
    """Name the corrections that would give this run another id today."""
    applied = config.corrections or ()
    return [name for name in corrections_for(config) or () if name not in applied]


def missing_from_result(store: Store, config: Config, result: Json) -> list[str]:
    """Name the corrections that would give this finished run another result under its id."""
    provenance = result.get("provenance", {})
    if provenance.get("lewis_hydra") not in ("0.1.0", "0.2.0"):  # 0.3.0 called itself 0.2.0
        return []
    before_0_3_0 = "devices" not in provenance
    training = config.training
    # It gave the step at which it ended for the one at which it converged.
    converged_last = result["stop_reason"] != "reached" and (
        result["steps_to_converge"] == result["steps"]
    )
    applies = {
        "convergence": converged_last and config.game.task_kind.has_candidates,
        "revisiting": before_0_3_0 and training.stop_acc == 1 and training.revisit_memory,
        "agent_state": before_0_3_0 and _has_affected_agent(store, config),
    }
    return [name for name, applied in applies.items() if applied]


def _has_affected_agent(store: Store, config: Config) -> bool:
    agents = filter(None, (config.agent.sender, config.agent.receiver))
    files = (file for spec in agents for file in store.code.glob(f"{spec['_source_']}/**/*.py"))
    return any(_AFFECTED_AGENT.search(file.read_bytes()) for file in files)
