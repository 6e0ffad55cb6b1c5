"""Select runs by their cells, as `--where` does."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping

from lewis_hydra.analysis.columns import find_column
from lewis_hydra.analysis.records import Runs, all_columns
from lewis_hydra.errors import UserError
from lewis_hydra.tables import as_typed, show

Test = Callable[[object], bool]

_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


def filtered(runs: Runs, where: Iterable[str]) -> Runs:
    """Keep the runs that meet each KEY=A,B, KEY!=A,B or comparison, such as KEY>0.9."""
    return _meeting(runs, list(map(_parse, where)))


def matching(runs: Runs, wanted: Mapping[str, Iterable[object]]) -> Runs:
    """Keep the runs that have a wanted value for every key, or meet one such as ">0.9"."""
    return _meeting(runs, [(key, _any_of(key, list(values))) for key, values in wanted.items()])


def _meeting(runs: Runs, tests: Iterable[tuple[str, Test]]) -> Runs:
    known = all_columns(runs)
    for key, accepts in tests if runs else ():
        column = find_column(key, known)
        runs = [run for run in runs if accepts(run.get(column))]
    return runs


def _parse(word: str) -> tuple[str, Test]:
    found = re.fullmatch(r"\s*([^<>=!]+?)\s*([<>]=?|[!=]?=)(.*)", word, re.DOTALL)
    if not found or re.fullmatch(r"[<>]\s*[-+]?[\d.]+", found[3]):  # as in `=>0.9`
        raise UserError(
            f"--where takes KEY=VALUE, or in quotes a comparison like 'test_acc>=0.9', not {word!r}"
        )
    key, sign, values = found.groups()
    if sign in _COMPARISONS:
        return key, _compared(key, sign, values)
    accepts = one_of(_split(values))  # a list is one value: `game.values=[3,4],[5,6]`
    return key, lambda value: accepts(value) == (sign != "!=")


def _any_of(key: str, values: list[object]) -> Test:
    tests = [one_of(values)]
    for value in values:
        if isinstance(value, str) and re.match(r"([<>]=?\s*[-+.\d]|!=)", value):
            tests.append(_parse(key + value)[1])
    return lambda value: any(accepts(value) for accepts in tests)


def _compared(key: str, sign: str, text: str) -> Test:
    """Make a test against a number, which a run without a value fails."""
    try:
        number = float(text)
    except ValueError:
        raise UserError(f"{key}{sign} must be followed by one number, not by {text!r}") from None

    def accepts(value: object) -> bool:
        if value is not None and not isinstance(value, int | float):
            raise UserError(f"{key} holds {as_typed(value)}, so {sign} cannot compare it: use =")
        return value is not None and bool(_COMPARISONS[sign](value, number))

    return accepts


def _split(values: str) -> list[str]:
    """Split values at the commas that are outside any list."""
    parts: list[str] = []
    for piece in values.split(","):
        if parts and parts[-1].count("[") > parts[-1].count("]"):
            parts[-1] += f",{piece}"
        else:
            parts.append(piece)
    return parts


def one_of(values: Iterable[object]) -> Test:
    """Make a test of whether a value is one of these."""
    accepted = set(map(_comparable, values))

    def accepts(value: object) -> bool:
        return any(_comparable(name) in accepted for name in _names_of(value))

    return accepts


def _names_of(value: object) -> list[object]:
    """List the ways to mean a value. A file NAME@DIGEST goes by NAME too, and true by yes and 1."""
    if isinstance(value, bool):
        return [value, show(value), int(value)]
    if isinstance(value, str):
        return [value, value.rsplit("@", 1)[0]]
    return [value]


def _comparable(value: object) -> object:
    text = as_typed(value).lower().strip()
    if text.startswith("[") and text.endswith("]"):
        return tuple(map(_comparable, _split(text[1:-1])))
    try:  # an id or a digest may look like a number
        return float(text) if len(text) < 12 or "." in text else text
    except ValueError:
        return text
