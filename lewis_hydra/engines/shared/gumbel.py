"""Straight-through Gumbel-softmax on trees, for messages of a fixed length.

Each row's symbols get a gradient of their own, so these trees share no prefix: a level has a node
for each row, in the rows' order.
"""

from typing import NamedTuple

import numpy as np

from lewis_hydra.engines.shared.compiler import Floats, Indices, Operands, f32, kernel
from lewis_hydra.engines.shared.players import Gradients
from lewis_hydra.engines.shared.products import ADD
from lewis_hydra.engines.shared.scores import score
from lewis_hydra.engines.shared.sender import SharedSender, TreeSender, pass_on
from lewis_hydra.engines.shared.softmax import likeliest, softmax, total
from lewis_hydra.engines.shared.tree import Workspace
from lewis_hydra.game.agents.sender_receiver import Sender
from lewis_hydra.game.round import Round
from lewis_hydra.training.batches import Batch
from lewis_hydra.training.estimators import SMALLEST_UNIFORM, Gumbel


class GumbelSender(SharedSender):
    """Our Sender's player under `Gumbel`."""

    shares_prefixes = False

    def __init__(self, agent: Sender, game: Round, space: Workspace, estimator: Gumbel) -> None:
        super().__init__(agent, game, space)
        self.estimator = estimator
        self.relaxed = _Relaxed(self.tree, *space("relaxed", 3, *self.tree.at.probs.shape))

    def speak(self, batch: Batch, scores: Floats) -> Indices:
        self.encode(batch.trial)
        self.temperature = self.estimator.temperature.item()
        noise = self._by_row(self.relaxed.perturbed)
        uniform = np.maximum(batch.sampling.numpy(), f32(SMALLEST_UNIFORM))
        noise[:] = -np.log(-np.log(uniform))
        arguments = self.entries, self.kinds, self.temperature, self.message, scores
        self.run(_Relaxed.speak, self.relaxed, *arguments)
        return self.message

    def backward_to_table(self, d_results: tuple[Operands, ...], gradients: Gradients) -> None:
        self._by_row(self.relaxed.d_said)[:] = gradients.get("said", 0)
        arguments = self.entries, self.temperature, self.message, *d_results
        self.run(_Relaxed.backward, self.relaxed, *arguments)

    def _by_row(self, values: Floats) -> Floats:
        """View values [nodes, n_symbols] as [rows, c_len, n_symbols]."""
        rows, c_len = self.message.shape
        return values[rows : rows * (c_len + 1)].reshape(c_len, rows, -1).swapaxes(0, 1)


class _Relaxed(NamedTuple):
    """Sender with the relaxed symbols behind its one-hot ones. Arrays are [nodes, n_symbols]."""

    sender: TreeSender
    perturbed: Floats  # at first the noise, then the relaxed symbols' logits
    soft: Floats  # the relaxed symbols
    d_said: Floats  # the one-hot symbols' gradient; later, what it adds to that of the logits

    def speak(
        self, entries: int, inputs: Indices, temperature: float, message: Indices, scores: Floats
    ) -> None:
        sender = self.sender
        tree = sender.tree
        at = sender.at
        said = sender.said[: len(inputs)]
        symbols = len(sender.embedding)
        sender.begin_speaking(entries, inputs)
        for position in range(message.shape[1]):
            start, stop = sender.find_logits(position, said)
            softmax(at.log_probs[start:stop], symbols, at.probs[start:stop])
            _perturb(at.log_probs[start:stop], temperature, self.perturbed[start:stop])
            likeliest(self.perturbed, tree.path[position + 1][: len(inputs)], said)
            softmax(self.perturbed[start:stop], symbols, self.soft[start:stop])
            pass_on(message, position, said, at.end)
        score(at, tree.bounds[1], tree.bounds[-1], tree.path[1:], message, scores)

    def backward(
        self,
        entries: int,
        temperature: float,
        message: Indices,
        d_scores: Floats,
        d_log_probs: Floats,
        nodes: Indices,
        d_state: Floats,
    ) -> None:
        """Do as `TreeSender.backward` does. `d_said` holds the gradient from outside Sender."""
        sender = self.sender
        tree = sender.tree
        rows, c_len = message.shape
        sender.begin_backward(message, d_scores, d_log_probs, nodes, d_state)
        for level in range(c_len, 0, -1):
            start = level * rows
            stop = start + rows
            d_said = self.d_said[start:stop]
            if level < c_len:  # Sender has read this symbol itself
                tree.add_symbols_gradient(stop, sender.embedding, d_said)
            _relax_backward(self.soft[start:stop], temperature, sender.at.terms, d_said)
            d_output = tree.layers[-1].d_output[start:stop]
            tree.products.multiply(d_said, sender.head.weight, d_output, ADD)
            tree.ascend(level)
        used = slice(rows, rows * (c_len + 1))
        sender.head.learn(tree.products, tree.layers[-1].operand[used], self.d_said[used])
        sender.finish_backward(entries)


@kernel
def _perturb(log_probs: Floats, temperature: float, noise: Floats) -> None:
    for i in range(len(noise)):
        for j in range(noise.shape[1]):
            noise[i, j] = (log_probs[i, j] + noise[i, j]) / f32(temperature)


@kernel
def _relax_backward(soft: Floats, temperature: float, terms: Floats, d_said: Floats) -> None:
    """Take `d_said` back through the softmax, in place."""
    for i in range(len(soft)):
        for j in range(len(terms)):
            terms[j] = soft[i, j] * d_said[i, j]
        mean = total(terms)
        for j in range(len(terms)):
            d_said[i, j] = (terms[j] - soft[i, j] * mean) / f32(temperature)
