"""Compose a command's configs with Hydra.

Each composition costs Hydra 50 ms or more, so there is one for each combination of groups. A swept
key is type-checked once per value, and then set in a copy of the resolved config.
"""

import copy
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository, IConfigRepository
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobStatus, configure_log, env_override, run_job, setup_globals
from hydra.plugins.config_source import ConfigResult
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from lewis_hydra.config import Config, flatten
from lewis_hydra.config.keys import keys_of
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.command import Command, as_overrides, key_of, parse
from lewis_hydra.launching.hydra.errors import plain_errors
from lewis_hydra.launching.hydra.schema import WHOLE_LAUNCH, LaunchConfig, register, run_config

log = logging.getLogger(__name__)

T = TypeVar("T")
Tree = dict[str, Any]

_HYDRA_FOLDERS = {"run": ".", "sweep": "${outputs}/jobs"}  # as conf/config.yaml has them
_NEVER_GROUPS = (*WHOLE_LAUNCH, "seed", "parent", "language", "device", "threads")


class Choice(NamedTuple):
    """One value of a key, or one option of a group, in a sweep."""

    key: str
    value: Any
    override: str | None  # set if Hydra must compose it, as for a group; else we set the value
    typed: bool = False  # on the command line, and not in an experiment's grid


Point = tuple[Choice, ...]  # one choice from each axis of a grid


class _Repository(ConfigRepository):
    """Hydra's repository, which reads each file once, so that edits do not reach a search."""

    def __init__(self, search_path: ConfigSearchPath, loaded: dict[str, ConfigResult]) -> None:
        super().__init__(search_path)
        self.search_path, self.loaded = search_path, loaded

    def __deepcopy__(self, memo: object) -> "_Repository":
        """Copy cheaply, for each composition. A real copy would take every registered schema."""
        return _Repository(self.search_path, self.loaded)

    def load_config(self, config_path: str) -> ConfigResult | None:
        if config_path not in self.loaded:
            result = super().load_config(config_path)
            if result is None or not result.path.startswith("file://"):
                return result
            self.loaded[config_path] = result
        return copy.deepcopy(self.loaded[config_path])

    def group_exists(self, config_path: str) -> bool:
        """Keep a folder such as `outputs` from passing for a group under `--config-dir .`."""
        return config_path not in _NEVER_GROUPS and super().group_exists(config_path)


class Loader(ConfigLoaderImpl):
    """Hydra's config loader, changed so that a typed group option beats an experiment's values.

    It does not touch Hydra's global instance, which the caller's own program may be using.
    """

    def __init__(self, command: Command) -> None:
        register()
        search_path = create_config_search_path(command.config_path)
        if command.config_dir is not None:
            before = SearchPathQuery(provider="schema")
            search_path.prepend("command-line", f"file://{command.config_dir}", before)
        super().__init__(search_path)
        self.repository = _Repository(search_path, {})
        # The keys and groups that count as typed in the next composition.
        self.typed = [key_of(o) for o in map(parse, command.overrides) if not o.is_sweep_override()]
        self.options: dict[str, list[str]] = {}  # by typed group, the keys that its option set

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        self.options, last = {}, set()
        for group in self.typed:
            files = [d for d in defaults if group in _groups_behind(d, defaults)]
            if not files or group.startswith("hydra"):
                continue
            keys = [key for file in files for key in self._keys(file, repo)]
            # A recipe is a base, and an experiment's values are there to be changed.
            sweeps = any(key.startswith(("sweep.", "hydra.sweeper.")) for key in keys)
            if group in ("recipe", "experiment") or sweeps:
                self.options[group] = [group] if group == "recipe" else []
            else:
                self.options[group] = keys
                last |= set(map(id, files))
        ordered = sorted(defaults, key=lambda default: id(default) in last)
        return super()._compose_config_from_defaults_list(ordered, repo)

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        loaded = super()._load_single_config(default, repo)
        if default.config_path == "hydra/sweeper/optuna":
            # Its own defaults would minimise an accuracy, and end the search at a failed trial.
            sweeper = OmegaConf.select(loaded.config, "hydra.sweeper")
            sweeper.merge_with({"direction": None, "max_failure_rate": 1.0})
        return loaded

    def _keys(self, default: ResultDefault, repo: IConfigRepository) -> list[str]:
        config = self._load_single_config(default, repo).config
        values = cast(dict[str, Any], OmegaConf.to_container(config))
        return [key for key in flatten(values) if key.rpartition(".")[2] != "defaults"]


