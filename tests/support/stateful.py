"""Classes that keep state as researchers write it. Tests copy this file, as a user's own."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

import lewis_hydra


@dataclass
class Average:
    value: float = 0.0


class Bookkeeper:
    """Each kind of state bears on the cost, and none of them changes in the first steps."""

    def __init__(self, c_voc):
        self.counts = np.zeros(c_voc)
        self.weight = 0.1
        self.recent = deque(maxlen=2)
        self.seen = set()
        self.by_symbol = defaultdict(list)
        self.tally = Counter()
        self.average = Average()
        self.generators = [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
        self.generator = torch.Generator().manual_seed(0)
        self.at_first = 1.0
        self.scale = lambda value: value / 50

    def cost(self, play):
        if play.step < 2:
            return None
        first = int(play.symbols[0, 0])
        self.counts += np.bincount(play.symbols.flatten(), minlength=len(self.counts))
        self.weight = np.mean([self.weight, play.step])
        self.recent.append(play.step)
        self.seen.add(play.step)
        self.by_symbol[0].append(first)
        self.tally["steps"] += 1
        self.average.value += 0.5
        if play.step == 2:
            del self.at_first
        total = self.weight + sum(self.recent) + len(self.seen) + len(self.by_symbol[0])
        total += self.tally["steps"] + self.average.value + getattr(self, "at_first", 0)
        total += sum(each.random() for each in self.generators)
        total += torch.rand((), generator=self.generator).item()
        shares = torch.tensor(self.counts / self.counts.sum())
        return self.scale(total) * shares[play.symbols].mean(dim=1)


class Annealed(lewis_hydra.Sender):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.steps = 0
        self.dropout = nn.Dropout(0.0)
        self.register_buffer("shift", torch.zeros(()), persistent=False)

    def forward(self, inputs, say):
        if self.training:
            self.steps += 1
            self.dropout.p += 0.02
            self.shift += 0.01
        super().forward(self.dropout(inputs) * self.steps + self.shift, say)
        self.last = torch.distributions.Normal(self.first_input, 1.0)


class GrowingStakes:
    outputs = 4

    def __init__(self):
        self.inputs = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        self.targets = self.inputs[:, 0]
        self.calls = 0

    def cost(self, output, target):
        self.calls += 1
        return self.calls * nn.functional.cross_entropy(output, target, reduction="none")

    def right(self, output, target):
        return output.argmax(dim=1) == target


class LateHoarder:
    def after_step(self, play):
        if play.step > 2:
            self.kept = (step for step in range(play.step))


class UndefinedGradient:
    def loss(self, play):
        zero = 0 * play.entropy.mean()
        return zero.sqrt() if play.step == 3 else zero


rng = np.random.default_rng(0)
steps = 0
_lazily_made = None


class Globals:
    """Its state is in the file and on the class, and one generator has two names."""

    total = 0.0

    def __init__(self):
        self.rng = rng

    def cost(self, play):
        global steps, _lazily_made  # noqa: PLW0603
        steps += 1
        if _lazily_made is None:
            _lazily_made = nn.Identity()
        Globals.total += rng.random() + self.rng.random()
        return _lazily_made(play.symbols[:, 0]) * Globals.total / steps


class DrawingProbe:
    def measure(self, play):
        return {"drawn": rng.random()}
