import numpy as np
import pytest

import fastintrinsic as fi


@pytest.fixture(scope="module")
def result():
    return fi.decompose(np.full((3, 30, 60, 3), 0.25), screen=False)


def test_a_picture_at_its_own_size_is_pasted_exactly(result, rng):
    picture = rng.random((5, 7, 3))
    expected = result.reflectance.copy()
    expected[3:8, 55:] = picture[:, :5]
    np.testing.assert_allclose(fi.composite(result, picture, (3, 55)), expected, atol=1e-6)
    np.testing.assert_allclose(result.reflectance, 0.25, rtol=1e-6)


def test_alpha_blends_in_linear_light(result, tmp_path):
    fi.write_image(tmp_path / "logo.png", np.array([[[255, 128, 0, 102], [9, 9, 9, 0]]], np.uint8))
    edited = fi.composite(result, tmp_path / "logo.png", (0, 0), opacity=0.5, brightness=2)
    np.testing.assert_allclose(edited[0, :2], [0.2 + 0.4 * np.array([1, 0.2159, 0]), [0.25] * 3], atol=1e-4)


@pytest.mark.parametrize(
    ("place", "box"), [(None, (10, 20, 20, 40)), ((2, 4, 12), (2, 8, 4, 16)), ((-3, 1, 9, 5), (0, 6, 1, 6))]
)
def test_places_and_no_aliasing(result, place, box):
    stripes = np.tile([0.5, 1.0], (100, 100))
    expected = result.reflectance.copy()
    expected[box[0] : box[1], box[2] : box[3]] = 0.75
    np.testing.assert_allclose(fi.composite(result, stripes, place), expected, atol=0.01)


def test_corners_give_perspective(result):
    halves = np.repeat([[1.0], [0.0]], 50, axis=0).repeat(40, axis=1)
    edited = fi.composite(result, halves, [(0, 20), (0, 40), (30, 60), (30, 0)])[..., 0]
    # The diagonals cross a quarter of the way down, where the picture's own middle must lie.
    np.testing.assert_allclose(edited[[6, 8, 28], 30], [1, 0, 0], atol=1e-3)
    np.testing.assert_allclose(edited[2, [10, 50]], 0.25, atol=1e-6)


def test_a_colour_picture_in_a_grey_scene():
    grey = fi.decompose(np.full((3, 9, 9), 0.25), screen=False)
    assert fi.composite(grey, np.array([[[0.0, 1, 0]]]), (0, 0))[0, 0] == pytest.approx(0.7152)


@pytest.mark.parametrize(
    "options",
    [
        {"place": (99, 0)},
        {"place": (1, 2, -3)},
        {"place": (1,)},
        {"place": (0, np.nan)},
        {"place": [(0, 0), (9, 9), (0, 9), (9, 0)]},
        {"opacity": 2},
        {"picture": np.ones((2, 2, 5))},
    ],
)
def test_bad_options(result, options):
    with pytest.raises(fi.InputError):
        fi.composite(result, **{"picture": np.ones((2, 2)), **options})
