"""Measure message length, and test Zipf's law that frequent inputs get short messages."""

from itertools import permutations

import numpy as np

from lewis_hydra.metrics.language import Floats, Language, UndefinedError, row_numbers
from lewis_hydra.metrics.options import MetricOptions

_EXACT_UP_TO = 8  # inputs; 8! orders
_SHUFFLES = 999


def mean_length(language: Language) -> float:
    return float(language.lengths.mean())


def weighted_length(language: Language) -> float:
    return float(np.average(language.lengths, weights=language.weights))


def abbreviation_p(language: Language, options: MetricOptions) -> float:
    """Return the chance that shuffled lengths have a weighted mean as short as the real one."""
    lengths, weights = _frequencies(language)
    if np.ptp(weights) <= 1e-12 * weights.max():
        raise UndefinedError("all inputs are equally frequent")
    if not np.ptp(lengths):
        raise UndefinedError("all messages are equally long")
    observed = lengths @ weights * (1 + 1e-12)
    # Sorted, so that the order of the rows does not matter.
    lengths = np.sort(lengths)
    weights = np.sort(weights)
    if len(lengths) <= _EXACT_UP_TO:
        return float(np.mean(list(permutations(lengths)) @ weights <= observed))
    random = np.random.RandomState(options.seed)
    as_short = sum(random.permutation(lengths) @ weights <= observed for _ in range(_SHUFFLES))
    return float(1 + as_short) / (1 + _SHUFFLES)


def _frequencies(language: Language) -> tuple[Floats, Floats]:
    """Return each input's mean length and its frequency, to which all of its rows add."""
    weights = np.ones(len(language)) if language.weights is None else language.weights
    if language.features is None and language.n_attributes:
        inputs = row_numbers(language.inputs)
    elif language.features is None and language.weights is None:
        inputs = row_numbers(language.messages)  # in a corpus, a message stands for its input
    else:
        inputs = np.arange(len(language))
    frequencies = np.bincount(inputs, weights).astype(np.float64)
    shares = np.where(frequencies[inputs] > 0, weights, 1)  # an input of weight 0 has a length too
    lengths = np.bincount(inputs, shares * language.lengths) / np.bincount(inputs, shares)
    return lengths.round(12), frequencies
