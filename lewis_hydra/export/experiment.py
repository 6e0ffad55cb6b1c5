"""Turn stored configs back into an experiment file, which launches the same runs."""

import re
from typing import Any

from msgspec import to_builtins
from omegaconf import OmegaConf

from lewis_hydra.config import Config, keys_without_effect
from lewis_hydra.config.keys import leaves, with_values
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.launching.hydra.schema import CONF
from lewis_hydra.launching.interpolations import THE_SEED, holding_for

# These say where and how a run was carried out, which is the reader's to choose.
_LEFT_OUT = ("seed", "device", "wandb", "training.checkpoint_seconds")


def experiment_name(sweep: str) -> str:
    """Make a name that Hydra takes as an option, and that none of our experiments would hide."""
    name = re.sub(r"[^\w-]+", "-", sweep, flags=re.ASCII).strip("-") or "study"
    return f"{name}-export" if (CONF / f"experiment/{name}.yaml").exists() else name


def experiment_files(
    name: str, configs: list[Config], interpolations: dict[str, str]
) -> dict[str, str]:
    """Return the YAML files by path. Every key is written out, so no later default can change it.

    Three kinds of key cannot stand in a grid: a dictionary, which Hydra would merge, a key without
    effect, which the launch would reset, and `${seed}`, which it would resolve too early. They go
    into an option of the group `variant`. The others stay, since options are slower to compose.
    """
    by_seed = {key: text for key, text in interpolations.items() if text == THE_SEED}
    by_setting: dict[str, list[Config]] = {}
    settings = []
    for config in configs:
        setting = _values(with_values(config, holding_for(config, by_seed)))
        if repr(setting) not in by_setting:
            settings.append(setting)
        by_setting.setdefault(repr(setting), []).append(config)
    varying = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
    apart = {key for runs in by_setting.values() for key in keys_without_effect(runs[0])}
    apart |= {key for key in varying if any(_has_dict(setting[key]) for setting in settings)}
    apart |= {key for key in varying if DECLARED[key].from_planning}  # or the plan would list it
    in_grid = [key for key in varying if key not in (*apart, *by_seed, "recipe")]

    variants: dict[str, str] = {}  # each one's name, by its file's text
    grids = []
    for setting, runs in zip(settings, by_setting.values(), strict=True):
        grid = {key: _in_grid(setting[key]) for key in in_grid}
        if rest := {key: setting[key] for key in varying if key not in in_grid}:
            grid["+variant"] = variants.setdefault(_as_yaml(_nested(rest)), f"v{len(variants) + 1}")
        grids.append(grid | {"seed": ",".join(map(str, sorted(config.seed for config in runs)))})
    shared = {key: value for key, value in settings[0].items() if key not in varying}
    experiment = _as_yaml({"name": name, "sweep": {"settings": grids}} | _nested(shared))
    files = {f"variant/{option}.yaml": text for text, option in variants.items()}
    return files | {f"experiment/{name}.yaml": experiment}


def _values(config: Config) -> dict[str, Any]:
    """Return a config's values by dotted key. A dictionary, such as a user's class, is one."""
    return {k: to_builtins(value) for k, _, value in leaves(config) if not k.startswith(_LEFT_OUT)}


def _has_dict(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_has_dict, value)))


def _in_grid(value: Any) -> Any:
    """Wrap a list or a text, which a grid would otherwise sweep over or read as Hydra's syntax."""
    return [value] if isinstance(value, list | str) else value


def _nested(values: dict[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (tree.setdefault(section, {}) if section else tree)[name] = value
    return tree


def _as_yaml(values: dict[str, Any]) -> str:
    return "# @package _global_\n" + OmegaConf.to_yaml(values)
