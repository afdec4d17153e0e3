import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastintrinsic as fi
from tests.awkward import LAYOUTS, layouts

DTYPES = ["f4", "f8", "f2", "u1", "i1", "u2", "i2", "i4", "u4", "i8"]
seeds = st.integers(0, 2**32)
ranges = st.sampled_from(
    [None, (0, 100), (0.1, 73.3), (-5.5, 20), (np.float64(1 / 3), np.float64(90)), (7, 7)]
)


def assert_same(ours, theirs, rtol=0):
    for mine, numpys in zip(ours, theirs, strict=True):
        assert mine.dtype == numpys.dtype
        np.testing.assert_allclose(mine, numpys, rtol=rtol, atol=rtol)


def near_edges(rng, edges, dtype, size):
    """Samples on the edges, one rounding either side of them, and between."""
    samples = np.where(rng.random(size) < 0.5, rng.choice(edges, size), rng.uniform(0, 110, size))
    if np.dtype(dtype).kind != "f":
        return (samples.astype(int) - rng.integers(0, 2, size)).astype(dtype)
    samples = samples.astype(dtype)
    return np.nextafter(samples, samples + rng.integers(-1, 2, size).astype(dtype))


@settings(max_examples=300)
@given(seeds, st.sampled_from(DTYPES), st.integers(1, 700), ranges, st.integers(1, 900), layouts)
def test_even_bins_are_numpys(seed, dtype, bins, range_, size, layout):
    rng = np.random.default_rng(seed)
    samples = layout(near_edges(rng, np.linspace(*(range_ or (0, 100)), bins + 1), dtype, size))
    try:
        expected = np.histogram(samples, bins, range_)
    except ValueError:
        with pytest.raises(fi.InputError):
            fi.histogram(samples, bins, range_)
    else:
        assert_same(fi.histogram(samples, bins, range_), expected)


@settings(max_examples=100)
@given(seeds, st.sampled_from(DTYPES), st.sampled_from(["f8", "f4", "i8"]), st.integers(2, 60), st.booleans())
def test_given_edges_are_numpys(seed, dtype, edge_dtype, count, even):
    rng = np.random.default_rng(seed)
    edges = (np.linspace(1, 97, count) if even else np.sort(rng.uniform(0, 100, count))).astype(edge_dtype)
    x, y = near_edges(rng, edges, dtype, (2, 500))
    assert_same(fi.histogram(x, edges), np.histogram(x, edges))
    assert_same(fi.histogram2d(x, y, [edges, 7]), np.histogram2d(x, y, [edges, 7]))


@settings(max_examples=150)
@given(seeds, st.sampled_from(DTYPES), st.sampled_from(DTYPES), st.integers(1, 90), ranges, ranges, layouts)
def test_joint_counts_are_numpys(seed, x_dtype, y_dtype, bins, x_range, y_range, layout):
    rng = np.random.default_rng(seed)
    x = layout(near_edges(rng, np.linspace(*(x_range or (0, 100)), bins + 1), x_dtype, 333))
    y = near_edges(rng, np.linspace(*(y_range or (0, 100)), 12), y_dtype, 333)
    arguments = x, y, (bins, 11), (x_range, y_range)
    assert_same(fi.histogram2d(*arguments), np.histogram2d(*arguments))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", ">i2", "f4"])
@pytest.mark.parametrize("size", [40_001, 1_100_001])
def test_large_arrays_in_any_layout(rng, dtype, size):
    x, y = rng.integers(-40_000, 40_000, (2, size)).astype(dtype)
    for layout, bins, range_ in [
        ("contiguous", 256, (0, 256)),
        ("strided", 10, None),
        ("unaligned", 700, (-50, 99)),
    ]:
        assert_same(fi.histogram(LAYOUTS[layout](x), bins, range_, threads=2), np.histogram(x, bins, range_))
    x, y = x[:270_001], y[:270_001]
    for arguments in [(256, [(0, 256), (0, 256)]), ((9, 300),), (3, [(1e6, 2e6), None])]:
        assert_same(fi.histogram2d(x, y, *arguments), np.histogram2d(x, y, *arguments))


def test_integers_on_edges_and_the_top_edge():
    assert fi.histogram(np.arange(100), 100)[0].tolist() == [1] * 100
    assert fi.histogram([0.0, 1.0, 1.0000001], 2, (0, 1))[0].tolist() == [1, 1]


@pytest.mark.parametrize("bins", [5, [-np.inf, 0, np.inf], [0, 1, 1], [-1, 0, 0, 0.5]])
def test_values_that_are_not_finite(bins):
    samples = np.array([np.nan, np.inf, -np.inf, 0, -0.0, 1, 0.3, 1e308, -1e308] * 5)
    assert_same(fi.histogram(samples, bins, (-1, 1)), np.histogram(samples, bins, (-1, 1)))
    arguments = samples, np.roll(samples, 1), [bins, bins], [(-1, 1)] * 2
    assert_same(fi.histogram2d(*arguments), np.histogram2d(*arguments))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "c16", "?"])
@pytest.mark.parametrize("density", [False, True])
def test_weights_and_density(rng, dtype, density):
    x, y = rng.normal(size=(2, 40_000))
    weights = rng.uniform(0, 3, x.shape).astype(dtype)
    assert_same(fi.histogram(x, 9, None, density, weights), np.histogram(x, 9, None, density, weights), 1e-6)
    if dtype != "c16":
        arguments = x, y, [[-1, 0, 3], 4], None, density, weights
        assert_same(fi.histogram2d(*arguments), np.histogram2d(*arguments), 1e-12)


def test_weighted_sums_do_not_depend_on_threads(rng):
    samples, weights = rng.random((2, 1_600_000))
    sums = [fi.histogram(samples, 3, weights=weights, threads=threads)[0] for threads in (1, 3)]
    np.testing.assert_array_equal(*sums)


@pytest.mark.parametrize(
    "arguments",
    [
        ([],),
        (3.5,),
        (np.arange(50) ** 2, "auto"),
        (np.arange(50.0), "fd", (3, 30)),
        (np.arange(9), range(0, 9, 2)),
        (np.array([2**62, 2**62 + 1]), [0, 2**62 + 1, 2**62 + 2]),
        (np.arange(5, dtype=np.longdouble), 3),
        (np.linspace(1000, 1000.01, 500, dtype="f4"), 100, (1000, 1000.01)),
        (np.arange(12).reshape(3, 4).T, np.uint8(25), np.array([0, 5])),
    ],
)
def test_unusual_arguments(arguments):
    assert_same(fi.histogram(*arguments), np.histogram(*arguments))


@pytest.mark.parametrize(
    "arguments",
    [([1, np.nan],), ([1, 2], 0), ([1, 2], [2, 1]), ([1], 3, (2, 1)), ([1, 2], 3, None, None, [1.0])],
)
def test_bad_arguments(arguments):
    with pytest.raises(fi.InputError):
        fi.histogram(*arguments)


def test_edges_belong_to_the_caller():
    fi.histogram([1.0], 2, (0, 2))[1][:] = 7
    assert fi.histogram([1.0], 2, (0, 2))[1].tolist() == [0, 1, 2]


def test_no_whole_copy(rng):
    samples = rng.random((1500, 1500)).astype(">f4")[:, ::-1]
    fi.histogram(samples[:200])
    tracemalloc.start()
    fi.histogram(samples, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes / 10
