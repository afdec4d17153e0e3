"""Rotating spherical harmonic coefficients, one degree at a time.

A turn about Z only changes phases, and any rotation is three of those with two quarter turns about Y between
them. A quarter turn multiplies by Wigner's matrix ``d[n, m](π/2)``, which is never stored: with one column
``m`` per lane, the three-term recursion in ``n`` runs from ``n = l`` down to 0 and the products are summed on
the way. In that direction a column only grows or oscillates, so the recursion is stable at every degree. A
column starts from 1, not from its true value of down to ``2**-l``, and is divided by its length at the end.
"""

import cmath
import math

import numpy as np

from fastintrinsic.kernels.complex_vectors import as_complex
from fastintrinsic.kernels.vectors import lane, lane_numbers, lanes, mask_bits, select, splat, sqrt
from fastintrinsic.runtime.jit import kernel, subkernel

_HUGE = 1e100


@subkernel
def _quarter_turn(degree: int, ladder: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    """Turn by -90° about Y. ``ladder[n]`` holds the recursion's factors for the step from ``n`` to ``n - 1``."""
    zero = as_complex(splat(0, ladder), splat(0, ladder))  # Two registers hide the latency of a step.
    for block in range(0, degree + 1, 2 * lanes(zero)):
        for first in range(block, block + 2):
            # Lanes of one parity take the same parts of a real map's orders n and -n.
            orders = first + 2 * lane_numbers(zero)
            current, previous = zero + (-1 if (degree - first) % 2 else 1), zero
            real = imaginary = length = zero
            for order in range(degree, -1, -1):
                copies = 2.0 if order else 1.0
                if (degree + first + order) % 2:
                    imaginary += current * (copies * source[order].imag)
                else:
                    real += current * (copies * source[order].real)
                length += current * copies * current
                current, previous = orders * ladder[order, 0] * current - ladder[order, 1] * previous, current
                if mask_bits(length > _HUGE**2):
                    scale = select(length > _HUGE**2, 1 / _HUGE, zero + 1)
                    current, previous, length = current * scale, previous * scale, length * scale * scale
                    real, imaginary = real * scale, imaginary * scale
            real, imaginary = real / sqrt(length), imaginary / sqrt(length)
            for index in range(min(lanes(zero), (degree + 2 - first) // 2)):
                target[first + 2 * index] = complex(lane(real, index), lane(imaginary, index))


@kernel
def rotate_degrees(
    table: np.ndarray, first: int, angles: tuple[float, ...], ladder: np.ndarray, rows: np.ndarray
) -> bool:
    """Rotate ``table[l - first, m, channel]`` in place, by three turns about Z with quarter turns between.

    ``ladder`` (lmax + 1, 2) and ``rows`` (5, lmax + 1) are scratch. Returns whether the result is finite.
    """
    phases, finite = rows[2:], True
    for turn, angle in enumerate(angles):
        for order in range(first + len(table)):
            phases[turn, order] = complex(math.cos(order * angle), -math.sin(order * angle))
    for degree in range(first, first + len(table)):
        above = 0.0
        for order in range(degree, -1, -1):
            factor = math.sqrt((degree + order) * (degree - order + 1)) if order else math.inf
            ladder[order, 0], ladder[order, 1], above = 2 / factor, above / factor, factor
        for channel in range(table.shape[2]):
            for order in range(degree + 1):
                rows[1, order] = table[degree - first, order, channel]
            rows[1, 0] = rows[1, 0].real
            for turn in range(2):
                for order in range(degree + 1):
                    rows[0, order] = rows[1, order] * phases[turn, order]
                _quarter_turn(degree, ladder, rows[0], rows[1])
            for order in range(degree + 1):
                table[degree - first, order, channel] = rows[1, order] * phases[2, order]
                finite &= cmath.isfinite(table[degree - first, order, channel])
            for order in range(degree + 1, table.shape[1]):
                table[degree - first, order, channel] = 0
    return finite
