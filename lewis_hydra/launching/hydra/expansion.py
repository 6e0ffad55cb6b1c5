"""Expand a command into the runs that it asks for.

Overrides and an experiment's grids become axes, whose product is the sweep. A typed key that the
experiment's grids define filters them. Any other typed key replaces the experiment's value.
"""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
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

from lewis_hydra.config import Config, flatten
from lewis_hydra.config.keys import keys_of
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.command import (
    key_of,
    last_of_each_key,
    parse,
    spelt,
    values_of,
    with_pluses,
)
from lewis_hydra.launching.hydra.composition import Choice, Composer, Composition, Point, Tree
from lewis_hydra.launching.hydra.schema import WHOLE_LAUNCH, run_config
from lewis_hydra.launching.requested import RequestedRun, value_at
from lewis_hydra.launching.transmission import ParentChooser
from lewis_hydra.store import Store
from lewis_hydra.tables import as_typed

log = logging.getLogger(__name__)

MAX_RUNS = 100_000


class Axis(NamedTuple):
    """A key or a group, and the values that a sweep gives it."""

    key: str
    choices: list[Choice]


def expand(composer: Composer, words: list[str], store: Store) -> list[RequestedRun]:
    """List the runs that these overrides ask for, with those of any experiment that they name."""
    typed = _AxisParser(composer).from_command_line([*composer.base.params, *words])
    # These axes, such as `experiment=a,b`, may bring other grids with each of their values.
    outer = [axis for axis in typed if axis.key.partition(".")[0] not in keys_of(Config)]
    requests: list[RequestedRun] = []
    experiments, count = [], 0
    for chosen in _points(outer):
        one = iter(chosen)
        axes = [Axis(axis.key, [next(one)]) if axis in outer else axis for axis in typed]
        experiments.append(experiment := _Experiment(composer, axes, store))
        for request in experiment.requests():
            requests.append(request)
            _check_count(count := count + (len(request.seeds) or 1))
    if not requests:
        raise UserError(experiments[0].why_empty())
    _warn_of_unused(typed, requests, any(experiment.parents for experiment in experiments))
    return requests


def _warn_of_unused(typed: list[Axis], requests: list[RequestedRun], has_parents: bool) -> None:
    for key, choices in typed:
        if key.startswith("sweep.senders.") and key != "sweep.senders.enabled" and not has_parents:
            log.warning("%s has no effect: it needs experiment=transmission", key)
        if len(choices) > 1:
            used = {repr(request.choices.get(key)) for request in requests}
            used |= set(map(repr, requests[0].seeds if key == "seed" else ()))
            if unused := [choice.value for choice in choices if repr(choice.value) not in used]:
                log.warning("no run of this experiment has %s", _listed(key, unused))


