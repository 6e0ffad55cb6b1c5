"""Standardize features, for a run's agents and for the metrics of their language alike."""

from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_ROWS_AT_ONCE = 4096  # of features, which may be far larger than memory

Floats = NDArray[np.float64]


class Standardizer:
    """Scales each feature, or each channel of an image, by its moments over the training rows."""

    def __init__(self, features: NDArray[Any], train: ArrayLike) -> None:
        self._features = features  # [n, features] or [n, channels, height, width]
        self._train = np.unique(train)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The means and the deviations, shaped so that they apply to one row."""
        features = self._features
        over = (0, *range(2, features.ndim))
        pixels = features[0, 0].size
        count = len(self._train) * pixels
        parts = np.array_split(self._train, min(len(self._train), ceil(count / _ROWS_AT_ONCE)))
        total: Any = sum(features[part].sum(over, np.float64, keepdims=True) for part in parts)
        mean = total / count
        squares: Any = sum(
            np.square(features[part] - mean).sum(over, keepdims=True) for part in parts
        )
        deviation = np.sqrt(squares / count)
        # A feature that training never saw vary says nothing.
        deviation[deviation <= 1e-14 * np.abs(mean)] = np.inf
        return mean[0], deviation[0]

    def __call__(self, points: Floats) -> Floats:
        """Standardize [rows, features], in which images are flattened."""
        mean, deviation = self.moments
        shaped = points.reshape(len(points), *self._features.shape[1:])
        return ((shaped - mean) / deviation).reshape(points.shape)
