import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.scene_solids import cast, rotation, solid, surfaces_at
from fastintrinsic.sequence.scores import local_error, log_error
from tests.reference import refined as reference


def test_rays_meet_the_nearest_solid():
    solids = np.stack(
        [solid((0, 9, 0), (1, 2, 1)), solid((0, 4, 0), (1, 1, 0.25), rotation(np.pi / 4, 0, 1))]
    )
    origins, ahead = np.array([[0, 0, 0], [0, 0, 0.6], [5, 0, 0], [0, 20, 0]]).T, np.array([[0], [1], [0]])
    distances, numbers = cast(solids, origins, ahead)
    np.testing.assert_allclose(distances, [4 - 2**0.5, 9 - 2 * 0.8, np.inf, np.inf], rtol=1e-5)
    assert numbers.tolist() == [1, 0, -1, -1]
    assert cast(solids, origins, ahead, 5)[1].tolist() == [1, -1, -1, -1]
    normal = surfaces_at(solids, np.array([[0], [7.4], [0.6]]), np.zeros(1)).normals[:, 0]
    np.testing.assert_allclose(normal, np.array([0, -0.4, 0.6]) / np.hypot(0.4, 0.6), atol=1e-6)


def test_frames_repeat_in_any_order_and_differ_by_seed():
    frames = list(Scene((17, 33), 5))
    assert [(frame.shape, frame.dtype) for frame in frames] == [((17, 33, 3), np.uint8)] * 5
    np.testing.assert_array_equal(Scene((17, 33), 5)[-2], frames[3])
    assert (Scene((17, 33), 5, seed=1)[3] != frames[3]).mean() > 0.9


def test_nights_take_their_share_and_are_darker():
    scene = Scene((30, 40), 96, night=0.25)
    nights = np.array([scene.is_night(index) for index in range(96)])
    levels = np.array([np.median(to_linear(frame, "srgb")) for frame in scene])
    assert nights.mean() == pytest.approx(0.25, abs=0.03)
    assert levels[nights].max() < np.median(levels[~nights]) / 2


def test_content_moves_by_the_stated_shift():
    still, drifting = Scene((60, 80), 9), Scene((60, 80), 9, drift=5)
    np.testing.assert_allclose(drifting.shifts[[0, -1]], [[0, 0], [3, 4]])
    moved, original = drifting[8][3:, 4:].ravel(), still[8][:-3, :-4].ravel()
    assert (
        np.corrcoef(moved, original)[0, 1] > 0.98 > np.corrcoef(drifting[8].ravel(), still[8].ravel())[0, 1]
    )


@pytest.mark.parametrize("options", [{"frames": 0}, {"size": (0, 4)}, {"night": 1.5}])
def test_impossible_scenes_are_refused(options):
    with pytest.raises(fi.InputError, match="positive counts"):
        Scene(**options)


def test_scores(rng):
    estimate, truth = rng.uniform(0.1, 1, (2, 47, 61))
    mask = rng.random(truth.shape) > 0.2
    mask[:25, :25] = False
    assert local_error(estimate, truth, mask) == pytest.approx(reference.local_error(estimate, truth, mask))
    assert log_error(estimate, truth, mask) == pytest.approx(np.log(estimate / truth)[mask].std())
    assert local_error(7 * truth, truth, mask) < 1e-12 > log_error(7 * truth, truth, mask)
