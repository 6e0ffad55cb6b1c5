"""Change how Hydra finds and merges config files, by subclassing its private loader."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import yaml
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.default_element import ResultDefault
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf

from lewis_hydra.config import Config, flatten
from lewis_hydra.config.keys import keys_of
from lewis_hydra.launching.hydra.command import Command, key_of, parse
from lewis_hydra.launching.hydra.private import (
    ConfigLoaderImpl,
    ConfigRepository,
    IConfigRepository,
    create_config_search_path,
)
from lewis_hydra.launching.hydra.schema import WHOLE_LAUNCH, register

_NEVER_GROUPS = (*WHOLE_LAUNCH, "seed", "parent", "language", "device", "threads")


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
        # For each group that is ours or was typed, the keys that it set in the last composition.
        self.option_keys: dict[str, list[str]] = {}

    def _compose_config_from_defaults_list(
        self, defaults: list[ResultDefault], repo: IConfigRepository
    ) -> DictConfig:
        self.option_keys = {}
        merged_last: set[int] = set()
        for group in {*self.typed, *keys_of(Config)}:
            files = [default for default in defaults if group in _groups_behind(default, defaults)]
            if not files or group.startswith("hydra"):
                continue
            if group == "recipe":  # a base, whose values are there to be changed
                self.option_keys[group] = [group]
                continue
            keys = [key for file in files for key in self._keys_in(file, repo)]
            sweeps = any(key.startswith(("sweep.", "hydra.sweeper.")) for key in keys)
            if group == "experiment" or sweeps:  # and so are an experiment's
                self.option_keys[group] = []
                continue
            self.option_keys[group] = keys
            if group in self.typed:
                merged_last.update(map(id, files))
        ordered = sorted(defaults, key=lambda default: id(default) in merged_last)
        return super()._compose_config_from_defaults_list(ordered, repo)

    def _load_single_config(self, default: ResultDefault, repo: IConfigRepository) -> ConfigResult:
        loaded = super()._load_single_config(default, repo)
        if default.config_path == "hydra/sweeper/optuna":
            # Its own defaults would minimise an accuracy, and end the search at a failed trial.
            sweeper = OmegaConf.select(loaded.config, "hydra.sweeper")
            sweeper.merge_with({"direction": None, "max_failure_rate": 1.0})
        if loaded.path.startswith("file://") and OmegaConf.select(loaded.config, "hydra.launcher"):
            _keep_launcher_values_as_written(loaded, default)
        return loaded

    def _keys_in(self, file: ResultDefault, repo: IConfigRepository) -> list[str]:
        config = self._load_single_config(file, repo).config
        values = cast(dict[str, Any], OmegaConf.to_container(config))
        return [key for key in flatten(values) if key.rpartition(".")[2] != "defaults"]


def _keep_launcher_values_as_written(loaded: ConfigResult, default: ResultDefault) -> None:
    """Undo YAML's reading of `time: 8:00:00` as 28800, and of `account: 004217` as 2191."""
    name = f"{default.config_path}".removesuffix(".yaml")
    file = Path(loaded.path.removeprefix("file://"), f"{name}.yaml")
    written = yaml.load(file.read_bytes(), yaml.BaseLoader)  # in which every value is text
    values = flatten(cast(dict[str, Any], OmegaConf.to_container(loaded.config)))
    for key, text in flatten(written, f"{default.package}.".lstrip(".")).items():
        altered = type(values.get(key)) in (int, float) and str(values[key]) != text
        if altered and key.startswith("hydra.launcher."):
            OmegaConf.update(loaded.config, key, text)


def _groups_behind(default: ResultDefault, defaults: list[ResultDefault]) -> Iterator[str | None]:
    """Yield the group of a config file, and those of the files that included it."""
    yield default.override_key
    for other in defaults:
        if other.config_path == default.parent:
            yield from _groups_behind(other, defaults)


class _Repository(ConfigRepository):
    """Hydra's repository, which reads each file once, so that edits do not reach a search."""

    def __init__(self, search_path: ConfigSearchPath, loaded: dict[str, ConfigResult]) -> None:
        super().__init__(search_path)
        self.search_path = search_path
        self.loaded = loaded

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
