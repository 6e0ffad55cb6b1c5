"""The parts that a config can name: our tasks and cells, and the places for a user's class.

The tables hold paths and not classes, so that planning needs no torch.
"""

import re
from importlib import import_module
from operator import attrgetter
from typing import Any

from lewis_hydra.config.schema import Config

Spec = dict[str, Any]  # {_target_: module.Name, _source_: its digest, ...its keyword arguments}

# Where a user's class or function can stand. Pinning, checks, columns and exports all follow these.
USER_CLASS_KEYS = (  # each holds a Spec, or None
    "game.task",
    "game.view",
    "agent.sender",
    "agent.receiver",
    "agent.encoder",
    "channel.custom",
    "estimator.custom",
    "optimizer.custom",
)
USER_CLASS_GROUPS = ("methods", "probes", "metrics.extra")  # each holds any number of them, by name

# By name, where in `lewis_hydra.game` the class lies.
TASKS = {
    "reconstruction": "tasks.reconstruction.Reconstruction",
    "discrimination": "tasks.discrimination.Discrimination",
}

CELLS = {
    "gru": "agents.recurrent.Recurrence",
    "lstm": "agents.recurrent.Recurrence",
    "rnn": "agents.recurrent.Recurrence",
    "transformer": "agents.transformer.Transformer",
}
FEED_FORWARD = "ffn"  # not a cell, but a Receiver without any


def is_name(text: object) -> bool:
    """Return whether a name for a method, a probe or a number can be part of a column's name."""
    return bool(re.fullmatch(r"[A-Za-z]\w*", str(text)))


def load_part(path: str) -> Any:
    """Import the class that an entry of `TASKS` or `CELLS` stands for."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(f"lewis_hydra.game.{module}"), name)


def user_classes(config: Config) -> dict[str, Spec]:
    """Give every class or function of a user's that a config names, by its dotted key."""
    specs = dict(zip(USER_CLASS_KEYS, attrgetter(*USER_CLASS_KEYS)(config), strict=True))
    for group in USER_CLASS_GROUPS:
        for name, spec in (attrgetter(group)(config) or {}).items():
            specs[f"{group}.{name}"] = spec
    return {key: spec for key, spec in specs.items() if spec is not None}
