"""What a run leaves behind when training ends."""

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.config.schema import CONVERGED_ABOVE
from lewis_hydra.game.ablations import ablate
from lewis_hydra.game.trainer import Trainer
from lewis_hydra.language import Language
from lewis_hydra.store.files import Json


def language_of(trainer: Trainer, inputs: Tensor) -> Language:
    return Language(inputs.cpu().numpy(), trainer.speak(inputs).cpu().numpy())


def summarise(trainer: Trainer, language: Language, history: list[Json]) -> Json:
    last, progress = history[-1], trainer.progress
    converged = last["train_acc"] > CONVERGED_ABOVE
    inputs, messages = torch.from_numpy(language.inputs), torch.from_numpy(language.messages)
    learner = trainer.config.parent is not None
    return {
        "converged": converged,
        "stop_reason": progress.stop_reason,
        "steps": progress.step,
        "steps_to_converge": progress.converged_at if converged else None,
        "train_acc": last["train_acc"],
        "test_acc": last["test_acc"],
        "holdout_acc": None if learner else _holdout_accuracy(trainer),
        "learning_speed": _learning_speed(trainer, history) if learner else None,
        "ablations": ablate(trainer.listen, inputs, messages),
    }


def _holdout_accuracy(trainer: Trainer) -> float | None:
    """The released split's inputs with one 0, scored on their other attributes."""
    if not len(trainer.split.holdout):
        return None
    inputs = torch.from_numpy(trainer.split.holdout)
    guesses = trainer.listen(trainer.speak(inputs)).cpu()
    return ((guesses == inputs) | (inputs == 0)).all(dim=1).double().mean().item()


def _learning_speed(trainer: Trainer, history: list[Json]) -> float:
    """The area under the training-accuracy curve, as a share of the whole step budget."""
    steps = [0, *(row["step"] for row in history)]
    accuracies = [0, *(row["train_acc"] for row in history)]
    afterwards = 1.0 if trainer.progress.stop_reason == "reached" else accuracies[-1]
    budget = trainer.config.step_budget
    return float(np.trapezoid(accuracies, steps) + afterwards * (budget - steps[-1])) / budget
