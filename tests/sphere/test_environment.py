import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import fastintrinsic as fi
from fastintrinsic.sphere.projections import PROJECTIONS
from tests.awkward import LAYOUTS
from tests.reference import illumination, spheres

TILT = Rotation.from_euler("xyz", [20, 35, 50], degrees=True)
projections = st.sampled_from(list(PROJECTIONS))


def truth(projection, height):
    return spheres.directions(projection, height, "horizontal_cross")


def coloured_by_direction(projection, height):
    return fi.EnvironmentMap(truth(projection, height).astype(np.float32), projection)


def energy(env):
    return np.tensordot(env.solid_angles(), env.data, 2)


@pytest.mark.parametrize("method", ["area", "bilinear"])
@pytest.mark.parametrize("target", PROJECTIONS)
@pytest.mark.parametrize("source", PROJECTIONS)
def test_every_conversion_matches_the_directions_with_no_seam(source, target, method):
    env = coloured_by_direction(source, 48 if source == "cube" else 96).to(target, 45, method=method)
    expected = truth(target, 45)
    errors = np.abs(env.data - expected).max(axis=-1)
    seen = expected.any(axis=-1) & (expected[..., 2] > (0.06 if source == "fisheye" else -2))
    assert env.valid()[seen].all() and not env.data[~env.valid()].any()
    # These two squeeze a wide cap into their last pixels.
    squeezed = ("mirror_ball" in (source, target)) & (expected[..., 0] < -0.7)
    squeezed |= ("equal_area" in (source, target)) & (np.abs(expected[..., 2]) > 0.95)
    assert errors[seen & ~squeezed].max() < 0.04  # Half a pixel, at the back of an angular map.
    assert errors[seen].max() < 0.35
    if source == "fisheye":
        assert not env.valid()[expected[..., 2] < -0.06].any()


@pytest.mark.parametrize("source", ["latlong", "angular", "cube"])
@pytest.mark.parametrize("target", PROJECTIONS)
def test_interpolated_positions_agree_with_exact_ones(rng, source, target):
    noise = rng.random(truth(source, 100 if source == "cube" else 250).shape, np.float32)
    env = fi.EnvironmentMap(noise, source)
    drawn = env.to(target, 130 if target == "cube" else 301, rotation=TILT, method="bilinear")
    inside = drawn.valid()
    exact = env.sample(drawn.directions()[inside] @ TILT.as_matrix())
    assert np.abs(drawn.data[inside] - exact).max() < 0.02


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sampling_matches_scipy(rng, dtype):
    image = rng.random((19, 37, 3)).astype(dtype)
    theta, phi = rng.uniform(0.1, np.pi - 0.1, (5, 300)), rng.uniform(-np.pi, np.pi, (5, 300))
    expected = np.stack([illumination.sample(image[..., channel], theta, phi) for channel in range(3)], -1)
    along = 7 * spheres.polar(theta, phi)
    colour, grey = fi.EnvironmentMap(image).sample(along), fi.EnvironmentMap(image[..., 1]).sample(along)
    assert colour.dtype == dtype
    np.testing.assert_allclose(colour, expected, atol=2e-5)
    np.testing.assert_allclose(grey, expected[..., 1], atol=2e-5)


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_sampling_along_axes_corners_and_no_direction(projection):
    along = np.array(list(np.ndindex(3, 3, 3))) - 1.0
    values = coloured_by_direction(projection, 64).sample(along)
    missing = ~along.any(axis=1) | ((projection == "fisheye") & (along[:, 2] < 0))
    assert np.isnan(values[missing]).all()
    known = ~missing & ((projection != "fisheye") | (along[:, 2] > 0))
    assert (
        np.einsum(
            "ij,ij->i", values[known], along[known] / np.linalg.norm(along[known], axis=1)[:, None]
        ).min()
        > 0.93
    )
    assert np.isnan(coloured_by_direction(projection, 4).sample([[np.nan, 0, 1], [np.inf, 0, 0]])).all()


