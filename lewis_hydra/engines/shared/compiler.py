"""How Numba compiles the kernels, and the elementary functions that it can vectorise."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from inspect import signature
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload, overload_method
from numpy.typing import NDArray

from lewis_hydra.engines.shared.cache import KernelCache, one_at_a_time

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Operands = NDArray[Any]  # of matrix products: fp32, or bf16 as its bits in uint16
Record = TypeVar("Record")
f32 = np.float32

# No fast-math. LLVM optimises a kernel again in each pass that calls it, and which copy runs
# depends on what came from the cache, so every copy must round alike.
# Kernels allocate nothing (`_nrt`), which spares them an atomic reference count per array view.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_METHODS: set[str] = set()  # Numba knows them by name alone


@cache
def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first use, and keep it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = stored = KernelCache(function)
    load_or_compile = dispatcher.compile

    def compile_in_turn(types: Any) -> Any:
        is_ready = types in dispatcher.overloads or os.path.exists(stored.path(types))
        with global_compiler_lock, nullcontext() if is_ready else one_at_a_time():
            return load_or_compile(types)

    dispatcher.compile = compile_in_turn
    return dispatcher


def compile_pass(method: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Compile a pass as one kernel, for arguments of just the examples' types.

    It does not check them again, which would cost as much as a small pass.
    """
    return cast(Callable[..., Any], kernel(method).compile(tuple(map(numba.typeof, examples))))


def inlined(function: Callable[..., Any], **more: str) -> Callable[..., Any]:
    """Compile a function that only kernels call."""
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True} | more
    return cast(Callable[..., Any], numba.njit(**options)(function))


def inlined_loop(function: Callable[..., Any]) -> Callable[..., Any]:
    """Do as `inlined` does, but in Numba itself, so that a loop is vectorised with its caller."""
    return inlined(function, inline="always")


def compilable(cls: type[Record]) -> type[Record]:
    """Let compiled code call the methods of a named tuple. Python still interprets them."""
    for name, method in vars(cls).items():
        if callable(method) and not name.startswith("_") and name not in _METHODS:
            _METHODS.add(name)

            def find(self: Any, *_arguments: Any, name: str = name) -> Any:
                found = getattr(self.instance_class, name, None)
                return getattr(found, "py_func", found)

            cast(Any, find).__signature__ = signature(method)
            options = {"strict": False, "jit_options": _OPTIONS}
            overload_method(numba.types.BaseNamedTuple, name, **options)(find)
    return cls


def _vectorise(_typing: Any) -> Any:
    """Promise that no element which the calling kernel writes is reached through two arguments.

    Also lets it use AVX-512 where that exists: LLVM stops at 256 bits unless asked.
    """

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        builder.function.attributes.add("noinline")  # its caller makes no such promise
        for argument in builder.function.args:
            if argument.type.is_pointer:
                argument.add_attribute("noalias")
        return context.get_dummy_value()

    return numba.types.none(), generate


def _fma(_typing: Any, _a: Any, _b: Any, _c: Any) -> Any:
    """a * b + c, in one instruction where the CPU has it."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return call_llvm(builder, "fmuladd.f32", arguments[0].type, *arguments)

    return numba.float32(*[numba.float32] * 3), generate


def _held(_typing: Any, _constant: Any) -> Any:
    """A constant that stays in a register. If LLVM knew its value, it would load it at each use."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        bits = hidden_from_llvm(builder, builder.bitcast(arguments[0], ir.IntType(32)))
        return builder.bitcast(bits, ir.FloatType())

    return numba.float32(numba.float32), generate


def hidden_from_llvm(builder: Any, integer: Any) -> Any:
    """The same number, through an empty piece of assembly that the optimiser cannot see into."""
    call = builder.asm(ir.FunctionType(integer.type, [integer.type]), "", "=r,0", [integer], False)
    for attribute in ("readnone", "nounwind", "willreturn"):
        set.add(call.attributes, attribute)
    return call


def call_llvm(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's own functions."""
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments)


vectorise: Callable[[], None] = intrinsic(_vectorise)
held: Callable[[float], np.float32] = intrinsic(_held)
fma: Callable[[Any, Any, Any], np.float32] = intrinsic(_fma)


def load(element: Any) -> np.float32:
    """Read an element of `Operands` as fp32."""
    raise TypeError("only for kernels")


def store(value: np.float32, target: Operands) -> Any:
    """Convert `value` to an element of `target`. bf16 rounds to the nearest, and ties to even."""
    raise TypeError("only for kernels")


def _load(element: Any) -> Callable[..., Any]:
    if element == numba.float32:
        return lambda element: element
    return lambda element: np.uint32(element << 16).view(np.float32)


def _store(value: Any, target: Any) -> Callable[..., Any]:
    def to_bf16(value: Any, target: Any) -> np.uint16:
        bits = f32(value).view(np.uint32)
        return np.uint16(np.uint32(bits + 0x7FFF + (bits >> 16 & 1)) >> 16)

    return to_bf16 if target.dtype == numba.uint16 else lambda value, target: value


overload(load, strict=False, jit_options=_OPTIONS)(_load)
overload(store, strict=False, jit_options=_OPTIONS)(_store)


@inlined_loop
def add(total: Floats, term: Operands) -> None:
    for j in range(len(term)):
        total[j] += load(term[j])


@inlined
def exp(x: np.float32) -> np.float32:
    """e^x = 2^k e^r with |r| < 0.35, for x clamped to +-40. libm's version does not vectorise."""
    x = f32(-40) if x < f32(-40) else x
    x = f32(40) if x > f32(40) else x
    k = np.rint(x * f32(1.442695041))
    r = fma(k, -0.6931471806, x)
    series = fma(r, fma(r, fma(r, 1 / 720, 1 / 120), 1 / 24), 1 / 6)
    series = fma(r, fma(r, fma(r, series, 1 / 2), 1), 1)
    return f32(series * np.int32((np.int32(k) + 127) << 23).view(np.float32))


@inlined
def tanh(x: np.float32) -> np.float32:
    """Compute tanh as a ratio of polynomials, fitted up to 8. That is faster than going by exp."""
    low = held(-8)
    high = held(8)
    one = held(1)
    x = low if x < low else x
    x = high if x > high else x
    s = x * x
    above = fma(s, fma(s, held(1.52922803e-8), held(2.19390053e-5)), held(3.57430644e-3))
    below = fma(s, fma(s, held(8.54762413e-7), held(3.41570713e-4)), held(2.61747779e-2))
    above = fma(x * s, fma(s, above, held(0.134467896)), x)
    below = fma(s * s, below, fma(s, held(0.467801189), one))
    return f32(above / below)


@inlined
def sigmoid(x: np.float32) -> np.float32:
    half = held(0.5)
    return fma(half, tanh(half * x), half)
