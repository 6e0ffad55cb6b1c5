"""Tell which corrections a stored run lacks.

Most corrections give new ids: see `config/corrections.py`. A few left the ids as they were, so the
runs that they touch are known by their stored results, and must be trained again.
"""

import re
from contextlib import suppress

from lewis_hydra.config import Config
from lewis_hydra.config.agent import ROLES
from lewis_hydra.config.corrections import corrections_for
from lewis_hydra.config.game import GameConfig
from lewis_hydra.errors import UserError
from lewis_hydra.store.code import digest_of
from lewis_hydra.store.files import Json
from lewis_hydra.store.root import Store

# Before version 0.3.0, an evaluation put every module back into training mode, and a run seeded
# neither NumPy nor `random`.
_AFFECTED_AGENT = re.compile(rb"\.(eval|train)\(|\brandom\b")
_repeats: dict[str, bool] = {}  # by the digest of a task and its objects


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
        "starting_weights": _began_on_other_inputs(store, config),
        "repeats": config.game.task and _has_repeats(store, config.game),
    }
    return [name for name, applied in applies.items() if applied]


def _began_on_other_inputs(store: Store, config: Config) -> bool:
    """Return whether a run's starting weights may have seen its held-out inputs, or others.

    Only the runs that are still in the store can tell.
    """
    waiting = [config]
    visited = set()
    while waiting:
        agent = waiting.pop().agent
        for source in filter(None, (getattr(agent, f"{role}_from") for role in ROLES)):
            if source in visited:
                continue
            visited.add(source)
            with suppress(UserError):
                origin = store.find(source.rpartition("@")[0]).config()
                if not _keeps_split(config.game, origin.game):
                    return True
                waiting.append(origin)
    return False


def _keeps_split(game: GameConfig, origin: GameConfig) -> bool:
    """Return whether a game has another's objects, and holds out only some that it held out."""

    def objects(each: GameConfig) -> tuple[object, ...]:
        data = each.data and digest_of(each.data)
        return data, each.task, each.sizes, each.sample, each.split, each.standardize

    if objects(game) != objects(origin):
        return False
    same_order = bool(game.given_split) or game.split_seed == origin.split_seed
    if game.has_features and game.standardize:  # which follows the training objects
        return game.n_train == origin.n_train and (same_order or game.n_train == game.n_inputs)
    # Inputs are set aside from the start of one shuffled list.
    return game.n_train == game.n_inputs or (same_order and game.n_train >= origin.n_train)


def _has_repeats(store: Store, game: GameConfig) -> bool:
    """Return whether a task listed an object twice, so that it may have been trained and tested."""
    from lewis_hydra.metrics.language import row_numbers  # NumPy is slow to import
    from lewis_hydra.store.objects import load_arrays

    source = game.task["_source_"]
    if source not in _repeats:
        with suppress(UserError):
            arrays = load_arrays(game, store)
            seen = (
                arrays[name] for name in ("attributes", "features", "context") if name in arrays
            )
            objects = set(zip(*(row_numbers(array).tolist() for array in seen), strict=True))
            _repeats[source] = len(objects) < game.n_inputs
    return _repeats.get(source, False)


def _has_affected_agent(store: Store, config: Config) -> bool:
    agents = filter(None, (config.agent.sender, config.agent.receiver))
    files = (file for spec in agents for file in store.code.glob(f"{spec['_source_']}/**/*.py"))
    return any(_AFFECTED_AGENT.search(file.read_bytes()) for file in files)
