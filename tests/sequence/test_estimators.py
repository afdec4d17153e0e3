"""The refined and Retinex estimators, and the confidence."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import fastintrinsic as fi
from fastintrinsic.kernels.lit_gradients import lit_gradients, weigh_by_light
from fastintrinsic.kernels.shading import CELL, MODES
from fastintrinsic.ops import poisson
from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.sequence.estimators import METHODS
from fastintrinsic.sequence.sampling import spaced_sample
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.scores import grey, local_error, log_error
from fastintrinsic.sequence.shading_fit import unexplained
from tests.reference import refined as reference

SEEDS = st.integers(0, 2**32 - 1)


def reflectance(frames, method="refined", **options):
    return fi.decompose(frames, method=method, screen=False, **options).reflectance


@pytest.fixture(scope="module")
def scene():
    return Scene((120, 160), 40, seed=1)


@pytest.fixture(scope="module")
def webcam(scene):
    return np.stack(list(scene))


def lit_hills(truth, noise, rng):
    """Float32 frames of hills that are always lit from one side."""
    y, x = np.indices(truth.shape)
    normals = np.dstack([np.cos(x / 7) * np.sin(y / 9), np.sin(x / 7) * np.cos(y / 9), np.ones(x.shape)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    light = np.maximum(normals @ rng.uniform((-1, 0, 0.3), (1, 1, 1), (16, 3)).T, 0) + 0.05
    return (np.moveaxis(light, 2, 0) * truth * rng.normal(1, noise, (16, *x.shape))).astype(np.float32)


@pytest.fixture(scope="module")
def hills():
    """Tiled and grainy: the frames, and the reflectance."""
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.2, 0.8, (6, 8)).repeat(16, 0).repeat(16, 1) * np.exp(rng.normal(0, 0.02, (96, 128)))
    return lit_hills(truth, 0.01, rng), truth


@given(SEEDS, st.integers(1, 40), st.integers(2, 50), st.integers(1, 5))
def test_lit_gradients_match_the_reference(seed, count, pixels, step):
    rng = np.random.default_rng(seed)
    levels, weights = rng.uniform(0.01, 1, (2, count, pixels)).astype(np.float32)
    levels[1:][rng.random((count - 1, pixels)) < 0.1] = np.nan
    edges = rng.normal(0, 0.1, (2, pixels)).astype(np.float32)
    expected = edges.copy()
    for near, far in enumerate(range(step, pixels)):
        weaker = weights[:, [near, far]].min(1)
        expected[:, near] = reference.lit_gradient(levels[:, near], levels[:, far], weaker, edges[0, near])
    lit_gradients(levels, weights, step, edges)
    np.testing.assert_allclose(edges, expected, atol=1e-5)


@given(SEEDS, st.integers(1, 70), st.integers(1, 40))
def test_light_is_a_share_of_the_ninth_decile(seed, count, pixels):
    light = np.random.default_rng(seed).uniform(0.05, 1, (count, pixels)).astype(np.float32)
    sample = spaced_sample(count, 32)
    weights, guarded = np.ones_like(light), np.full((len(sample) + 1, pixels), 7, np.uint8)
    full, decile = np.empty(pixels, np.float32), np.sort(light[sample], 0)[-1 - (len(sample) + 2) // 10]
    weigh_by_light(np.log(light), sample, weights, (full, guarded[:-1]))
    expected = np.minimum(light / decile, 1)
    np.testing.assert_allclose(full, np.log(decile), atol=1e-6)
    np.testing.assert_allclose(weights**0.25, expected, atol=0.01)
    np.testing.assert_allclose(guarded[:-1] / 255, expected[sample], atol=0.012)
    assert (guarded[-1] == 7).all()


@given(SEEDS, st.integers(1, 26), st.integers(1, 26))
def test_regression_matches_the_reference(seed, height, width):
    rng = np.random.default_rng(seed)
    modes = rng.normal(size=(height, width, MODES)).astype(np.float32)
    gradients, weights = rng.random((2, 2, height, width), np.float32)
    expected = reference.unexplained(modes, gradients, weights, 0.05, CELL)
    np.testing.assert_allclose(unexplained(modes, gradients, weights, 0.05, 1), expected, atol=1e-4)


def test_a_sample_is_spread_over_the_days_and_the_hours():
    sample = spaced_sample(32 * 24, 32)
    assert (sample // 24).tolist() == list(range(32))
    assert len(set(sample % 24)) > 20


def test_shading_that_all_frames_share_is_removed_and_grain_is_kept(hills):
    frames, truth = hills
    median, refined = reflectance(frames, "median"), reflectance(frames)
    everywhere = np.ones(truth.shape, bool)
    assert local_error(refined, truth, everywhere) < local_error(median, truth, everywhere) / 8
    assert log_error(refined, truth, everywhere) < log_error(median, truth, everywhere) / 3
    found, true = (np.diff(np.log(image), axis=1) for image in (refined, truth))
    grain = np.abs(true) < 0.06
    assert found[grain] @ true[grain] / (true[grain] @ true[grain]) > 0.8


def test_a_plain_object_is_not_taken_for_unsteady_footage(rng):
    frames = lit_hills(np.full((96, 128), 0.5), 0.02, rng)
    median, refined = (np.log(reflectance(frames, method)).std() for method in ("median", "refined"))
    assert refined < median / 8


def test_a_webcam_gets_better_and_keeps_the_colour_of_the_median(scene, webcam):
    median, refined = reflectance(webcam, "median"), reflectance(webcam)
    for score, gain in ((local_error, 2), (log_error, 1.4)):
        assert (
            score(refined, scene.reflectance, scene.mask)
            < score(median, scene.reflectance, scene.mask) / gain
        )
    ratios = np.log(refined / median)
    assert (ratios - ratios.mean(2, keepdims=True)).std((0, 1)).max() < 1e-5


@pytest.mark.parametrize("scale", [1e-20, 255.0, 1e20])
def test_the_scale_of_the_input_does_not_matter(hills, scale):
    plain, scaled = (
        fi.decompose(hills[0] * np.float32(s), method="refined", screen=False) for s in (1, scale)
    )
    np.testing.assert_allclose(scaled.reflectance / scale, plain.reflectance, rtol=3e-3)
    np.testing.assert_allclose(scaled.confidence, plain.confidence, atol=1e-3)


def test_codes_and_their_linear_light_agree(webcam):
    unclipped = np.clip(webcam, 1, 240)
    expected = reflectance(to_linear(unclipped, "srgb"))
    np.testing.assert_allclose(reflectance(unclipped), expected, rtol=3e-3)
    np.testing.assert_allclose(
        reflectance((unclipped * np.uint16(257)).astype(">u2"), transfer="srgb"), expected, rtol=3e-3
    )


@pytest.mark.parametrize("method", ["refined", "retinex"])
def test_tiles_and_threads_do_not_matter(method):
    frames = np.stack(list(Scene((50, 67), 300))).repeat(4, 1).repeat(4, 2)
    whole = fi.decompose(frames, method=method, threads=1)
    tiled = fi.decompose(iter(frames), method=method, threads=3, memory="64MiB")
    np.testing.assert_array_equal(tiled.reflectance, whole.reflectance)
    np.testing.assert_array_equal(tiled.confidence, whole.confidence)


def test_clipped_samples_are_passed_over():
    paint = np.tile(np.repeat([0.6, 0.9], 8), (12, 2))
    frames = np.minimum(np.multiply.outer([0.9, 0.95, 1, 1.05, 1.5, 1.55, 1.6], paint), 1)
    result = reflectance(np.rint(frames * 65535).astype(np.uint16))
    np.testing.assert_allclose(result[:, 8] / result[:, 7], 1.5, rtol=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_pixels_outside_the_mask_do_not_matter(hills, method, rng):
    mask = np.hypot(*np.ogrid[-48:48, -64:64]) < 45
    mask[:, 60:63] = False
    spoilt = np.where(mask, hills[0], rng.random(hills[0].shape, np.float32))
    clean, other = (
        fi.decompose(f, method=method, mask=mask, floor=1e-4, screen=False) for f in (hills[0], spoilt)
    )
    np.testing.assert_allclose(other.reflectance, clean.reflectance, rtol=1e-5)
    np.testing.assert_allclose(other.confidence, clean.confidence, rtol=1e-5)
    np.testing.assert_array_equal(clean.confidence > 0, mask)


def test_missing_samples_are_passed_over(hills, rng):
    frames, truth = hills[0].copy(), hills[1]
    frames[rng.random(frames.shape) < 0.02] = np.nan
    frames[:, 40:44, 40:44] = np.nan
    result, seen = fi.decompose(frames, method="refined", screen=False), np.isfinite(frames).any(0)
    assert (
        log_error(result.reflectance, truth, seen) < log_error(reflectance(frames, "median"), truth, seen) / 2
    )
    np.testing.assert_array_equal(result.confidence > 0, seen)


@pytest.mark.parametrize(
    "shape", [(1, 9, 9), (2, 1, 7), (3, 7, 1, 1), (9, 1, 1, 3), (40, 2, 2, 3), (5, 13, 7, 5)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_frames_that_differ_only_in_exposure_come_back_unchanged(shape, dtype, rng):
    image = rng.uniform(0.1, 1, shape[1:])
    result = reflectance(np.multiply.outer(rng.uniform(0.5, 1, shape[0]), image).astype(dtype))
    assert result.dtype == dtype
    ratios = (result / image).reshape(shape[1] * shape[2], -1)
    np.testing.assert_allclose(ratios / ratios[0], 1, atol=2e-3)


def test_retinex_drops_slopes_and_keeps_steps_in_every_channel():
    steps = np.where(np.arange(40)[:, None] < 20, 0.4, [0.8, 0.42, 0.4]) * np.ones((3, 10, 1, 1))
    result = reflectance(steps * np.exp(0.02 * np.arange(10))[:, None, None], "retinex")
    np.testing.assert_allclose(result / result[0, 0], steps[0] / 0.4, rtol=1e-6)


@pytest.mark.parametrize("method", ["refined", "retinex"])
def test_the_additive_model_is_refused(hills, method):
    with pytest.raises(fi.InputError, match="median"):
        reflectance(hills[0], method, model="additive")


@pytest.mark.parametrize("method", ["median", "refined"])
def test_confidence_falls_with_the_error(scene, webcam, method):
    result, mask = fi.decompose(webcam, method=method), ndimage.binary_erosion(scene.mask, iterations=10)
    error = np.log(grey(result.reflectance) / np.maximum(grey(scene.reflectance), 1e-3))
    local = np.abs(error - ndimage.uniform_filter(error, 21))
    assert 0 <= result.confidence.min() < result.confidence.max() <= 1
    assert stats.spearmanr(result.confidence[mask], local[mask]).statistic < -0.3


def test_clipped_black_and_single_frames_earn_no_confidence(webcam):
    frames = webcam.copy()
    frames[:, :20, :20], frames[:, -20:, :20] = 255, 0
    confidence = fi.decompose(frames).confidence
    assert confidence[:20, :20].max() == confidence[-20:, :20].max() == 0 < np.median(confidence) - 0.5
    assert not fi.decompose(frames[:1]).confidence.any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("channels", [1, 3])
def test_the_declared_memory_is_enough(method, channels, rng):
    estimator, plane = METHODS[method], 4 * 600 * 800
    tile = rng.integers(0, 256, (33, 600, 800, channels), np.uint8)
    estimator.integrate(estimator.reduce(tile[:, :40], Domain("srgb", 1e-3)), None, 1)
    tracemalloc.start()
    try:
        fields = estimator.reduce(tile, Domain("srgb", 1e-3))
        held, reducing = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        estimator.integrate(fields, None, 1)
        integrating = tracemalloc.get_traced_memory()[1] - held
    finally:
        tracemalloc.stop()
    solver = poisson.scratch_bytes(600, 800, np.dtype(np.float32), irregular=estimator.weighted)
    assert sum(field.nbytes for field in fields) <= plane * estimator.planes(channels)
    assert reducing - held <= estimator.scratch_bytes(tile.shape, tile.dtype)
    assert integrating <= plane * estimator.integrate_planes(channels) + solver


def test_refined_has_about_a_quarter_of_the_error_on_the_mit_objects(data):
    from bench.workloads.quality import estimate, mit_object

    objects = [mit_object(folder, colour=False) for folder in (data / "mit").iterdir()]
    weiss, refined = (
        np.mean([o.errors(estimate(o, name))[0] for o in objects]) for name in ("Weiss", "refined")
    )
    assert weiss == pytest.approx(0.0247, abs=2e-4)
    assert refined < weiss / 3.8
