"""A speaker that imagines a listener, and prefers messages that would rule out the distractors.

    lewis-hydra launch recipe=faithful game=discrimination \
        +methods.pragmatic._target_=pragmatic.Pragmatic

The imagined listener learns what each message is said of. Sender then pays for its surprise at the
target among this round's candidates, as the speaker of the Rational Speech Acts model does.
"""

from torch import nn


class Pragmatic(nn.Module):
    """A method that reads `play.candidates` and `play.targets`."""

    def __init__(self, n_features, c_voc, c_len, weight=0.5):
        super().__init__()
        self.weight = weight
        self.meaning = nn.Linear(c_len * c_voc, n_features)

    def surprise(self, play):
        """Return the listener's cross-entropy over the candidates, [batch]."""
        meant = self.meaning(play.message.detach().flatten(1))  # [batch, n_features]
        fits = (play.candidates * meant[:, None]).sum(dim=2)  # [batch, candidates]
        return nn.functional.cross_entropy(fits, play.targets, reduction="none")

    def cost(self, play):
        """Sender learns to be understood by the listener that it imagines."""
        return self.weight * self.surprise(play)

    def loss(self, play):
        """That listener learns Sender's language."""
        return self.surprise(play)
