"""One streaming pass that shrinks a tall map to the few rings that a low-degree analysis needs.

Weighting the rings and resampling them (see `fastintrinsic.kernels.meridians`) is a linear map in latitude
that depends only on the parity of the order. Even orders are in the sum of two pixels half a turn apart, and
odd orders in their difference, so the map can be applied to the pixels themselves, before any FFT. The
mirror symmetry about the equator halves the work again. That leaves four *classes* of sums and differences,
each multiplied by a small matrix at about the speed at which memory delivers them.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vectors import lanes, load, prefetch, store
from fastintrinsic.runtime.jit import inline, kernel

RINGS_AT_ONCE = 4
_AHEAD_BYTES = 256


@inline
def _mix_classes(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """From north, its opposite, south and its opposite to the classes; or back, four times too large."""
    even, odd, even_south, odd_south = first + second, first - second, third + fourth, third - fourth
    return even + even_south, odd + odd_south, even - even_south, odd - odd_south


@inline
def _fetch(rows: np.ndarray, row: int, column: int) -> Any:
    prefetch(rows, (row, column + _AHEAD_BYTES // rows.itemsize))
    return load(rows, (row, column))


@inline
def _classes(north: np.ndarray, south: np.ndarray, ring: int, column: int) -> Any:
    row, opposite = min(ring, len(north) - 1), column + north.shape[1] // 2
    mirror = len(south) - 1 - row
    return _mix_classes(
        _fetch(north, row, column),
        _fetch(north, row, opposite),
        _fetch(south, mirror, column),
        _fetch(south, mirror, opposite),
    )


@inline
def _accumulate(sums: np.ndarray, weights: np.ndarray, index: int, rings: Any, kind: int) -> None:
    place, first = (4 * index + kind) * lanes(sums), np.uintp((4 * index + kind) * RINGS_AT_ONCE)
    total = (
        load(sums, place) + rings[0][kind] * weights[first] + rings[1][kind] * weights[first + np.uintp(1)]
    )
    total = (
        total + rings[2][kind] * weights[first + np.uintp(2)] + rings[3][kind] * weights[first + np.uintp(3)]
    )
    store(sums, place, total)


@kernel
def shrink_rings(
    north: np.ndarray,
    south: np.ndarray,
    weights: np.ndarray,
    columns: np.ndarray,
    sums: np.ndarray,
    small: np.ndarray,
) -> None:
    """Add a band of northern rows and its mirror image to ``sums``, and write the map so far into ``small``.

    ``weights[group]`` is a flat ``[small ring, class, ring of the group]``. A *tile* is a register of the left
    half from ``columns[tile]`` on; ``sums[tile]`` is its flat ``[small ring, class, lane]``.
    """
    count, half, targets = lanes(sums), north.shape[1] // 2, len(small) // 2
    for group in range(len(weights)):
        ring = group * RINGS_AT_ONCE
        for tile in range(len(sums)):
            column = columns[tile]
            rings = (
                _classes(north, south, ring, column),
                _classes(north, south, ring + 1, column),
                _classes(north, south, ring + 2, column),
                _classes(north, south, ring + 3, column),
            )
            for target in range(targets):
                _accumulate(sums[tile], weights[group], target, rings, 0)
                _accumulate(sums[tile], weights[group], target, rings, 1)
                _accumulate(sums[tile], weights[group], target, rings, 2)
                _accumulate(sums[tile], weights[group], target, rings, 3)
    for target in range(targets):
        for tile in range(len(sums)):
            column, place = columns[tile], 4 * target * count
            pixels = _mix_classes(
                load(sums, (tile, place)),
                load(sums, (tile, place + count)),
                load(sums, (tile, place + 2 * count)),
                load(sums, (tile, place + 3 * count)),
            )
            store(small, (target, column), pixels[0])
            store(small, (target, column + half), pixels[1])
            store(small, (len(small) - 1 - target, column), pixels[2])
            store(small, (len(small) - 1 - target, column + half), pixels[3])
