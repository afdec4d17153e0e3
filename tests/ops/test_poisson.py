import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import fastintrinsic as fi
from fastintrinsic.ops import poisson, poisson_weighted
from tests.awkward import layouts
from tests.reference import poisson as reference

TOLERANCES = {np.float32: 1e-4, np.float64: 1e-7}
dtypes = st.sampled_from(list(TOLERANCES))


def differences(image):
    return np.diff(image, axis=1), np.diff(image, axis=0)


def noisy_field(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    image = reference.smooth_noise(shape, 5) if min(shape[:2]) > 8 else rng.random(shape)
    return [(each + 0.1 * rng.standard_normal(each.shape)).astype(dtype) for each in differences(image)]


@given(st.integers(1, 55), st.integers(2, 40), st.integers(1, 4), st.booleans(), dtypes, layouts)
def test_rectangle_matches_the_sparse_solve(height, width, channels, turned, dtype, layout):
    shape = (width, height) if turned else (height, width)
    dx, dy = noisy_field((*shape, channels), dtype)
    image = fi.integrate_gradients(layout(dx), layout(dy))
    assert image.dtype == dtype
    for c in range(channels):
        expected = reference.integrate(dx[..., c], dy[..., c], *reference.link_weights(np.ones(shape)))
        assert_allclose(image[..., c], expected, atol=TOLERANCES[dtype] / 4)


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 5000), (5000, 1), (3, 20011), (20011, 3), (700, 1009), (290, 400, 3)]
)
def test_a_consistent_field_gives_its_image_back_on_any_threads(shape, rng):
    image = rng.integers(0, 256, shape).astype(np.float32)
    found = fi.integrate_gradients(*differences(image), threads=1)
    assert_allclose(found, image - image.mean((0, 1), np.float64), atol=0.05)
    assert_array_equal(found, fi.integrate_gradients(*differences(image), threads=3))


@pytest.mark.parametrize(("dtype", "expected"), [("f2", "f4"), ("i2", "f4"), ("i8", "f4"), (">f8", "f8")])
@pytest.mark.parametrize("mask", [None, np.arange(20).reshape(4, 5) != 7])
def test_dtypes(dtype, expected, mask):
    found = fi.integrate_gradients(np.ones((4, 4), dtype), np.zeros((3, 5), dtype), mask)
    assert found.dtype == expected
    assert_allclose(found[0], np.arange(5) - 2, atol=1e-4)


@given(st.integers(1, 24), st.integers(2, 40), st.floats(0, 1), st.booleans(), dtypes, layouts)
def test_masks_weights_and_gaps_together(height, width, share, weighted, dtype, layout):
    rng = np.random.default_rng(height * width)
    dx, dy = noisy_field((height, width), dtype)
    mask = rng.random((height, width)) > share / 2
    weights = tuple(rng.integers(0, 9, each.shape) if weighted else np.ones(each.shape) for each in (dx, dy))
    dx[rng.random(dx.shape) < 0.05], dy[rng.random(dy.shape) < 0.05] = np.nan, np.inf
    found = fi.integrate_gradients(layout(dx), layout(dy), layout(mask), weights if weighted else None)
    links = [each * inside for each, inside in zip(weights, reference.link_weights(mask), strict=True)]
    assert_allclose(found, reference.integrate(dx, dy, *links), atol=TOLERANCES[dtype])
    assert not found[~mask].any()


KINDS = "ring blobs pinholes speckle dust snake spiral comb rooms uniform smooth decades walls"


@pytest.mark.parametrize("kind", KINDS.split())
def test_hard_masks_and_weights_converge_quickly(kind, monkeypatch):
    monkeypatch.setattr(poisson_weighted, "_MAX_ITERATIONS", 20)
    shape = 211, 263
    pixels = reference.pixel_weights(kind, shape)
    dx, dy = noisy_field(shape, np.float32)
    expected = reference.integrate(dx, dy, *reference.link_weights(pixels))
    found = fi.integrate_gradients(dx, dy, **{"mask" if pixels.dtype == bool else "weights": pixels})
    assert np.abs(found - expected).max() < 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("weakest", [1e-5, 1e-11, 1e-30])
