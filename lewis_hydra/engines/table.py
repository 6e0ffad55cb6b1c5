"""The engines, by their `training.path`, and which runs each can play.

A key's declaration names the fast engines that know it, or each of its values. They decline a run
that uses any other, so nothing new is ever ignored: it runs on `reference` until they are taught.
"""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from lewis_hydra.config import Config, keys_without_effect
from lewis_hydra.config.keys import leaves
from lewis_hydra.config.stages import stages_of
from lewis_hydra.errors import UserError

# From so many units on, products are worth a library call, several threads, or converting to bf16.
WIDE = 256
MAX_GRAPHS = 16  # one for each pair of agents, and each takes several steps to capture


def _untaught(config: Config, engine: str) -> Iterator[str]:
    """Yield the keys and the values that this run uses, and that an engine was not taught."""
    for stage in stages_of(config) if config.training.stages else ():
        yield from _untaught(stage.config, engine)
    for name, key, value in leaves(config):
        is_unused = key.in_id == "never" or (key.in_id != "always" and value == key.default)
        if is_unused or engine in key.engines_for(value) or name in keys_without_effect(config):
            continue
        yield f"{name}={value}" if key.choices else name


def _static_declines(config: Config) -> Iterator[str]:
    yield from _untaught(config, "static")
    if len(config.population.links) > MAX_GRAPHS:
        yield f"a population of more than {MAX_GRAPHS} pairs"
    if config.agent.encoder and config.game.task_kind.has_candidates:
        yield "agent.encoder with candidates, of which a batch has no fixed number"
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
    "shared": EngineEntry(
        "shared.engine.SharedEngine", ("cpu",), partial(_untaught, engine="shared")
    ),
    "static": EngineEntry("static.StaticEngine", ("cuda",), _static_declines),
    "reference": EngineEntry("reference.ReferenceEngine", ("cpu", "cuda"), lambda _: iter(())),
}


def plays_on_trees(config: Config) -> bool:
    """Return whether on a CPU both agents are sure to need no autograd, which is the quickest."""
    if choose_engine(config, "cpu") != "shared":
        return False
    estimator = config.estimator
    if config.agent.custom or config.channel.custom or estimator.custom:
        return False
    if estimator.kind.is_relaxed and (config.channel.variable or not estimator.hard):
        return False
    return all(network.kind.has_gates for network in config.built_in_networks.values())


def able_engines(config: Config, device: str) -> list[str]:
    """List the engines that can play a run on a `cpu` or a `cuda` device, the fastest first."""
    suited = {path: entry for path, entry in ENGINES.items() if device in entry.devices}
    return [path for path, entry in suited.items() if not any(entry.declines(config))]


def check_engine(config: Config) -> None:
    """Refuse a `training.path` that cannot play this run."""
    path = config.training.path
    if path == "auto":
        return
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
