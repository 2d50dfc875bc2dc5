"""Arithmetic on whole rows of float32 tables, sixteen numbers at a time.

The Gibbs sampler works on rows of about a dozen numbers. A loop that short is too short for Numba to vectorise, so
these four operations are written as LLVM vector instructions, which keep a row in one register. Tables must be
C-contiguous, and a multiple of `VECTOR_WIDTH` wide; nothing is bounds-checked.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from kikime.core.compiled import kernel

intrinsic: Any = extending.intrinsic  # Its annotations count the typing context, which callers do not pass.

VECTOR_WIDTH, TILE = 16, 6
_VECTOR = ir.VectorType(ir.FloatType(), VECTOR_WIDTH)
_TABLE, _ROW = types.float32[:, ::1], types.intp
_FAST = ("contract", "reassoc")


def padded(width: int) -> int:
    """The next multiple of `VECTOR_WIDTH`."""
    return -(-width // VECTOR_WIDTH) * VECTOR_WIDTH


@kernel
def zero_table(rows: int, width: int) -> np.ndarray:
    """Zeros whose rows start on a cache line, which no vector then straddles."""
    flat = np.zeros(rows * width + VECTOR_WIDTH, np.float32)
    skip = (VECTOR_WIDTH - np.int64(flat.ctypes.data) // 4 % VECTOR_WIDTH) % VECTOR_WIDTH
    return flat[skip : skip + rows * width].reshape(rows, width)


def _row(context: Any, builder: Any, table: Any, row: Any) -> tuple[Any, Any]:
    """A pointer to a row's first vector, and the number of vectors in a row."""
    array = context.make_array(_TABLE)(context, builder, table)
    vectors = builder.udiv(builder.extract_value(array.shape, 1), row.type(VECTOR_WIDTH))
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [builder.mul(row, vectors)]), vectors


def _load(builder: Any, first: Any, index: Any) -> Any:
    return builder.load(builder.gep(first, [index]), align=4)


def _broadcast(builder: Any, number: Any) -> Any:
    one = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), VECTOR_WIDTH)(None))


def _add_product(builder: Any, target: Any, left: Any, right: Any) -> None:
    total = builder.fadd(builder.load(target, align=4), builder.fmul(left, right, flags=_FAST), flags=_FAST)
    builder.store(total, target, align=4)


def _each_vector(builder: Any, vectors: Any, body: Callable[[Any], None]) -> None:
    """Most rows are one vector long, so the first stands outside the loop."""
    body(vectors.type(0))
    with cgutils.if_unlikely(builder, builder.icmp_signed(">", vectors, vectors.type(1))):  # noqa: SIM117
        with cgutils.for_range(builder, vectors, start=vectors.type(1)) as loop:
            body(loop.index)


@intrinsic
def add_scaled(_: Any, out: Any, i: Any, scale: Any, table: Any, j: Any) -> Any:
    """out[i] += scale * table[j]"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        (target, vectors), (source, _) = _row(context, builder, *arguments[:2]), _row(context, builder, *arguments[3:])
        scale = _broadcast(builder, arguments[2])
        _each_vector(
            builder,
            vectors,
            lambda v: _add_product(builder, builder.gep(target, [v]), scale, _load(builder, source, v)),
        )

    return types.void(_TABLE, _ROW, types.float32, _TABLE, _ROW), generate


@intrinsic
def dot(_: Any, left: Any, i: Any, right: Any, j: Any) -> Any:
    """left[i] @ right[j]"""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        (first, vectors), (second, _) = _row(context, builder, *arguments[:2]), _row(context, builder, *arguments[2:])
        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        _each_vector(
            builder,
            vectors,
            lambda v: _add_product(builder, total, _load(builder, first, v), _load(builder, second, v)),
        )
        signature = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _VECTOR])
        add_up = cgutils.get_or_insert_function(
            builder.module, signature, f"llvm.vector.reduce.fadd.v{VECTOR_WIDTH}f32"
        )
        return builder.call(add_up, [ir.FloatType()(0), builder.load(total)], fastmath=_FAST)

    return types.float32(_TABLE, _ROW, _TABLE, _ROW), generate


@intrinsic
def weighted_sum(
    _: Any, out: Any, i: Any, scale: Any, weights: Any, table: Any, rows: Any, first: Any, last: Any
) -> Any:
    """out[i] = scale * weights[first:last] @ table[rows[first:last]]"""
    numbers, places = types.float32[::1], types.uint32[::1]

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        out, i, scale, weights, table, rows, first, last = arguments
        weights, rows = (
            context.make_array(kind)(context, builder, each).data for kind, each in [(numbers, weights), (places, rows)]
        )
        target, vectors = _row(context, builder, out, i)

        def add_up(vector: Any) -> None:
            total = cgutils.alloca_once_value(builder, _VECTOR(None))
            with cgutils.for_range(builder, last, start=first) as loop:
                source = _row(context, builder, table, builder.zext(_load(builder, rows, loop.index), i.type))[0]
                _add_product(
                    builder,
                    total,
                    _broadcast(builder, _load(builder, weights, loop.index)),
                    _load(builder, source, vector),
                )
            builder.store(
                builder.fmul(builder.load(total), _broadcast(builder, scale)), builder.gep(target, [vector]), align=4
            )

        _each_vector(builder, vectors, add_up)

    return types.void(_TABLE, _ROW, types.float32, numbers, _TABLE, places, _ROW, _ROW), generate


@intrinsic
def gram_tile(_: Any, out: Any, i: Any, table: Any, j: Any, first: Any, last: Any) -> Any:
    """out[i : i + TILE] = table[first:last, j : j + TILE].T @ table[first:last]

    The sums stay in registers. `table` needs a row to spare, as a tile may run past the last column.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        out, i, table, j, first, last = arguments

        def add_up(vector: Any) -> None:
            totals = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(TILE)]
            with cgutils.for_range(builder, last, start=first) as row:
                source = _row(context, builder, table, row.index)[0]
                numbers = builder.gep(builder.bitcast(source, ir.FloatType().as_pointer()), [j])
                whole = _load(builder, source, vector)
                for k, total in enumerate(totals):
                    _add_product(builder, total, _broadcast(builder, _load(builder, numbers, j.type(k))), whole)
            for k, total in enumerate(totals):
                target = _row(context, builder, out, builder.add(i, i.type(k)))[0]
                builder.store(builder.load(total), builder.gep(target, [vector]), align=4)

        _each_vector(builder, _row(context, builder, out, i)[1], add_up)

    return types.void(_TABLE, _ROW, _TABLE, _ROW, _ROW, _ROW), generate
