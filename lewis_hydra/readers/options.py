"""Hold the options with which a user says how to read a language file."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lewis_hydra.errors import UserError

# The key, in the `attrs` of the DataFrame of `Run.language`, under which the run's folder is kept.
RUN_OF_FRAME = "lewis_hydra.run"


@dataclass(frozen=True)
class ReadOptions:
    """The options of `score` that say how to read. Columns go by name, or by position from 0."""

    attributes: tuple[str, ...] = ()  # or `none`
    message: tuple[str, ...] = ()  # one column, or one per position
    features: tuple[str, ...] = ()
    frequency: str | None = None
    by: tuple[str, ...] = ()  # or `none`, which pools
    where: dict[str, tuple[str, ...]] = field(default_factory=dict)
    one_hot: tuple[str, ...] = ()  # the blocks' sizes, or `none`
    input_distance: str | None = None  # says whether values are categories or numbers
    separator: str | None = None  # space, comma, dot, chars, none, or the separator itself
    end: str | None = None
    pad: str | None = None
    allow_empty: bool = False
    keep_case: bool = False
    sheet: str | None = None
    standardize: bool = False

    @classmethod
    def of(cls, **typed: Any) -> "ReadOptions":
        """Make options from typed values: a list may be `a,b` or one item, a symbol a number."""
        options = {key: value for key, value in typed.items() if value is not None}
        for key, value in options.items():
            if key == "where":
                if not isinstance(value, Mapping):
                    raise UserError("where takes a mapping from columns to their wanted values")
                options[key] = {str(column): _several(wanted) for column, wanted in value.items()}
            elif getattr(cls, key) is not False:
                options[key] = _several(value) if getattr(cls, key) == () else str(value)
        if options.get("separator") in ("", " "):
            options["separator"] = "space" if options["separator"] else "chars"
        return cls(**options)


def hint(option: str, *values: str) -> str:
    """Write an option as a user can type it, or with several values the alternatives."""
    return " or ".join(f"`{option} {shlex.quote(value)}`" for value in values)


def as_keywords(message: str, keywords: Iterable[str]) -> str:
    """Rewrite a message about a command's options for a caller in Python."""
    flags = {"--" + keyword.replace("_", "-"): keyword for keyword in keywords}
    flag = "|".join(sorted(flags, key=len, reverse=True))

    def rewritten(found: re.Match[str]) -> str:
        if found["bare"]:
            return f"`{flags[found['bare']]}`"
        if not found["typed"]:
            return found[0]
        values: dict[str, object] = {}
        for word in shlex.split(found["typed"]):
            if word in flags:
                keyword = flags[word]
            values[keyword] = True if word in flags else word
        return "`" + ", ".join(f"{key}={value!r}" for key, value in values.items()) + "`"

    # What stands in quotes is the user's own text.
    pattern = rf"`(?P<typed>(?:{flag})[^`]*)`|\B'[^']*'|(?P<bare>{flag})\b"
    return re.sub(pattern, rewritten, message)


def _several(value: object) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    return tuple(str(item).strip() for item in (items if isinstance(items, Iterable) else [items]))
