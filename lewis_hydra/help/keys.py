"""Explain the keys and the groups' options, with their defaults, ranges and part in the id."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from lewis_hydra.config import Config, flatten, science
from lewis_hydra.config.keys import keys_of
from lewis_hydra.config.parts import USER_CLASS_GROUPS, USER_CLASS_KEYS
from lewis_hydra.config.schema import READING_KEYS
from lewis_hydra.config.stages import STAGE_KEYS
from lewis_hydra.config.validation import MAX_INPUTS, MAX_MEMORY_GB, choices_of, range_of
from lewis_hydra.help.texts import Entry, Section, in_range, one_of, read_texts
from lewis_hydra.launching.hydra.expansion import MAX_RUNS
from lewis_hydra.launching.hydra.schema import CONF, LaunchConfig, SlurmConfig
from lewis_hydra.tables import as_typed

GROUPS = ("recipe", "experiment", "game", "channel", "agent", "estimator", "optimizer")
# Optuna's sweeper may not be installed, so a test compares these with what a search composes.
SEARCH_DEFAULTS = {
    "hydra.sweeper.n_trials": 20,
    "hydra.sweeper.n_jobs": 2,
    "hydra.sweeper.direction": None,
    "hydra.sweeper.sampler.seed": None,
    "hydra.sweeper.max_failure_rate": 1.0,
    "hydra.sweeper.params": None,
}
_LIMITS = (
    "A run is refused if a key is outside the range that its entry gives.\n"
    f"It may have {MAX_INPUTS:,} inputs, or a `game.sample` of that many out of fewer than 2^62.\n"
    f"A step that is estimated to need over {MAX_MEMORY_GB} GB is refused, and so is a sweep of "
    f"over {MAX_RUNS:,} runs."
)
_IN_ID = flatten(science(Config())).keys()


def defaults() -> dict[str, Any]:
    """Give every key that a launch takes, with its value where nothing is typed."""
    values = dict(_leaves(LaunchConfig(), ""))
    values |= {f"hydra.launcher.{k}": v for k, v in asdict(SlurmConfig()).items() if k[0] != "_"}
    return values | {"hydra/launcher": "basic", "hydra/sweeper": "basic"} | SEARCH_DEFAULTS


def _leaves(config: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for key in keys_of(config.__class__).values():
        if key.section:
            yield from _leaves(getattr(config, key.name), f"{prefix}{key.name}.")
        else:
            yield prefix + key.name, getattr(config, key.name)


def key_sections(config_dir: Path | None = None) -> list[Section]:
    """Give all keys by section. A group has our options, and those in the user's `config_dir`."""
    values, sections = defaults(), []
    recipes = {file.stem: _sets(file) for file in sorted(CONF.glob("recipe/*.yaml"))}
    for title, texts in read_texts("keys").items():
        about = texts.pop("about")
        entries = [
            Entry(key, text, " ".join(_facts(key, values[key], recipes)))
            for key, text in texts.items()
        ]
        folders = [config_dir, CONF] if config_dir else [CONF]  # as in Hydra, ours hide the user's
        files = {file.stem: file for f in folders for file in f.glob(f"{title}/*.yaml")}
        options = [_option(files[name]) for name in sorted(files) if title in GROUPS]
        sections.append(Section(title, about, entries, tuple(options)))
    return [*sections, Section("limits", _LIMITS, [])]


def _facts(key: str, default: object, recipes: dict[str, dict[str, Any]]) -> Iterator[str]:
    others: dict[str, list[str]] = {}
    for recipe, values in recipes.items():
        if key != "recipe" and values.get(key, default) != default:
            others.setdefault(_spelt(values[key]), []).append(f"`recipe={recipe}`")
    if key not in (*USER_CLASS_KEYS, *USER_CLASS_GROUPS):
        changed = "".join(f", or `{v}` with {' and '.join(names)}" for v, names in others.items())
        yield f"The default is `{_spelt(default)}`{changed}."
    if choices := choices_of(key):
        yield one_of(choices)
    if bounds := range_of(key):
        is_list = key == "game.values" or key.endswith("_speeds")
        yield in_range(*bounds, "Each item" if is_list else "It")
    if key in _IN_ID:
        yield "It is part of a run's id."
    elif key.removeprefix("game.") in READING_KEYS:
        yield "The key itself is not part of a run's id."
    elif not key.startswith(("hydra", "sweep.", "recipe")):
        yield "It is not part of a run's id."
    if key in (*USER_CLASS_KEYS, *USER_CLASS_GROUPS):
        yield "The topic `classes` says where your code is found."
    if key in STAGE_KEYS:
        yield "A stage may set it."


def _option(file: Path) -> Entry:
    """Describe an option by the comment at the top of its file."""
    lines = takewhile(lambda line: line[:1] == "#", file.read_text(encoding="utf-8").splitlines())
    comment = "\n".join(line.lstrip("# ") for line in lines if "@package" not in line)
    group = file.parent.name
    if group == "experiment" or not file.is_relative_to(CONF):
        return Entry(f"{group}={file.stem}", comment)
    words = [f"`{key}={_spelt(value)}`" for key, value in _sets(file).items() if key != "recipe"]
    return Entry(f"{group}={file.stem}", comment, f"It sets {', '.join(words)}.")


def _sets(file: Path) -> dict[str, Any]:
    """Read the keys that one of our options sets."""
    text = file.read_text(encoding="utf-8")
    prefix = "" if "@package _global_" in text else f"{file.parent.name}."
    return flatten(yaml.safe_load(text), prefix)


def _spelt(value: object) -> str:
    """Spell a value as a user would type it, with 0 for 0.0."""
    return as_typed(value).removesuffix(".0") if isinstance(value, float) else as_typed(value)
