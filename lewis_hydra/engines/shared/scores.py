"""A message's log-probability and entropy, from Sender's distributions along it, and back."""

from typing import NamedTuple

import numpy as np

from lewis_hydra.engines.shared.compiler import Floats, Indices, add, f32, inlined, kernel
from lewis_hydra.engines.shared.softmax import total
from lewis_hydra.engines.shared.tree import Workspace

NO_D_LOG_PROBS = np.empty((0, 0, 0), f32)


class Distributions(NamedTuple):
    """Sender's distribution over the symbols at each node. Rows may share a node.

    With it go a `path` [c_len, rows], which has each row's nodes, and a `message` [rows, c_len].
    """

    end: int  # the symbol that ends a message
    log_probs: Floats  # [nodes, n_symbols]; at first, the logits
    probs: Floats  # later, the logits' gradient
    entropy: Floats  # [nodes]
    d_sums: Floats  # [nodes, 2] the summed gradient of its log-probabilities, and its entropy's
    terms: Floats  # [n_symbols] space to work in

    @classmethod
    def of(cls, symbols: int, end: int, space: Workspace) -> "Distributions":
        return cls(
            end,
            space("log_probs", space.nodes, symbols),
            space("probs", space.nodes, symbols),
            space("entropy", space.nodes),
            space("d_sums", space.nodes, 2),
            space("terms", symbols),
        )


@kernel
def score(
    at: Distributions, start: int, stop: int, path: Indices, message: Indices, scores: Floats
) -> None:
    """Fill `scores` [2, rows] with each message's log-probability and mean entropy.

    The nodes from `start` to `stop` are in use.
    """
    for node in range(start, stop):
        for j in range(len(at.terms)):
            at.terms[j] = at.probs[node, j] * at.log_probs[node, j]
        at.entropy[node] = -total(at.terms)
    for row in range(len(message)):
        log_prob = f32(0)
        entropy = f32(0)
        length = _length(message[row], at.end)
        for position in range(length):
            log_prob += at.log_probs[path[position, row], message[row, position]]
            entropy += at.entropy[path[position, row]]
        scores[0, row] = log_prob
        scores[1, row] = entropy / f32(length)


@kernel
def score_backward(
    at: Distributions,
    start: int,
    stop: int,
    path: Indices,
    message: Indices,
    d_scores: Floats,
    d_log_probs: Floats,
) -> None:
    """Overwrite `probs` with the logits' gradient.

    `d_log_probs` [rows, c_len, n_symbols] is empty, unless a method's loss has read them.
    """
    at.d_sums[start:stop] = 0
    for row in range(len(message)):
        length = _length(message[row], at.end)
        for position in range(length):
            at.d_sums[path[position, row], 0] += d_scores[0, row]
            at.d_sums[path[position, row], 1] += d_scores[1, row] / f32(length)
        for position in range(d_log_probs.shape[1]):
            at.d_sums[path[position, row], 0] += total(d_log_probs[row, position])
    for node in range(start, stop):
        p = at.probs[node]
        log_p = at.log_probs[node]
        slope = at.d_sums[node, 1]
        offset = at.d_sums[node, 0] + slope * at.entropy[node]
        for j in range(len(p)):
            p[j] *= -(offset + slope * log_p[j])
    for row in range(len(message)):
        for position in range(_length(message[row], at.end)):
            at.probs[path[position, row], message[row, position]] += d_scores[0, row]
        for position in range(d_log_probs.shape[1]):
            add(at.probs[path[position, row]], d_log_probs[row, position])


@inlined
def _length(symbols: Indices, end: int) -> int:
    """Count a message's symbols, up to and including its end."""
    for position in range(len(symbols)):
        if symbols[position] == end:
            return position + 1
    return len(symbols)
