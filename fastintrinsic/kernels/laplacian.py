"""The likelihood of binned samples under a generalized Laplacian, and its maximum.

With p(x) ∝ exp(−|x/scale|^alpha), the share of samples beyond ±x is the regularised upper incomplete gamma
function Q(1/alpha, |x/scale|^alpha). It is kept as a logarithm, so that a far outlier still has a likelihood.

The unknowns are ``shape = ln alpha`` and ``size = ln(E|x|^alpha) / alpha``, in which the likelihood is nearly
round, so that a few Newton steps find its top. The lanes of a vector hold a point and its neighbours, so one
evaluation gives the finite differences for a whole step.
"""

import math
from typing import Any

import numpy as np

from fastintrinsic.kernels.exponentials import exp, expm1, log, log1p
from fastintrinsic.kernels.vectors import lane, load_lanes, maximum, minimum, select, splat, store
from fastintrinsic.runtime.jit import kernel, subkernel

LANES = 8
FIGURES = 6
"""The length of a row of `fit_cells`."""
_LEAST_SHAPE, _GREATEST_SHAPE = math.log(0.05), math.log(50)
_NUDGE = 1e-4
_SHAPE_NUDGES = _NUDGE * np.array([0, 1, -1, 0, 0, 1, -1, 0])
_SIZE_NUDGES = _NUDGE * np.array(
    [0, 0, 0, 1, -1, 1, -1, 0]
)  # In units of 1/alpha, as size matters with alpha.
_SETTLED = 2e-3  # After a Newton step this short, the error is about its square.
_PRECISION, _TINY = 1e-13, 1e-300


@subkernel
def _log_upper_gamma(order: Any, log_z: Any, log_gamma: Any) -> Any:
    """ln Q(order, z): the power series of 1 − Q for small z, and Legendre's continued fraction above."""
    z = exp(minimum(log_z, 100))
    log_front = order * log_z - z - log_gamma
    if lane(z, 0) < lane(order, 0) + 4:
        term = series = 1 / order
        while lane(term, 0) > _PRECISION * lane(series, 0):
            order += 1
            term *= z / order
            series += term
        return log1p(-series * exp(log_front))
    depth = 4 + int((80 + 20 * lane(order, 0)) / lane(z, 0))
    above, below = z + (2 * depth + 1) - order, splat(1, z)  # Kept apart: a chain of divisions is slow.
    for level in range(depth, 0, -1):
        above, below = (z + (2 * level - 1) - order) * above - level * (level - order) * below, above
    return log_front - log(above / below)


@subkernel
def _log_between(edges: np.ndarray, log_tails: np.ndarray, low: int, high: int) -> Any:
    """ln of twice the probability between two edges, from ln Q at each."""
    first, second = load_lanes(log_tails, (low, 0), LANES), load_lanes(log_tails, (high, 0), LANES)
    if edges[low] < 0 < edges[high]:
        return log(maximum(-expm1(first) - expm1(second), _TINY))
    near, far = maximum(first, second), minimum(first, second)
    return near + log(maximum(-expm1(far - near), _TINY))


@subkernel
def _log_shares(edges: np.ndarray, shape: float, size: float, logs: np.ndarray) -> None:
    """Fill ``logs[:-1]`` with ln of each cell's share of the range. Mirror images are worked out once."""
    nudges, order, last = load_lanes(_SHAPE_NUDGES, 0, LANES), math.exp(-shape), len(edges) - 1
    shapes, sizes = shape + nudges, size + order * load_lanes(_SIZE_NUDGES, 0, LANES)
    alphas, log_gamma = exp(shapes), splat(math.lgamma(order), nudges)
    for nudge in (_NUDGE, -_NUDGE):
        log_gamma = select(nudges == nudge, math.lgamma(order * math.exp(-nudge)), log_gamma)
    for edge in range(last + 1):
        if edge > last - edge and edges[edge] == -edges[last - edge]:
            tail = load_lanes(logs, (last - edge, 0), LANES)
        elif math.isinf(edges[edge]):
            tail = splat(-np.inf, nudges)
        else:
            tail = _log_upper_gamma(
                1 / alphas, alphas * (math.log(abs(edges[edge])) - sizes) - shapes, log_gamma
            )
        store(logs, (edge, 0), tail)
    whole = _log_between(edges, logs, np.intp(0), last)  # A literal would compile it again.
    for cell in range(last):
        twin = last - 1 - cell
        if cell > twin and edges[cell] == -edges[twin + 1] and edges[cell + 1] == -edges[twin]:
            store(logs, (cell, 0), load_lanes(logs, (twin, 0), LANES))
        else:
            store(logs, (cell, 0), _log_between(edges, logs, cell, cell + 1) - whole)


@subkernel
def _likelihoods(shares: np.ndarray, left_out: int, logs: np.ndarray) -> Any:
    """The mean log-likelihood at a point and its neighbours, from their `_log_shares`."""
    sums, mass = splat(0, load_lanes(logs, (0, 0), LANES)), 0.0
    for cell in range(len(shares)):
        if shares[cell] > 0 and cell != left_out:
            sums += shares[cell] * load_lanes(logs, (cell, 0), LANES)
            mass += shares[cell]
    if left_out >= 0:
        sums -= mass * log(maximum(-expm1(load_lanes(logs, (left_out, 0), LANES)), _TINY))
    return sums / mass


