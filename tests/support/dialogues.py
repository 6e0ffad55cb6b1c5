"""Dialogues for the tests: a tiny one, ours as one module, and those that break a rule."""

import numpy as np
import torch
from torch import nn

import lewis_hydra


class Tiny(nn.Module):
    """Receiver asks with one of two symbols, Sender answers with one of three, and so once more."""

    def __init__(self, n_features, outputs):
        super().__init__()
        self.outputs = outputs
        self.ask = nn.Linear(3, 2)
        self.answer = nn.Linear(n_features + 2, 3)
        self.guess = nn.LazyLinear(outputs[0] * outputs[1])

    def forward(self, inputs, say):
        question = say(self.ask(inputs.new_ones(len(inputs), 3)), "receiver")
        answer = say(self.answer(torch.cat([inputs, question], dim=1)), "sender")
        reply = say(self.ask(self.reply_to(answer, inputs)), "receiver")
        return self.decide(torch.cat([answer, reply], dim=1), inputs).unflatten(1, self.outputs)

    def reply_to(self, answer, inputs):
        return answer

    def decide(self, heard, inputs):
        return self.guess(heard)


class Ours(nn.Module):
    def __init__(self, n_features, outputs, c_voc, c_len):
        super().__init__()
        self.sender = lewis_hydra.Sender(n_features, c_voc, c_len, hidden=12, embedding=5)
        self.receiver = lewis_hydra.Receiver(outputs, c_voc, c_len, hidden=12, embedding=30)

    def forward(self, inputs, say):
        said = []
        self.sender(inputs, lambda logits: said.append(say(logits, "sender")) or said[-1])
        return self.receiver(torch.stack(said, dim=1))


class Perfect(nn.Module):
    """It solves ask_back.OneAttribute as it is made, but for answers that noise has garbled."""

    def __init__(self, i_att, i_val, noise=0.0):
        super().__init__()
        self.sizes = i_att, i_val
        self.noise = noise
        self.sure = nn.Parameter(torch.tensor(30.0))

    def forward(self, inputs, say, context):
        question = say(30 * context, "receiver")
        value = (question[..., None] * inputs.unflatten(1, self.sizes)).sum(dim=1)
        heard = say(self.sure * value, "sender")
        if self.noise:
            lost = torch.from_numpy(np.random.rand(len(inputs), 1) < self.noise)
            again = say(self.sure * torch.cat([~lost, lost, 0 * lost], dim=1), "receiver")
            repeated = say(self.sure * value * again[:, 1:2], "sender")
            heard = repeated.where(lost, heard)
        return self.sure * heard


class Peeks(Tiny):
    def decide(self, heard, inputs):
        return self.guess(heard) + 1e-3 * inputs


class PeeksInEvaluation(Tiny):
    def decide(self, heard, inputs):
        return self.guess(heard) + (not self.training) * inputs


class LearnsToPeek(Tiny):
    def __init__(self, n_features, outputs):
        super().__init__(n_features, outputs)
        self.gate = nn.Parameter(torch.zeros(()))

    def decide(self, heard, inputs):
        return self.guess(heard) + self.gate * inputs


class AskerPeeks(Tiny):
    def reply_to(self, answer, inputs):
        return answer + inputs[:, :3]


class BothInformed(AskerPeeks):
    informed = ("receiver",)


class Frozen(Tiny):
    def __init__(self, n_features, outputs):
        super().__init__(n_features, outputs)
        self.guess = nn.Linear(5, 4)
        self.requires_grad_(False)


class OwnGenerator(Tiny):
    def __init__(self, n_features, outputs):
        super().__init__(n_features, outputs)
        self.generator = torch.Generator()

    def decide(self, heard, inputs):
        return self.guess(heard + torch.rand(heard.shape, generator=self.generator))


class Renames(Tiny):
    """It gives its three symbols these speakers."""

    def __init__(self, n_features, outputs, names):
        super().__init__(n_features, outputs)
        self.names = names

    def forward(self, inputs, say):
        names = iter(self.names)
        return super().forward(inputs, lambda logits, _: say(logits, next(names)))


class GrowsTalkative(Tiny):
    steps = 0

    def forward(self, inputs, say):
        self.steps += self.training
        if self.steps > 3:
            say(self.ask(inputs.new_ones(len(inputs), 3)), "receiver")
        return super().forward(inputs, say)


class Reinforce:
    def loss(self, play):
        return play.sender_cost * play.log_prob


class Listens:
    def measure(self, play):
        asked = play.speakers["receiver"]
        return {
            "asked": (asked.symbols[:, 0] == play.context.argmax(dim=1)).float().mean(),
            "vocabulary": asked.log_probs.shape[2],
            "senders": (play.speakers["sender"].message == play.message).all(),
        }
