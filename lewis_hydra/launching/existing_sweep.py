"""Add runs to a sweep that exists, as `extend=NAME` does, and say how they differ from its own."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lewis_hydra.analysis.columns import declared
from lewis_hydra.analysis.design import Design
from lewis_hydra.analysis.records import RunRecord
from lewis_hydra.config import Config, flatten, keys_without_effect, science
from lewis_hydra.config.keys import keys_of
from lewis_hydra.config.parts import user_classes
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.composition import names_read
from lewis_hydra.launching.hydra.schema import run_config
from lewis_hydra.launching.interpolations import (
    can_resolve,
    holding_for,
    interpolations_of,
    resolved,
)
from lewis_hydra.launching.plan import Plan, distinct
from lewis_hydra.launching.printing import first_lines, some_values
from lewis_hydra.launching.requested import RequestedRun, value_at
from lewis_hydra.store import Store
from lewis_hydra.store.folder import readable_configs
from lewis_hydra.store.sweeps import find_sweep, folders_of, read_sweeps
from lewis_hydra.store.versions import changed_on_disk, files_of
from lewis_hydra.tables import plural

log = logging.getLogger(__name__)

_KEYS_SHOWN = 8


def extend(store: Store, name: str, changes: list[RequestedRun]) -> list[RequestedRun]:
    """Request each of a sweep's settings again, once for each of the `changes` that were typed.

    The settings come from the store, so they keep the code and the data that they were run with.
    """
    sweep = find_sweep(store, name)
    folders = folders_of(store, sweep)
    stored = readable_configs(folders)
    if not stored:
        raise UserError(f"extend={name}: every run of that sweep has been removed or is damaged")
    if damaged := len(folders) - len(stored):
        log.warning("extend=%s leaves out %s with a damaged config", name, plural(damaged, "run"))
    interpolations = interpolations_of(sweep, stored)
    settings = _by_setting(stored, interpolations).values()
    classes = {key for config in stored for key in user_classes(config)}
    design = Design([RunRecord.of(runs[0], [sweep]) for runs in settings])
    varying = [declared(column).key for column in design.differing if column != "learner"]

    requested = []
    for change in changes:
        _check_resolvable(interpolations, change)
        for runs in settings:
            typed = _for_its_classes(_typed(change), runs[0], classes)
            texts = holding_for(runs[0], interpolations)
            texts = {key: text for key, text in texts.items() if key not in typed}
            texts |= holding_for(change.config, change.interpolations)
            setting = _changed(runs[0], typed)
            asked = {key: change.asked[key] for key in typed}
            seeds = [config.seed for config in runs]
            if "seed" in typed:
                seeds = list(change.seeds) or [setting.seed]
            for seed in seeds:
                config = resolved(replace(setting, seed=seed), texts)
                choices = {key: value_at(config, key) for key in varying if key not in typed}
                choices |= change.choices
                requested.append(
                    RequestedRun(config, asked, choices, interpolations=texts, stored=runs[0])
                )
    return requested


def warn_of_edits(requests: list[RequestedRun], store: Store, folders: list[Path]) -> None:
    """Say which of the stored classes that `extend` keeps have been edited since."""
    kept = {
        (key, spec["_source_"], spec["_target_"])
        for request in requests
        for key, spec in user_classes(request.config).items()
        if "_source_" in spec
    }
    for key, version, target in sorted(kept):
        if changed := changed_on_disk(files_of(store, version), folders):
            log.warning(
                "%s has changed since the sweep was launched, and extend keeps the stored version. "
                "For the one on disk, add ++%s._target_=%s",
                ", ".join(changed[:3]),
                key,
                target,
            )


def _by_setting(
    configs: list[Config], interpolations: Mapping[str, str]
) -> dict[str, list[Config]]:
    """Group the runs that differ only in the seed and in what follows from it."""
    settings: dict[str, list[Config]] = {}
    for config in configs:
        at_zero = resolved(replace(config, seed=0), holding_for(config, interpolations))
        no_effect = keys_without_effect(config)
        values = {key: value for key, value in _values(at_zero).items() if key not in no_effect}
        settings.setdefault(repr(values), []).append(config)
    return settings


def _check_resolvable(interpolations: Mapping[str, str], change: RequestedRun) -> None:
    """Refuse to change a key that is read by an interpolation which only Hydra can work out."""
    changed = {key.rpartition(".")[2] for key in change.asked}
    for key, text in interpolations.items():
        name = re.split(r"\.\d", key)[0]  # of the list, for one of its items
        settled = name in change.asked or key.startswith("wandb.") or can_resolve(key, text)
        if not settled and changed & names_read({key: text}):
            raise UserError(
                f"extend cannot work out {key}={text} again: give {name} a value too, "
                "or launch the whole command again with the same name"
            )


def _typed(change: RequestedRun) -> dict[str, Any]:
    """Return the keys of a run that were typed beside `extend`, or set by a typed option."""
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
    """Put the typed values into a stored config. Planning then pins again what they affect."""
    values = asdict(config)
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


def describe_additions(plan: Plan, name: str) -> Iterator[str]:
    """Say how a plan's runs differ from those of the sweep that they join, if it exists."""
    sweep = next((sweep for sweep in read_sweeps(plan.store) if sweep.name == name), None)
    if sweep is None:
        return
    added = [run.config for run in plan.runs if run.folder.run_id not in sweep.runs]
    stored = readable_configs(folders_of(plan.store, sweep)) if added else []
    if not stored:
        return
    held = _by_setting(stored, interpolations_of(sweep, stored))
    new = _by_setting(added, plan.interpolations)
    others = [_values(runs[0]) for setting, runs in new.items() if setting not in held]
    has = f"sweep {name} has {plural(len(stored), 'run')} of {plural(len(held), 'setting')}"
    if not others:
        yield f"{has}. This adds seeds to {'all' if len(new) == len(held) else len(new)} of them"
        return
    lines = list(_new_values([_values(runs[0]) for runs in held.values()], others))
    how = "with other values:" if lines else "in new combinations of its values"
    yield f"{has}. This adds {plural(len(others), 'setting')} {how}"
    yield from first_lines(lines, "keys", _KEYS_SHOWN)
    for key, spec in user_classes(added[0]).items():
        versions = {user_classes(config).get(key, spec)["_source_"] for config in stored}
        folders = plan.pins.sources.folders
        edited = [v for v in versions if changed_on_disk(files_of(plan.store, v), folders)]
        if edited and spec["_source_"] not in versions:
            yield f"  {key} was edited: {spec['_source_']} is the newer version, which is on disk"


def _new_values(held: list[dict[str, Any]], added: list[dict[str, Any]]) -> Iterator[str]:
    for key in dict.fromkeys(key for values in (*added, *held) for key in values):
        if key == "seed":
            continue
        has = distinct(values.get(key) for values in held)
        gets = [values.get(key) for values in added]
        if unseen := distinct([*has, *gets])[len(has) :]:
            yield f"{key}: {some_values(unseen)}, where it has {some_values(has)}"


def _values(config: Config) -> dict[str, Any]:
    """Return the recipe, and the keys that decide the results."""
    return {"recipe": config.recipe} | flatten(science(config))