@subkernel
def _newton_step(likelihoods: Any, shape: float) -> tuple[float, float]:
    """A step uphill, in the units of the nudges, of length at most 1 and within the allowed shapes."""
    rises = (likelihoods - lane(likelihoods, 0)) / _NUDGE
    shape_slope, size_slope = (lane(rises, 1) - lane(rises, 2)) / 2, (lane(rises, 3) - lane(rises, 4)) / 2
    shape_bend, size_bend = (
        -(lane(rises, 1) + lane(rises, 2)) / _NUDGE,
        -(lane(rises, 3) + lane(rises, 4)) / _NUDGE,
    )
    twist = (-(lane(rises, 5) + lane(rises, 6)) / _NUDGE - shape_bend - size_bend) / 2
    # Away from the top the surface may not be a dome: lift its least curvature above zero.
    least = (shape_bend + size_bend) / 2 - math.hypot((shape_bend - size_bend) / 2, twist)
    lift = max(-2 * least, 0.0) + 1e-7
    shape_bend, size_bend = shape_bend + lift, size_bend + lift
    shape_step = (size_bend * shape_slope - twist * size_slope) / (shape_bend * size_bend - twist * twist)
    shape_step = min(max(shape_step, _LEAST_SHAPE - shape), _GREATEST_SHAPE - shape)
    size_step = (size_slope - twist * shape_step) / size_bend
    length = max(abs(shape_step), abs(size_step), 1.0)
    return shape_step / length, size_step / length


@subkernel
def _maximise(edges: np.ndarray, shares: np.ndarray, left_out: int, logs: np.ndarray) -> tuple[float, float]:
    root = mass = 0.0  # Start from the mean of √|x|, which outliers hardly move.
    for cell in range(len(shares)):
        low, high = abs(edges[cell]), abs(edges[cell + 1])
        if cell != left_out:
            root += shares[cell] * math.sqrt(min(low, high) if math.isinf(low + high) else (low + high) / 2)
            mass += shares[cell]
    shape, size = math.log(0.5), 2 * math.log(max(root / mass, 1e-150))
    _log_shares(edges, shape, size, logs)
    here = _likelihoods(shares, left_out, logs)
    shape_step, size_step = _newton_step(here, shape)
    for _ in range(400):
        if not math.isfinite(size_step):
            break
        next_shape, next_size = shape + shape_step, size + size_step * math.exp(-shape)
        if max(abs(shape_step), abs(size_step)) < _SETTLED:
            return next_shape, next_size
        _log_shares(edges, next_shape, next_size, logs)
        there = _likelihoods(shares, left_out, logs)
        if lane(there, 0) > lane(here, 0):
            shape, size, here = next_shape, next_size, there
            shape_step, size_step = _newton_step(here, shape)
        else:
            shape_step, size_step = shape_step / 2, size_step / 2
    return shape, size


@subkernel
def _to_shares(edges: np.ndarray, counts: np.ndarray) -> tuple[int, int]:
    """In place, make each run of empty cells one, and the counts shares.

    Returns how many cells there are then, or 0 if all samples are in the cell of zero; and that cell, or -1.
    """
    kept, centre, total, has_others = 0, -1, 0.0, False
    for cell in range(len(counts)):
        if not kept or counts[cell] or counts[kept - 1]:
            counts[kept] = counts[cell]
            kept += 1
        edges[kept] = edges[cell + 1]
    for cell in range(kept):
        total += counts[cell]
        if edges[cell] <= 0 < edges[cell + 1]:
            centre = cell
        elif counts[cell]:
            has_others = True
    for cell in range(kept):
        counts[cell] /= total
    return kept if has_others else 0, centre


@subkernel
def _misfit(shares: np.ndarray, left_out: int, logs: np.ndarray) -> tuple[float, float, float]:
    """The surplus mass of the cell ``left_out``, the Kolmogorov distance and the divergence in bits."""
    surplus = gap = distance = divergence = 0.0
    if left_out >= 0:
        surplus = 1 - (1 - shares[left_out]) / -math.expm1(logs[left_out, 0])
    log_rest = math.log1p(-surplus)
    for cell in range(len(shares)):
        if cell != left_out:
            gap += shares[cell] - math.exp(logs[cell, 0] + log_rest)
            distance = max(distance, abs(gap))
            if shares[cell] > 0:
                divergence += shares[cell] * (math.log(shares[cell]) - logs[cell, 0] - log_rest)
    return surplus, distance, max(divergence, 0.0) / math.log(2)


@kernel
def fit_cells(
    edges: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    zeros_apart: bool,
    logs: np.ndarray,
    fits: np.ndarray,
) -> None:
    """Fit several runs of ``sizes`` cells, whose ``edges`` and ``counts`` lie end to end and are overwritten.

    With ``zeros_apart``, the cell of zero has a mass of its own. A run's row of ``fits`` becomes alpha, the
    scale, that surplus mass, the Kolmogorov distance, the divergence in bits, and the curve's share in the cell
    of zero. It stays as it is if the run is one cell, or has no samples but those of that cell. The scratch
    ``logs`` is ``(max(sizes) + 1, LANES)``.
    """
    start = 0
    for run in range(len(sizes)):
        bounds, shares = edges[start + run :], counts[start : start + sizes[run]]
        start += sizes[run]
        kept, centre = _to_shares(bounds, shares)
        if kept < 2:
            continue
        bounds, shares, left_out = bounds[: kept + 1], shares[:kept], centre if zeros_apart else np.intp(-1)
        shape, size = _maximise(bounds, shares, left_out, logs)
        _log_shares(bounds, shape, size, logs)
        alpha = math.exp(shape)
        fits[run, 0], fits[run, 1] = alpha, math.exp(size + shape / alpha)
        fits[run, 2], fits[run, 3], fits[run, 4] = _misfit(shares, left_out, logs)
        fits[run, 5] = math.exp(logs[centre, 0]) if centre >= 0 else 0.0
