"""Find the keys of a config that have no effect on its run.

A launch puts such a key back to what the recipe and the groups give, so that it makes no new run. A
key's `acts_if` must therefore hold to the last bit, whatever the key's value.
tests/config/test_effects.py trains each one to check that.
"""

from lewis_hydra.config.schema import DECLARED, Config
from lewis_hydra.config.stages import keys_set_by, stages_of


def keys_without_effect(config: Config) -> dict[str, str]:
    """Return each key whose value changes nothing in this run, with the reason."""
    if not config.training.stages:
        return _in_one_stage(config)
    by_stage = [
        dict.fromkeys(keys_set_by(entry), "each stage has its own") | _in_one_stage(stage.config)
        for entry, stage in zip(config.training.stages, stages_of(config), strict=True)
    ]
    return {key: why for key, why in by_stage[0].items() if all(key in keys for keys in by_stage)}


def _in_one_stage(config: Config) -> dict[str, str]:
    reasons: dict[str, str] = {}
    for name, key in DECLARED.items():
        for holds, otherwise in key.acts_if:
            if not holds(config):
                reasons.setdefault(name, otherwise)
    return reasons
