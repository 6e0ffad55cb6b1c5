"""A game in which Receiver must ask. docs/guide/dialogues.md explains it."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy


class OneAttribute:
    """Sender sees an object. Receiver wants one of its attributes, and only it knows which."""

    def __init__(self, i_att, i_val):
        objects = torch.cartesian_prod(*[torch.arange(i_val)] * i_att)
        wanted = torch.arange(i_att).repeat(len(objects))
        self.inputs = self.attributes = objects.repeat_interleave(i_att, dim=0)
        self.context = torch.eye(i_att)[wanted]
        self.targets = self.inputs[torch.arange(len(wanted)), wanted]
        self.outputs = i_val

    def cost(self, output, target):
        return cross_entropy(output, target, reduction="none")

    def right(self, output, target):
        return output.argmax(dim=1) == target


class Layers(nn.Sequential):
    """A hidden layer over all the tensors that it is called with."""

    def __init__(self, inputs, outputs):
        super().__init__(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))

    def forward(self, *seen):
        return super().forward(torch.cat(seen, dim=1))


class AskBack(nn.Module):
    """Receiver asks with one symbol, and Sender answers with one that can tell only one value."""

    def __init__(self, i_att, i_val, n_features, feedback=True):
        super().__init__()
        self.feedback = feedback
        self.ask = Layers(i_att, i_att)
        self.answer = Layers(n_features + i_att, i_val)
        self.guess = Layers(i_att + i_val, i_val)

    def forward(self, inputs, say, context):
        question = say(self.ask(context), "receiver")
        answer = say(self.answer(inputs, question * self.feedback), "sender")
        return self.guess(context, answer)
