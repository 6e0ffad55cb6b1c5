"""The places where a config can name a user's class or function."""

import re
from operator import attrgetter
from typing import Any

from lewis_hydra.config.schema import DECLARED, Config

Spec = dict[str, Any]  # {_target_: module.Name, _source_: its digest, ...its keyword arguments}

# Each of the first holds a Spec or None, and each of the second any number of them, by name.
USER_CLASS_KEYS = tuple(name for name, key in DECLARED.items() if key.names == "class")
USER_CLASS_GROUPS = tuple(name for name, key in DECLARED.items() if key.names == "classes")


def is_name(text: object) -> bool:
    """Return whether a name for a method, a probe or a number can be part of a column's name."""
    return bool(re.fullmatch(r"[A-Za-z]\w*", str(text)))


def user_classes(config: Config) -> dict[str, Spec]:
    """Return every class or function of a user's that a config names, by its dotted key."""
    specs = dict(zip(USER_CLASS_KEYS, attrgetter(*USER_CLASS_KEYS)(config), strict=True))
    for group in USER_CLASS_GROUPS:
        for name, spec in (attrgetter(group)(config) or {}).items():
            specs[f"{group}.{name}"] = spec
    return {key: spec for key, spec in specs.items() if spec is not None}
