"""Matrix products on fp32 arrays, carried out in fp32 or bf16, and the parameters they act on.

The shared path works on NumPy views of PyTorch's memory: a NumPy call costs a fraction of a
PyTorch call, and calls are most of a small agent's step.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lewis_hydra.game.shared.compiler import Floats


class Weights(NamedTuple):
    value: Floats
    grad: Floats

    @classmethod
    def of(cls, parameter: Tensor) -> "Weights":
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        return cls(parameter.detach().numpy(), parameter.grad.numpy())

    def add(self, gradient: Floats) -> None:
        np.add(self.grad, gradient, out=self.grad)


class Products:
    def multiply(self, rows: Floats, matrix: Floats, out: Floats | None = None) -> Floats:
        """rows @ matrix"""
        product: Floats = np.matmul(rows, matrix, out=out)
        return product

    def outer(self, left: Floats, right: Floats) -> Floats:
        """left.T @ right"""
        return left.T @ right

    def add_gradients(self, weight: Weights, bias: Weights, rows: Floats, d_out: Floats) -> None:
        """For a linear map that took `rows`."""
        weight.add(self.outer(d_out, rows))
        bias.add(column_sums(d_out))


class Bf16Products(Products):
    def multiply(self, rows: Floats, matrix: Floats, out: Floats | None = None) -> Floats:
        if out is None:
            out = np.empty((len(rows), matrix.shape[1]), np.float32)
        product = _padded(rows) @ torch.from_numpy(matrix).bfloat16()
        torch.from_numpy(out).copy_(product[: len(rows)])
        return out

    def outer(self, left: Floats, right: Floats) -> Floats:
        return (_padded(left).t() @ _padded(right)).float().numpy()


def _padded(rows: Floats) -> Tensor:
    """In bf16, with zero rows up to one of 8 sizes per doubling: oneDNN compiles per shape."""
    bucket = max(16, 1 << max(0, len(rows).bit_length() - 4))
    size = max(1, -(-len(rows) // bucket)) * bucket
    padded = torch.empty(size, rows.shape[1], dtype=torch.bfloat16)
    padded[: len(rows)] = torch.from_numpy(rows)
    padded[len(rows) :] = 0
    return padded


def column_sums(rows: Floats) -> Floats:
    return np.ones(len(rows), np.float32) @ rows
