"""Between a lat-long map's rows (rings) and their Fourier coefficients in longitude (orders).

One ring goes in each lane of a complex FFT, and a second set of rings in its imaginary part, so a *group*
is two registers' worth of rings. Only the orders up to ``lmax`` leave the FFT's buffer. They are transposed
on the way, because all later work wants one order per lane: ``spectra`` is a flat array laid out as
``[channel, block of orders, ring, complex vector]``.
"""

from typing import NamedTuple

import numpy as np

from fastintrinsic.kernels.complex_vectors import conjugate, load_complex, times, times_i
from fastintrinsic.kernels.fft import FFTPlan, fft
from fastintrinsic.kernels.transpose import transpose
from fastintrinsic.kernels.vectors import VECTOR_BYTES, lanes, prefetch, store
from fastintrinsic.runtime.jit import inline, subkernel

_BLOCKS_AHEAD = 2
_REGISTERS_AHEAD = 1024 // VECTOR_BYTES


class RingPlan(NamedTuple):
    """The tables for one shape of map. A row holds at least one register of samples."""

    fft: FFTPlan
    channels: int
    rows: np.ndarray  # The offset of each ring in the flat map. The last repeats to fill its group.
    samples: np.ndarray  # (2, row): each sample's FFT input and output, in one buffer per channel.
    phases: np.ndarray  # Half of exp(-i m φ) at the first pixel, for each order m, in whole blocks.


@inline
def _frequencies(order: int, width: int) -> tuple[int, int]:
    """``order`` and ``-order``, modulo the width."""
    frequency = order if order < width else order % width
    return frequency, width - frequency if frequency else 0


@inline
def _overhang(pixels: np.ndarray) -> int:
    """How far before ``pixels`` an aligned register starts. Squares on that grid never straddle cache lines."""
    return np.intp(pixels.ctypes.data) // pixels.itemsize % lanes(pixels)


@inline
def spectra_start(plan: RingPlan, channel: int, order: int) -> int:
    """Where the block that begins with ``order`` lies in ``spectra``."""
    return 2 * (channel * len(plan.phases) + order) * len(plan.rows)


@inline
def _square_start(plan: RingPlan, channel: int, order: int, ring: int, part: int, count: int) -> int:
    """Where in ``spectra`` a group's four squares begin: real, then imaginary, for each set of rings."""
    return spectra_start(plan, channel, order) + 2 * count * (ring + part // 2 * count) + part % 2 * count


@inline
def _prefetch_spectra(plan: RingPlan, spectra: np.ndarray, channel: int, order: int, ring: int) -> None:
    """Ask for one order's share of a later block: blocks lie too far apart for the hardware to foresee."""
    count = lanes(spectra)
    lane = order % count
    start = spectra_start(plan, channel, order - lane + _BLOCKS_AHEAD * count) + 2 * count * ring
    for register in range(4):
        prefetch(spectra, start + (4 * lane + register) * count)


@inline
def _prefetch_rows(pixels: np.ndarray, start: int, rows: np.ndarray) -> None:
    for row in range(lanes(pixels)):
        prefetch(pixels, start + rows[row] + _REGISTERS_AHEAD * lanes(pixels))


@subkernel
def rings_to_orders(
    plan: RingPlan, pixels: np.ndarray, origin: int, ring: int, spectra: np.ndarray, scratch: np.ndarray
) -> None:
    """Transform the group from ``ring`` on. ``pixels`` holds the flat map from offset ``origin`` on."""
    count, samples = lanes(scratch), plan.samples.shape[1]
    for part in range(2):
        rows = plan.rows[ring + part * count :]
        for start in range(-_overhang(pixels), samples, count):
            sample = min(max(start, 0), samples - count)
            _prefetch_rows(pixels, sample - origin, rows)
            transpose((pixels, sample - origin, rows), (scratch, part * count, plan.samples[0, sample:]))
    square = scratch[plan.channels * plan.fft.size :]  # For each order of a block, both sets of rings.
    for channel in range(plan.channels):
        data = scratch[channel * plan.fft.size :]
        fft(plan.fft, data)
        for block in range(0, len(plan.phases), count):
            for lane in range(count):
                _prefetch_spectra(plan, spectra, channel, block + lane, ring)
                up, down = _frequencies(block + lane, plan.fft.length)
                # Longitude falls along a row, so order m is frequency -m.
                direct = load_complex(data, plan.fft.outputs[down])
                mirrored = conjugate(load_complex(data, plan.fft.outputs[up]))
                phase = plan.phases[block + lane]
                store(square, 4 * count * lane, times(direct + mirrored, phase))
                store(square, 4 * count * lane + 2 * count, times(times_i(mirrored - direct), phase))
            for part in range(4):
                start = _square_start(plan, channel, block, ring, part, count)
                transpose((square, part * count, 4 * count), (spectra, start, 2 * count))


@subkernel
def orders_to_rings(
    plan: RingPlan, spectra: np.ndarray, ring: int, pixels: np.ndarray, scratch: np.ndarray
) -> None:
    """Write the group from ``ring`` on. Orders that the rows are too short for fold onto lower ones."""
    count, samples = lanes(scratch), plan.samples.shape[1]
    square = scratch[plan.channels * plan.fft.size :]  # For each order of a block, both sets of rings.
    for channel in range(plan.channels):
        data = scratch[channel * plan.fft.size :]
        for item in range(plan.fft.length * 2 * count):
            data[item] = 0
        for block in range(0, len(plan.phases), count):
            for part in range(4):
                start = _square_start(plan, channel, block, ring, part, count)
                transpose((spectra, start, 2 * count), (square, part * count, 4 * count))
            for lane in range(count):
                _prefetch_spectra(plan, spectra, channel, block + lane, ring)
                up, down = _frequencies(block + lane, plan.fft.length)
                up, down = up * 2 * count, down * 2 * count
                # Order m enters as frequencies m and -m, which for order 0 are the same.
                phase = plan.phases[block + lane].conjugate() * (2 if block + lane else 1)
                first = times(load_complex(square, 4 * count * lane), phase)
                second = times(load_complex(square, 4 * count * lane + 2 * count), phase)
                store(data, up, load_complex(data, up) + first + times_i(second))
                store(data, down, load_complex(data, down) + conjugate(first - times_i(second)))
        fft(plan.fft, data)
    for part in range(2):
        rows = plan.rows[ring + part * count :]
        for start in range(-_overhang(pixels), samples, count):
            sample = min(max(start, 0), samples - count)
            _prefetch_rows(pixels, sample, rows)
            transpose((scratch, part * count, plan.samples[1, sample:]), (pixels, sample, rows))
