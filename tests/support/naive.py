"""The metrics straight from their definitions, sharing no code with the product."""

from collections import Counter
from functools import cache
from itertools import combinations
from math import log2

from scipy.stats import spearmanr


@cache
def edit_distance(a, b):
    if not a or not b:
        return len(a) + len(b)
    return min(
        edit_distance(a[1:], b) + 1,
        edit_distance(a, b[1:]) + 1,
        edit_distance(a[1:], b[1:]) + (a[0] != b[0]),
    )


def topsim(inputs, messages):
    x = [sum(u != v for u, v in zip(a, b, strict=True)) for a, b in combinations(inputs, 2)]
    y = [edit_distance(tuple(a), tuple(b)) for a, b in combinations(messages, 2)]
    return spearmanr(x, y).statistic if len(set(x)) > 1 and len(set(y)) > 1 else None


def entropy(values):
    return -sum(n / len(values) * log2(n / len(values)) for n in Counter(values).values())


def mutual_information(x, y):
    return entropy(x) + entropy(y) - entropy(list(zip(x, y, strict=True)))


def mean_gap(inputs, columns):
    attributes = list(zip(*inputs, strict=True))
    varying = [column for column in columns if len(set(column)) > 1]
    if len(attributes) < 2 or not varying:
        return None
    gaps = []
    for column in varying:
        *_, second, first = sorted(mutual_information(column, a) for a in attributes)
        gaps.append((first - second) / entropy(column))
    return sum(gaps) / len(gaps)


def posdis(inputs, messages):
    positions = range(max(map(len, messages)))
    return mean_gap(inputs, [[m[p] if p < len(m) else None for m in messages] for p in positions])


def bosdis(inputs, messages):
    symbols = {symbol for message in messages for symbol in message}
    return mean_gap(inputs, [[list(m).count(symbol) for m in messages] for symbol in symbols])
