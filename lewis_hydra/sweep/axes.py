"""Hydra overrides and an experiment's grids, as axes whose product is the sweep."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, QuotedString, Transformer

from lewis_hydra.errors import UserError

MAX_RUNS = 100_000
_WHOLE_LAUNCH = ("outputs", "dry_run", "workers", "hydra")


class Choice(NamedTuple):
    key: str
    value: Any
    override: str | None  # set if Hydra must compose it, as for a group; else we set the value


@dataclass(frozen=True)
class Axis:
    key: str
    choices: list[Choice]


class AxisParser:
    def __init__(self, loader: ConfigLoader) -> None:
        self.parser = OverridesParser.create(config_loader=loader)
        self.is_group = cache(lambda key: "." not in key and bool(loader.get_group_options(key)))

    def from_command_line(self, arguments: list[str]) -> list[Axis]:
        """As in Hydra, a key given twice takes its last value."""
        axes = [self._axis(override) for override in self.parser.parse_overrides(arguments)]
        return list({axis.key: axis for axis in axes}.values())

    def from_grid(self, grid: object) -> list[Axis]:
        """In a grid, a key has a value, a list of values, or Hydra's syntax, as in range(10)."""
        if not isinstance(grid, Mapping):
            raise UserError(f"each entry of sweep.settings maps keys to values, unlike {grid!r}")
        axes = []
        for key, values in grid.items():
            if isinstance(values, str):
                axes.append(self._axis(self.parser.parse_override(f"{key}={values}")))
                continue
            listed = values if isinstance(values, list) else [values]
            group = self.is_group(key)
            choices = [Choice(key, v, f"{key}={v}" if group else None) for v in listed]
            axes.append(_checked(key, choices))
        return axes

    def _axis(self, override: Override) -> Axis:
        key = override.key_or_group
        if override.is_interval_sweep():
            raise UserError(f"{key}: interval() has no grid; list the values, or use range()")
        composed = override.type != OverrideType.CHANGE or self.is_group(key)
        if not override.is_sweep_override():
            value = override.value()
            composed = composed or isinstance(value, dict)
            return Axis(key, [Choice(key, value, override.input_line if composed else None)])
        prefix = {OverrideType.ADD: "+", OverrideType.FORCE_ADD: "++"}.get(override.type, "")
        choices = []
        for element in islice(override.sweep_iterator(Transformer.identity), MAX_RUNS + 1):
            text = Override._get_value_element_as_str(element)
            line = f"{prefix}{override.get_key_element().lstrip('+')}={text}"
            value = _plain(element)
            choices.append(
                Choice(key, value, line if composed or isinstance(value, dict) else None)
            )
        return _checked(key, choices)


def points(axes: Iterable[Axis]) -> Iterator[tuple[Choice, ...]]:
    choices = [axis.choices for axis in axes]
    check_count(prod(map(len, choices)))
    return product(*choices)


def check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise UserError(f"this sweep has more than {MAX_RUNS:,} runs, which is the limit")


def combine(grids: list[list[Axis]], repeat: list[Axis], typed: list[Axis]) -> list[list[Axis]]:
    """What was typed filters the keys that define a grid, and replaces any other key."""
    wanted = {axis.key: [choice.value for choice in axis.choices] for axis in typed}
    combined = []
    for grid in grids or [[]]:
        kept = [
            Axis(a.key, [c for c in a.choices if a.key not in wanted or c.value in wanted[a.key]])
            for a in grid
        ]
        others = {axis.key: axis for axis in [*repeat, *typed]}
        if all(axis.choices for axis in kept):
            defined = {axis.key for axis in grid}
            combined.append([*kept, *(a for key, a in others.items() if key not in defined)])
    if not combined:
        raise UserError(_nothing_left(grids, wanted))
    return combined


def _nothing_left(grids: list[list[Axis]], wanted: dict[str, list[Any]]) -> str:
    offered: dict[str, dict[str, None]] = {}
    for axis in (axis for grid in grids for axis in grid if axis.key in wanted):
        offered.setdefault(axis.key, {}).update({str(c.value): None for c in axis.choices})
    asked = " ".join(f"{key}={','.join(map(str, wanted[key]))}" for key in offered)
    listing = "; ".join(f"{key} in {', '.join(values)}" for key, values in offered.items())
    return f"no setting of this experiment has {asked} (it has {listing})"


def _checked(key: str, choices: list[Choice]) -> Axis:
    if not choices:
        raise UserError(f"{key} has no values to sweep over")
    if key.replace("/", ".").partition(".")[0] in _WHOLE_LAUNCH:
        raise UserError(f"{key} holds for a whole launch, and cannot be swept")
    return Axis(key, choices)


def _plain(element: Any) -> Any:
    if isinstance(element, list):
        return [_plain(item) for item in element]
    return element.text if isinstance(element, QuotedString) else element
