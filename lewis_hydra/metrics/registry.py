"""List the built-in metrics. This imports no NumPy, so any command can ask it for names.

To add a metric, write its function in a file under metrics/, give it a row in `_TABLE`, and define
it for users in help/columns.toml.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from importlib import import_module
from itertools import product
from math import inf
from typing import Any, Literal, cast

from lewis_hydra.errors import UserError

INPUT_DISTANCES = ("hamming", "cosine", "euclidean")
MESSAGE_DISTANCES = ("edit", "normalized", "hamming")


@dataclass(frozen=True)
class Metric:
    """A built-in metric: where its function is, what it needs, and how to read its values."""

    name: str
    # `file.function` under metrics/. It takes a Language, and gives a number or a list with one
    # for each attribute, or raises UndefinedError.
    home: str
    needs: Literal["messages", "inputs", "attributes"]  # inputs: attributes or features
    range: tuple[float, float]
    source: str
    takes: tuple[str, ...] = ()  # its function's keywords, of those in `scores.MetricOptions`
    fixed: dict[str, str] = field(default_factory=dict)  # keywords that its name settles
    lower_is_better: bool = False

    @property
    def function(self) -> Callable[..., Any]:
        file, _, name = self.home.partition(".")
        module = import_module(f"lewis_hydra.metrics.{file}")
        return cast(Callable[..., Any], getattr(module, name))


_PAIRS = ("rows", "seed", "input_distance", "message_distance")
_CUTS = ("threshold",)
_ACL = "Chaabouni et al. (2020), Compositionality and Generalization in Emergent Languages"
_ANDREAS = "Andreas (2019), Measuring Compositionality in Representation Learning"
_CARMELI = (
    "Carmeli et al. (2024), "
    "Concept-Best-Matching: Evaluating Compositionality in Emergent Communication"
)
_KORBAK = "Korbak et al. (2020), Measuring non-trivial compositionality in emergent communication"
_MU = "Mu and Goodman (2021), Emergent Communication of Generalizations"
_UEDA = (
    "Ueda et al. (2023), "
    "On the Word Boundaries of Emergent Languages Based on Harris's Articulation Scheme"
)
_ZLA = "Chaabouni et al. (2019), Anti-efficient encoding"

# fmt: off
_TABLE = (
    Metric("topsim", "topsim.topsim", "inputs", (-1, 1), _ACL, _PAIRS),
    Metric("posdis", "information.posdis", "attributes", (0, 1), _ACL),
    Metric("bosdis", "information.bosdis", "attributes", (0, 1), _ACL),
    Metric("message_entropy", "information.message_entropy", "messages", (0, inf), ""),
    Metric("distinct_messages", "information.distinct_messages", "messages", (1, inf), ""),
    Metric("context_independence", "concepts.context_independence", "attributes", (0, 1), _KORBAK),
    Metric("conflict_count", "concepts.conflict_count", "attributes", (0, inf), _KORBAK,
           lower_is_better=True),
    Metric("concept_best_matching", "concepts.best_matching", "attributes", (0, 1), _CARMELI),
    Metric("tre", "concepts.tree_reconstruction_error", "attributes", (0, inf), _ANDREAS,
           lower_is_better=True),
    Metric("ami", "information.ami", "attributes", (-1, 1), _MU),
    Metric("harris_cuts", "harris.cuts", "messages", (0, inf), _UEDA, _CUTS),
    Metric("harris_segments", "harris.inventory", "messages", (0, inf), _UEDA, _CUTS),
    Metric("harris_topsim", "harris.segment_topsim", "inputs", (-1, 1), _UEDA, _CUTS + _PAIRS),
    Metric("harris_random_topsim", "harris.random_topsim", "inputs", (-1, 1), _UEDA,
           _CUTS + _PAIRS),
    Metric("mean_length", "length.mean_length", "messages", (0, inf), _ZLA),
    Metric("mean_length_weighted", "length.weighted_length", "messages", (0, inf), _ZLA),
    Metric("abbreviation_p", "length.abbreviation_p", "messages", (0, 1), _ZLA, ("seed",),
           lower_is_better=True),
)
# fmt: on

# A stored score carries its distances in its name, so that unlike scores are never pooled.
_TOPSIMS = tuple(
    replace(_TABLE[0], name=f"topsim_{a}_{b}", fixed={"input_distance": a, "message_distance": b})
    for a, b in product(INPUT_DISTANCES, MESSAGE_DISTANCES)
)
REGISTRY = {metric.name: metric for metric in (*_TABLE, *_TOPSIMS)}

EXTRA = "metric_"  # begins the column of a user's metric, or of a probe's or a task's value
HEADLINE = ("topsim", "posdis", "bosdis")  # the paper's three
USUAL = (*HEADLINE, "message_entropy", "distinct_messages")  # always computed
LENGTH = ("mean_length", "mean_length_weighted", "abbreviation_p")
_GROUPS = {
    "all": tuple(metric.name for metric in _TABLE),
    "harris": tuple(name for name in REGISTRY if name.startswith("harris_")),
    "length": LENGTH,
}


def expand(chosen: str | Iterable[str] | None, key: str = "metrics.more") -> tuple[str, ...]:
    """Turn names and groups into the metrics beyond the usual ones, in the table's order."""
    words = chosen.split(",") if isinstance(chosen, str) else [] if chosen is None else chosen
    if not isinstance(words, Iterable) or isinstance(words, dict):
        raise UserError(f"{key} takes a list of metrics' names, or all, not {chosen!r}")
    wanted: set[str] = set()
    for word in (str(word).strip().lower() for word in words):
        if word not in REGISTRY and word not in _GROUPS:
            known = get_close_matches(word, [*REGISTRY, *_GROUPS], 1)
            listed = ", ".join([*_GROUPS, *_GROUPS["all"], "topsim_INPUTS_MESSAGES"])
            hint = f"did you mean {known[0]}?" if known else f"there are {listed}"
            raise UserError(f"{key}: no metric is called {word!r}; {hint}")
        wanted.update(_GROUPS.get(word, [word]))
    return tuple(name for name in REGISTRY if name in wanted and name not in USUAL)


def metric_of(column: str) -> Metric | None:
    """Find the metric behind a column of scores. `ami_a2` is `ami` for the second attribute."""
    return REGISTRY.get(re.sub(r"_a\d+$", "", column))


def scores_in(record: dict[str, Any]) -> dict[str, Any]:
    """Return the built-in metrics' columns in a result or a row."""
    return {column: value for column, value in record.items() if metric_of(column)}
