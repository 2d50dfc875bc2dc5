"""Arithmetic on whole rows of float32 tables, sixteen numbers at a time.

The Gibbs sampler works on rows of about a dozen numbers. A loop that short is too short for Numba to vectorise, so
these three operations are written as LLVM vector instructions, which keep a row in one register. Tables must be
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
def gram_tile(_: Any, out: Any, i: Any, table: Any, count: Any) -> Any:
    """out[i : i + TILE] = table[:count, i : i + TILE].T @ table[:count]

    The sums stay in registers. Both tables need rows to spare, as a tile may run past the last column.
    """

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        out, i, table, count = arguments
        with cgutils.for_range(builder, _row(context, builder, out, i)[1]) as vector:
            totals = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(TILE)]
            columns = [builder.add(i, i.type(k)) for k in range(TILE)]
            with cgutils.for_range(builder, count) as row:
                source = _row(context, builder, table, row.index)[0]
                numbers, whole = (
                    builder.bitcast(source, ir.FloatType().as_pointer()),
                    _load(builder, source, vector.index),
                )
                for total, column in zip(totals, columns, strict=True):
                    _add_product(builder, total, _broadcast(builder, _load(builder, numbers, column)), whole)
            for total, column in zip(totals, columns, strict=True):
                builder.store(
                    builder.load(total), builder.gep(_row(context, builder, out, column)[0], [vector.index]), align=4
                )

    return types.void(_TABLE, _ROW, _TABLE, _ROW), generate
