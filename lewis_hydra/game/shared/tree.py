"""A stack of recurrent cells run down a prefix tree, and back up it for the gradients.

Nodes are numbered level by level, so a level is a slice of every array, and one product gives
a weight's gradient for the whole tree. The arrays are reused from batch to batch.
"""

from itertools import pairwise
from typing import cast

import numpy as np
from torch import nn

from lewis_hydra.game.agents import Recurrence
from lewis_hydra.game.shared import gates, kernels
from lewis_hydra.game.shared.compiler import Floats, Indices
from lewis_hydra.game.shared.products import Products, Weights, column_sums


class Layer:
    """One cell's parameters, and its values at every node. Shapes are those of `gates`."""

    def __init__(self, cell: nn.RNNCellBase, nodes: int, *, bottom: bool) -> None:
        self.w_ih, self.b_ih = Weights.of(cell.weight_ih), Weights.of(cell.bias_ih)
        self.w_hh, self.b_hh = Weights.of(cell.weight_hh), Weights.of(cell.bias_hh)
        lstm, hidden = isinstance(cell, nn.LSTMCell), cell.hidden_size
        self.forward = gates.lstm_forward if lstm else gates.gru_forward
        self.backward = gates.lstm_backward if lstm else gates.gru_backward
        self.gates = (4 if lstm else 3, hidden)

        def per_node(*shape: int) -> Floats:
            return np.empty((nodes, *shape), np.float32)  # untouched rows cost no memory

        self.output, self.d_output = per_node(hidden), per_node(hidden)
        self.memory = per_node(hidden) if lstm else self.output
        self.d_memory = per_node(hidden) if lstm else self.d_output
        self.saved = per_node(4, hidden)
        # The backward pass overwrites these two with their gradients.
        self.from_hidden = per_node(len(self.b_hh.value))
        self.from_input = per_node(0 if bottom else len(self.b_ih.value))

    def by_gate(self, rows: Floats) -> Floats:
        return rows.reshape(-1, *self.gates)


class Tree:
    def __init__(self, cells: Recurrence, rows: int, depth: int) -> None:
        nodes = rows * (depth + 1)
        stack = cast(list[nn.RNNCellBase], list(cells))
        self.layers = [Layer(cell, nodes, bottom=cell is stack[0]) for cell in stack]
        self.bottom, self.top = self.layers[0], self.layers[-1]
        self.parent, self.symbol = np.empty(nodes, np.int64), np.empty(nodes, np.int64)
        self.itself = np.arange(nodes)
        self.slots = np.empty(4 * rows, np.int64)
        self.bounds = [0]  # level k is the nodes from bounds[k] to bounds[k + 1]

    def plant(self, roots: int, embedding: Floats, products: Products) -> None:
        """Begin with roots of zeros. The caller may then set `output` and `from_hidden` there."""
        self.bounds, self.embedding, self.products = [0, roots], embedding, products
        for layer in self.layers:
            layer.output[:roots] = layer.memory[:roots] = layer.from_hidden[:roots] = 0
        # The input side of the bottom layer's gates takes one value per symbol.
        self.table = embedding @ self.bottom.w_ih.value.T + self.bottom.b_ih.value

    def branch(self, node: Indices, said: Indices, count: int) -> int:
        slots = self.slots[: 4 * len(node)]
        return int(kernels.branch(node, said, slots, count, self.parent, self.symbol))

    def descend(self, node: Indices, said: Indices) -> slice:
        """Move each row's `node` to its child for the symbol `said`, and compute that level."""
        parents = slice(*self.bounds[-2:])
        level = slice(parents.stop, self.branch(node, said, parents.stop))
        self.bounds.append(level.stop)
        multiply, from_input, source = self.products.multiply, self.table, self.symbol
        for below, layer in pairwise([None, *self.layers]):
            assert layer is not None
            if below is not None:
                from_input, source = layer.from_input, self.itself
                multiply(below.output[level], layer.w_ih.value.T, from_input[level])
                from_input[level] += layer.b_ih.value
            if parents.start > 0:
                multiply(layer.output[parents], layer.w_hh.value.T, layer.from_hidden[parents])
            layer.forward(
                level.start,
                level.stop,
                self.parent,
                source,
                layer.by_gate(from_input),
                layer.by_gate(layer.from_hidden),
                layer.b_hh.value.reshape(layer.gates),
                layer.output,
                layer.memory,
                layer.saved,
            )
        return level

    def ascend(self, weight: Weights, bias: Weights, d_logits: Floats) -> Floats:
        """Back-propagate from a linear head on the last nodes; return the embedding's gradient.

        The gradients of the roots' `output` and `from_hidden` are left for the caller.
        """
        products, count = self.products, self.bounds[-1]
        headed, grown = slice(count - len(d_logits), count), slice(self.bounds[1], count)
        products.add_gradients(weight, bias, self.top.output[headed], d_logits)
        self.top.d_output[: headed.start] = 0
        products.multiply(d_logits, weight.value, self.top.d_output[headed])

        for layer, below in pairwise(reversed(self.layers)):
            d_from_input = layer.from_input
            d_from_input[grown] = 0
            self._ascend_layer(layer, self.itself, d_from_input)
            products.add_gradients(layer.w_ih, layer.b_ih, below.output[grown], d_from_input[grown])
            below.d_output[: grown.start] = 0
            products.multiply(d_from_input[grown], layer.w_ih.value, below.d_output[grown])

        bottom, d_table = self.bottom, np.zeros_like(self.table)
        self._ascend_layer(bottom, self.symbol, d_table)
        Products().add_gradients(bottom.w_ih, bottom.b_ih, self.embedding, d_table)
        return d_table @ bottom.w_ih.value

    def _ascend_layer(self, layer: Layer, source: Indices, d_from_input: Floats) -> None:
        bounds, d_from_hidden = self.bounds, layer.from_hidden
        if layer.d_memory is not layer.d_output:
            layer.d_memory[: bounds[-1]] = 0
        for k in range(len(bounds) - 2, 0, -1):
            parents = slice(bounds[k - 1], bounds[k])
            d_from_hidden[parents] = 0
            layer.backward(
                bounds[k],
                bounds[k + 1],
                self.parent,
                source,
                layer.memory,
                layer.saved,
                layer.d_output,
                layer.d_memory,
                layer.by_gate(d_from_input),
                layer.by_gate(d_from_hidden),
            )
            if k > 1:
                d_through_gates = self.products.multiply(d_from_hidden[parents], layer.w_hh.value)
                layer.d_output[parents] += d_through_gates
        inner = slice(bounds[1], bounds[-2])  # neither roots nor leaves
        layer.w_hh.add(self.products.outer(d_from_hidden[inner], layer.output[inner]))
        layer.b_hh.add(column_sums(d_from_hidden[: inner.stop]))