class _Experiment:
    """Requests the runs of some grids, times the repeats and the typed axes.

    A launch without an experiment is one of these too, with a single empty grid.
    """

    def __init__(self, composer: Composer, typed: list[Axis], store: Store) -> None:
        self.composer, parser = composer, _AxisParser(composer)
        sample = tuple(axis.choices[0] for axis in typed)
        self.sample = composer.compose(sample)
        self.sweep = self.sample.resolve(sample)["sweep"]
        keys = {axis.key for axis in typed}
        params = [word for word in self.sample.params if key_of(parse(word)) not in keys]
        self.typed = [*parser.from_command_line(params), *typed]
        self.grids = [parser.from_grid(grid) for grid in self.sweep["settings"]] or [[]]
        self.repeat = parser.from_grid(self.sweep["repeat"])
        self.defining = {axis.key for grid in self.grids for axis in grid}
        options = self.sweep["senders"]
        self.parents = ParentChooser(store, options) if options["enabled"] else None

    def requests(self) -> Iterator[RequestedRun]:
        for grid in self.grids:
            axes = self._axes(grid)
            _check_count(prod(len(axis.choices) for axis in axes))
            seeds = next((axis for axis in axes if self._only_seeds(axis)), None)
            for point in _points(axis for axis in axes if axis is not seeds):
                for request in self._seeded(point, seeds):
                    yield from self.parents.learners(request) if self.parents else [request]
        if self.parents:
            self.parents.warn_of_differences()

    def _only_seeds(self, axis: Axis) -> bool:
        plain = all(c.override is None and type(c.value) is int for c in axis.choices)
        return axis.key == "seed" and "seed" not in self.defining and plain

    def _seeded(self, point: Point, seeds: Axis | None) -> list[RequestedRun]:
        """Make one request for all the seeds, or one each if an interpolation reads the seed."""
        choices = seeds.choices if seeds else []
        if choices and "seed" in self.composer.compose(point).references(point):
            return list(filter(None, (self._request((*point, seed)) for seed in choices)))
        first = self._request((*point, *choices[:1]))
        return [first._replace(seeds=[choice.value for choice in choices])] if first else []

    def _axes(self, grid: list[Axis]) -> list[Axis]:
        typed, in_grid = {axis.key: axis for axis in self.typed}, {axis.key for axis in grid}
        return [
            *(_narrowed(axis, typed[axis.key]) if axis.key in typed else axis for axis in grid),
            *(axis for axis in self.repeat if axis.key not in in_grid and axis.key not in typed),
            *(axis for axis in self.typed if axis.key not in in_grid),
        ]

    def _request(self, point: Point) -> RequestedRun | None:
        """Request the run at a point of a grid. None if what was typed filters it out."""
        composition = self.composer.compose(point)
        typed = {c.key: _keys_set(c, composition) for c in point if c.typed}
        overruled = {key for keys in typed.values() for key in keys}
        kept = tuple(c for c in point if c.typed or c.key not in overruled)
        values = composition.resolve(kept)
        # A group that defines settings does so with every key that its option sets.
        filters = {
            name: keys if name in self.defining else self.defining.intersection(keys)
            for name, keys in typed.items()
        }
        if filtering := [name for name, keys in filters.items() if keys]:
            offered = self._values_without(point, filtering)
            keys = [key for name in filtering for key in filters[name]]
            if any(value_at(offered, key) != value_at(values, key) for key in keys):
                return None
        self._check_shared(values)
        choices = {choice.key: choice.value for choice in point}
        asked, referenced = _asked(kept, composition), composition.references(kept)
        without = partial(self._values_without, kept)
        return RequestedRun(run_config(values), asked, choices, referenced, values_without=without)

    def _values_without(self, point: Point, keys: Collection[str]) -> Tree:
        rest = tuple(choice for choice in point if choice.key not in keys)
        return self.composer.compose(rest).resolve(rest)

    def _check_shared(self, values: Tree) -> None:
        shared = self.composer.launch_keys | {"sweep": self.sweep}
        for key in (*WHOLE_LAUNCH, "sweep"):
            if values[key] != shared[key]:
                raise UserError(f"{key} holds for a whole launch, but differs between these runs")

    def why_empty(self) -> str:
        if self.parents and self.parents.sought:
            return self.parents.why_none()
        filters = []
        keys: dict[str, None] = {}
        for axis in self.typed:
            touched = {axis.key, *_keys_set(axis.choices[0], self.sample)} & self.defining
            if touched:
                filters.append(_listed(axis.key, [choice.value for choice in axis.choices]))
                keys |= dict.fromkeys(sorted(touched))
        axes = [axis for grid in self.grids for axis in grid]
        offered = []
        for key in keys:
            values = [as_typed(c.value) for a in axes if a.key == key for c in a.choices]
            offered.append(f"{key} in {', '.join(dict.fromkeys(values))}")
        return (
            f"no setting of this experiment has {' '.join(filters)} (it has {'; '.join(offered)})"
        )


def _narrowed(axis: Axis, typed: Axis) -> Axis:
    """Keep the typed choices that the grid offers. They then count as the experiment's own."""
    offered = [choice.value for choice in axis.choices]
    return Axis(axis.key, [c._replace(typed=False) for c in typed.choices if c.value in offered])


def _keys_set(choice: Choice, composition: Composition) -> list[str]:
    if isinstance(choice.value, dict):
        return list(flatten({choice.key: choice.value}))
    return composition.options.get(choice.key, [choice.key])


