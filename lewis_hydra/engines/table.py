"""The engines, by their `training.path`, and which runs each can play.

A fast engine lists the keys that it knows. It declines a run in which any other key is away from
its neutral value, so a new key is never ignored: it runs on `reference` until it is listed here.
"""

from collections.abc import Callable, Iterator, Set
from importlib import import_module
from typing import Any, NamedTuple

from lewis_hydra.config import Config, flatten, science
from lewis_hydra.errors import UserError

# From so many units on, products are worth a library call, several threads, or converting to bf16.
WIDE = 256
MAX_GRAPHS = 16  # one for each pair of agents, and each takes several steps to capture
BEYOND_COST = ("setup", "loss", "after_step")  # the members of a method that `shared` cannot call


def _keys(**groups: str) -> frozenset[str]:
    return frozenset(f"{group}.{name}" for group, names in groups.items() for name in names.split())


_SHARED_KEYS = {"seed", "parent", "language", "corrections", "methods"} | _keys(
    game="i_att i_val values split split_seed sample data frequencies standardize "
    "test_fraction validation_fraction name candidates test_candidates distractors task "
    "shared_attributes view",
    channel="c_voc c_len noise variable length_cost laziness",
    agent="cell hidden layers sender_cell sender_hidden sender_layers sender_embedding "
    "receiver_cell receiver_hidden receiver_layers receiver_embedding reset_receiver_every "
    "impatient input_gain memory_bias memory_spread sender_from receiver_from encoder",
    population="senders receivers sender_speeds receiver_speeds "
    "generations imitation_steps listening_steps pairs",
    estimator="name baseline messages_per_input entropy_weight cost_margin heat "
    "heat_length trials_per_message temperature final_temperature anneal_steps reward hard",
    optimizer="name lr beta1 beta2 weight_decay decay_steps cold_factor lr_width "
    "sender_lr receiver_lr clip_norm",
    training="batch_size order revisit revisit_memory epoch_repeats max_epochs max_steps "
    "eval_every stop_acc patience phase_patience give_up_below precision path frozen stages",
)
# A graph would not call a method's `cost` again, nor draw a user's view afresh in Python.
_STATIC_KEYS = _SHARED_KEYS - {"methods", "game.view"} | _keys(agent="sender receiver heads")


def _unknown(config: Config, known: Set[str]) -> Iterator[str]:
    """Yield the keys that this run uses and that an engine does not know."""
    in_stages = (key for stage in config.training.stages or () for key in stage if "." in key)
    for key in (*flatten(science(config, keep_neutral=False)), *in_stages):
        parts = key.split(".")  # a user's class brings keys of its own, under one of ours
        if parts[0] not in known and (ours := ".".join(parts[:2])) not in known:
            yield ours


def _shared_declines(config: Config) -> Iterator[str]:
    yield from _unknown(config, _SHARED_KEYS)
    agent = config.agent
    cells = [agent.of_receiver.cell, *([] if config.is_learner else [agent.of_sender.cell])]
    yield from (f"agent.cell={cell}" for cell in cells if cell not in ("gru", "lstm"))
    plain = config.training.cost_only or ()
    yield from (f"methods.{name}" for name in config.methods or () if name not in plain)
    if config.estimator.name != "reinforce":
        yield f"estimator.name={config.estimator.name}"


def _static_declines(config: Config) -> Iterator[str]:
    yield from _unknown(config, _STATIC_KEYS)
    if len(config.population.links) > MAX_GRAPHS:
        yield f"a population of more than {MAX_GRAPHS} pairs"
    # A graph would freeze their Python-side logic, so their authors must ask for one.
    own = config.agent.custom or config.agent.encoder or config.game.task
    if own and config.training.path == "auto":
        yield "a user's own code"


class EngineEntry(NamedTuple):
    """A row of the table. It names the engine's class, so that planning need not import it."""

    location: str  # of its class, in this package
    devices: tuple[str, ...]  # where it is worth choosing
    declines: Callable[[Config], Iterator[str]]  # what it cannot play in a run


# The fastest first.
ENGINES = {
    "shared": EngineEntry("shared.engine.SharedEngine", ("cpu",), _shared_declines),
    "static": EngineEntry("static.StaticEngine", ("cuda",), _static_declines),
    "reference": EngineEntry("reference.ReferenceEngine", ("cpu", "cuda"), lambda _: iter(())),
}


def able_engines(config: Config, device: str) -> list[str]:
    """List the engines that can play a run on a `cpu` or a `cuda` device, the fastest first."""
    suited = {path: entry for path, entry in ENGINES.items() if device in entry.devices}
    return [path for path, entry in suited.items() if not any(entry.declines(config))]


def check_engine(config: Config) -> None:
    """Refuse a `training.path` that cannot play this run."""
    path = config.training.path
    if path == "auto":
        return
    if path not in ENGINES:
        raise UserError(f"training.path must be one of auto, {', '.join(ENGINES)}, not {path!r}")
    if declined := dict.fromkeys(ENGINES[path].declines(config)):
        raise UserError(f"training.path={path} cannot play {', '.join(declined)}")
    if path == "shared" and config.device.startswith("cuda"):
        raise UserError(f"training.path=shared runs on the CPU, not on device={config.device}")


def load_engine(path: str) -> Any:
    """Import an engine's class. It takes a config, a task, a precision and a call's most rows."""
    module, _, name = ENGINES[path].location.rpartition(".")
    return getattr(import_module(f"lewis_hydra.engines.{module}"), name)


def choose_engine(config: Config, device: str) -> str:
    """Name the engine that `training.path` asks for, or under `auto` the fastest that can play."""
    check_engine(config)
    path = config.training.path
    return able_engines(config, device)[0] if path == "auto" else path
