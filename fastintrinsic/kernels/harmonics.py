"""Spherical harmonic analysis and synthesis, as a chain of three stages.

Analysis transforms each ring in longitude (`ring_spectra`), moves each order to about ``lmax + 1`` rings
(`meridians`), and sums Legendre functions over those (`legendre`). Synthesis runs the chain backwards. The
first stage works on groups of rings and the others on blocks of orders, so a call takes a range of each:
threads pass one range at a time, and a small map passes both at once.
"""

from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.complex_vectors import load_complex
from fastintrinsic.kernels.legendre import (
    COSINE,
    RING_REGISTERS,
    SEED_SCALE,
    TILE_RINGS,
    LegendrePlan,
    scale_terms,
    sum_over_degrees,
    sum_over_rings,
)
from fastintrinsic.kernels.meridians import Meridian, parities, reflect, resample, ring_value, slot
from fastintrinsic.kernels.order_blocks import read_block, write_block
from fastintrinsic.kernels.ring_spectra import RingPlan, orders_to_rings, rings_to_orders, spectra_start
from fastintrinsic.kernels.vectors import lanes, splat, store, total
from fastintrinsic.runtime.jit import inline, kernel


class HarmonicPlan(NamedTuple):
    """Every table for one shape of map and one ``lmax``. It is only read, so threads share it."""

    longitude: RingPlan
    pixels: Meridian  # The map's own rings.
    quadrature: Meridian  # The same, or more when Fejér's rule would not be exact on those.
    compact: Meridian  # The rings of the Legendre sums.
    weights: np.ndarray  # For each slot of `quadrature`, with every constant factor of analysis.
    legendre: LegendrePlan
    buffer_size: int  # The scratch of a block is four buffers of this many items.


@inline
def _buffers(plan: HarmonicPlan, scratch: np.ndarray) -> Any:
    size = plan.buffer_size
    return scratch, scratch[size:], scratch[2 * size :], scratch[3 * size :]


@inline
def _clear_degrees(plan: LegendrePlan, block: int, degrees: np.ndarray) -> None:
    for item in range((2 * (plan.starts[block + 1] - plan.starts[block]) + 1) * 2 * lanes(degrees)):
        degrees[item] = 0


@inline
def _weigh_and_compact(
    plan: HarmonicPlan, orders: np.ndarray, values: np.ndarray, result: np.ndarray
) -> None:
    """Apply the quadrature's weights to a block's rings, and move them to the compact rings."""
    height, parity, size = plan.pixels.fft.length, parities(values), 2 * lanes(values)
    upsampled = len(plan.weights) > height
    for ring in range(height):
        place = slot(ring, height)
        value = reflect(load_complex(orders, ring * size), ring, parity)
        store(values, place * size, value if upsampled else value * plan.weights[place])
    if upsampled:
        resample(plan.pixels, values, plan.quadrature, result, height)
        places = plan.quadrature.fft.outputs
        for place in range(len(plan.weights)):
            store(values, place * size, load_complex(result, places[place]) * plan.weights[place])
    resample(plan.quadrature, values, plan.compact, result, plan.legendre.lmax + 1)


@inline
def _analyze_block(plan: HarmonicPlan, block: int, orders: np.ndarray, scratch: np.ndarray) -> None:
    """Turn a block's rings into coefficients in the last buffer, `SEED_SCALE` times too large."""
    values, compact, states, degrees = _buffers(plan, scratch)
    legendre, rings = plan.legendre, plan.compact.fft.length
    parity, count = parities(scratch), lanes(scratch)
    _weigh_and_compact(plan, orders, values, compact)
    _clear_degrees(legendre, block, degrees)
    for chunk in range(len(legendre.chunks) - 1):
        for ring in range(legendre.chunks[chunk], legendre.chunks[chunk + 1]):
            start, opposite = (ring - legendre.chunks[chunk]) * RING_REGISTERS * count, rings - 1 - ring
            north = ring_value(plan.compact, compact, ring, parity)
            south = ring_value(plan.compact, compact, opposite, parity)
            store(states, start, north + south)
            store(states, start + 2 * count, (north - south) * legendre.rings[ring, COSINE])
            store(states, start + 4 * count, load_complex(legendre.seeds, (block, ring, 0)))
        sum_over_rings(legendre, block, chunk, states, degrees)


