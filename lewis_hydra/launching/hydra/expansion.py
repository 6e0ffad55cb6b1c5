"""Expand a command into the runs that it asks for.

Overrides and an experiment's grids become axes, whose product is the sweep. A typed key that the
experiment's grids define filters them. Any other typed key replaces the experiment's value.
"""

import logging
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from math import prod

from lewis_hydra.config import Config, flatten
from lewis_hydra.config.keys import keys_of
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.axes import Axis, check_count, grid_axes, points, typed_axes
from lewis_hydra.launching.hydra.command import key_of, parse
from lewis_hydra.launching.hydra.composition import Choice, Composer, Composition, Point, names_read
from lewis_hydra.launching.hydra.schema import WHOLE_LAUNCH, run_config
from lewis_hydra.launching.requested import RequestedRun, value_at
from lewis_hydra.launching.transmission import ParentChooser
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.tables import as_typed

log = logging.getLogger(__name__)


def expand(composer: Composer, overrides: list[str], store: Store) -> list[RequestedRun]:
    """List the runs that these overrides ask for, with those of any experiment that they name."""
    typed = typed_axes(composer, [*composer.base.sweeper_params, *overrides])
    # These axes, such as `experiment=a,b`, may bring other grids with each of their values.
    outer = [axis for axis in typed if not _is_of_a_run(axis.key)]
    experiments = []
    requests = []
    count = 0
    for point in points(outer):
        chosen = iter(point)
        axes = [Axis(axis.key, [next(chosen)]) if axis in outer else axis for axis in typed]
        experiments.append(_Experiment(composer, axes, store))
        for request in experiments[-1].requests():
            requests.append(request)
            count += len(request.seeds) or 1
            check_count(count)
    if not requests:
        raise UserError(experiments[0].why_empty())
    _warn_of_unused(typed, experiments)
    return requests


class _Experiment:
    """Requests the runs of some grids, times the repeats and the typed axes.

    A launch without an experiment is one of these too, with a single empty grid.
    """

    def __init__(self, composer: Composer, typed: list[Axis], store: Store) -> None:
        self.composer = composer
        first_point = tuple(axis.choices[0] for axis in typed)
        self.first = composer.compose(first_point)
        self.sweep = self.first.resolve(first_point)["sweep"]
        typed_keys = {axis.key for axis in typed}
        params = [p for p in self.first.sweeper_params if key_of(parse(p)) not in typed_keys]
        self.typed = typed_axes(composer, params) + typed
        self.grids = [grid_axes(composer, grid) for grid in self.sweep["settings"]] or [[]]
        self.repeat = grid_axes(composer, self.sweep["repeat"])
        self.grid_keys = {axis.key for grid in self.grids for axis in grid}
        senders = self.sweep["senders"]
        self.parents = ParentChooser(store, senders) if senders["enabled"] else None
        self.used: set[str] = set()  # the choices that some run has, each as KEY=VALUE

    def requests(self) -> Iterator[RequestedRun]:
        for grid in self.grids:
            axes = self._axes(grid)
            check_count(prod(len(axis.choices) for axis in axes))
            # One request stands for all the seeds of a setting, which makes planning quick.
            seeds = [seed for axis in axes if self._is_only_seeds(axis) for seed in axis.choices]
            for point in points(axis for axis in axes if not self._is_only_seeds(axis)):
                if seeds and self._reads_the_seed(point):
                    for seed in seeds:
                        yield from self._requests_at(point, [seed])
                else:
                    yield from self._requests_at(point, seeds)
        if self.parents:
            self.parents.warn_of_differences()

    def why_empty(self) -> str:
        if self.parents and self.parents.sought:
            return self.parents.why_none()
        in_grids = [choice for grid in self.grids for axis in grid for choice in axis.choices]
        filters = []
        offers = []
        for axis in self.typed:
            keys = self.grid_keys & {axis.key, *_keys_set(axis.choices[0], self.first)}
            if keys:
                filters.append(f"{axis.key}={_listed(axis.choices, ',')}")
            for key in sorted(keys):
                offered = (choice for choice in in_grids if choice.key == key)
                offers.append(f"{key} in {_listed(offered, ', ')}")
        return f"no setting of this experiment has {' '.join(filters)} (it has {'; '.join(offers)})"

    def _axes(self, grid: list[Axis]) -> list[Axis]:
        typed = {axis.key: axis for axis in self.typed}
        in_grid = {axis.key for axis in grid}
        return [
            *(_narrowed(axis, typed[axis.key]) if axis.key in typed else axis for axis in grid),
            *(axis for axis in self.repeat if axis.key not in in_grid and axis.key not in typed),
            *(axis for axis in self.typed if axis.key not in in_grid),
        ]

    def _is_only_seeds(self, axis: Axis) -> bool:
        if axis.key != "seed" or "seed" in self.grid_keys:
            return False
        return all(not choice.override and type(choice.value) is int for choice in axis.choices)

    def _reads_the_seed(self, point: Point) -> bool:
        return "seed" in names_read(self.composer.compose(point).interpolations(point))

    def _requests_at(self, setting: Point, seeds: list[Choice]) -> list[RequestedRun]:
        """Request a setting's runs: none if it is filtered out, and one per parent for learners."""
        point = (*setting, *seeds[:1])
        composition = self.composer.compose(point)
        typed_keys = {key for c in point if c.typed for key in _keys_set(c, composition)}
        effective = tuple(c for c in point if c.typed or c.key not in typed_keys)
        values = composition.resolve(effective)
        if self._is_filtered_out(point, composition, values):
            return []
        self._check_whole_launch(values)
        interpolations = composition.interpolations(effective)
        replaced = {c.key for c in effective if not c.override and "${" not in str(c.value)}
        request = RequestedRun(
            run_config(values),
            asked=_asked(effective, composition),
            choices=_values_chosen(point),
            referenced=names_read(interpolations),
            interpolations={
                key: text
                for key, text in interpolations.items()
                if _is_of_a_run(key) and key not in replaced
            },
            seeds=[seed.value for seed in seeds],
            values_without=partial(self._values_without, effective),
        )
        requests = self.parents.learners(request) if self.parents else [request]
        if requests:
            self.used.update(f"{choice.key}={choice.value}" for choice in (*setting, *seeds))
        return requests

    def _is_filtered_out(self, point: Point, composition: Composition, values: Json) -> bool:
        """Return whether what was typed differs from this setting in a key of the grids."""
        # If the experiment sweeps a group, filter on every key that the typed option sets.
        filters = [
            (choice.key, key)
            for choice in point
            if choice.typed
            for key in _keys_set(choice, composition)
            if key in self.grid_keys or choice.key in self.grid_keys
        ]
        if not filters:
            return False
        setting = self._values_without(point, {typed for typed, _ in filters})
        return any(value_at(setting, key) != value_at(values, key) for _, key in filters)

    def _values_without(self, point: Point, keys: Collection[str]) -> Json:
        rest = tuple(choice for choice in point if choice.key not in keys)
        return self.composer.compose(rest).resolve(rest)

    def _check_whole_launch(self, values: Json) -> None:
        shared = self.composer.launch_keys | {"sweep": self.sweep}
        for key in (*WHOLE_LAUNCH, "sweep"):
            if values[key] != shared[key]:
                raise UserError(f"{key} holds for a whole launch, but differs between these runs")


