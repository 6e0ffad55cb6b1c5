"""Apply metrics to a language or to a population's languages, and compare them with chance."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pkgutil import resolve_name
from statistics import fmean
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from lewis_hydra.metrics.language import PAD, Language, UndefinedError, row_numbers
from lewis_hydra.metrics.options import MetricOptions
from lewis_hydra.metrics.registry import REGISTRY, USUAL, scores_in
from lewis_hydra.metrics.topsim import rows_compared

PERMUTED_TOPSIM_ROWS = 2000
MAX_LABEL_VALUES = 12  # a label that has more gets no columns of its own

Scores = dict[str, Any]


def measure(name: str, language: Language, options: MetricOptions) -> Scores:
    """Return one metric's column, and any for each attribute, or raise UndefinedError."""
    metric = REGISTRY[name]
    if metric.needs != "messages" and not language.n_attributes:
        if language.features is None:
            raise UndefinedError("the messages come without inputs")
        if metric.needs != "inputs":
            raise UndefinedError("the inputs are features, without attributes")
    if metric.needs == "symbols" and not language.lengths.any():
        raise UndefinedError("every message is empty")
    varying = np.flatnonzero((language.inputs != language.inputs[:1]).any(axis=0))
    every = [f"{name}_a{i + 1}" for i in range(language.n_attributes)]
    if metric.needs in ("attributes", "symbols"):  # a constant is no attribute
        if not len(varying):
            raise UndefinedError("no attribute varies")
        language = replace(language, inputs=language.inputs[:, varying])
    function = resolve_name(f"lewis_hydra.metrics.{metric.home}")
    options = replace(options, **metric.fixed)
    value = function(language, options) if metric.takes_options else function(language)
    if not isinstance(value, list):
        return {name: value}
    by_attribute = {every[i]: number for i, number in zip(varying, value, strict=True)}
    return {name: mean(value)} | dict.fromkeys(every) | by_attribute


def score(
    language: Language, *, more: Iterable[str] = (), usual: Iterable[str] = USUAL, **options: Any
) -> Scores:
    """Compute the usual metrics and `more`, with any of the MetricOptions.

    One that is undefined is None, with its reason under `undefined`.
    """
    chosen = MetricOptions(**options)
    scores: Scores = {}
    undefined = {}
    more = list(more)
    for name in dict.fromkeys([*usual, *more]):
        try:
            scores |= measure(name, language, chosen)
        except UndefinedError as reason:
            scores[name] = None
            undefined[name] = str(reason)
    scores |= _by_label(language, more, chosen)
    rows = rows_compared(language, chosen)
    sampled = rows < len(language) and scores.get("topsim") is not None
    sample = {"rows": rows, "seed": chosen.seed} if sampled else None
    return scores | {"topsim_sample": sample, "undefined": undefined}


def _by_label(language: Language, names: list[str], options: MetricOptions) -> Scores:
    """Apply these metrics to the rounds with each value of each label."""
    scores: Scores = {}
    for label, of_rows in language.labels.items():
        values = np.unique(of_rows)
        for value in values if names and len(values) <= MAX_LABEL_VALUES else ():
            some = replace(language, labels={}).take(np.flatnonzero(of_rows == value))
            measured = score(some, usual=names, **vars(options))
            scores |= {f"{name}_by_{label}_{value}": measured[name] for name in names}
    return scores


def score_senders(languages: Sequence[Language], **options: Any) -> Scores:
    """Score a population, with each metric's mean over the Senders for whom it is defined."""
    each = [score(language, **options) for language in languages]
    first = each[0]
    if len(each) == 1:
        return first  # a count stays a whole number
    means = {
        column: mean(scores.get(column) for scores in each) for column in scores_in(ChainMap(*each))
    }
    undefined = {name: why for name, why in first["undefined"].items() if means[name] is None}
    return first | means | {"undefined": undefined}


