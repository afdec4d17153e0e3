"""Least-squares integration of a gradient field: a Poisson problem with Neumann boundaries."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array, working_dtype
from fastintrinsic.ops.devices import load_cuda, on_gpu
from fastintrinsic.ops.poisson_rectangle import solve_rectangle, solving_dtype
from fastintrinsic.ops.poisson_weighted import WeightedSolver, linked_parts
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import thread_count

Weights = ArrayLike | tuple[ArrayLike, ArrayLike] | None

MAX_WEIGHTED_PIXELS = 2**29
"""The largest image that can be integrated with a mask, weights or missing gradients."""


def scratch_bytes(height: int, width: int, dtype: np.dtype, *, irregular: bool) -> int:
    """The peak memory beside the input and output. ``irregular``: with a mask, weights or NaN.

    Weights that span more than nine decades count as float64.
    """
    if irregular:
        return (height + 4) * (width + 32) * (32 + 9 * dtype.itemsize)
    solving = solving_dtype(height, width, dtype)
    return (height + 50) * width * (solving.itemsize if solving == dtype else 4 * solving.itemsize)


def image_shape(dx: Any, dy: Any) -> tuple[int, ...]:
    """The shape of the image that has differences with the shapes of ``dx`` and ``dy``."""
    shape = (dx.shape[0], dx.shape[1] + 1, *dx.shape[2:]) if len(dx.shape) in (2, 3) else (0,)
    if tuple(dy.shape) != (shape[0] - 1, *shape[1:]) or 0 in shape:
        raise InputError(
            f"dx has shape {dx.shape} and dy {dy.shape}: give (H, W-1[, C]) and (H-1, W[, C]), "
            "as np.diff(image, axis=1) and np.diff(image, axis=0) are"
        )
    return shape


def pixel_mask(mask: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """Validate the mask of an image of ``shape``. One that leaves nothing out becomes None."""
    if mask is None:
        return None
    mask = real_array(mask, "mask")
    if mask.shape != shape[:2]:
        raise InputError(f"mask has shape {mask.shape}: give one value for each pixel, {shape[:2]}")
    mask = mask if mask.dtype == bool else mask > 0
    return None if mask.all() else mask


def _checked_weights(weights: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Weights as ``(rows, columns, 1 or C)``."""
    weights = real_array(weights, name)
    if weights.shape not in (shape, shape[:2]):
        raise InputError(
            f"{name} has shape {weights.shape}, not {shape[:2]}: give a weight for each pixel, or a pair of "
            "arrays shaped like dx and dy"
        )
    if weights.size and not 0 <= weights.min() <= weights.max() < np.inf:
        raise InputError(f"{name} holds negative, infinite or NaN values: give 0 for what should not count")
    return np.atleast_3d(weights)


