"""Apply a user's metrics to a language, and score finished runs again."""

import logging
import math
from collections.abc import Mapping, Sequence

import numpy as np

from lewis_hydra.config import Config
from lewis_hydra.config.metrics import MetricsConfig
from lewis_hydra.config.parts import Spec, is_name
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.language import Language
from lewis_hydra.metrics.registry import EXTRA, expand, metric_of, scores_in
from lewis_hydra.metrics.scores import mean, score_senders, with_other_speakers
from lewis_hydra.store import RunFolder, Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.folder import RunMovedError
from lewis_hydra.store.languages import other_speakers, stored_languages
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
        if hasattr(value, "__float__") and np.shape(value) == ():
            return float(value) if math.isfinite(value) else None
    except (Exception, SystemExit) as error:
        raise UserError(f"metric {name} raised {type(error).__name__}: {error}") from error
    if value is not None:
        raise UserError(f"metric {name} must return a number or None, not {type(value).__name__}")
    return None


def try_metrics(config: Config, store: Store) -> None:
    """Apply a run's metrics to a random language, so that a mistake shows before it trains."""
    random = np.random.RandomState(0)
    game = config.game
    channel = config.channel
    rows = 50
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
    extra = result.setdefault("extra", {})
    undefined = result.setdefault("undefined", {})
    for name, spec in specs.items():
        try:
            extra[name] = measure_senders(name, spec, languages, store)
            undefined.pop(reason_key(name), None)
        except UserError as error:
            extra[name] = None
            undefined[reason_key(name)] = str(error)
            if repr((name, spec)) not in _warned:
                _warned.add(repr((name, spec)))
                log.warning("%s", error)


def rescore(
    store: Store, folder: RunFolder, more: tuple[str, ...], specs: Mapping[str, Spec]
) -> None:
    """Add built-in metrics and a user's to a finished run's result, and record their versions."""
    try:
        result = folder.final_result()
        languages = stored_languages(store, folder)
        others = other_speakers(store, folder)
    except UserError:
        if folder.path.exists():
            raise
        raise RunMovedError(folder) from None
    scores = score_senders(languages, usual=(), more=more)
    scores = with_other_speakers(scores, others, usual=(), more=more)
    own = {name: measure_senders(name, spec, languages, store) for name, spec in specs.items()}
    renewed = {*scores_in(scores), *map(reason_key, own)}

    def amended(stored: Json) -> Json:
        undefined = {k: why for k, why in stored.get("undefined", {}).items() if k not in renewed}
        provenance = stored.get("provenance", {})
        if specs:
            provenance = provenance | {"metrics": provenance.get("metrics", {}) | dict(specs)}
        changes = {"extra": stored.get("extra", {}) | own, "provenance": provenance}
        return stored | scores_in(scores) | changes | {"undefined": undefined | scores["undefined"]}

    folder.amend_result(result, amended)


def update_metrics(store: Store, asked: Mapping[RunFolder, MetricsConfig]) -> int:
    """Give a launch's finished runs the metrics that it asks for, and return how many got any."""
    rescored = 0
    for folder, metrics in asked.items():
        result = folder.result()
        if result is None:
            continue
        try:
            held = folder.metric_specs(result)
            specs = {name: spec for name, spec in metrics.extra.items() if spec != held.get(name)}
            more = tuple(name for name in expand(metrics.more) if name not in result)
            if specs or more:
                rescore(store, folder, more, specs)
                rescored += 1
        except UserError as error:
            log.warning("run %s was not scored again: %s", folder.run_id, error)
    return rescored
