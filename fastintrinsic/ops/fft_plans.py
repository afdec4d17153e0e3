"""Plans for `fastintrinsic.kernels.fft`."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastintrinsic.kernels.fft import RADICES, FFTPlan
from fastintrinsic.kernels.vectors import VECTOR_BYTES

_CACHED_BYTES = 24 * 1024  # A group this small stays in the first-level cache for all of its passes.
_CROWDED_BYTES = 1024  # Strides that are multiples of this get padding.


def _radices(length: int) -> list[int] | None:
    """The radix of each pass, or None when the length has a larger prime factor."""
    radices = []
    for radix in RADICES:
        # Sixteen is cheaper as 4 × 4 than as 8 × 2.
        while length % radix == 0 and not (radix == 8 and length % 32 == 16):
            radices.append(radix)
            length //= radix
    return radices if length == 1 else None


def smooth_length(least: int, multiple: int = 1) -> int:
    """The first fast length from ``least`` on that ``multiple`` divides."""
    lengths = itertools.count(least + -least % multiple, multiple)
    return next(length for length in lengths if _radices(length) is not None)


def _passes(
    radices: list[int], twiddle: int, first: int, count: int
) -> Iterator[tuple[int, int, int, int, int]]:
    """The passes over ``count`` inputs, depth first until a group fits the cache."""
    if not radices:
        return
    group = math.prod(radices)
    per_group = group // radices[0]
    yield radices[0], first, count // radices[0], per_group, twiddle
    cached = per_group * 2 * VECTOR_BYTES * radices[0] <= _CACHED_BYTES
    together = count if cached else per_group * max(1, _CACHED_BYTES // (per_group * 2 * VECTOR_BYTES))
    for start in range(first, first + count, together):
        yield from _passes(radices[1:], twiddle + group, start, min(together, first + count - start))


def _places(radices: list[int]) -> tuple[np.ndarray, int]:
    """Where each input and output lies, and the size of the buffer, all counted in complex vectors."""
    inputs, size = np.zeros((), np.intp), 1
    for radix in reversed(radices):
        stride = size + (size * 2 * VECTOR_BYTES % _CROWDED_BYTES == 0)
        inputs, size = np.add.outer(np.arange(radix) * stride, inputs), radix * stride
    return np.stack([inputs.ravel(), inputs.T.ravel()]), size


def _chirp_factors(length: int, smooth: int) -> list[np.ndarray]:
    """Bluestein's chirp, and the spectrum of the filter that it is convolved with."""
    index = np.arange(length)
    chirp = np.exp(-1j * np.pi / length * (index**2 % (2 * length)))
    taps = np.zeros(smooth, complex)
    taps[index] = taps[-index] = chirp.conj()
    return [chirp, np.fft.fft(taps, norm="forward")]


def plan_fft(length: int, dtype: np.dtype) -> FFTPlan:
    """The plan for transforms of ``length`` complex vectors whose parts are float32 or float64."""
    direct = _radices(length) is not None
    smooth = length if direct else smooth_length(2 * length - 1, 8)
    radices = _radices(smooth) or []
    factors = [] if direct else _chirp_factors(length, smooth)
    passes = list(_passes(radices, sum(map(len, factors)), 0, smooth))
    for level, radix in enumerate(radices):
        group = math.prod(radices[level:])
        factors.append(np.exp(-2j * np.pi / group * np.outer(np.arange(group // radix), np.arange(radix))))
    places, size = _places(radices)
    items = 2 * VECTOR_BYTES // dtype.itemsize
    return FFTPlan(
        length=length,
        size=size * items * (1 if direct else 2),
        places=places * items,
        passes=np.array(passes, np.intp).reshape(-1, 5),
        factors=np.concatenate([np.zeros(0), *factors], axis=None, dtype=np.result_type(dtype, np.complex64)),
    )
