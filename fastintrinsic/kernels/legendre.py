"""Sums of Legendre functions over rings (analysis) and over degrees (synthesis), with one order per lane.

The functions are never stored. A recursion makes two degrees a *step*, ``l = m + 2k`` and ``m + 2k + 1``,
which are symmetric and antisymmetric about the equator, so only the northern rings are visited. A *sweep*
holds a few steps' rules and sums in registers while it passes over a *chunk* of rings that stays in the
first-level cache. With ``x = cos θ``, a step is::

    partner += (slope * y + offset) * odd
    odd += gain * partner

where ``odd`` is the antisymmetric function divided by ``x``, up to a scale. Each of two zones has the form
that loses no digits in it, which is what makes float32 accurate:

- Near the equator this is the textbook recursion: ``y = x**2``, there is no offset, and ``partner`` is the
  symmetric function.
- Near the pole it is the two-step recursion of Ishioka (2018) in Reinsch's difference form:
  ``y = x**2 - 1``, the gain is 1, and a symmetric function is a mix of two successive values of ``odd``.

A ring joins at the first sweep in which its functions matter, from a seed that
`fastintrinsic.kernels.legendre_tables` computed. That skips a quarter of the work, and all the numbers that
are too small for floating point.
"""

from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.complex_vectors import as_complex, load_complex, parts
from fastintrinsic.kernels.vectors import VECTOR_BYTES, lanes, load, splat, store
from fastintrinsic.runtime.jit import inline, subkernel

SWEEP_STEPS = 4 if VECTOR_BYTES == 64 else 2
"""The steps whose sums fit in the registers."""

RING_REGISTERS = 6
"""A ring's state: its complex symmetric part, its antisymmetric part times x, ``odd`` and ``partner``."""

SEED_SCALE = 2.0**40
"""The seeds are this much too large, so that the highest orders of a block fit float32 near the pole."""

POLAR, EQUATORIAL = 0, 1
SLOPE, OFFSET_OR_GAIN, EVEN_SCALE, NEXT_EVEN_SCALE, ODD_SCALE = RULE_FIELDS = range(5)
BASE, REST, COSINE = range(3)


class LegendrePlan(NamedTuple):
    """The recursion for every degree up to ``lmax`` on the northern rings."""

    lmax: int
    chunks: np.ndarray  # The first ring of each chunk, then the end. The first half of them are polar.
    rings: np.ndarray  # (ring, 3): y, as its chunk's base and the rest, which halves its rounding; and x.
    starts: np.ndarray  # The first row of `rules` for each block of orders, then the end.
    rules: np.ndarray  # (zone, step, field, lane)
    first_rings: np.ndarray  # The first ring of each sweep.
    seeds: np.ndarray  # (block, ring, 2 × lanes): `odd` and `partner` where the ring joins.


@inline
def step_rule(rules: np.ndarray, step: int, base: float, polar: bool) -> Any:
    """The slope, the offset and the gain of one step, for values of y measured from ``base``."""
    slope, extra = load(rules, (step, SLOPE, 0)), load(rules, (step, OFFSET_OR_GAIN, 0))
    return slope, slope * base + extra if polar else slope * base, extra


@inline
def advance(state: Any, rule: Any, y: float, polar: bool) -> Any:
    """``odd`` and ``partner`` one step on."""
    odd, partner = state
    slope, offset, gain = rule
    partner = partner + (slope * y + offset) * odd
    return odd + partner if polar else odd + gain * partner, partner


@inline
def _add_products(sums: Any, factors: Any, state: Any, polar: bool) -> Any:
    """Add the symmetric and the antisymmetric function, times a complex factor each, to their sums."""
    odd = state[0]
    even = odd if polar else state[1]
    return sums[0] + as_complex(even, even) * factors[0], sums[1] + as_complex(odd, odd) * factors[1]


@inline
def _scale(rules: np.ndarray, step: int, field: int) -> Any:
    scale = load(rules, (step, field, 0))
    return as_complex(scale, scale)


@inline
def _add_to_degrees(degrees: np.ndarray, rules: np.ndarray, step: int, sums: Any) -> None:
    size = 2 * lanes(degrees)
    even, odd, following = 2 * step * size, (2 * step + 1) * size, (2 * step + 2) * size
    store(degrees, even, load_complex(degrees, even) + sums[0] * _scale(rules, step, EVEN_SCALE))
    store(degrees, odd, load_complex(degrees, odd) + sums[1] * _scale(rules, step, ODD_SCALE))
    store(
        degrees, following, load_complex(degrees, following) + sums[0] * _scale(rules, step, NEXT_EVEN_SCALE)
    )


@inline
def _take_from_degrees(degrees: np.ndarray, rules: np.ndarray, step: int) -> Any:
    size = 2 * lanes(degrees)
    even = load_complex(degrees, 2 * step * size) * _scale(rules, step, EVEN_SCALE)
    even += load_complex(degrees, (2 * step + 2) * size) * _scale(rules, step, NEXT_EVEN_SCALE)
    return even, load_complex(degrees, (2 * step + 1) * size) * _scale(rules, step, ODD_SCALE)


