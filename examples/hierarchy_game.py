"""The hierarchical reference game of Ohmer et al. (2022). See docs/results/papers.md."""

import torch
from torch.nn.functional import cross_entropy, one_hot


class Hierarchy:
    """Sender sees an object and which attributes matter. Receiver picks another that matches."""

    def __init__(self, i_att, i_val, distractors=10):
        self.i_val = i_val
        self.count = distractors + 1
        # A concept fixes the attributes that matter. The value i_val stands for "any".
        self.attributes = torch.cartesian_prod(*[torch.arange(i_val + 1)] * i_att)[:-1]

    def deal(self, items):
        concepts = self.attributes[items, None]  # [batch, 1, i_att]
        fixed = concepts < self.i_val
        shape = (len(items), self.count, concepts.shape[2])
        seen = concepts.where(fixed, torch.randint(self.i_val, concepts.shape))[:, 0]
        objects = concepts.where(fixed, torch.randint(self.i_val, shape))
        # Each distractor differs in one of the attributes that matter.
        targets = torch.randint(self.count, (len(items),))
        changed = one_hot((torch.rand(shape) + fixed).argmax(dim=2), shape[2])
        changed[torch.arange(len(items)), targets] = 0
        objects = (objects + changed * torch.randint(1, self.i_val, shape)) % self.i_val
        return {
            "inputs": torch.cat([one_hot(seen, self.i_val).flatten(1), fixed[:, 0]], dim=1),
            "candidates": one_hot(objects, self.i_val).flatten(2),
            "targets": targets,
            "labels": {"fixed": fixed.sum(dim=(1, 2))},
        }

    def cost(self, output, target):
        return cross_entropy(output, target, reduction="none")

    def right(self, output, target):
        return output.argmax(dim=1) == target
