"""A stack of recurrent cells run down a prefix tree, and back up it for the gradients.

Nodes are numbered level by level, so a level is a slice of every array, and one product gives
a weight's gradient for the whole tree.
"""

from collections.abc import Callable
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from lewis_hydra.engines.shared.cells import ByGate, Gru, Lstm
from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    compilable,
    compile_pass,
    inlined,
    kernel,
)
from lewis_hydra.engines.shared.products import ADD, SET, SMALL, Linear, Products, add_at, clear

_CACHE_LINE = 64
PARENT, SYMBOL, CHILD, SIBLING = range(4)  # the rows of a tree's `links`


class Workspace:
    """The arrays that all Senders, or all Receivers, work in."""

    def __init__(self, most_rows: int, depth: int, products: Products) -> None:
        self.rows = most_rows
        self.depth = depth
        self.nodes = most_rows * (depth + 1)
        self.products = products
        self.arrays: dict[object, NDArray[Any]] = {}

    def __call__(self, name: object, *shape: int, dtype: type = np.float32) -> NDArray[Any]:
        """Return the array of this name and shape, which starts as zeros."""
        if (name, shape) not in self.arrays:
            size = prod(shape) * np.dtype(dtype).itemsize
            memory = np.zeros(size + _CACHE_LINE, np.uint8)  # untouched rows cost none
            start = -memory.ctypes.data % _CACHE_LINE
            self.arrays[name, shape] = memory[start : start + size].view(dtype).reshape(shape)
        return self.arrays[name, shape]

    def indices(self, name: str, *shape: int) -> Indices:
        return self(name, *shape, dtype=np.int64)

    @cached_property
    def spare(self) -> "Workspace":
        """Another of the same size."""
        return Workspace(self.rows, self.depth, self.products)


