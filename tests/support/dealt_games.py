"""Tasks that deal their own rounds, and classes that play with them."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot


class Asked:
    """Receiver is told which attribute to name, and Sender sees that too."""

    def __init__(self, candidates=False, split=False):
        self.attributes = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        self.has_candidates = candidates
        self.outputs = 4
        if split:
            self.split = ["test" if a == b else "train" for a, b in self.attributes.tolist()]

    def deal(self, items):
        asked = torch.randint(2, (len(items),))
        values = self.attributes[items]
        dealt = {
            "inputs": torch.cat([one_hot(values, 4).flatten(1), asked[:, None]], dim=1),
            "context": one_hot(asked, 2),
            "targets": values.gather(1, asked[:, None])[:, 0],
            "labels": {"asked": asked, "second": asked > 0},
        }
        if self.has_candidates:
            dealt["candidates"] = torch.eye(4) + 0.1 * torch.rand(len(items), 4, 4)
        return dealt

    def cost(self, output, target):
        return cross_entropy(output, target, reduction="none")

    def right(self, output, target):
        return output.argmax(dim=1) == target


class Faulty(Asked):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault
        self.generator = np.random.default_rng(0)
        if fault == "no_outputs":
            del self.outputs
        if fault == "no_attributes":
            del self.attributes
        if fault == "leak":
            self.attributes = self.attributes.repeat(2, 1)
            self.split = ["train"] * 16 + ["test"] * 16

    def deal(self, items):
        dealt = super().deal(items)
        rows = len(items)
        if self.fault == "tuple":
            return dealt["inputs"], dealt["targets"]
        if self.fault == "no_targets":
            del dealt["targets"]
        changes = {
            "typo": {"candidate": torch.rand(rows, 4, 3)},
            "swapped": {"candidates": torch.rand(4, rows, 3)},
            "flat": {"candidates": torch.rand(rows, 12)},
            "too_many": {"candidates": torch.rand(rows, 5, 3)},
            "array": {"inputs": np.ones((rows, 3))},
            "squeezed": {"targets": dealt.get("targets", items).squeeze()},
            "ragged": {"inputs": torch.rand(rows, rows + 1, 3)},
            "undefined": {"context": torch.full((rows, 2), torch.nan)},
            "generator": {"context": torch.tensor(self.generator.random((rows, 2)))},
            "fraction": {"labels": {"size": torch.rand(rows)}},
            "taken": {"labels": {"split": items}},
        }
        return dealt | changes.get(self.fault, {})


class Matching(nn.Module):
    """A Receiver that has no part of ours."""

    def __init__(self, c_voc, c_len):
        super().__init__()
        self.read = nn.Linear(c_voc * c_len, 12)

    def forward(self, message, candidates):
        return (candidates * self.read(message.flatten(1))[:, None]).sum(dim=2)


class Blur:
    def __call__(self, objects):
        assert objects.dim() == 2
        return objects + 0.1 * torch.rand(objects.shape)


class Bent(nn.Sequential):
    def __init__(self):
        super().__init__(nn.LazyLinear(6), nn.Tanh())


class Marks:
    """A probe that works the accuracy out for itself, from what a round holds."""

    def measure(self, play):
        marked = play.candidates[play.targets.bool()].view(len(play.targets), -1, 3, 4).argmax(3)
        fits = (marked == play.attributes[:, None]) | (play.attributes[:, None] == 4)
        fixed = (play.attributes < 4).sum(dim=1)
        return {"fit": fits.float().mean(), "coarser": (play.labels["shared"] < fixed).all()}
