"""A run is named by what it computes."""

import hashlib
import json
from typing import Any

from lewis_hydra.config.schema import Config, keys_of

ID_LENGTH = 12


def science(config: Any, *, keep_neutral: bool = True) -> dict[str, Any]:
    """The keys of a config, or of one of its sections, that decide the results."""
    values = {}
    schema: type = type(config)
    for name, section, in_id, neutral in keys_of(schema):
        value = getattr(config, name)
        if in_id == "always" or (in_id != "never" and (keep_neutral or value != neutral)):
            values[name] = science(value, keep_neutral=keep_neutral) if section else value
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


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested sections as dotted keys, the way they are typed."""
    flat = {}
    for key, value in values.items():
        if isinstance(value, dict):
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
