"""How our Sender takes in a set of objects."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def one_by_one(change: Callable[[Tensor], Tensor], sets: Tensor) -> Tensor:
    """Apply a function of a batch of objects to sets of them, [rows, objects, ...]."""
    changed = change(sets.flatten(0, 1))
    return changed.reshape(*sets.shape[:2], *changed.shape[1:])


class SetEncoder(nn.Module):
    """Passes each object of a set through a hidden layer, and averages them.

    A user's `encoder` meets each object first. If the `target_is_first`, it stays out of the mean
    and is handed on beside it, so that many distractors do not drown it.
    """

    def __init__(
        self, encoder: nn.Module | None, features: int, hidden: int, target_is_first: bool
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.hidden = nn.Linear(features, hidden)
        self.target_is_first = target_is_first
        self.width = hidden + features * target_is_first  # of its output

    def forward(self, objects: Tensor) -> Tensor:
        if self.encoder is not None:
            objects = one_by_one(self.encoder, objects)
        if self.target_is_first:
            return torch.cat([objects[:, 0], self._mean(objects[:, 1:])], dim=1)
        return self._mean(objects)

    def _mean(self, objects: Tensor) -> Tensor:
        """Scale the mean to length 1, so that it counts as one input whatever the set's size."""
        return nn.functional.normalize(self.hidden(objects).relu().sum(dim=1))
