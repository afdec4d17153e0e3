import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import fastintrinsic as fi
from fastintrinsic.kernels.filters import correlate
from fastintrinsic.ops.boundaries import extension, lines_shape
from fastintrinsic.ops.derivatives import DERIVATIVES, derivative_filters, filter_bank
from tests.awkward import LAYOUTS, layouts

BOUNDARIES = ["reflect", "mirror", "wrap", "nearest", "constant", "valid"]


def by_scipy(image, taps, boundaries):
    image = image.astype(float)
    for axis, (row, boundary) in enumerate(zip(taps, boundaries, strict=True)):
        image = ndimage.correlate1d(image, row, axis, mode=boundary.replace("valid", "constant"))
        if boundary == "valid":
            image = image.take(range(len(row) // 2, image.shape[axis] - (len(row) - 1) // 2), axis)
    return image


@settings(max_examples=300)
@given(
    st.tuples(st.integers(1, 9), st.integers(1, 9) | st.integers(10, 140)),
    st.sampled_from([(), (1,), (3,), (40,)]),
    st.tuples(st.integers(1, 12), st.integers(1, 12)),
    st.tuples(*[st.sampled_from(BOUNDARIES)] * 2),
    st.sampled_from(["f4", "f8", "f2", "u1", "i8", "?"]),
    layouts,
)
def test_equals_scipy(size, channels, lengths, boundaries, dtype, layout):
    rng = np.random.default_rng(size)
    image = layout(rng.uniform(0, 9, size + channels).astype(dtype))
    taps = [rng.normal(size=length) for length in lengths]
    if any(name == "valid" and length > n for name, length, n in zip(boundaries, lengths, size, strict=True)):
        with pytest.raises(fi.InputError, match="valid"):
            fi.separable_filter(image, *taps, boundaries)
        return
    filtered = fi.separable_filter(image, *taps, boundaries)
    assert filtered.dtype == ("f8" if dtype == "f8" else "f4")
    np.testing.assert_allclose(
        filtered, by_scipy(image, taps, boundaries), atol=1e-11 if dtype == "f8" else 2e-4
    )


@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_strips_and_threads_change_nothing(rng, boundary):
    image, taps = rng.random((900, 401, 3), np.float32), rng.normal(size=(2, 6))
    expected = fi.separable_filter(image, *taps, boundary, threads=1)
    np.testing.assert_allclose(expected[..., 1], by_scipy(image[..., 1], taps, [boundary] * 2), atol=1e-4)
    np.testing.assert_array_equal(
        fi.separable_filter(LAYOUTS["byte-swapped"](image), *taps, boundary, threads=3), expected
    )


def test_nan_spreads_no_further_than_the_taps():
    image = np.zeros((9, 70))
    image[4, 64] = np.nan
    assert np.isnan(fi.separable_filter(image, [1, 2, 1], [1, 1])).sum() == 6


def test_no_whole_copy():
    image = np.zeros((2000, 1000), np.uint8)
    fi.separable_filter(image[:9], [1], [1])
    tracemalloc.start()
    filtered = fi.separable_filter(image, [1, 2, 1], [1, 2, 1], "wrap", threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * filtered.nbytes


@pytest.mark.parametrize("width", [1, 63, 64, 65])
def test_kernel_stays_inside_its_buffers(width):
    image, taps = np.ones((2, width, 1), np.float32), np.ones(3, np.float32)
    image.setflags(write=False)
    line, out = (
        np.full(np.prod(lines_shape(width + 2)) + 200, -1, np.float32),
        np.full(2 * width + 200, -1, np.float32),
    )
    maps = extension(2, 1, 1, "wrap"), extension(width, 1, 1, "wrap")
    correlate(image, *maps, taps, taps, line[100:-100].reshape(3, -1), out[100:-100].reshape(image.shape))
    assert (out[100:-100] == 9).all()
    assert all((guarded[:100] == -1).all() and (guarded[-100:] == -1).all() for guarded in (line, out))


@pytest.mark.parametrize("name", DERIVATIVES)
def test_named_derivatives_measure_a_ramp(name):
    y, x = np.mgrid[:12, :15].astype(float)
    for taps, slope in zip(derivative_filters(name), (2, -3), strict=True):
        np.testing.assert_allclose(fi.separable_filter(2 * x - 3 * y, *taps, "valid"), slope)


def test_sobel_is_scipys_over_eight(rng):
    image = rng.random((9, 9))
    np.testing.assert_allclose(
        8 * fi.separable_filter(image, *derivative_filters("sobel")[0]), ndimage.sobel(image, 1)
    )


def test_a_bank_mixes_names_and_taps():
    assert filter_bank(["forward", ([1], [1, -2, 1])]) == (
        ((1,), (-1, 1)),
        ((-1, 1), (1,)),
        ((1,), (1, -2, 1)),
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda: fi.separable_filter(np.ones(5), [1], [1]),
        lambda: fi.separable_filter(np.ones((0, 5)), [1], [1]),
        lambda: fi.separable_filter(np.ones((5, 5)), [], [1]),
        lambda: fi.separable_filter(np.ones((5, 5)), [1], [[1, 2], [3, 4]]),
        lambda: fi.separable_filter(np.ones((5, 5)), [1], [1], "periodic"),
        lambda: fi.separable_filter(np.ones((5, 5)), [1], [1], ["wrap", ["wrap"]]),
        lambda: fi.separable_filter(np.ones((5, 5), complex), [1], [1]),
        lambda: filter_bank("prewitt"),
        lambda: filter_bank([]),
        lambda: filter_bank([([1], [np.nan])]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(fi.InputError):
        call()
