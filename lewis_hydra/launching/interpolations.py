"""Apply a sweep's interpolations, such as `game.split_seed=${seed}`, to its stored configs."""

import re
from collections.abc import Mapping
from typing import Any

from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.records import RunRecord
from lewis_hydra.config import Config
from lewis_hydra.config.keys import with_values
from lewis_hydra.launching.requested import value_at
from lewis_hydra.store.sweeps import Sweep

THE_SEED = "${seed}"
_REFERENCE = re.compile(r"\$\{(\w[\w.]*)\}")


def interpolations_of(sweep: Sweep, configs: list[Config]) -> dict[str, str]:
    """Return the interpolations that a sweep recorded, or those that an older one seems to have."""
    if sweep.interpolations is not None:
        return sweep.interpolations
    tied = Design(list(map(RunRecord.of, configs))).tied_to_seed
    return {declared(column).key: THE_SEED for column in tied}


def holding_for(config: Config, interpolations: Mapping[str, str]) -> dict[str, str]:
    """Keep the interpolations that give this run's values. Others are of the sweep's other runs."""
    return {
        key: text
        for key, text in interpolations.items()
        if can_resolve(key, text) and str(_value(text, config)) == str(value_at(config, key))
        if value_at(config, key) is not None
    }


def can_resolve(key: str, text: str) -> bool:
    """Return whether a text only names keys, with no resolver, and does not stand in a list."""
    return "${" not in _REFERENCE.sub("", text) and not re.search(r"\.\d", key)


def resolved(config: Config, interpolations: Mapping[str, str]) -> Config:
    """Return the config with these interpolations worked out from its other keys."""
    for _ in interpolations:  # as often as one may read another
        for key, text in interpolations.items():
            value = _value(text, config)
            before = value_at(config, key)
            if isinstance(value, str) != isinstance(before, str):
                value = type(before)(value)  # as OmegaConf converts it to the key's type
            config = with_values(config, {key: value})
    return config


def _value(text: str, config: Config) -> Any:
    if whole := _REFERENCE.fullmatch(text):
        return value_at(config, whole[1])
    return _REFERENCE.sub(lambda reference: str(value_at(config, reference[1])), text)