def _groups_behind(default: ResultDefault, defaults: list[ResultDefault]) -> Iterator[str | None]:
    """Give the group of a config file, and those of the files that included it."""
    yield default.override_key
    for other in defaults:
        if other.config_path == default.parent:
            yield from _groups_behind(other, defaults)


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
        self.command, self.loader = command, Loader(command)
        overrides = [parse(word) for word in command.overrides]
        self.words = [str(o.input_line) for o in overrides if not o.is_hydra_override()]
        self._swept = [str(o.input_line) for o in overrides if o.is_sweep_override()]
        mode = RunMode.MULTIRUN if self._swept else RunMode.RUN
        self.master = self.loader.load_configuration(command.config_name, command.overrides, mode)
        self.base = Composition(self.master, self.loader.options)
        self.is_group = cache(self._is_group)
        constants = tuple(word for word in self.words if word not in self._swept)
        self._compositions = {(constants, constants): self.base}

    @property
    def sweeps(self) -> str | None:
        """Name what makes this command more than one run, or give None if nothing does."""
        sweep, hydra = self.master.sweep, self.master.hydra
        if self._swept:
            return self._swept[0]
        if self.master.extend is not None:
            return f"extend={self.master.extend}"
        if sweep.settings or sweep.repeat or sweep.senders.enabled or self.base.params:
            experiment = hydra.runtime.choices.get("experiment")
            return f"experiment={experiment}" if experiment else "this config"
        return f"hydra/sweeper={hydra.runtime.choices['hydra/sweeper']}" if self.searches else None

    @property
    def multirun(self) -> bool:
        return self.command.multirun or self.master.hydra.mode == RunMode.MULTIRUN

    @property
    def searches(self) -> bool:
        """Say whether a sweeper plugin, such as Optuna's, chooses the runs."""
        return not self.master.hydra.sweeper._target_.endswith("BasicSweeper")

    @cached_property
    def launch_keys(self) -> Tree:
        """Give the values of the keys that hold for the whole launch, and of the launcher's."""
        with self.base.current():
            values = {key: _resolved(self.master[key]) for key in WHOLE_LAUNCH}
            return values | {"launcher": _resolved(self.master.hydra.launcher)}

    def compose(self, point: Point) -> "Composition":
        """Compose the config for a point's groups, once for all the points that share them."""
        overrides = tuple(c.override for c in point if c.override)
        memo = overrides, tuple(c.override for c in point if c.override and c.typed)
        if memo not in self._compositions:
            self.loader.typed = [c.key for c in point if c.override and c.typed]
            config = self.loader.load_sweep_config(self.master, list(overrides))
            self._compositions[memo] = Composition(config, self.loader.options)
            if _launcher_and_sweeper(config) != _launcher_and_sweeper(self.master):
                raise UserError(
                    f"{' '.join(w for w in overrides if w not in self.words)} changes "
                    "hydra.launcher or hydra.sweeper, which hold for a whole launch: "
                    "launch that option on its own"
                )
        return self._compositions[memo]

    def run_as_hydra_application(self, work: Callable[[], T]) -> T:
        """Do what Hydra does around any program: callbacks, logging, environment and folder."""
        master, name, from_shell = self.master, self.command.config_name, self.command.from_shell
        hydra, callbacks = master.hydra, Callbacks(master)
        for kind, usual in _HYDRA_FOLDERS.items():
            if hydra[kind]._get_node("dir")._value() != usual and not hydra.job.chdir:
                log.warning("runs are not stored in hydra.%s.dir: outputs=FOLDER says where", kind)
        if from_shell:
            configure_log(hydra.hydra_logging, hydra.verbose)
        if self.multirun:
            callbacks.on_multirun_start(config=master, config_name=name)
            with env_override(hydra.job.env_set):
                result = work()
            callbacks.on_multirun_end(config=master, config_name=name)
            return result

        callbacks.on_run_start(config=master, config_name=name)
        context = HydraContext(self.loader, callbacks)
        job = run_job(lambda _: work(), master, "hydra.run.dir", None, context, from_shell)
        callbacks.on_run_end(config=master, config_name=name, job_return=job)
        if job.status != JobStatus.COMPLETED:
            raise job._return_value  # `return_value` would first print "Error executing job"
        return cast(T, job.return_value)

    def _is_group(self, key: str) -> bool:
        chosen = self.master.hydra.runtime.choices
        return "." not in key and (key in chosen or self.loader.repository.group_exists(key))


