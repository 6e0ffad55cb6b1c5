"""Add runs to a sweep that exists, as `extend=NAME` does, and say how they differ from its own."""

from collections.abc import Container, Iterator
from dataclasses import asdict
from typing import Any

from lewis_hydra.analysis.rows import KEYS, config_row
from lewis_hydra.analysis.settings import differing_keys
from lewis_hydra.config import Config, flatten, keys_without_effect, science, setting_id
from lewis_hydra.config.keys import keys_of, with_values
from lewis_hydra.config.parts import user_classes
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.schema import run_config
from lewis_hydra.launching.plan import Plan, distinct
from lewis_hydra.launching.printing import first_lines, some_values
from lewis_hydra.launching.requested import RequestedRun, value_at
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.folder import readable_configs
from lewis_hydra.store.sweeps import read_sweeps, runs_of
from lewis_hydra.tables import plural

# What was read from a stored file depends on these keys, so they change only with the file.
_KEYS_OF_DATA = [
    f"game.{k}" for k in ("i_att", "i_val", "attributes", "features", "names", "header")
]
_KEYS_OF_LANGUAGE = ["game.i_att", "game.i_val", "game.values", "game.sample", "game.data"]
_KEYS_OF_LANGUAGE += ["channel.c_voc", "channel.c_len", "channel.variable"]
_KEYS_SHOWN = 8


def extend(store: Store, name: str, changes: list[RequestedRun]) -> list[RequestedRun]:
    """Request each of a sweep's settings again, once for each of the `changes` that were typed.

    The settings come from the store, so they keep the code and the data that they were run with.
    """
    if not (stored := [folder.config() for folder in _folders(store, runs_of(store, name))]):
        raise UserError(f"extend={name}: every run of that sweep has been removed")
    following = _following_the_seed(stored)
    by_setting: dict[str, list[Config]] = {}
    for config in stored:
        ignored = {"seed", *following, *keys_without_effect(config)}
        values = {key: value for key, value in _values(config).items() if key not in ignored}
        by_setting.setdefault(repr(values), []).append(config)
    classes = {key for config in stored for key in user_classes(config)}
    varying = _varying_keys([runs[0] for runs in by_setting.values()], classes)

    requested = []
    for change in changes:
        for runs in by_setting.values():
            typed = _for_its_classes(_typed(change), runs[0], classes)
            seeds = [config.seed for config in runs]
            if "seed" in typed:
                seeds = list(change.seeds) or [typed["seed"]]
            kept = [key for key in varying if key not in (*typed, *following)]
            choices = {**{key: value_at(runs[0], key) for key in kept}, **change.choices}
            for seed in seeds:
                setting = with_values(runs[0], dict.fromkeys(["seed", *following], seed))
                requested.append(_request(setting, typed, change)._replace(choices=choices))
    return requested


def _varying_keys(settings: list[Config], classes: set[str]) -> list[str]:
    """List the keys in which a sweep's settings differ, as they are typed, for its plan."""
    columns = differing_keys([config_row(config) for config in settings], ())
    keys = [KEYS.get(column, column) for column in columns if column != "learner"]
    return [f"{key}._target_" if key in classes else key for key in keys]


def _request(setting: Config, typed: dict[str, Any], change: RequestedRun) -> RequestedRun:
    config = _changed(setting, typed | {"seed": setting.seed})
    asked = {key: change.asked[key] for key in typed}
    return RequestedRun(config, asked, values_without=lambda _: setting)


def _typed(change: RequestedRun) -> dict[str, Any]:
    """Give the keys of a run that were typed beside `extend`, or set by a typed option."""
    if "recipe" in change.asked:
        raise UserError("extend keeps each run's recipe: for another one, launch a new sweep")
    if set(change.referenced) - {"seed"}:
        raise UserError("with extend, an interpolation can read only ${seed}")
    keys = [key for key in change.asked if key.partition(".")[0] in keys_of(Config)]
    return {key: value_at(change.config, key) for key in keys}


