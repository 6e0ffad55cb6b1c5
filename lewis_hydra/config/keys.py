"""How a key is declared, which decides whether it is part of a run's id."""

from collections.abc import Mapping
from dataclasses import MISSING, field, fields, is_dataclass, replace
from difflib import get_close_matches
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

from lewis_hydra.errors import UserError

T = TypeVar("T")


def operational(default: T) -> T:
    """Declare a key that changes how a run is carried out, and so is never in its id."""
    return field(default=default, metadata={"in_id": "never"})


def optional(neutral: T) -> T:
    """Declare a key that changes nothing at `neutral`, and is in the id only at other values.

    Every new key is one, so that stored runs keep their ids. A neutral value never changes: to
    change what users get by default, edit `conf/`.
    """
    return field(default=neutral, metadata={"in_id": "unless neutral"})


class Key(NamedTuple):
    """What the schema says about one key."""

    name: str
    section: type | None  # its schema, if it has keys of its own
    in_id: str  # always, never, or unless neutral
    default: object


@cache
def keys_of(schema: type) -> dict[str, Key]:
    """Give a section's keys by name. It is cached, since reading a store asks for every run."""
    return {
        key.name: Key(
            key.name,
            cast(type, key.type) if is_dataclass(key.type) else None,
            key.metadata.get("in_id", "always"),
            None if key.default is MISSING else key.default,
        )
        for key in fields(schema)
    }


class UnknownKeyError(UserError):
    """A key that the schema lacks. Dropping it would let the run pass for one without it."""


def build(schema: type, values: Mapping[str, Any], prefix: str = "") -> Any:
    """Make a config or a section from plain data. Absent keys take their defaults."""
    keys, arguments = keys_of(schema), dict(values)
    for name, value in values.items():
        if name not in keys:
            similar = get_close_matches(str(name), keys, n=1, cutoff=0)[0]
            raise UnknownKeyError(f"unknown key {prefix}{name} (the nearest is {prefix}{similar})")
        if section := keys[name].section:
            arguments[name] = build(section, value, f"{prefix}{name}.")
    return schema(**arguments)


def with_values(config: T, values: Mapping[str, Any]) -> T:
    """Copy a config, or a section or dictionary in it, with other values at some dotted keys."""
    changed: Any = config
    for key, value in values.items():
        name, _, rest = key.partition(".")
        is_dict, new = isinstance(changed, dict), value
        if rest:
            new = with_values(changed[name] if is_dict else getattr(changed, name), {rest: value})
        changed = changed | {name: new} if is_dict else replace(changed, **{name: new})
    return cast(T, changed)
