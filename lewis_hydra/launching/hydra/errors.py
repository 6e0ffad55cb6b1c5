"""Reword Hydra's and OmegaConf's errors, so that they say what to type."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import yaml
from hydra.errors import HydraException
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException

from lewis_hydra.config import flatten
from lewis_hydra.errors import UserError
from lewis_hydra.launching.hydra.schema import LaunchConfig, similar_key

_REWORDED = {
    r"Sweeping over Hydra's configuration is not supported : '(.*)'": (
        "{}: Hydra's own keys hold for a whole launch, and cannot be swept"
    ),
    r"Could not find 'hydra/sweeper/optuna'": (
        "hydra/sweeper=optuna needs an extra: pip install 'hydra-optuna-sweeper<1.4'"
    ),
    r"Multiple values for (\S+)\.": "{0} is a group already: write {0}=OPTION, without the +",
}


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn an error of Hydra, OmegaConf or YAML into a `UserError`."""
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise UserError(_explain(error)) from None


def _explain(error: BaseException) -> str:
    text = str(error)
    for pattern, wording in _REWORDED.items():
        if found := re.search(pattern, text):
            return wording.format(*found.groups())
    cause = error if isinstance(error, OmegaConfBaseException) else error.__cause__
    if isinstance(cause, OmegaConfBaseException) and cause.full_key:
        if isinstance(cause, ConfigAttributeError | ConfigKeyError):
            typed = re.search(r"Could not override '(.*)'", text)
            return _unknown(typed[1] if typed else str(cause.full_key))
        if span := re.search(r"Value '(\d+)(?:-|\.\.\.?|:)(\d+)' of type 'str'", str(cause)):
            first = int(span[1])
            last = int(span[2])
            key = cause.full_key
            return f"for {key} from {first} to {last}, type -m '{key}=range({first},{last + 1})'"
        return f"{cause.full_key}: {str(cause).splitlines()[0]}"
    text = re.split(r"Config search path:|See https://", text)[0]
    detail = f": {str(cause).splitlines()[0]}" if cause and str(cause) not in text else ""
    return " ".join(text.split()) + detail


def _unknown(key: str) -> str:
    known = flatten(asdict(LaunchConfig()))
    if key.startswith("hydra.launcher."):
        return f"unknown key {key} (which keys there are depends on hydra/launcher=...)"
    dictionaries = [*known, "metrics.extra", "sweep.repeat", "sweep.senders.where"]
    if any(key.startswith(f"{name}.") for name in dictionaries):
        return f"unknown key {key} (+{key} adds it)"
    similar = similar_key(key)
    return f"unknown key {key}" + (f" (did you mean {similar}?)" if similar else "")
