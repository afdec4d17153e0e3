"""Plans for `fastintrinsic.kernels.fft`."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastintrinsic.kernels.fft import UNROLLED_RADICES, FFTPlan
from fastintrinsic.kernels.vectors import VECTOR_BYTES

_CACHED_INPUTS = 32 * 1024 // (2 * VECTOR_BYTES)  # These stay in the first-level cache for all their passes.
_LARGEST_RADIX = 97  # Beyond this, a convolution is cheaper.


def _radices(length: int, largest: int) -> list[int] | None:
    """The radix of each pass, or None when the length has a prime factor above ``largest``."""
    radices = []
    for radix in (8, 4, 2, *range(3, largest + 1, 2)):
        # Sixteen is cheaper as 4 × 4 than as 8 × 2.
        while length % radix == 0 and not (radix == 8 and length % 32 == 16):
            radices.append(radix)
            length //= radix
    return radices[::-1] if length == 1 else None


def smooth_length(least: int, multiple: int = 1) -> int:
    """The first length from ``least`` on that ``multiple`` divides and that has no prime factor above 5."""
    lengths = itertools.count(least + -least % multiple, multiple)
    return next(length for length in lengths if _radices(length, 5) is not None)


def _passes(radices: list[int], twiddles: list[int], first: int, count: int) -> Iterator[tuple[int, ...]]:
    """The passes over ``count`` inputs, depth first until what is left fits the cache."""
    if radices:
        group = math.prod(radices)
        per_group = group // radices[0]
        yield radices[0], first, count // group, per_group, twiddles[0]
        together = per_group * max(1, _CACHED_INPUTS // per_group)
        for start in range(first, first + count, together):
            yield from _passes(radices[1:], twiddles[1:], start, min(together, first + count - start))


def _twiddles(radix: int, group: int) -> np.ndarray:
    """One pass's twiddles, followed by the roots of a radix that is not unrolled."""
    pairs = np.arange(1, 0 if radix in UNROLLED_RADICES else radix // 2 + 1)
    turns = (
        -np.outer(np.arange(group // radix), np.arange(radix)) / group,
        np.outer(pairs, pairs) % radix / radix,
    )
    return np.exp(2j * np.pi * np.concatenate(turns, axis=None))


def _chirp_factors(length: int, smooth: int) -> np.ndarray:
    """Bluestein's chirp, followed by the spectrum of the filter that it is convolved with."""
    index = np.arange(length)
    chirp = np.exp(-1j * np.pi / length * (index**2 % (2 * length)))
    taps = np.zeros(smooth, complex)
    taps[index] = taps[-index] = chirp.conj()
    return np.concatenate([chirp, np.fft.fft(taps, norm="forward")])


def plan_fft(length: int, dtype: np.dtype) -> FFTPlan:
    """The plan for transforms of ``length`` complex vectors whose parts are float32 or float64."""
    direct = _radices(length, _LARGEST_RADIX) is not None
    smooth = length if direct else smooth_length(2 * length - 1, 32)
    radices = _radices(smooth, _LARGEST_RADIX) or []
    factors = [np.zeros(0) if direct else _chirp_factors(length, smooth)]
    factors += [_twiddles(radix, math.prod(radices[level:])) for level, radix in enumerate(radices)]
    passes = _passes(radices, list(itertools.accumulate(map(len, factors))), 0, smooth)
    size = 2 * VECTOR_BYTES // dtype.itemsize
    return FFTPlan(
        length=length,
        size=(smooth + (max(radices, default=0) if direct else smooth)) * size,
        outputs=np.arange(smooth).reshape(radices).T.ravel() * size,
        passes=np.array(list(passes), np.intp).reshape(-1, 5),
        factors=np.concatenate(factors, dtype=np.result_type(dtype, np.complex64)),
    )
