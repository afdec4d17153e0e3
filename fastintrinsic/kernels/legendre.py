"""Sums of Legendre functions over rings (analysis) and over degrees (synthesis), with one order per lane.

The functions are never stored. A recursion makes two degrees a *step*, ``l = m + 2k`` and ``m + 2k + 1``,
which are symmetric and antisymmetric about the equator, so only the northern rings are visited. Both
directions keep their sums in registers. Analysis *sweeps* a few steps over a *chunk* of rings that stays in
the first-level cache, and synthesis takes a *tile* of a few rings through all the steps. With ``x = cos θ``,
a step is::

    partner += (slope * y + offset) * odd
    odd += gain * partner

where ``odd`` is the antisymmetric function divided by ``x``, up to a scale. Each of two zones has the form
that loses no digits in it, which is what makes float32 accurate:

- Near the equator this is the textbook recursion: ``y = x**2``, there is no offset, and ``partner`` is the
  symmetric function.
- Near the pole it is the two-step recursion of Ishioka (2018) in Reinsch's difference form:
  ``y = x**2 - 1``, the gain is 1, and a symmetric function is a mix of two successive values of ``odd``.

float64 has digits to spare, and takes the polar form everywhere, because it multiplies less.

A tile joins at the first sweep in which its functions matter, from seeds that
`fastintrinsic.kernels.legendre_tables` computed. That skips a quarter of the work, and all the numbers that
are too small for floating point.
"""

from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.complex_vectors import as_complex, load_complex, parts
from fastintrinsic.kernels.vectors import VECTOR_BYTES, lanes, load, splat, store
from fastintrinsic.runtime.jit import inline, subkernel

SWEEP_STEPS = TILE_RINGS = 4 if VECTOR_BYTES == 64 else 2
"""The steps, or the rings, whose sums fit in the registers."""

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
    polar_rings: int  # The rest are equatorial. It is the start of a chunk, or the end.
    chunks: np.ndarray  # The first ring of each chunk, which is that of a tile too, then the end.
    rings: np.ndarray  # (ring, 3): y, as its chunk's base and the rest, which halves its rounding; and x.
    starts: np.ndarray  # The first row of `rules` for each block of orders, then the end.
    rules: np.ndarray  # (zone, step, field, lane)
    first_rings: np.ndarray  # The first ring of each sweep.
    joins: np.ndarray  # (block, ring): the step at which the ring joins.
    seeds: np.ndarray  # (block, ring, 2 × lanes): `odd` and `partner` where the ring joins.


@inline
def _step_rule(rules: np.ndarray, step: int, base: float, polar: bool) -> Any:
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
def _sweep_rules(rules: np.ndarray, base: float, polar: bool) -> Any:
    """Four rules. In a sweep of two steps the last two are repeats, which the compiler drops."""
    first, second = _step_rule(rules, 0, base, polar), _step_rule(rules, 1, base, polar)
    if SWEEP_STEPS == 2:
        return first, second, first, second
    return first, second, _step_rule(rules, 2, base, polar), _step_rule(rules, 3, base, polar)


@inline
def _sweep(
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


@subkernel
def sum_over_rings(
    plan: LegendrePlan, block: int, chunk: int, states: np.ndarray, degrees: np.ndarray
) -> None:
    """Add a chunk's share to ``degrees``, which holds a complex vector for each ``l - m``."""
    start, stop, count = plan.chunks[chunk], plan.chunks[chunk + 1], lanes(states)
    for step in range(plan.joins[block, stop - 1], plan.starts[block + 1] - plan.starts[block], SWEEP_STEPS):
        row = plan.starts[block] + step
        first = max(start, plan.first_rings[row // SWEEP_STEPS])
        rings, active = plan.rings[first:stop], states[(first - start) * RING_REGISTERS * count :]
        # A constant argument gives each zone a loop of its own.
        if start < plan.polar_rings:
            _sweep(plan.rules[POLAR, row:], rings, active, degrees[4 * step * count :], True)
        else:
            _sweep(plan.rules[EQUATORIAL, row:], rings, active, degrees[4 * step * count :], False)


@inline
def scale_terms(plan: LegendrePlan, block: int, ring: int, degrees: np.ndarray, terms: np.ndarray) -> None:
    """Turn ``degrees`` into the two complex factors of each step, for the zone that ``ring`` is in."""
    rules, size = (
        plan.rules[POLAR if ring < plan.polar_rings else EQUATORIAL, plan.starts[block] :],
        2 * lanes(terms),
    )
    for step in range(plan.starts[block + 1] - plan.starts[block]):
        even, odd, following = 2 * step * size, (2 * step + 1) * size, (2 * step + 2) * size
        mixed = load_complex(degrees, following) * _scale(rules, step, NEXT_EVEN_SCALE)
        store(terms, even, load_complex(degrees, even) * _scale(rules, step, EVEN_SCALE) + mixed)
        store(terms, odd, load_complex(degrees, odd) * _scale(rules, step, ODD_SCALE))


@inline
def _start_ring(plan: LegendrePlan, block: int, ring: int) -> Any:
    """The sums, the state and y of a ring that joins. The last ring repeats to fill its tile."""
    ring = min(ring, len(plan.rings) - 1)
    seed = load_complex(plan.seeds, (block, ring, 0))
    return (splat(0, seed), splat(0, seed)), parts(seed), plan.rings[ring, REST]


@inline
def _step_ring(ring: Any, factors: Any, rule: Any, polar: bool) -> Any:
    sums, state, y = ring
    following = advance(state, rule, y, polar)  # First, because the next step waits for it.
    return _add_products(sums, factors, state, polar), following, y


@inline
def _store_sums(sums: np.ndarray, index: int, ring: Any) -> None:
    store(sums, 4 * index * lanes(sums), ring[0][0])
    store(sums, (4 * index + 2) * lanes(sums), ring[0][1])


@inline
def _tile(
    plan: LegendrePlan, block: int, first: int, terms: np.ndarray, sums: np.ndarray, polar: bool
) -> None:
    rules, size = plan.rules[POLAR if polar else EQUATORIAL, plan.starts[block] :], 2 * lanes(terms)
    ring0, ring1 = _start_ring(plan, block, first), _start_ring(plan, block, first + 1)
    ring2, ring3 = _start_ring(plan, block, first + 2), _start_ring(plan, block, first + 3)
    base = plan.rings[first, BASE]
    for step in range(plan.joins[block, first], plan.starts[block + 1] - plan.starts[block]):
        factors = load_complex(terms, 2 * step * size), load_complex(terms, (2 * step + 1) * size)
        rule = _step_rule(rules, step, base, polar)
        ring0, ring1 = _step_ring(ring0, factors, rule, polar), _step_ring(ring1, factors, rule, polar)
        ring2, ring3 = _step_ring(ring2, factors, rule, polar), _step_ring(ring3, factors, rule, polar)
    _store_sums(sums, 0, ring0)
    _store_sums(sums, 1, ring1)
    if TILE_RINGS == 4:  # Otherwise the compiler drops the last two rings.
        _store_sums(sums, 2, ring2)
        _store_sums(sums, 3, ring3)


@subkernel
def sum_over_degrees(plan: LegendrePlan, block: int, first: int, terms: np.ndarray, sums: np.ndarray) -> None:
    """For each ring of the tile from ``first`` on: its symmetric part, and its antisymmetric part over x."""
    if first < plan.polar_rings:
        _tile(plan, block, first, terms, sums, True)
    else:
        _tile(plan, block, first, terms, sums, False)
