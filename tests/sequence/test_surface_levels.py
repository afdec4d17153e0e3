"""The refined estimator's last step, which compares places that are apart."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import fastintrinsic as fi
from fastintrinsic.kernels.links import add_link_forces, add_tie_forces, nearest_centres
from fastintrinsic.kernels.shading import MODES, add_corrections
from fastintrinsic.sequence.relaxation import relax
from fastintrinsic.sequence.surface_levels import level_surfaces

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(1, 70), st.integers(1, 9))
def test_nearest_centres_match_scipy(seed, count, kinds):
    rng = np.random.default_rng(seed)
    points, centres = rng.random((MODES, count), np.float32), rng.random((MODES, kinds), np.float32)
    found, distances = np.empty((3, count), np.float32), cdist(points.T, centres.T, "sqeuclidean")
    nearest_centres(points, centres, found)
    second = np.sort(np.c_[distances, np.full(count, np.inf)])[:, 1]
    np.testing.assert_allclose(found, [distances.argmin(1), distances.min(1), second], rtol=1e-5)


@given(SEEDS, st.integers(2, 70))
def test_forces_are_the_slope_of_the_energy(seed, count):
    rng = np.random.default_rng(seed)
    values, tie_weights, *link_weights = rng.uniform(0.1, 1, (5, count)).astype(np.float32)
    steps, groups = rng.integers(1, count, 3), rng.integers(0, 4, count).astype(np.uint32)

    def energy(x):
        links = sum(
            w[:-step] @ (x[step:] - x[:-step]) ** 2 for w, step in zip(link_weights, steps, strict=True)
        )
        means = [np.average(x[groups == group], weights=tie_weights[groups == group]) for group in groups]
        return (links + tie_weights @ (x - means) ** 2) / 2

    forces = np.zeros_like(values)
    shares = (tie_weights / np.bincount(groups, tie_weights)[groups]).astype(np.float32)
    add_link_forces(values, np.stack(link_weights), steps, forces)
    add_tie_forces(values, (groups, tie_weights, shares), np.zeros(4), forces)
    slopes = [(energy(values + nudge) - energy(values - nudge)) / 2 for nudge in np.eye(count)]
    np.testing.assert_allclose(-forces, slopes, atol=1e-5)


def test_relaxation_leaves_the_error_that_theory_gives():
    """After k steps of the fourth kind, a mode of rate sin²(a) keeps sin((2k + 1)a) / ((2k + 1) sin a)."""
    angles = np.linspace(0.01, np.pi / 2, 50)
    left = relax(np.ones(50), lambda error: -(np.sin(angles) ** 2) * error, 12)
    np.testing.assert_allclose(left, np.sin(25 * angles) / (25 * np.sin(angles)), atol=1e-12)


def test_surfaces_that_are_lit_alike_get_their_true_ratio(rng):
    """Two walls hide all that joins two strips of ground, so no edge tells how their paints compare."""
    paints = [[0.3] * 3, [0.8, 0.4, 0.3], [0.3, 0.4, 0.8], [0.36] * 3]
    truth, lights = np.tile(np.repeat(paints, [30, 15, 15, 30], 0), (60, 1, 1)), rng.uniform(0.1, 1, (24, 3))
    light = np.repeat(lights[:, [0, 1, 2, 0]], [30, 15, 15, 30], 1)[:, None, :, None]
    frames = light * truth * rng.normal(1, 0.01, (24, *truth.shape))
    result = fi.decompose(frames, method="refined", screen=False).reflectance
    assert result[:, 65:].mean() / result[:, :25].mean() == pytest.approx(1.2, rel=0.003)


def step_left_on_a_side_wall(shading, tint=0.0, trust=1.0, gap=False):
    """A narrow strip with a light of its own is 0.3 darker than the rest: how much darker it stays."""
    strip = np.tile(np.abs(np.arange(60) - 30) < 4, (40, 1))
    image, known = np.where(strip, np.float32(-0.3), 0), np.ones((2, *strip.shape), bool)
    known[0, :, 26] = known[0, :, 33] = not gap
    levels = image[..., None] + strip[..., None] * np.array([tint, 0, -tint])
    levels[:, :12] += (0.5, 0, -0.5)  # The scene has colours, so a likeness of colour means something.
    modes = np.repeat(strip[..., None], MODES, 2).astype(np.float32)
    lighting = image + np.float32(shading) * strip, np.full((*strip.shape, 8), 255, np.uint8), modes
    level_surfaces(image, levels, known, lighting, trust, 1)
    return image[:, 20:25].mean() - image[strip].mean()


def test_a_dim_side_wall_takes_the_level_of_its_paint():
    assert abs(step_left_on_a_side_wall(shading=-0.5)) < 0.02


@pytest.mark.parametrize(
    "case",
    [
        pytest.param({"shading": 0.0}, id="in the same light"),
        pytest.param({"shading": 0.5}, id="in more light"),
        pytest.param({"shading": -0.1, "tint": 0.5}, id="of another colour"),
        pytest.param({"shading": -0.1, "trust": 0.1}, id="in unsteady footage"),
        pytest.param({"shading": -0.5, "gap": True}, id="in another part of the mask"),
    ],
)
def test_a_dark_strip_is_otherwise_paint(case):
    assert step_left_on_a_side_wall(**case) == pytest.approx(0.3, abs=0.02)


def test_corrections_stop_where_the_light_changes():
    modes = np.zeros((7, 11, MODES), np.float32)
    modes[:, 5:] = 0.5
    image, right = np.zeros((7, 11), np.float32), modes[..., 0] * 2
    add_corrections(modes, (modes[::4, ::4].copy(), right[::4, ::4].copy(), 4), image, (0, 7))
    np.testing.assert_allclose(image, right, atol=1e-3)


def test_the_lower_right_rim_of_a_mask_is_corrected_too():
    """No edge starts at such a pixel. In even light, all of the reflectance is the frames' own."""
    mask = np.add(*np.indices((20, 20))) < 30
    known = np.stack([mask & np.roll(mask, -1, 1), mask & np.roll(mask, -1, 0)])
    known[0, :, -1] = known[1, -1] = False
    image = np.tile(np.linspace(-0.3, 0.3, 20, dtype=np.float32), (20, 1))
    lighting = (
        np.zeros_like(image),
        np.full((20, 20, 8), 255, np.uint8),
        np.zeros((20, 20, MODES), np.float32),
    )
    level_surfaces(image, image[..., None].copy(), known, lighting, 1.0, 1)
    assert np.ptp(image[mask]) < 0.15
