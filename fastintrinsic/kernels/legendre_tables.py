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
    TILE_RINGS,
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
from fastintrinsic.runtime.jit import inline, kernel, subkernel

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


@subkernel
def _seed(
    rules: np.ndarray, y: float, polar: bool, sectoral: Any, cutoff: float, steps: tuple[int, int]
) -> Any:
    """The first sweep that passes the cutoff, kept within ``steps``: its step, and the state before it.

    The functions of degree m are ``start * 2**exponent``, which may lie far below float64's range.
    """
    (start, exponent), (soonest, latest) = sectoral, steps
    state, first = (start, start), 0
    threshold = math.ldexp(cutoff, min(-exponent, 2 * _RESCALE_BITS))
    while first < latest:
        later = state
        for step in range(first, first + SWEEP_STEPS):
            slope, extra = _field(rules, step, SLOPE, start), _field(rules, step, OFFSET_OR_GAIN, start)
            later = advance(later, (slope, extra if polar else splat(0, extra), extra), y, polar)
        size = abs(state[0]) + abs(later[0])
        if first >= soonest and mask_bits(size * abs(_field(rules, first, ODD_SCALE, start)) > threshold):
            break
        state, first = later, first + SWEEP_STEPS
        if mask_bits(size > 2.0**_RESCALE_BITS):
            state, exponent = (
                (state[0] * 2.0**-_RESCALE_BITS, state[1] * 2.0**-_RESCALE_BITS),
                exponent + _RESCALE_BITS,
            )
            threshold = math.ldexp(cutoff, min(-exponent, 2 * _RESCALE_BITS))
    seed = as_complex(state[0], state[1]) * math.ldexp(SEED_SCALE, exponent)
    return first, select(abs(seed) > _SMALLEST_SEED, seed, 0)


@kernel
def fill_block(
    plan: LegendrePlan, block: int, norms: np.ndarray, sines: np.ndarray, cutoff: float, exact: np.ndarray
) -> None:
    """Fill the rules of one block of orders, and the joins and seeds of the rings that it reaches.

    ``norms[m]`` is P[m] of order m on the equator, and ``sines[ring, n]`` is ``sin(θ)**n``. A function counts
    from where it passes ``cutoff``. ``exact`` is float64 scratch for the block's rules.
    """
    count, row, steps = lanes(plan.rules), plan.starts[block], exact.shape[1]
    orders = convert(lane_numbers(plan.rules), exact) + block * count
    _polar_rules(orders, exact[POLAR])
    if len(exact) > EQUATORIAL:
        _equatorial_rules(orders, exact[EQUATORIAL])
    for zone in range(len(exact)):
        for step in range(steps):
            for field in range(exact.shape[2]):
                rounded = convert(_field(exact[zone], step, field, orders), plan.rules)
                store(plan.rules, (zone, row + step, field, 0), rounded)

    # From the equator to the pole, each tile joins no sooner than the one before, and as one.
    joined, north = 0, len(sines)
    for ring in range(north - 1, -1, -1):
        polar = ring < plan.polar_rings
        rules, sine = exact[POLAR if polar else EQUATORIAL], sines[ring, 1]
        bits = block * count * math.log2(sine)
        start = load_lanes(norms, block * count, count) * load_lanes(sines, (ring, 0), count)
        start *= 2.0 ** (bits - int(bits)) / _field(rules, 0, EVEN_SCALE, orders)
        y = -(sine**2) if polar else math.sin((north - 0.5 - ring) * math.pi / (2 * north)) ** 2
        latest = steps if ring == north - 1 or (ring + 1) % TILE_RINGS == 0 else joined
        joined, seed = _seed(rules, y, polar, (start, int(bits)), cutoff, (joined, latest))
        if joined == steps:
            break
        plan.joins[block, ring] = joined
        store(plan.seeds, (block, ring, 0), convert(seed, plan.seeds))
