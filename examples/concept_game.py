"""A game of concepts, after Kobrock et al. (2024). docs/guide/context.md explains it."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot


class Concepts:
    """Sender sees which objects of a scene fit a concept. Receiver must mark them in another."""

    def __init__(self, i_att, i_val, size=10, sees_distractors=True):
        self.i_val = i_val
        self.is_target = torch.arange(2 * size) < size
        self.seen = 2 * size if sees_distractors else size
        # A concept fixes some attributes. The value i_val stands for "any".
        self.attributes = torch.cartesian_prod(*[torch.arange(i_val + 1)] * i_att)[:-1]

    def deal(self, items):
        concepts = self.attributes[items, None]  # [batch, 1, i_att]
        fixed = concepts < self.i_val
        # The distractors share some of the fixed values, from none to all but one.
        shared = (torch.rand(len(items)) * fixed.sum(dim=(1, 2))).long()
        order = (torch.rand(fixed.shape) + ~fixed).argsort().argsort()
        changed = fixed & (order >= shared[:, None, None]) & ~self.is_target[:, None]
        # Each agent gets a scene of its own: [2, batch, objects, i_att].
        shape = (2, *changed.shape)
        objects = concepts.where(fixed, torch.randint(self.i_val, shape))
        objects = (objects + changed * torch.randint(1, self.i_val, shape)) % self.i_val
        for_sender, for_receiver = one_hot(objects, self.i_val).flatten(3).float()
        targets = self.is_target.float().expand(len(items), -1)
        inputs = torch.cat([for_sender, targets[..., None]], dim=2)[:, : self.seen]
        places = torch.randperm(len(self.is_target))  # so that no Receiver can go by them
        return {
            "inputs": inputs,
            "candidates": for_receiver[:, places],
            "targets": targets[:, places],
            "labels": {"shared": shared},
        }

    def cost(self, output, target):
        return binary_cross_entropy_with_logits(output, target, reduction="none").sum(dim=1)

    def right(self, output, target):
        return ((output > 0) == target).all(dim=1)

    def extras(self, output, target):
        return {"per_object": ((output > 0) == target).float().mean(dim=1)}
