import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import sph_harm_y

import fastintrinsic as fi
from fastintrinsic.kernels.harmonics import analyze, synthesize
from fastintrinsic.sphere import harmonic_transforms
from tests.awkward import LAYOUTS
from tests.reference.harmonics import (
    angles,
    directions,
    distance,
    ducc_analysis,
    ducc_synthesis,
    evaluate,
    random_coefficients,
)

TOLERANCE = {np.float32: 1e-5, np.float64: 1e-11}
COMPLEX = {np.float32: np.complex64, np.float64: np.complex128}
both_dtypes = pytest.mark.parametrize("dtype", TOLERANCE)
dtypes = st.sampled_from(list(TOLERANCE))
channel_axes = st.sampled_from([(), (1,), (3,), (5,)])


@given(st.integers(1, 40), st.integers(1, 70), st.integers(0, 20), channel_axes, dtypes)
def test_synthesis_samples_scipys_harmonics_on_any_grid(height, width, lmax, channels, dtype):
    table = random_coefficients(np.random.default_rng(lmax), lmax, *channels, dtype=COMPLEX[dtype])
    pixels = fi.sh_synthesize(table, height, width)
    assert pixels.dtype == dtype and pixels.shape == (height, width, *channels)
    truth = evaluate(table, *angles(height, width))
    np.testing.assert_allclose(pixels, truth, rtol=0, atol=TOLERANCE[dtype] * (lmax + 1))


@given(st.integers(0, 20), st.integers(1, 30), st.integers(1, 30), channel_axes, dtypes)
def test_analysis_recovers_scipys_harmonics(lmax, extra_rows, extra_columns, channels, dtype):
    table = random_coefficients(np.random.default_rng(lmax), lmax, *channels)
    pixels = evaluate(table, *angles(lmax + extra_rows, 2 * lmax + extra_columns)).astype(dtype)
    found = fi.sh_analyze(pixels, lmax)
    assert found.dtype == COMPLEX[dtype] and found.shape == table.shape
    assert distance(found, table) < TOLERANCE[dtype] / 4
    assert not found[np.triu_indices(lmax + 1, 1)].any() and not found[:, 0].imag.any()


def test_pixels_are_centred_not_on_a_driscoll_healy_grid():
    assert abs(fi.sh_analyze(directions(16, 32)[..., 2], 7)[0, 0]) < 1e-15


def test_signs_and_scale_of_one_x_y_and_z():
    found = fi.sh_analyze(np.dstack([np.ones((8, 16)), directions(8, 16)]), 1)
    expected = np.zeros((2, 2, 4), complex)
    expected[0, 0, 0], expected[1, 0, 3] = np.sqrt(4 * np.pi), np.sqrt(4 * np.pi / 3)
    expected[1, 1, 1:3] = np.sqrt(2 * np.pi / 3) * np.array([-1, 1j])
    np.testing.assert_allclose(found, expected, atol=1e-14)


@both_dtypes
@pytest.mark.parametrize("height", [*range(1, 20), 97, 128, 375])
def test_round_trip_at_the_highest_degree_and_no_higher(rng, height, dtype):
    table = random_coefficients(rng, height - 1, dtype=COMPLEX[dtype])
    for width in (2 * height - 1, 2 * height):
        pixels = fi.sh_synthesize(table, height, width)
        assert distance(fi.sh_analyze(pixels, height - 1), table) < TOLERANCE[dtype] / 2
        with pytest.raises(fi.InputError, match=f"give at most {height - 1}"):
            fi.sh_analyze(pixels, height)


@pytest.mark.parametrize(
    ("height", "width", "lmax"),
    [
        (2048, 2048, 1023),
        (750, 1500, 374),
        (509, 1018, 200),
        (308, 1001, 100),
        (777, 1554, 16),
        (1030, 70, 2),
    ],
)
def test_agreement_with_ducc0(rng, height, width, lmax):
    pixels, table = rng.standard_normal((height, width), np.float32), random_coefficients(rng, lmax)
    analysed, synthesised = ducc_analysis(pixels, lmax), ducc_synthesis(table, height, width)
    for dtype, tolerance in TOLERANCE.items():
        assert distance(fi.sh_analyze(pixels.astype(dtype), lmax), analysed) < tolerance
        assert (
            distance(fi.sh_synthesize(table.astype(COMPLEX[dtype]), height, width), synthesised) < tolerance
        )


