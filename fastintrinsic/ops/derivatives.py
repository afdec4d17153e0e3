"""The named derivative filters, and banks of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.ops.arrays import real_array
from fastintrinsic.runtime.errors import InputError


class Filter(NamedTuple):
    """A separable correlation: ``out[y, x] = Σ taps_y[i] · taps_x[j] · image[y + i, x + j]``."""

    taps_y: tuple[float, ...]
    taps_x: tuple[float, ...]


Filters = str | Sequence[str | tuple[ArrayLike, ArrayLike]]
"""The name of a derivative, or a list of names and ``(taps_y, taps_x)`` pairs."""


def _gaussian(sigma: float, radius: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    offsets = range(-radius, radius + 1)
    bell = {offset: math.exp(-0.5 * (offset / sigma) ** 2) for offset in offsets}
    area, slope = sum(bell.values()), sum(offset**2 * bell[offset] for offset in offsets)
    return tuple(n * bell[n] / slope for n in offsets), tuple(bell[n] / area for n in offsets)


# The difference along the derivative's axis, and the smoothing across it. A ramp of slope 1 gives 1.
DERIVATIVES = {
    "forward": ((-1.0, 1.0), (1.0,)),
    "central": ((-0.5, 0.0, 0.5), (1.0,)),
    "sobel": ((-0.5, 0.0, 0.5), (1 / 4, 2 / 4, 1 / 4)),
    "scharr": ((-0.5, 0.0, 0.5), (3 / 16, 10 / 16, 3 / 16)),
    "gaussian": _gaussian(sigma=1.0, radius=3),
}


def derivative_filters(name: str) -> tuple[Filter, Filter]:
    """The filters along x and along y of a named derivative, scaled so that a ramp of slope 1 gives 1.

    The names are "forward", "central", "sobel", "scharr" and "gaussian" (σ of one pixel).

    >>> along_x, along_y = derivative_filters("forward")
    >>> along_x
    Filter(taps_y=(1.0,), taps_x=(-1.0, 1.0))
    """
    if name not in DERIVATIVES:
        raise InputError(f"unknown derivative filter {name!r}: choose from {', '.join(DERIVATIVES)}")
    difference, smoothing = DERIVATIVES[name]
    return Filter(smoothing, difference), Filter(difference, smoothing)


def checked_taps(taps: ArrayLike, name: str) -> np.ndarray:
    """The argument called ``name`` as a row of finite float64 taps."""
    array = real_array(taps, name).astype(np.float64)
    if array.ndim != 1 or not array.size or not all(map(math.isfinite, array.tolist())):
        raise InputError(f"{name} of shape {array.shape} must be a flat list of one or more finite numbers")
    return array


def filter_bank(filters: Filters) -> tuple[Filter, ...]:
    """Validate a ``filters`` option. A name stands for two filters: along x, then along y."""
    bank: list[Filter] = []
    for entry in [filters] if isinstance(filters, str) else filters:
        if isinstance(entry, str):
            bank += derivative_filters(entry)
        elif np.iterable(entry) and len(entry) == 2:
            taps_y, taps_x = (tuple(checked_taps(taps, "each filter's taps").tolist()) for taps in entry)
            bank.append(Filter(taps_y, taps_x))
        else:
            raise InputError(f"filters holds {entry!r}: give names, or (taps_y, taps_x) pairs")
    if not bank:
        raise InputError('filters is empty: give at least "forward"')
    return tuple(bank)
