"""A stack of recurrent cells run down a prefix tree, and back up it for the gradients.

Nodes are numbered level by level, so a level is a slice of every array, and one product gives
a weight's gradient for the whole tree.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from lewis_hydra.engines.shared.cells import ByGate, Gru, Lstm
from lewis_hydra.engines.shared.compiler import Indices, compilable, compile_pass, inlined, kernel
from lewis_hydra.engines.shared.products import ADD, SET, SMALL, Linear, Products, clear

_CACHE_LINE = 64
PARENT, SYMBOL, CHILD, SIBLING = range(4)  # the rows of a tree's `links`


class Workspace:
    """The arrays that all Senders, or all Receivers, work in, and the passes that work on them."""

    def __init__(self, most_rows: int, depth: int, layers: int, products: Products) -> None:
        self.rows = most_rows
        self.depth = depth
        self.nodes = most_rows * (depth + 1)
        self.products = products
        self.arrays: dict[object, NDArray[Any]] = {}
        self.compiles = products is SMALL and layers == 1  # else products dwarf Python's calls
        self.passes: dict[Callable[..., Any], Callable[..., Any]] = {}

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

    def run(self, method: Callable[..., Any], *arguments: Any) -> Any:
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

    @classmethod
    def of(cls, cells: Any, symbols: int, space: Workspace) -> "Tree":
        """Make a tree for a stack of cells, whose bottom layer reads one of so many symbols."""
        links = space.indices("links", 4, space.nodes)
        layers = [_layer(cells[0], 0, links[SYMBOL], symbols, space)]
        for k in range(1, len(cells)):
            layers.append(_layer(cells[k], k, np.arange(space.nodes), space.nodes, space))
        return cls(
            space.products,
            tuple(layers),
            space.indices("bounds", space.depth + 2),
            links,
            space.indices("path", space.depth + 1, space.rows),
            space.indices("slots", 4 * space.rows),
        )

    def plant(self, kinds: Indices) -> int:
        """Make a root of zeros for each kind of row, and return their number.

        The caller fills the bottom layer's `from_input`, and may set its `output` and
        `from_hidden` at the roots.
        """
        zero = self.bounds[0]  # Numba would compile a kernel again for a literal 0
        roots: int = _branch(self.path, zero, kinds, self.slots, zero, self.links)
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
        end = _branch(self.path, level, said, self.slots, middle, self.links)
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

    def ascend(self) -> None:
        """Back-propagate the top layer's `d_output`.

        The bottom layer's `d_from_input`, and the gradients at its roots, are left for the caller.
        """
        products = self.products
        bounds = self.bounds
        roots = bounds[1]
        leaves = bounds[-2]
        count = bounds[-1]
        for k in range(len(self.layers) - 1, -1, -1):
            layer = self.layers[k]
            d_from_hidden = layer.from_hidden
            clear(layer.d_from_input[:count] if k > 0 else layer.d_from_input)
            if len(layer.d_h) == 4:  # an LSTM's memory is apart from its output
                clear(layer.d_memory[:count])
            for level in range(len(bounds) - 3, -1, -1):
                start = bounds[level]
                end = bounds[level + 1]
                layer.backward(self.links[CHILD], self.links[SIBLING], start, end)
                if level > 0:
                    d_hidden = layer.d_output[start:end]
                    products.multiply(d_from_hidden[start:end], layer.recurrent, d_hidden, ADD)
            hidden = layer.operand[roots:leaves]
            products.multiply(d_from_hidden[roots:leaves].T, hidden, layer.hidden.d_weight, ADD)
            if k > 0:
                below = self.layers[k - 1]
                d_from_input = layer.d_from_input[roots:count]
                layer.input.learn(products, below.operand[roots:count], d_from_input)
                clear(below.d_output[:roots])
                products.multiply(
                    d_from_input, layer.input.weight, below.d_output[roots:count], SET
                )


def _layer(
    cell: nn.RNNCellBase, k: int, source: Indices, sources: int, space: Workspace
) -> Gru | Lstm:
    lstm = isinstance(cell, nn.LSTMCell)
    width, units = cell.weight_hh.shape
    hidden = Linear.of(cell.weight_hh, cell.bias_hh)
    output, d_output = space(("output", k), 2, space.nodes, units)
    memory, d_memory = space(("memory", k), 2, space.nodes, units) if lstm else (output, d_output)
    from_input, d_from_input = space(("from_input", k), 2, sources, width)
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
        source=source,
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
    path: Indices, level: int, said: Indices, slots: Indices, count: int, links: Indices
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
        node = slots[slot]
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
