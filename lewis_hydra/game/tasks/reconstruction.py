"""The game of Chaabouni et al. (2020): Receiver names every attribute of Sender's input."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.game.channel import make_channel
from lewis_hydra.game.objects import Objects
from lewis_hydra.game.tasks.base import GreedyPair, Task, Trial

MAX_ABLATED_ROWS = 2000


class Reconstruction(Task):
    """Receiver names every attribute. The loss is its cross-entropy, averaged over them."""

    def __init__(self, config: Config, objects: Objects, device: torch.device) -> None:
        super().__init__(config, objects, device)
        sizes = torch.tensor(config.game.sizes, device=device)
        beyond = torch.arange(max(config.game.sizes), device=device) >= sizes[:, None]
        # [attributes, values] to add to the logits, since a smaller attribute lacks some values
        self.ruled_out = -1e9 * beyond

    @property
    def output_shape(self) -> tuple[int, ...]:
        return tuple(self.ruled_out.shape)

    def cost(self, output: Tensor, trial: Trial) -> Tensor:
        log_probs = (output + self.ruled_out).log_softmax(dim=2)
        return -log_probs.gather(2, self.attributes[trial.items, :, None]).mean(dim=(1, 2))

    def guess(self, output: Tensor, trial: Trial) -> Tensor:
        return (output + self.ruled_out).argmax(dim=2)

    def right(self, guess: Tensor, trial: Trial) -> Tensor:
        return (guess == self.attributes[trial.items]).all(dim=1)

    def guess_to_store(self, guess: Tensor, trial: Trial) -> Tensor:
        return guess

    def final_scores(self, pairs: list[GreedyPair]) -> dict[str, Any]:
        return {"holdout_acc": self._holdout_accuracy(pairs), "ablations": self._ablate(pairs[0])}

    def _holdout_accuracy(self, pairs: list[GreedyPair]) -> float | None:
        """Score the released split's inputs that have one 0, on their other attributes."""
        items = self.tensor(self.objects.holdout)
        if not len(items) or self.config.is_learner:
            return None
        inputs = self.attributes[items]
        trial = self.deal(items)
        guesses = torch.stack([listen(speak(trial), trial) for speak, listen in pairs])
        return ((guesses == inputs) | (inputs == 0)).all(dim=2).double().mean().item()

    def _ablate(self, pair: GreedyPair) -> dict[str, list[list[float]]]:
        """Measure which positions carry which attribute, by shuffling them across messages.

        It returns the accuracy by position and attribute. `keep_one` shuffles all positions but
        one, each on its own, and `shuffle_one` shuffles only that one.
        """
        items = self.splits["train"][:MAX_ABLATED_ROWS]  # they are in random order
        trial = self.deal(items)
        said = pair.speak(trial)
        shuffler = np.random.RandomState(0)
        shuffled = torch.stack([column[shuffler.permutation(len(said))] for column in said.T], 1)
        positions = torch.eye(said.shape[1], dtype=torch.bool, device=said.device)
        channel = make_channel(self.config.channel)

        def accuracy(kept: Tensor) -> list[float]:
            guesses = pair.listen(channel.symbols(said.where(kept, shuffled)), trial)
            return (guesses == self.attributes[items]).double().mean(dim=0).tolist()

        return {
            "keep_one": [accuracy(position) for position in positions],
            "shuffle_one": [accuracy(~position) for position in positions],
        }
