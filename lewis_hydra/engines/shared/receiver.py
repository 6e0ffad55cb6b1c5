"""Receiver on a tree with one root. Its head and the task's loss are left to autograd."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.engines.shared.compiler import Floats, Indices, f32, kernel
from lewis_hydra.engines.shared.players import Gradients, array, backpropagate
from lewis_hydra.engines.shared.products import ADD, SMALL, add_at, clear, views
from lewis_hydra.engines.shared.tree import Passes, Tree, Workspace, reached
from lewis_hydra.game.agents.sender_receiver import Receiver
from lewis_hydra.game.round import Play, Round
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.training.batches import Batch

_NO_NOISE = np.empty((0, 0), np.int64)


class SharedReceiver:
    """Our Receiver's player, in any game.

    It guesses after each of a message's last `guesses` symbols. If it `shares_prefixes`, the
    message gets no gradient.
    """

    def __init__(
        self,
        agent: Receiver,
        game: Round,
        space: Workspace,
        guesses: int = 1,
        shares_prefixes: bool = True,
    ) -> None:
        self.agent = agent
        self.game = game
        self.run = Passes(space.products, len(agent.cells))
        self.tree = TreeReceiver.of(
            agent, game.config.channel.c_voc, guesses, space, shares_prefixes
        )
        self.seen: dict[str, Any] = {}

    def answer_greedily(self, message: Indices, trial: Trial) -> Tensor:
        """Return Receiver's output, without noise."""
        self._read(message, _NO_NOISE)
        return self._ask_head(torch.from_numpy(self._states_at(0)), self.game.task.context(trial))

    def answer(self, play: Play, batch: Batch, message: Indices, loss: Floats) -> None:
        self._read(
            message, array(batch.corruption) if self.game.config.channel.noise else _NO_NOISE
        )
        self.head_forward(batch.trial, loss)

    def _read(self, message: Indices, noise: Indices) -> None:
        self.rows = len(message)
        self.noise = noise
        self.count = self.run(TreeReceiver.read, self.tree, message, noise)

    def _states_at(self, guess: int) -> Floats:
        """Return the states [rows, H] that lie `guess` symbols before each message's end.

        A message that is too short for that gets any state.
        """
        return self.tree.states.take(self.tree.asked[guess, : self.rows], axis=0, mode="clip")

    def _ask_head(self, states: Tensor, seen: dict[str, Any]) -> Tensor:
        output: Tensor = self.game.task.ask(self.agent.head, states, seen)
        return output.float()

    def head_forward(self, trial: Trial, loss: Floats) -> None:
        """Fill `loss` [rows] with the task's loss, which is a mean if Receiver is impatient."""
        task = self.game.task
        asked = self.tree.asked[:, : self.rows]
        self.seen = task.context(trial, self.game.view)
        self.states = [torch.from_numpy(self._states_at(guess)) for guess in range(len(asked))]
        outputs = [self._ask_head(states.requires_grad_(), self.seen) for states in self.states]
        self.all_trials = outputs[0]
        self.last_output: Tensor | None = None
        losses = [task.cost(output, trial) for output in outputs]
        self.loss = losses[0]
        if len(losses) > 1:
            made = torch.from_numpy(asked >= 0)
            self.loss = torch.stack(losses).where(made, 0).sum(dim=0) / made.sum(dim=0)
        loss[:] = self.loss.detach().numpy()

    def head_backward(self, d_loss: Floats, d_output: Floats | None) -> None:
        """Fill the tree's `d_states`."""
        backpropagate([(self.loss, d_loss), (self.last_output, d_output)])
        clear(self.tree.d_states[: self.count])
        for states, places in zip(self.states, self.tree.asked, strict=True):
            if states.grad is not None:
                add_at(self.tree.d_states, places[: self.rows], array(states.grad))

    def heard(self, play: Play, batch: Batch) -> Tensor:
        return self.game.carry(play.message, batch.corruption)

    def output(self) -> Floats:
        if self.last_output is None:
            with torch.enable_grad():
                self.last_output = self.game.task.answer(self.all_trials)
        return self.last_output.detach().numpy().copy()

    def state(self, play: Play) -> Floats:
        return self._states_at(0)

    def backward(self, d_loss: Floats, gradients: Gradients) -> None:
        tree = self.tree
        self.head_backward(d_loss, gradients.get("output"))
        if "receiver_state" in gradients:
            add_at(tree.d_states, tree.asked[0, : self.rows], gradients["receiver_state"])
        self.run(TreeReceiver.backward, tree, self.count)
        if not tree.tree.shares_prefixes:
            d_heard = np.zeros((tree.tree.bounds[-1] - self.rows, len(tree.embedding)), f32)
            self.run(Tree.add_symbols_gradient, tree.tree, self.rows, tree.embedding, d_heard)
            d_said = d_heard.reshape(-1, self.rows, len(tree.embedding)).swapaxes(0, 1)
            if len(self.noise):
                d_said[self.noise >= 0] = 0
            gradients["said"] = gradients["said"] + d_said if "said" in gradients else d_said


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
    def of(
        cls, receiver: Receiver, end: int, guesses: int, space: Workspace, shares_prefixes: bool
    ) -> "TreeReceiver":
        tree = Tree.of(receiver.cells, len(receiver.embedding), space, shares_prefixes)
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
        tree.clear_gradients()
        for level in range(len(tree.path) - 1, 0, -1):
            tree.ascend(level)
        tree.sum_gradients()
        bottom.input.learn(SMALL, self.embedding, tree.d_symbols)
        SMALL.multiply(tree.d_symbols, bottom.input.weight, self.d_embedding, ADD)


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
