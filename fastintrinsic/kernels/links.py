"""Least squares on a flat grid of nodes, which are linked at a few fixed distances and tied in groups."""

import numpy as np

from fastintrinsic.kernels.vectors import lanes, load_first, maximum, minimum, select, splat, store_first
from fastintrinsic.runtime.jit import inline, kernel


@kernel
def nearest_centres(points: np.ndarray, centres: np.ndarray, out: np.ndarray) -> None:
    """For (axes, points) and (axes, centres): each point's nearest centre, and its two least squared distances."""
    for first in range(0, points.shape[1], lanes(points)):
        count = points.shape[1] - first
        nearest, least, second = splat(0, points), splat(np.inf, points), splat(np.inf, points)
        for centre in range(centres.shape[1]):
            distance = splat(0, points)
            for axis in range(len(points)):
                gap = load_first(points, (axis, first), count) - centres[axis, centre]
                distance += gap * gap
            closer, second = distance < least, minimum(second, maximum(distance, least))
            nearest, least = select(closer, np.float32(centre), nearest), select(closer, distance, least)
        store_first(out, (0, first), nearest, count)
        store_first(out, (1, first), least, count)
        store_first(out, (2, first), second, count)


@inline
def _pull_toward(others: np.ndarray, values: np.ndarray, weights: np.ndarray, forces: np.ndarray) -> None:
    for node in range(min(len(others), len(values))):
        forces[node] += weights[node] * (others[node] - values[node])


@kernel
def add_link_forces(values: np.ndarray, weights: np.ndarray, steps: np.ndarray, forces: np.ndarray) -> None:
    """Draw together each ``node`` and ``node + steps[link]``, by ``weights[link, node]`` times their difference."""
    for link, step in enumerate(steps):
        _pull_toward(values[step:], values, weights[link], forces)
        _pull_toward(values, values[step:], weights[link], forces[step:])


@kernel
def add_tie_forces(values: np.ndarray, ties: tuple, means: np.ndarray, forces: np.ndarray) -> None:
    """Draw each node toward the weighted mean of its group, which is added to ``means``.

    ``ties`` holds each node's group, its weight, and that weight's share of the group's.
    """
    groups, weights, shares = ties
    for node in range(len(values)):
        means[groups[node]] += shares[node] * values[node]
    for node in range(len(values)):
        forces[node] += weights[node] * (means[groups[node]] - values[node])
