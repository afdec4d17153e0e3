import numpy as np
import pytest

from fastintrinsic.kernels import vectors as v
from fastintrinsic.runtime.jit import inline, kernel


@inline
def _clip(x, low, high):
    return v.minimum(v.maximum(x, low), high)


@kernel
def _exercise(a, b, out):
    x, y = v.load(a, 0), v.load_lanes(b, 0, v.lanes(a))
    x += 1
    evens, odds = v.deinterleave(x, y)
    v.store(out, (0, 0), 2 * x - y * y)
    v.store(out, (1, 0), v.select((x > y) & ~(x == 9), x, 0))
    v.store(out, (2, 0), _clip(x, 3, y))
    v.store(out, (3, 0), x + v.lane_numbers(x))
    v.store(out, (4, 0), odds)
    v.store(out, (5, 0), v.interleave(evens, odds)[1])
    v.store(out, (6, 0), v.gather(a, v.convert(y, np.int32) & 1))
    v.store(out, (7, 0), v.convert(v.floor(v.sqrt(abs(-v.convert(x, np.float32)))), out))
    v.store_first(out, (8, 0), v.load_first(a, 0, 1) + v.splat(1, a), 2)
    v.store(out, (9, 0), v.reinterpret(v.reinterpret(y, np.uint8), y))
    v.prefetch(a, 10**6)
    return v.total(y), v.lane(y, 1), v.mask_bits(x < y)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
def test_primitives_match_numpy(dtype, rng):
    count = v.VECTOR_BYTES // np.dtype(dtype).itemsize
    a, y = rng.integers(0, 200, (2, count)).astype(dtype)
    out = np.zeros((10, count), dtype)
    scalars = _exercise(a, y, out)
    x = a + 1
    expected = [
        2 * x - y * y,
        np.where((x > y) & (x != 9), x, 0),
        np.minimum(np.maximum(x, 3), y),
        x + np.arange(count, dtype=dtype),
        np.r_[x, y][1::2],
        y,
        a[y.astype(int) & 1],
        np.floor(np.sqrt(x.astype(float))),
        np.r_[x[0], 1, np.zeros(count - 2)],
        y,
    ]
    np.testing.assert_array_equal(out, expected)
    assert scalars == (y.sum(dtype=dtype), y[1], sum(1 << int(i) for i in np.flatnonzero(x < y)))
