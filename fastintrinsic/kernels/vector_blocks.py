"""Blocks: vectors of several registers, which may be cut short at the end of a row.

A sum over taps is one chain of dependent additions. A block runs four such chains side by side, which hides
their latency, and its loads and stores take the number of items left, so a row needs no loop for its tail.
"""

from typing import Any

from llvmlite import ir
from numba import types

from fastintrinsic.kernels.vectors import VECTOR_BYTES, Emitter, Vector, lanes, prefetch, primitive
from fastintrinsic.runtime.jit import inline

_REGISTERS = 4
_INT32 = ir.IntType(32)


def _block(array: Any) -> Vector:
    return Vector(array.dtype, _REGISTERS * VECTOR_BYTES * 8 // array.dtype.bitwidth)


def _whole_or_cut(e: Emitter, vector: Vector, position: int) -> tuple[Any, Any]:
    """A branch on whether the count at ``position`` covers the vector, and the mask of the lanes it covers."""
    count = e.scalar(position, types.intp)
    numbers = ir.VectorType(_INT32, vector.lanes)(list(range(vector.lanes)))
    mask = e.builder.icmp_signed("<", numbers, e.splat(e.builder.trunc(count, _INT32), vector.lanes))
    return e.builder.if_else(e.builder.icmp_signed(">=", count, count.type(vector.lanes)), likely=True), mask


def _load(vector: Vector) -> Any:
    def emit(e: Emitter) -> Any:
        branch, mask = _whole_or_cut(e, vector, 2)
        loads = []
        with branch as (whole, cut):
            with whole:
                address = e.builder.bitcast(e.address(vector.lanes), vector.llvm.as_pointer())
                loads.append((e.builder.load(address, align=1), e.builder.block))
            with cut:
                arguments = e.address(1), _INT32(1), mask, vector.llvm(None)
                loaded = e.call(f"llvm.masked.load.{vector.suffix}.p0", vector.llvm, *arguments)
                loads.append((loaded, e.builder.block))
        result = e.builder.phi(vector.llvm)
        for loaded, block in loads:
            result.add_incoming(loaded, block)
        return result

    return vector, emit


@primitive
def zero_block(array: Any) -> Any:
    """A block of zeros of the array's dtype."""
    return _block(array), lambda e: e.result.llvm(None)


@primitive
def load_block(array: Any, index: Any, count: Any) -> Any:
    """A block from ``array[index]`` on, of which at most ``count`` items are read. The other lanes are 0."""
    return _load(_block(array))


@primitive
def load_some(array: Any, index: Any, count: Any, model: Any) -> Any:
    """Like `load_block`, with as many lanes as the vector ``model``."""
    return _load(Vector(array.dtype, model.lanes))


@primitive
def store_some(array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Write at most ``count`` lanes of any vector from ``array[index]`` on."""

    def emit(e: Emitter) -> None:
        branch, mask = _whole_or_cut(e, vector, 3)
        with branch as (whole, cut):
            with whole:
                address = e.builder.bitcast(e.address(vector.lanes), vector.llvm.as_pointer())
                e.builder.store(e.values[2], address, align=1)
            with cut:
                arguments = e.values[2], e.address(1), _INT32(1), mask
                e.call(f"llvm.masked.store.{vector.suffix}.p0", ir.VoidType(), *arguments)

    return types.none, emit


@inline
def prefetch_block(row: Any, start: int, model: Any) -> None:
    """Ask for the cache lines of as many items from ``row[start]`` on as ``model`` has lanes."""
    for item in range(0, lanes(model), 64 // row.itemsize):
        prefetch(row, start + item)


@primitive
def repeat_lanes(short: Any, model: Any) -> Any:
    """``np.tile`` of a short vector to the lanes of the vector ``model``."""
    picks = [position % short.lanes for position in range(model.lanes)]
    return model, lambda e: e.shuffle(e.values[0], e.values[0], picks)


@primitive
def pair_sums(vector: Any) -> Any:
    """``vector[0::2] + vector[1::2]``."""
    halves = [range(start, vector.lanes, 2) for start in (0, 1)]
    return Vector(vector.dtype, vector.lanes // 2), lambda e: e.builder.fadd(
        *(e.shuffle(e.values[0], e.values[0], half) for half in halves)
    )


@primitive
def load_pixel_pairs(array: Any, index: Any, channels: Any, model: Any) -> Any:
    """Two pixels of a constant number of channels for each lane of ``model``: a vector for each sample."""
    step = 2 * channels.literal_value
    whole, part = Vector(array.dtype, step * model.lanes), Vector(array.dtype, model.lanes)

    def emit(e: Emitter) -> Any:
        loaded = e.builder.load(e.builder.bitcast(e.address(whole.lanes), whole.llvm.as_pointer()), align=1)
        return e.pack([e.shuffle(loaded, loaded, range(n, whole.lanes, step)) for n in range(step)])

    return types.UniTuple(part, step), emit
