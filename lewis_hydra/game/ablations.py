"""What Receiver gets from each position of a message."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

MAX_ROWS = 2000


def ablate(
    listen: Callable[[Tensor], Tensor], inputs: Tensor, messages: Tensor
) -> dict[str, list[list[float]]]:
    """Accuracy [position][attribute], with positions shuffled across messages.

    `keep_one` shuffles all positions but one, each on its own; `shuffle_one` only that one.
    """
    inputs, messages = inputs[:MAX_ROWS].cpu(), messages[:MAX_ROWS].cpu()  # in random order
    random = np.random.RandomState(0)
    shuffled = torch.stack([column[random.permutation(len(column))] for column in messages.T], 1)
    positions = torch.eye(messages.shape[1], dtype=torch.bool)

    def accuracy(kept: Tensor) -> list[float]:
        guesses = listen(messages.where(kept, shuffled)).cpu()
        return (guesses == inputs).double().mean(dim=0).tolist()

    return {
        "keep_one": [accuracy(position) for position in positions],
        "shuffle_one": [accuracy(~position) for position in positions],
    }
