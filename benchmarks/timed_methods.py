"""The user's classes that `step.py` times."""

import torch

import lewis_hydra


class Repeats:
    """Sender pays for each symbol that repeats the one before."""

    def cost(self, play):
        return 0.1 * (play.message[:, 1:] * play.message[:, :-1]).sum(dim=(1, 2))


class Idle:
    """Every member is called, and does nothing."""

    def loss(self, play):
        pass

    cost = after_step = loss


class Modest:
    """A loss on both agents: Sender should use all symbols, and Receiver keep its logits small."""

    def loss(self, play):
        usage = play.log_probs.exp().mean(dim=0)  # [c_len, symbols]
        return 0.01 * usage.square().sum() + 0.001 * play.output.square().mean()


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