def test_the_weakest_links_decide_the_level_of_islands(weakest):
    image = reference.smooth_noise((240, 250), 10)
    weights = np.where(np.abs(reference.smooth_noise(image.shape, 8, seed=1)) < 0.2, weakest, 1)
    found = fi.integrate_gradients(*differences(image.astype(np.float32)), weights=weights)
    assert_allclose(found, image - image.mean(), atol=1e-4)


@pytest.mark.parametrize("scale", [1e-30, 1e30, 0])
def test_units_do_not_matter(scale):
    dx, dy = noisy_field((20, 30), np.float32)
    weights = reference.pixel_weights("uniform", (20, 30))
    found = fi.integrate_gradients(dx * scale, dy * scale, weights=weights * (scale or 1))
    assert_allclose(found, fi.integrate_gradients(dx, dy, weights=weights) * scale, atol=1e-4 * scale)


def test_a_pure_curl_integrates_to_zero(rng):
    stream = np.pad(rng.random((19, 29)), 1)
    dx, dy = np.diff(stream, axis=0)[:, 1:-1], -np.diff(stream, axis=1)[1:-1]
    assert_allclose(fi.integrate_gradients(dx, dy, weights=np.ones((20, 30))), 0, atol=1e-10)


def test_channels_have_their_own_gaps_and_weights(rng):
    dx, dy = noisy_field((20, 30, 3), np.float32)
    dx[:, 10, 1] = np.nan
    for weights in None, rng.random((20, 30)), rng.random((20, 30, 3)):
        found = fi.integrate_gradients(dx, dy, weights=weights)
        for c in range(3):
            own = weights if np.ndim(weights) < 3 else weights[..., c]
            assert_allclose(
                found[..., c], fi.integrate_gradients(dx[..., c], dy[..., c], weights=own), atol=1e-4
            )


def test_multigrid_is_the_same_on_any_threads():
    dx, dy = noisy_field((701, 900), np.float32)
    mask = reference.pixel_weights("ring", (701, 900))
    assert_array_equal(*(fi.integrate_gradients(dx, dy, mask, threads=threads) for threads in (1, 3)))


@pytest.mark.parametrize("kind", [None, "ring", "pinholes", "speckle", "decades"])
def test_the_stated_memory_holds(kind):
    dx, dy = noisy_field((300, 400), np.float32)
    weights = kind and reference.pixel_weights(kind, (300, 400)).astype(np.float32)
    fi.integrate_gradients(dx, dy, weights=weights, threads=1)
    tracemalloc.start()
    image = fi.integrate_gradients(dx, dy, weights=weights, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    solving = np.dtype(np.float64) if kind == "decades" else dx.dtype
    assert peak - image.nbytes <= poisson.scratch_bytes(300, 400, solving, irregular=bool(kind))


def test_part_labels_match_scipy():
    mask = reference.pixel_weights("speckle", (60, 70))
    labels, count = poisson.part_labels(*differences(np.zeros(mask.shape)), mask)
    assert count == ndimage.label(mask)[1]
    assert_array_equal(labels, ndimage.label(mask)[0])


def test_an_unconverged_solve_is_an_error(monkeypatch):
    monkeypatch.setattr(poisson_weighted, "_BLOCK_ITERATIONS", 1)
    monkeypatch.setattr(poisson_weighted, "_MAX_ITERATIONS", 1)
    with pytest.raises(fi.InputError, match="did not converge"):
        fi.integrate_gradients(*noisy_field((40, 50), np.float32), reference.pixel_weights("ring", (40, 50)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"dy": np.zeros((4, 4))}, "H-1, W"),
        ({"dx": np.zeros(4)}, "H-1, W"),
        ({"mask": np.ones((5, 4))}, "mask has shape"),
        ({"weights": np.ones((4, 4))}, "weights has shape"),
        ({"weights": -np.ones((4, 5))}, "negative"),
        ({"weights": (np.ones((4, 4)), np.full((3, 5), np.nan))}, r"weights\[1\] holds"),
        ({"threads": 0}, "threads"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(fi.InputError, match=message):
        fi.integrate_gradients(**{"dx": np.zeros((4, 4)), "dy": np.zeros((3, 5))} | arguments)
