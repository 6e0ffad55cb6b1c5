"""Compute the metrics that rest on entropy, in bits: posdis, bosdis, AMI, NMI and their kin."""

from typing import NamedTuple

import numpy as np

from lewis_hydra.metrics.language import (
    Codes,
    Floats,
    Language,
    UndefinedError,
    occurrences,
    row_numbers,
)

_ROUNDING = 1e-7  # bits: the error of AMI's expectation at half a million rows is less


class Information(NamedTuple):
    """What parts of a message, such as its positions, say about each attribute."""

    entropy: Floats  # [variables]
    mutual: Floats  # [variables, attributes]


def posdis(language: Language) -> float:
    """Measure how far each position of the message tells of just one attribute."""
    return _mean_gap(position_information(language), "no position's symbol varies")


def bosdis(language: Language) -> float:
    """Measure how far each symbol's count in the message tells of just one attribute."""
    rows, _, symbols = occurrences(language.messages)
    cells, counts = np.unique(symbols * len(language) + rows, return_counts=True)
    symbols, rows = np.divmod(cells, len(language))
    information = _information(language, rows, symbols, counts)
    return _mean_gap(information, "no symbol's count varies")


def position_information(language: Language) -> Information:
    """Measure what each position tells of each attribute.

    Where a message has ended, its absence counts as one more symbol.
    """
    return _information(language, *occurrences(language.messages))


def message_entropy(language: Language) -> float:
    return entropy(np.bincount(row_numbers(language.messages)))


def distinct_messages(language: Language) -> int:
    return int(row_numbers(language.messages).max()) + 1


def nmi(language: Language) -> float:
    """Return the information of messages and meanings over the mean of their entropies."""
    shared, of_messages, of_meanings = _entropies(language)
    return 2 * shared / (of_messages + of_meanings)


def effectiveness(language: Language) -> float:
    """Return the share of the meanings' entropy that the messages remove."""
    shared, _, of_meanings = _entropies(language)
    return shared / of_meanings


def consistency(language: Language) -> float:
    """Return the share of the messages' entropy that the meanings remove."""
    shared, of_messages, _ = _entropies(language)
    if not of_messages:
        raise UndefinedError("all messages are the same")
    return shared / of_messages


def _entropies(language: Language) -> tuple[float, float, float]:
    """Return I(M; C), H(M) and H(C), for whole messages M and meanings C."""
    of_messages = message_entropy(language)
    of_meanings = entropy(np.bincount(row_numbers(language.inputs)))
    joint = entropy(np.bincount(row_numbers(np.hstack([language.inputs, language.messages]))))
    shared = np.clip(of_messages + of_meanings - joint, 0, min(of_messages, of_meanings))
    return float(shared), of_messages, of_meanings


def entropy(counts: Codes) -> float:
    n = counts.sum()
    return float((_xlogx(n) - _xlogx(counts).sum()) / n)


def _mean_gap(information: Information, if_constant: str) -> float:
    """Average, over variables, the gap between the two attributes that each tells most about.

    Each gap is divided by its variable's entropy. A constant variable is left out.
    """
    varying = information.entropy > 1e-10
    if not varying.any():
        raise UndefinedError(if_constant)
    if information.mutual.shape[1] < 2:
        raise UndefinedError("fewer than two attributes vary")
    ranked = np.sort(information.mutual[varying], axis=1)
    gaps = (ranked[:, -1] - ranked[:, -2]) / information.entropy[varying]
    return float(np.clip(gaps.mean(), 0, 1))


def _information(language: Language, row: Codes, variable: Codes, value: Codes) -> Information:
    """Measure what each of many sparse variables tells of each attribute.

    Entry i says that `variable[i]` has `value[i]` in `row[i]`. In its other rows a variable is
    absent, so a large vocabulary costs no more than a small one.
    """
    if not len(row):
        return Information(np.zeros(0), np.zeros((0, language.n_attributes)))
    n = len(language)
    values = value.max() + 1

    def conditional_entropy(attribute: Codes) -> Floats:
        """Compute H(variable | attribute): start with all rows absent, and move the entries out."""
        totals = np.bincount(attribute)
        size = len(totals)
        pair = variable * size + attribute[row]
        pairs, present = np.unique(pair, return_counts=True)
        cells, counts = np.unique(pair * values + value, return_counts=True)
        before = totals[pairs % size]
        left = np.bincount(pairs // size, _xlogx(before) - _xlogx(before - present))
        arrived = np.bincount(cells // values // size, _xlogx(counts))
        return (left - arrived) / n

    alone = conditional_entropy(np.zeros(n, dtype=np.int64))
    mutual = [alone - conditional_entropy(column) for column in language.inputs.T]
    return Information(alone.clip(0), np.transpose(mutual).clip(0))


def _xlogx(counts: Codes) -> Floats:
    return np.asarray(counts * np.log2(np.maximum(counts, 1)))


def ami(language: Language) -> list[float | None]:
    """Return the messages' adjusted mutual information with each attribute (Vinh et al., 2010)."""
    messages = row_numbers(language.messages)
    scores = [_adjusted(messages, column) for column in language.inputs.T]
    if all(score is None for score in scores):
        raise UndefinedError("every pairing of these messages with these inputs is as informative")
    return scores


def _adjusted(x: Codes, y: Codes) -> float | None:
    xs = np.bincount(x)
    ys = np.bincount(y)
    both = np.bincount(row_numbers(np.column_stack([x, y])))
    entropies = entropy(xs) + entropy(ys)
    expected = _expected_information(xs, ys)
    gain = entropies - entropy(both) - expected
    room = entropies / 2 - expected
    if room < _ROUNDING:
        return None
    return gain / room if abs(gain) > _ROUNDING else 0.0


def _expected_information(xs: Codes, ys: Codes) -> float:
    """Return the mean mutual information over all pairings of classes of these sizes.

    Classes of sizes a and b share a hypergeometric number k of rows. Classes of one size contribute
    alike, and there are few sizes however many classes there are.
    """
    from scipy.stats import hypergeom  # slow to import, and every run needs this module

    n = xs.sum()
    sizes, classes = np.unique(xs, return_counts=True)
    shared = np.concatenate([np.arange(1, size + 1) for size in sizes])
    terms = np.stack([np.repeat(sizes, sizes), np.repeat(classes, sizes), shared])
    total = 0.0
    for b, alike in zip(*np.unique(ys, return_counts=True), strict=True):
        a, times, k = terms[:, (shared <= b) & (shared >= terms[0] + b - n)]
        chance = np.exp(hypergeom.logpmf(k, n, b, a))
        total += alike * (times * chance) @ (k / n * np.log2(n * k / (a * b)))
    return float(total)
