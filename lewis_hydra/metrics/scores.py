"""Apply metrics to a language or to a population's languages, and compare them with chance."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from numbers import Integral, Real
from statistics import fmean
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import PAD, Language, UndefinedError
from lewis_hydra.metrics.registry import (
    INPUT_DISTANCES,
    MESSAGE_DISTANCES,
    REGISTRY,
    USUAL,
    Metric,
    scores_in,
)
from lewis_hydra.metrics.topsim import rows_compared

PERMUTED_TOPSIM_ROWS = 2000

Scores = dict[str, Any]


@dataclass(frozen=True)
class MetricOptions:
    """What a metric may take besides the language."""

    rows: int | None = None  # the most that topsim compares, if fewer than it can afford
    seed: int = 0
    input_distance: str | None = None  # cosine for features, hamming for attributes
    message_distance: str = "edit"
    threshold: float = 0.8  # of Harris segmentation, in bits

    def __post_init__(self) -> None:
        for key, allowed in (
            ("input_distance", INPUT_DISTANCES),
            ("message_distance", MESSAGE_DISTANCES),
        ):
            if getattr(self, key) not in (None, *allowed):
                raise UserError(f"{key} is one of {', '.join(allowed)}, not {getattr(self, key)!r}")
        if not isinstance(self.threshold, Real) or not 0 <= float(self.threshold) < np.inf:
            raise UserError(f"the threshold is a number of bits from 0 up, not {self.threshold!r}")
        if not isinstance(self.seed, Integral) or not 0 <= int(self.seed) < 2**32:
            raise UserError(f"the seed is a whole number from 0 up, not {self.seed!r}")


def measure(metric: Metric, language: Language, options: MetricOptions) -> Scores:
    """Return one metric's column, and any for each attribute, or raise UndefinedError."""
    if metric.needs != "messages" and not language.inputs.shape[1]:
        if language.features is None:
            raise UndefinedError("the messages come without inputs")
        if metric.needs == "attributes":
            raise UndefinedError("the inputs are features, without attributes")
    keywords = {key: getattr(options, key) for key in metric.takes} | metric.fixed
    value = metric.function(language, **keywords)
    if not isinstance(value, list):
        return {metric.name: value}
    each = {f"{metric.name}_a{i}": number for i, number in enumerate(value, 1)}
    return {metric.name: mean(value), **each}


def score(
    language: Language,
    *,
    more: Iterable[str] = (),
    usual: Iterable[str] = USUAL,
    topsim_rows: int | None = None,
    **options: Any,
) -> Scores:
    """Compute the usual metrics and `more`.

    One that is undefined is None, with its reason under `undefined`.
    """
    chosen = MetricOptions(topsim_rows, **options)
    scores: Scores = {}
    undefined = {}
    for name in dict.fromkeys([*usual, *more]):
        try:
            scores |= measure(REGISTRY[name], language, chosen)
        except UndefinedError as reason:
            scores[name], undefined[name] = None, str(reason)
    rows = rows_compared(language, topsim_rows, chosen.input_distance, chosen.message_distance)
    sampled = rows < len(language) and scores.get("topsim") is not None
    sample = {"rows": rows, "seed": chosen.seed} if sampled else None
    return scores | {"topsim_sample": sample, "undefined": undefined}


def score_senders(languages: Sequence[Language], **options: Any) -> Scores:
    """Score a population, with each metric's mean over the Senders for whom it is defined."""
    first, *others = each = [score(language, **options) for language in languages]
    if not others:
        return first
    columns = dict.fromkeys(column for scores in each for column in scores_in(scores))
    means = {column: mean([scores.get(column) for scores in each]) for column in columns}
    undefined = {name: why for name, why in first["undefined"].items() if means[name] is None}
    return first | means | {"undefined": undefined}


def mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None


def chance(
    language: Language, permutations: int, *, more: Iterable[str] = (), **options: Any
) -> dict[str, dict[str, float]]:
    """Score messages that are dealt to the inputs at random, for each metric's mean and p-value."""
    chosen, baselines = MetricOptions(**options), {}
    for name in dict.fromkeys([*USUAL, *more]):
        metric, tested = REGISTRY[name], language
        if metric.needs == "messages":
            continue  # dealing would not change it
        if "rows" in metric.takes:
            tested = language.sample(rows_compared(language, PERMUTED_TOPSIM_ROWS), chosen.seed)
        random = np.random.RandomState(chosen.seed)
        dealt = (tested.messages[random.permutation(len(tested))] for _ in range(permutations))
        try:
            observed = measure(metric, tested, chosen)[name]
            shuffled = (replace(tested, messages=messages) for messages in dealt)
            null = np.array([measure(metric, other, chosen)[name] for other in shuffled])
        except UndefinedError:
            continue
        ahead = observed - null if metric.lower_is_better else null - observed
        p = (1 + np.count_nonzero(ahead >= -1e-12)) / (1 + permutations)
        baselines[name] = {"mean": float(null.mean()), "sd": float(null.std()), "p": float(p)}
    return baselines


def agreement(languages: Sequence[Language]) -> float:
    """Measure how alike Senders speak, as the synchronization of Rita et al. (ICLR 2022).

    Two messages agree by 1 less their edit distance over the longer's length. This is the mean over
    inputs and pairs of Senders.
    """
    said = [[row[row != PAD].tolist() for row in language.messages] for language in languages]
    scorer = Levenshtein.normalized_similarity
    return fmean(
        float(cpdist(a, b, scorer=scorer).mean(dtype=float)) for a, b in combinations(said, 2)
    )


def agreement_by_distance(
    languages: Sequence[Language], links: Sequence[tuple[int, int]]
) -> dict[str, float]:
    """Return `agreement_N` of the Senders that are N apart, given which pairs play together.

    Senders that share a Receiver are 1 apart. Those with no path between them are `unlinked`.
    """
    from scipy.sparse.csgraph import shortest_path

    plays = np.zeros((len(languages), 1 + max(receiver for _, receiver in links)))
    plays[tuple(np.transpose(links))] = 1
    distances, values = shortest_path(plays @ plays.T, unweighted=True), dict[float, list[float]]()
    for a, b in combinations(range(len(languages)), 2):
        values.setdefault(distances[a, b], []).append(agreement([languages[a], languages[b]]))
    names = {distance: int(distance) if distance < np.inf else "unlinked" for distance in values}
    return {f"agreement_{names[distance]}": fmean(values[distance]) for distance in sorted(values)}
