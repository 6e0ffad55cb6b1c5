"""Turn stored configs back into an experiment file, which launches the same runs."""

import re
from typing import Any

from msgspec import to_builtins
from omegaconf import OmegaConf

from lewis_hydra.config import Config, keys_without_effect
from lewis_hydra.config.keys import keys_of
from lewis_hydra.launching.hydra.schema import CONF

# These say where and how a run was carried out, which is the reader's to choose.
_LEFT_OUT = ("seed", "device", "wandb", "training.checkpoint_seconds")


def experiment_name(sweep: str) -> str:
    """Make a name that Hydra takes as an option, and that none of our experiments would hide."""
    name = re.sub(r"[^\w-]+", "-", sweep, flags=re.ASCII).strip("-") or "study"
    return f"{name}-export" if (CONF / f"experiment/{name}.yaml").exists() else name


def experiment_files(name: str, configs: list[Config]) -> dict[str, str]:
    """Give the YAML files by path. Every key is written out, so no later default can change it.

    Two kinds of key cannot stand in a grid: a dictionary, which Hydra would merge, and a key
    without effect, which the launch would reset. They go into an option of the group `variant`
    instead. The others stay in the grids, since options are slower to compose.
    """
    by_setting: dict[str, list[Config]] = {}
    for config in configs:
        by_setting.setdefault(repr(_values(config)), []).append(config)
    settings = [_values(runs[0]) for runs in by_setting.values()]
    varying = [key for key in settings[0] if any(s[key] != settings[0][key] for s in settings)]
    apart = {key for runs in by_setting.values() for key in keys_without_effect(runs[0])}
    apart |= {key for key in varying if any(_has_dict(setting[key]) for setting in settings)}
    in_grid = [key for key in varying if key not in (*apart, "recipe")]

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


def _values(section: Any, prefix: str = "") -> dict[str, Any]:
    """Give a config's values by dotted key. A dictionary, such as a user's class, is one value."""
    values: dict[str, Any] = {}
    for name, key in keys_of(section.__class__).items():
        if prefix + name in _LEFT_OUT:
            continue
        if key.section:
            values |= _values(getattr(section, name), f"{prefix}{name}.")
        else:
            values[prefix + name] = to_builtins(getattr(section, name))
    return values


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
