"""All the metrics of a language, and what chance would give."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lewis_hydra.language.arrays import Language, UndefinedError
from lewis_hydra.language.information import bosdis, entropy, message_counts, posdis
from lewis_hydra.language.topsim import exact_limit, topsim

METRICS: dict[str, Callable[[Language], float]] = {
    "topsim": topsim,
    "posdis": posdis,
    "bosdis": bosdis,
}
PERMUTED_TOPSIM_ROWS = 2000


def measure(name: str, language: Language) -> float | None:
    rows = exact_limit(language) if name == "topsim" else len(language)
    try:
        return METRICS[name](language.sample(rows, seed=0))
    except UndefinedError:
        return None


def score(language: Language, *, topsim_rows: int | None = None, seed: int = 0) -> dict[str, Any]:
    """An undefined metric is None, with its reason under `undefined`."""
    scores: dict[str, Any] = {}
    undefined = {}
    sample = language.sample(topsim_rows or exact_limit(language), seed)
    for name, metric in METRICS.items():
        try:
            scores[name] = metric(sample if name == "topsim" else language)
        except UndefinedError as reason:
            scores[name], undefined[name] = None, str(reason)
    counts = message_counts(language)
    sampled = {"rows": len(sample), "seed": seed} if len(sample) < len(language) else None
    return scores | {
        "message_entropy": entropy(counts),
        "distinct_messages": len(counts),
        "topsim_sample": sampled,
        "undefined": undefined,
    }


def chance(language: Language, permutations: int, seed: int) -> dict[str, dict[str, float]]:
    """Each metric with messages dealt to inputs at random, and a one-sided p-value."""
    baselines = {}
    for name, metric in METRICS.items():
        rows = min(PERMUTED_TOPSIM_ROWS, exact_limit(language))
        tested = language.sample(rows, seed) if name == "topsim" else language
        try:
            observed = metric(tested)
        except UndefinedError:
            continue
        random = np.random.RandomState(seed)
        dealt = (tested.messages[random.permutation(len(tested))] for _ in range(permutations))
        null = np.array([metric(Language(tested.inputs, messages)) for messages in dealt])
        p = (1 + np.count_nonzero(null >= observed - 1e-12)) / (1 + permutations)
        baselines[name] = {"mean": float(null.mean()), "sd": float(null.std()), "p": float(p)}
    return baselines
