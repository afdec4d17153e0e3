"""Exact medians on a CUDA GPU, of samples or of differences between their logarithms.

Each sample is read once, made into an integer key in the order of its value, and kept in a register. The
median is then found from its top bit down, by counting the keys below a guess. A block's threads run along x
over neighbouring medians, so that their reads coalesce. Along y they share out a long sequence, and add up
their counts in shared memory.

The number of keys in a thread must be a constant for them to stay in registers, hence the factory.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda

BLOCK_THREADS = 512
"""The largest block. The compiler is held to the 128 registers a thread that this leaves."""
_OPTIONS = {} if config.ENABLE_CUDASIM else {"max_registers": 2**16 // BLOCK_THREADS}
SHARED_LANES = 32
"""The widest block whose threads may share a sequence."""


@cuda.jit(device=True)
def itself(before: Any, after: Any, table: Any) -> Any:
    """A sample for a plain median."""
    return after


@cuda.jit(device=True)
def tabulated_difference(before: Any, after: Any, table: Any) -> Any:
    """The difference of the levels of two codes."""
    return table[after] - table[before]


@cuda.jit(device=True)
def linear_difference(before: Any, after: Any, table: Any) -> Any:
    """The difference of two floats, or NaN if either is not finite."""
    return after - before + (after - after) + (before - before)


@cuda.jit(device=True)
def log_difference(before: Any, after: Any, table: Any) -> Any:
    """The same for their logarithms. ``table`` holds only the floor."""
    difference = math.log(max(after, table[0])) - math.log(max(before, table[0]))
    return difference + (after - after) + (before - before)


@cuda.jit(device=True)
def _block_total(totals: Any, slot: int, count: Any) -> Any:
    """The sum of ``count`` over the threads that share a median. Each sum has a zeroed slot of its own."""
    if cuda.blockDim.y == 1:
        return np.int32(count)
    cuda.atomic.add(totals, (slot, cuda.threadIdx.x), np.int32(count))
    cuda.syncthreads()
    return totals[slot, cuda.threadIdx.x]


@functools.cache
def median_kernel(sample: Callable[..., Any], dtype: np.dtype, per_thread: int) -> Any:
    """``kernel(before, after, table, least, out)``, which computes in the floating-point ``dtype``.

    Flat ``out`` receives the medians of ``sample(before, after, table)`` along the first of four axes, or NaN
    where fewer than ``least`` samples are numbers.
    """
    real, unsigned, bits = dtype.type, np.dtype(f"u{dtype.itemsize}").type, 8 * dtype.itemsize
    sign, missing, slots = unsigned(2 ** (bits - 1)), unsigned(2**bits - 1), bits + 2

    @cuda.jit(device=True)
    def to_key(value: Any) -> Any:
        raw = real(value).view(unsigned)
        return unsigned(raw ^ (missing if raw >= sign else sign))

    @cuda.jit(device=True)
    def from_key(key: Any) -> Any:
        return unsigned(key ^ (sign if key >= sign else missing)).view(real)

    @cuda.jit(**_OPTIONS)
    def medians(before: Any, after: Any, table: Any, least: int, out: Any) -> None:
        totals = cuda.shared.array((slots, SHARED_LANES), np.int32)
        successors = cuda.shared.array(SHARED_LANES, unsigned)
        keys = cuda.local.array(per_thread, unsigned)
        lane, part, parts = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.y
        if parts > 1:
            for slot in range(part, slots, parts):
                totals[slot, lane] = 0
            successors[lane] = missing
            cuda.syncthreads()

        index = min(cuda.grid(1), len(out) - 1)  # Spare threads repeat the last median, to meet the barriers.
        count, _, columns, channels = after.shape
        pixel, channel = divmod(index, channels)
        row, column = divmod(pixel, columns)
        present = np.int32(0)
        for position in range(per_thread):
            time = part * per_thread + position
            at = np.uint32(min(time, count - 1)), row, column, channel
            value = real(sample(before[at], after[at], table))
            is_number = time < count and value == value
            keys[position] = to_key(value) if is_number else missing
            present = np.int32(present + is_number)
        present = _block_total(totals, bits, present)

        lower = unsigned(0)
        for bit in range(bits):
            guess = unsigned(lower | sign >> unsigned(bit))
            below = np.float32(0)  # The floating-point units count while the integer ones compare.
            for position in range(per_thread):
                if keys[position] < guess:
                    below += np.float32(1)
            if 2 * _block_total(totals, bit, below) < present:
                lower = guess

        upper, not_above = missing, np.int32(0)
        for position in range(per_thread):
            not_above = np.int32(not_above + (keys[position] <= lower))
            upper = min(upper, keys[position] if keys[position] > lower else missing)
        if parts > 1:
            cuda.atomic.min(successors, lane, upper)
        not_above = _block_total(totals, bits + 1, not_above)
        if part == 0:
            median = from_key(lower)
            if present % 2 == 0:
                upper = lower if 2 * not_above > present else successors[lane] if parts > 1 else upper
                median = (median + from_key(upper)) / real(2)
            out[index] = median if present >= least else math.nan

    return medians
