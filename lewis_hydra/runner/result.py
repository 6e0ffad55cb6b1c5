"""What is measured while a run trains, and what it leaves behind."""

import json
import math
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
from torch import nn

from lewis_hydra.config.training import CONVERGED_ABOVE
from lewis_hydra.game.dialogue import Dialogue
from lewis_hydra.metrics import registry
from lewis_hydra.metrics.language import PAD, ROUND, Language
from lewis_hydra.metrics.registry import EXTRA
from lewis_hydra.metrics.scores import (
    agreement,
    agreement_by_distance,
    score_senders,
    with_other_speakers,
)
from lewis_hydra.store import Store
from lewis_hydra.store.files import Json
from lewis_hydra.store.languages import GUESSES, SomeRows, file_name, to_csv
from lewis_hydra.store.objects import load_names
from lewis_hydra.training.evaluation import Evaluator
from lewis_hydra.training.randomness import own_random_numbers
from lewis_hydra.training.trainer import Evaluation, Trainer
from lewis_hydra.user_code.dialogues import check_leaks
from lewis_hydra.user_code.metrics import add_metrics
from lewis_hydra.user_code.sources import user_errors

TOPSIM_ROWS_IN_TRAINING = 1000
GROWTH = 1.3  # so that a short run's curves have enough points, and a long run pays little
_OF_TRAINING = ("step", "loss", "cost", "entropy", "seconds", "stage", "phase")


def history_row(
    trainer: Trainer, evaluation: Evaluation, earlier: list[Json], store: Store
) -> Json:
    """Make an evaluation's row of the history.

    It has the metrics every `metrics.every` steps, more often early on, and when a stage ends. The
    run's last row gets them from `conclude`.
    """
    config = trainer.config
    progress = trainer.progress
    previous = earlier[-1]["step"] if earlier else 0
    due = progress.ending or _are_metrics_due(progress.step, previous, config.metrics.every)
    # JSON has no NaN, which a user's game may log.
    evaluation = {
        k: v if not isinstance(v, float) or math.isfinite(v) else None
        for k, v in evaluation.items()
    }
    if not due or trainer.stop_reason or config.is_learner:
        return evaluation
    scores = _score(trainer, _languages(trainer), store, TOPSIM_ROWS_IN_TRAINING)
    return evaluation | _logged(scores)


def _are_metrics_due(step: int, previous: int, every: int) -> bool:
    """Return whether a multiple of `every`, or a power of GROWTH, lies after the previous step."""
    if not previous or step // every > previous // every:
        return True
    return int(math.log(step, GROWTH)) > int(math.log(previous, GROWTH))


def conclude(
    trainer: Trainer, history: list[Json], store: Store
) -> tuple[Json, Json, dict[str, bytes]]:
    """Measure a run that has ended.

    Give its result, the scores for the last row of its history, and its language files by name.
    """
    if spec := trainer.config.agent.dialogue:  # training may have opened a way that was shut
        with user_errors("agent.dialogue", spec):
            check_leaks(trainer.agents["dialogue"], Dialogue(trainer.config, trainer.task))
    last = history[-1]
    progress = trainer.progress
    languages = _languages(trainer)
    converged = last["train_acc"] > CONVERGED_ABOVE
    learner = trainer.config.is_learner
    # Counted within the last stage. Where chance deals, it may be too close to be confirmed.
    converged_at = progress.converged_at or progress.passed_at or progress.step_in_stage
    scores = _score(trainer, languages, store)
    of_game = {key.removeprefix(EXTRA): last[key] for key in last if key.startswith(EXTRA)}
    result = {
        "converged": converged,
        "stop_reason": trainer.stop_reason,
        "steps": progress.step,
        "steps_to_converge": converged_at if converged else None,
        "holdout_acc": None,
        "ablations": None,
        **trainer.evaluator.final_scores(),
        **{k: v for k, v in last.items() if k not in _OF_TRAINING and not k.startswith(EXTRA)},
        "learning_speed": _learning_speed(trainer, history) if learner else None,
        **scores,
        "extra": of_game | scores["extra"],
    }
    return result, _logged(scores), _files(trainer, languages, store)


