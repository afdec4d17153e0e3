import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastintrinsic as fi
from fastintrinsic.kernels.gradient_median import _median_gradients
from fastintrinsic.ops.domain import Domain, frame_scales, resolve_domain
from fastintrinsic.ops.gradient_median import scratch_bytes, tile_gradient_median
from tests.awkward import LAYOUTS, layouts
from tests.reference import gradient_median as reference


def random_frames(rng, shape, dtype, levels=200, missing=0.0):
    values = rng.integers(0, levels, shape) / (levels - 1)
    if np.dtype(dtype).kind != "f":
        return (values * (np.iinfo(dtype).max if dtype != "?" else 1)).astype(dtype)
    holes = rng.choice([np.nan, -np.nan, np.inf, -np.inf], shape)
    return np.where(rng.random(shape) < missing, holes, values * 1.25 - 0.125).astype(dtype)


def check(frames, transfer="linear", floor=1e-3, **options):
    model = {"model": "additive"} if floor is None else {"floor": floor}
    found = fi.gradient_median(frames, transfer=transfer, **model, **options)
    precise = frames.dtype.kind == "f" and frames.itemsize == 8
    for ours, expected in zip(found, reference.gradient_median(frames, transfer, floor), strict=True):
        assert ours.shape == expected.shape and ours.dtype == (np.float64 if precise else np.float32)
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-13 if precise else 4e-6)


@settings(max_examples=200)
@given(
    shape=st.tuples(st.integers(1, 140), st.integers(1, 5), st.integers(1, 70), st.integers(1, 4)),
    dtype=st.sampled_from(["u1", "u2", "f2", "f4", "f8", "i2", "u4", "?"]),
    levels=st.sampled_from([2, 5, 60_000]),
    missing=st.sampled_from([0, 0.1, 0.8]),
    transfer=st.sampled_from(["linear", "srgb", 2.2]),
    floor=st.sampled_from([None, 1e-4, 0.3]),
    layout=layouts,
)
def test_equals_the_definition(shape, dtype, levels, missing, transfer, floor, layout):
    check(layout(random_frames(np.random.default_rng(shape), shape, dtype, levels, missing)), transfer, floor)


def test_every_small_count(rng):
    for count in range(1, 131):
        check(random_frames(rng, (count, 2, 18), "u1"))


@pytest.mark.parametrize("count", [256, 65_536, 70_001, 140_000])
def test_no_counter_wraps(rng, count):
    frames = random_frames(rng, (count, 2, 2), "u1")
    frames[:, 0] = 7  # Every sample of one gradient is a tie.
    check(frames)


@pytest.mark.parametrize("shape", [(9, 150, 700), (70, 40, 300, 3), (5, 3, 9, 70), (1200, 11, 70)])
def test_threads_and_layouts_change_no_bit(rng, shape):
    frames = random_frames(rng, shape, "u1")
    check(frames, "srgb", threads=1)
    expected, compiled = fi.gradient_median(frames, threads=1), len(_median_gradients.signatures)
    for threads, layout in enumerate(LAYOUTS.values(), 1):
        np.testing.assert_equal(fi.gradient_median(layout(frames), threads=threads), expected)
    assert len(_median_gradients.signatures) == compiled


@pytest.mark.parametrize(("dtype", "largest", "tolerance"), [("f4", 37, 2e-7), ("f8", 300, 5e-16)])
def test_the_logarithm_is_accurate_over_the_whole_range(rng, dtype, largest, tolerance):
    frames = np.ones((1, 2, 4000), dtype)
    frames[0, 1] = np.r_[10 ** rng.uniform(-largest, largest, 2000), rng.uniform(0.5, 2, 2000)]
    dy = fi.gradient_median(frames, floor=10.0**-largest)[1]
    np.testing.assert_allclose(dy[0], np.log(frames[0, 1].astype(np.float64)), rtol=2 * tolerance)


@pytest.mark.parametrize("count", [20, 90])
def test_a_tile_writes_only_what_it_is_asked_for(rng, count):
    frames, used = random_frames(rng, (count, 12, 90, 3), "u1"), rng.permutation(count)[:-7]
    dx, dy = np.full((2, 12, 90, 3), 99, np.float32)
    inner = np.s_[2:9, 5:76]
    tile_gradient_median(frames[:, 2:10, 5:77], Domain("srgb", 1e-3), used=used, out=(dx[inner], dy[inner]))
    for ours, whole in zip((dx, dy), fi.gradient_median(frames[used], floor=1e-3), strict=True):
        np.testing.assert_array_equal(ours[inner], whole[inner])
        ours[inner] = 99
        assert (ours == 99).all()


@pytest.mark.parametrize("dtype", ["u1", ">f8", "i8"])
@pytest.mark.parametrize("shape", [(20, 32, 32, 1), (10, 100, 600, 3), (500, 6, 400, 1), (6000, 4, 30, 3)])
def test_scratch_is_as_stated(shape, dtype):
    frames, domain = np.ones(shape, dtype), Domain("srgb", 1e-3)
    out = tile_gradient_median(frames, domain)
    tracemalloc.start()
    tile_gradient_median(frames, domain, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= scratch_bytes(shape, frames.dtype)


def test_black_counts_as_the_first_step_by_default():
    dx, _ = fi.gradient_median(np.array([[[0, 1, 2, 4, 8]]], np.uint8), transfer="linear")
    np.testing.assert_allclose(dx, np.log([[1, 2, 2, 2]]), atol=1e-6)


def test_the_default_floor_of_floats_follows_their_units_and_not_their_order(rng):
    frames = rng.random((4, 20, 30)) * (rng.random((4, 20, 30)) < 0.6)
    frames[0] = 0
    expected = fi.gradient_median(frames)
    assert np.isfinite(expected[0]).all()
    for same in (frames * 1e-12, frames * 3e9, frames[::-1]):
        np.testing.assert_allclose(fi.gradient_median(same)[0], expected[0], atol=1e-12)


def test_a_frame_whose_light_misses_the_grid_still_has_a_scale():
    frames = np.zeros((2, 64, 64))
    frames[0, 0, 0] = 1e-9
    np.testing.assert_allclose(frame_scales(frames, "linear"), [1e-9, np.nan])
    unlit = resolve_domain("multiplicative", "linear", None, frames.dtype, lambda: np.array([np.nan]))
    assert unlit.floor > 0


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((8, 8), {}, "shape"),
        ((0, 8, 8), {}, "shape"),
        ((8, 8, 3), {}, "one colour image"),
        ((2, 8, 8), {"floor": 0}, "floor=0"),
        ((2, 8, 8), {"floor": np.nan}, "floor=nan"),
        ((2, 8, 8), {"model": "linear"}, "model="),
        ((2, 8, 8), {"transfer": "log"}, "transfer="),
        ((2, 8, 8), {"threads": 0}, "threads=0"),
    ],
)
def test_bad_input_is_named(shape, options, message):
    with pytest.raises(fi.InputError, match=message):
        fi.gradient_median(np.ones(shape), **options)
