"""Topographic similarity as Chaabouni et al. (2020) compute it, exact in bounded memory.

Both distances take few values, so pairs are counted into a small joint table, block by block,
and Spearman's correlation with averaged ties is computed from that table.
"""

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from lewis_hydra.language.arrays import PAD, Codes, Language, UndefinedError

EXACT_UP_TO = 20_000
_SHORT_MESSAGE = 16
_BLOCK = 128


def exact_limit(language: Language) -> int:
    """The most rows that are compared in full. Long messages cost more per pair."""
    return EXACT_UP_TO * _SHORT_MESSAGE // max(_SHORT_MESSAGE, language.messages.shape[1])


def topsim(language: Language) -> float:
    if len(language) < 3:
        raise UndefinedError("fewer than three inputs")
    return _spearman(_count_pairs(language))


def _count_pairs(language: Language) -> Codes:
    """[attributes that differ, edit distance] -> number of unordered pairs"""
    (n, attributes), distances = language.inputs.shape, language.messages.shape[1] + 1
    # RapidFuzz is quickest on strings of small code points.
    symbols, codes = np.unique(language.messages, return_inverse=True)
    pad = "\0" if len(symbols) and symbols[0] == PAD else ""
    words = ["".join(map(chr, row)).rstrip(pad) for row in codes.reshape(n, -1).tolist()]
    columns = np.ascontiguousarray(language.inputs.T, dtype=np.int32)
    table = np.zeros((attributes + 1) * distances, dtype=np.int64)
    narrow = np.min_scalar_type(len(table))  # memory traffic is the cost
    for start in range(0, n, _BLOCK):
        block = slice(start, start + _BLOCK)
        cells = cdist(words[block], words[start:], scorer=Levenshtein.distance, dtype=narrow.type)
        for column in columns:
            cells += (column[block, None] != column[start:]) * narrow.type(distances)
        table += np.bincount(cells.ravel(), minlength=len(table))
        # Within the block, each row has met itself, and each pair has met twice.
        table -= np.bincount(cells[np.tril_indices(len(cells))], minlength=len(table))
    return table.reshape(attributes + 1, distances)


def _spearman(table: Codes) -> float:
    by_input, by_message = table.sum(axis=1), table.sum(axis=0)
    if np.count_nonzero(by_input) < 2:
        raise UndefinedError("all pairs of inputs are equally far apart")
    if np.count_nonzero(by_message) < 2:
        raise UndefinedError("all pairs of messages are equally far apart")
    x, y = _centred_ranks(by_input), _centred_ranks(by_message)
    return float(np.clip(x @ table @ y / np.sqrt((by_input @ x**2) * (by_message @ y**2)), -1, 1))


def _centred_ranks(counts: Codes) -> NDArray[np.float64]:
    return np.asarray(np.cumsum(counts) - counts / 2 - counts.sum() / 2)