@given(projections, projections, st.integers(6, 150), st.integers(4, 150), st.floats(0, 1), st.booleans())
def test_a_one_pixel_sun_keeps_its_energy(source, target, height, new_height, place, turned):
    directions = truth(source, height)
    allowed = np.argwhere(
        directions.any(axis=-1) & (directions[..., 2] > (0.7 if "fisheye" in (source, target) else -2))
    )
    data = np.zeros(directions.shape, np.float32)
    data[*allowed[int(place * (len(allowed) - 1))]] = 3e5, 2e5, 1e5
    env = fi.EnvironmentMap(data, source)
    converted = env.to(
        target, new_height, rotation=TILT if turned and "fisheye" not in (source, target) else None
    )
    assert converted.data.min() >= 0
    np.testing.assert_allclose(energy(converted), energy(env), rtol=1e-3)


@given(st.sampled_from(["latlong", "equal_area"]), st.tuples(*[st.integers(1, 70)] * 4), st.floats(-400, 400))
def test_cylinders_keep_energy_and_constants_exactly(target, sizes, yaw):
    data = np.random.default_rng(0).lognormal(0, 2, (*sizes[:2], 3)).astype(np.float32)
    data[..., 2] = 0.3
    env = fi.EnvironmentMap(data)
    converted = env.to(target, sizes[2], width=sizes[3], rotation=Rotation.from_euler("z", yaw, degrees=True))
    np.testing.assert_allclose(energy(converted), energy(env), rtol=1e-5)
    np.testing.assert_allclose(converted.data[..., 2], 0.3, rtol=1e-5)


@given(projections, projections, st.integers(1, 9), st.integers(1, 40), st.sampled_from([(), (1,), (3,)]))
def test_constants_survive_every_small_size(source, target, height, new_height, channels):
    data = np.full(truth(source, height).shape[:2] + channels, 0.7, np.float32)
    converted = fi.EnvironmentMap(data, source).to(target, new_height)
    assert converted.data.shape[2:] == channels and (source == "fisheye" or converted.mask is None)
    np.testing.assert_allclose(converted.data[converted.valid()], 0.7, rtol=1e-5)


def test_reduction_averages_fine_texture(rng):
    env = fi.EnvironmentMap(rng.random((256, 512), np.float32))
    for height in (4, 16):
        assert env.to("cube", height, layout="openexr").data.std() < 0.05


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_rotation_moves_light_from_d_to_rd(projection):
    turned = coloured_by_direction("latlong", 64).to(projection, 64).rotate(TILT)
    errors = np.abs(turned.data - turned.directions() @ TILT.as_matrix())[turned.valid()]
    assert turned.projection == projection and np.quantile(errors, 0.9) < 0.01


