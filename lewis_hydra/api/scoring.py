"""Score a language that is in a file, a DataFrame or arrays."""

import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import Any

from lewis_hydra.analysis.scoring import OPTIONS, Request, labels_of, read_source
from lewis_hydra.errors import UserError
from lewis_hydra.metrics import scores
from lewis_hydra.readers.languages import read_arrays
from lewis_hydra.readers.options import as_keywords


def score(source: Any, messages: Iterable[Any] | None = None, **options: Any) -> Any:
    """Measure a language, and return what `lewis-hydra score --format json` prints.

    That is a dictionary, or with `by` a list with one for each language. `source` is a language
    file or a DataFrame. If you also pass `messages`, then `source` holds their inputs, as an array
    or a list, or is None for a corpus. `frequency` may then give a weight for each.

    The options are the command's, as keywords: `metrics="all"`, `by=["chain", "generation"]`,
    `where={"phase": "test"}`, `one_hot=[3, 4]`, `end=0` and so on.

    Arrays are read as the command reads a file, and raise `UserError` where it would stop. If a
    symbol may be padding, say `end=0` to cut the messages there, or `end="none"`. A loop that
    scores a language as it is learnt should always say one of them. Arrays keep their letter case,
    and a string is a sequence, so `["012", "013"]` is read letter by letter.
    """
    with _naming_keywords():
        if messages is not None:
            frequency = options.pop("frequency", None)
            request = Request(**options)
            return request.record(read_arrays(source, messages, frequency, request.reading))
        request = Request(**options)
        readings = read_source(source, request.reading)
    file = str(source) if isinstance(source, str | os.PathLike) else None
    records = [request.record(reading, file) for reading in readings]
    return records if labels_of(records[0]) else records[0]


def topsim(inputs: Iterable[Any], messages: Iterable[Any], **options: Any) -> float | None:
    """Return the topographic similarity of a language, or None where it is undefined.

    `inputs` has a row of attribute values for each example, and `messages` has a sequence of
    symbols for each. Values and symbols may be numbers or text, and messages may differ in length.
    The options are those of `score`, such as `input_distance`, `message_distance`, `one_hot`,
    `separator` and `end`. It stops where `score` does.
    """
    return _one("topsim", inputs, messages, options)


def posdis(inputs: Iterable[Any], messages: Iterable[Any], **options: Any) -> float | None:
    """Return the positional disentanglement of a language, or None where it is undefined.

    It takes what `topsim` takes.
    """
    return _one("posdis", inputs, messages, options)


def bosdis(inputs: Iterable[Any], messages: Iterable[Any], **options: Any) -> float | None:
    """Return the bag-of-symbols disentanglement of a language, or None where it is undefined.

    It takes what `topsim` takes.
    """
    return _one("bosdis", inputs, messages, options)


@contextmanager
def _naming_keywords() -> Iterator[None]:
    """Make errors name the keywords of Python, and not the options of the command."""
    try:
        yield
    except UserError as error:
        raise UserError(as_keywords(str(error), OPTIONS)) from None


@_naming_keywords()
def _one(name: str, inputs: Any, messages: Any, options: dict[str, Any]) -> float | None:
    request = Request(**options)
    if request.more or request.permutations or request.reading.frequency:
        raise UserError(f"{name} gives one number: for more, call score(inputs, messages, ...)")
    if all(isinstance(rows, Sized) and not len(rows) for rows in (inputs, messages)):
        return None
    language = read_arrays(inputs, messages, None, request.reading).language
    value: float | None = scores.score(language, usual=[name], **request.measuring)[name]
    return value