class Composition:
    """The config for one combination of groups, in which `resolve` sets the swept keys."""

    def __init__(self, composed: DictConfig, options: dict[str, list[str]]) -> None:
        self.composed, self.options = composed, options
        self.groups = set(composed.hydra.runtime.choices)
        raw = cast(Tree, OmegaConf.to_container(composed))
        self.texts = list(_interpolations(raw | {"hydra": None}))
        self.referenced = _names_read(self.texts)
        self.resolved: dict[str, Tree] = {}
        self.converted: dict[str, Any] = {}
        self.scratch: dict[str, DictConfig] = {}  # a copy of each section that a key is swept in

    @property
    def params(self) -> list[str]:
        params = OmegaConf.select(self.composed, "hydra.sweeper.params")
        return as_overrides(_resolved(params) or {})

    @contextmanager
    def current(self) -> Iterator[None]:
        """Let ${hydra:...} read this config."""
        before = HydraConfig.instance().cfg
        HydraConfig.instance().set_config(self.composed)
        try:
            yield
        finally:
            HydraConfig.instance().cfg = before
            OmegaConf.set_readonly(self.composed.hydra, False)

    def references(self, point: Point) -> set[str]:
        """Give the last name of each key that an interpolation may read at this point."""
        given = [c.value for c in point if c.override is None and not isinstance(c.value, int)]
        return self.referenced | _names_read(_interpolations(given)) if given else self.referenced

    def resolve(self, point: Point) -> Tree:
        """Give this config as plain data, with the point's keys set."""
        plain = [choice for choice in point if choice.override is None]
        referenced = self.references(point)
        # Keys that take part in an interpolation must go through OmegaConf.
        interpolated = [
            c
            for c in (plain if referenced else ())
            if "${" in str(c.value) or referenced & set(c.key.split("."))
        ]
        if (memo := repr(interpolated)) not in self.resolved:
            self.resolved[memo] = _without_added_keys(self._resolve(interpolated), referenced)
        if plain and "override_dirname" in referenced:
            raise UserError("${hydra:job.override_dirname} has no value in a sweep")
        values = self.resolved[memo]
        for choice in plain:
            if choice not in interpolated:
                values = _with(values, choice.key.split("."), self._convert(choice))
        return values

    def _resolve(self, interpolated: list[Choice]) -> Tree:
        config = copy.deepcopy(self.composed) if interpolated else self.composed
        for choice in interpolated:
            OmegaConf.update(config, choice.key, choice.value)
        texts = [*self.texts, *_interpolations([choice.value for choice in interpolated])]
        for key in re.findall(r"\$\{hydra:([\w.]+)\}", " ".join(texts)):
            if OmegaConf.select(self.composed.hydra, key, default=...) is ...:  # Hydra gives null
                raise UserError(
                    f"${{hydra:{key}}} has no value, as runs are planned before any job exists. "
                    "To number runs, sweep the key itself, as in 'seed=range(10)'"
                )
        with self.current() if texts else nullcontext():
            return {str(key): _resolved(config[key]) for key in config if key != "hydra"}

    def _convert(self, choice: Choice) -> Any:
        """Have OmegaConf check a swept value, and convert it to its key's type."""
        if (memo := repr(choice[:2])) not in self.converted:
            if (section := choice.key.partition(".")[0]) not in self.scratch:
                self.scratch[section] = DictConfig({section: self.composed._get_node(section)})
                OmegaConf.set_struct(self.scratch[section], True)
            OmegaConf.update(self.scratch[section], choice.key, choice.value)
            value = OmegaConf.select(self.scratch[section], choice.key, throw_on_missing=True)
            self.converted[memo] = _resolved(value)
        return self.converted[memo]


def _without_added_keys(
    tree: dict[str, Any], referenced: set[str], schema: type = LaunchConfig
) -> dict[str, Any]:
    """Drop the keys that were added only for interpolations to read, as in +n=4."""
    keys, kept = keys_of(schema), {}
    for name, value in tree.items():
        if name not in keys:
            parts = {part for key in flatten({name: value}) for part in key.split(".")}
            if not parts & referenced:
                kept[name] = value
        elif referenced and (section := keys[name].section):
            kept[name] = _without_added_keys(value, referenced, section)
        else:
            kept[name] = value
    return kept


def _names_read(texts: Iterable[str]) -> set[str]:
    """Give the last name of each key that these interpolations may read."""
    return {name for text in texts for name in re.findall(r"(\w+)(?![\w.])", text)}


def _interpolations(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _interpolations(item)
    elif isinstance(value, str) and "${" in value:
        yield value


def _resolved(value: Any) -> Any:
    if OmegaConf.is_config(value):
        return OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
    return value


def _launcher_and_sweeper(config: DictConfig) -> tuple[object, object]:
    return OmegaConf.to_container(config.hydra.launcher), config.hydra.sweeper._target_


def _with(tree: Tree | None, path: list[str], value: Any) -> Tree:
    """Copy a tree with one value set, sharing the branches that did not change."""
    tree, (name, *rest) = tree or {}, path
    return tree | {name: _with(tree.get(name), rest, value) if rest else value}
