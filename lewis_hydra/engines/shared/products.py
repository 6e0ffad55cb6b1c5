"""Matrix products, carried out by our kernel, by BLAS or in bf16, and the layers that use them.

This engine works on NumPy views of PyTorch's memory, which compiled code can take.
"""

from typing import NamedTuple, cast

import numpy as np
import torch
from scipy.linalg.blas import sgemm
from torch import Tensor

from lewis_hydra.engines.shared.compiler import (
    Floats,
    Indices,
    Operands,
    add,
    compilable,
    f32,
    kernel,
)
from lewis_hydra.engines.shared.gemm import gemm, transpose

# oneDNN compiles a routine per shape, so rows go in two parts that each take few sizes:
# a multiple of the first number, and the rest padded to a multiple of the second.
_BULK = 256
_PADDING = 32
SET = f32(0)
ADD = f32(1)  # the share of its old value that a product's result keeps


@compilable
class Products(NamedTuple):
    """Matrix products of small agents, by our kernel. Only these can be in a compiled pass."""

    bf16: bool = False

    def convert(self, values: Floats, operand: Operands) -> None:
        """Bring `operand` up to date. In fp32 it is `values` itself."""

    def stage(self, weight: Floats, operand: Operands, transposed: Operands) -> None:
        """Bring a weight's `operand` and its transpose up to date. In fp32 that is worth a copy."""
        transpose(weight, transposed)

    def multiply(self, left: Operands, right: Operands, out: Operands, keep: np.float32) -> None:
        """out = left @ right + keep * out. The factors are contiguous, or transposes of such."""
        gemm(left[::1, ::1], right[::1, ::1], out, keep)  # as one type, so it is compiled once


class BlasProducts(Products):
    """Matrix products of wide agents, by SciPy's BLAS, which can use several threads."""

    def multiply(self, left: Operands, right: Operands, out: Operands, keep: np.float32) -> None:
        if left.size:
            a, flip_a = _for_fortran(right)
            b, flip_b = _for_fortran(left)
            sgemm(1, a, b, keep, out.T, flip_a, flip_b, overwrite_c=True)


def _for_fortran(matrix: Floats) -> tuple[Floats, bool]:
    """Return a matrix in Fortran's order, and whether to flip that to get its transpose."""
    return (matrix.T, False) if matrix.flags.c_contiguous else (matrix, True)


class Bf16Products(BlasProducts):
    """Matrix products in bf16, by PyTorch. Arrays that are in bf16 spare it a conversion."""

    def convert(self, values: Floats, operand: Operands) -> None:
        _tensor(operand).copy_(_tensor(values))

    def stage(self, weight: Floats, operand: Operands, transposed: Operands) -> None:
        self.convert(weight, operand)

    def multiply(self, left: Operands, right: Operands, out: Operands, keep: np.float32) -> None:
        """`keep` is SET or ADD. A transposed `left` has a batch's rows as columns, and is added."""
        if keep and not left.flags.c_contiguous:
            for a, b in zip(_split(left.T), _split(right), strict=True):
                add_at(out, np.arange(len(out)), (a.t() @ b).view(torch.uint16).numpy())
            return
        product = np.empty(out.shape, np.uint16) if keep else out
        bulk, rest = _split(left)
        matrix = _tensor(right).bfloat16()
        result = _tensor(product)
        if result.dtype == torch.bfloat16:
            torch.mm(bulk, matrix, out=result[: len(bulk)])
        else:
            result[: len(bulk)] = bulk @ matrix
        result[len(bulk) :] = (rest @ matrix)[: len(left) - len(bulk)]
        if keep:
            add_at(out, np.arange(len(out)), product)


def _tensor(array: Operands) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor


def _split(matrix: Operands) -> tuple[Tensor, Tensor]:
    values = _tensor(matrix).bfloat16()
    left_over = len(matrix) % _BULK
    bulk, rest = values.split([len(matrix) - left_over, left_over])
    return bulk, torch.nn.functional.pad(rest, (0, 0, 0, -left_over % _PADDING))


SMALL = Products()
BLAS = BlasProducts()
BF16 = Bf16Products(bf16=True)


def views(parameter: Tensor) -> tuple[Floats, Floats]:
    """Return NumPy views of a parameter's value and of its gradient."""
    return parameter.detach().numpy(), cast(Tensor, parameter.grad).numpy()


@compilable
class Linear(NamedTuple):
    """A linear layer's parameters and their gradients."""

    weight: Floats  # [outputs, inputs]
    d_weight: Floats
    bias: Floats
    d_bias: Floats

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor) -> "Linear":
        return cls(*views(weight), *views(bias))

    def apply(self, products: Products, inputs: Operands, out: Floats) -> None:
        products.multiply(inputs, self.weight.T, out, SET)
        add_to_rows(out, self.bias)

    def learn(self, products: Products, inputs: Operands, d_out: Floats) -> None:
        """Add to the gradients of its own parameters."""
        products.multiply(d_out.T, inputs, self.d_weight, ADD)
        sum_rows(d_out, self.d_bias)


@kernel
def clear(values: Operands) -> None:
    flat = values.flat
    for j in range(values.size):
        flat[j] = 0


@kernel
def add_to_rows(rows: Floats, term: Floats) -> None:
    for i in range(len(rows)):
        add(rows[i], term)


@kernel
def sum_rows(rows: Floats, total: Floats) -> None:
    for i in range(len(rows)):
        add(total, rows[i])


@kernel
def add_at(totals: Floats, places: Indices, terms: Operands) -> None:
    """Add each row of `terms` to the row of `totals` at its place, unless that is -1."""
    for i in range(len(places)):
        if places[i] >= 0:
            add(totals[places[i]], terms[i])
