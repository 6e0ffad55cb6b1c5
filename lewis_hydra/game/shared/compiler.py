"""Numba's settings for our kernels, and the elementary functions that it can vectorise."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
f32 = np.float32

# Not the whole of fast-math: NaN must survive, so that a diverged run is noticed.
# Kernels allocate nothing (`_nrt`), which spares them an atomic reference count per array view.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], numba.njit(cache=True, **_OPTIONS)(function))


def inlined(function: Callable[..., Any], **more: str) -> Callable[..., Any]:
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True} | more
    return cast(Callable[..., Any], numba.njit(**options)(function))


def _use_wide_vectors(_typing: Any) -> Any:
    """Let the calling kernel use AVX-512 where it exists: LLVM stops at 256 bits unless asked."""

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return numba.types.none(), generate


use_wide_vectors: Callable[[], None] = intrinsic(_use_wide_vectors)


@partial(inlined, inline="always")  # by Numba itself: LLVM would leave a call around this loop
def add(total: Floats, term: Floats) -> None:
    for j in range(len(term)):
        total[j] += term[j]


@inlined
def exp(x: np.float32) -> np.float32:
    """e^x = 2^k e^r with |r| < 0.35, for x clamped to +-40. libm's version does not vectorise."""
    x = f32(-40) if x < f32(-40) else x
    x = f32(40) if x > f32(40) else x
    k = np.rint(x * f32(1.442695041))
    r = x - k * f32(0.6931471806)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    return f32(series * np.int32((np.int32(k) + 127) << 23).view(np.float32))


@inlined
def sigmoid(x: np.float32) -> np.float32:
    return f32(f32(1) / (f32(1) + exp(-x)))


@inlined
def tanh(x: np.float32) -> np.float32:
    return f32(f32(2) * sigmoid(x + x) - f32(1))
