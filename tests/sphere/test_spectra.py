import numpy as np
import pytest

import fastintrinsic as fi
from tests.reference.harmonics import angles, directions, random_coefficients

UP = directions(128, 256)[..., 2]


def texture(rng, slope, *channels):
    """A map whose expected power at degree l is l**slope."""
    amplitudes = np.sqrt(np.maximum(np.arange(101.0), 1) ** slope / 2)
    return fi.sh_synthesize((random_coefficients(rng, 100, *channels).T * amplitudes).T, 128)


def test_the_slope_is_a_least_squares_fit_for_each_channel(rng):
    power = rng.random((100, 3)) + 0.1
    expected = np.polyfit(np.log(np.arange(2, 65)), np.log(power[2:65]), 1)[0]
    np.testing.assert_allclose(fi.sh_slope(power), expected)
    assert fi.sh_slope(np.full(9, 3), (1, 500)) == pytest.approx(0)


def test_a_whole_sphere_gets_no_window(rng):
    pixels = texture(rng, -2)
    expected = fi.sh_power(fi.sh_analyze(pixels, 60))
    np.testing.assert_array_equal(fi.sh_spectrum(pixels, 60), expected)
    np.testing.assert_array_equal(fi.sh_spectrum(fi.EnvironmentMap(pixels), 60), expected)
    np.testing.assert_allclose(fi.sh_window(np.ones((16, 32))), 1, atol=1e-6)


@pytest.mark.parametrize("valid", [UP > -0.7, directions(128, 256)[..., 0] < 0.2], ids=["no cap", "seam"])
def test_the_window_is_smooth_zero_outside_and_of_unit_mean_square(valid):
    window = fi.sh_window(valid)
    area = np.broadcast_to(np.sin(angles(128, 256)[0]), valid.shape)
    assert not window[~valid].any()
    assert np.average(window**2, weights=area) == pytest.approx(1, abs=1e-3)
    assert max(np.abs(window - np.roll(window, 1, 1)).max(), np.abs(np.diff(window, axis=0)).max()) < 0.3
    np.testing.assert_array_equal(fi.sh_window(fi.EnvironmentMap(UP, "latlong", valid)), window)


def test_a_dead_pixel_does_not_use_up_the_sphere():
    valid = np.ones((128, 256), bool)
    valid[60, 70] = False
    np.testing.assert_allclose(fi.sh_window(valid), valid, atol=2e-3)


@pytest.mark.parametrize("slope", [0, -2, -3])
def test_a_missing_cap_changes_neither_level_nor_slope(rng, slope):
    pixels = texture(rng, slope, 3) + 50
    whole = fi.sh_spectrum(pixels, 80)
    pixels[UP < -0.6] = np.nan
    partial = fi.sh_spectrum(fi.EnvironmentMap(pixels), 80)
    np.testing.assert_allclose((partial / whole)[20:].mean(axis=0), 1, atol=0.1)
    np.testing.assert_allclose(fi.sh_slope(partial, (8, 80)), slope, atol=0.2)
    np.testing.assert_allclose(partial[0], whole[0], rtol=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fi.sh_slope(np.ones(3)), "two or more"),
        (lambda: fi.sh_slope(np.ones(9), (0, 5)), "degrees"),
        (lambda: fi.sh_slope(np.ones(9), (1.5, 5)), "degrees"),
        (lambda: fi.sh_slope(np.ones(9), 5), "degrees"),
        (lambda: fi.sh_slope(np.zeros(9)), "not positive"),
        (lambda: fi.sh_slope(np.ones((9, 9, 3))), "shape"),
        (lambda: fi.sh_window(UP > 0, taper=0), "taper=0"),
        (lambda: fi.sh_window(UP > 0.999), "too small"),
        (lambda: fi.sh_window(np.ones((8, 16, 3))), "shape"),
        (lambda: fi.sh_spectrum(fi.EnvironmentMap(UP * np.nan), 4), "no valid"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(fi.InputError, match=message):
        call()
