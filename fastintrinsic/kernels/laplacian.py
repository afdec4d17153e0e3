"""The likelihood of binned samples under a generalized Laplacian, and its maximum.

With p(x) ∝ exp(−|x/scale|^alpha), the share of samples beyond ±x is the regularised upper incomplete gamma
function Q(1/alpha, |x/scale|^alpha). It is kept as a logarithm, so that a far outlier still has a likelihood.

The unknowns are ``shape = ln alpha`` and ``size = ln(E|x|^alpha) / alpha``, in which the likelihood is nearly
round, so that a few Newton steps find its top.
"""

import math
from typing import Any

import numpy as np

from fastintrinsic.runtime.jit import kernel, subkernel

LEAST_ALPHA, GREATEST_ALPHA = 0.05, 50.0
_LEAST_SHAPE, _GREATEST_SHAPE = math.log(LEAST_ALPHA), math.log(GREATEST_ALPHA)
_PRECISION = 1e-14
_NUDGE = 1e-4  # The step of the finite differences.
_SETTLED = 5e-3  # After a Newton step this short, the error is about its square.


@subkernel
def _log_upper_gamma(order: float, log_z: float, log_gamma: float) -> float:
    """ln Q(order, z): the power series of 1 − Q for small z, and Legendre's continued fraction above."""
    z = math.exp(min(log_z, 100.0))
    log_front = order * log_z - z - log_gamma
    if z < order + 4:
        term = series = 1 / order
        while term > _PRECISION * series:
            order += 1
            term *= z / order
            series += term
        return math.log1p(-series * math.exp(log_front))
    depth = 4 + int((80 + 20 * order) / z)
    above, below = z + 2 * depth + 1 - order, 1.0  # Kept apart, because a chain of divisions is slow.
    for level in range(depth, 0, -1):
        above, below = (z + 2 * level - 1 - order) * above - level * (level - order) * below, above
    return log_front - math.log(above / below)


@subkernel
def _log_between(low: float, high: float, low_tail: float, high_tail: float) -> float:
    """ln of twice the probability between two edges, from ln Q at each."""
    if low < 0 < high:
        return math.log(-math.expm1(low_tail) - math.expm1(high_tail))
    near, far = max(low_tail, high_tail), min(low_tail, high_tail)
    return near + math.log(max(-math.expm1(far - near), 1e-300))


@subkernel
def _cell_log_shares(edges: np.ndarray, work: np.ndarray, shape: float, size: float) -> None:
    """Fill ``work[1, :-1]`` with ln of each cell's share of the range. ``work[0]`` holds ``ln |edges|``."""
    alpha, last = math.exp(shape), len(edges) - 1
    log_gamma, logs = math.lgamma(1 / alpha), work[1]
    for edge in range(last + 1):
        if edge > last - edge and edges[edge] == -edges[last - edge]:
            logs[edge] = logs[last - edge]
        elif math.isinf(edges[edge]):
            logs[edge] = -np.inf
        else:
            logs[edge] = _log_upper_gamma(1 / alpha, alpha * (work[0, edge] - size) - shape, log_gamma)
    whole = _log_between(edges[0], edges[last], logs[0], logs[last])
    for cell in range(last):
        twin = last - 1 - cell
        if cell > twin and edges[cell] == -edges[twin + 1] and edges[cell + 1] == -edges[twin]:
            logs[cell] = logs[twin]
        else:
            logs[cell] = _log_between(edges[cell], edges[cell + 1], logs[cell], logs[cell + 1]) - whole


@subkernel
def _likelihood(cells: Any, shape: float, size: float) -> float:
    edges, shares, left_out, work = cells
    _cell_log_shares(edges, work, shape, size)
    likelihood = mass = 0.0
    for cell in range(len(shares)):
        if shares[cell] > 0 and cell != left_out:
            likelihood += shares[cell] * work[1, cell]
            mass += shares[cell]
    if left_out >= 0:
        likelihood -= mass * math.log(max(-math.expm1(work[1, left_out]), 1e-300))
    return likelihood / mass


