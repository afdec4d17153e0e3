"""Exact resampling in latitude, with one order per lane.

Followed over the pole, order ``m`` of a map is a periodic function of the polar angle θ: even for even
``m`` and odd for odd ``m``. A Legendre function of degree ``l`` is a trigonometric polynomial of degree ``l``
in θ. So frequencies above ``lmax`` take no part in a transform, and about ``lmax + 1`` rings carry all that
does, however tall the map is. Moving to those rings costs two FFTs, far less than the Legendre sums saved.

Of the ``2n`` points that ``n`` rings make on the circle, every second one is enough, since the others are
their mirror images (Makhoul's trick for the DCT). These are the ``n`` *slots*: the even rings going south,
then the odd rings coming back north, times the parity ``(-1)**m``.
"""

from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.complex_vectors import load_complex, times
from fastintrinsic.kernels.fft import FFTPlan, fft
from fastintrinsic.kernels.vectors import floor, lane_numbers, lanes, store
from fastintrinsic.runtime.jit import inline, subkernel


class Meridian(NamedTuple):
    """``n`` equally spaced rings, half a step away from the poles."""

    fft: FFTPlan
    shifts: np.ndarray  # exp(-i k θ) at the first ring, for each frequency k.


@inline
def parities(model: np.ndarray) -> Any:
    """``(-1)**m`` for a block of orders, on both parts of a complex vector."""
    numbers = lane_numbers(load_complex(model, 0))
    return 1 - 2 * numbers + 4 * floor(numbers * 0.5)


@inline
def slot(ring: int, rings: int) -> int:
    """The place of a ring on the circle."""
    return rings - 1 - ring // 2 if ring % 2 else ring // 2


@inline
def reflect(value: Any, ring: int, parity: Any) -> Any:
    """A ring's value as its slot holds it, or the other way round."""
    return value * parity if ring % 2 else value


@inline
def ring_value(meridian: Meridian, result: np.ndarray, ring: int, parity: Any) -> Any:
    """One ring of what `resample` made."""
    return reflect(load_complex(result, meridian.fft.outputs[slot(ring, meridian.fft.length)]), ring, parity)


@subkernel
def resample(source: Meridian, values: np.ndarray, target: Meridian, result: np.ndarray, band: int) -> None:
    """Interpolate the frequencies below ``band``, with a gain of twice the source's rings.

    The source's slots are the FFT inputs in ``values``; the target's become the FFT outputs in ``result``.
    """
    fft(source.fft, values)
    for item in range(target.fft.length * 2 * lanes(result)):
        result[item] = 0
    parity, outputs, size = parities(values), source.fft.outputs, 2 * lanes(values)
    folded = 0  # The frequency, modulo the target's length.
    for frequency in range(band):
        shift, mirror = source.shifts[frequency], source.fft.length - frequency if frequency else 0
        amplitude = times(load_complex(values, outputs[frequency]), shift)
        amplitude += times(load_complex(values, outputs[mirror]), shift.conjugate()) * parity
        if frequency == 0:
            amplitude *= 0.5
        shift = target.shifts[frequency]
        up, down = folded * size, (target.fft.length - folded if folded else 0) * size
        store(result, down, load_complex(result, down) + times(amplitude, shift.conjugate()))
        store(result, up, load_complex(result, up) + times(amplitude * parity, shift))
        folded = folded + 1 if folded + 1 < target.fft.length else 0
    fft(target.fft, result)
