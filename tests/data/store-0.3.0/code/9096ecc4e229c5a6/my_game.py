"""A game that is not reconstruction. docs/guide/game.md gives the contract."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


class Sum:
    """Receiver must name the sum of Sender's attributes, so many inputs can share a message."""

    def __init__(self, i_att: int, i_val: int) -> None:
        values = [torch.arange(i_val)] * i_att
        # What Sender sees, a row per input. Whole numbers are attributes, and floats features.
        self.inputs = torch.cartesian_prod(*values).reshape(-1, i_att)
        # What the methods below get for each row. Without it, they get the inputs.
        self.targets = self.inputs.sum(dim=1)
        # How many numbers Receiver gives: here a logit for each possible sum.
        self.outputs = i_att * (i_val - 1) + 1

    def cost(self, output: Tensor, target: Tensor) -> Tensor:
        """[batch, outputs], [batch] -> [batch], which both agents learn to lower"""
        return cross_entropy(output, target, reduction="none")

    def right(self, output: Tensor, target: Tensor) -> Tensor:
        """[batch], whose mean is the accuracy"""
        return output.argmax(dim=1) == target

    def extras(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Optional. The mean of each is logged, here as metric_miss and metric_miss_test."""
        return {"miss": (output.argmax(dim=1) - target).abs()}