class Passes:
    """Runs a player's passes. It compiles them, unless the products dwarf Python's calls."""

    def __init__(self, products: Products = SMALL, layers: int = 1) -> None:
        self.compiles = products is SMALL and layers == 1
        self.passes: dict[Callable[..., Any], Callable[..., Any]] = {}

    def __call__(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Run a pass, whose arguments must have the same types every time."""
        if method not in self.passes:
            self.passes[method] = compile_pass(method, *arguments) if self.compiles else method
        return self.passes[method](*arguments)


@compilable
class Tree(NamedTuple):
    """The distinct prefixes of a batch, and the layers' values at each."""

    products: Products
    layers: tuple[Gru | Lstm, ...]
    bounds: Indices  # level k is the nodes from bounds[k] to bounds[k + 1]
    # [4, nodes] Each one's parent, and the symbol that leads to it from there. Then its first
    # child and its next sibling, or -1.
    links: Indices
    path: Indices  # [levels, rows] each row's nodes, and -1 once it has ended
    slots: Indices  # space for a hash table
    shares_prefixes: bool  # or else each row has nodes of its own
    d_symbols: Floats  # [symbols, G * H] the gradient of the bottom layer's `from_input`
    d_embedded: Floats  # [nodes, embedding] space for `add_symbols_gradient`

    @classmethod
    def of(cls, cells: Any, symbols: int, space: Workspace, shares_prefixes: bool) -> "Tree":
        """Make a tree for a stack of cells, whose bottom layer reads one of so many symbols."""
        links = space.indices("links", 4, space.nodes)
        by_symbol = links[SYMBOL], symbols
        by_node = np.arange(space.nodes), space.nodes
        layers = [_layer(cells[0], 0, by_symbol, by_symbol if shares_prefixes else by_node, space)]
        layers += [_layer(cells[k], k, by_node, by_node, space) for k in range(1, len(cells))]
        bottom = layers[0]
        d_symbols = space("d_symbols", *bottom.from_input.shape)
        return cls(
            space.products,
            tuple(layers),
            space.indices("bounds", space.depth + 2),
            links,
            space.indices("path", space.depth + 1, space.rows),
            space.indices("slots", 4 * space.rows),
            shares_prefixes,
            bottom.d_from_input if shares_prefixes else d_symbols,
            space("d_embedded", space.nodes, bottom.input.weight.shape[1]),
        )

    def plant(self, kinds: Indices) -> int:
        """Make a root of zeros for each kind of row, and return their number.

        The caller fills the bottom layer's `from_input`, and may set its `output` and
        `from_hidden` at the roots.
        """
        zero = self.bounds[0]  # Numba would compile a kernel again for a literal 0
        roots: int = _branch(
            self.path, zero, kinds, self.slots, zero, self.links, self.shares_prefixes
        )
        self.bounds[1] = roots
        for layer in self.layers:
            clear(layer.output[:roots])
            clear(layer.memory[:roots])
            clear(layer.from_hidden[:roots])
            self.products.stage(layer.hidden.weight, layer.recurrent, layer.transposed)
        return roots

    def descend(self, level: int, said: Indices) -> tuple[int, int]:
        """Move each row down by the symbol `said`, compute that `level`, and return its bounds."""
        products = self.products
        start = self.bounds[level - 1]
        middle = self.bounds[level]
        end = _branch(self.path, level, said, self.slots, middle, self.links, self.shares_prefixes)
        self.bounds[level + 1] = end
        below = self.layers[0].operand
        for k in range(len(self.layers)):
            layer = self.layers[k]
            if k > 0:
                layer.input.apply(products, below[middle:end], layer.from_input[middle:end])
            if start > 0:
                hidden = layer.operand[start:middle]
                products.multiply(hidden, layer.transposed, layer.from_hidden[start:middle], SET)
            layer.forward(self.links[CHILD], self.links[SIBLING], start, middle)
            products.convert(layer.output[middle:end], layer.operand[middle:end])
            below = layer.operand
        return middle, end

    def clear_gradients(self) -> None:
        """Begin a backward pass. The caller fills the top layer's `d_output`."""
        count = self.bounds[-1]
        clear(self.d_symbols)
        for k in range(len(self.layers)):
            layer = self.layers[k]
            if k > 0 or not self.shares_prefixes:
                clear(layer.d_from_input[:count])
            if k < len(self.layers) - 1:
                clear(layer.d_output[:count])
            if len(layer.d_h) == 4:  # an LSTM's memory is apart from its output
                clear(layer.d_memory[:count])

    def ascend(self, level: int) -> None:
        """Back-propagate from a level to its parents. The levels below it must be done."""
        products = self.products
        start = self.bounds[level - 1]
        middle = self.bounds[level]
        end = self.bounds[level + 1]
        for k in range(len(self.layers) - 1, -1, -1):
            layer = self.layers[k]
            layer.backward(self.links[CHILD], self.links[SIBLING], start, middle)
            if start > 0:
                d_from_hidden = layer.from_hidden[start:middle]
                products.multiply(d_from_hidden, layer.recurrent, layer.d_output[start:middle], ADD)
            if k > 0:
                d_below = self.layers[k - 1].d_output[middle:end]
                products.multiply(layer.d_from_input[middle:end], layer.input.weight, d_below, ADD)

    def sum_gradients(self) -> None:
        """Add to the weights' gradients, once all levels are ascended.

        `d_symbols`, and the gradients at the bottom layer's roots, are left for the caller.
        """
        products = self.products
        roots = self.bounds[1]
        leaves = self.bounds[-2]
        count = self.bounds[-1]
        for k in range(len(self.layers)):
            layer = self.layers[k]
            d_from_hidden = layer.from_hidden[roots:leaves]
            hidden = layer.operand[roots:leaves]
            products.multiply(d_from_hidden.T, hidden, layer.hidden.d_weight, ADD)
            d_from_input = layer.d_from_input[roots:count]
            if k > 0:
                layer.input.learn(products, self.layers[k - 1].operand[roots:count], d_from_input)
            elif not self.shares_prefixes:
                add_at(self.d_symbols, self.links[SYMBOL][roots:count], d_from_input)

    def add_symbols_gradient(self, start: int, embedding: Floats, out: Floats) -> None:
        """Add to `out` the gradient of the one-hot symbols that led to the nodes from `start` on.

        Only a tree that shares no prefixes has it.
        """
        bottom = self.layers[0]
        d_embedded = self.d_embedded[: len(out)]
        d_from_input = bottom.d_from_input[start : start + len(out)]
        SMALL.multiply(d_from_input, bottom.input.weight, d_embedded, SET)
        SMALL.multiply(d_embedded, embedding.T, out, ADD)


def _layer(
    cell: nn.RNNCellBase,
    k: int,
    sources: tuple[Indices, int],
    targets: tuple[Indices, int],
    space: Workspace,
) -> Gru | Lstm:
    """Make layer `k`. `sources` and `targets` are each node's row, and the number of rows."""
    lstm = isinstance(cell, nn.LSTMCell)
    width, units = cell.weight_hh.shape
    hidden = Linear.of(cell.weight_hh, cell.bias_hh)
    output, d_output = space(("output", k), 2, space.nodes, units)
    memory, d_memory = space(("memory", k), 2, space.nodes, units) if lstm else (output, d_output)
    from_input = space(("from_input", k), sources[1], width)
    d_from_input = space(("d_from_input", k), targets[1], width)
    if space.products.bf16:
        from_hidden = space(("from_hidden", k), space.nodes, width, dtype=np.uint16)
        operand = space(("operand", k), space.nodes, units, dtype=np.uint16)
        recurrent = space(("W", k), width, units, dtype=np.uint16)
        transposed = recurrent.T
    else:
        from_hidden = space(("from_hidden", k), space.nodes, width)
        operand = output
        recurrent = hidden.weight
        transposed = space(("W", k), units, width)
    terms = from_input, d_from_input, from_hidden, hidden.bias, hidden.d_bias
    return (Lstm if lstm else Gru)(
        input=Linear.of(cell.weight_ih, cell.bias_ih),
        hidden=hidden,
        recurrent=recurrent,
        transposed=transposed,
        source=sources[0],
        target=targets[0],
        from_input=from_input,
        d_from_input=d_from_input,
        from_hidden=from_hidden,
        d_h=space(("d_h", k), width // units, units),
        gates=space(("gates", k), width // units, units),
        output=output,
        d_output=d_output,
        operand=operand,
        memory=memory,
        d_memory=d_memory,
        by_gate=ByGate(*(term.reshape(*term.shape[:-1], -1, units) for term in terms)),
    )


@kernel
def _branch(
    path: Indices,
    level: int,
    said: Indices,
    slots: Indices,
    count: int,
    links: Indices,
    shares: bool,
) -> int:
    """Lead each row on to `level`, by what it `said`, numbering new nodes from `count`.

    Return the new count. `slots` is space for a hash table of the new nodes.
    """
    slots = slots[: 4 * len(said)]
    slots[:] = -1
    for row, symbol in enumerate(said):
        if symbol < 0:
            path[level, row] = -1
            continue
        parent = path[level - 1, row] if level else -1
        scrambled = (parent * 100_003 + symbol) * 2654435761 & 0xFFFFFFFF
        slot = scrambled * len(slots) >> 32
        node = slots[slot] if shares else -1
        while node >= 0 and (links[PARENT, node] != parent or links[SYMBOL, node] != symbol):
            slot = slot + 1 if slot + 1 < len(slots) else 0
            node = slots[slot]
        if node < 0:
            node = slots[slot] = count
            count += 1
            links[PARENT, node] = parent
            links[SYMBOL, node] = symbol
            links[CHILD, node] = -1
            if level:
                links[SIBLING, node] = links[CHILD, parent]
                links[CHILD, parent] = node
        path[level, row] = node
    return count


@inlined
def reached(path: Indices, row: int) -> int:
    """Find the last level at which a row has a node."""
    level = len(path) - 1
    while path[level, row] < 0:
        level -= 1
    return level
