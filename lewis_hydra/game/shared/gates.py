"""GRU and LSTM gates for one level of a prefix tree: the nodes from `start` to `end`.

Node i continues node `parent[i]`, and reads row `source[i]` of `from_input`. With H hidden
units and G gates (3 or 4):

    from_input   [sources, G, H]  W_ih x + b_ih
    from_hidden  [nodes, G, H]    W_hh h, for the node's children
    bias         [G, H]           b_hh
    memory       [nodes, H]       what the gates carry over: a GRU's h itself, an LSTM's c
    saved        [nodes, 4, H]    for the backward pass, which overwrites it

`d_x` is the gradient of the loss with respect to `x`; the backward kernels add to theirs.
Each inner loop touches few arrays, or LLVM would give up proving that they do not overlap.
"""

from lewis_hydra.game.shared.compiler import (
    Floats,
    Indices,
    add,
    f32,
    kernel,
    sigmoid,
    tanh,
    use_wide_vectors,
)


@kernel
def gru_forward(
    start: int,
    end: int,
    parent: Indices,
    source: Indices,
    from_input: Floats,
    from_hidden: Floats,
    bias: Floats,
    output: Floats,
    memory: Floats,
    saved: Floats,
) -> None:
    use_wide_vectors()
    units = range(output.shape[1])
    for node in range(start, end):
        x, h = from_input[source[node]], from_hidden[parent[node]]
        reset, update, new, recurrent = (
            saved[node, 0],
            saved[node, 1],
            saved[node, 2],
            saved[node, 3],
        )
        old, out = memory[parent[node]], output[node]
        for j in units:
            reset[j] = sigmoid(x[0, j] + h[0, j] + bias[0, j])
        for j in units:
            update[j] = sigmoid(x[1, j] + h[1, j] + bias[1, j])
        for j in units:
            recurrent[j] = h[2, j] + bias[2, j]
        for j in units:
            new[j] = tanh(x[2, j] + reset[j] * recurrent[j])
        for j in units:
            out[j] = new[j] + update[j] * (old[j] - new[j])


@kernel
def gru_backward(
    start: int,
    end: int,
    parent: Indices,
    source: Indices,
    memory: Floats,
    saved: Floats,
    d_output: Floats,
    d_memory: Floats,
    d_from_input: Floats,
    d_from_hidden: Floats,
) -> None:
    use_wide_vectors()
    units, one = range(memory.shape[1]), f32(1)
    for node in range(start, end):
        reset, update, new, recurrent = (
            saved[node, 0],
            saved[node, 1],
            saved[node, 2],
            saved[node, 3],
        )
        d_out, old, d_old = d_output[node], memory[parent[node]], d_memory[parent[node]]
        d_x, d_h = d_from_input[source[node]], d_from_hidden[parent[node]]
        for j in units:
            d_old[j] += d_out[j] * update[j]
        for j in units:  # from here on, a gate holds the gradient of its pre-activation
            d_new, n, z = d_out[j] * (one - update[j]), new[j], update[j]
            update[j], new[j] = d_new * (old[j] - n) * z, d_new * (one - n * n)
        for j in units:
            d_recurrent = new[j] * reset[j]
            reset[j], recurrent[j] = d_recurrent * recurrent[j] * (one - reset[j]), d_recurrent
        for g in range(3):
            add(d_x[g], saved[node, g])
            add(d_h[g], recurrent if g == 2 else saved[node, g])


@kernel
def lstm_forward(
    start: int,
    end: int,
    parent: Indices,
    source: Indices,
    from_input: Floats,
    from_hidden: Floats,
    bias: Floats,
    output: Floats,
    memory: Floats,
    saved: Floats,
) -> None:
    use_wide_vectors()
    units = range(output.shape[1])
    for node in range(start, end):
        x, h = from_input[source[node]], from_hidden[parent[node]]
        write, forget, new, read = saved[node, 0], saved[node, 1], saved[node, 2], saved[node, 3]
        old, cell, out = memory[parent[node]], memory[node], output[node]
        for g in (0, 1, 3):
            for j in units:
                saved[node, g, j] = sigmoid(x[g, j] + h[g, j] + bias[g, j])
        for j in units:
            new[j] = tanh(x[2, j] + h[2, j] + bias[2, j])
        for j in units:
            cell[j] = forget[j] * old[j] + write[j] * new[j]
        for j in units:
            out[j] = read[j] * tanh(cell[j])


@kernel
def lstm_backward(
    start: int,
    end: int,
    parent: Indices,
    source: Indices,
    memory: Floats,
    saved: Floats,
    d_output: Floats,
    d_memory: Floats,
    d_from_input: Floats,
    d_from_hidden: Floats,
) -> None:
    use_wide_vectors()
    units, one = range(memory.shape[1]), f32(1)
    for node in range(start, end):
        write, forget, new, read = saved[node, 0], saved[node, 1], saved[node, 2], saved[node, 3]
        d_out, cell, d_cell = d_output[node], memory[node], d_memory[node]
        old, d_old = memory[parent[node]], d_memory[parent[node]]
        for j in units:  # from here on, a gate holds the gradient of its pre-activation
            squashed, d_read = tanh(cell[j]), d_out[j] * read[j]
            d_cell[j] += d_read * (one - squashed * squashed)
            read[j] = d_read * squashed * (one - read[j])
        for j in units:
            d_old[j] += d_cell[j] * forget[j]
        for j in units:
            forget[j] *= d_cell[j] * old[j] * (one - forget[j])
        for j in units:
            d_new, n = d_cell[j] * write[j], new[j]
            write[j], new[j] = d_new * n * (one - write[j]), d_new * (one - n * n)
        for g in range(4):
            add(d_from_input[source[node], g], saved[node, g])
            add(d_from_hidden[parent[node], g], saved[node, g])
