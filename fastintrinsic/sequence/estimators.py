"""The tile interface, and the table of methods.

An estimator reduces time one tile at a time, and then turns the assembled fields into a reflectance. It never
learns where its tiles come from, so it works in memory, out of core, in windows and on a cluster alike.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastintrinsic.ops import gradient_median, poisson
from fastintrinsic.ops.domain import Domain

Fields = tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Reducer:
    """A reduction over time that needs only nearby pixels.

    ``reduce(tile, domain)`` gets a ``(T, rows, columns, C)`` view in the stored dtype, where NaN is a missing
    sample, and runs on one thread. Each field that it returns is anchored at the tile's top left, and may fall
    short of the tile by a fixed number of rows and columns, as ``np.diff`` does. The result for a pixel may
    depend on pixels up to ``halo[0]`` before it and ``halo[1]`` after it along each axis, and on nothing else.
    """

    reduce: Callable[[np.ndarray, Domain], Fields]
    halo: tuple[int, int]
    planes: Callable[[int], float]
    """The size of all the fields for a number of channels, in ``(H, W)`` planes of the working dtype."""
    scratch_bytes: Callable[[tuple[int, ...], np.dtype], int]
    """The peak memory of ``reduce`` beside the tile and the fields, from the tile's shape and dtype."""


@dataclass(frozen=True)
class Estimator(Reducer):
    """A `Reducer` whose fields integrate to a reflectance.

    ``integrate(fields, mask, threads)`` returns the ``(H, W, C)`` levels of the reflectance, up to a constant
    per channel and part of the mask, and the ``(H, W)`` confidence. The first two fields are the differences
    along x and y, NaN where they are unknown.
    """

    integrate: Callable[[Fields, np.ndarray | None, int], tuple[np.ndarray, np.ndarray]]
    integrate_planes: Callable[[int], float]
    """The peak memory of ``integrate`` in such planes: its results count, the fields and the solver do not."""
    weighted: bool = False
    """Whether ``integrate`` needs the memory of the iterative solver even without a mask."""


def _integrate(fields: Fields, mask: np.ndarray | None, threads: int) -> tuple[np.ndarray, np.ndarray]:
    image = poisson.integrate_gradients(*fields, mask=mask, threads=threads)
    return image, np.ones(image.shape[:2], np.float32)


METHODS: dict[str, Estimator] = {
    "median": Estimator(
        reduce=gradient_median.tile_gradient_median,
        halo=(0, 1),
        planes=lambda channels: 2 * channels,
        scratch_bytes=lambda shape, dtype: gradient_median.scratch_bytes(shape[0]),
        integrate=_integrate,
        integrate_planes=lambda channels: channels + 1,
    ),
}
