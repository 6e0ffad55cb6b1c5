"""Limit what Sender's state tells about its input, after the variational information bottleneck.

    lewis-hydra launch recipe=faithful +methods.narrow._target_=information_bottleneck.Bottleneck

The state is read as the mean of a Gaussian with unit variance. Its divergence from a learnt prior
bounds the information that such a noisy state would hold about the input, in nats.
"""

import torch
from torch import nn


class Bottleneck(nn.Module):
    """A method whose loss reaches Sender through `play.sender_state`."""

    def __init__(self, beta=0.01):
        super().__init__()
        self.beta = beta

    def setup(self, sender, receiver):
        units = sender.head.in_features
        self.prior_mean = nn.Parameter(torch.zeros(units))
        self.prior_log_variance = nn.Parameter(torch.zeros(units))

    def information(self, state):
        """[batch, units] -> [batch], the KL divergence of N(state, 1) from the prior"""
        spread = (1 + (state - self.prior_mean).square()) / self.prior_log_variance.exp()
        return 0.5 * (spread + self.prior_log_variance - 1).sum(dim=1)

    def loss(self, play):
        return self.beta * self.information(play.sender_state)

    def measure(self, play):
        return {"state_nats": self.information(play.sender_state).mean()}