@inline
def _sweep_rules(rules: np.ndarray, base: float, polar: bool) -> Any:
    """Four rules. In a sweep of two steps the last two are repeats, which the compiler drops."""
    first, second = step_rule(rules, 0, base, polar), step_rule(rules, 1, base, polar)
    if SWEEP_STEPS == 2:
        return first, second, first, second
    return first, second, step_rule(rules, 2, base, polar), step_rule(rules, 3, base, polar)


@inline
def _analysis_sweep(
    rules: np.ndarray, rings: np.ndarray, states: np.ndarray, degrees: np.ndarray, polar: bool
) -> None:
    rule, count = _sweep_rules(rules, rings[0, BASE], polar), lanes(states)
    zero = splat(0, load_complex(states, 0))
    sums0 = sums1 = sums2 = sums3 = zero, zero
    for ring in range(len(rings)):
        y, start = rings[ring, REST], ring * RING_REGISTERS * count
        data = load_complex(states, start), load_complex(states, start + 2 * count)
        state = parts(load_complex(states, start + 4 * count))
        sums0, state = _add_products(sums0, data, state, polar), advance(state, rule[0], y, polar)
        sums1, state = _add_products(sums1, data, state, polar), advance(state, rule[1], y, polar)
        if SWEEP_STEPS == 4:
            sums2, state = _add_products(sums2, data, state, polar), advance(state, rule[2], y, polar)
            sums3, state = _add_products(sums3, data, state, polar), advance(state, rule[3], y, polar)
        store(states, start + 4 * count, as_complex(state[0], state[1]))
    _add_to_degrees(degrees, rules, 0, sums0)
    _add_to_degrees(degrees, rules, 1, sums1)
    if SWEEP_STEPS == 4:
        _add_to_degrees(degrees, rules, 2, sums2)
        _add_to_degrees(degrees, rules, 3, sums3)


@inline
def _synthesis_sweep(
    rules: np.ndarray, rings: np.ndarray, states: np.ndarray, degrees: np.ndarray, polar: bool
) -> None:
    rule, count = _sweep_rules(rules, rings[0, BASE], polar), lanes(states)
    terms0 = terms2 = _take_from_degrees(degrees, rules, 0)
    terms1 = terms3 = _take_from_degrees(degrees, rules, 1)
    if SWEEP_STEPS == 4:
        terms2, terms3 = _take_from_degrees(degrees, rules, 2), _take_from_degrees(degrees, rules, 3)
    for ring in range(len(rings)):
        y, start = rings[ring, REST], ring * RING_REGISTERS * count
        sums = load_complex(states, start), load_complex(states, start + 2 * count)
        state = parts(load_complex(states, start + 4 * count))
        sums, state = _add_products(sums, terms0, state, polar), advance(state, rule[0], y, polar)
        sums, state = _add_products(sums, terms1, state, polar), advance(state, rule[1], y, polar)
        if SWEEP_STEPS == 4:
            sums, state = _add_products(sums, terms2, state, polar), advance(state, rule[2], y, polar)
            sums, state = _add_products(sums, terms3, state, polar), advance(state, rule[3], y, polar)
        store(states, start, sums[0])
        store(states, start + 2 * count, sums[1])
        store(states, start + 4 * count, as_complex(state[0], state[1]))


@inline
def _sweep_operands(plan: LegendrePlan, block: int, chunk: int, step: int, states: np.ndarray) -> Any:
    """The zone and rules of the sweep from ``step`` on, with the rings of the chunk that take part."""
    row, start, stop = plan.starts[block] + step, plan.chunks[chunk], plan.chunks[chunk + 1]
    first = min(max(start, plan.first_rings[row // SWEEP_STEPS]), stop)
    zone = POLAR if chunk < len(plan.chunks) // 2 else EQUATORIAL
    active = states[(first - start) * RING_REGISTERS * lanes(states) :]
    return zone, plan.rules[zone, row:], plan.rings[first:stop], active


@subkernel
def sum_over_rings(
    plan: LegendrePlan, block: int, chunk: int, states: np.ndarray, degrees: np.ndarray
) -> None:
    """Add a chunk's share to ``degrees``, which holds a complex vector for each ``l - m``."""
    for step in range(0, plan.starts[block + 1] - plan.starts[block], SWEEP_STEPS):
        zone, rules, rings, active = _sweep_operands(plan, block, chunk, step, states)
        # A constant argument gives each zone a loop of its own.
        if len(rings) and zone == POLAR:
            _analysis_sweep(rules, rings, active, degrees[4 * step * lanes(states) :], True)
        elif len(rings):
            _analysis_sweep(rules, rings, active, degrees[4 * step * lanes(states) :], False)


@subkernel
def sum_over_degrees(
    plan: LegendrePlan, block: int, chunk: int, degrees: np.ndarray, states: np.ndarray
) -> None:
    """Add every degree's share to the symmetric and antisymmetric parts of a chunk's rings."""
    for step in range(0, plan.starts[block + 1] - plan.starts[block], SWEEP_STEPS):
        zone, rules, rings, active = _sweep_operands(plan, block, chunk, step, states)
        if len(rings) and zone == POLAR:
            _synthesis_sweep(rules, rings, active, degrees[4 * step * lanes(states) :], True)
        elif len(rings):
            _synthesis_sweep(rules, rings, active, degrees[4 * step * lanes(states) :], False)
