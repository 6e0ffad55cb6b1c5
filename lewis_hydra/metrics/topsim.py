"""Correlate the distances of inputs with those of their messages: topsim and Mantel's r.

Topsim is Spearman's correlation over all pairs of rows, with ties averaged. Where both distances
are whole numbers, pairs are counted into a small joint table, block by block, which is exact and
takes little memory. Other distances must all be held and ranked, so fewer rows are compared.

Two dealt rounds of one input are no pair. Or else the same messages would score higher for being
listed more often.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Hamming, Levenshtein
from rapidfuzz.process import cdist

from lewis_hydra.metrics.language import PAD, Codes, Floats, Language, UndefinedError
from lewis_hydra.metrics.options import DEFAULTS, MetricOptions

EXACT_UP_TO = 20_000
RANKED_UP_TO = 3000
_SHORT_MESSAGE = 16
_BLOCK = 128


def topsim(language: Language, options: MetricOptions) -> float:
    """Return a language's topsim, on a seeded sample of its rows if it has too many."""
    sample = _sample(language, options)
    inputs, messages, counts = _pairs(sample, options)
    x = _centred_ranks(inputs, counts, "inputs")
    y = _centred_ranks(messages, counts, "messages")
    return float(np.clip(counts @ (x * y) / np.sqrt((counts @ x**2) * (counts @ y**2)), -1, 1))


def mantel(language: Language, options: MetricOptions) -> float:
    """Return Pearson's r of the inputs' distance and the edit distance over the longer length."""
    sample = _sample(language, replace(options, message_distance="normalized"))
    pairs = _is_pair(sample)
    between = options.between(sample)
    inputs = _input_distances(sample, between)[pairs]
    if between == "euclidean":
        inputs = np.sqrt(inputs.clip(0))
    words = _strings(sample)
    longer = np.maximum.outer(sample.lengths, sample.lengths).clip(1)
    messages = (_edits(words, words, "edit") / longer)[pairs]
    _check_varied(inputs, "inputs")
    _check_varied(messages, "messages")
    return float(np.corrcoef(inputs, messages)[0, 1])


def _sample(language: Language, options: MetricOptions) -> Language:
    """Return the rows that are compared, or raise UndefinedError if they cannot be."""
    sample = language.sample(rows_compared(language, options), options.seed)
    if len(language if sample.round_of is None else np.unique(sample.round_of)) < 3:
        raise UndefinedError("fewer than three inputs")
    between = options.between(language)
    if between == "hamming" and not language.n_attributes:
        raise UndefinedError("hamming distance needs attributes, and the inputs are features")
    if between != "hamming" and language.features is None:
        raise UndefinedError(f"{between} distance needs features, and the inputs are categories")
    return sample


def _is_pair(language: Language) -> NDArray[np.bool_]:
    """Mark each pair of rows once, [n, n]."""
    pairs = ~np.tri(len(language), dtype=bool)
    if language.round_of is not None:
        pairs &= language.round_of[:, None] != language.round_of
    return pairs


def _pairs(language: Language, options: MetricOptions) -> tuple[Any, ...]:
    """Return the distances of inputs and of messages, and how many pairs of rows have both."""
    if _countable(language, options):
        table = _count_pairs(language, options.message_distance)
        return *table.nonzero(), table[table > 0]
    pairs = _is_pair(language)
    inputs = _input_distances(language, options.between(language))[pairs]
    messages = _message_distances(language, options.message_distance)[pairs]
    return inputs, messages, np.ones(len(inputs))


def rows_compared(language: Language, options: MetricOptions = DEFAULTS) -> int:
    """Return how many rows topsim can afford to compare. Long messages cost more for each pair."""
    limit = EXACT_UP_TO * _SHORT_MESSAGE // int(language.lengths.max(initial=_SHORT_MESSAGE))
    if not _countable(language, options):
        limit = min(limit, RANKED_UP_TO)
    return min(len(language), limit, options.topsim_rows or limit)


def _countable(language: Language, options: MetricOptions) -> bool:
    """Return whether both distances are whole numbers."""
    return options.between(language) == "hamming" and options.message_distance != "normalized"


def _count_pairs(language: Language, distance: str) -> Codes:
    """Count the unordered pairs of rows by [attributes that differ, distance of the messages]."""
    distances = language.messages.shape[1] + 1
    words = _strings(language)
    columns = np.ascontiguousarray(language.inputs.T, dtype=np.int32)
    round_of = language.round_of
    no_pair = (len(columns) + 1) * distances  # a last cell, which is dropped
    table = np.zeros(no_pair + 1, dtype=np.int64)
    narrow = np.min_scalar_type(len(table)).type  # memory traffic is the cost
    for start in range(0, len(words), _BLOCK):
        block = slice(start, start + _BLOCK)
        cells = _edits(words[block], words[start:], distance, narrow)
        for column in columns:
            cells += (column[block, None] != column[start:]) * narrow(distances)
        if round_of is not None:
            cells[round_of[block, None] == round_of[start:]] = no_pair
        table += np.bincount(cells.ravel(), minlength=len(table))
        # Within the block, each row has met itself, and each pair has met twice.
        table -= np.bincount(cells[np.tril_indices(len(cells))], minlength=len(table))
    return table[:no_pair].reshape(-1, distances)


def _strings(language: Language) -> list[str]:
    """Return the messages as strings of small code points, on which RapidFuzz is quickest."""
    letters: dict[int, str] = {}
    return [
        "".join(letters.setdefault(symbol, chr(len(letters))) for symbol in row if symbol != PAD)
        for row in language.messages.tolist()
    ]


def _edits(some: list[str], others: list[str], distance: str, dtype: type = np.int32) -> Any:
    measure = Hamming if distance == "hamming" else Levenshtein
    return cdist(some, others, scorer=measure.distance, dtype=dtype)


def _message_distances(language: Language, distance: str) -> Any:
    """Return [n, n] numbers that rank as the distances between messages do."""
    words = _strings(language)
    edits = _edits(words, words, distance)
    if distance == "normalized":
        return edits / np.add.outer(language.lengths, language.lengths).clip(1)
    return edits


def _input_distances(language: Language, distance: str) -> Any:
    """Return [n, n] distances between inputs, up to a shift and a factor. Euclid's are squared."""
    if distance == "hamming":
        return sum(column[:, None] != column for column in language.inputs.T)
    points = language.seen_features()
    if distance == "cosine":
        points = _divided(points, np.abs(points).max(axis=1, keepdims=True))  # squares may overflow
        points = _divided(points, np.linalg.norm(points, axis=1, keepdims=True))
        apart = -(points @ points.T)
    else:
        points -= points.mean(axis=0)
        points = _divided(points, np.abs(points).max() * np.sqrt(points.shape[1]))
        squares = (points**2).sum(axis=1)
        apart = squares[:, None] + squares - 2 * (points @ points.T)
    return apart.round(12)  # or rounding errors would break ties


def _divided(points: Floats, size: Floats) -> Floats:
    return points / np.where(size > 0, size, 1)


def _centred_ranks(distances: Floats, counts: Floats, what: str) -> Any:
    """Return each distance's mean rank among all pairs, centred on 0."""
    _check_varied(distances, what)
    _, which = np.unique(distances, return_inverse=True)
    ties = np.bincount(which, counts)
    return (ties.cumsum() - (ties + ties.sum()) / 2)[which]


def _check_varied(distances: Floats, what: str) -> None:
    if not np.ptp(distances):
        raise UndefinedError(f"all pairs of {what} are equally far apart")
