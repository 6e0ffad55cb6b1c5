"""Measure message length, and test Zipf's law that frequent inputs get short messages."""

from itertools import permutations

import numpy as np

from lewis_hydra.metrics.language import Codes, Floats, Language, UndefinedError, row_numbers

_EXACT_UP_TO = 8  # inputs; 8! orders
_SHUFFLES = 999


def mean_length(language: Language) -> float:
    return float(language.lengths.mean())


def weighted_length(language: Language) -> float:
    return float(np.average(language.lengths, weights=language.weights))


def abbreviation_p(language: Language, seed: int) -> float:
    """Return the chance that shuffled lengths have a weighted mean as short as the real one."""
    lengths, weights = _frequencies(language)
    if np.ptp(weights) <= 1e-12 * weights.max():
        raise UndefinedError("all inputs are equally frequent")
    if not np.ptp(lengths):
        raise UndefinedError("all messages are equally long")
    observed = lengths @ weights * (1 + 1e-12)
    lengths, weights = np.sort(lengths), np.sort(weights)  # so the rows' order does not matter
    if len(lengths) <= _EXACT_UP_TO:
        return float(np.mean(np.array(list(permutations(lengths.tolist()))) @ weights <= observed))
    random = np.random.RandomState(seed)
    as_short = sum(random.permutation(lengths) @ weights <= observed for _ in range(_SHUFFLES))
    return float(1 + as_short) / (1 + _SHUFFLES)


def _frequencies(language: Language) -> tuple[Codes, Floats]:
    """Return each input's length and frequency. Without weights, its repeated rows count."""
    if language.weights is not None:
        return language.lengths, language.weights.astype(np.float64)
    if language.features is not None:
        return language.lengths, np.ones(len(language))
    kinds = row_numbers(np.hstack([language.inputs, language.messages]))
    _, first, counts = np.unique(kinds, return_index=True, return_counts=True)
    return language.lengths[first], counts.astype(np.float64)
