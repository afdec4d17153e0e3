"""Transposing a square of registers, which turns work along rows into work with one row per lane."""

from typing import Any

from numba import types
from numba.core import cgutils

from fastintrinsic.kernels.vectors import Emitter, native, primitive

_INSIDE_BYTES = 16  # Shuffles that stay within this many bytes are the cheapest on every machine.


def _rows(e: Emitter, position: int, count: int) -> list[Emitter]:
    """The rows that the ``(array, start, rows)`` argument at ``position`` describes."""
    array_type, start_type, rows_type = e.types[position]
    array, start, rows = cgutils.unpack_tuple(e.builder, e.values[position])
    start = e.context.cast(e.builder, start, start_type, types.intp)

    places = []
    for row in map(start.type, range(count)):
        if isinstance(rows_type, types.Array):
            offset = e.builder.load(e.at(rows_type, rows, types.intp, row).address(1))
        else:
            offset = e.builder.mul(e.context.cast(e.builder, rows, rows_type, types.intp), row)
        places.append(e.at(array_type, array, types.intp, e.builder.add(start, offset)))
    return places


def transposed(e: Emitter, rows: list[Any], bits: int) -> list[Any]:
    """Transpose each small square of items of so many bits by interleaving, then the grid of those squares."""
    inside = _INSIDE_BYTES * 8 // bits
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
    vector = native(source[0].dtype)

    def emit(e: Emitter) -> None:
        columns = transposed(e, [row.load(vector) for row in _rows(e, 0, vector.lanes)], vector.bits)
        for column, place in zip(columns, _rows(e, 1, vector.lanes), strict=True):
            place.store(column)

    return types.none, emit
