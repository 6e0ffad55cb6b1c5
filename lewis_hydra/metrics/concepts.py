"""Measure how symbols go with concepts.

A concept is one value of one attribute.
"""

from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import linear_sum_assignment
from scipy.sparse import eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from lewis_hydra.metrics.language import Language, UndefinedError
from lewis_hydra.metrics.sparse import counts, one_hot_columns

MAX_TRE_CONCEPTS = 5000  # their square is held in memory
_COLUMNS_AT_ONCE = 1024


def context_independence(language: Language) -> float:
    """Average p(symbol | concept) p(concept | symbol) over concepts and their commonest symbols.

    Of equally common symbols the best counts, so that their numbering does not matter.
    """
    together = _cooccurrences(language).tocoo()
    concept, symbol = together.coords
    n = together.data
    commonest = n == together.max(axis=1).toarray()[concept]
    shares = n / together.sum(axis=1)[concept] * n / together.sum(axis=0)[symbol]
    best = np.zeros(together.shape[0])
    np.maximum.at(best, concept[commonest], shares[commonest])
    return float(best.mean())


def best_matching(language: Language) -> float:
    """Match concepts and symbols one to one, and return the share that the best match explains."""
    weights = _cooccurrences(language)
    # The solver matches every concept: each gets a spare symbol, and every edge is raised by 1.
    weights.data += 1
    edges = hstack([weights, eye_array(weights.shape[0])], format="csr")
    matched = (edges[min_weight_full_bipartite_matching(edges, maximize=True)] - 1).sum()
    return float(matched / np.maximum(language.lengths, language.n_attributes).sum())


def conflict_count(language: Language) -> int:
    """Count the symbols that break the best assignment of positions to attributes."""
    if (language.lengths != language.n_attributes).any():
        raise UndefinedError("not every message has as many symbols as there are attributes")
    values = one_hot_columns(language.inputs)
    said = one_hot_columns(language.messages[:, : len(values)])
    agreeing = [[(symbols.T @ value).max(axis=1).sum() for value in values] for symbols in said]
    conflicts = len(language) - np.array(agreeing)  # [positions, attributes]
    return int(conflicts[linear_sum_assignment(conflicts)].sum())


def tree_reconstruction_error(language: Language) -> float:
    """Return how far one-hot messages are from the best sums of a vector for each concept.

    This is the TRE of Andreas (2019) with sums and mean squared distance, whose optimum is exact.
    """
    concepts = hstack(one_hot_columns(language.inputs))
    said = hstack(one_hot_columns(language.messages))
    if concepts.shape[1] > MAX_TRE_CONCEPTS:
        raise UndefinedError(f"the attributes have more than {MAX_TRE_CONCEPTS:,} values in all")
    gram = (concepts.T @ concepts).toarray()
    together = (concepts.T @ said).tocsc()
    # Each attribute's columns sum to the same ones, so a trace of ridge picks among equal fits.
    lower = cholesky(gram + 1e-11 * gram.max() * np.eye(len(gram)), lower=True)
    fitted = 0
    for start in range(0, said.shape[1], _COLUMNS_AT_ONCE):
        block = together[:, start : start + _COLUMNS_AT_ONCE].toarray()
        fitted += (solve_triangular(lower, block, lower=True) ** 2).sum()
    return abs(round(float(said.sum() - fitted) / len(language), 8))


def _cooccurrences(language: Language) -> Any:
    """Count how often each symbol is said of inputs with each concept: [concepts, symbols]."""
    return (hstack(one_hot_columns(language.inputs)).T @ counts(language.messages)).tocsr()
