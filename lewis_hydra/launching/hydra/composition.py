"""Compose a command's configs with Hydra.

Each composition costs Hydra 50 ms or more, so there is one for each combination of groups. A swept
key is type-checked once per value, and then set in a copy of the resolved config.
"""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, cast

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from lewis_hydra.config import Config, flatten
from lewis_hydra.config.keys import keys_of
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.command import Command, as_overrides, parse
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.hydra.loader import Loader
from lewis_hydra.launching.hydra.schema import WHOLE_LAUNCH, LaunchConfig, run_config
from lewis_hydra.store.files import Json


class Choice(NamedTuple):
    """One value of a key, or one option of a group, in a sweep."""

    key: str
    value: Any
    override: str | None  # set if Hydra must compose it, as for a group; else we set the value
    typed: bool = False  # on the command line, and not in an experiment's grid


Point = tuple[Choice, ...]  # one choice from each axis of a grid


def compose(overrides: Sequence[str], config_dir: Path | None = None) -> tuple[Config, str]:
    """Compose one run's config, and return it with its `outputs`."""
    with plain_errors():
        composer = Composer(Command(list(overrides), False, config_dir and config_dir.resolve()))
        if composer.sweeps:
            raise UserError(f"{composer.sweeps} is a sweep")
        return run_config(composer.base.resolve(())), composer.launch_keys["outputs"]


class Composer:
    """Composes the configs of one command.

    `master` is the config with all that was typed, except for the keys that are swept.
    """

    def __init__(self, command: Command) -> None:
        setup_globals()
        self.command = command
        self.loader = Loader(command)
        self.words = [word for word in command.overrides if not parse(word).is_hydra_override()]
        self._swept = [word for word in command.overrides if parse(word).is_sweep_override()]
        mode = RunMode.MULTIRUN if self._swept else RunMode.RUN
        self.master = self.loader.load_configuration(command.config_name, command.overrides, mode)
        self.base = Composition(self.master, self.loader.option_keys)
        self.chosen_options = self.master.hydra.runtime.choices  # by group
        self.is_group = cache(self._is_group)
        # By their overrides, each with whether it was typed.
        fixed = tuple((word, True) for word in self.words if word not in self._swept)
        self._compositions = {fixed: self.base}

    @property
    def sweeps(self) -> str | None:
        """What makes this command more than one run, or None if nothing does."""
        sweep = self.master.sweep
        if self._swept:
            return self._swept[0]
        if self.master.extend is not None:
            return f"extend={self.master.extend}"
        if sweep.settings or sweep.repeat or sweep.senders.enabled or self.base.sweeper_params:
            return f"experiment={self.experiment}" if self.experiment else "this config"
        return f"hydra/sweeper={self.chosen_options['hydra/sweeper']}" if self.searches else None

    @property
    def experiment(self) -> str | None:
        return cast(str | None, self.chosen_options.get("experiment"))

    @property
    def multirun(self) -> bool:
        return self.command.multirun or self.master.hydra.mode == RunMode.MULTIRUN

    @property
    def searches(self) -> bool:
        """Whether a sweeper plugin, such as Optuna's, chooses the runs."""
        return not self.master.hydra.sweeper._target_.endswith("BasicSweeper")

    @cached_property
    def launch_keys(self) -> Json:
        """The values of the keys that hold for the whole launch, and of the launcher's."""
        with self.base.as_current():
            values = {key: _resolved(self.master[key]) for key in WHOLE_LAUNCH}
            return values | {"launcher": _resolved(self.master.hydra.launcher)}

    def compose(self, point: Point) -> "Composition":
        """Compose the config for a point's groups, once for all the points that share them."""
        memo = tuple((choice.override, choice.typed) for choice in point if choice.override)
        if memo not in self._compositions:
            overrides = [override for override, _ in memo]
            self.loader.typed = [choice.key for choice in point if choice.override and choice.typed]
            config = self.loader.load_sweep_config(self.master, overrides)
            if _launcher_and_sweeper(config) != _launcher_and_sweeper(self.master):
                raise UserError(
                    f"{' '.join(word for word in overrides if word not in self.words)} changes "
                    "hydra.launcher or hydra.sweeper, which hold for a whole launch: "
                    "launch that option on its own"
                )
            self._compositions[memo] = Composition(config, self.loader.option_keys)
        return self._compositions[memo]

    def _is_group(self, key: str) -> bool:
        if "." in key:
            return False
        return key in self.chosen_options or self.loader.repository.group_exists(key)


