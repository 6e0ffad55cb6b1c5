"""The bonus of `estimator.signalling`, without which nothing rewards a question until it is heeded.

It is known as positive signalling. Here it is taken given all that was said before.
"""

import torch
from torch import Tensor

from lewis_hydra.game.round import Play

_TINY = 1e-30


def information(play: Play) -> Tensor:
    """Return how much the symbols that get the bonus tell of what their speakers know, in nats.

    A symbol's share is the entropy of its mean distribution less its mean entropy, among the rows
    that have said the same so far. So a symbol earns nothing by repeating an earlier one.
    """
    transcript = play.transcript
    log_probs = transcript.log_probs  # [rows, length, symbols]
    weight = play.weight[:, None, None] * transcript.spoken[..., None]
    if play.speech:  # a bonus would fix Sender's answers before the questions mean anything
        asks = [speaker != "sender" for speaker, _ in play.speech.turns]
        weight = weight * weight.new_tensor(asks)[:, None]
    weighted = weight * log_probs.exp()
    groups = _same_so_far(transcript.symbols, log_probs.shape[2])
    with torch.no_grad():  # the gradient through the mean is 0
        sums = weighted.new_zeros(groups.numel(), log_probs.shape[2])
        sums.index_add_(0, groups.flatten(), weighted.flatten(0, 1))
        means = sums[groups] / sums.sum(dim=1)[groups, None].clamp(min=_TINY)
    return (weighted * (log_probs - means.clamp(min=_TINY).log())).sum()


def _same_so_far(symbols: Tensor, vocabulary: int) -> Tensor:
    """Give each symbol a number, which it shares with those that follow the same symbols."""
    rows, length = symbols.shape
    groups = [symbols.new_zeros(rows)]
    for said in symbols[:, :-1].unbind(dim=1):
        groups.append((groups[-1] * vocabulary + said).unique(return_inverse=True)[1])
    return torch.stack(groups, dim=1) + rows * torch.arange(length, device=symbols.device)
