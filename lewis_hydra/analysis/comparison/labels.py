"""Hold the words that a user gives, with `--label`, to a comparison's keys, metrics and values."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from lewis_hydra.analysis.columns import column_name
from lewis_hydra.analysis.comparison.conditions import Comparison
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.tables import as_typed


class Labels(NamedTuple):
    """A user's words, for figures and LaTeX tables."""

    names: dict[str, str]  # for keys, metrics and `step`, as the comparison names them
    values: dict[tuple[str, str], str]  # by key, and value as it is typed

    def of(self, name: str) -> str:
        return self.names.get(name, name)

    def of_value(self, comparison: Comparison, key: str, value: object) -> str:
        return self.values.get((key, as_typed(value)), comparison.name_of(key, value))


NO_LABELS = Labels({}, {})


def parse_labels(comparison: Comparison, typed: Iterable[str]) -> Labels:
    """Parse each `--label NAME=TEXT`. A setting's name may itself hold an equals sign."""
    columns = comparison.keys | comparison.measured | {"step": "step"}
    labels = Labels({}, {})
    for word in typed:
        known = False
        for equals in re.finditer("=", word):
            name = word[: equals.start()]
            text = word[equals.end() :]
            names = [
                n for n, column in columns.items() if column in (column_name(name), EXTRA + name)
            ]
            values = [
                (key, as_typed(level))
                for key in comparison.keys
                for level in comparison.level_called(key, name)
            ]
            labels.names.update(dict.fromkeys(names, text))
            labels.values.update(dict.fromkeys(values, text))
            known = known or bool(names or values)
        if not known:
            raise UserError(
                f"--label takes NAME=TEXT, where NAME is {', '.join(columns)} or a value of a key, "
                f"not {word!r}"
            )
    return labels