def with_other_speakers(scores: Scores, others: Mapping[str, Language], **options: Any) -> Scores:
    """Add the scores of a dialogue's further speakers, in columns such as `topsim_of_receiver`."""
    for speaker, language in others.items():
        own = score(language, **options)
        reasons = {f"{name}_of_{speaker}": why for name, why in own["undefined"].items()}
        scores = scores | {f"{name}_of_{speaker}": value for name, value in scores_in(own).items()}
        scores["undefined"] = scores["undefined"] | reasons
    return scores


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def chance(
    language: Language, permutations: int, *, more: Iterable[str] = (), **options: Any
) -> dict[str, dict[str, float]]:
    """Score messages that are dealt to the inputs at random, for each metric's mean and p-value."""
    chosen = MetricOptions(**options)
    rows = rows_compared(language, MetricOptions(topsim_rows=PERMUTED_TOPSIM_ROWS))
    baselines = {}
    for name in (*USUAL, *more):
        metric = REGISTRY[name]
        if metric.needs == "messages":
            continue  # dealing would not change it
        tested = language.sample(rows, chosen.seed) if metric.needs == "inputs" else language
        between = replace(chosen, **metric.fixed).between(language)
        if metric.needs != "inputs" or between == "hamming":
            tested = replace(tested, features=None)
        dealt = _dealt(tested, permutations, chosen.seed, by_row=metric.holistic)
        try:
            observed = measure(name, tested, chosen)[name]
            null = np.array([measure(name, other, chosen)[name] for other in dealt])
        except UndefinedError:
            continue
        ahead = observed - null if metric.lower_is_better else null - observed
        p = (1 + np.count_nonzero(ahead >= -1e-12)) / (1 + permutations)
        baselines[name] = {"mean": float(null.mean()), "sd": float(null.std()), "p": float(p)}
    return baselines


def _dealt(language: Language, times: int, seed: int, *, by_row: bool) -> Iterator[Language]:
    """Yield the language with its inputs shuffled.

    Unless `by_row`, the rows of one input get one new input. Otherwise any language that is
    consistent would seem to have structure.
    """
    if by_row:
        inputs = np.arange(len(language))
    elif language.features is None:
        inputs = row_numbers(language.inputs)
    else:
        inputs = np.unique(np.asarray(language.features), axis=0, return_inverse=True)[1]
    _, first, inputs = np.unique(inputs, return_index=True, return_inverse=True)
    in_order = np.sort(first)  # one row of each input
    place = np.searchsorted(in_order, first[inputs])
    random = np.random.RandomState(seed)
    for _ in range(times):
        sources = in_order[random.permutation(len(in_order)).argsort()]
        shuffled = language.take(sources[place])
        yield replace(shuffled, messages=language.messages, round_of=language.round_of)


def agreement(languages: Sequence[Language]) -> float:
    """Measure how alike Senders speak, as the synchronization of Rita et al. (ICLR 2022).

    Two messages agree by 1 less their edit distance over the longer's length. This is the mean over
    inputs and pairs of Senders.
    """
    said = [[row[row != PAD].tolist() for row in language.messages] for language in languages]
    scorer = Levenshtein.normalized_similarity
    return fmean(cpdist(*pair, scorer=scorer).mean(dtype=float) for pair in combinations(said, 2))


def agreement_by_distance(
    languages: Sequence[Language], links: Sequence[tuple[int, int]]
) -> dict[str, float]:
    """Return `agreement_N` of the Senders that are N apart, given which pairs play together.

    Senders that share a Receiver are 1 apart. Those with no path between them are `unlinked`.
    """
    from scipy.sparse.csgraph import shortest_path

    plays = np.zeros(np.max(links, axis=0) + 1)
    plays[tuple(np.transpose(links))] = 1
    distances = shortest_path(plays @ plays.T, unweighted=True)
    agreements = defaultdict(list)
    for a, b in combinations(range(len(languages)), 2):
        agreements[distances[a, b]].append(agreement([languages[a], languages[b]]))
    return {
        f"agreement_{distance:.0f}".replace("inf", "unlinked"): fmean(values)
        for distance, values in sorted(agreements.items())
    }
