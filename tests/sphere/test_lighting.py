import numpy as np
import pytest

import fastintrinsic as fi
from tests.reference import spheres

DIRECTIONS = spheres.directions("latlong", 64)


def sky_with_sun(row, column, sun=3e5):
    data = np.ones((64, 128, 3), np.float32)
    data[row, column] = np.multiply(sun, [1, 0.8, 0.5])
    return fi.EnvironmentMap(data)


@pytest.mark.parametrize("height", [1, 7, 32, 130])
def test_a_constant_sky_gives_pi(height):
    irradiance = fi.EnvironmentMap(np.ones((20, 20), np.float32), "mirror_ball").irradiance(height)
    assert irradiance.data.shape == (height, 2 * height)
    np.testing.assert_allclose(irradiance.data, np.pi, rtol=1e-5)


def test_a_sun_adds_its_clamped_cosine_with_no_ringing():
    env = sky_with_sun(20, 100)
    light = (env.data[20, 100] - 1) * env.solid_angles()[20, 100]
    cosine = np.maximum(spheres.directions("latlong", 32) @ DIRECTIONS[20, 100], 0)
    np.testing.assert_allclose(env.irradiance().data, np.pi + cosine[..., None] * light, rtol=1e-3)


def test_an_upper_hemisphere_gives_the_view_factor():
    irradiance = fi.EnvironmentMap(np.ones((64, 64), np.float32), "fisheye").irradiance(16)
    np.testing.assert_allclose(irradiance.data, np.pi * (1 + irradiance.directions()[..., 2]) / 2, atol=0.01)


@pytest.mark.parametrize("place", [(20, 100), (0, 5), (40, 0), (63, 127)])
def test_the_sun_is_measured_and_clipped(place):
    env = sky_with_sun(*place)
    sun, clipped, angles = env.sun(), env.clip_sun(), env.solid_angles()
    np.testing.assert_allclose(sun.direction, DIRECTIONS[place], atol=1e-9)
    np.testing.assert_allclose(sun.color, env.data[place] * angles[place], rtol=1e-4)
    assert sun.share == pytest.approx(1 - 4 * np.pi / (env.luminance() * angles).sum(), rel=1e-4)
    assert sun.solid_angle == pytest.approx(angles[place])
    assert clipped.luminance()[place] == pytest.approx(1.1) and (clipped.data != env.data).sum() == 3


def test_a_sun_right_of_centre_has_negative_y_in_every_projection():
    for projection in ("latlong", "equal_area", "angular", "mirror_ball", "fisheye", "cube"):
        direction = sky_with_sun(20, 80).to(projection).sun().direction
        assert direction[1] < 0 and direction @ DIRECTIONS[20, 80] > np.cos(np.radians(1))


def test_a_sun_is_whole_across_the_seam():
    env = sky_with_sun(slice(31, 33), [0, -1])
    np.testing.assert_allclose(env.sun().direction, [-1, 0, 0], atol=1e-9)
    assert env.clip_sun().luminance().max() < 1.2


@pytest.mark.parametrize("radius", [4, 12, 20])
def test_a_wide_light_outweighs_a_brighter_pixel(radius):
    disc = DIRECTIONS @ DIRECTIONS[20, 30] > np.cos(np.radians(radius))
    data = np.where(disc, 1000, 1).astype(np.float32)
    data[40, 100] = 2000
    env = fi.EnvironmentMap(data)
    np.testing.assert_allclose(env.sun().direction, DIRECTIONS[20, 30], atol=0.02)
    assert env.clip_sun().data[disc].max() < 1.2 and env.clip_sun().data[40, 100] == 2000


def test_maps_without_a_sun():
    for level in (0, 1):
        sun = fi.EnvironmentMap(np.full((8, 16), level, np.float32)).sun()
        assert sun.share == 0 and np.linalg.norm(sun.direction) == pytest.approx(1)
    with pytest.raises(fi.InputError, match="every pixel"):
        fi.EnvironmentMap(np.full((8, 16), np.nan, np.float32)).sun()