def _asked(point: Point, composition: Composition) -> dict[str, str]:
    """Map each key that a point sets to the key or option that set it. A key beats an option."""
    options: dict[str, str] = {}
    keys: dict[str, str] = {}
    for choice in point:
        if choice.key in composition.options and not isinstance(choice.value, dict):
            name = f"{choice.key}={as_typed(choice.value)}"
            options |= dict.fromkeys(composition.options[choice.key], name)
        elif choice.key not in composition.groups or isinstance(choice.value, dict):
            keys |= {key: key for key in _keys_set(choice, composition)}
    return options | keys


def _listed(key: str, values: list[object]) -> str:
    return f"{key}={','.join(map(as_typed, values))}"


class _AxisParser(NamedTuple):
    """Reads axes from a command's words, or from an experiment's grid."""

    composer: Composer

    def from_command_line(self, words: Iterable[str]) -> list[Axis]:
        return [self._axis(override, typed=True) for override in last_of_each_key(words)]

    def from_grid(self, grid: object) -> list[Axis]:
        """Read a grid, in which a key has a value, a list, or Hydra's syntax, as in range(10)."""
        if not isinstance(grid, Mapping):
            raise UserError(f"each entry of sweep.settings maps keys to values, unlike {grid!r}")
        axes = []
        for key, values in zip(with_pluses(list(map(str, grid))), grid.values(), strict=True):
            if isinstance(values, str):
                axes.append(self._axis(parse(f"{key}={values}"), typed=False))
                continue
            listed = values_of(key, values)
            composed = self.composer.is_group(key) or key.startswith("+")
            choices = [
                Choice(key.lstrip("+"), v, f"{key}={spelt(v)}" if composed else None)
                for v in listed
            ]
            axes.append(_checked(key.lstrip("+"), choices))
        return axes

    def _axis(self, override: Override, *, typed: bool) -> Axis:
        key = key_of(override)
        is_group = self.composer.is_group(override.key_or_group)
        composed = override.type != OverrideType.CHANGE or is_group
        if not override.is_sweep_override():
            value = override.value()
            composed = composed or typed or isinstance(value, dict)
            choice = Choice(key, value, override.input_line if composed else None, typed)
            return Axis(key, [choice])
        choices = []
        for element in swept_values(override, self.composer):
            value, line = _unquoted(element), None
            if composed or isinstance(value, dict):
                line = f"{override.get_key_element()}={spelt(element)}"
            choices.append(Choice(key, value, line, typed))
        return _checked(key, choices)


def _points(axes: Iterable[Axis]) -> Iterator[Point]:
    choices = [axis.choices for axis in axes]
    _check_count(prod(map(len, choices)))
    return product(*choices)


def _check_count(runs: float) -> None:
    if runs > MAX_RUNS:
        raise UserError(f"this sweep has more than {MAX_RUNS:,} runs, which is the limit")


def swept_values(override: Override, composer: Composer) -> list[Any]:
    """List the values of a list, a glob or a range, as Hydra's parser gives them."""
    word, sweep = override.input_line, override.value()
    if override.is_interval_sweep():
        raise UserError(
            f"{word} has no grid: list the values, use range(), or search with hydra/sweeper=optuna"
        )
    override.config_loader = composer.loader
    if not isinstance(sweep, RangeSweep):
        return list(override.sweep_iterator(Transformer.identity))
    start, stop, step = cast(tuple[float, float, float], (sweep.start, sweep.stop, sweep.step))
    if not step or not all(map(isfinite, (start, stop, step))):
        raise UserError(f"{word}: a range needs finite ends, and a step that is not 0")
    _check_count((stop - start) / step)  # before Hydra lists the values, which might never end
    values = override.sweep_iterator(Transformer.identity)
    # Rounding lets Hydra's range(0,0.4,0.1) reach its end.
    return [value for value in values if abs(cast(float, value) - stop) > 1e-9 * abs(step)]


def _checked(key: str, choices: list[Choice]) -> Axis:
    if not choices:
        raise UserError(f"{key} has no values to sweep over")
    if key.replace("/", ".").partition(".")[0] in (*WHOLE_LAUNCH, "hydra"):
        raise UserError(f"{key} holds for a whole launch, and cannot be swept")
    return Axis(key, choices)


def _unquoted(element: Any) -> Any:
    if isinstance(element, list):
        return [_unquoted(item) for item in element]
    return element.text if isinstance(element, QuotedString) else element