def _is_of_a_run(key: str) -> bool:
    return key.partition(".")[0] in keys_of(Config)


def _narrowed(axis: Axis, typed: Axis) -> Axis:
    """Keep the typed choices that the grid offers. They then count as the experiment's own."""
    offered = [choice.value for choice in axis.choices]
    return Axis(axis.key, [c._replace(typed=False) for c in typed.choices if c.value in offered])


def _keys_set(choice: Choice, composition: Composition) -> list[str]:
    if isinstance(choice.value, dict):
        return list(flatten({choice.key: choice.value}))
    return composition.option_keys.get(choice.key, [choice.key])


def _asked(point: Point, composition: Composition) -> dict[str, str]:
    """Map each key that a point sets to the key or option that set it. A key beats an option."""
    by_option: dict[str, str] = {}
    by_key: dict[str, str] = {}
    for choice in point:
        if isinstance(choice.value, dict) or choice.key not in composition.groups:
            by_key |= {key: key for key in _keys_set(choice, composition)}
        else:
            option = f"{choice.key}={as_typed(choice.value)}"
            by_option |= dict.fromkeys(composition.option_keys.get(choice.key, ()), option)
    return by_option | by_key


def _values_chosen(point: Point) -> Json:
    """Return a point's values by key. A second dictionary for a key is listed by its own keys."""
    values: Json = {}
    for key, value, *_ in point:
        values |= flatten({key: value}) if key in values else {key: value}
    return values


def _warn_of_unused(typed: list[Axis], experiments: list[_Experiment]) -> None:
    used = set().union(*(experiment.used for experiment in experiments))
    has_parents = any(experiment.parents for experiment in experiments)
    for key, choices in typed:
        if key.startswith("sweep.senders.") and key != "sweep.senders.enabled" and not has_parents:
            log.warning("%s has no effect: it needs experiment=transmission", key)
        unused = [choice for choice in choices if f"{key}={choice.value}" not in used]
        if unused and len(choices) > 1:
            log.warning("no run of this experiment has %s=%s", key, _listed(unused, ","))


def _listed(choices: Iterable[Choice], separator: str) -> str:
    return separator.join(dict.fromkeys(as_typed(choice.value) for choice in choices))
