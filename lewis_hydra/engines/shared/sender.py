"""Sender on a tree, whose roots are the distinct inputs of a batch."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    Operands,
    add,
    compilable,
    f32,
    kernel,
    store,
)
from lewis_hydra.engines.shared.gemm import transpose
from lewis_hydra.engines.shared.inspection import is_plain
from lewis_hydra.engines.shared.players import Gradients, array, backpropagate
from lewis_hydra.engines.shared.products import (
    ADD,
    SET,
    SMALL,
    Linear,
    add_at,
    add_to_rows,
    clear,
    views,
)
from lewis_hydra.engines.shared.scores import NO_D_LOG_PROBS, Distributions, score, score_backward
from lewis_hydra.engines.shared.softmax import likeliest, sample, softmax
from lewis_hydra.engines.shared.tree import SYMBOL, Passes, Tree, Workspace
from lewis_hydra.game.agents.sender_receiver import Sender
from lewis_hydra.game.agents.sets import SetEncoder
from lewis_hydra.game.round import Play, Round
from lewis_hydra.game.tasks.base import Trial
from lewis_hydra.training.batches import Batch

_NONE = np.empty((0, 0), f32)
NO_NODES = np.empty(0, np.int64)


class SharedSender:
    """Our Sender's player. Its first layer is a table of attributes, or else autograd's."""

    shares_prefixes = True

    def __init__(self, agent: Sender, game: Round, space: Workspace) -> None:
        self.agent = agent
        self.game = game
        self.space = space
        self.run = Passes(space.products, len(agent.cells))
        config = game.config
        # A user's encoder or view may be random, so that no two rows have the same first state.
        self.by_row = game.view is not None or not _is_our_encoder(agent.encoder)
        self.linear: Linear | None = None
        active = np.arange(space.rows)[:, None]
        self.entries = space.rows
        if config.game.inputs_are_one_hot and not (self.by_row or config.game.sender_sees_deal):
            sizes = config.game.input_sizes
            active = game.task.objects.inputs + max(sizes) * np.arange(len(sizes))
            self.entries = config.game.n_features
            self.linear = Linear.of(agent.encoder.weight, agent.encoder.bias)
        active = np.ascontiguousarray(active)
        end = config.channel.c_voc
        self.tree = TreeSender.of(agent, end, active, self.entries, space, self.shares_prefixes)

    def speak_greedily(self, trial: Trial) -> Indices:
        """Return the most likely symbols, [rows, c_len]."""
        self.encode(trial)
        self.run(TreeSender.speak, self.tree, self.entries, self.kinds, _NONE, self.message, _NONE)
        return self.message

    def speak(self, batch: Batch, scores: Floats) -> Indices:
        self.encode(batch.trial)
        self.uniform = array(batch.sampling)
        arguments = self.entries, self.kinds, self.uniform, self.message, scores
        self.run(TreeSender.speak, self.tree, *arguments)
        return self.message

    def encode(self, trial: Trial) -> None:
        """Begin a batch: fill the table, and note which of its `kinds` of input each row has."""
        rows = len(trial.items)
        self.trial = trial
        self.kinds = array(trial.items)
        self.message = np.full((rows, self.space.depth), -1)
        self.said: Indices | None = None  # with what follows the end, if that was asked for
        self.last_nodes = NO_NODES
        table = self.tree.table
        if self.linear:
            _tabulate(self.linear.weight, self.linear.bias, self.tree.active.shape[1], table)
            return
        if self.by_row:
            self.kinds = np.arange(rows)
        elif self.game.config.game.sender_sees_deal:
            copies = trial.copies
            self.kinds = np.arange(rows) // copies
            trial = trial.map(lambda part: part[::copies])
        else:
            distinct, self.kinds = np.unique(self.kinds, return_inverse=True)
            trial = Trial.of(torch.from_numpy(distinct))
        self.seen = self.game.inputs_of(trial)
        self.first = self.agent.encoder(self.seen)
        self.entries = len(self.seen)
        table[: self.entries] = self.first.detach().numpy()

    def inputs(self) -> Tensor:
        return self.seen if self.by_row else self.game.inputs_of(self.trial)

    def speech(self) -> tuple[Indices, Floats]:
        tree = self.tree
        said = self.message
        if self.game.config.channel.variable:
            tree = self.endless
            ended = self.tree.tree.path[1:, : len(said)].T < 0
            said = self.said = np.ascontiguousarray(np.where(ended, -1, said))
            unused = np.empty((2, len(said)), f32)
            self.run(TreeSender.speak, tree, self.entries, self.kinds, self.uniform, said, unused)
        return said, tree.at.log_probs.take(tree.tree.path[1:, : len(said)].T, axis=0)

    @cached_property
    def endless(self) -> "TreeSender":
        """A second tree. The first stops at a message's end, where Sender itself goes on."""
        tree = self.tree
        never = len(tree.embedding)
        endless = TreeSender.of(self.agent, never, tree.active, len(tree.table), self.space.spare)
        return endless._replace(table=tree.table)

    def state(self, play: Play) -> Floats:
        tree = self.tree.tree
        self.last_nodes = tree.path[:, : len(self.message)].max(axis=0)
        states: Floats = tree.layers[-1].output.take(self.last_nodes, axis=0)
        return states

    def backward(self, d_scores: Floats, gradients: Gradients) -> None:
        d_log_probs = gradients.get("log_probs", NO_D_LOG_PROBS)
        from_endless = self.said is not None and "log_probs" in gradients
        if from_endless:
            of_endless = self.said, np.zeros_like(d_scores), d_log_probs, NO_NODES, _NONE
            self.run(TreeSender.backward, self.endless, self.entries, *of_endless)
            d_log_probs = NO_D_LOG_PROBS
        d_state = gradients.get("sender_state", _NONE)
        d_results = d_scores, d_log_probs, self.last_nodes[: len(d_state)], d_state
        self.backward_to_table(d_results, gradients)

        d_table = self.tree.d_table[: self.entries]
        if from_endless:
            d_table += self.endless.d_table[: self.entries]
        if self.linear:
            terms = self.tree.active.shape[1]
            _tabulate_backward(d_table, terms, self.linear.d_weight, self.linear.d_bias)
        else:
            backpropagate([(self.first, d_table)])

    def backward_to_table(self, d_results: tuple[Operands, ...], gradients: Gradients) -> None:
        self.run(TreeSender.backward, self.tree, self.entries, self.message, *d_results)