class Composition:
    """The config for one combination of groups, in which `resolve` sets the swept keys."""

    def __init__(self, config: DictConfig, option_keys: dict[str, list[str]]) -> None:
        self.config = config
        self.option_keys = option_keys  # by group, the keys that its option sets
        self.groups = set(config.hydra.runtime.choices)
        unresolved = cast(Json, OmegaConf.to_container(config))
        self._interpolations = _interpolations_in(unresolved | {"hydra": None})
        self._resolved: dict[str, Json] = {}
        self._converted: dict[str, Any] = {}
        self._sections: dict[str, DictConfig] = {}  # copies, in which swept values are tried

    @property
    def sweeper_params(self) -> list[str]:
        """The entries of hydra.sweeper.params, as overrides."""
        return as_overrides(_resolved(OmegaConf.select(self.config, "hydra.sweeper.params")) or {})

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Let ${hydra:...} read this config."""
        before = HydraConfig.instance().cfg
        HydraConfig.instance().set_config(self.config)
        try:
            yield
        finally:
            HydraConfig.instance().cfg = before
            OmegaConf.set_readonly(self.config.hydra, False)

    def interpolations(self, point: Point) -> dict[str, str]:
        """Return by key the texts, such as `${seed}`, that are resolved at this point."""
        swept = {choice.key: choice.value for choice in point if not choice.override}
        return self._interpolations | _interpolations_in(swept)

    def resolve(self, point: Point) -> Json:
        """Return this config as plain data, with the point's keys set."""
        swept = [choice for choice in point if not choice.override]
        interpolations = self.interpolations(point)
        read = names_read(interpolations)
        if swept and "override_dirname" in read:
            raise UserError("${hydra:job.override_dirname} has no value in a sweep")
        # OmegaConf is slow, so it gets only the keys that take part in an interpolation.
        slow = [c for c in swept if "${" in str(c.value) or read.intersection(c.key.split("."))]
        memo = repr(slow)
        if memo not in self._resolved:
            self._resolved[memo] = _without_added_keys(self._resolve(slow, interpolations), read)
        values = self._resolved[memo]
        for choice in swept:
            if choice not in slow:
                values = _with_value(values, choice.key, self._convert(choice))
        return values

    def _resolve(self, choices: list[Choice], interpolations: dict[str, str]) -> Json:
        config = copy.deepcopy(self.config) if choices else self.config
        for choice in choices:
            OmegaConf.update(config, choice.key, choice.value)
        for key in re.findall(r"\$\{hydra:([\w.]+)\}", " ".join(interpolations.values())):
            if OmegaConf.select(config.hydra, key, default=...) is ...:  # Hydra would put null
                raise UserError(
                    f"${{hydra:{key}}} has no value, as runs are planned before any job exists. "
                    "To number runs, sweep the key itself, as in 'seed=range(10)'"
                )
        with self.as_current() if interpolations else nullcontext():
            return {str(key): _resolved(config[key]) for key in config if key != "hydra"}

    def _convert(self, choice: Choice) -> Any:
        """Have OmegaConf check a swept value, and convert it to its key's type."""
        memo = repr(choice)
        if memo not in self._converted:
            name = choice.key.partition(".")[0]
            if name not in self._sections:
                self._sections[name] = DictConfig({name: self.config._get_node(name)})
                OmegaConf.set_struct(self._sections[name], True)
            OmegaConf.update(self._sections[name], choice.key, choice.value)
            value = OmegaConf.select(self._sections[name], choice.key, throw_on_missing=True)
            self._converted[memo] = _resolved(value)
        return self._converted[memo]


def names_read(interpolations: Mapping[str, str]) -> set[str]:
    """Return the last name of each key that these interpolations may read."""
    return set(re.findall(r"(\w+)(?![\w.])", " ".join(interpolations.values())))


def _interpolations_in(values: Json) -> dict[str, str]:
    """Find the texts with `${`, by dotted key. A list's items are numbered from 0."""
    found: dict[str, str] = {}
    for key, value in flatten(values).items():
        if isinstance(value, list):
            found |= _interpolations_in({key: dict(enumerate(value))})
        elif isinstance(value, str) and "${" in value:
            found[key] = value
    return found


def _without_added_keys(values: Json, read: set[str], schema: type = LaunchConfig) -> Json:
    """Drop the keys that were added only for interpolations to read, as in +n=4."""
    known = keys_of(schema)
    kept = {}
    for name, value in values.items():
        if name not in known and read.intersection(".".join(flatten({name: value})).split(".")):
            continue
        section = known[name].section if name in known else None
        kept[name] = _without_added_keys(value, read, section) if read and section else value
    return kept


def _resolved(value: Any) -> Any:
    if OmegaConf.is_config(value):
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return value


def _launcher_and_sweeper(config: DictConfig) -> tuple[object, object]:
    return OmegaConf.to_container(config.hydra.launcher), config.hydra.sweeper._target_


def _with_value(values: Json, key: str, value: Any) -> Json:
    """Copy nested dictionaries with one dotted key set, sharing the branches that stay."""
    name, _, rest = key.partition(".")
    return values | {name: _with_value(values.get(name) or {}, rest, value) if rest else value}
