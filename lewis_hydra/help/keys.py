"""Explain the keys and the groups' options, with their defaults, ranges and part in the id."""

import ast
from collections.abc import Iterator
from inspect import getdoc
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from lewis_hydra.config import Config, flatten
from lewis_hydra.config.game import MAX_INPUTS, READING_KEYS
from lewis_hydra.config.keys import MANY, Key, keys_of, leaves
from lewis_hydra.config.kinds import CellKind, Kind
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.help.docstrings import definition, members
from lewis_hydra.help.texts import Entry, Section, in_range, one_of, read_texts
from lewis_hydra.launching.hydra.axes import MAX_RUNS
from lewis_hydra.launching.hydra.schema import (
    CONF,
    LaunchConfig,
    SendersConfig,
    SlurmConfig,
    SweepConfig,
)
from lewis_hydra.launching.memory import ASSUMED_GB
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
    f"A sweep may have {MAX_RUNS:,} runs.\n"
    "Runs are refused if they are estimated to need more memory than the machine, its container,\n"
    "`ulimit` or their SLURM job allows. A GPU, or a job that asks for no amount, is taken to\n"
    f"have {ASSUMED_GB} GB. The estimate leaves out your own classes."
)


def declarations() -> dict[str, tuple[Key, Any]]:
    """Return every key that a launch takes, with its declaration and its default."""
    found = [*leaves(LaunchConfig()), *leaves(SlurmConfig(), "hydra.launcher.")]
    of_hydra = {"hydra/launcher": "basic", "hydra/sweeper": "basic"} | SEARCH_DEFAULTS
    found += [(name, Key(), default) for name, default in of_hydra.items()]
    return {name: (key, default) for name, key, default in found if "._" not in name}


def key_sections(config_dir: Path | None = None) -> list[Section]:
    """Return all keys by section. A group has our options, and those in the user's `config_dir`."""
    declared = declarations()
    recipes = {file.stem: _sets(file) for file in sorted(CONF.glob("recipe/*.yaml"))}
    folders = [config_dir, CONF] if config_dir else [CONF]  # as in Hydra, ours hide the user's
    sections = []
    for title, texts in _texts().items():
        about = texts.pop("about")
        entries = [_entry(name, text, *declared[name], recipes) for name, text in texts.items()]
        files = {file.stem: file for f in folders for file in f.glob(f"{title}/*.yaml")}
        options = [_option(files[name]) for name in sorted(files) if title in GROUPS]
        sections.append(Section(title, about, entries, tuple(options)))
    return [*sections, Section("limits", _LIMITS, [])]


def _texts() -> dict[str, dict[str, str]]:
    """Return the text of every key, by section and name. That named `about` is the section's."""
    topics = read_texts("keys")
    topics["general"] |= _docstrings(Config, "") | _docstrings(LaunchConfig, "")
    topics["recipe"]["recipe"] = topics["general"].pop("recipe")
    topics["sweep"] |= _docstrings(SweepConfig, "sweep.")
    topics["sweep"] |= _docstrings(SendersConfig, "sweep.senders.")
    topics["slurm"] |= _docstrings(SlurmConfig, "hydra.launcher.")
    sections = {
        name: {"about": getdoc(key.section) or ""} | _docstrings(key.section, f"{name}.")
        for name, key in keys_of(Config).items()
        if key.section
    }
    first = {title: topics[title] for title in ("general", "classes", "recipe", "experiment")}
    return first | sections | topics


def _docstrings(schema: type, prefix: str) -> dict[str, str]:
    """Read the docstring below each key that a dataclass declares."""
    node = definition(schema.__module__.partition(".")[2], schema.__name__)
    keys = keys_of(schema)
    return {prefix + name: text for name, text, _ in members(node) if text and name in keys}


def _entry(
    name: str, text: str, key: Key, default: object, recipes: dict[str, dict[str, Any]]
) -> Entry:
    for word, choice in key.choices.items():
        if isinstance(choice, Kind) and not isinstance(choice, CellKind):  # cells share classes
            module, _, class_name = choice.location.rpartition(".")
            text += f"\n\n`{word}`: {ast.get_docstring(definition(module, class_name))}"
    return Entry(name, text, " ".join(_facts(name, key, default, recipes)))


def _facts(
    name: str, key: Key, default: object, recipes: dict[str, dict[str, Any]]
) -> Iterator[str]:
    names_classes = key.names in ("class", "classes")
    others: dict[str, list[str]] = {}
    for recipe, values in recipes.items():
        if name != "recipe" and values.get(name, default) != default:
            others.setdefault(_typed(values[name]), []).append(f"`recipe={recipe}`")
    if not names_classes:
        changed = "".join(f", or `{v}` with {' and '.join(names)}" for v, names in others.items())
        yield f"The default is `{_typed(default)}`{changed}."
    if key.choices:
        yield one_of(key.choices)
    if key.range:
        low, high = key.range
        yield in_range(low, None if high == MANY else high)
    if name in DECLARED and key.in_id != "never":
        yield "It is part of a run's id."
    elif not name.startswith(("hydra", "sweep.", "recipe")):
        subject = "The key itself" if name.removeprefix("game.") in READING_KEYS else "It"
        yield f"{subject} is not part of a run's id."
    if names_classes:
        yield "The topic `classes` says where your code is found."
    if key.in_stage:
        yield "A stage may set it."


def _option(file: Path) -> Entry:
    """Describe an option by the comment at the top of its file."""
    lines = takewhile(lambda line: line[:1] == "#", file.read_text(encoding="utf-8").splitlines())
    comment = "\n".join(line.lstrip("# ") for line in lines if "@package" not in line)
    group = file.parent.name
    if group == "experiment" or not file.is_relative_to(CONF):
        return Entry(f"{group}={file.stem}", comment)
    words = [f"`{key}={_typed(value)}`" for key, value in _sets(file).items() if key != "recipe"]
    return Entry(f"{group}={file.stem}", comment, f"It sets {', '.join(words)}.")


def _sets(file: Path) -> dict[str, Any]:
    """Read the keys that one of our options sets."""
    text = file.read_text(encoding="utf-8")
    prefix = "" if "@package _global_" in text else f"{file.parent.name}."
    return flatten(yaml.safe_load(text), prefix)


def _typed(value: object) -> str:
    """Write a value as a user would type it, with 0 for 0.0."""
    return as_typed(value).removesuffix(".0") if isinstance(value, float) else as_typed(value)
