"""Vector primitives for selection: sorting networks, bit transposes, and counting and packing lanes."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from fastintrinsic.kernels.transpose import transposed
from fastintrinsic.kernels.vectors import VECTOR_BYTES, Emitter, Vector, native, primitive

GROUP_BYTES = 4 * VECTOR_BYTES
"""A group is four registers, whose independent work hides each other's latency."""


@primitive
def load_group(array: Any, index: Any) -> Any:
    """A group of items from ``array[index]`` on."""
    return native(array.dtype, GROUP_BYTES // VECTOR_BYTES), lambda e: e.load(e.result)


@primitive
def store_chosen(array: Any, index: Any, vector: Any, mask: Any) -> Any:
    """Write the lanes that ``mask`` chooses side by side, from ``array[index]`` on."""
    name = f"llvm.masked.compressstore.{vector.suffix}"
    return types.none, lambda e: e.call(name, ir.VoidType(), e.values[2], e.address(1), e.values[3])


@primitive
def count_bits(vector: Any) -> Any:
    """The number of set bits in each lane."""
    return vector, lambda e: e.call(f"llvm.ctpop.{vector.suffix}", vector.llvm, *e.values)


@primitive
def sum_bytes(vector: Any) -> Any:
    """The sum of the bytes of each lane of an unsigned vector."""

    def emit(e: Emitter) -> Any:
        sums, width = e.values[0], 8
        while width < vector.bits:
            pairs = ir.VectorType(ir.IntType(2 * width), vector.lanes * vector.bits // (2 * width))
            both = e.builder.bitcast(sums, pairs)
            low = e.builder.and_(both, pairs([2**width - 1] * pairs.count))
            sums, width = e.builder.add(low, e.builder.lshr(both, pairs([width] * pairs.count))), 2 * width
        return sums

    return vector, emit


@primitive
def count_lanes(mask: Any) -> Any:
    """The number of lanes that a mask chooses."""

    def emit(e: Emitter) -> Any:
        bits = e.builder.bitcast(e.values[0], ir.IntType(mask.lanes))
        return e.builder.ctpop(e.builder.zext(bits, ir.IntType(64)))

    return types.int64, emit


def _order_flips(e: Emitter, vector: Vector, negative: Any) -> Any:
    """The bits to flip between a number and its key: the sign, and the rest too for a negative float."""
    sign = negative.type([(vector.is_float or vector.is_signed) << (vector.bits - 1)] * vector.lanes)
    if not vector.is_float:
        return sign
    return e.builder.or_(sign, e.builder.ashr(negative, sign.type([vector.bits - 1] * vector.lanes)))


@primitive
def to_keys(vector: Any) -> Any:
    """Unsigned integers of the same width that are in the same order as the numbers."""
    keys = Vector(types.Integer.from_bitwidth(vector.bits, signed=False), vector.lanes)

    def emit(e: Emitter) -> Any:
        raw = e.builder.bitcast(e.values[0], keys.llvm)
        return e.builder.xor(raw, _order_flips(e, vector, raw))

    return keys, emit


@primitive
def from_keys(keys: Any, model: Any) -> Any:
    """The inverse of `to_keys`, for numbers of the dtype of ``model``."""
    vector = Vector(model.dtype, keys.lanes)

    def emit(e: Emitter) -> Any:
        flips = _order_flips(e, vector, e.builder.not_(e.values[0]))
        return e.builder.bitcast(e.builder.xor(e.values[0], flips), vector.llvm)

    return vector, emit


def _register_at(e: Emitter, position: int, axis: int) -> Callable[[int], Emitter]:
    """The places that follow ``array[index]``, given at ``position``, along ``axis``."""
    kind, array = e.types[position], e.values[position]
    index_type = types.UniTuple(types.intp, kind.ndim)
    index = e.scalar(position + 1, index_type)

    def place(step: int) -> Emitter:
        start = e.builder.extract_value(index, axis)
        return e.at(
            kind,
            array,
            index_type,
            e.builder.insert_value(index, e.builder.add(start, start.type(step)), axis),
        )

    return place


@primitive
def sort_rows(array: Any, index: Any, rows: Any) -> Any:
    """Sort a constant number of rows from unsigned ``array[row, column]`` down, in each lane of a register.

    This is Batcher's odd-even merge sort, whose order of work keeps most values in registers.
    """
    count, vector = rows.literal_value, native(array.dtype)

    def emit(e: Emitter) -> None:
        def ordered(*pair: Any) -> list[Any]:
            return [e.call(f"llvm.{name}.{vector.suffix}", vector.llvm, *pair) for name in ("umin", "umax")]

        def merged(first: list[Any], second: list[Any]) -> list[Any]:
            if not first or not second:
                return first + second
            if len(first) == len(second) == 1:
                return ordered(*first, *second)
            (least, *evens), odds = merged(first[::2], second[::2]), merged(first[1::2], second[1::2])
            paired = [value for pair in zip(odds, evens, strict=False) for value in ordered(*pair)]
            return [least, *paired, *odds[len(evens) :], *evens[len(odds) :]]

        def in_order(steps: range) -> list[Any]:
            if len(steps) == 1:
                return [row(steps[0]).load(vector)]
            return merged(in_order(steps[: len(steps) // 2]), in_order(steps[len(steps) // 2 :]))

        row = _register_at(e, 0, 0)
        for step, value in enumerate(in_order(range(count))):
            row(step).store(value)

    return types.none, emit


@primitive
def transpose_bits(source: Any, source_index: Any, target: Any, target_index: Any) -> Any:
    """In each lane of a register, bit ``b`` of source row ``r`` becomes bit ``r`` of target row ``b``.

    There are as many rows as an item has bits. They run down the first axis of ``source`` and the second of
    ``target``. The square's two off-diagonal quarters are swapped, then those within each quarter, and so on.
    """
    vector = native(source.dtype)

    def emit(e: Emitter) -> None:
        builder, read, write = e.builder, _register_at(e, 0, 0), _register_at(e, 2, 1)

        def transpose(rows: list[Any], first: int) -> None:
            half = len(rows) // 2
            if not half:
                write(first).store(rows[0])
                return
            shift = vector.llvm([half] * vector.lanes)
            mask = vector.llvm([sum(1 << bit for bit in range(vector.bits) if not bit & half)] * vector.lanes)
            upper, lower = [], []
            for top, bottom in zip(rows[:half], rows[half:], strict=True):
                upper.append(blend(mask, top, builder.shl(bottom, shift)))
                lower.append(blend(mask, builder.lshr(top, shift), bottom))
            transpose(upper, first)
            transpose(lower, first + half)

        def blend(mask: Any, chosen: Any, otherwise: Any) -> Any:
            return builder.or_(builder.and_(chosen, mask), builder.and_(otherwise, builder.not_(mask)))

        transpose([read(step).load(vector) for step in range(vector.bits)], 0)

    return types.none, emit


@primitive
def transpose_lanes(array: Any, index: Any) -> Any:
    """Transpose, in place, the square that is a register wide at ``array[row, column]``."""
    vector = native(array.dtype)

    def emit(e: Emitter) -> None:
        rows = list(map(_register_at(e, 0, 0), range(vector.lanes)))
        for row, column in zip(
            rows, transposed(e, [row.load(vector) for row in rows], vector.bits), strict=True
        ):
            row.store(column)

    return types.none, emit
