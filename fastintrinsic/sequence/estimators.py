"""The tile interface, and the table of methods.

An estimator reduces time one tile at a time, and then turns the assembled fields into a reflectance. It never
learns where its tiles come from, so it works in memory, out of core, in windows and on a cluster alike.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastintrinsic.ops import gradient_median, poisson
from fastintrinsic.ops.domain import Domain
from fastintrinsic.sequence.confidence import confidence, tile_support
from fastintrinsic.sequence.lighting_fields import LIGHT_FRAMES, SCRATCH_BYTES, lighting_fields
from fastintrinsic.sequence.refined import refine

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
    additive: bool = False
    """Whether it also serves the additive model."""


RETINEX_THRESHOLD = 0.1
"""The least change of log intensity that is taken for paint: a step of about a tenth."""


def _reduce(tile: np.ndarray, domain: Domain) -> Fields:
    return *gradient_median.tile_gradient_median(tile, domain), tile_support(tile, domain)


def _scratch_bytes(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return gradient_median.scratch_bytes(shape, dtype) + 4 * math.prod(shape[1:])


def _integrate(fields: Fields, mask: np.ndarray | None, threads: int) -> tuple[np.ndarray, np.ndarray]:
    dx, dy, support = fields
    trust = confidence(dx, dy, support, mask, threads)
    return poisson.integrate_gradients(dx, dy, mask=mask, threads=threads), trust


def _steps(differences: np.ndarray) -> np.ndarray:
    """An edge is kept or dropped in all channels together, so that a change of colour stays whole."""
    large = np.moveaxis(np.abs(differences) > RETINEX_THRESHOLD, 2, 0)
    return differences * functools.reduce(np.logical_or, large)[..., None]


def _integrate_retinex(
    fields: Fields, mask: np.ndarray | None, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    dx, dy, support = fields
    trust = confidence(dx, dy, support, mask, threads)
    return poisson.integrate_gradients(_steps(dx), _steps(dy), mask=mask, threads=threads), trust


def _reduce_refined(tile: np.ndarray, domain: Domain) -> Fields:
    dx, dy, support = _reduce(tile, domain)
    return dx, dy, support, *lighting_fields(tile, domain, dx, dy)


def _integrate_refined(
    fields: Fields, mask: np.ndarray | None, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    levels, trust = _integrate(fields[:3], mask, threads)
    refine(levels, fields, mask, threads)
    return levels, trust


_MEDIAN = Estimator(
    reduce=_reduce,
    halo=(0, 1),
    planes=lambda channels: 2 * channels + 0.25,
    scratch_bytes=_scratch_bytes,
    integrate=_integrate,
    integrate_planes=lambda channels: channels + 1,
    additive=True,
)

METHODS: dict[str, Estimator] = {
    "median": _MEDIAN,
    "refined": Estimator(
        reduce=_reduce_refined,
        halo=(0, 1),
        planes=lambda channels: _MEDIAN.planes(channels) + 5 + LIGHT_FRAMES / 4,
        scratch_bytes=lambda shape, dtype: _scratch_bytes(shape, dtype) + SCRATCH_BYTES,
        integrate=_integrate_refined,
        integrate_planes=lambda channels: channels + 26,
    ),
    "retinex": dataclasses.replace(
        _MEDIAN,
        integrate=_integrate_retinex,
        integrate_planes=lambda channels: 3 * channels + 1,
        additive=False,
    ),
}
