"""How a key is declared.

A key is a field of a section's dataclass. Its declaration has all that the rest of the code needs
to know about it, and the docstring below it is its help.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from functools import cache
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack, cast

from lewis_hydra.config.kinds import Engines, Kind
from lewis_hydra.errors import UserError

if TYPE_CHECKING:
    from lewis_hydra.config.schema import Config

T = TypeVar("T")
MANY = 10**12  # an upper bound that nobody would reach
Named = Literal["class", "classes", "file", "run"]


class Condition(NamedTuple):
    """Something that a key needs of the rest of the config."""

    holds: Callable[["Config"], object]
    otherwise: str  # what the user is told if it does not hold


class Facts(TypedDict, total=False):
    """What a declaration may say. `Key` explains each."""

    range: tuple[float, float]
    choices: Mapping[str, Engines | Kind]
    items: type | UnionType
    engines: Engines
    in_stage: bool
    acts_if: Collection[Condition]
    allowed_if: Collection[Condition]
    names: Named
    from_planning: bool


@dataclass(frozen=True)
class Key:
    """What is declared about one key."""

    in_id: Literal["always", "never", "unless neutral"] = "always"
    default: object = None
    name: str = ""
    section: type | None = None  # its dataclass, if it has keys of its own
    range: tuple[float, float] | None = None  # inclusive, for its value or each item of its list
    # The words that it takes, each with the fast engines that know it, or with its record.
    choices: Mapping[str, Engines | Kind] = field(default_factory=dict)
    items: type | UnionType | None = None  # their type, if its value can be a list and so no sweep
    engines: Engines = ()  # for a key without choices, the fast engines that know it
    in_stage: bool = False  # whether a stage may set it
    acts_if: Collection[Condition] = ()  # if one fails, no value changes a bit of the run
    allowed_if: Collection[Condition] = ()  # if one fails, only the default is accepted
    names: Named | None = None  # the work of a user's that its value names, which is pinned
    from_planning: bool = False  # whether planning fills it in, so that nobody types it

    def engines_for(self, value: Any) -> Engines:
        """Return the fast engines that were taught this value."""
        if not self.choices:
            return self.engines
        choice = self.choices[value]
        return choice.engines if isinstance(choice, Kind) else choice


def hashed(default: T, **facts: Unpack[Facts]) -> T:
    """Declare a key that is in every run's id. A new key never is: see `optional`."""
    return field(default=default, metadata={"key": Key("always", default, **facts)})


def optional(neutral: T, **facts: Unpack[Facts]) -> T:
    """Declare a key that changes nothing at `neutral`, and is in the id only at other values.

    Every new key is one, so that stored runs keep their ids. A neutral value never changes: to
    change what users get by default, edit `conf/`.
    """
    return field(default=neutral, metadata={"key": Key("unless neutral", neutral, **facts)})


def operational(default: T, **facts: Unpack[Facts]) -> T:
    """Declare a key that changes how a run is carried out, and so is never in its id."""
    return field(default=default, metadata={"key": Key("never", default, **facts)})


def operational_collection(make: Callable[[], T], **facts: Unpack[Facts]) -> T:
    """Declare an operational list, dictionary or section, whose default `make` returns."""
    return field(default_factory=make, metadata={"key": Key("never", **facts)})


@cache
def keys_of(schema: type) -> dict[str, Key]:
    """Return a section's keys by name. It is cached, since reading a store asks for every run."""
    return {
        each.name: replace(
            each.metadata.get("key", Key()),
            name=each.name,
            section=each.type if is_dataclass(each.type) else None,
        )
        for each in fields(schema)
    }


def leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Key, Any]]:
    """Yield the dotted name, the declaration and the value of every key that is no section."""
    for name, key in keys_of(config.__class__).items():
        if key.section:
            yield from leaves(getattr(config, name), f"{prefix}{name}.")
        else:
            yield prefix + name, key, getattr(config, name)


class UnknownKeyError(UserError):
    """A key that the schema lacks. Dropping it would let the run pass for one without it."""


def build(schema: type, values: Mapping[str, Any], prefix: str = "") -> Any:
    """Make a config or a section from plain data. Absent keys take their defaults."""
    keys = keys_of(schema)
    arguments = dict(values)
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
        is_dict = isinstance(changed, dict)
        new = value
        if rest:
            new = with_values(changed[name] if is_dict else getattr(changed, name), {rest: value})
        changed = changed | {name: new} if is_dict else replace(changed, **{name: new})
    return cast(T, changed)