@inline
def _synthesize_block(plan: HarmonicPlan, block: int, orders: np.ndarray, scratch: np.ndarray) -> bool:
    """Turn the coefficients in the last buffer into a block's rings. Returns whether they are finite."""
    terms, compact, sums, degrees = _buffers(plan, scratch)
    legendre, rings, height = plan.legendre, plan.compact.fft.length, plan.pixels.fft.length
    parity, size = parities(scratch), 2 * lanes(scratch)
    check = splat(0, parity)
    direct = rings == height  # The map's rings are the compact ones, so nothing is resampled.
    scale = 1 / SEED_SCALE if direct else 1 / (SEED_SCALE * 2 * rings)
    for first in range(0, rings // 2, TILE_RINGS):
        if first == 0 or first == legendre.polar_rings:
            scale_terms(legendre, block, first, degrees, terms)
        sum_over_degrees(legendre, block, first, terms, sums)
        for ring in range(first, min(first + TILE_RINGS, rings // 2)):
            start, opposite = 2 * (ring - first) * size, rings - 1 - ring
            even = load_complex(sums, start) * scale
            odd = load_complex(sums, start + size) * scale * legendre.rings[ring, COSINE]
            check += (even + odd) * 0  # NaN from here on, once anything is not finite.
            if direct:
                store(orders, ring * size, even + odd)
                store(orders, opposite * size, even - odd)
            else:
                store(compact, slot(ring, rings) * size, reflect(even + odd, ring, parity))
                store(compact, slot(opposite, rings) * size, reflect(even - odd, opposite, parity))
    if not direct:
        values = terms
        resample(plan.compact, compact, plan.pixels, values, legendre.lmax + 1)
        for ring in range(height):
            store(orders, ring * size, ring_value(plan.pixels, values, ring, parity))
    for ring in range(height, len(plan.longitude.rows)):  # The last ring repeats to fill its group.
        store(orders, ring * size, load_complex(orders, (height - 1) * size))
    return total(check) == 0


@kernel
def analyze(
    plan: HarmonicPlan,
    pixels: np.ndarray,
    table: np.ndarray,
    spectra: np.ndarray,
    scratch: np.ndarray,
    ranges: tuple[int, int, int, int],
) -> bool:
    """Transform a range of rings into ``spectra``, then a range of blocks from there into ``table``.

    ``pixels`` starts at the first of those rings. Returns whether the coefficients are finite.
    """
    first_ring, last_ring, first_block, last_block = ranges
    degrees, channels, finite = _buffers(plan, scratch)[3], plan.longitude.channels, True
    for ring in range(first_ring, last_ring, 2 * lanes(scratch)):
        rings_to_orders(plan.longitude, pixels, plan.longitude.rows[first_ring], ring, spectra, scratch)
    for block in range(first_block, last_block):
        for channel in range(channels):
            orders = spectra[spectra_start(plan.longitude, channel, block * lanes(scratch)) :]
            _analyze_block(plan, block, orders, scratch)
            finite &= write_block(plan.legendre.lmax, block, degrees, table[channel:], channels)
    return finite


@kernel
def synthesize(
    plan: HarmonicPlan,
    table: np.ndarray,
    pixels: np.ndarray,
    spectra: np.ndarray,
    scratch: np.ndarray,
    ranges: tuple[int, int, int, int],
) -> bool:
    """Transform a range of blocks into ``spectra``, then a range of rings from there into ``pixels``.

    Returns whether the blocks gave finite values.
    """
    first_ring, last_ring, first_block, last_block = ranges
    degrees, channels, finite = _buffers(plan, scratch)[3], plan.longitude.channels, True
    for block in range(first_block, last_block):
        for channel in range(channels):
            _clear_degrees(plan.legendre, block, degrees)
            read_block(plan.legendre.lmax, block, table[channel:], channels, degrees)
            orders = spectra[spectra_start(plan.longitude, channel, block * lanes(scratch)) :]
            finite &= _synthesize_block(plan, block, orders, scratch)
    for ring in range(first_ring, last_ring, 2 * lanes(scratch)):
        orders_to_rings(plan.longitude, spectra, ring, pixels, scratch)
    return finite
