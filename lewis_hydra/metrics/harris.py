"""Segment messages as Harris did, by cutting where the next symbol grows harder to predict."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.metrics.language import PAD, Codes, Language, padded
from lewis_hydra.metrics.topsim import rows_compared, topsim

Cuts = NDArray[np.bool_]  # [n, longest message]: is there a cut after this symbol?


def cuts(language: Language, threshold: float) -> float:
    """Return the mean number of cuts in a message."""
    return float(boundaries(language.messages, threshold).sum() / len(language))


def inventory(language: Language, threshold: float) -> int:
    """Count the different segments."""
    segments = segmented(language.messages, boundaries(language.messages, threshold))
    return int(segments.max(initial=PAD)) + 1


def segment_topsim(language: Language, threshold: float, **pairs: Any) -> float:
    """Return topsim with each segment as one symbol."""
    return _topsim(language, boundaries(language.messages, threshold), **pairs)


def random_topsim(language: Language, threshold: float, seed: int, **pairs: Any) -> float:
    """Return the control for `segment_topsim`, with as many cuts at random places."""
    found = boundaries(language.messages, threshold)
    gaps = np.arange(found.shape[1]) < language.lengths[:, None] - 1
    lots = np.full(found.shape, np.inf)
    lots[gaps] = np.random.RandomState(seed).rand(int(gaps.sum()))
    drawn = lots.argsort(axis=1).argsort(axis=1) < found.sum(axis=1, keepdims=True)
    return _topsim(language, drawn, seed=seed, **pairs)


def boundaries(messages: Codes, threshold: float) -> Cuts:
    """Find where the entropy of the next symbol rises by more than `threshold`.

    Every substring of every message grows by one symbol at a time, while it still recurs.
    """
    grid = np.pad(messages, ((0, 0), (0, 1)), constant_values=PAD)
    text, vocabulary = grid.ravel(), int(grid.max()) + 1
    cut = np.zeros(len(text), dtype=bool)
    last = np.flatnonzero(text != PAD)  # where each occurrence of a substring ends
    kind, before = text[last], np.full(len(last), np.inf)
    while len(last):
        totals, goes_on = np.bincount(kind), text[last + 1] != PAD
        last, kind, before = last[goes_on], kind[goes_on], before[goes_on]
        longer, grown, counts = np.unique(
            kind * vocabulary + text[last + 1], return_inverse=True, return_counts=True
        )
        shares = counts / totals[longer // vocabulary]
        branching = np.bincount(longer // vocabulary, -shares * np.log2(shares))[kind]
        cut[last[branching - before > threshold + 1e-9]] = True
        recurs = counts[grown] > 1  # what occurs once has no entropy, however it goes on
        last, kind, before = last[recurs] + 1, grown[recurs], branching[recurs]
    return cut.reshape(grid.shape)[:, :-1]


def segmented(messages: Codes, cut: Cuts) -> Codes:
    """Return the messages with each segment as one symbol."""
    said = messages != PAD
    ends = said & (cut | (np.arange(1, said.shape[1] + 1) == said.sum(axis=1, keepdims=True)))
    text, stops = messages[said].tobytes(), (np.flatnonzero(ends[said]) + 1) * messages.itemsize
    codes: dict[bytes, int] = {}
    segments = [codes.setdefault(text[a:b], len(codes)) for a, b in pairwise([0, *stops.tolist()])]
    return padded(segments, ends.sum(axis=1))


def _topsim(language: Language, cut: Cuts, rows: int | None, **pairs: Any) -> float:
    """Take the segments' topsim on the same rows as plain topsim, so that the two compare."""
    rows = rows_compared(language, rows, pairs["input_distance"], pairs["message_distance"])
    return topsim(replace(language, messages=segmented(language.messages, cut)), rows, **pairs)
