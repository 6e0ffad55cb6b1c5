"""Receiver on a tree with one root. Its head and the task's loss are left to autograd."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.engines.shared.compiler import Floats, Indices, kernel
from lewis_hydra.engines.shared.products import ADD, SMALL, add_at, clear, views
from lewis_hydra.engines.shared.tree import Tree, Workspace, reached
from lewis_hydra.game.agents.sender_receiver import Receiver
from lewis_hydra.game.round import Round
from lewis_hydra.game.tasks.base import Trial

NO_NOISE = np.empty((0, 0), np.int64)


class SharedReceiver:
    """A Receiver in any game. Each method goes on from what the last `read` left."""

    def __init__(self, agent: Receiver, game: Round, space: Workspace, greedy: bool) -> None:
        self.agent = agent
        self.game = game
        self.space = space
        config = game.config
        guesses = config.channel.c_len if config.agent.impatient and not greedy else 1
        self.tree = TreeReceiver.of(agent, config.channel.c_voc, guesses, space)

    def read(self, message: Indices, noise: Indices = NO_NOISE) -> None:
        self.rows = len(message)
        self.count = self.space.run(TreeReceiver.read, self.tree, message, noise)

    def states_at(self, guess: int) -> Tensor:
        """Return the states [rows, H] that lie `guess` symbols before each message's end.

        A message that is too short for that gets any state.
        """
        places = self.tree.asked[guess, : self.rows]
        return torch.from_numpy(self.tree.states.take(places, axis=0, mode="clip"))

    def head_forward(self, trial: Trial, loss: Floats) -> None:
        """Fill `loss` [rows] with the task's loss, which is a mean if Receiver is impatient."""
        task = self.game.task
        asked = self.tree.asked[:, : self.rows]
        context = task.context(trial, self.game.view)
        self.states = [self.states_at(guess).requires_grad_() for guess in range(len(asked))]
        self.outputs = [self.agent.head(states, **context).float() for states in self.states]
        losses = [task.cost(output, trial) for output in self.outputs]
        self.loss = losses[0]
        if len(losses) > 1:
            made = torch.from_numpy(asked >= 0)
            self.loss = torch.stack(losses).where(made, 0).sum(dim=0) / made.sum(dim=0)
        loss[:] = self.loss.detach().numpy()

    def head_backward(self, d_loss: Floats) -> None:
        (self.loss @ torch.from_numpy(d_loss)).backward()  # given a gradient, it would import SymPy
        clear(self.tree.d_states[: self.count])
        for states, places in zip(self.states, self.tree.asked, strict=True):
            if states.grad is not None:
                add_at(self.tree.d_states, places[: self.rows], states.grad.numpy())

    def output(self) -> Tensor:
        """Return Receiver's output [rows, ...] after the whole of each message."""
        return self.game.task.answer(self.outputs[0]).detach()

    def backward(self, d_loss: Floats) -> None:
        self.head_backward(d_loss)
        self.space.run(TreeReceiver.backward, self.tree, self.count)


class TreeReceiver(NamedTuple):
    """Receiver without its head. It has a state for each distinct thing that it has heard."""

    tree: Tree
    end: int  # the symbol that ends a message
    embedding: Floats
    d_embedding: Floats
    heard: Indices  # [rows]
    place: Indices  # [nodes] among the `states`, or -1
    nodes: Indices  # [distinct guesses] the node of each of the `states`
    asked: Indices  # [guesses of a row, rows] the places of their states, the last first, then -1
    states: Floats  # [distinct guesses, H]
    d_states: Floats

    @classmethod
    def of(cls, receiver: Receiver, end: int, guesses: int, space: Workspace) -> "TreeReceiver":
        """Make one that guesses after each of a message's last `guesses` symbols."""
        tree = Tree.of(receiver.cells, len(receiver.embedding), space)
        units = tree.layers[-1].output.shape[1]
        return cls(
            tree,
            end,
            *views(receiver.embedding),
            space.indices("heard", space.rows),
            space.indices("place", space.nodes),
            space.indices("nodes", guesses * space.rows),
            space.indices("asked", guesses, space.rows),
            *space("states", 2, guesses * space.rows, units),
        )

    def read(self, message: Indices, noise: Indices) -> int:
        """Fill `states` and `asked`, and return the number of states.

        Both arguments are [rows, c_len], but `noise` is empty if there is none.
        """
        tree = self.tree
        heard = self.heard[: len(message)]
        bottom = tree.layers[0]
        top = tree.layers[-1]
        heard[:] = 0
        tree.plant(heard)
        bottom.input.apply(SMALL, self.embedding, bottom.from_input)
        for position in range(message.shape[1]):
            _take_in(message, position, noise, self.end, heard)
            tree.descend(position + 1, heard)
        place = self.place[: tree.bounds[-1]]
        count: int = _ask(tree.path, len(message), place, self.nodes, self.asked)
        clear(self.states[:count])
        add_at(self.states, place, top.output)
        return count

    def backward(self, count: int) -> None:
        """Back-propagate `d_states`, the gradient of what the last `read` gave."""
        tree = self.tree
        bottom = tree.layers[0]
        top = tree.layers[-1]
        clear(top.d_output[: tree.bounds[-1]])
        add_at(top.d_output, self.nodes[:count], self.d_states)
        tree.ascend()
        bottom.input.learn(SMALL, self.embedding, bottom.d_from_input)
        SMALL.multiply(bottom.d_from_input, bottom.input.weight, self.d_embedding, ADD)


@kernel
def _take_in(message: Indices, position: int, noise: Indices, end: int, heard: Indices) -> None:
    """Fill `heard` with the symbol or the noise at a position, or with -1 after a message's end."""
    for row in range(len(message)):
        if position and (heard[row] == end or heard[row] < 0):
            heard[row] = -1
        elif len(noise) and noise[row, position] >= 0 and message[row, position] != end:
            heard[row] = noise[row, position]
        else:
            heard[row] = message[row, position]


@kernel
def _ask(path: Indices, rows: int, place: Indices, nodes: Indices, asked: Indices) -> int:
    """Number the nodes at which Receiver guesses, and return how many there are.

    `place` [nodes] gets each one's number or -1. `asked` [guesses, rows] gets those of a row's
    last nodes, backwards from its end, as many as it has rows.
    """
    place[:] = -1
    count = 0
    for row in range(rows):
        last = reached(path, row)
        for guess in range(len(asked)):
            asked[guess, row] = -1
            if guess < last:
                node = path[last - guess, row]
                if place[node] < 0:
                    place[node] = count
                    nodes[count] = node
                    count += 1
                asked[guess, row] = place[node]
    return count
