"""The steps of a multigrid cycle on the coarse levels that are no longer grids.

A level is ``edges = (lows, highs, weights, reciprocals)``: each link once, sorted by its lower node, and the
reciprocal of each node's total weight. In that order Gauss-Seidel is one loop over the edges with no branch
to mispredict, since a node's load is complete by the time that its own edges come up. Vectors are float64.
"""

import numpy as np

from fastintrinsic.runtime.jit import inline, kernel


@inline
def _edge(edges: tuple, index: int) -> tuple[int, int, float]:
    at = np.uintp(index)
    return edges[0][at], edges[1][at], np.float64(edges[2][at])


@kernel
def restrict_groups(residuals: np.ndarray, groups: np.ndarray, coarse: np.ndarray) -> None:
    """Sum a grid's residuals over each group."""
    for group in range(len(coarse)):
        coarse[group] = 0
    for node in range(len(groups)):
        coarse[groups[node]] += residuals[node]


@kernel
def prolong_groups(coarse: np.ndarray, groups: np.ndarray, values: np.ndarray, gain: float) -> None:
    """Add each group's value to its members in a grid."""
    for node in range(len(groups)):
        values[node] += gain * coarse[groups[node]]


@kernel
def sweep_down(
    edges: tuple, loads: np.ndarray, pulls: np.ndarray, groups: np.ndarray, coarse: np.ndarray
) -> None:
    """Sweep forward from zero, leaving each value times its total weight, and sum the residual by group."""
    reciprocals = edges[3]
    for node in range(len(loads)):
        pulls[node] = loads[node]
    for group in range(len(coarse)):
        coarse[group] = 0
    for index in range(len(edges[0])):
        low, high, weight = _edge(edges, index)
        pulls[high] += weight * reciprocals[low] * pulls[low]
    for index in range(len(edges[0])):
        low, high, weight = _edge(edges, index)
        coarse[groups[low]] += weight * reciprocals[high] * pulls[high]


@kernel
def sweep_up(edges: tuple, pulls: np.ndarray, groups: np.ndarray, coarse: np.ndarray) -> None:
    """Add the groups' corrections and sweep backward, which turns what `sweep_down` left into values."""
    reciprocals = edges[3]
    for index in range(len(edges[0])):
        low, high, weight = _edge(edges, index)
        pulls[high] += weight * coarse[groups[low]]
    for index in range(len(edges[0]) - 1, -1, -1):
        low, high, weight = _edge(edges, index)
        pulls[low] += weight * reciprocals[high] * pulls[high]
    for node in range(len(pulls)):
        pulls[node] *= reciprocals[node]


@kernel
def subtract_product(edges: tuple, values: np.ndarray, loads: np.ndarray) -> None:
    """Turn ``loads`` into the residual of ``values``."""
    for index in range(len(edges[0])):
        low, high, weight = _edge(edges, index)
        flow = weight * (values[high] - values[low])
        loads[low] += flow
        loads[high] -= flow


@kernel
def conjugate_step(
    edges: tuple, correction: np.ndarray, residual: np.ndarray, values: np.ndarray, previous: float
) -> float:
    """Move to the best point in the plane of ``correction`` and ``values``, whose energy is ``previous``.

    With ``previous = 0`` the old values are discarded. Return the step's energy.
    """
    energy = overlap = slope = 0.0
    for index in range(len(edges[0])):
        low, high, weight = _edge(edges, index)
        rise = correction[high] - correction[low]
        energy += weight * rise * rise
        if previous:
            overlap += weight * rise * (values[high] - values[low])
    for node in range(len(values)):
        slope += correction[node] * residual[node]
    turn = -overlap / previous if previous else 0.0
    remaining = energy + turn * overlap
    length = slope / remaining if remaining > 1e-12 * energy else 0.0
    kept = 1 + length * turn if previous else 0.0
    for node in range(len(values)):
        values[node] = kept * values[node] + length * correction[node]
    return length * slope
