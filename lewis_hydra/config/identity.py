"""Run ids and labels. A run is named by what it computes."""

import hashlib
import json
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, TypeVar

from lewis_hydra.config.agent import Network
from lewis_hydra.config.game import GameConfig
from lewis_hydra.config.keys import keys_of
from lewis_hydra.config.schema import DECLARED, Config

T = TypeVar("T")

ID_LENGTH = 12
_PINNED_KEYS = [name.split(".") for name, key in DECLARED.items() if key.names in ("file", "run")]


def science(config: Any, *, keep_neutral: bool = True) -> dict[str, Any]:
    """Return the keys of a config, or of one of its sections, that decide what a run computes.

    Without `keep_neutral`, those at their neutral values are left out, as they are from the id.
    """
    values = {}
    for name, key in keys_of(config.__class__).items():
        value = getattr(config, name)
        if key.in_id == "never":
            continue
        if key.section:
            if inner := science(value, keep_neutral=keep_neutral):  # an empty one would be hashed
                values[name] = inner
        elif keep_neutral or key.in_id == "always" or value != key.default:
            values[name] = value
    return values


def run_id(config: Config) -> str:
    """Hash all the keys that decide what a run computes."""
    return _digest(_text(_identity(config)))


def ids_by_seed(config: Config) -> Callable[[int], str]:
    """Return a function from a seed to the run's id, which is quick for a setting's many seeds."""
    before, _, after = _text(_identity(config) | {"seed": "\0"}).rpartition(json.dumps("\0"))
    return lambda seed: _digest(f"{before}{seed}{after}")


def setting_id(config: Config) -> str:
    """Hash the same keys as `run_id` but for the seed, so that a setting's runs share it."""
    return _digest(_text(_identity(config) | {"seed": None}))


def once_per_setting(function: Callable[[Config], T], configs: Iterable[Config]) -> list[T]:
    """Apply a function to each config, but only once for neighbours that differ only in seed."""
    results = []
    for _, group in groupby(configs, key=lambda config: vars(config) | {"seed": None}):
        seeds = list(group)
        results += [function(seeds[0])] * len(seeds)
    return results


def label(config: Config) -> str:
    """Make a readable name for the run's setting, which is safe in a path."""
    game = config.game
    channel = config.channel
    agent = config.agent
    networks = dict.fromkeys(map(_network_label, (agent.of_sender, agent.of_receiver)))
    words = [
        *(["own"] if game.task else []),
        *([game.name] if game.name != GameConfig.name else []),
        f"data{game.n_inputs}" if game.data else f"att{game.i_att}-val{game.i_val}",
        f"voc{channel.c_voc}-{'max' if channel.variable else 'len'}{channel.c_len}",
        *(["dialogue" if agent.dialogue else "custom"] if agent.custom else networks),
        *(["learner"] if config.is_learner else []),
    ]
    return "-".join(words)


def _network_label(network: Network) -> str:
    return f"{network.cell}{f'{network.layers}x' if network.layers > 1 else ''}{network.hidden}"


def _identity(config: Config) -> dict[str, Any]:
    """Return the values that are hashed."""
    identity = science(config, keep_neutral=False)
    # The resolved numbers count, so null and the number that it stands for are one run.
    identity["training"]["batch_size"] = config.batch_size
    identity["estimator"]["entropy_weight"] = config.entropy_weight
    # Of a file or a run that is given, the content counts and the name does not.
    for *path, name in _PINNED_KEYS:
        section = identity[path[0]] if path else identity
        if name in section:
            section[name] = section[name].rpartition("@")[2]
    if stages := config.training.stages:
        identity["training"]["stages"] = stages = list(map(dict, stages))
        for stage in stages:
            if "imitate" in stage:
                stage["imitate"] = stage["imitate"].rpartition("@")[2]
    return identity


def _text(identity: dict[str, Any]) -> str:
    return json.dumps(_normalised(identity), sort_keys=True, separators=(",", ":"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:ID_LENGTH]


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested sections into dotted keys, the way they are typed."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _normalised(value: Any) -> Any:
    """Spell each number one way, so that 1, 1.0 and 1e0 give one id."""
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
