"""Setting whole surfaces to their right levels, by comparing places that are far apart.

Where one object hides another, paint and light change on the same edge, so gradients leave each surface's
level in doubt. But two places whose light varies alike over time, such as two walls that face the same way, or
the ground on both sides of a house, are lit alike, and differ in brightness only by their paint. That ties
their levels together. The ties are weighed against the edges on a small grid of nodes.
"""

import math

import numpy as np

from fastintrinsic.kernels.shading import add_corrections
from fastintrinsic.ops.poisson_weighted import linked_parts
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sequence.sampling import spaced_sample

_MOST_NODES, _LEAST_SPACING = 4000, 5  # A finer grid costs more and is hardly nearer to the truth.
_KINDS, _SORTING_ROUNDS = 64, 2
_NO_WEIGHT = 1e-9  # Only carries the correction into holes.

_ALIKE = 0.03
"""Places are lit alike when their light differs over time by this share, which noise alone can cause."""
_LEVEL_ERROR = 0.2
"""The usual error in a surface's log level. Where a kind's nodes differ by more, they are not lit alike."""
_TIE = 0.0012
"""A tie's weight for each frame that shows it: too little to bend a surface, and enough to move it whole."""


def _kinds_of_light(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort (nodes, modes) by k-means: each one's kind, and its squared distance from the kind's centre."""
    centres = profiles[spaced_sample(len(profiles), _KINDS)]
    for _ in range(_SORTING_ROUNDS):
        nearest = ((centres**2).sum(1) / 2 - profiles @ centres.T).argmin(1)
        _, kinds, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        centres = np.stack([np.bincount(kinds, mode) / counts for mode in profiles.T], 1)
    return kinds, ((profiles - centres[kinds]) ** 2).sum(1)


def _looseness(shading: np.ndarray, kinds: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """From 1 up, how likely each node is to be lit otherwise than its kind.

    Where the sun never comes, the light varies as the sky itself does, however little of the sky is seen. Such
    places are dim, and their kinds disagree about the ``shading``.
    """
    counts = np.bincount(kinds)
    variances = np.bincount(kinds, shading**2) / counts - (np.bincount(kinds, shading) / counts) ** 2
    dimness = np.exp(np.maximum(np.median(shading) - shading, 0))
    return dimness * (1 + variances[kinds] / _LEVEL_ERROR**2) * (1 + distances / _ALIKE**2)


def _in_series(weights: np.ndarray, spacing: int) -> np.ndarray:
    """The weight of each path between nodes along the rows of ``weights``: that of its doubtful edges."""
    doubts = 1 / np.maximum(weights[::spacing, :-1], _NO_WEIGHT / 2) - 1
    paths = doubts.shape[1] // spacing
    series = 1 / (1 + doubts[:, : paths * spacing].reshape(len(doubts), paths, spacing).sum(2))
    return series * (series > _NO_WEIGHT)


def _least_squares(
    first: np.ndarray, second: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The values on a connected graph whose differences ``[second] - [first]`` are nearest to ``steps``."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    links = np.tile(np.arange(len(steps)), 2)
    differences = sparse.csc_array((np.repeat([-1.0, 1.0], len(steps)), (links, np.r_[first, second])))[:, 1:]
    weighted = differences.T * weights
    factors = splu(
        (weighted @ differences).tocsc(),
        "MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        panel_size=1,
        options={"SymmetricMode": True},
    )
    return np.r_[0, factors.solve(weighted @ steps)]


def level_surfaces(
    image: np.ndarray, weights: np.ndarray, lighting: tuple[np.ndarray, ...], threads: int
) -> None:
    """Correct an ``(H, W)`` log reflectance in place, bending it where its ``(2, H, W)`` edges weigh least.

    ``lighting`` holds each pixel's full light, its shares of that, and their modes.
    """
    spacing = max(_LEAST_SPACING, math.ceil(math.sqrt(image.size / _MOST_NODES)))
    full, shares, modes = (field[::spacing, ::spacing] for field in lighting)
    across, down = _in_series(weights[0], spacing), _in_series(weights[1].T, spacing).T
    usable = weights[:, ::spacing, ::spacing].any(0) & np.isfinite(full)
    if usable.sum() < 2:
        return
    mean_share = shares[usable].mean(1) / 255
    shading = full[usable] - image[::spacing, ::spacing][usable] + np.log(mean_share)
    kinds, distances = _kinds_of_light(modes[usable] / mean_share[:, None])
    ties = _TIE * shares.shape[2] / _looseness(shading, kinds, distances) ** 2
    # Each kind becomes a node too: one for each part of the mask, since the parts' levels are unrelated.
    parts = linked_parts(across, down, usable)[0][usable].astype(np.intp)
    hubs = full.size + np.unique(parts * _KINDS + kinds, return_inverse=True)[1]
    nodes = np.arange(full.size).reshape(full.shape)
    edge_weights = np.r_[across.ravel(), down.ravel()] + _NO_WEIGHT
    solution = _least_squares(
        np.r_[nodes[:, :-1].ravel(), nodes[:-1].ravel(), hubs],
        np.r_[nodes[:, 1:].ravel(), nodes[1:].ravel(), nodes[usable]],
        np.r_[np.zeros_like(edge_weights), shading],
        np.r_[edge_weights, ties + _NO_WEIGHT],
    )
    corrections = (solution[nodes] - solution[nodes[usable]].mean()).astype(np.float32)
    guides = np.where(usable[..., None], modes, np.float32(1e3))  # Like no pixel.
    spread(
        lambda *rows: add_corrections(lighting[2], (guides, corrections, spacing), image, rows),
        len(image),
        threads,
        grain=2**16 // image.shape[1] + 1,
    )
