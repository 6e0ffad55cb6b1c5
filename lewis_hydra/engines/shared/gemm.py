"""A matrix product for small matrices, which reads its factors where they lie.

With OpenBLAS instead, the quick recipes' steps take up to a quarter longer on AVX2, where it first
copies both factors. The inner loops are written for LLVM directly, since Numba has no vector type.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from lewis_hydra.engines.shared.cache import CPU_FEATURES
from lewis_hydra.engines.shared.compiler import (
    Floats,
    call_llvm,
    f32,
    hidden_from_llvm,
    kernel,
)

_LANES = 16 if "+avx512f" in CPU_FEATURES else 8  # floats in a vector
# Of a tile of the result, which fills three quarters of the registers.
_HEIGHT = 6
_WIDTH = (4 if _LANES == 16 else 2) * _LANES
_BLOCK = 8  # the side of a square that is transposed in registers
_DEPTH = 112  # so many rows of a strip of the right factor stay in the first cache

_FLOAT = ir.FloatType()
_INT32 = ir.IntType(32)
_INDEX = ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, _LANES)
_INTEGERS = ir.VectorType(_INT32, _LANES)


@kernel
def gemm(left: Floats, right: Floats, out: Floats, keep: np.float32) -> None:
    """out = left @ right + keep * out. Only the rows of `out` need be contiguous."""
    copy = _on_stack()
    pieces = len(right) // _DEPTH + 1
    even = len(right) // pieces + 1
    for first in range(0, len(right), even):
        for column in range(0, right.shape[1], _WIDTH):
            strip = right[first : first + even, column : column + _WIDTH]
            depth, width = strip.shape
            if width < _WIDTH or strip.strides[1] != 4:
                _copy(strip, copy)  # what lies beyond its width is multiplied, but not stored
                strip = copy[:depth, :]
            _multiply_strip(left[:, first:], strip, out[:, column:], f32(1) if first else keep)


@kernel
def transpose(matrix: Floats, out: Floats) -> None:
    _copy(matrix[::1, ::1].T, out)


@kernel
def _copy(matrix: Floats, out: Floats) -> None:
    """Copy a matrix of any layout into the top left corner of a contiguous one."""
    rows, columns = matrix.shape
    # If its columns are contiguous, all but its edges go in blocks.
    whole_rows = rows - rows % _BLOCK if matrix.strides[0] == 4 else 0
    whole_columns = columns - columns % _BLOCK
    for i in range(0, whole_rows, _BLOCK):
        for j in range(0, whole_columns, _BLOCK):
            _transpose_block(matrix[i:, j:].T, out[i:, j:])
    for i in range(rows):
        for j in range(whole_columns if i < whole_rows else 0, columns):
            out[i, j] = matrix[i, j]


def _generate_block(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Transpose `_BLOCK` rows of as many floats, by interleaving the two halves of their list."""
    vector = ir.VectorType(_FLOAT, _BLOCK)
    half = _BLOCK // 2

    def rows_of(place: int) -> list[Any]:
        array = context.make_array(signature.args[place])(context, builder, arguments[place])
        stride = builder.extract_value(array.strides, 0)
        offsets = (builder.mul(stride, _INDEX(i)) for i in range(_BLOCK))
        return [_after(builder, array.data, offset, vector) for offset in offsets]

    masks = [
        ir.VectorType(_INT32, _BLOCK)([first + k // 2 + k % 2 * _BLOCK for k in range(_BLOCK)])
        for first in (0, half)
    ]
    rows = [builder.load(place, align=4) for place in rows_of(0)]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
    for row, place in zip(rows, rows_of(1), strict=True):
        builder.store(row, place, align=4)
    return context.get_dummy_value()


def _generate_tiles(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The product for the first `_WIDTH` columns of `out`. `strip` always has that many."""
    # Inlined or unrolled, these loops would run out of registers, and be slow to compile.
    for attribute in ("noinline", "optsize", '"min-legal-vector-width"="512"'):
        set.add(builder.function.attributes, attribute)
    left, strip, out = (
        context.make_array(kind)(context, builder, array)
        for kind, array in zip(signature.args[:3], arguments, strict=False)
    )
    width = builder.extract_value(out.shape, 1)

    def columns_before_end(first: int) -> Any:
        columns = _INTEGERS(list(range(first, first + _LANES)))
        return builder.icmp_signed("<", columns, _splat(builder, builder.trunc(width, _INT32)))

    # Masked stores are slow, so there is a loop for each number of whole vectors.
    whole = ir.VectorType(ir.IntType(1), _LANES)([1] * _LANES)
    vectors = _WIDTH // _LANES
    for count in range(vectors + 1):
        at_least = builder.icmp_signed(">=", width, _INDEX(count * _LANES))
        wider = builder.icmp_signed(">=", width, _INDEX((count + 1) * _LANES))
        with builder.if_then(at_least if count == vectors else builder.xor(at_least, wider)):
            masks = [*[whole] * count, columns_before_end(count * _LANES)][:vectors]
            _loop_over_tiles(builder, left, strip, out, arguments[3], masks)
    return context.get_dummy_value()


def _loop_over_tiles(builder: Any, left: Any, strip: Any, out: Any, keep: Any, masks: Any) -> None:
    """Go down the strip. A tile's rows are vectors, which have one of the `masks` each."""
    height, depth = (builder.extract_value(array.shape, 0) for array in (out, strip))
    sums = [[cgutils.alloca_once(builder, _VECTOR) for _ in masks] for _ in range(_HEIGHT)]
    suffix = f"v{_LANES}f32"
    alignment = _INT32(4)

    def row_of(array: Any, row: Any, vector: int = 0) -> Any:
        offset = builder.mul(row, builder.extract_value(array.strides, 0))
        return _after(
            builder, array.data, builder.add(offset, _INDEX(4 * _LANES * vector)), _VECTOR
        )

    with cgutils.for_range_slice(builder, _INDEX(0), height, _INDEX(_HEIGHT)) as (top, _):
        last = builder.sub(height, _INDEX(1))  # a tile that is cut short repeats its last row
        rows = [builder.add(top, _INDEX(i)) for i in range(_HEIGHT)]
        rows = [call_llvm(builder, "smin.i64", _INDEX, row, last) for row in rows]
        tile = [
            (sums[i][v], row_of(out, row, v), mask)
            for i, row in enumerate(rows)
            for v, mask in enumerate(masks)
        ]
        for total, _, _ in tile:
            builder.store(_VECTOR(None), total)
        with builder.if_then(builder.fcmp_unordered("!=", keep, _FLOAT(0))):
            for total, place, mask in tile:
                load = f"masked.load.{suffix}.p0", _VECTOR, place, alignment, mask, _VECTOR(None)
                builder.store(builder.fmul(_splat(builder, keep), call_llvm(builder, *load)), total)

        starts = [row_of(left, row) for row in rows]
        with cgutils.for_range(builder, depth) as loop:
            places = [row_of(strip, loop.index, v) for v in range(len(masks))]
            vectors = [builder.load(place, align=4) for place in places]
            # LLVM would otherwise advance a pointer for each row.
            offset = builder.mul(loop.index, builder.extract_value(left.strides, 1))
            offset = hidden_from_llvm(builder, offset)
            for start, totals in zip(starts, sums, strict=True):
                factor = _splat(builder, builder.load(_after(builder, start, offset, _FLOAT)))
                for total, vector in zip(totals, vectors, strict=True):
                    terms = factor, vector, builder.load(total)
                    builder.store(call_llvm(builder, f"fmuladd.{suffix}", _VECTOR, *terms), total)

        for total, place, mask in tile:
            store = builder.load(total), place, alignment, mask
            call_llvm(builder, f"masked.store.{suffix}.p0", ir.VoidType(), *store)


def _after(builder: Any, pointer: Any, offset: Any, kind: Any) -> Any:
    """A pointer to the value of a `kind` that lies so many bytes on."""
    address = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [offset])
    return builder.bitcast(address, kind.as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    blank = ir.VectorType(value.type, _LANES)(None)
    first = builder.insert_element(blank, value, _INDEX(0))
    return builder.shuffle_vector(first, blank, _INTEGERS(None))


def _generate_array(context: Any, builder: Any, signature: Any, _arguments: Any) -> Any:
    array = context.make_array(signature.return_type)(context, builder)
    data = cgutils.alloca_once(builder, _FLOAT, size=_DEPTH * _WIDTH)
    data.align = 64
    shape = [_INDEX(_DEPTH), _INDEX(_WIDTH)]
    strides = [_INDEX(4 * _WIDTH), _INDEX(4)]
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=4, meminfo=None)
    return array._getvalue()


_multiply_strip = intrinsic(lambda _, a, b, c, d: (numba.void(a, b, c, d), _generate_tiles))
_transpose_block = intrinsic(lambda _, a, b: (numba.void(a, b), _generate_block))
_on_stack = intrinsic(lambda _: (numba.float32[:, ::1](), _generate_array))  # [_DEPTH, _WIDTH]
