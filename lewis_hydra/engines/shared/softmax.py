"""Kernels for a softmax, and for choosing a symbol from it."""

import numpy as np

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    exp,
    f32,
    inlined,
    kernel,
    vectorise,
)

# Smaller probabilities count as 0: their gradients would be denormal numbers, which are slow.
_NEGLIGIBLE = f32(1e-15)


@inlined
def _peak(row: Floats) -> np.float32:
    """Find the maximum, by comparing the floats' bits as ordered integers, which vectorises."""
    best = np.int32(-(2**31))
    for j in range(len(row)):
        bits = f32(row[j]).view(np.int32)
        best = max(best, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
    return np.int32(best ^ ((best >> 31) & 0x7FFFFFFF)).view(np.float32)


@inlined
def _sum_of_four(row: Floats, first: int) -> np.float32:
    """Add four elements in pairs, so that the additions need not wait for each other."""
    j = np.uint64(first)
    one = np.uint64(1)  # Numba checks signed indices for being negative
    return f32((row[j] + row[j + one]) + (row[j + one + one] + row[j + one + one + one]))


@inlined
def total(row: Floats) -> np.float32:
    result = f32(0)
    for j in range(len(row) // 4):
        result += _sum_of_four(row, 4 * j)
    for j in range(len(row) // 4 * 4, len(row)):
        result += row[j]
    return result


@kernel
def softmax(logits: Floats, choices: int, probs: Floats) -> None:
    """Fill `probs`, and turn `logits` into log-probabilities, `choices` at a time."""
    count = logits.size // choices
    logits = logits.reshape(count, choices)
    probs = probs.reshape(count, choices)
    for i in range(count):
        row = logits[i]
        peak = _peak(row)
        for j in range(len(row)):
            row[j] -= peak
    _exponentiate(logits, probs)
    for i in range(count):
        row = logits[i]
        p = probs[i]
        summed = total(p)
        scale = f32(1) / summed
        shift = np.log(summed)
        for j in range(len(row)):
            p[j] *= scale
            row[j] -= shift


@kernel
def _exponentiate(values: Floats, out: Floats) -> None:
    vectorise()
    flat_values = values.flat
    flat_out = out.flat  # one long loop suits a small vocabulary too
    for j in range(values.size):
        value = exp(flat_values[j])
        flat_out[j] = f32(0) if value < _NEGLIGIBLE else value


@kernel
def sample(probs: Floats, node: Indices, uniform: Floats, position: int, said: Indices) -> None:
    """Draw a symbol for each row that has a node, by inverting its distribution function."""
    last = probs.shape[1] - 1
    for row in range(len(node)):
        if node[row] >= 0:
            p = probs[node[row]]
            left = uniform[row, position]
            symbol = 0
            while symbol + 4 <= last:
                block = _sum_of_four(p, symbol)
                if left < block:
                    break
                left = left - block
                symbol = symbol + 4
            while symbol < last and left >= p[symbol]:
                left = left - p[symbol]
                symbol = symbol + 1
            said[row] = symbol


@kernel
def likeliest(logits: Floats, node: Indices, said: Indices) -> None:
    """Choose the most likely symbol for each row that has a node."""
    for row in range(len(node)):
        if node[row] >= 0:
            choices = logits[node[row]]
            symbol = 0
            peak = _peak(choices)
            while choices[symbol] < peak:
                symbol += 1
            said[row] = symbol
