"""The user's classes that `step.py` times."""

import torch

import lewis_hydra


class Repeats:
    """Sender pays for each symbol that repeats the one before."""

    def cost(self, play):
        return 0.1 * (play.message[:, 1:] * play.message[:, :-1]).sum(dim=(1, 2))


class Modest:
    """A loss on both agents: Sender should use all symbols, and Receiver keep its logits small.

    It is weak, so that the agents learn as they do without it, and share as many prefixes.
    """

    def loss(self, play):
        usage = play.log_probs.exp().mean(dim=0)  # [c_len, symbols]
        return 1e-6 * (usage.square().sum() + play.output.square().mean())


class Average:
    """Keeps a moving average of Sender's weights."""

    def setup(self, sender, receiver):
        self.average = [weight.detach().clone() for weight in sender.parameters()]

    def after_step(self, play):
        for old, new in zip(self.average, play.sender.parameters(), strict=True):
            old.lerp_(new, 0.01)


class NoisySender(lewis_hydra.Sender):
    """Changes what goes into our Sender."""

    def forward(self, inputs, say):
        if self.training:
            inputs = inputs + 0.01 * torch.randn_like(inputs)
        super().forward(inputs, say)


class CautiousSender(lewis_hydra.Sender):
    """Changes what comes out of our Sender, at every position."""

    def forward(self, inputs, say):
        super().forward(inputs, lambda logits: say(logits / 1.5))


class UnrolledSender(lewis_hydra.Sender):
    """Has a loop of its own, over our Sender's layers."""

    def forward(self, inputs, say):
        states = self.cells.start(self.encoder(inputs).tanh())
        previous = self.first_input.expand(len(inputs), -1)
        for _ in range(self.c_len):
            previous = say(self.head(self.cells(previous, states))) @ self.embedding