@pytest.mark.parametrize("row", [0, 5, 511, 700, 1023])
def test_float32_holds_for_a_one_pixel_sun_at_any_latitude(row):
    pixels = np.zeros((2048, 2048), np.float32)
    pixels[row, 77] = 3e5
    assert distance(fi.sh_analyze(pixels, 1023), fi.sh_analyze(pixels.astype(float), 1023)) < 1e-5


def test_stable_to_degree_4095(rng):
    table = np.zeros((4096, 4096), np.complex64)
    table[-1] = np.exp(2j * np.pi * rng.random(4096))
    table[-1, 0] = 1
    truth = ducc_synthesis(table, 63, 8)
    assert distance(fi.sh_synthesize(table, 63, 8), truth) < 2e-5
    assert distance(fi.sh_synthesize(table.astype(complex), 63, 8), truth) < 1e-11


@pytest.mark.parametrize("lmax", [4, 60])
def test_results_depend_on_neither_threads_nor_layout_nor_other_channels(rng, lmax):
    pixels = rng.random((600, 1200, 3), np.float32)
    table = fi.sh_analyze(pixels, lmax, threads=1)
    np.testing.assert_array_equal(fi.sh_analyze(pixels, lmax, threads=3), table)
    np.testing.assert_allclose(fi.sh_analyze(pixels[..., 1], lmax), table[..., 1], atol=1e-6)
    assert not np.allclose(table[..., 0], table[..., 1])
    synthesised = fi.sh_synthesize(table, 600, threads=1)
    compiled = len(analyze.signatures), len(synthesize.signatures)
    for layout in LAYOUTS.values():
        np.testing.assert_array_equal(fi.sh_analyze(layout(pixels), lmax), table)
        np.testing.assert_array_equal(fi.sh_synthesize(layout(table), 600, threads=3), synthesised)
    assert (len(analyze.signatures), len(synthesize.signatures)) == compiled <= (2, 2)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16])
def test_other_dtypes_compute_in_float32_at_face_value(rng, dtype):
    pixels = (rng.random((12, 24)) * 3).astype(dtype)
    np.testing.assert_array_equal(fi.sh_analyze(pixels, 5), fi.sh_analyze(pixels.astype(np.float32), 5))


def test_threads_share_a_plan(rng):
    maps = rng.random((8, 128, 256))
    expected = [fi.sh_analyze(pixels, 100) for pixels in maps]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(lambda pixels: fi.sh_analyze(pixels, 100), maps)), expected
        )


@given(st.integers(1, 80), st.integers(1, 140), st.integers(0, 40), st.integers(1, 3), dtypes)
def test_kernels_stay_inside_their_buffers_and_read_no_stale_scratch(height, width, lmax, channels, dtype):
    transform = harmonic_transforms.synthesis_for((height, width, channels), lmax, np.dtype(dtype))
    table = random_coefficients(np.random.default_rng(0), lmax, channels, dtype=COMPLEX[dtype])
    sizes = (
        height * transform.row,
        *np.array([transform.spectra_bytes, transform.scratch_bytes]) // dtype().itemsize,
    )
    guarded = [np.full(size + 128, np.nan, dtype) for size in sizes]
    pixels, spectra, scratch = (buffer[63:-65] for buffer in guarded)
    everything, source = (0, height, 0, transform.blocks), table.ravel()
    source.setflags(write=False)
    assert synthesize(transform.plan, source, pixels, spectra, scratch, everything)
    if lmax < min(height, width / 2):
        pixels.setflags(write=False)
        spectra[:] = scratch[:] = np.nan
        assert analyze(transform.plan, pixels, np.zeros_like(source), spectra, scratch, everything)
    assert all(np.isnan(buffer[:63]).all() and np.isnan(buffer[-65:]).all() for buffer in guarded)


def test_cached_plans_are_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(harmonic_transforms._transforms, "limit", 300_000)
    for height in [*range(40, 60), 300]:
        fi.sh_analyze(np.ones((height, 2 * height)), height - 1)
    cached = harmonic_transforms._transforms.entries.values()
    assert len(cached) > 1 and sum(transform.nbytes for transform in cached) <= 300_000