def test_a_lobe_at_x_turned_about_z_lands_on_y_with_the_same_power():
    env = fi.EnvironmentMap(np.exp(20 * (truth("latlong", 32)[..., 0] - 1)).astype(np.float32))
    turned = env.rotate([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    np.testing.assert_allclose(turned.data, np.exp(20 * (truth("latlong", 32)[..., 1] - 1)), atol=1e-6)
    np.testing.assert_allclose(turned.sun().direction, [0, 1, 0], atol=0.02)
    np.testing.assert_allclose(fi.sh_spectrum(turned, 12), fi.sh_spectrum(env, 12), rtol=1e-4)


def test_faces_are_opengls_and_unmirrored():
    faces = coloured_by_direction("latlong", 64).faces(16)
    for name, expected in spheres.cube_faces(16).items():
        np.testing.assert_allclose(faces[name], expected, atol=0.01)
        right, down = faces[name][8, -1] - faces[name][8, 0], faces[name][-1, 8] - faces[name][0, 8]
        assert np.cross(right, down) @ faces[name][8, 8] > 0
    np.testing.assert_allclose(
        fi.EnvironmentMap.from_faces(faces).to("latlong", 16).data, truth("latlong", 16), atol=0.03
    )


@pytest.mark.parametrize("caption", [1e6, np.nan])
def test_a_caption_in_the_corner_of_a_disc_is_ignored(caption):
    env = fi.EnvironmentMap(
        np.where(truth("angular", 50).any(axis=-1), 1, caption).astype(np.float32), "angular"
    )
    for converted in (env.to("latlong", 80), env.to("cube", 5), env.to("angular")):
        assert converted.mask is None
        np.testing.assert_allclose(converted.data[converted.valid()], 1, rtol=1e-6)
    assert env.sun().share == 0


@pytest.mark.parametrize("target", ["latlong", "equal_area", "cube"])
@pytest.mark.parametrize("flaw", [np.nan, np.inf, -np.inf, "masked"])
def test_flawed_and_masked_pixels_are_left_out(target, flaw):
    data, mask = np.ones((32, 64, 3), np.float32), np.ones((32, 64), bool)
    mask[24:] = mask[5, 9] = False
    data[~mask, 1] = 1e9 if flaw == "masked" else flaw
    env = fi.EnvironmentMap(data, mask=mask if flaw == "masked" else None)
    converted = env.to(target, 20)
    z = converted.directions()[..., 2]
    np.testing.assert_allclose(converted.data[converted.mask], 1, rtol=1e-6)
    assert not converted.mask[z < -0.8].any() and converted.mask[(z > -0.6) & (z < 0.6) & (z != 0)].all()
    assert not converted.data[~converted.mask].any() and not converted.solid_angles()[~converted.mask].any()
    np.testing.assert_array_equal(env.sample([[0, 0, -1], [1, 0, 0]])[:, 0], [np.nan, 1])


@pytest.mark.parametrize("channels", [0, slice(3)])
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), np.float16])
def test_memory_layouts_give_the_same_result_and_stay_unchanged(rng, layout, channels):
    data = rng.lognormal(0, 2, (12, 24, 3)).astype(np.float16).astype(np.float32)[..., channels].copy()
    data[3, 4] = 60_000
    awkward = layout(data)
    for operation in (
        lambda env: env.to("angular").data,
        lambda env: env.to("latlong", 5).data,
        lambda env: env.to("latlong").data,
        lambda env: env.clip_sun().data,
        lambda env: env.irradiance(4).data,
        lambda env: env.sample([1, 2, 3]),
        lambda env: env.sun().color,
        lambda env: env.luminance(),
        lambda env: fi.sh_spectrum(env, 4),
    ):
        ours, expected = (operation(fi.EnvironmentMap(array)) for array in (awkward, data))
        np.testing.assert_allclose(ours, expected, rtol=1e-6, strict=True)
    np.testing.assert_array_equal(awkward, data)


def test_a_half_float_map_is_reduced_without_a_whole_copy(rng):
    data = rng.random((2048, 4096, 3), np.float32).astype(np.float16)
    expected = fi.EnvironmentMap(data).packed().to("cube", 16).data
    tracemalloc.start()
    small = fi.EnvironmentMap(data).to("cube", 16, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.nbytes / 4
    np.testing.assert_array_equal(small.data, expected)


def test_results_do_not_depend_on_threads(rng):
    env = fi.EnvironmentMap(rng.lognormal(0, 3, (600, 1200)).astype(np.float32))
    for target in ("cube", "equal_area"):
        np.testing.assert_array_equal(env.to(target, threads=1).data, env.to(target, threads=3).data)


def test_integers_are_linearised_and_alpha_masks():
    rgba = np.full((2, 4, 4), 188, np.uint8)
    rgba[0, 0, 3] = 0
    env = fi.EnvironmentMap(rgba)
    assert env.low_dynamic_range and env.to("cube").low_dynamic_range and env.mask.sum() == 7
    np.testing.assert_allclose(env.luminance(), 0.503, atol=1e-3)
    deep = fi.EnvironmentMap(np.full((2, 4), 65535, np.uint16))
    assert not deep.low_dynamic_range and (deep.data == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"height": 0}, "height=0"),
        ({"height": 2.5}, "height=2.5"),
        ({"height": 10**6}, "pixels"),
        ({"projection": "cube", "width": 4}, "width=4"),
        ({"projection": "cube", "layout": "star"}, "layout='star'"),
        ({"method": "cubic"}, "method='cubic'"),
        ({"rotation": np.diag([1, 1, -1])}, "mirrors"),
        ({"rotation": np.full((3, 3), np.nan)}, "orthonormal"),
        ({"rotation": [0, 0, 1]}, "shape"),
        ({"threads": 0}, "threads=0"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fi.InputError, match=message):
        fi.EnvironmentMap(np.ones((4, 8))).to(**{"projection": "latlong"} | options)
