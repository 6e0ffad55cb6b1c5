"""A shortcut for the paper's own game: Receiver's head and the loss as kernels.

It is all that this engine knows of any task. Autograd would add half to a small step.
"""

from typing import NamedTuple, cast

import numpy as np

from lewis_hydra.engines.shared.compiler import Floats, Indices, f32, kernel
from lewis_hydra.engines.shared.inspection import is_plain
from lewis_hydra.engines.shared.products import SET, Linear, Products, add_at, add_to_rows
from lewis_hydra.engines.shared.receiver import SharedReceiver
from lewis_hydra.engines.shared.softmax import softmax
from lewis_hydra.engines.shared.tree import Workspace, reached
from lewis_hydra.game.agents.sender_receiver import Receiver, ShapedLinear
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.game.tasks.reconstruction import Reconstruction

_NONE = np.empty((0, 0), f32)


class ClassifyingReceiver(SharedReceiver):
    """Our Receiver's player in reconstruction, whose head and loss need no autograd either."""

    @staticmethod
    def suits(agent: Receiver, game: Round) -> bool:
        """The types must match exactly, since a subclass may have another loss."""
        return type(game.task) is Reconstruction and is_plain(agent.head, ShapedLinear)

    def __init__(
        self, agent: Receiver, game: Round, space: Workspace, guesses: int, shares_prefixes: bool
    ) -> None:
        super().__init__(agent, game, space, guesses, shares_prefixes)
        task = cast(Reconstruction, game.task)
        tree = self.tree
        ruled_out = task.ruled_out.numpy().ravel()
        i_att, i_val = task.output_shape
        self.targets = task.objects.attributes + i_val * np.arange(i_att)
        self.classifier = _Classifier(
            space.products,
            Linear.of(*agent.head.parameters()),
            i_val,
            ruled_out,
            tree.asked,
            tree.states,
            tree.d_states,
            space("probs", len(tree.states), len(ruled_out)),
            space("log_probs", len(tree.states), len(ruled_out)),
            space("mass", len(tree.states)),
        )

    def head_forward(self, trial: Trial, loss: Floats) -> None:
        self.wanted = self.targets.take(trial.items.numpy(), axis=0)
        self.run(_Classifier.forward, self.classifier, self.count, self.wanted, loss)

    def head_backward(self, d_loss: Floats, d_output: Floats | None) -> None:
        d_logits = _NONE if d_output is None else d_output.reshape(self.rows, -1)
        self.run(_Classifier.backward, self.classifier, self.count, self.wanted, d_loss, d_logits)

    def output(self) -> Floats:
        classifier = self.classifier
        logits = classifier.log_probs[: self.count]  # the backward pass does not need them
        self.run(_Classifier.find_logits, classifier, logits)
        by_row = logits.take(classifier.asked[0, : self.rows], axis=0)
        return by_row.reshape(self.rows, -1, classifier.i_val)


class _Classifier(NamedTuple):
    """A linear layer with a cross-entropy for each attribute, once for each distinct state."""

    products: Products
    linear: Linear
    i_val: int
    ruled_out: Floats  # [i_att * i_val] to add to the logits
    asked: Indices
    states: Floats
    d_states: Floats
    probs: Floats  # [states, i_att * i_val]; later, the logits' gradient
    log_probs: Floats
    mass: Floats  # [states] the summed gradient of the losses that each has a share in

    def find_logits(self, logits: Floats) -> None:
        self.linear.apply(self.products, self.states[: len(logits)], logits)

    def forward(self, count: int, targets: Indices, loss: Floats) -> None:
        """Fill `loss` [rows]. The `targets` [rows, i_att] are places among the logits."""
        logits = self.log_probs[:count]
        self.linear.apply(self.products, self.states[:count], logits)
        add_to_rows(logits, self.ruled_out)
        softmax(logits, self.i_val, self.probs[:count])
        _cross_entropy(logits, self.asked, targets, loss)

    def backward(self, count: int, targets: Indices, d_loss: Floats, d_output: Floats) -> None:
        """`d_output` [rows, i_att * i_val] is empty, unless a method's loss has read the output."""
        d_logits = self.probs[:count]
        _cross_entropy_backward(d_logits, self.asked, targets, d_loss, self.mass[:count])
        add_at(d_logits, self.asked[0][: len(d_output)], d_output)
        self.linear.learn(self.products, self.states[:count], d_logits)
        self.products.multiply(d_logits, self.linear.weight, self.d_states[:count], SET)


@kernel
def _cross_entropy(log_probs: Floats, asked: Indices, targets: Indices, loss: Floats) -> None:
    """Fill `loss` with each row's mean over its attributes and the guesses `asked` of it."""
    for row in range(len(targets)):
        guesses = reached(asked, row) + 1
        total = f32(0)
        for guess in range(guesses):
            for k in range(targets.shape[1]):
                total -= log_probs[asked[guess, row], targets[row, k]]
        loss[row] = total / f32(guesses * targets.shape[1])


@kernel
def _cross_entropy_backward(
    probs: Floats, asked: Indices, targets: Indices, d_loss: Floats, mass: Floats
) -> None:
    """Overwrite `probs` with the logits' gradient."""
    mass[:] = 0
    for row in range(len(targets)):
        guesses = reached(asked, row) + 1
        for guess in range(guesses):
            mass[asked[guess, row]] += d_loss[row] / f32(guesses * targets.shape[1])
    for i in range(len(probs)):
        p = probs[i]
        scale = mass[i]
        for j in range(len(p)):
            p[j] *= scale
    for row in range(len(targets)):
        guesses = reached(asked, row) + 1
        share = d_loss[row] / f32(guesses * targets.shape[1])
        for guess in range(guesses):
            for k in range(targets.shape[1]):
                probs[asked[guess, row], targets[row, k]] -= share