@pytest.mark.parametrize("lmax", [8, 255])
def test_other_layouts_are_not_copied_whole(lmax):
    pixels = np.broadcast_to(np.float16(1), (2048, 4096, 3))
    fi.sh_analyze(pixels, lmax, threads=1)
    tracemalloc.start()
    fi.sh_analyze(pixels, lmax, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < pixels.size * 4 / 3


@pytest.mark.parametrize("projection", ["equal_area", "angular", "mirror_ball", "cube"])
def test_every_projection_gives_the_same_coefficients(rng, projection):
    table = random_coefficients(rng, 3, 3)
    converted = fi.EnvironmentMap(fi.sh_synthesize(table, 128), "latlong").to(projection)
    assert distance(fi.sh_analyze(converted, 3), table) < 0.01


@pytest.mark.parametrize("shape", [(16, 32), (256, 512, 3)])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_non_finite_pixels_are_refused_in_arrays_and_reported_in_maps(rng, shape, bad):
    pixels = rng.random(shape, np.float32)
    pixels[-1, 3] = 0
    expected = fi.sh_analyze(pixels, 4)
    pixels[-1, 3] = bad
    with pytest.raises(fi.InputError, match="NaN or infinite"):
        fi.sh_analyze(pixels, 4)
    with pytest.warns(RuntimeWarning, match="1 of them"):
        np.testing.assert_array_equal(fi.sh_analyze(fi.EnvironmentMap(pixels, "latlong"), 4), expected)
    with pytest.warns(RuntimeWarning, match="1 of them"):
        assert np.isfinite(fi.sh_analyze(fi.EnvironmentMap(pixels, "equal_area"), 4)).all()


@pytest.mark.filterwarnings("error")
def test_masked_pixels_count_as_zero_whatever_they_hold():
    pixels, sky = np.ones((32, 64)), directions(32, 64)[..., 2] > 0
    pixels[~sky] = np.nan
    found = fi.sh_analyze(fi.EnvironmentMap(pixels, "latlong", sky), 2)
    assert found[0, 0].real == pytest.approx(np.sqrt(np.pi))


def test_values_near_the_top_of_float32():
    pixels = np.ones((16, 32), np.float32)
    pixels[3, 4] = np.finfo(np.float32).max
    table = fi.sh_analyze(pixels, 7)
    assert table.dtype == np.complex64 and distance(table, ducc_analysis(pixels, 7)) < 1e-6
    assert distance(fi.sh_synthesize(table, 16), ducc_synthesis(table, 16, 32)) < 1e-6
    with pytest.raises(fi.InputError, match="overflows float32"):
        fi.sh_analyze(np.full_like(pixels, pixels.max()), 7)


def test_entries_without_meaning_are_not_read(rng):
    table = random_coefficients(rng, 20)
    littered = np.where(np.tri(21), table, np.nan)
    littered[:, 0] += 5j
    np.testing.assert_array_equal(fi.sh_synthesize(littered, 30), fi.sh_synthesize(table, 30))
    np.testing.assert_array_equal(fi.sh_power(littered), fi.sh_power(table))


def test_power_is_the_mean_over_orders():
    degrees, orders = np.ogrid[:9, :9]
    point = sph_harm_y(degrees, orders, 1.0, 2.0).conj()
    np.testing.assert_allclose(
        fi.sh_power(np.dstack([point, 2 * point])), [[1, 4]] * 9 / np.float64(4 * np.pi)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fi.sh_analyze(np.ones((8, 16)), -1), "lmax=-1"),
        (lambda: fi.sh_analyze(np.ones((8, 16)), 2.0), "lmax=2.0"),
        (lambda: fi.sh_analyze(np.ones((8, 8)), 4), "at most 3"),
        (lambda: fi.sh_analyze(np.ones(8), 1), "shape"),
        (lambda: fi.sh_analyze(np.ones((8, 16, 0)), 1), "shape"),
        (lambda: fi.sh_analyze(np.ones((8, 16), complex), 1), "real numbers"),
        (lambda: fi.sh_analyze(np.ma.masked_array(np.ones((8, 16))), 1), "masked array"),
        (lambda: fi.sh_analyze(np.ones((8, 16)), 1, threads=0), "threads=0"),
        (lambda: fi.sh_synthesize(np.ones((9, 3)), 8), "sh_from_real"),
        (lambda: fi.sh_synthesize([[1], [1, 2]], 8), "rectangular"),
        (lambda: fi.sh_synthesize(np.ones((2, 2)), 0), "height=0"),
        (lambda: fi.sh_synthesize(np.ones((2, 2)), 100_000), "pixels"),
        (lambda: fi.sh_synthesize(np.broadcast_to(1.0, (9000, 9000)), 8), "limit"),
        (lambda: fi.sh_synthesize([[1, 0], [0, np.nan]], 8), "NaN"),
        (lambda: fi.sh_power([[np.inf]]), "infinite"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(fi.InputError, match=message):
        call()
