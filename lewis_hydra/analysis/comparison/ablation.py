"""Choose the control of an ablation, and name each other setting by how it differs from that."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from lewis_hydra.analysis.columns import names_class
from lewis_hydra.analysis.comparison.runs import has_effect
from lewis_hydra.analysis.design import Design, is_keyword
from lewis_hydra.analysis.records import BUILT_IN, DEFAULT_ROW, NO_CLASSES, Runs
from lewis_hydra.store.files import Json
from lewis_hydra.tables import assignments, by_value

CONTROL = "control"


class Ablation(NamedTuple):
    """Settings that are each tested against a control.

    A setting's name has the fewest keys that tell the settings apart. Its full name, which people
    see, adds the keys that change along with those.
    """

    control: Json  # its values of the keys that tell the settings apart
    names: dict[str, str]  # by `setting`
    full_names: dict[str, str]  # by name, in the order in which they are shown


def ablation_of(runs: Runs) -> Ablation:
    """Take the setting with the fewest of a user's classes as the control.

    Among equals, it is the one nearest to all the others, and then to the defaults.
    """
    design = Design(runs)
    keys = design.axes
    along = design.confounded

    def changes(row: Json, base: Json) -> Json:
        return {key: row.get(key) for key in keys if row.get(key) != base.get(key)}

    def distance(row: Json, base: Json) -> int:
        """Count the changes. Another class is one change, whatever keywords come with it."""
        changed = changes(row, base)
        return sum(not any(is_keyword(key, other) for other in changed) for key in changed)

    def classes(row: Json) -> int:
        return sum(row.get(key) not in (None, BUILT_IN) for key in design.keys if names_class(key))

    def remoteness(row: Json) -> tuple[object, ...]:
        to_others = sum(distance(other, row) for other in design.settings)
        values = by_value([row.get(key) for key in keys])
        return classes(row), to_others, distance(row, DEFAULT_ROW), values

    def place(row: Json) -> tuple[object, ...]:
        changed = changes(row, control)
        return len(changed), list(map(keys.index, changed)), by_value(list(changed.values()))

    control = min(design.settings, key=remoteness)
    others = sorted((row for row in design.settings if row is not control), key=place)
    alone_without = others and all(classes(row) > classes(control) for row in others)
    names = {control["setting"]: CONTROL}
    full_names = {CONTROL: NO_CLASSES if alone_without else CONTROL}
    for row in others:
        changed = changes(row, control)
        also = {k: row.get(k) for k in along if row.get(k) != control.get(k) and has_effect(k, row)}
        name = _named_by(changed, keys)
        names[row["setting"]] = name
        full_names[name] = _named_by(changed | also, [*keys, *along]) if also else name
    return Ablation({key: control.get(key) for key in keys}, names, full_names)


def _named_by(changes: Json, keys: Sequence[str]) -> str:
    """Name a setting by its changes. A key loses its group, unless another ends alike."""
    endings = Counter(key.rpartition(".")[2] for key in keys)
    named = {}
    for key, value in changes.items():
        ending = key.rpartition(".")[2]
        named[ending if endings[ending] == 1 and ending != "name" else key] = value
    return assignments(named)
