"""Declare what a metric may take besides the language."""

from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import TYPE_CHECKING

from lewis_hydra.errors import UserError

if TYPE_CHECKING:  # the registry imports this file, and must not import NumPy
    from lewis_hydra.metrics.language import Language

DISTANCES = {
    "input_distance": ("hamming", "cosine", "euclidean"),
    "message_distance": ("edit", "normalized", "hamming"),
}


@dataclass(frozen=True)
class MetricOptions:
    """The choices that a metric leaves open. Making them checks them."""

    input_distance: str | None = None  # None takes the language's usual one
    message_distance: str = "edit"
    threshold: float = 0.8  # of Harris segmentation, in bits
    seed: int = 0
    topsim_rows: int | None = None  # the most that topsim compares, if fewer than it can afford

    def __post_init__(self) -> None:
        for key, allowed in DISTANCES.items():
            typed = getattr(self, key)
            if typed not in (None, *allowed):
                raise UserError(f"{key} is one of {', '.join(allowed)}, not {typed!r}")
        if not isinstance(self.threshold, Real) or not 0 <= float(self.threshold) < inf:
            raise UserError(f"the threshold is a number of bits from 0 up, not {self.threshold!r}")
        if not isinstance(self.seed, Integral) or not 0 <= int(self.seed) < 2**32:
            raise UserError(f"the seed is a whole number from 0 up, not {self.seed!r}")

    def between(self, language: "Language") -> str:
        """Return the distance by which this language's inputs are compared."""
        return self.input_distance or ("hamming" if language.features is None else "cosine")


DEFAULTS = MetricOptions()
