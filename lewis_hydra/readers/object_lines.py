"""Read the files of objects that have no header: EGG's lines, and word vectors."""

import io
import re
from itertools import dropwhile
from typing import NamedTuple

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Floats
from lewis_hydra.readers.cells import numbers

_OBJECT = r"\d{1,9}(?:[\s,;]+\d{1,9})*"
_EGG_LINE = re.compile(rf"{_OBJECT}(?:\s+\.\s+{_OBJECT})*")
_WORD_VECTOR = re.compile(r"\S+(?: +-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?){2,}")


class EggObjects(NamedTuple):
    objects: list[list[int]]
    from_trials: bool
    labelled: bool


class WordVectors(NamedTuple):
    features: Floats
    words: list[str] | None


def filled_lines(text: str) -> dict[int, str]:
    """Return the lines that are not empty, by their numbers."""
    lines = (line.strip(" \t\n,;") for line in io.StringIO(text, newline=None))
    return {number: line for number, line in enumerate(lines, 1) if line}


def egg_objects(lines: dict[int, str]) -> EggObjects | None:
    """Read EGG's text, or return None for another format.

    A line is an object, perhaps with `;label`, or a trial: objects and an index, between dots.
    """
    lines = {number: text for number, text in lines.items() if not text.startswith("#")}
    texts = list(lines.values())
    body = _lines_below_title(texts, _EGG_LINE)
    if not body:
        return None
    title = texts[: -len(body)]
    labelled = all(re.fullmatch(r"\d+( +\d+)+ *; *\d+", text) for text in body)
    spaced = all(" " in text and not re.search("[,;\t]", text) for text in body)
    if title and len(title[-1].split()) == len(body[0].split()):
        return None  # a word for each value is a header
    if not spaced and not labelled:
        first = _whole_numbers(body[0])
        like_pandas = len(first) > 1 and first == list(range(len(first)))
        if title or like_pandas:  # above rows with a separator, either is a header
            return None
    objects: list[list[int]] = []
    for number in list(lines)[len(title) :]:
        text = lines[number].partition(";")[0] if labelled else lines[number]
        for part in text.split(".")[:-1] or [text]:
            objects.append(_whole_numbers(part))
            if len(objects[-1]) != len(objects[0]):
                counts = f"{len(objects[-1])} values, where the first has {len(objects[0])}"
                raise UserError(f"line {number} has an object of {counts}")
    return EggObjects(objects, "." in body[0], labelled)


def word_vectors(lines: list[str]) -> WordVectors | None:
    """Read GloVe's or fastText's lines of a word and its numbers, or return None for others."""
    body = _lines_below_title(lines, _WORD_VECTOR)
    rows = [text.split() for text in body]
    if len(set(map(len, rows))) != 1 or "." not in body[0]:
        return None
    words = [row[0] for row in rows]
    if numbers(words) is not None:  # they are a feature too
        return WordVectors(np.array(rows, dtype=float), None)
    if len(set(words)) < len(words):
        return None
    return WordVectors(np.array([row[1:] for row in rows], dtype=float), words)


def _lines_below_title(lines: list[str], pattern: re.Pattern[str]) -> list[str]:
    """Return the lines from the first that fits the pattern, or none unless all of those do."""
    body = list(dropwhile(lambda text: not pattern.fullmatch(text), lines))
    return body if all(map(pattern.fullmatch, body)) else []


def _whole_numbers(text: str) -> list[int]:
    return [int(value) for value in re.findall(r"\d+", text)]
