"""Fourier transforms of any length, with one independent transform in each vector lane.

No lane ever talks to another, so there are no shuffles, and a twiddle factor is one scalar for all lanes.
The transform runs in place by decimation in frequency, and never reorders its output: callers have to copy
it out anyway, so the plan tells them where each frequency lies.

For the inverse transform, put frequency ``k`` at input ``-k``. `fastintrinsic.ops.fft_plans` makes plans.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.kernels.complex_vectors import load_complex, times, times_i
from fastintrinsic.kernels.vectors import lanes, splat, store
from fastintrinsic.runtime.jit import inline, subkernel

UNROLLED_RADICES = (2, 3, 4, 5, 8)

_ROOT_HALF, _SIN_THIRD = math.sqrt(0.5), math.sin(math.tau / 3)
_COS_FIFTH, _COS_TWO_FIFTHS = math.cos(math.tau / 5), math.cos(2 * math.tau / 5)
_SIN_FIFTH, _SIN_TWO_FIFTHS = math.sin(math.tau / 5), math.sin(2 * math.tau / 5)


class FFTPlan(NamedTuple):
    """One length of transform, on a flat real buffer that holds complex vectors.

    A length with a large prime factor runs as a convolution with a chirp (Bluestein), by two transforms of
    a longer, smooth length; the tables then describe that length.
    """

    length: int
    size: int  # The items that the buffer needs.
    outputs: np.ndarray  # The offset in the buffer of each frequency.
    passes: np.ndarray  # Rows of (radix, first input, groups, butterflies per group, first twiddle).
    factors: np.ndarray  # Complex: the twiddles, preceded by the chirp and its spectrum where there is one.


@inline
def _dft4(x0: Any, x1: Any, x2: Any, x3: Any) -> Any:
    even_sum, even_difference, odd_sum, odd_difference = x0 + x2, x0 - x2, x1 + x3, times_i(x1 - x3)
    return (
        even_sum + odd_sum,
        even_difference - odd_difference,
        even_sum - odd_sum,
        even_difference + odd_difference,
    )


@inline
def _get(butterfly: Any, leg: int) -> Any:
    data, start, stride, _, _ = butterfly
    return load_complex(data, start + leg * stride)


@inline
def _put(butterfly: Any, leg: int, value: Any) -> None:
    data, start, stride, factors, twiddles = butterfly
    store(data, start + leg * stride, times(value, factors[np.uintp(twiddles + leg)]) if leg else value)


@inline
def _radix2(butterfly: Any) -> None:
    x0, x1 = _get(butterfly, 0), _get(butterfly, 1)
    _put(butterfly, 0, x0 + x1)
    _put(butterfly, 1, x0 - x1)


@inline
def _radix3(butterfly: Any) -> None:
    x0, x1, x2 = _get(butterfly, 0), _get(butterfly, 1), _get(butterfly, 2)
    cosines, sines = x0 - (x1 + x2) * 0.5, times_i(x1 - x2) * _SIN_THIRD
    _put(butterfly, 0, x0 + (x1 + x2))
    _put(butterfly, 1, cosines - sines)
    _put(butterfly, 2, cosines + sines)


@inline
def _radix4(butterfly: Any) -> None:
    y0, y1, y2, y3 = _dft4(_get(butterfly, 0), _get(butterfly, 1), _get(butterfly, 2), _get(butterfly, 3))
    _put(butterfly, 0, y0)
    _put(butterfly, 1, y1)
    _put(butterfly, 2, y2)
    _put(butterfly, 3, y3)


@inline
def _radix5(butterfly: Any) -> None:
    x0, x1, x2 = _get(butterfly, 0), _get(butterfly, 1), _get(butterfly, 2)
    x3, x4 = _get(butterfly, 3), _get(butterfly, 4)
    sum1, sum2, difference1, difference2 = x1 + x4, x2 + x3, times_i(x1 - x4), times_i(x2 - x3)
    cosines1 = x0 + sum1 * _COS_FIFTH + sum2 * _COS_TWO_FIFTHS
    cosines2 = x0 + sum1 * _COS_TWO_FIFTHS + sum2 * _COS_FIFTH
    sines1 = difference1 * _SIN_FIFTH + difference2 * _SIN_TWO_FIFTHS
    sines2 = difference1 * _SIN_TWO_FIFTHS - difference2 * _SIN_FIFTH
    _put(butterfly, 0, x0 + sum1 + sum2)
    _put(butterfly, 1, cosines1 - sines1)
    _put(butterfly, 2, cosines2 - sines2)
    _put(butterfly, 3, cosines2 + sines2)
    _put(butterfly, 4, cosines1 + sines1)


@inline
def _radix8(butterfly: Any) -> None:
    even = _dft4(_get(butterfly, 0), _get(butterfly, 2), _get(butterfly, 4), _get(butterfly, 6))
    odd = _dft4(_get(butterfly, 1), _get(butterfly, 3), _get(butterfly, 5), _get(butterfly, 7))
    eighth, quarter = (odd[1] - times_i(odd[1])) * _ROOT_HALF, times_i(odd[2])
    three_eighths = (odd[3] + times_i(odd[3])) * _ROOT_HALF
    _put(butterfly, 0, even[0] + odd[0])
    _put(butterfly, 4, even[0] - odd[0])
    _put(butterfly, 1, even[1] + eighth)
    _put(butterfly, 5, even[1] - eighth)
    _put(butterfly, 2, even[2] - quarter)
    _put(butterfly, 6, even[2] + quarter)
    _put(butterfly, 3, even[3] - three_eighths)
    _put(butterfly, 7, even[3] + three_eighths)


@inline
def _odd_radix(butterfly: Any, radix: int, roots: np.ndarray, spare: np.ndarray) -> None:
    """`_radix5` as loops, for any odd radix. ``roots`` is the flat table of its cosines and sines."""
    pairs, size = radix // 2, 2 * lanes(spare)
    first = total = _get(butterfly, 0)
    for pair in range(pairs):
        low, high = _get(butterfly, pair + 1), _get(butterfly, radix - 1 - pair)
        store(spare, 2 * pair * size, low + high)
        store(spare, (2 * pair + 1) * size, times_i(low - high))
        total += low + high
    _put(butterfly, 0, total)
    for leg in range(pairs):
        cosines, sines = first, splat(0, first)
        for pair in range(pairs):
            root = roots[np.uintp(leg * pairs + pair)]
            cosines += load_complex(spare, 2 * pair * size) * root.real
            sines += load_complex(spare, (2 * pair + 1) * size) * root.imag
        _put(butterfly, leg + 1, cosines - sines)
        _put(butterfly, radix - 1 - leg, cosines + sines)


@subkernel
def _run_passes(passes: np.ndarray, factors: np.ndarray, data: np.ndarray, spare: np.ndarray) -> None:
    size = 2 * lanes(data)
    for row in range(len(passes)):
        radix, groups, per_group, twiddles = passes[row, 0], passes[row, 2], passes[row, 3], passes[row, 4]
        stride = per_group * size
        # A run is a group's butterflies or, in the last pass, the one butterfly of every group.
        runs, count, step, turn = (
            (groups, per_group, size, radix) if per_group > 1 else (1, groups, radix * size, 0)
        )
        for run in range(runs):
            start = passes[row, 1] * size + run * radix * stride
            if radix == 8:
                for index in range(count):
                    _radix8((data, start + index * step, stride, factors, twiddles + index * turn))
            elif radix == 4:
                for index in range(count):
                    _radix4((data, start + index * step, stride, factors, twiddles + index * turn))
            elif radix == 5:
                for index in range(count):
                    _radix5((data, start + index * step, stride, factors, twiddles + index * turn))
            elif radix == 3:
                for index in range(count):
                    _radix3((data, start + index * step, stride, factors, twiddles + index * turn))
            elif radix == 2:
                for index in range(count):
                    _radix2((data, start + index * step, stride, factors, twiddles + index * turn))
            else:
                roots = factors[twiddles + per_group * radix :]
                for index in range(count):
                    butterfly = data, start + index * step, stride, factors, twiddles + index * turn
                    _odd_radix(butterfly, radix, roots, spare)


@subkernel
def fft(plan: FFTPlan, data: np.ndarray) -> None:
    """Transform the first ``plan.length`` complex vectors of ``data`` into those at ``plan.outputs``."""
    outputs, length, size = plan.outputs, plan.length, 2 * lanes(data)
    smooth, spare = len(outputs), data[len(outputs) * size :]
    if smooth == length:
        _run_passes(plan.passes, plan.factors, data, spare)
        return
    chirp, spectrum, zero = plan.factors, plan.factors[length:], splat(0, load_complex(data, 0))
    for index in range(length):
        store(spare, index * size, times(load_complex(data, index * size), chirp[index]))
    for index in range(length, smooth):
        store(spare, index * size, zero)
    _run_passes(plan.passes, plan.factors, spare, data)
    for index in range(smooth):
        value = times(load_complex(spare, outputs[index]), spectrum[index])
        store(data, (smooth - index if index else 0) * size, value)
    _run_passes(plan.passes, plan.factors, data, spare)
    for index in range(length):
        store(data, outputs[index], times(load_complex(data, outputs[index]), chirp[index]))
