"""A user's methods, encoders and views, sound and faulty. Tests copy this file, as a user's own."""

from io import StringIO

import torch
from torch import nn

import lewis_hydra


class Faulty:
    def __init__(self, fault):
        self.fault, self.recent = fault, StringIO()
        self.layer = nn.Linear(1, 1)

    def loss(self, play):
        sound = play.output.square().mean()
        if self.fault == "attribute":
            return play.logprobs
        if self.fault == "stream":
            self.recent.write("a step")
        if self.fault == "untrained":
            return self.layer(sound[None])[0]
        if self.fault == "late":
            return sound / (play.step != 3)
        faults = {
            "shape": play.log_probs,
            "detached": sound.detach(),
            "undefined": sound * torch.nan,
        }
        return faults.get(self.fault, sound)

    def cost(self, play):
        return play.entropy.mean() if self.fault == "cost" else None


class Misspelt:
    def loss(self, play):
        return play.entropy

    def after_steps(self, play):
        pass


class ProbeWithLoss:
    def measure(self, play):
        return {}

    def loss(self, play):
        return play.entropy


class Wordy:
    def measure(self, play):
        return {"states": play.sender_state}


class Encoder(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Flatten(), nn.LazyLinear(6), nn.BatchNorm1d(6), nn.Tanh())


def jitter(inputs):
    return inputs + 0.1 * torch.randn_like(inputs)


class Jitter:
    def __call__(self, inputs):
        return jitter(inputs)


class Shorten:
    def __call__(self, message):
        return message[:, 1:]


class Erase:
    def __init__(self, chance=0.2):
        self.chance = chance

    def __call__(self, message):
        return message * (torch.rand_like(message[..., :1]) >= self.chance)


class SameSender(lewis_hydra.Sender):
    pass


class SameReceiver(lewis_hydra.Receiver):
    def __init__(self, scale=1, **keywords):
        super().__init__(**keywords)
        self.scale = scale

    def forward(self, message, **context):
        return self.scale * super().forward(message, **context)


class Wrapped(nn.Module):
    def __init__(self, n_features, c_voc, c_len, returns_loss=False):
        super().__init__()
        self.norm = nn.BatchNorm1d(n_features).eval()
        self.inner = lewis_hydra.Sender(n_features, c_voc, c_len, hidden=8, cell="lstm")
        self.returns_loss = returns_loss

    def forward(self, inputs, say):
        self.inner(self.norm(inputs), say)
        return self.inner.embedding.square().mean() if self.returns_loss else None
