"""Classes as researchers write them: with NumPy state, counters, files and random inputs.

Each draw gets a copy of this file, as a user's own.
"""

import json
import random
from collections import deque
from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

import lewis_hydra

STRENGTH = 0.1
rng = np.random.default_rng(0)


class RandomSums:
    """It draws its inputs, so most of them come several times."""

    def __init__(self):
        self.inputs = torch.randint(4, (60, 2))
        self.targets = self.inputs.sum(dim=1)
        self.outputs = 7

    def cost(self, output, target):
        return cross_entropy(output, target, reduction="none")

    def right(self, output, target):
        return output.argmax(dim=1) == target


class NearEnough(RandomSums):
    def __init__(self):
        self.inputs = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        self.targets = torch.tensor(np.loadtxt("answers.txt", dtype=int))
        self.outputs = 7
        with open("tolerance.json") as file:
            self.tolerance = json.load(file)

    def right(self, output, target):
        return (output.argmax(dim=1) - target).abs() <= self.tolerance

    def extras(self, output, target):
        return {"miss": (output.argmax(dim=1) - target).abs()}


class WhichIsLarger(RandomSums):
    def __init__(self):
        self.inputs = torch.cartesian_prod(torch.arange(4), torch.arange(4))
        self.context = torch.from_numpy(np.random.rand(16, 1)).float()
        self.targets = (self.inputs[:, 0] > 3 * self.context[:, 0]).long()
        self.outputs = 2


class Scenes(RandomSums):
    """Sender sees three blurred copies of a meaning, which Receiver must find among three."""

    def __init__(self):
        self.attributes = torch.cartesian_prod(torch.arange(4), torch.arange(4))

    def deal(self, items):
        rows = len(items)
        meant = one_hot(self.attributes[items], 4).flatten(1).float()
        targets = torch.randint(3, (rows,))
        candidates = torch.rand(rows, 3, 8)
        candidates[torch.arange(rows), targets] = meant
        return {
            "inputs": meant[:, None] + 0.3 * torch.randn(rows, 3, 8),
            "candidates": candidates,
            "targets": targets,
            "labels": {"place": targets},
        }


class WarmingSender(lewis_hydra.Sender):
    def __init__(self, **keywords):
        super().__init__(**keywords)
        self.steps = 0

    def forward(self, inputs, say):
        if self.training:
            self.steps += 1
        super().forward(inputs * (1 + STRENGTH * self.steps), say)


class ParallelSender(nn.Module):
    def __init__(self, n_features, c_voc, c_len):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(n_features, 8), nn.BatchNorm1d(8))
        self.positions = nn.ModuleList(nn.Linear(8, c_voc) for _ in range(c_len))

    def forward(self, inputs, say):
        objects = inputs.reshape(len(inputs), -1, self.body[0].in_features)  # one, or a set
        state = self.body(objects.mean(dim=1))
        for position in self.positions:
            say(position(state))


class NoisyReceiver(lewis_hydra.Receiver):
    def forward(self, message, **seen):
        return super().forward(nn.functional.dropout(message, STRENGTH, self.training), **seen)


class Interview(nn.Module):
    """Questions and their answers, over a line that drops symbols and grows better."""

    def __init__(self, n_features, c_voc, c_len, outputs):
        super().__init__()
        self.c_len = c_len
        self.outputs = outputs
        self.steps = 0
        self.asker = nn.GRUCell(c_voc + 1, 8)
        self.ask = nn.Linear(8, 2)
        self.answer = nn.Linear(n_features + 2, c_voc)
        self.guess = nn.Linear(8, int(np.prod(outputs)))
        self.key = nn.Linear(n_features, 8)

    def forward(self, inputs, say, context=None, candidates=None):
        self.steps += self.training
        rows = len(inputs)
        seen = inputs.reshape(rows, -1, self.key.in_features).mean(dim=1)  # one object, or a set
        if candidates is not None:
            candidates = self.key(candidates.flatten(2))
            context = candidates.mean(dim=(1, 2))[:, None]
        if context is None:
            context = torch.ones(rows, 1)
        state = context.expand(rows, 8)
        for _ in range(self.c_len):
            question = say(self.ask(state), "receiver")
            answer = say(self.answer(torch.cat([seen, question], dim=1)), "sender")
            kept = torch.from_numpy(np.random.rand(rows, 1) > STRENGTH / (1 + self.steps))
            state = self.asker(torch.cat([answer * kept, context], dim=1), state)
        if candidates is not None:
            return (candidates * state[:, None]).sum(dim=2)
        return self.guess(state).view(rows, *self.outputs)


class Encoder(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.LazyLinear(6), nn.BatchNorm1d(6), nn.Tanh())


class Jitter:
    def __init__(self):
        self.generator = np.random.RandomState(0)

    def __call__(self, inputs):
        noise = torch.tensor(self.generator.randn(*inputs.shape), dtype=inputs.dtype)
        return inputs + STRENGTH * noise


class Erasures:
    def __call__(self, message):
        kept = rng.random((*message.shape[:2], 1)) > STRENGTH
        return message * torch.from_numpy(kept)


class MedianBaseline:
    def __init__(self):
        self.recent = deque([0.0], maxlen=3)

    def loss(self, play):
        advantage = play.sender_cost - np.median(self.recent)
        self.recent.append(play.sender_cost.mean().item())
        return advantage * play.log_prob


class RareSymbols:
    def __init__(self, c_voc):
        self.counts = np.ones(c_voc)

    def cost(self, play):
        self.counts += np.bincount(play.symbols.flatten(), minlength=len(self.counts))
        shares = torch.tensor(self.counts / self.counts.sum())
        return shares[play.symbols].sum(dim=1)


class PricesFrom:
    def __init__(self, path):
        with open(path) as file:
            self.prices = torch.tensor(json.load(file))

    def cost(self, play):
        return self.prices[play.symbols].sum(dim=1)


class Prices(PricesFrom):
    def __init__(self):
        super().__init__("prices.json")


class Replay:
    memory = []  # noqa: RUF012

    def loss(self, play):
        now = play.log_probs.exp().mean(dim=0)
        self.memory.append(now.detach())
        return (now - 0.5 * random.choice(self.memory)).square().sum()


class NearAverage(nn.Module):
    def setup(self, sender, receiver):
        self.average = deepcopy(sender).requires_grad_(False)

    def loss(self, play):
        return (play.log_probs.exp() - play.replay(self.average).exp()).abs().sum(dim=(1, 2))

    def after_step(self, play):
        for old, new in zip(self.average.parameters(), play.sender.parameters(), strict=True):
            old.lerp_(new, STRENGTH)


class Certainty:
    def __init__(self, power=1):
        self.power = power
        self.best = 0.0

    def measure(self, play):
        rows = np.random.randint(len(play.log_probs), size=4)
        certainty = play.log_probs[rows].exp().amax(dim=2).mean().item() ** self.power
        self.best = max(self.best, certainty)
        return {"certainty": certainty, "best": self.best}


def sampled_length(inputs, messages, scale=1):
    rows = np.random.randint(len(messages), size=4)
    return scale * float((messages[rows] + 2).sum())


# The rest do nothing.


class SameSender(lewis_hydra.Sender):
    pass


class SameReceiver(lewis_hydra.Receiver):
    pass


class Unchanged:
    def __call__(self, batch):
        return batch


class NoLoss:
    def loss(self, play):
        return 0 * play.output.sum()


class NoCost:
    def cost(self, play):
        return torch.zeros(len(play.message))


class Onlooker:
    def after_step(self, play):
        self.last = play.correct.float().mean().item()
