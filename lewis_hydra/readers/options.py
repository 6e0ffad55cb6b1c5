"""Hold the options with which a user says how to read a language file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lewis_hydra.errors import UserError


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


def _several(value: object) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value
    return tuple(str(item).strip() for item in (items if isinstance(items, Iterable) else [items]))
