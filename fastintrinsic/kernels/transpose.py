"""Transposing a square of registers, which turns work along rows into work with one row per lane."""

from typing import Any

from numba import types
from numba.core import cgutils

from fastintrinsic.kernels.vectors import VECTOR_BYTES, Emitter, Vector, primitive

_INSIDE_BYTES = 16  # Shuffles that stay within this many bytes are the cheapest on every machine.


def _row_pointers(e: Emitter, position: int, vector: Vector) -> list[Any]:
    """The addresses of the rows that the ``(array, start, rows)`` argument at ``position`` describes."""
    array_type, start_type, rows_type = e.types[position]
    array, start, rows = cgutils.unpack_tuple(e.builder, e.values[position])
    start = e.context.cast(e.builder, start, start_type, types.intp)

    def address(kind: Any, base: Any, index: Any, count: int) -> Any:
        return Emitter(e.context, e.builder, types.none(kind, types.intp), [base, index]).address(count)

    pointers = []
    for row in map(start.type, range(vector.lanes)):
        if isinstance(rows_type, types.Array):
            offset = e.builder.load(address(rows_type, rows, row, 1))
        else:
            offset = e.builder.mul(e.context.cast(e.builder, rows, rows_type, types.intp), row)
        pointer = address(array_type, array, e.builder.add(start, offset), vector.lanes)
        pointers.append(e.builder.bitcast(pointer, vector.llvm.as_pointer()))
    return pointers


def _transposed(e: Emitter, rows: list[Any], inside: int) -> list[Any]:
    """Transpose each small square of ``inside`` lanes by interleaving, then the grid of those squares."""
    count = len(rows)
    for size, unit in (inside, 1), (count, inside):
        # Interleaving row k with row k + n/2, log2(n) times over, transposes n rows.
        for _ in range((size // unit).bit_length() - 1):
            mixed = []
            for row in range(count):
                pair, half = divmod(row % size // unit, 2)
                first = row - row % size + pair * unit + row % unit
                picks = [
                    lane - lane % size + half * size // 2 + lane % size // (2 * unit) * unit + lane % unit
                    + lane // unit % 2 * count
                    for lane in range(count)
                ]  # fmt: skip
                mixed.append(e.shuffle(rows[first], rows[first + size // 2], picks))
            rows = mixed
    return rows


@primitive
def transpose(source: Any, target: Any) -> Any:
    """Copy a square of one register per row, transposed. Each side is ``(array, start, rows)``.

    The array is flat. ``rows`` is either the distance between rows or an array of each row's offset from
    ``start``.
    """
    dtype = source[0].dtype
    vector = Vector(dtype, VECTOR_BYTES * 8 // dtype.bitwidth)

    def emit(e: Emitter) -> None:
        rows = [e.builder.load(pointer, align=1) for pointer in _row_pointers(e, 0, vector)]
        columns = _transposed(e, rows, _INSIDE_BYTES * 8 // dtype.bitwidth)
        for column, pointer in zip(columns, _row_pointers(e, 1, vector), strict=True):
            e.builder.store(column, pointer, align=1)

    return types.none, emit
