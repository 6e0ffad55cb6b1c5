"""Score a language as `score` does, on the command line and in Python alike."""

import os
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics import scores
from lewis_hydra.metrics.registry import REGISTRY, expand
from lewis_hydra.metrics.topsim import usual_distance
from lewis_hydra.readers.languages import Reading, in_a_runs_folder, read_languages
from lewis_hydra.readers.options import ReadOptions
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.languages import SomeRows
from lewis_hydra.store.objects import Arrays, load_arrays

_READING = [key.name for key in fields(ReadOptions)]
_MEASURING = [key.name for key in fields(scores.MetricOptions) if key.name != "rows"]
OPTIONS = ("metrics", "permutations", *_READING, *_MEASURING)


@dataclass(frozen=True)
class Request:
    """The options of `score`: how to read a language, and what to measure."""

    reading: ReadOptions
    more: tuple[str, ...]
    measuring: dict[str, Any]
    permutations: int

    @classmethod
    def of(cls, **typed: Any) -> "Request":
        """Check all the options, before any file is read. One that is None counts as not given."""
        if unknown := [key for key in typed if key not in OPTIONS]:
            raise UserError(
                f"there is no option {unknown[0]}, only {', '.join(dict.fromkeys(OPTIONS))}"
            )
        more = expand(typed.get("metrics"), "--metrics")
        measuring = {key: typed[key] for key in _MEASURING if typed.get(key) is not None}
        scores.MetricOptions(**measuring)
        if "threshold" in measuring and not any("threshold" in REGISTRY[n].takes for n in more):
            raise UserError("--threshold is for Harris segmentation: add --metrics harris")
        if (
            not isinstance(permutations := typed.get("permutations") or 0, Integral)
            or permutations < 0
        ):
            raise UserError(f"permutations is a whole number from 0 up, not {permutations!r}")
        reading = ReadOptions.of(**{key: typed.get(key) for key in _READING})
        return cls(reading, more, measuring, int(permutations))

    def record(self, reading: Reading, file: str | None) -> dict[str, Any]:
        """Score one language, and return the scores with an account of how it was read."""
        language = reading.language
        record = {"rows": len(language), **scores.score(language, more=self.more, **self.measuring)}
        measuring = scores.MetricOptions(**self.measuring)
        record["distances"] = {
            "inputs": measuring.input_distance or usual_distance(language),
            "messages": measuring.message_distance,
        }
        if self.permutations:
            record["chance"] = scores.chance(
                language, self.permutations, more=self.more, **self.measuring
            )
        record["read_as"] = reading.account
        taken = {"file", *record}
        group = {f"by_{key}" if key in taken else key: v for key, v in reading.group.items()}
        return {"file": file} | group | record


def is_labelled(record: dict[str, Any]) -> bool:
    """Return whether a record is one of several languages, whose labels come before `rows`."""
    return list(record).index("rows") > 1


def read_source(source: Any, options: ReadOptions) -> list[Reading]:
    """Read the languages of a file or a DataFrame. One in a run's folder gets its features."""
    readings = read_languages(source, options)
    named = options.attributes or options.features
    if readings[0].objects is None or named or not isinstance(source, str | os.PathLike):
        return readings
    if not in_a_runs_folder(path := Path(source).resolve()):
        return readings
    folder = RunFolder(path.parent)
    folder.read(path.name)  # its objects are the run's only if it is as the run wrote it
    arrays = load_arrays(folder.config().game, Store.existing(path.parents[2]))
    return [_with_features(each, arrays) for each in readings] if "features" in arrays else readings


def _with_features(reading: Reading, arrays: Arrays) -> Reading:
    assert reading.objects is not None
    features: Any = SomeRows(arrays["features"], np.searchsorted(arrays["rows"], reading.objects))
    account = reading.account | {"features": f"the run's {features.shape[1]}, by object"}
    return replace(reading, language=replace(reading.language, features=features), account=account)
