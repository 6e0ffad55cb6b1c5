"""Hold a language as two integer arrays, its inputs and its messages."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.metrics.features import Standardizer

Codes = NDArray[np.int64]
Floats = NDArray[np.float64]
PAD = -1
ROUND = "dealt_round"  # the first label in a run's files: it numbers the rounds of all its splits


class UndefinedError(Exception):
    """A metric has no value on this language. The message says why."""


@dataclass(frozen=True)
class Language:
    """Rows of an input and a message, which every metric takes. An input may have several rows."""

    inputs: Codes  # [n, attributes], values from 0
    messages: Codes  # [n, longest message], symbols from 0, then PAD
    features: NDArray[np.floating[Any]] | None = None  # [n, features] if Sender saw these
    weights: NDArray[np.floating[Any]] | None = None  # [n] how frequent each row is
    standardizer: Standardizer | None = None  # if Sender saw the features through one
    labels: dict[str, Codes] = field(default_factory=dict)  # each [n], if the rows are dealt rounds
    round_of: Codes | None = None  # [n] if so, a number for the input that each was dealt for

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def n_attributes(self) -> int:
        return int(self.inputs.shape[1])

    @property
    def lengths(self) -> Codes:
        return np.asarray((self.messages != PAD).sum(axis=1))

    @classmethod
    def encode(cls, inputs: Iterable[Any], messages: Iterable[Any]) -> "Language":
        """Number the values and symbols, which may be anything hashable. Lengths may differ."""
        return cls(_numbered(inputs), _numbered(messages))

    def sample(self, size: int, seed: int) -> "Language":
        if len(self) <= size:
            return self
        return self.take(np.random.RandomState(seed).permutation(len(self))[:size])

    def take(self, rows: Codes) -> "Language":
        return replace(
            self,
            inputs=self.inputs[rows],
            messages=self.messages[rows],
            features=None if self.features is None else self.features[rows],
            weights=None if self.weights is None else self.weights[rows],
            labels={name: values[rows] for name, values in self.labels.items()},
            round_of=None if self.round_of is None else self.round_of[rows],
        )

    def seen_features(self) -> Floats:
        """Return the features as Sender saw them, [n, features]."""
        points = np.array(self.features, dtype=np.float64)
        return self.standardizer(points) if self.standardizer else points


def padded(symbols: Codes | list[int], lengths: Codes) -> Codes:
    """Make rows of these lengths from their symbols laid end to end, and fill them up with PAD."""
    array = np.full((len(lengths), lengths.max(initial=0)), PAD, dtype=np.int64)
    array[np.arange(array.shape[1]) < lengths[:, None]] = symbols
    return array


def occurrences(codes: Codes) -> tuple[Codes, Codes, Codes]:
    """Return the row, the column and the code of each entry that is not PAD."""
    rows, columns = np.nonzero(codes != PAD)
    return rows, columns, codes[rows, columns]


def row_numbers(array: Codes) -> Codes:
    """Number the distinct rows from 0, several times more quickly than `np.unique` does."""
    order = np.lexsort(array.T[::-1]) if array.shape[1] else np.arange(len(array))
    numbers = np.zeros(len(array), dtype=np.int64)
    numbers[order[1:]] = np.diff(array[order], axis=0).any(axis=1).cumsum()
    return numbers


def _numbered(rows: Iterable[Any]) -> Codes:
    codes: dict[Hashable, int] = {}
    numbered = [[codes.setdefault(item, len(codes)) for item in row] for row in rows]
    return padded(list(chain(*numbered)), np.fromiter(map(len, numbered), np.int64))
