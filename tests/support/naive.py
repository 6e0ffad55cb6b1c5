"""The metrics straight from their definitions, sharing no code with the product."""

from collections import Counter
from functools import cache
from itertools import combinations, pairwise, permutations, zip_longest
from math import dist, hypot, log2
from statistics import correlation, fmean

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


def hamming(a, b):
    return sum(u != v for u, v in zip_longest(a, b))


def cosine(a, b):
    return 1 - sum(u * v for u, v in zip(a, b, strict=True)) / (hypot(*a) * hypot(*b) or 1)


DISTANCES = {
    "hamming": hamming,
    "cosine": cosine,
    "euclidean": dist,
    "edit": edit_distance,
    "normalized": lambda a, b: edit_distance(a, b) / (fmean([len(a), len(b)]) or 1),
}


def topsim(inputs, messages, input_distance="hamming", message_distance="edit"):
    x, y = (
        [round(DISTANCES[distance](a, b), 9) for a, b in combinations(map(tuple, rows), 2)]
        for rows, distance in ((inputs, input_distance), (messages, message_distance))
    )
    return spearmanr(x, y).statistic if len(set(x)) > 1 and len(set(y)) > 1 else None


def mantel(inputs, messages, input_distance="hamming"):
    x = [DISTANCES[input_distance](a, b) for a, b in combinations(map(tuple, inputs), 2)]
    pairs = combinations(map(tuple, messages), 2)
    y = [edit_distance(a, b) / max(len(a), len(b), 1) for a, b in pairs]
    varied = len({round(each, 9) for each in x}) > 1 and len(set(y)) > 1
    return correlation(x, y) if varied else None


def entropy(values):
    return -sum(n / len(values) * log2(n / len(values)) for n in Counter(values).values())


def mutual_information(x, y):
    return entropy(x) + entropy(y) - entropy(list(zip(x, y, strict=True)))


def conditional_entropy(x, given):
    groups = [[a for a, b in zip(x, given, strict=True) if b == value] for value in set(given)]
    return sum(len(group) / len(x) * entropy(group) for group in groups)


def without_constants(inputs):
    kept = [i for i in range(len(inputs[0])) if len({meaning[i] for meaning in inputs}) > 1]
    return [tuple(meaning[i] for i in kept) for meaning in inputs]


def mean_gap(inputs, columns):
    attributes = list(zip(*without_constants(inputs), strict=True))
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


def cooccurrences(inputs, messages):
    rows = zip(inputs, messages, strict=True)
    return Counter((c, v) for meaning, said in rows for c in enumerate(meaning) for v in said)


def context_independence(inputs, messages):
    inputs = without_constants(inputs)
    if not (n := cooccurrences(inputs, messages)):
        return None

    def of(concept):
        row = {v: count for (c, v), count in n.items() if c == concept}
        columns = [sum(n[c, v] for c in concepts) for v in row if row[v] == max(row.values())]
        return max(row.values()) ** 2 / (sum(row.values()) * min(columns)) if row else 0

    concepts = {concept for meaning in inputs for concept in enumerate(meaning)}
    return fmean(map(of, concepts))


def concept_best_matching(inputs, messages):
    inputs = without_constants(inputs)
    if not (n := cooccurrences(inputs, messages)):
        return None

    @cache
    def heaviest(symbols, concepts):
        if not symbols:
            return 0
        matched = (n[c, symbols[0]] + heaviest(symbols[1:], concepts - {c}) for c in concepts)
        return max([heaviest(symbols[1:], concepts), *matched])

    weight = heaviest(tuple({v for _, v in n}), frozenset(c for c, _ in n))
    return weight / sum(max(len(said), len(inputs[0])) for said in messages)


def conflict_count(inputs, messages):
    inputs = without_constants(inputs)
    if not inputs[0] or any(len(said) != len(inputs[0]) for said in messages):
        return None

    def conflicts(position, attribute):
        values = {}
        for meaning, said in zip(inputs, messages, strict=True):
            values.setdefault(said[position], Counter())[meaning[attribute]] += 1
        return sum(counts.total() - max(counts.values()) for counts in values.values())

    orders = permutations(range(len(inputs[0])))
    return min(sum(conflicts(p, a) for p, a in enumerate(order)) for order in orders)


def adjusted_information(x, y):
    """Tries every pairing, so only for a few rows."""
    expected = fmean(mutual_information(x, other) for other in set(permutations(y)))
    room = (entropy(x) + entropy(y)) / 2 - expected
    return (mutual_information(x, y) - expected) / room if room > 1e-9 else None


def substrings(messages):
    spans = ((tuple(m), i, j) for m in messages for i, j in combinations(range(len(m) + 1), 2))
    return Counter(m[i:j] for m, i, j in spans) + Counter({(): sum(map(len, messages))})


def branching_entropy(n, s):
    return -sum(n[t] / n[s] * log2(n[t] / n[s]) for t in n if t and t[:-1] == s)


def harris_segments(messages, threshold):
    n, segmented = substrings(messages), []
    h = cache(lambda s: branching_entropy(n, s))
    for m in map(tuple, messages):
        spans = [(i, j) for i, j in combinations(range(len(m)), 2) if j - i >= 2]
        cuts = {j for i, j in spans if h(m[i:j]) - h(m[i : j - 1]) > threshold + 1e-9}
        segmented.append([m[i:j] for i, j in pairwise(sorted({0, *cuts, len(m)}))])
    return segmented


def abbreviation_p(lengths, weights):
    def weighted(order):
        return sum(length * weight for length, weight in zip(order, weights, strict=True))

    return fmean(weighted(order) <= weighted(lengths) + 1e-9 for order in permutations(lengths))


def npmi(x, y):
    """Of two lists that say for each row whether something holds."""
    both = fmean(a and b for a, b in zip(x, y, strict=True))
    return -1 if both == 0 else 0 if both == 1 else log2(both / fmean(x) / fmean(y)) / -log2(both)
