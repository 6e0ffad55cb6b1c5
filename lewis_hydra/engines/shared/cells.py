"""GRU and LSTM layers on a tree, with their backward passes written out.

A kernel computes one level: the children of the nodes from `start` to `end`. The backward kernels
compute the gates again, which is faster than fetching them from memory.
"""

from typing import NamedTuple

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    Operands,
    compilable,
    f32,
    fma,
    inlined_loop,
    kernel,
    load,
    sigmoid,
    store,
    tanh,
    vectorise,
)
from lewis_hydra.engines.shared.products import Linear

ONE = f32(1)


class ByGate(NamedTuple):
    """Views of a layer's arrays, which end in [G, H] here."""

    from_input: Floats
    d_from_input: Floats
    from_hidden: Operands
    bias: Floats  # b_hh
    d_bias: Floats


class Layer(NamedTuple):
    """One cell's parameters, and its values at every node, for G gates of H units."""

    input: Linear  # W_ih and b_ih
    hidden: Linear  # W_hh and b_hh
    recurrent: Operands  # W_hh in the products' precision
    transposed: Operands
    source: Indices  # [nodes] each one's row of `from_input`
    target: Indices  # [nodes] each one's row of `d_from_input`
    from_input: Floats  # [sources, G * H] W_ih x + b_ih
    d_from_input: Floats
    from_hidden: Operands  # [nodes, G * H] W_hh h, for the node's children; later, its gradient
    d_h: Floats  # [G, H] zeroed space in which one node's gradient of `from_hidden` is summed
    gates: Floats  # [G, H] space for one node's gates
    output: Floats  # [nodes, H]
    d_output: Floats
    operand: Operands  # `output` in the products' precision
    memory: Floats  # [nodes, H] what the gates carry over: a GRU's `output` itself, an LSTM's c
    d_memory: Floats
    by_gate: ByGate


# A loop for each gate: in one loop, each tanh would wait for the one before it.


@inlined_loop
def _sigmoid_gate(x: Floats, h: Operands, bias: Floats, gates: Floats, g: int) -> None:
    for j in range(gates.shape[1]):
        gates[g, j] = sigmoid(x[g, j] + load(h[g, j]) + bias[g, j])


@inlined_loop
def _gru_gates(x: Floats, h: Operands, bias: Floats, gates: Floats) -> None:
    """Fill `gates` with reset, update and the new state."""
    for g in range(2):
        _sigmoid_gate(x, h, bias, gates, g)
    for j in range(gates.shape[1]):
        gates[2, j] = tanh(fma(gates[0, j], load(h[2, j]) + bias[2, j], x[2, j]))


@inlined_loop
def _lstm_gates(x: Floats, h: Operands, bias: Floats, gates: Floats) -> None:
    """Fill `gates` with write, forget, the new content and read."""
    for g in (0, 1, 3):
        _sigmoid_gate(x, h, bias, gates, g)
    for j in range(gates.shape[1]):
        gates[2, j] = tanh(x[2, j] + load(h[2, j]) + bias[2, j])


@inlined_loop
def _hand_over(d_h: Floats, h: Operands, d_bias: Floats) -> None:
    """Move a parent's finished gradient out of `d_h`."""
    for g in range(len(d_h)):
        for j in range(d_h.shape[1]):
            d_bias[g, j] += d_h[g, j]
            h[g, j] = store(d_h[g, j], h)
            d_h[g, j] = 0


# One node of a cell. `x` and `h` [G, H] are its rows of `from_input` and `from_hidden`, and `old`
# is its parent's memory. The backward functions add to `d_old`, `d_x` and `d_h`.


@inlined_loop
def gru(x: Floats, h: Operands, bias: Floats, gates: Floats, old: Floats, out: Floats) -> None:
    _gru_gates(x, h, bias, gates)
    for j in range(len(old)):
        out[j] = fma(gates[1, j], old[j] - gates[2, j], gates[2, j])


@inlined_loop
def gru_backward(
    x: Floats,
    h: Operands,
    bias: Floats,
    gates: Floats,
    old: Floats,
    d_out: Floats,
    d_old: Floats,
    d_x: Floats,
    d_h: Floats,
) -> None:
    _gru_gates(x, h, bias, gates)
    for j in range(len(old)):
        reset = gates[0, j]
        update = gates[1, j]
        new = gates[2, j]
        recurrent = load(h[2, j]) + bias[2, j]
        d_old[j] += d_out[j] * update
        # From here on, gradients are those of the gates' pre-activations.
        d_update = d_out[j] * (old[j] - new) * update * (ONE - update)
        d_new = d_out[j] * (ONE - update) * (ONE - new * new)
        d_reset = d_new * recurrent * reset * (ONE - reset)
        d_x[0, j] += d_reset
        d_x[1, j] += d_update
        d_x[2, j] += d_new
        d_h[0, j] += d_reset
        d_h[1, j] += d_update
        d_h[2, j] += d_new * reset


