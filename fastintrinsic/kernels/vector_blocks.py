"""Blocks: vectors of several registers, which may be cut short at the end of a row.

A sum over taps is one chain of dependent additions. A block runs four such chains side by side, which hides
their latency, and its loads and stores take the number of items left, so a row needs no loop for its tail.
"""

from typing import Any

from numba import types

from fastintrinsic.kernels.vectors import Emitter, Vector, lanes, native, prefetch, primitive
from fastintrinsic.runtime.jit import inline

_REGISTERS = 4


def _whole_or_cut(e: Emitter, vector: Vector, position: int) -> Any:
    """A branch on whether the count at ``position`` covers the vector."""
    count = e.scalar(position, types.intp)
    return e.builder.if_else(e.builder.icmp_signed(">=", count, count.type(vector.lanes)), likely=True)


def _load_some(e: Emitter) -> Any:
    loads = []
    with _whole_or_cut(e, e.result, 2) as (whole, cut):
        with whole:
            loads.append((e.load(e.result), e.builder.block))
        with cut:
            loads.append((e.load_first(e.result), e.builder.block))
    result = e.builder.phi(e.result.llvm)
    for loaded, block in loads:
        result.add_incoming(loaded, block)
    return result


@primitive
def zero_block(array: Any) -> Any:
    """A block of zeros of the array's dtype."""
    return native(array.dtype, _REGISTERS), lambda e: e.result.llvm(None)


@primitive
def load_block(array: Any, index: Any, count: Any) -> Any:
    """A block from ``array[index]`` on, of which at most ``count`` items are read. The other lanes are 0."""
    return native(array.dtype, _REGISTERS), _load_some


@primitive
def load_some(array: Any, index: Any, count: Any, model: Any) -> Any:
    """Like `load_block`, with as many lanes as the vector ``model``."""
    return Vector(array.dtype, model.lanes), _load_some


@primitive
def store_some(array: Any, index: Any, vector: Any, count: Any) -> Any:
    """Write at most ``count`` lanes of any vector from ``array[index]`` on."""

    def emit(e: Emitter) -> None:
        with _whole_or_cut(e, vector, 3) as (whole, cut):
            with whole:
                e.store(e.values[2])
            with cut:
                e.store_first()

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
        loaded = e.load(whole)
        return e.pack([e.shuffle(loaded, loaded, range(n, whole.lanes, step)) for n in range(step)])

    return types.UniTuple(part, step), emit