def _weight_pairs(weights: Weights, dx: np.ndarray, dy: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For dx and for dy, two views whose minimum is each difference's weight."""
    if weights is None:
        return []
    if isinstance(weights, tuple | list) and len(weights) == 2 and np.ndim(weights[0]) >= 2:
        across = _checked_weights(weights[0], "weights[0]", dx.shape)
        down = _checked_weights(weights[1], "weights[1]", dy.shape)
        return [(across, across), (down, down)]
    pixels = _checked_weights(weights, "weights", image_shape(dx, dy))
    return [(pixels[:, 1:], pixels[:, :-1]), (pixels[1:], pixels[:-1])]


def _links(
    dx: np.ndarray, dy: np.ndarray, mask: np.ndarray | None, pairs: list, channel: int
) -> list[np.ndarray]:
    """One channel's weights on dx and dy, 0 where a difference is missing or leaves the mask."""
    links = [np.isfinite(np.atleast_3d(differences)[..., channel]) for differences in (dx, dy)]
    if mask is not None:
        links[0] &= mask[:, 1:] & mask[:, :-1]
        links[1] &= mask[1:] & mask[:-1]
    for axis, pair in enumerate(pairs):
        first, second = (weights[..., min(channel, weights.shape[2] - 1)] for weights in pair)
        weights = np.minimum(first, second, dtype=working_dtype(first.dtype))
        links[axis] = np.multiply(weights, links[axis], out=weights)
    return links


def part_labels(
    dx: np.ndarray, dy: np.ndarray, mask: ArrayLike | None = None, weights: Weights = None
) -> tuple[np.ndarray, int]:
    """Number from 1 the parts of one channel that each have a free constant, with 0 outside the mask."""
    mask = pixel_mask(mask, image_shape(dx, dy))
    across, down = _links(dx, dy, mask, _weight_pairs(weights, dx, dy), 0)
    return linked_parts(across, down, mask)


def _solve_line(differences: np.ndarray, axis: int, dtype: np.dtype) -> np.ndarray | None:
    """The solution for a single row or column, or None if a gradient is not finite."""
    if not np.isfinite(differences).all():
        return None
    line = np.insert(np.cumsum(differences, axis, np.float64), 0, 0, axis)
    return (line - line.mean(axis, keepdims=True)).astype(dtype)


def _solve_irregular(
    dx: np.ndarray, dy: np.ndarray, mask: np.ndarray | None, pairs: list, dtype: np.dtype, threads: int
) -> np.ndarray:
    """One channel at a time. Channels with the same weights and gaps share a solver's levels."""
    height, width = len(dx), dy.shape[1]
    if height * width > MAX_WEIGHTED_PIXELS:
        raise InputError(
            f"dx is for {height}×{width} pixels: with a mask, weights or NaN the limit is "
            f"{MAX_WEIGHTED_PIXELS:,}, so crop or reduce the image"
        )
    image = np.empty((height, width, dx.shape[2]), dtype)
    solver = fingerprint = None
    for channel in range(dx.shape[2]):
        across, down = _links(dx, dy, mask, pairs, channel)
        own = [np.packbits(links > 0).tobytes() for links in (across, down)]
        if solver is None or own != fingerprint or any(pair[0].shape[2] > 1 for pair in pairs):
            del solver
            solver, fingerprint = WeightedSolver(across, down, mask, dtype, threads), own
        del across, down
        solver.solve(dx[..., channel], dy[..., channel], image[..., channel])
    return image


def integrate_gradients(
    dx: ArrayLike,
    dy: ArrayLike,
    mask: ArrayLike | None = None,
    weights: Weights = None,
    threads: int | None = None,
) -> np.ndarray:
    """The image whose forward differences are closest to ``dx`` and ``dy``, by least squares.

    Step 2 of Weiss's method. A whole rectangle is solved directly; anything else by multigrid, to about 1e-5
    of the image's largest value in float32 and 1e-10 in float64. CuPy and PyTorch arrays on a GPU stay there
    (a whole rectangle only).

    Args:
        dx: ``(H, W-1[, C])``, ``image[:, 1:] - image[:, :-1]``. NaN and infinity are missing differences.
        dy: ``(H-1, W[, C])``, ``image[1:] - image[:-1]``.
        mask: ``(H, W)``, True where pixels count. A difference counts when both its pixels do.
        weights: Non-negative factors on the squared misfits. Either a pair shaped like ``dx`` and ``dy``, or
            ``(H, W[, C])`` for the pixels, of which a difference takes the smaller. Channels may share them.
        threads: All CPUs by default. The result does not depend on it.

    Returns:
        ``(H, W[, C])``, with mean 0 in each channel of each connected part, and 0 outside the mask; float64
        for float64 gradients and float32 for any others.

    Example:
        >>> image = np.array([[0.0, 1.0, 5.0], [1.0, 2.0, 3.0]])
        >>> integrate_gradients(np.diff(image, axis=1), np.diff(image, axis=0)).round(6) + 2
        array([[0., 1., 5.],
               [1., 2., 3.]])
    """
    if on_gpu(dx) or on_gpu(dy):
        plain = mask is None and weights is None
        return load_cuda().integrate_gradients(dx, dy, image_shape(dx, dy), plain=plain)
    dx, dy, threads = real_array(dx, "dx"), real_array(dy, "dy"), thread_count(threads)
    shape = image_shape(dx, dy)
    height, width = shape[:2]
    mask, pairs = pixel_mask(mask, shape), _weight_pairs(weights, dx, dy)
    dtype = max(working_dtype(dx.dtype), working_dtype(dy.dtype))
    if dx.ndim == 2:
        dx, dy = dx[..., None], dy[..., None]
    if mask is None and not pairs:
        if height == 1 or width == 1:
            image = _solve_line(dx, 1, dtype) if height == 1 else _solve_line(dy, 0, dtype)
        else:
            image = solve_rectangle(dx, dy, solving_dtype(height, width, dtype), threads)
        if image is not None:
            return image.astype(dtype, copy=False).reshape(shape)
    return _solve_irregular(dx, dy, mask, pairs, dtype, threads).reshape(shape)
