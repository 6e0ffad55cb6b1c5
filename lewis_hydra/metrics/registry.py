"""List the built-in metrics. This imports no NumPy, so any command can ask it for names.

To add a metric, write its function in a file under metrics/, give it a row in `_TABLE`, and define
it for users in help/columns.toml.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from itertools import product
from math import inf
from typing import Any, Literal

from lewis_hydra.errors import UserError
from lewis_hydra.metrics.options import DISTANCES


@dataclass(frozen=True)
class Metric:
    """A built-in metric: where its function is, what it needs, and how to read its values."""

    name: str
    # `file.function` under metrics/. It takes a Language, and returns a number or a list with one
    # for each attribute, or raises UndefinedError.
    home: str
    # What it needs. `inputs` are attributes or features, and `symbols` are attributes together with
    # messages that are not all empty.
    needs: Literal["messages", "inputs", "attributes", "symbols"]
    range: tuple[float, float]
    source: str = ""
    takes_options: bool = False  # whether its function also takes the MetricOptions
    fixed: dict[str, Any] = field(default_factory=dict)  # the options that its name settles
    lower_is_better: bool = False
    # Whether it asks only how well whole messages tell meanings apart, and nothing of their parts.
    holistic: bool = False


_SHARE = (0, 1)
_CORRELATION = (-1, 1)
_COUNT = (0, inf)
_ACL = "Chaabouni et al. (2020), Compositionality and Generalization in Emergent Languages"
_ANDREAS = "Andreas (2019), Measuring Compositionality in Representation Learning"
_CARMELI = (
    "Carmeli et al. (2024), "
    "Concept-Best-Matching: Evaluating Compositionality in Emergent Communication"
)
_KORBAK = "Korbak et al. (2020), Measuring non-trivial compositionality in emergent communication"
_MU = "Mu and Goodman (2021), Emergent Communication of Generalizations"
_OHMER = "Ohmer et al. (COLING 2022), `XeniaOhmer/hierarchical_reference_game`"
_UEDA = (
    "Ueda et al. (2023), "
    "On the Word Boundaries of Emergent Languages Based on Harris's Articulation Scheme"
)
_ZLA = "Chaabouni et al. (2019), Anti-efficient encoding"

# fmt: off
_TABLE = (
    Metric("topsim", "topsim.topsim", "inputs", _CORRELATION, _ACL, takes_options=True),
    Metric("posdis", "information.posdis", "attributes", _SHARE, _ACL),
    Metric("bosdis", "information.bosdis", "attributes", _SHARE, _ACL),
    Metric("message_entropy", "information.message_entropy", "messages", _COUNT),
    Metric("distinct_messages", "information.distinct_messages", "messages", (1, inf)),
    Metric("context_independence", "concepts.context_independence", "symbols", _SHARE, _KORBAK),
    Metric("conflict_count", "concepts.conflict_count", "attributes", _COUNT, _KORBAK,
           lower_is_better=True),
    Metric("concept_best_matching", "concepts.best_matching", "symbols", _SHARE, _CARMELI),
    Metric("tre", "concepts.tree_reconstruction_error", "symbols", _COUNT, _ANDREAS,
           lower_is_better=True),
    Metric("ami", "information.ami", "attributes", _CORRELATION, _MU, holistic=True),
    Metric("nmi", "information.nmi", "attributes", _SHARE, _OHMER, holistic=True),
    Metric("effectiveness", "information.effectiveness", "attributes", _SHARE, _OHMER,
           holistic=True),
    Metric("consistency", "information.consistency", "attributes", _SHARE, _OHMER, holistic=True),
    Metric("mantel", "topsim.mantel", "inputs", _CORRELATION, takes_options=True),
    Metric("harris_cuts", "harris.cuts", "messages", _COUNT, _UEDA, takes_options=True),
    Metric("harris_segments", "harris.inventory", "messages", _COUNT, _UEDA, takes_options=True),
    Metric("harris_topsim", "harris.segment_topsim", "inputs", _CORRELATION, _UEDA,
           takes_options=True),
    Metric("harris_random_topsim", "harris.random_topsim", "inputs", _CORRELATION, _UEDA,
           takes_options=True),
    Metric("mean_length", "length.mean_length", "messages", _COUNT, _ZLA),
    Metric("mean_length_weighted", "length.weighted_length", "messages", _COUNT, _ZLA),
    Metric("abbreviation_p", "length.abbreviation_p", "messages", _SHARE, _ZLA, takes_options=True,
           lower_is_better=True),
)
# fmt: on

# A stored score carries its distances in its name, so that unlike scores are never pooled.
_TOPSIMS = tuple(
    replace(_TABLE[0], name=f"topsim_{a}_{b}", fixed={"input_distance": a, "message_distance": b})
    for a, b in product(*DISTANCES.values())
)
REGISTRY = {metric.name: metric for metric in (*_TABLE, *_TOPSIMS)}

EXTRA = "metric_"  # begins the column of a user's metric, or of a probe's or a task's value
HEADLINE = ("topsim", "posdis", "bosdis")  # the paper's three
USUAL = (*HEADLINE, "message_entropy", "distinct_messages")  # always computed
LENGTH = ("mean_length", "mean_length_weighted", "abbreviation_p")
HARRIS = ("harris_cuts", "harris_segments", "harris_topsim", "harris_random_topsim")
_GROUPS = {
    "all": tuple(metric.name for metric in _TABLE),
    "harris": HARRIS,
    "length": LENGTH,
}


def expand(chosen: str | Iterable[str] | None, key: str = "metrics.more") -> tuple[str, ...]:
    """Turn names and groups into the metrics beyond the usual ones, in the table's order."""
    typed = chosen.split(",") if isinstance(chosen, str) else chosen or ()
    if not isinstance(typed, Iterable) or isinstance(typed, dict):
        raise UserError(f"{key} takes a list of metrics' names, or all, not {chosen!r}")
    known = [*_GROUPS, *REGISTRY]
    wanted: set[str] = set()
    for item in typed:
        name = str(item).strip().lower()
        if name not in known:
            similar = get_close_matches(name, known)
            hint = f"did you mean {similar[0]}?" if similar else f"there are {', '.join(known)}"
            raise UserError(f"{key}: no metric is called {name!r}; {hint}")
        wanted.update(_GROUPS.get(name, [name]))
    return tuple(name for name in REGISTRY if name in wanted and name not in USUAL)


def metric_of(column: str) -> Metric | None:
    """Find the metric behind a column of scores.

    `ami_a2` is `ami` for the second attribute, and `nmi_by_shared_2` is `nmi` over the rounds whose
    label `shared` is 2. `nmi_of_receiver` is that of a dialogue's speaker `receiver`.
    """
    return REGISTRY.get(re.sub(r"((_a|_by_\w+_)\d+)?(_of_\w+)?$", "", column, count=1))


def scores_in(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the built-in metrics' columns in a result or a row."""
    return {column: value for column, value in record.items() if metric_of(column)}
