"""Group rows by their cells, and take the numbers out of a column."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from lewis_hydra.store.files import Json
from lewis_hydra.tables import by_value

Row = TypeVar("Row", bound=Json)
LARGEST = 1e60  # a test takes fourth powers, so a larger number counts as infinite


def partition(rows: Iterable[Row], *keys: str) -> dict[tuple[object, ...], list[Row]]:
    """Return the rows by their values of these keys, in the order in which those first occur."""
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(map(row.get, keys)), []).append(row)
    return groups


def group_by(rows: Iterable[Row], keys: Sequence[str]) -> list[tuple[Json, list[Row]]]:
    """Group rows by their values of these keys, and return the groups in order of those."""
    groups = partition(rows, *keys)
    return [
        (dict(zip(keys, values, strict=True)), groups[values])
        for values in sorted(groups, key=by_value)
    ]


def by_setting(rows: Iterable[Row]) -> list[list[Row]]:
    """Group the runs that differ only in their seed."""
    return list(partition(rows, "setting").values())


def count_distinct(rows: Iterable[Json], *keys: str) -> int:
    """Return how many combinations of these keys' values the rows have."""
    return len(partition(rows, *keys))


def follows(key: str, others: Sequence[str], rows: Sequence[Json]) -> bool:
    """Return whether rows that agree on the other keys always agree on this one."""
    return count_distinct(rows, key, *others) == count_distinct(rows, *others)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def having(rows: Iterable[Row], column: str) -> list[Row]:
    """Return the rows with a number in this column that statistics can take."""
    return [r for r in rows if isinstance(x := r.get(column), (int, float)) and abs(x) < LARGEST]


def numbers(rows: Iterable[Json], column: str) -> list[float]:
    return [row[column] for row in having(rows, column)]


def pairs(rows: Iterable[Json], x: str, y: str) -> tuple[list[float], list[float]]:
    """Return the values of two columns, in the rows that have both."""
    both = having(having(rows, x), y)
    return numbers(both, x), numbers(both, y)


def has_converged(row: Json) -> bool:
    """Return whether a run, or every run of a sample, converged. One that does not say did."""
    return row.get("converged") in (1, None)
