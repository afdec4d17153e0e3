import tracemalloc
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import fastintrinsic as fi
from fastintrinsic.ops import median as median_module
from tests.awkward import LAYOUTS, layouts

# Each width and each kind of key. More dtypes would only add compilations.
DTYPES = ["?", "u1", "i2", "i8", "f2", "f4", "f8"]


def check(array, axis=None, keepdims=False, threads=None):
    for name in ("median", "nanmedian"):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            ours = getattr(fi, name)(array, axis, keepdims=keepdims, threads=threads)
            expected = getattr(np, name)(array, axis, keepdims=keepdims)
        assert type(ours) is type(expected)
        np.testing.assert_array_equal(ours, expected.astype(expected.dtype.newbyteorder("=")), strict=True)


def random_array(rng, shape, dtype, levels=None, missing=0.0):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "f":
        pool = np.r_[rng.standard_normal(levels or 50_000), -np.inf, np.inf, 0.0, -0.0]
        return np.where(
            rng.random(shape) < missing, rng.choice([np.nan, -np.nan], shape), rng.choice(pool, shape)
        ).astype(dtype)
    limits = np.iinfo(dtype)
    pool = np.r_[rng.integers(limits.min, limits.max, levels or 50_000, dtype), limits.min, limits.max]
    return rng.choice(pool, shape).astype(dtype)


@settings(max_examples=300)
@given(st.data(), hnp.array_shapes(min_dims=1, max_dims=4, max_side=13), st.sampled_from(DTYPES), layouts)
def test_equals_numpy(data, shape, dtype, layout):
    levels, missing = data.draw(st.sampled_from([1, None])), data.draw(st.sampled_from([0, 0.02, 0.7]))
    array = random_array(np.random.default_rng(shape), shape, dtype, levels, missing)
    axes = st.none() | st.integers(-len(shape), len(shape) - 1) | hnp.valid_tuple_axes(len(shape), min_size=1)
    check(layout(array), data.draw(axes), data.draw(st.booleans()))


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_every_small_count(rng, dtype):
    for count in range(1, 135):
        check(random_array(rng, (count, 19), dtype, 300, 0.01), 0)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((256, 300), 0),
        ((65_536, 9), 0),
        ((70_000, 9), 0),
        ((300, 700), 1),
        ((12, 20_001), 1),
        ((7, 3, 40_000), 0),
    ],
)
def test_long_and_wide(rng, shape, axis, dtype):
    array = random_array(rng, shape, dtype, missing=1e-4)
    array[:, 0] = array[0, 0]
    check(array, axis, threads=3)


@pytest.mark.parametrize("layout", ["contiguous", "fortran", "strided", "byte-swapped"])
@pytest.mark.parametrize(
    ("dtype", "levels", "missing"), [("u1", 3, 0), ("f4", None, 0), ("f4", 2, 0.5), ("i8", None, 0)]
)
def test_whole_arrays(rng, layout, dtype, levels, missing):
    check(LAYOUTS[layout](random_array(rng, (1025, 1030), dtype, levels, missing)))


@pytest.mark.parametrize("bounds", [(-3, -2), (2, 3), (0, 0)])
def test_a_wrong_guess_only_costs_time(rng, monkeypatch, bounds):
    monkeypatch.setattr(median_module, "_guess_bounds", lambda line, limits: np.array(bounds, limits.dtype))
    check(rng.standard_normal(2**20 + 7, np.float32))


@pytest.mark.parametrize("axis", [0, 1, 2, (0, 2), None])
def test_scratch_is_tile_sized(rng, axis):
    array = rng.random((200, 200, 400), np.float32)[:, ::-1, 1:]
    fi.median(array[:70], axis)
    tracemalloc.start()
    fi.median(array, axis, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 3


def test_numpys_argument_forms():
    array, out = np.arange(12.0).reshape(3, 4), np.empty((1, 4), np.float32)
    assert fi.median(array, 0, out, True, True) is out
    np.testing.assert_array_equal(out, [[4, 5, 6, 7]])
    np.testing.assert_array_equal(array.ravel(), np.arange(12))
    np.testing.assert_array_equal(fi.median(array, ()), array)
    assert (fi.median([1, 2, 4, 9]), fi.median(5), fi.median([1j, 2j, 5j])) == (3, 5, 2j)
    assert fi.median(np.array([1, 3, 9], "m8[s]")) == np.timedelta64(3, "s")
    assert fi.median(np.full(3, 3e38, np.float32)) == np.float32(3e38)
    with pytest.raises(np.exceptions.AxisError):
        fi.median(array, 2)
    with pytest.raises(fi.InputError, match="out has shape"):
        fi.median(array, 0, np.empty(3))


def test_nothing_to_select_from_warns():
    with pytest.warns(RuntimeWarning, match="All-NaN"):
        np.testing.assert_array_equal(fi.nanmedian([[np.nan, 1], [np.nan, 2]], 0), [np.nan, 1.5])
    with pytest.warns(RuntimeWarning):
        assert np.isnan(fi.median([]))