def _is_our_encoder(encoder: nn.Module) -> bool:
    """Return whether Sender's first layers are only ours, and so alike for rows that are alike."""
    if not (is_plain(encoder, nn.Sequential) and is_plain(encoder[0], SetEncoder)):  # type: ignore[index]
        return is_plain(encoder, nn.Linear)
    sets, *last = encoder.children()
    return all(is_plain(layer, nn.Linear) for layer in (*sets.children(), *last))


@compilable
class TreeSender(NamedTuple):
    """Sender from its first state on.

    An input's first state is the sum of its `active` rows of `table`: one per attribute, or just
    one that holds the whole state. So its product with W_hh is a sum of rows too, which is
    quicker where the table has fewer entries than the batch has inputs.
    """

    tree: Tree
    active: Indices  # [inputs, terms]
    table: Floats  # [entries, H]
    d_table: Floats
    folded: Floats  # [entries, G * H] the table times W_hh; later, its gradient
    head: Linear
    head_transposed: Floats
    embedding: Floats
    d_embedding: Floats
    first_input: Floats  # [1, embedding]; to the tree it is one more symbol
    d_first_input: Floats
    said: Indices  # [rows] at the last position
    at: Distributions

    @classmethod
    def of(
        cls,
        sender: Sender,
        end: int,
        active: Indices,
        entries: int,
        space: Workspace,
        shares_prefixes: bool = True,
    ) -> "TreeSender":
        symbols, units = sender.head.weight.shape
        tree = Tree.of(sender.cells, symbols + 1, space, shares_prefixes)
        first_input, d_first_input = views(sender.first_input)
        return cls(
            tree,
            active,
            space("table", entries, units),
            space("d_table", entries, units),
            space("folded", entries, tree.layers[0].d_h.size),
            Linear.of(sender.head.weight, sender.head.bias),
            space("head", units, symbols),
            *views(sender.embedding),
            first_input[None],
            d_first_input[None],
            space.indices("said", space.rows),
            Distributions.of(symbols, end, space),
        )

    def speak(
        self, entries: int, inputs: Indices, uniform: Floats, message: Indices, scores: Floats
    ) -> None:
        """Fill `message` [rows, c_len] where it is -1, and fill `scores` [2, rows].

        The caller has filled so many `entries` of the table. Symbols are drawn with `uniform`
        [rows, c_len]. If that is empty they are greedy, and not scored.
        """
        tree = self.tree
        at = self.at
        said = self.said[: len(inputs)]
        self.begin_speaking(entries, inputs)
        for position in range(message.shape[1]):
            start, stop = self.find_logits(position, said)
            nodes = tree.path[position + 1][: len(inputs)]
            if len(uniform):
                softmax(at.log_probs[start:stop], len(self.embedding), at.probs[start:stop])
                sample(at.probs, nodes, uniform, position, said)
            else:
                likeliest(at.log_probs, nodes, said)
            pass_on(message, position, said, at.end)
        if len(uniform):
            score(at, tree.bounds[1], tree.bounds[-1], tree.path[1:], message, scores)

    def begin_speaking(self, entries: int, inputs: Indices) -> None:
        """Plant the tree, with the inputs' first states at its roots."""
        tree = self.tree
        products = tree.products
        symbols = len(self.embedding)
        bottom = tree.layers[0]
        roots = tree.plant(inputs)
        distinct = tree.links[SYMBOL][:roots]
        zeros = bottom.d_h.reshape(bottom.d_h.size)
        bottom.input.apply(SMALL, self.embedding, bottom.from_input[:symbols])
        bottom.input.apply(SMALL, self.first_input, bottom.from_input[symbols:])
        _look_up(self.table, self.active, distinct, zeros, bottom.output)
        if entries < roots:
            products.multiply(self.table[:entries], bottom.transposed, self.folded[:entries], SET)
            _look_up(self.folded, self.active, distinct, zeros, bottom.from_hidden)
        else:
            first = bottom.output[:roots]
            products.multiply(first, bottom.transposed, bottom.from_hidden[:roots], SET)
        transpose(self.head.weight, self.head_transposed)
        self.said[:] = symbols

    def find_logits(self, position: int, said: Indices) -> tuple[int, int]:
        """Go on from what was `said` before a position. Return the bounds of its nodes."""
        start, stop = self.tree.descend(position + 1, said)
        states = self.tree.layers[-1].operand[start:stop]
        logits = self.at.log_probs[start:stop]
        self.tree.products.multiply(states, self.head_transposed, logits, SET)
        add_to_rows(logits, self.head.bias)
        return start, stop

    def backward(
        self,
        entries: int,
        message: Indices,
        d_scores: Floats,
        d_log_probs: Floats,
        nodes: Indices,
        d_state: Floats,
    ) -> None:
        """Back-propagate as far as `d_table`. `d_state` is the gradient of the `nodes`' states."""
        self.begin_backward(message, d_scores, d_log_probs, nodes, d_state)
        for level in range(message.shape[1], 0, -1):
            self.tree.ascend(level)
        self.finish_backward(entries)

    def begin_backward(
        self,
        message: Indices,
        d_scores: Floats,
        d_log_probs: Floats,
        nodes: Indices,
        d_state: Floats,
    ) -> None:
        """Back-propagate as far as the top layer's `d_output`."""
        bounds = self.tree.bounds
        path = self.tree.path[1:]
        score_backward(self.at, bounds[1], bounds[-1], path, message, d_scores, d_log_probs)
        self.head_backward(nodes, d_state)

    def head_backward(self, nodes: Indices, d_state: Floats) -> None:
        """Do the same, from the logits' gradient in `at.probs`."""
        tree = self.tree
        d_output = tree.layers[-1].d_output
        roots = tree.bounds[1]
        count = tree.bounds[-1]
        tree.clear_gradients()
        clear(d_output[:roots])
        d_logits = self.at.probs[roots:count]
        self.head.learn(tree.products, tree.layers[-1].operand[roots:count], d_logits)
        tree.products.multiply(d_logits, self.head.weight, d_output[roots:count], SET)
        add_at(d_output, nodes, d_state)

    def finish_backward(self, entries: int) -> None:
        """Once the tree is ascended, find the other parameters' gradients, and the table's."""
        tree = self.tree
        products = tree.products
        bottom = tree.layers[0]
        roots = tree.bounds[1]
        tree.sum_gradients()

        d_symbols = tree.d_symbols[:-1]
        d_first = tree.d_symbols[-1:]
        bottom.input.learn(SMALL, self.embedding, d_symbols)
        bottom.input.learn(SMALL, self.first_input, d_first)
        SMALL.multiply(d_symbols, bottom.input.weight, self.d_embedding, ADD)
        SMALL.multiply(d_first, bottom.input.weight, self.d_first_input, ADD)

        distinct = tree.links[SYMBOL][:roots]
        d_table = self.d_table[:entries]
        d_weight = bottom.hidden.d_weight
        if entries < roots:
            d_folded = self.folded[:entries]
            clear(d_folded)
            _look_up_backward(bottom.from_hidden, self.active, distinct, d_folded)
            products.multiply(d_folded.T, self.table[:entries], d_weight, ADD)
            products.multiply(d_folded, bottom.recurrent, d_table, SET)
        else:
            d_from_first = bottom.from_hidden[:roots]
            products.multiply(d_from_first.T, bottom.output[:roots], d_weight, ADD)
            products.multiply(d_from_first, bottom.recurrent, bottom.d_output[:roots], ADD)
            clear(d_table)
        _look_up_backward(bottom.d_output, self.active, distinct, d_table)


