"""The dialogue of Kottur et al. (2017), in which an asker must find out two attributes."""

from itertools import permutations

import torch
from torch import nn
from torch.nn.functional import cross_entropy


class TwoAttributes:
    """Only the answerer sees the object. Only the asker knows which pair it must name, in order."""

    def __init__(self, i_att, i_val):
        objects = torch.cartesian_prod(*[torch.arange(i_val)] * i_att)
        pairs = torch.tensor(list(permutations(range(i_att), 2)))
        task = torch.arange(len(pairs)).repeat(len(objects))
        self.inputs = self.attributes = objects.repeat_interleave(len(pairs), dim=0)
        self.context = torch.eye(len(pairs))[task]
        # The values of all attributes are numbered together.
        self.targets = self.inputs.gather(1, pairs[task]) + i_val * pairs[task]
        self.outputs = (2, i_att * i_val)

    def cost(self, output, target):
        return cross_entropy(output.mT, target, reduction="none").sum(dim=1)

    def right(self, output, target):
        return (output.argmax(dim=2) == target).all(dim=1)


class TaskAndTalk(nn.Module):
    """In each round `receiver` asks with one symbol, and `sender` answers with one."""

    def __init__(
        self, i_att, n_features, c_voc, c_len, outputs, questions=3, remembers=False, hidden=50
    ):
        super().__init__()
        self.rounds = c_len
        self.remembers = remembers
        self.outputs = outputs
        self.task = nn.Linear(i_att * (i_att - 1), hidden)
        self.asker = nn.LSTMCell(hidden + questions + c_voc, hidden)
        self.ask = nn.Linear(hidden, questions)
        self.guess = nn.Linear(hidden, outputs[0] * outputs[1])
        self.answerer = nn.LSTMCell(n_features + questions + c_voc, hidden)
        self.answer = nn.Linear(hidden, c_voc)
        # PyTorch's own scale takes every input to be active, but few of a one-hot's are.
        for weight in (self.task.weight, self.asker.weight_ih[:, hidden:], self.answerer.weight_ih):
            nn.init.normal_(weight)

    def forward(self, inputs, say, context):
        task = self.task(context)
        question = inputs.new_zeros(len(inputs), self.ask.out_features)
        answer = silence = inputs.new_zeros(len(inputs), self.answer.out_features)
        of_asker = self.asker(torch.cat([task, question, answer], dim=1))
        of_answerer = None
        for _ in range(self.rounds):
            question = say(self.ask(of_asker[0]), "receiver")
            if not self.remembers:
                of_answerer = None
                answer = silence
            of_answerer = self.answerer(torch.cat([inputs, question, answer], dim=1), of_answerer)
            answer = say(self.answer(of_answerer[0]), "sender")
            of_asker = self.asker(torch.cat([task, question, answer], dim=1), of_asker)
        return self.guess(of_asker[0]).unflatten(1, self.outputs)
