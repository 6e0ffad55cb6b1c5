"""A run is named by what it computes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from lewis_hydra.config.schema import Config

ID_LENGTH = 12


def science(config: Any, *, keep_neutral: bool = True) -> dict[str, Any]:
    """The keys of a config, or of one of its sections, that decide the results."""
    values = {}
    for key in fields(config):
        value, rule = getattr(config, key.name), key.metadata.get("in_id")
        if rule == "never" or (rule and value == key.default and not keep_neutral):
            continue
        nested = is_dataclass(value)
        values[key.name] = science(value, keep_neutral=keep_neutral) if nested else value
    return values


def run_id(config: Config) -> str:
    identity = science(config, keep_neutral=False)
    # The numbers count, even where they were left open.
    identity["training"]["batch_size"] = config.batch_size
    identity["estimator"]["entropy_weight"] = config.entropy_weight
    text = json.dumps(_normalised(identity), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:ID_LENGTH]


def label(config: Config) -> str:
    """A readable name for the run's setting, safe in a path."""
    game, channel, agent = config.game, config.channel, config.agent
    depth = f"{agent.layers}x" if agent.layers > 1 else ""
    agents = "custom" if agent.custom else f"{agent.cell}{depth}{agent.hidden}"
    name = f"att{game.i_att}-val{game.i_val}-voc{channel.c_voc}-len{channel.c_len}-{agents}"
    return f"{name}-learner" if config.parent else name


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys, the way they are typed."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _normalised(value: Any) -> Any:
    """1, 1.0 and 1e0 are one number."""
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