@kernel
def _tabulate(weight: Floats, bias: Floats, terms: int, table: Floats) -> None:
    """Turn a linear layer on `terms` one-hot vectors into a table, with a row to add for each."""
    for i in range(len(table)):
        for j in range(len(bias)):
            table[i, j] = weight[j, i] + bias[j] * f32(1 / terms)


@kernel
def _tabulate_backward(d_table: Floats, terms: int, d_weight: Floats, d_bias: Floats) -> None:
    for i in range(len(d_table)):
        for j in range(len(d_bias)):
            d_weight[j, i] += d_table[i, j]
            d_bias[j] += d_table[i, j] * f32(1 / terms)


@kernel
def _look_up(table: Floats, active: Indices, inputs: Indices, zeros: Floats, out: Operands) -> None:
    """Sum the rows of `table` that are `active` for each input. `zeros` is space to work in."""
    zeros = zeros[: table.shape[1]]
    for i in range(len(inputs)):
        for k in range(active.shape[1]):
            add(zeros, table[active[inputs[i], k]])
        row = out[i]
        for j in range(len(row)):
            row[j] = store(zeros[j], out)
            zeros[j] = 0


@kernel
def _look_up_backward(d_out: Operands, active: Indices, inputs: Indices, d_table: Floats) -> None:
    for i in range(len(inputs)):
        for k in range(active.shape[1]):
            add(d_table[active[inputs[i], k]], d_out[i])


@kernel
def pass_on(message: Indices, position: int, said: Indices, end: int) -> None:
    """Write down what Sender `said`, unless the message has a symbol there already.

    Those who ended then have nothing to go on from.
    """
    for row in range(len(message)):
        if message[row, position] >= 0:
            said[row] = message[row, position]
        message[row, position] = end if said[row] < 0 else said[row]
        if said[row] == end:
            said[row] = -1
