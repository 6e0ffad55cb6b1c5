"""Compute topographic similarity, which correlates distances of inputs and of messages.

It is Spearman's correlation over all pairs of rows, with ties averaged. Where both distances are
whole numbers, pairs are counted into a small joint table, block by block, which is exact and takes
little memory. Other distances must all be held and ranked, so fewer rows are compared.
"""

import numpy as np
from rapidfuzz.distance import Hamming, Levenshtein
from rapidfuzz.process import cdist

from lewis_hydra.metrics.language import PAD, Codes, Floats, Language, UndefinedError

EXACT_UP_TO = 20_000
RANKED_UP_TO = 3000
_SHORT_MESSAGE = 16
_BLOCK = 128


def topsim(
    language: Language,
    rows: int | None = None,
    seed: int = 0,
    input_distance: str | None = None,
    message_distance: str = "edit",
) -> float:
    """Return a language's topsim, on a seeded sample of its rows if it has too many."""
    if len(language) < 3:
        raise UndefinedError("fewer than three inputs")
    between = input_distance or usual_distance(language)
    if between == "hamming" and not language.inputs.shape[1]:
        raise UndefinedError("hamming distance needs attributes, and the inputs are features")
    if between != "hamming" and language.features is None:
        raise UndefinedError(f"{between} distance needs features, and the inputs are categories")
    sample = language.sample(rows_compared(language, rows, between, message_distance), seed)
    if _countable(between, message_distance):
        table = _count_pairs(sample, message_distance)
        by_input, by_message = table.sum(axis=1), table.sum(axis=0)
        x, y = _ranks(by_input, "inputs"), _ranks(by_message, "messages")
        return _correlation(x @ table @ y, by_input @ x**2, by_message @ y**2)
    pairs = ~np.tri(len(sample), dtype=bool)
    x = _ranked(_input_distances(sample, between)[pairs], "inputs")
    y = _ranked(_message_distances(sample, message_distance)[pairs], "messages")
    return _correlation(x @ y, x @ x, y @ y)


def usual_distance(language: Language) -> str:
    return "hamming" if language.features is None else "cosine"


def rows_compared(
    language: Language,
    rows: int | None = None,
    input_distance: str | None = None,
    message_distance: str = "edit",
) -> int:
    """Return how many rows topsim can afford to compare. Long messages cost more for each pair."""
    limit = EXACT_UP_TO * _SHORT_MESSAGE // int(language.lengths.max(initial=_SHORT_MESSAGE))
    if not _countable(input_distance or usual_distance(language), message_distance):
        limit = min(limit, RANKED_UP_TO)
    return min(len(language), limit, rows or limit)


def _countable(input_distance: str, message_distance: str) -> bool:
    return input_distance == "hamming" and message_distance != "normalized"


def _count_pairs(language: Language, distance: str) -> Codes:
    """Count the unordered pairs of rows by [attributes that differ, distance of the messages]."""
    (n, attributes), distances = language.inputs.shape, language.messages.shape[1] + 1
    words = _words(language)
    columns = np.ascontiguousarray(language.inputs.T, dtype=np.int32)
    table = np.zeros((attributes + 1) * distances, dtype=np.int64)
    narrow = np.min_scalar_type(len(table)).type  # memory traffic is the cost
    for start in range(0, n, _BLOCK):
        block = slice(start, start + _BLOCK)
        cells = _edits(words[block], words[start:], distance, narrow)
        for column in columns:
            cells += (column[block, None] != column[start:]) * narrow(distances)
        table += np.bincount(cells.ravel(), minlength=len(table))
        # Within the block, each row has met itself, and each pair has met twice.
        table -= np.bincount(cells[np.tril_indices(len(cells))], minlength=len(table))
    return table.reshape(attributes + 1, distances)


def _words(language: Language) -> list[str]:
    """Write the messages as strings of small code points, on which RapidFuzz is quickest."""
    symbols, codes = np.unique(language.messages, return_inverse=True)
    pad = "\0" if len(symbols) and symbols[0] == PAD else ""
    return ["".join(map(chr, row)).rstrip(pad) for row in codes.reshape(len(language), -1).tolist()]


def _edits(some: list[str], others: list[str], distance: str, dtype: type) -> Codes:
    scorer = Hamming.distance if distance == "hamming" else Levenshtein.distance
    return np.asarray(cdist(some, others, scorer=scorer, dtype=dtype))


def _message_distances(language: Language, distance: str) -> Codes | Floats:
    words, lengths = _words(language), language.lengths
    edits = _edits(words, words, distance, np.int32)
    if distance != "normalized":
        return edits
    return np.asarray(2 * edits / np.maximum(lengths[:, None] + lengths, 1))


def _input_distances(language: Language, distance: str) -> Floats:
    """Return [n, n] numbers that rank as the distances do, which is all that matters here."""
    if distance == "hamming":
        return np.asarray(sum(column[:, None] != column for column in language.inputs.T))
    points = np.array(language.features, dtype=np.float64)
    if distance == "cosine":
        points = _divided(points, np.abs(points).max(axis=1, keepdims=True))  # squares may overflow
        points = _divided(points, np.linalg.norm(points, axis=1, keepdims=True))
        apart = -(points @ points.T)
    else:
        points -= points.mean(axis=0)
        points = _divided(points, np.abs(points).max() * np.sqrt(points.shape[1]))
        squares = (points**2).sum(axis=1)
        apart = squares[:, None] + squares - 2 * (points @ points.T)
    return np.asarray(apart.round(12))  # or rounding errors would break ties


def _divided(points: Floats, size: Floats) -> Floats:
    return points / np.where(size > 0, size, 1)


def _ranked(distances: Codes | Floats, what: str) -> Floats:
    _, which, counts = np.unique(distances, return_inverse=True, return_counts=True)
    return _ranks(counts, what)[which]


def _ranks(counts: Codes, what: str) -> Floats:
    """Return each distance's mean rank, centred on 0, from how many pairs have it."""
    if np.count_nonzero(counts) < 2:
        raise UndefinedError(f"all pairs of {what} are equally far apart")
    ranks = np.cumsum(counts) - counts / 2 - counts.sum() / 2
    return np.asarray(ranks)


def _correlation(xy: Floats, xx: Floats, yy: Floats) -> float:
    return float(np.clip(xy / np.sqrt(xx * yy), -1, 1))
