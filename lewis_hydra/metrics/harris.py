"""Segment messages as Harris did, by cutting where the next symbol grows harder to predict."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lewis_hydra.metrics.language import PAD, Codes, Language, padded
from lewis_hydra.metrics.options import MetricOptions
from lewis_hydra.metrics.topsim import rows_compared, topsim

Cuts = NDArray[np.bool_]  # [n, longest message]: is there a cut after this symbol?


def cuts(language: Language, options: MetricOptions) -> float:
    """Return the mean number of cuts in a message."""
    return float(boundaries(language.messages, options.threshold).sum() / len(language))


def inventory(language: Language, options: MetricOptions) -> int:
    """Count the different segments."""
    cut = boundaries(language.messages, options.threshold)
    return int(segmented(language, cut).max(initial=PAD)) + 1


def segment_topsim(language: Language, options: MetricOptions) -> float:
    """Return topsim with each segment as one symbol."""
    return _topsim(language, boundaries(language.messages, options.threshold), options)


def random_topsim(language: Language, options: MetricOptions) -> float:
    """Return the control for `segment_topsim`, with as many cuts at random places."""
    found = boundaries(language.messages, options.threshold)
    gaps = np.arange(found.shape[1]) < language.lengths[:, None] - 1
    lots = np.full(found.shape, np.inf)
    lots[gaps] = np.random.RandomState(options.seed).rand(gaps.sum())
    drawn = lots.argsort().argsort() < found.sum(axis=1, keepdims=True)
    return _topsim(language, drawn, options)


def boundaries(messages: Codes, threshold: float) -> Cuts:
    """Find where the entropy of the next symbol rises by more than `threshold`.

    Every substring of every message grows by one symbol at a time, while it still recurs.
    """
    grid = np.pad(messages, ((0, 0), (0, 1)), constant_values=PAD)
    text = grid.ravel()
    vocabulary = grid.max() + 1
    cut = np.zeros(len(text), dtype=bool)
    # For each occurrence of a substring: where it ends, which it is, and its last entropy.
    last = np.flatnonzero(text != PAD)
    kind = text[last]
    before = np.full(len(last), np.inf)
    while len(last):
        totals = np.bincount(kind)
        goes_on = text[last + 1] != PAD
        last = last[goes_on]
        kind = kind[goes_on]
        longer, grown, counts = np.unique(
            kind * vocabulary + text[last + 1], return_inverse=True, return_counts=True
        )
        shares = counts / totals[longer // vocabulary]
        branching = np.bincount(longer // vocabulary, -shares * np.log2(shares))[kind]
        cut[last[branching - before[goes_on] > threshold + 1e-9]] = True
        recurs = counts[grown] > 1  # what occurs once has no entropy, however it goes on
        last = last[recurs] + 1
        kind = grown[recurs]
        before = branching[recurs]
    return cut.reshape(grid.shape)[:, :-1]


def segmented(language: Language, cut: Cuts) -> Codes:
    """Return the messages with each segment as one symbol."""
    said = language.messages != PAD
    ends = cut | (np.arange(said.shape[1]) == language.lengths[:, None] - 1)
    text = language.messages[said].tobytes()
    stops = (np.flatnonzero(ends[said]) + 1) * language.messages.itemsize
    codes: dict[bytes, int] = {}
    segments = [codes.setdefault(text[a:b], len(codes)) for a, b in pairwise([0, *stops.tolist()])]
    return padded(segments, ends.sum(axis=1))


def _topsim(language: Language, cut: Cuts, options: MetricOptions) -> float:
    """Take the segments' topsim on the same rows as plain topsim, so that the two compare."""
    options = replace(options, topsim_rows=rows_compared(language, options))
    return topsim(replace(language, messages=segmented(language, cut)), options)
