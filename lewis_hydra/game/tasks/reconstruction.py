"""The game of Chaabouni et al. (2020): Receiver names every attribute of Sender's input."""

import torch
from torch import Tensor

from lewis_hydra.config import Config
from lewis_hydra.game.objects import Objects
from lewis_hydra.game.tasks.base import Task, Trial


class Reconstruction(Task):
    """The task of naming the input. Receiver's output is logits [rows, attributes, values]."""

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
        """Give the cross-entropy, averaged over the attributes."""
        log_probs = (output + self.ruled_out).log_softmax(dim=2)
        return -log_probs.gather(2, self.attributes[trial.items, :, None]).mean(dim=(1, 2))

    def guess(self, output: Tensor, trial: Trial) -> Tensor:
        return (output + self.ruled_out).argmax(dim=2)

    def right(self, guess: Tensor, trial: Trial) -> Tensor:
        return (guess == self.attributes[trial.items]).all(dim=1)
