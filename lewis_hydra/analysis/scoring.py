"""Score a language as `score` does, on the command line and in Python alike."""

import os
from dataclasses import fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from lewis_hydra.errors import UserError
from lewis_hydra.metrics import scores
from lewis_hydra.metrics.features import Standardizer
from lewis_hydra.metrics.options import MetricOptions
from lewis_hydra.metrics.registry import HARRIS, expand
from lewis_hydra.readers.languages import Reading, in_a_runs_folder, read_languages
from lewis_hydra.readers.options import RUN_OF_FRAME, ReadOptions
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.languages import SomeRows, stored_languages
from lewis_hydra.store.objects import load_arrays

_READING = [key.name for key in fields(ReadOptions)]
_MEASURING = ("input_distance", "message_distance", "threshold", "seed")
OPTIONS = dict.fromkeys(["metrics", "permutations", *_READING, *_MEASURING])


class Request:
    """The options of `score`: how to read a language, and what to measure.

    They are checked here, before any file is read. One that is None counts as not given.
    """

    def __init__(self, metrics: Any = None, permutations: Any = None, **typed: Any) -> None:
        for key in typed.keys() - OPTIONS:
            raise UserError(f"there is no option {key}, only {', '.join(OPTIONS)}")
        self.more = expand(metrics, "--metrics")
        self.measuring = {key: typed[key] for key in _MEASURING if typed.get(key) is not None}
        self.options = MetricOptions(**self.measuring)
        if "threshold" in self.measuring and set(HARRIS).isdisjoint(self.more):
            raise UserError("--threshold is for Harris segmentation: add `--metrics harris`")
        self.permutations: int = permutations or 0
        if not isinstance(self.permutations, Integral) or self.permutations < 0:
            raise UserError(f"permutations is a whole number from 0 up, not {permutations!r}")
        self.reading = ReadOptions.of(**{key: typed.get(key) for key in _READING})

    def record(self, reading: Reading, file: str | None = None) -> dict[str, Any]:
        """Score one language, and return the scores with an account of how it was read."""
        language = reading.language
        record = {"rows": len(language), **scores.score(language, more=self.more, **self.measuring)}
        record["distances"] = {
            "inputs": self.options.between(language),
            "messages": self.options.message_distance,
        }
        if self.permutations:
            record["chance"] = scores.chance(
                language, self.permutations, more=self.more, **self.measuring
            )
        record["read_as"] = reading.account
        taken = {"file", *record}
        group = {f"by_{key}" if key in taken else key: v for key, v in reading.group.items()}
        return {"file": file} | group | record


def labels_of(record: dict[str, Any]) -> list[str]:
    """Return the keys that tell a record from the other languages of its file."""
    keys = list(record)
    return keys[1 : keys.index("rows")]


def read_source(source: Any, options: ReadOptions) -> list[Reading]:
    """Read the languages of a file or a DataFrame. One that a run made gets the run's features."""
    readings = read_languages(source, options)
    if readings[0].objects is None or options.attributes or options.features:
        return readings
    folder = _run_of(source)
    if folder is None:
        return readings
    store = Store.existing(folder.path.parents[1])
    arrays = load_arrays(folder.config().game, store)
    if "features" not in arrays:
        return readings
    trained = stored_languages(store, folder)[0]
    return [_with_features(reading, arrays, trained.standardizer) for reading in readings]


def _run_of(source: Any) -> RunFolder | None:
    """Find the run that wrote this file, or whose `language()` this DataFrame is."""
    if not isinstance(source, str | os.PathLike):
        recorded = source.attrs.get(RUN_OF_FRAME)
        return RunFolder(Path(recorded)) if recorded and Path(recorded).is_dir() else None
    path = Path(source).resolve()
    if not in_a_runs_folder(path):
        return None
    folder = RunFolder(path.parent)
    folder.read(path.name)  # its objects are the run's only if it is as the run wrote it
    return folder


def _with_features(reading: Reading, arrays: Any, standardizer: Standardizer | None) -> Reading:
    assert reading.objects is not None
    if not np.isin(reading.objects, arrays["rows"]).all():
        raise UserError("the column `object` has numbers that are no rows of the run's data")
    features: Any = SomeRows(arrays["features"], arrays["rows"].searchsorted(reading.objects))
    language = replace(reading.language, features=features, standardizer=standardizer)
    account = reading.account | {"features": f"the run's {features.shape[1]}, as Sender saw them"}
    return replace(reading, language=language, account=account)
