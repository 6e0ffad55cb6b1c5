"""The kernels' own arithmetic, against SciPy and PyTorch."""

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from lewis_hydra.engines.shared import compiler
from lewis_hydra.engines.shared.compiler import load, store
from lewis_hydra.engines.shared.products import ADD, BF16, BLAS, SET, SMALL


@pytest.mark.parametrize(
    ("ours", "exact", "limit", "tolerance"),
    [
        (compiler.exp, np.exp, 40, {"rtol": 4e-6}),
        (compiler.tanh, np.tanh, 100, {"rtol": 1e-6}),
        (compiler.sigmoid, expit, 100, {"atol": 4e-7}),
    ],
)
def test_elementary_functions_are_accurate_and_keep_nan(ours, exact, limit, tolerance):
    @numba.njit
    def applied(values):
        for i in range(len(values)):
            values[i] = ours(values[i])
        return values

    sizes = np.geomspace(1e-12, limit, 50_000, dtype=np.float32)
    values = np.concatenate([-sizes, sizes, np.float32([0, np.nan])])
    np.testing.assert_allclose(applied(values.copy()), exact(values.astype(float)), **tolerance)


def test_kernels_round_to_bf16_as_pytorch_does():
    @numba.njit
    def round_trip(values, space):
        for i in range(len(values)):
            space[i] = store(values[i], space)
            values[i] = load(space[i])
        return values

    ties = 1 + np.arange(1, 9, 2) / 256
    random = np.random.default_rng(0).standard_cauchy(10_000)
    values = np.float32([*ties, *-ties, *random, 0, np.inf, -np.inf, np.nan])
    expected = torch.from_numpy(values).bfloat16().float()
    np.testing.assert_array_equal(round_trip(values, np.empty(len(values), np.uint16)), expected)


@pytest.mark.parametrize("products", [SMALL, BLAS, BF16], ids=["ours", "BLAS", "bf16"])
@settings(max_examples=20)
@given(rows=st.sampled_from([0, 1, 32, 255, 256, 257, 512]) | st.integers(0, 900))
def test_products_count_every_row_once(products, rows):
    """Small integers, whose sums bf16 holds exactly."""
    rng = np.random.default_rng(rows)
    left, matrix = (rng.integers(-1, 2, (n, 7)).astype(np.float32) for n in (rows, 7))
    right = np.float32(np.arange(rows)[:, None] % 5 == np.arange(5))
    operand = np.empty(left.shape, np.uint16) if products.bf16 else left
    product, outer = np.ones((rows, 7), np.float32), np.ones((7, 5), np.float32)
    products.convert(left, operand)
    products.multiply(left, matrix.T, product, SET)
    products.multiply(operand, matrix, product, ADD)
    products.multiply(operand.T, right, outer, ADD)
    np.testing.assert_array_equal(product, left @ (matrix.T + matrix))
    np.testing.assert_array_equal(outer, 1 + left.T @ right)


@given(
    shape=st.tuples(
        st.integers(0, 20), st.sampled_from([1, 7, 19, 192, 193, 400]), st.integers(1, 140)
    ),
    flipped=st.tuples(st.booleans(), st.booleans()),
    keep=st.sampled_from([0, 0.5, 1]),
)
def test_a_product_of_any_shape_is_exact_and_writes_only_its_result(shape, flipped, keep):
    (m, k, n), rng = shape, np.random.default_rng(0)
    left, right = (
        np.array(rng.integers(-3, 4, size), np.float32, order="F" if flip else "C")
        for size, flip in zip([(m, k), (k, n)], flipped, strict=True)
    )
    for products in (SMALL, BLAS):
        out = np.full((m + 2, n), 6, np.float32)
        out[1:-1] = 6 if keep else np.nan
        products.multiply(left, right, out[1:-1], np.float32(keep))
        np.testing.assert_array_equal(out[1:-1], left @ right + 6 * keep)
        assert (out[[0, -1]] == 6).all()
