"""Apply a user's metrics to a language, and score finished runs again."""

import logging
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from lewis_hydra.config.parts import Spec, is_name
from lewis_hydra.config.schema import Config, MetricsConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Language
from lewis_hydra.metrics.registry import EXTRA, expand, metric_of, scores_in
from lewis_hydra.metrics.scores import mean, score_senders
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.folder import RunMovedError
from lewis_hydra.store.languages import stored_languages
from lewis_hydra.user_code import sources

log = logging.getLogger(__name__)

_warned: set[str] = set()  # a metric that fails would do so at every evaluation of every run


def check_name(name: str) -> None:
    if not is_name(name):
        raise UserError(f"a metric's name takes letters, digits and _, unlike {name!r}")


def measure(name: str, spec: Spec, language: Language, store: Store) -> float | None:
    """Apply a user's metric to one language. None means that it is undefined there."""
    featured = language.features is not None and not language.inputs.shape[1]
    inputs = np.array(language.features if featured else language.inputs)
    try:
        value = sources.load(spec, store)(inputs, language.messages.copy())
        number = hasattr(value, "__float__") and getattr(value, "shape", ()) == ()
        value = float(value) if number else value
    except (Exception, SystemExit) as error:
        raise UserError(f"metric {name} raised {type(error).__name__}: {error}") from error
    if value is not None and not number:
        raise UserError(f"metric {name} must return a number or None, not {type(value).__name__}")
    return float(value) if number and math.isfinite(value) else None


def try_metrics(config: Config, store: Store) -> None:
    """Apply a run's metrics to a random language, so that a mistake shows before it trains."""
    random, game, channel, rows = np.random.RandomState(0), config.game, config.channel, 50
    inputs = (random.rand(rows, len(game.sizes)) * game.sizes).astype(np.int64)
    features = random.rand(rows, game.n_features) if game.has_features else None
    language = Language(inputs, random.randint(channel.c_voc, size=(rows, channel.c_len)), features)
    for name, spec in config.metrics.extra.items():
        measure(name, spec, language, store)


def measure_senders(
    name: str, spec: Spec, languages: Sequence[Language], store: Store
) -> float | None:
    return mean([measure(name, spec, language, store) for language in languages])


def reason_key(name: str) -> str:
    """Return a user's metric's key under `undefined`, apart from a built-in one of its name."""
    return EXTRA + name if metric_of(name) else name


def add_metrics(
    result: Json, specs: Mapping[str, Spec], languages: Sequence[Language], store: Store
) -> None:
    """Put each metric's mean over the Senders into the result, under `extra`.

    One that fails is None, with its reason under `undefined`: it does not undo the training.
    """
    extra, undefined = result.setdefault("extra", {}), result.setdefault("undefined", {})
    for name, spec in specs.items():
        try:
            extra[name] = measure_senders(name, spec, languages, store)
            undefined.pop(reason_key(name), None)
        except UserError as error:
            extra[name], undefined[reason_key(name)] = None, str(error)
            if repr((name, spec)) not in _warned:
                _warned.add(repr((name, spec)))
                log.warning("%s", error)


def rescore(
    store: Store, folder: RunFolder, more: tuple[str, ...], specs: Mapping[str, Spec]
) -> None:
    """Add built-in metrics and a user's to a finished run's result, and record their versions."""
    try:
        result, languages = folder.final_result(), stored_languages(store, folder)
    except UserError:
        if folder.path.exists():
            raise
        raise RunMovedError(folder) from None
    scores = score_senders(languages, usual=(), more=more)
    own = {name: measure_senders(name, spec, languages, store) for name, spec in specs.items()}
    renewed = {*more, *map(reason_key, own)}

    def amended(stored: Json) -> Json:
        undefined = {k: why for k, why in stored.get("undefined", {}).items() if k not in renewed}
        provenance = stored.get("provenance", {})
        if specs:
            provenance = provenance | {"metrics": provenance.get("metrics", {}) | dict(specs)}
        changes = {"extra": stored.get("extra", {}) | own, "provenance": provenance}
        return stored | scores_in(scores) | changes | {"undefined": undefined | scores["undefined"]}

    folder.amend_result(result, amended)


def update_metrics(store: Store, asked: Mapping[RunFolder, MetricsConfig]) -> int:
    """Give a launch's finished runs the metrics that it asks for. Returns how many were scored.

    Where the source of one of these metrics was edited, the store's other runs follow too.
    """
    current = [pair for metrics in asked.values() for pair in metrics.extra.items()]
    edited = {(name, _function(spec)): spec for name, spec in current}
    rescored = 0
    for folder in store.folders().values() if edited else asked:
        if (result := folder.result()) is None:
            continue
        try:
            held, metrics = folder.metric_specs(result), asked.get(folder, MetricsConfig())
            wanted = {name: edited.get((name, _function(s)), s) for name, s in held.items()}
            specs = {n: s for n, s in (wanted | metrics.extra).items() if s != held.get(n)}
            more = tuple(name for name in expand(metrics.more) if name not in result)
            if specs or more:
                rescore(store, folder, more, specs)
                rescored += 1
        except UserError as error:
            log.warning("run %s was not scored again: %s", folder.run_id, error)
    return rescored


def _function(spec: Spec) -> str:
    """Identify a metric by what stays the same when its source, or a file of its, is edited."""
    return re.sub(r"\b[0-9a-f]{16}\b", "", repr(sorted(spec.items())))