@subkernel
def _newton_step(cells: Any, shape: float, size: float, here: float) -> tuple[float, float]:
    """A step uphill, of at most 1 in shape and 1/alpha in size, that does not leave the allowed shapes."""
    unit = math.exp(-shape)  # A change of size matters in proportion to alpha.
    wider, narrower = _likelihood(cells, shape, size + _NUDGE * unit), _likelihood(cells, shape, size - _NUDGE * unit)
    flatter, sharper = _likelihood(cells, shape + _NUDGE, size), _likelihood(cells, shape - _NUDGE, size)
    both = _likelihood(cells, shape + _NUDGE, size + _NUDGE * unit)
    shape_slope, size_slope = (flatter - sharper) / (2 * _NUDGE), (wider - narrower) / (2 * _NUDGE)
    shape_bend, size_bend = (
        (2 * here - flatter - sharper) / _NUDGE**2,
        (2 * here - wider - narrower) / _NUDGE**2,
    )
    twist = (flatter + wider - both - here) / _NUDGE**2
    # Away from the top the surface may not be a dome: lift its least curvature above zero.
    least = (shape_bend + size_bend) / 2 - math.hypot((shape_bend - size_bend) / 2, twist)
    lift = max(-2 * least, 0.0) + 1e-7
    shape_bend, size_bend = shape_bend + lift, size_bend + lift
    shape_step = (size_bend * shape_slope - twist * size_slope) / (shape_bend * size_bend - twist * twist)
    shape_step = min(max(shape_step, _LEAST_SHAPE - shape), _GREATEST_SHAPE - shape)
    size_step = (size_slope - twist * shape_step) / size_bend
    length = max(abs(shape_step), abs(size_step), 1.0)
    return shape_step / length, size_step * unit / length


@kernel
def maximise(edges: np.ndarray, shares: np.ndarray, left_out: int, work: np.ndarray) -> tuple[float, float]:
    """The best ``(shape, size)`` for the cells' shares, without the cell ``left_out`` unless that is -1."""
    for edge in range(len(edges)):
        work[0, edge] = math.log(abs(edges[edge]))
    # Start from the mean of √|x|, which outliers hardly move.
    root = mass = 0.0
    for cell in range(len(shares)):
        low, high = abs(edges[cell]), abs(edges[cell + 1])
        if cell != left_out:
            root += shares[cell] * math.sqrt(min(low, high) if math.isinf(low + high) else (low + high) / 2)
            mass += shares[cell]
    shape, size = math.log(0.5), 2 * math.log(max(root / mass, 1e-150))
    cells = edges, shares, left_out, work
    here = _likelihood(cells, shape, size)
    for _ in range(200):
        shape_step, size_step = _newton_step(cells, shape, size, here)
        while max(abs(shape_step), abs(size_step) * math.exp(shape)) > _SETTLED:
            there = _likelihood(cells, shape + shape_step, size + size_step)
            if there > here:
                break
            shape_step, size_step = shape_step / 2, size_step / 2
        else:
            return (shape + shape_step, size + size_step) if math.isfinite(size_step) else (shape, size)
        shape, size, here = shape + shape_step, size + size_step, there
    return shape, size


@kernel
def compare(
    edges: np.ndarray, shares: np.ndarray, left_out: int, work: np.ndarray, shape: float, size: float
) -> tuple[float, float, float]:
    """After `maximise`: the surplus in ``left_out``, the Kolmogorov distance and the divergence in bits.

    ``work[1, :-1]`` is left holding each cell's share under the curve.
    """
    _cell_log_shares(edges, work, shape, size)
    logs, surplus, gap, distance, divergence = work[1], 0.0, 0.0, 0.0, 0.0
    if left_out >= 0:
        surplus = 1 - (1 - shares[left_out]) / -math.expm1(logs[left_out])
    log_rest = math.log1p(-surplus)
    for cell in range(len(shares)):
        if cell != left_out:
            gap += shares[cell] - math.exp(logs[cell] + log_rest)
            distance = max(distance, abs(gap))
            if shares[cell] > 0:
                divergence += shares[cell] * (math.log(shares[cell]) - logs[cell] - log_rest)
        logs[cell] = math.exp(logs[cell])
    return surplus, distance, max(divergence, 0.0) / math.log(2)