def _score(
    trainer: Trainer, languages: list[Language], store: Store, topsim_rows: int | None = None
) -> Json:
    config = trainer.config
    more = (*registry.expand(config.metrics.more), *registry.LENGTH * config.channel.variable)
    scores = score_senders(languages, more=more, topsim_rows=topsim_rows)
    others = trainer.evaluator.other_speakers().items()
    spoken = {name: _language(each, each.agents.senders[0], "train") for name, each in others}
    scores = with_other_speakers(scores, spoken, more=more, topsim_rows=topsim_rows)
    if len(languages) > 1:
        scores["agreement"] = agreement(languages)
    if config.population.pairs is not None:
        scores |= agreement_by_distance(languages, config.population.links)
    # A metric is not in the id, so it must not change the run by drawing numbers.
    with (
        own_random_numbers(trainer.device, config.seed, trainer.progress.step),
        trainer.user_states.measuring(),
    ):
        add_metrics(scores, config.metrics.extra, languages, store)
    return scores


def _logged(scores: Json) -> Json:
    agreements = {key: value for key, value in scores.items() if key.startswith("agreement")}
    own = {EXTRA + name: value for name, value in scores["extra"].items()}
    return registry.scores_in(scores) | agreements | own


def _languages(trainer: Trainer) -> list[Language]:
    return [_language(trainer.evaluator, sender, "train") for sender in trainer.agents.senders]


def _language(evaluator: Evaluator, sender: nn.Module, split: str) -> Language:
    """Collect what a Sender says of a split, in the order of the items, which may repeat."""
    task = evaluator.task
    objects = task.objects
    channel = task.config.channel
    deals = task.config.game.deals
    columns = evaluator.language(sender, split)
    items, said, *values = (column.long().cpu().numpy() for column in columns)
    labels = dict(zip(deals["labels"] if deals else (), values, strict=True))
    features: Any = None
    if "features" in objects.arrays:
        features = SomeRows(objects.arrays["features"], items)
    weights = None if objects.weights is None else objects.weights[items]
    if channel.variable:
        said = np.where(said == channel.c_voc, PAD, said)
    round_of = items if task.config.messages_vary else None
    inputs = objects.attributes[items]
    return Language(inputs, said, features, weights, task.standardizer, labels, round_of)


def _files(trainer: Trainer, languages: list[Language], store: Store) -> dict[str, bytes]:
    objects = trainer.task.objects
    evaluator = trainer.evaluator
    sender = trainer.agents.senders[0]
    spoken: dict[tuple[str, int | str], Language] = {}  # by split, and by Sender or speaker
    spoken |= {("train", number): language for number, language in enumerate(languages, 1)}
    for split in (split for split in trainer.config.game.splits if len(objects.splits[split])):
        if split != "train":
            spoken[split, 1] = _language(evaluator, sender, split)
        for speaker, of_speaker in evaluator.other_speakers().items():
            spoken[split, speaker] = _language(of_speaker, sender, split)
    rows = objects.arrays.get("rows")
    names = load_names(trainer.config.game, store)
    files = {GUESSES: json.dumps(evaluator.guesses()).encode()}
    rounds = {split: len(language) for (split, _), language in spoken.items()}
    first_rounds = dict(zip(rounds, accumulate(rounds.values(), initial=0), strict=False))
    for (split, who), language in spoken.items():
        items = np.sort(objects.splits[split]).repeat(len(language) // len(objects.splits[split]))
        labels = language.labels
        if trainer.config.messages_vary:
            labels = {ROUND: first_rounds[split] + np.arange(len(language))} | labels
        files[file_name(split, who)] = to_csv(
            replace(language, labels=labels),
            None if rows is None else rows[items],
            names and names.take(items),
        )
    return files


def _learning_speed(trainer: Trainer, history: list[Json]) -> float:
    """Compute the area under the training-accuracy curve, as a share of the whole budget."""
    steps = [0, *(row["step"] for row in history)]
    accuracies = [0, *(row["train_acc"] for row in history)]
    afterwards = 1.0 if trainer.stop_reason == "reached" else accuracies[-1]
    budget = trainer.progress.began_at + trainer.stage.config.step_budget
    return float(np.trapezoid(accuracies, steps) + afterwards * (budget - steps[-1])) / budget