def _for_its_classes(typed: dict[str, Any], config: Config, classes: set[str]) -> dict[str, Any]:
    """Leave out the keywords of any class that this setting lacks and others have."""
    absent = classes - user_classes(config).keys()
    others = tuple(f"{key}." for key in absent if f"{key}._target_" not in typed)
    return {key: value for key, value in typed.items() if not key.startswith(others)}


def _changed(config: Config, typed: dict[str, Any]) -> Config:
    """Put the typed values into a stored config, and clear what planning must find again."""
    for file, keys in ("game.data", _KEYS_OF_DATA), ("language", _KEYS_OF_LANGUAGE):
        if value_at(config, file) and file not in typed and (clash := typed.keys() & keys):
            raise UserError(f"to change {min(clash)} with extend, give {file}=FILE again too")
    values: dict[str, Any] = asdict(config) | {"corrections": None}  # planning fills them in anew
    if typed.keys() & {"game.data", "game.task._target_"}:
        values["game"]["found"] = None
    for key, value in sorted(typed.items(), key=lambda item: not item[0].endswith("._target_")):
        *path, last = key.split(".")
        section = values
        for name in path:
            section[name] = section.get(name) or {}
            section = section[name]
        if last == "_target_":  # its file is read again. Another class has other keywords
            section.pop("_source_", None)
            if section.get(last) != value:
                section.clear()
        section[last] = value
    return run_config(values)


def _following_the_seed(configs: list[Config]) -> list[str]:
    """Find the keys that were given as ${seed}: those that equal the seed in every run."""
    if len({config.seed for config in configs}) == 1:
        return []
    keys = [key for key, value in _values(configs[0]).items() if type(value) is int]
    return [k for k in keys if k != "seed" and all(value_at(c, k) == c.seed for c in configs)]


def describe_additions(plan: Plan, name: str) -> Iterator[str]:
    """Say how a plan's runs differ from those of the sweep that they join, if it exists."""
    ids = next((sweep.runs for sweep in read_sweeps(plan.store) if sweep.name == name), frozenset())
    added = [run.config for run in plan.runs if run.folder.run_id not in ids]
    if not (added and (stored := readable_configs(_folders(plan.store, ids)))):
        return
    held, new = _settings(stored), _settings(added)
    others = [_values(config) for setting, config in new.items() if setting not in held]
    sweep = f"sweep {name} has {plural(len(stored), 'run')} of {plural(len(held), 'setting')}"
    if not others:
        yield f"{sweep}. This adds seeds to {'all' if len(new) == len(held) else len(new)} of them"
        return
    lines = list(_new_values(list(map(_values, held.values())), others))
    how = "with other values:" if lines else "in new combinations of its values"
    yield f"{sweep}. This adds {plural(len(others), 'setting')} {how}"
    yield from first_lines(lines, "keys", _KEYS_SHOWN)


def _new_values(held: list[dict[str, Any]], added: list[dict[str, Any]]) -> Iterator[str]:
    for key in dict.fromkeys(key for values in (*added, *held) for key in values):
        has, gets = (distinct(values.get(key) for values in side) for side in (held, added))
        if unseen := distinct([*has, *gets])[len(has) :]:
            yield f"{key}: {some_values(unseen)}, where it has {some_values(has)}"


def _folders(store: Store, ids: Container[str]) -> list[RunFolder]:
    return [folder for run, folder in store.folders().items() if run in ids]


def _settings(configs: list[Config]) -> dict[str, Config]:
    """Give one config for each setting, by the setting's id."""
    following = ["seed", *_following_the_seed(configs)]
    at_zero = (with_values(config, dict.fromkeys(following, 0)) for config in configs)
    return {setting_id(config): config for config in at_zero}


def _values(config: Config) -> dict[str, Any]:
    """Give the recipe, and the keys that decide the results."""
    return {"recipe": config.recipe} | flatten(science(config))
