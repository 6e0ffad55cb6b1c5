"""A shortcut for the paper's own game: Receiver's head and the loss as kernels.

It is all that this engine knows of any task. Autograd would add half to a small step.
"""

from typing import NamedTuple, cast

import numpy as np
from torch import Tensor

from lewis_hydra.engines.shared.compiler import Floats, Indices, f32, kernel
from lewis_hydra.engines.shared.products import SET, Linear, Products, add_to_rows
from lewis_hydra.engines.shared.receiver import SharedReceiver
from lewis_hydra.engines.shared.softmax import softmax
from lewis_hydra.engines.shared.tree import Workspace, reached
from lewis_hydra.game.agents.sender_receiver import Receiver
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.game.tasks.reconstruction import Reconstruction


class ClassifyingReceiver(SharedReceiver):
    """A Receiver for reconstruction, whose head and loss need no autograd either."""

    TASK = Reconstruction  # exactly, since a subclass may have another loss

    def __init__(self, agent: Receiver, game: Round, space: Workspace, greedy: bool) -> None:
        super().__init__(agent, game, space, greedy)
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
        self.space.run(_Classifier.forward, self.classifier, self.count, self.wanted, loss)

    def head_backward(self, d_loss: Floats) -> None:
        self.space.run(_Classifier.backward, self.classifier, self.count, self.wanted, d_loss)

    def output(self) -> Tensor:
        return cast(Tensor, self.agent.head(self.states_at(0)).detach())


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

    def forward(self, count: int, targets: Indices, loss: Floats) -> None:
        """Fill `loss` [rows]. The `targets` [rows, i_att] are places among the logits."""
        logits = self.log_probs[:count]
        self.linear.apply(self.products, self.states[:count], logits)
        add_to_rows(logits, self.ruled_out)
        softmax(logits, self.i_val, self.probs[:count])
        _cross_entropy(logits, self.asked, targets, loss)

    def backward(self, count: int, targets: Indices, d_loss: Floats) -> None:
        d_logits = self.probs[:count]
        _cross_entropy_backward(d_logits, self.asked, targets, d_loss, self.mass[:count])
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
