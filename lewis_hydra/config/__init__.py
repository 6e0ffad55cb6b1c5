"""What a run is: its schema, its validation and its identity."""

from lewis_hydra.config.identity import flatten, label, run_id, science
from lewis_hydra.config.schema import Config, from_dict
from lewis_hydra.config.validation import UnplayableError, check_playable, validate

__all__ = [
    "Config",
    "UnplayableError",
    "check_playable",
    "flatten",
    "from_dict",
    "label",
    "run_id",
    "science",
    "validate",
]
