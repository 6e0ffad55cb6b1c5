"""Read the axes of a sweep from overrides, or from an experiment's grid."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import isfinite, prod
from typing import Any, NamedTuple, cast

from hydra.core.override_parser.types import (
    Override,
    OverrideType,
    QuotedString,
    RangeSweep,
    Transformer,
)

from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.command import (
    in_hydra_syntax,
    key_of,
    last_of_each_key,
    parse,
    values_of,
    with_pluses,
)
from lewis_hydra.launching.hydra.composition import Choice, Composer, Point
from lewis_hydra.launching.hydra.schema import WHOLE_LAUNCH

MAX_RUNS = 100_000


class Axis(NamedTuple):
    """A key or a group, and the values that a sweep gives it."""

    key: str
    choices: list[Choice]


def typed_axes(composer: Composer, overrides: Iterable[str]) -> list[Axis]:
    return [_axis(composer, override, typed=True) for override in last_of_each_key(overrides)]


def grid_axes(composer: Composer, grid: object) -> list[Axis]:
    """Read a grid, in which a key has a value, a list, or Hydra's syntax, as in range(10)."""
    if not isinstance(grid, Mapping):
        raise UserError(f"each entry of sweep.settings maps keys to values, unlike {grid!r}")
    axes = []
    for name, given in zip(with_pluses(list(map(str, grid))), grid.values(), strict=True):
        if isinstance(given, str):
            axes.append(_axis(composer, parse(f"{name}={given}"), typed=False))
            continue
        key = name.lstrip("+")
        needs_hydra = composer.is_group(name) or name != key
        choices = [
            Choice(key, value, f"{name}={in_hydra_syntax(value)}" if needs_hydra else None)
            for value in values_of(name, given)
        ]
        axes.append(_checked(key, choices))
    return axes


def points(axes: Iterable[Axis]) -> Iterator[Point]:
    """Yield each combination of the axes' choices."""
    choices = [axis.choices for axis in axes]
    check_count(prod(map(len, choices)))
    return product(*choices)


def check_count(runs: float) -> None:
    if runs > MAX_RUNS:
        raise UserError(f"this sweep has more than {MAX_RUNS:,} runs, which is the limit")


def swept_values(override: Override, composer: Composer) -> list[Any]:
    """List the values of a list, a glob or a range, as Hydra's parser gives them."""
    if override.is_interval_sweep():
        raise UserError(
            f"{override.input_line} has no grid: list the values, use range(), "
            "or search with hydra/sweeper=optuna"
        )
    override.config_loader = composer.loader
    sweep = override.value()
    if not isinstance(sweep, RangeSweep):
        return list(override.sweep_iterator(Transformer.identity))
    start, stop, step = cast(tuple[float, float, float], (sweep.start, sweep.stop, sweep.step))
    if not step or not all(map(isfinite, (start, stop, step))):
        raise UserError(
            f"{override.input_line}: a range needs finite ends, and a step that is not 0"
        )
    check_count((stop - start) / step)  # before Hydra lists the values, which might never end
    values = override.sweep_iterator(Transformer.identity)
    # Rounding lets Hydra's range(0,0.4,0.1) reach its end.
    return [value for value in values if abs(cast(float, value) - stop) > 1e-9 * abs(step)]


def _axis(composer: Composer, override: Override, *, typed: bool) -> Axis:
    key = key_of(override)
    needs_hydra = override.type != OverrideType.CHANGE or composer.is_group(override.key_or_group)
    if not override.is_sweep_override():
        value = override.value()
        needs_hydra = needs_hydra or typed or isinstance(value, dict)
        return Axis(key, [Choice(key, value, override.input_line if needs_hydra else None, typed)])
    choices = []
    for value in swept_values(override, composer):
        line = None
        if needs_hydra or isinstance(value, dict):
            line = f"{override.get_key_element()}={in_hydra_syntax(value)}"
        choices.append(Choice(key, _unquoted(value), line, typed))
    return _checked(key, choices)


def _checked(key: str, choices: list[Choice]) -> Axis:
    if not choices:
        raise UserError(f"{key} has no values to sweep over")
    if key.replace("/", ".").partition(".")[0] in (*WHOLE_LAUNCH, "hydra"):
        raise UserError(f"{key} holds for a whole launch, and cannot be swept")
    return Axis(key, choices)


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unquoted, value))
    return value.text if isinstance(value, QuotedString) else value
