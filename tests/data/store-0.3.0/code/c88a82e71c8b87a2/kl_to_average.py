"""Keep Sender close to a moving average of itself, after Chaabouni et al. (ICLR 2022)."""

from copy import deepcopy

from torch import nn


class KL(nn.Module):
    """A method: +methods.kl._target_=kl_to_average.KL"""

    def __init__(self, weight=0.5, decay=0.99):
        super().__init__()
        self.weight, self.decay = weight, decay

    def setup(self, sender, receiver):
        self.average = deepcopy(sender).requires_grad_(False)

    def loss(self, play):
        log_ratio = play.log_probs - play.replay(self.average)  # [batch, c_len, symbols]
        divergence = (play.log_probs.exp() * log_ratio).sum(dim=2)
        return self.weight * (divergence * play.spoken).sum(dim=1)

    def after_step(self, play):
        for old, new in zip(self.average.parameters(), play.sender.parameters(), strict=True):
            old.lerp_(new, 1 - self.decay)


class LearntBaseline(nn.Module):
    """Their estimator: +estimator.custom._target_=kl_to_average.LearntBaseline"""

    def __init__(self, n_features):
        super().__init__()
        self.predict = nn.Sequential(nn.Linear(n_features, 64), nn.Tanh(), nn.Linear(64, 1))

    def loss(self, play):
        surprise = play.sender_cost - self.predict(play.inputs)[:, 0]  # [batch]
        return surprise.detach() * play.log_prob + surprise.square()
