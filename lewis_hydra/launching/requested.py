"""Describe a run as a command asks for it, and check that no key that was typed is ignored."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lewis_hydra.config import Config, keys_without_effect
from lewis_hydra.config.dialogue import why_not_in_dialogue
from lewis_hydra.config.keys import keys_of, with_values
from lewis_hydra.config.schema import DECLARED
from lewis_hydra.config.validation import normalised
from lewis_hydra.errors import UserError
from lewis_hydra.store.code import PINNED
from lewis_hydra.tables import as_typed

log = logging.getLogger(__name__)


class RequestedRun(NamedTuple):
    """A config that a command asks for, and what in the command made it so."""

    config: Config
    asked: Mapping[str, str] = {}  # key -> what set it: the key itself, or `group=option`
    choices: Mapping[str, Any] = {}  # by key or group, as the user or the experiment gave them
    referenced: Collection[str] = ()  # the last names of the keys that interpolations read
    interpolations: Mapping[str, str] = {}  # by key, the text that gave its value
    stored: Config | None = None  # the run that `extend` made it from
    seeds: Sequence[int] = ()  # if it stands for several runs, which are then checked as one
    # The values that the command would give if these keys were neither typed nor swept.
    values_without: Callable[[Collection[str]], object] | None = None


def value_at(config: object, key: str) -> Any:
    """Get the value at a dotted key of a `Config` or of plain data, or None if there is none."""
    for name in key.split("."):
        config = config.get(name) if isinstance(config, dict) else getattr(config, name, None)
    return config


def agrees(key: str, asked: Any, held: Any) -> bool:
    """Return whether a typed value is the one that a planned config holds.

    Planning completes some values: it adds a digest to the name of a file or a class, and the rest
    of a run's id to its first digits.
    """
    if isinstance(asked, dict) and isinstance(held, dict):
        keys = (asked.keys() | held.keys()) - {"_source_"}
        return all(agrees(f"{key}.{k}", asked.get(k), held.get(k)) for k in keys)
    if isinstance(asked, list) and isinstance(held, list):
        return len(asked) == len(held) and all(map(partial(agrees, key), asked, held))
    if key == "parent_language":  # an export names one, and the parent may find another here
        return True
    names_a_run = key == "parent" or (key in DECLARED and DECLARED[key].names == "run")
    if names_a_run and asked and held:
        return bool(held.startswith((Path(asked).name, Path(asked).name.rpartition("-")[2])))
    if isinstance(asked, str) and isinstance(held, str) and (file := PINNED.fullmatch(held)):
        return asked == held or Path(asked).name == file[1]
    return bool(asked == held)


def check_obeyed(request: RequestedRun, planned: Config) -> None:
    """Refuse a key that a parent, a data file or another key has overruled."""
    if planned is request.config:
        return
    requested = normalised(request.config)
    for key, origin in request.asked.items():
        asked = value_at(requested, key)
        held = value_at(planned, key)
        if asked != held and not agrees(key, asked, held):
            typed = f"{key}={as_typed(asked)}"
            typed = typed if origin == key else f"{origin} ({typed})"
            raise UserError(f"{typed} would have no effect: {_cause(key, held, planned)}")


def check_measured_alike(request: RequestedRun, config: Config, same_run: Config) -> None:
    """Refuse a sweep over how a run is measured, since all its values make one and the same run."""
    for key in request.asked:
        measures = key.startswith(("probes", "metrics", "training.snapshot_every"))
        if measures and value_at(config, key) != value_at(same_run, key):
            raise UserError(
                f"{key} cannot be swept: it changes no run, so only its first value would be "
                "measured. Give it one value. To measure several things, give each metric a name "
                "of its own under metrics.extra, or have one probe return them all"
            )


def _cause(key: str, held: object, planned: Config) -> str:
    """Say what has overruled a key."""
    if planned.is_learner and key.startswith("estimator."):
        return "a learner's Sender is frozen, so there is no gradient to estimate"
    holds = f"{key}={as_typed(held)}"
    if planned.agent.dialogue and (why := why_not_in_dialogue(key)):
        return f"it cannot be combined with agent.dialogue, {why}"
    if planned.agent.dialogue and key.startswith("channel."):
        return f"agent.dialogue makes it {holds}, since its __init__ does not take that size"
    if planned.parent:
        return f"a learner takes its game and channel from parent={planned.parent}, with {holds}"
    sources = [f"game.{name}" for name in ("data", "task", "values") if getattr(planned.game, name)]
    return f"{sources[0] if sources else 'the rest of the config'} makes it {holds}"


def reset_keys_without_effect(request: RequestedRun, planned: Config) -> Config | None:
    """Return a request's config as if it had not asked for the keys and options without effect.

    None if there are none. An option of a user's own group is kept, which an export relies on.
    """
    no_effect = keys_without_effect(planned)
    effective = {origin for key, origin in request.asked.items() if key not in no_effect}
    chosen_by = {
        key: origin.partition("=")[0]  # the key itself, or a group
        for key, origin in request.asked.items()
        if origin not in effective and re.split("[.=]", origin)[0] in keys_of(Config)
    }
    if not chosen_by:
        return None
    given = request.values_without(chosen_by.values()) if request.values_without else request.stored
    values = {key: value_at(given, key) for key in chosen_by}
    # The value that a key goes back to must have no effect either. If it is
    # agent.reset_receiver_every, a reset after the run's end could turn into one before it.
    no_effect = keys_without_effect(with_values(planned, values))
    safe = {key: value for key, value in values.items() if key in no_effect or value is None}
    return with_values(request.config, safe)


def warn_of_keys_without_effect(planned: Iterable[tuple[RequestedRun, Config]]) -> None:
    """Warn of each key or option that changes nothing in any run that it was asked of."""
    effective: set[str] = set()
    reasons: dict[str, str] = {}
    for request, config in planned:
        if effective.issuperset(request.asked.values()):
            continue
        no_effect = keys_without_effect(config)
        for key, origin in request.asked.items():
            if key in no_effect and key.rpartition(".")[2] not in request.referenced:
                reasons.setdefault(origin, no_effect[key])
            else:
                effective.add(origin)
    for origin, reason in reasons.items():
        if origin not in effective:
            log.warning("%s has no effect: %s", origin, reason)