@inlined_loop
def lstm(
    x: Floats, h: Operands, bias: Floats, gates: Floats, old: Floats, cell: Floats, out: Floats
) -> None:
    _lstm_gates(x, h, bias, gates)
    for j in range(len(old)):
        cell[j] = gates[1, j] * old[j] + gates[0, j] * gates[2, j]
        out[j] = gates[3, j] * tanh(cell[j])


@inlined_loop
def lstm_backward(
    x: Floats,
    h: Operands,
    bias: Floats,
    gates: Floats,
    old: Floats,
    cell: Floats,
    d_out: Floats,
    d_carried: Floats,
    d_old: Floats,
    d_x: Floats,
    d_h: Floats,
) -> None:
    """`d_carried` is the gradient of `cell` from the node's children."""
    _lstm_gates(x, h, bias, gates)
    for j in range(len(old)):
        write = gates[0, j]
        forget = gates[1, j]
        new = gates[2, j]
        read = gates[3, j]
        squashed = tanh(cell[j])
        d_cell = d_carried[j] + d_out[j] * read * (ONE - squashed * squashed)
        d_old[j] += d_cell * forget
        d_gates = (  # of their pre-activations
            d_cell * new * write * (ONE - write),
            d_cell * old[j] * forget * (ONE - forget),
            d_cell * write * (ONE - new * new),
            d_out[j] * squashed * read * (ONE - read),
        )
        for g in range(4):
            d_x[g, j] += d_gates[g]
            d_h[g, j] += d_gates[g]


@kernel
def _gru_level(layer: Layer, child: Indices, sibling: Indices, start: int, end: int) -> None:
    vectorise()
    from_input, _, from_hidden, bias, _ = layer.by_gate
    for parent in range(start, end):
        h = from_hidden[parent]
        old = layer.memory[parent]
        node = child[parent]
        while node >= 0:
            gru(from_input[layer.source[node]], h, bias, layer.gates, old, layer.output[node])
            node = sibling[node]


@kernel
def _gru_level_backward(
    layer: Layer, child: Indices, sibling: Indices, start: int, end: int
) -> None:
    vectorise()
    from_input, d_from_input, from_hidden, bias, d_bias = layer.by_gate
    for parent in range(start, end):
        h = from_hidden[parent]
        old = layer.memory[parent]
        d_old = layer.d_memory[parent]
        node = child[parent]
        while node >= 0:
            x = from_input[layer.source[node]]
            d_x = d_from_input[layer.target[node]]
            gru_backward(x, h, bias, layer.gates, old, layer.d_output[node], d_old, d_x, layer.d_h)
            node = sibling[node]
        _hand_over(layer.d_h, h, d_bias)


@kernel
def _lstm_level(layer: Layer, child: Indices, sibling: Indices, start: int, end: int) -> None:
    vectorise()
    from_input, _, from_hidden, bias, _ = layer.by_gate
    for parent in range(start, end):
        h = from_hidden[parent]
        old = layer.memory[parent]
        node = child[parent]
        while node >= 0:
            x = from_input[layer.source[node]]
            lstm(x, h, bias, layer.gates, old, layer.memory[node], layer.output[node])
            node = sibling[node]


@kernel
def _lstm_level_backward(
    layer: Layer, child: Indices, sibling: Indices, start: int, end: int
) -> None:
    vectorise()
    from_input, d_from_input, from_hidden, bias, d_bias = layer.by_gate
    gates = layer.gates
    d_h = layer.d_h
    for parent in range(start, end):
        h = from_hidden[parent]
        old = layer.memory[parent]
        d_old = layer.d_memory[parent]
        node = child[parent]
        while node >= 0:
            x = from_input[layer.source[node]]
            d_x = d_from_input[layer.target[node]]
            cell = layer.memory[node]
            d_out = layer.d_output[node]
            d_cell = layer.d_memory[node]
            lstm_backward(x, h, bias, gates, old, cell, d_out, d_cell, d_old, d_x, d_h)
            node = sibling[node]
        _hand_over(d_h, h, d_bias)


@compilable
class Gru(Layer):
    """A layer with a GRU's gates."""

    forward = _gru_level
    backward = _gru_level_backward


@compilable
class Lstm(Layer):
    """A layer with an LSTM's gates."""

    forward = _lstm_level
    backward = _lstm_level_backward
