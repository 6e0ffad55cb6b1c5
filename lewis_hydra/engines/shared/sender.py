"""Sender on a tree, whose roots are the distinct inputs of a batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.engines.shared.compiler import Floats, Indices, Operands, add, f32, kernel, store
from lewis_hydra.engines.shared.products import (
    ADD,
    SET,
    SMALL,
    Linear,
    add_to_rows,
    clear,
    transpose,
    views,
)
from lewis_hydra.engines.shared.softmax import likeliest, sample, softmax, total
from lewis_hydra.engines.shared.tree import SYMBOL, Tree, Workspace, reached
from lewis_hydra.game.agents.sender_receiver import Sender
from lewis_hydra.game.round import Round

_NONE = np.empty((0, 0), f32)


class SharedSender:
    """A Sender in any game. Its first layer is a table of attributes, or else autograd's."""

    def __init__(self, agent: Sender, game: Round, space: Workspace) -> None:
        self.agent = agent
        self.game = game
        self.space = space
        config = game.config
        # A user's encoder or view may be random, so that no two rows have the same first state.
        self.by_row = bool(config.agent.encoder or config.game.view)
        self.linear: Linear | None = None
        active = np.arange(space.rows)[:, None]
        self.entries = space.rows
        if not (self.by_row or config.game.has_features):
            sizes = config.game.sizes
            active = game.task.objects.attributes + max(sizes) * np.arange(len(sizes))
            self.entries = config.game.n_features
            self.linear = Linear.of(agent.encoder.weight, agent.encoder.bias)
        active = np.ascontiguousarray(active)
        self.tree = TreeSender.of(agent, config.channel.c_voc, active, self.entries, space)

    def speak(self, items: Tensor, uniform: Floats = _NONE, scores: Floats = _NONE) -> Indices:
        """Return the symbols [rows, c_len], which are greedy by default. See `TreeSender.speak`."""
        tree = self.tree
        inputs = np.ascontiguousarray(items.numpy())
        if self.linear:  # each of an input's entries brings a share of the bias
            np.add(self.linear.weight.T, self.linear.bias / tree.active.shape[1], out=tree.table)
        else:
            if self.by_row:
                inputs = np.arange(len(items))
            else:
                distinct, inputs = np.unique(inputs, return_inverse=True)
                items = torch.from_numpy(distinct)
            self.seen = self.game.inputs_of(items)
            self.first = self.agent.encoder(self.seen)
            self.entries = len(items)
            tree.table[: self.entries] = self.first.detach().numpy()
        message = np.empty((len(inputs), self.space.depth), np.int64)
        self.space.run(TreeSender.speak, tree, self.entries, inputs, uniform, message, scores)
        return message

    def backward(self, message: Indices, d_scores: Floats) -> None:
        self.space.run(TreeSender.backward, self.tree, self.entries, message, d_scores)
        d_table = self.tree.d_table[: self.entries]
        if self.linear:
            self.linear.d_weight[:] += d_table.T
            self.linear.d_bias[:] += d_table.sum(axis=0) / self.tree.active.shape[1]
        else:
            (self.first * torch.from_numpy(d_table)).sum().backward()

    def log_probs(self, rows: int) -> Tensor:
        """Return [rows, c_len, n_symbols] along the last messages, if none of them ended early."""
        return torch.from_numpy(self.tree.log_probs[self.tree.tree.path[1:, :rows].T])


