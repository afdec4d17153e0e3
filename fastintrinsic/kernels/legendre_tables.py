"""The rules and seeds of `fastintrinsic.kernels.legendre`, worked out in float64.

Everything follows from ``x P[l] = ε[l + 1] P[l + 1] + ε[l] P[l - 1]`` for the normalised functions of one
order, where ``ε[l]**2 = (l**2 - m**2) / (4 l**2 - 1)``. A step's odd degree is ``l = m + 2k + 1``.
"""

import math
from typing import Any

import numpy as np

from fastintrinsic.kernels.complex_vectors import as_complex
from fastintrinsic.kernels.legendre import (
    EQUATORIAL,
    EVEN_SCALE,
    NEXT_EVEN_SCALE,
    ODD_SCALE,
    OFFSET_OR_GAIN,
    POLAR,
    SEED_SCALE,
    SLOPE,
    SWEEP_STEPS,
    LegendrePlan,
    advance,
)
from fastintrinsic.kernels.vectors import (
    convert,
    lane_numbers,
    lanes,
    load_lanes,
    mask_bits,
    select,
    splat,
    sqrt,
    store,
)
from fastintrinsic.runtime.jit import inline, kernel

_RESCALE_BITS = 500
_SMALLEST_SEED = 1e-37  # Keeps denormal numbers, which are slow, out of float32.


@inline
def _epsilon(orders: Any, above: int) -> Any:
    """ε of the degrees that lie ``above`` the orders."""
    degrees = orders + above
    return sqrt(above * (degrees + orders) / (4 * degrees * degrees - 1))


@inline
def _equatorial_rules(orders: Any, rules: np.ndarray) -> None:
    """Scale the two functions so that each passes to the next step with a factor of 1."""
    even, odd = splat(1, orders), 1 / _epsilon(orders, 1)
    lower = _epsilon(orders, 1)
    for step in range(len(rules)):
        middle, upper = _epsilon(orders, 2 * step + 2), _epsilon(orders, 2 * step + 3)
        next_even, next_odd = -even * lower / middle, -odd * middle / upper
        store(rules, (step, SLOPE, 0), odd / (middle * next_even))
        store(rules, (step, OFFSET_OR_GAIN, 0), next_even / (upper * next_odd))
        store(rules, (step, EVEN_SCALE, 0), even)
        store(rules, (step, NEXT_EVEN_SCALE, 0), splat(0, orders))
        store(rules, (step, ODD_SCALE, 0), odd)
        even, odd, lower = next_even, next_odd, upper


@inline
def _polar_rules(orders: Any, rules: np.ndarray) -> None:
    """Scale the odd function so that a step is ``p[k + 1] = (2 + slope * y + offset) p[k] - p[k - 1]``.

    One scale is free. Fixing the last so that the scales vary smoothly keeps the offsets near 0.
    """
    upper = _epsilon(orders, 2 * len(rules) + 1)
    scale = 1 / sqrt(upper * _epsilon(orders, 2 * len(rules)))
    for step in range(len(rules) - 1, -1, -1):
        lower, middle = _epsilon(orders, 2 * step + 1), _epsilon(orders, 2 * step + 2)
        scale = 1 / (middle * upper * scale)
        store(rules, (step, SLOPE, 0), scale * scale)
        store(rules, (step, OFFSET_OR_GAIN, 0), scale * scale * (1 - lower * lower - middle * middle) - 2)
        store(rules, (step, EVEN_SCALE, 0), scale * lower)
        store(rules, (step, NEXT_EVEN_SCALE, 0), scale * middle)
        store(rules, (step, ODD_SCALE, 0), scale)
        upper = lower


@inline
def _field(rules: np.ndarray, step: int, field: int, model: Any) -> Any:
    return load_lanes(rules, (step, field, 0), lanes(model))


@inline
def _join(rules: np.ndarray, y: float, polar: bool, sectoral: Any, cutoff: float, soonest: int) -> Any:
    """The first sweep from step ``soonest`` on that passes the cutoff: its step, and the state before it.

    The functions of degree m are ``start * 2**exponent``, which may lie far below float64's range.
    """
    start, exponent = sectoral
    state = start, start
    threshold = math.ldexp(cutoff, min(-exponent, 2 * _RESCALE_BITS))
    for first in range(0, len(rules), SWEEP_STEPS):
        seed = state
        for step in range(first, first + SWEEP_STEPS):
            slope, extra = _field(rules, step, SLOPE, start), _field(rules, step, OFFSET_OR_GAIN, start)
            state = advance(state, (slope, extra if polar else splat(0, extra), extra), y, polar)
        size = abs(state[0]) + abs(seed[0])
        if first >= soonest and mask_bits(size * abs(_field(rules, first, ODD_SCALE, start)) > threshold):
            return first, as_complex(seed[0], seed[1]) * math.ldexp(SEED_SCALE, exponent)
        if mask_bits(size > 2.0**_RESCALE_BITS):
            state = state[0] * 2.0**-_RESCALE_BITS, state[1] * 2.0**-_RESCALE_BITS
            exponent += _RESCALE_BITS
            threshold = math.ldexp(cutoff, min(-exponent, 2 * _RESCALE_BITS))
    return len(rules), splat(0, as_complex(start, start))


@kernel
def fill_block(
    plan: LegendrePlan, block: int, norms: np.ndarray, sines: np.ndarray, cutoff: float, exact: np.ndarray
) -> None:
    """Fill the rules, seeds and first rings of one block of orders.

    ``norms[m]`` is P[m] of order m on the equator, and ``sines[ring, n]`` is ``sin(θ)**n``. A function counts
    from where it passes ``cutoff``. ``exact`` is float64 scratch for the block's rules.
    """
    count, row = lanes(plan.rules), plan.starts[block]
    orders = convert(lane_numbers(plan.rules), exact) + block * count
    _polar_rules(orders, exact[POLAR])
    _equatorial_rules(orders, exact[EQUATORIAL])
    for zone in range(2):
        for step in range(exact.shape[1]):
            for field in range(exact.shape[2]):
                rounded = convert(_field(exact[zone], step, field, orders), plan.rules)
                store(plan.rules, (zone, row + step, field, 0), rounded)

    # From the equator to the pole, each ring joins no sooner than the one before.
    joined = 0
    for ring in range(len(sines) - 1, -1, -1):
        polar = ring < plan.chunks[len(plan.chunks) // 2]
        rules, sine = exact[POLAR if polar else EQUATORIAL], sines[ring, 1]
        bits = block * count * math.log2(sine)
        start = load_lanes(norms, block * count, count) * load_lanes(sines, (ring, 0), count)
        start *= 2.0 ** (bits - int(bits)) / _field(rules, 0, EVEN_SCALE, orders)
        y = -sine * sine if polar else math.sin((len(sines) - 0.5 - ring) * math.pi / (2 * len(sines))) ** 2
        joined, seed = _join(rules, y, polar, (start, int(bits)), cutoff, joined)
        if joined == len(rules):
            break
        store(plan.seeds, (block, ring, 0), convert(select(abs(seed) > _SMALLEST_SEED, seed, 0), plan.seeds))
        for sweep in range((row + joined) // SWEEP_STEPS, plan.starts[block + 1] // SWEEP_STEPS):
            plan.first_rings[sweep] = ring