class TreeSender(NamedTuple):
    """Sender from its first state on.

    An input's first state is the sum of its `active` rows of `table`: one per attribute, or just
    one that holds the whole state. So its product with W_hh is a sum of rows too, which is
    quicker where the table has fewer entries than the batch has inputs.
    """

    tree: Tree
    end: int  # the symbol that ends a message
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
    said: Indices  # [rows]
    probs: Floats  # [nodes, n_symbols]; later, the logits' gradient
    log_probs: Floats
    entropy: Floats  # [nodes]
    d_nodes: Floats  # [nodes, 2] the gradients of each one's log-probabilities and entropy

    @classmethod
    def of(
        cls, sender: Sender, end: int, active: Indices, entries: int, space: Workspace
    ) -> "TreeSender":
        symbols, units = sender.head.weight.shape
        tree = Tree.of(sender.cells, symbols + 1, space)
        first_input, d_first_input = views(sender.first_input)
        return cls(
            tree,
            end,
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
            space("probs", space.nodes, symbols),
            space("log_probs", space.nodes, symbols),
            space("entropy", space.nodes),
            space("d_nodes", space.nodes, 2),
        )

    def speak(
        self, entries: int, inputs: Indices, uniform: Floats, message: Indices, scores: Floats
    ) -> None:
        """Fill `message` [rows, c_len], and `scores` [2, rows] with log-probability and entropy.

        The caller has filled so many `entries` of the table. Symbols are drawn with `uniform`
        [rows, c_len]. If that is empty they are greedy, and not scored.
        """
        tree = self.tree
        products = self.tree.products
        symbols = len(self.embedding)
        bottom = tree.layers[0]
        top = tree.layers[-1]
        said = self.said[: len(inputs)]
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
        said[:] = symbols
        for position in range(message.shape[1]):
            start, stop = tree.descend(position + 1, said)
            node = tree.path[position + 1][: len(inputs)]
            logits = self.log_probs[start:stop]
            products.multiply(top.operand[start:stop], self.head_transposed, logits, SET)
            add_to_rows(logits, self.head.bias)
            if len(uniform):
                softmax(logits, symbols, self.probs[start:stop])
                sample(self.probs, node, uniform, position, said)
            else:
                likeliest(self.log_probs, node, said)
            _pass_on(message, position, said, self.end)
        if len(uniform):
            _score(
                self.probs, self.log_probs, self.entropy, tree.bounds, tree.path, message, scores
            )

    def backward(self, entries: int, message: Indices, d_scores: Floats) -> None:
        """Back-propagate the gradient of the last `speak`'s scores, as far as `d_table`."""
        tree = self.tree
        products = self.tree.products
        symbols = len(self.embedding)
        bottom = tree.layers[0]
        top = tree.layers[-1]
        start = tree.bounds[1]
        count = tree.bounds[-1]
        d_nodes = self.d_nodes[:count]
        d_logits = self.probs[start:count]
        clear(d_nodes)
        _score_backward(
            self.probs, self.log_probs, self.entropy, tree.path, message, d_scores, d_nodes
        )
        self.head.learn(products, top.operand[start:count], d_logits)
        clear(top.d_output[:start])
        products.multiply(d_logits, self.head.weight, top.d_output[start:count], SET)
        tree.ascend()

        d_symbols = bottom.d_from_input[:symbols]
        d_first = bottom.d_from_input[symbols:]
        bottom.input.learn(SMALL, self.embedding, d_symbols)
        bottom.input.learn(SMALL, self.first_input, d_first)
        SMALL.multiply(d_symbols, bottom.input.weight, self.d_embedding, ADD)
        SMALL.multiply(d_first, bottom.input.weight, self.d_first_input, ADD)

        distinct = tree.links[SYMBOL][:start]
        d_table = self.d_table[:entries]
        d_weight = bottom.hidden.d_weight
        if entries < start:
            d_folded = self.folded[:entries]
            clear(d_folded)
            _look_up_backward(bottom.from_hidden, self.active, distinct, d_folded)
            products.multiply(d_folded.T, self.table[:entries], d_weight, ADD)
            products.multiply(d_folded, bottom.recurrent, d_table, SET)
        else:
            d_from_first = bottom.from_hidden[:start]
            products.multiply(d_from_first.T, bottom.output[:start], d_weight, ADD)
            products.multiply(d_from_first, bottom.recurrent, bottom.d_output[:start], ADD)
            clear(d_table)
        _look_up_backward(bottom.d_output, self.active, distinct, d_table)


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
def _pass_on(message: Indices, position: int, said: Indices, end: int) -> None:
    """Write down what Sender `said`. Those who ended then have nothing to go on from."""
    for row in range(len(message)):
        message[row, position] = end if said[row] < 0 else said[row]
        if said[row] == end:
            said[row] = -1


@kernel
def _score(
    probs: Floats,
    log_probs: Floats,
    entropy: Floats,
    bounds: Indices,
    path: Indices,
    message: Indices,
    scores: Floats,
) -> None:
    """Fill `scores` [2, rows] with each message's log-probability and mean entropy."""
    terms = probs[0]  # a root says nothing, so its row is free
    for node in range(bounds[1], bounds[-1]):
        for j in range(len(terms)):
            terms[j] = probs[node, j] * log_probs[node, j]
        entropy[node] = -total(terms)
    for row in range(len(message)):
        log_prob = f32(0)
        summed = f32(0)
        reach = reached(path, row)
        for position in range(reach):
            node = path[position + 1, row]
            log_prob += log_probs[node, message[row, position]]
            summed += entropy[node]
        scores[0, row] = log_prob
        scores[1, row] = summed / f32(reach)


@kernel
def _score_backward(
    probs: Floats,
    log_probs: Floats,
    entropy: Floats,
    path: Indices,
    message: Indices,
    d_scores: Floats,
    d_nodes: Floats,
) -> None:
    """Overwrite `probs` with the logits' gradient. `d_nodes` [nodes, 2] starts at zero."""
    for row in range(len(message)):
        reach = reached(path, row)
        for position in range(reach):
            d_nodes[path[position + 1, row], 0] += d_scores[0, row]
            d_nodes[path[position + 1, row], 1] += d_scores[1, row] / f32(reach)
    for i in range(path[1, 0], len(d_nodes)):
        p = probs[i]
        log_p = log_probs[i]
        slope = d_nodes[i, 1]
        offset = d_nodes[i, 0] + d_nodes[i, 1] * entropy[i]
        for j in range(len(p)):
            p[j] *= -(offset + slope * log_p[j])
    for row in range(len(message)):
        for position in range(reached(path, row)):
            probs[path[position + 1, row], message[row, position]] += d_scores[0, row]
