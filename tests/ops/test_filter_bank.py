import numpy as np
import pytest
from scipy import signal

import fastintrinsic as fi
from fastintrinsic.ops.derivatives import filter_bank
from fastintrinsic.ops.filter_bank import check_bank, integrate_responses
from tests.reference import poisson as reference

SECOND = [((1,), (1, -2, 1)), ((1, -2, 1), (1,))]
BANKS = [
    ["forward"],
    ["forward", "sobel"],
    ["gaussian", "forward"],
    ["forward", *SECOND],
    ["central", *SECOND],
    ["forward", ((0.1,), (1,))],
]


def responses_of(image, bank):
    return [signal.correlate2d(image, np.outer(*taps), "valid") for taps in bank]


@pytest.mark.parametrize("filters", BANKS)
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-7)])
def test_matches_dense_least_squares(filters, masked, dtype, tolerance, rng):
    bank, mask = filter_bank(filters), np.ones((13, 17), bool)
    responses = [rng.standard_normal(each.shape).astype(dtype) for each in responses_of(mask, bank)]
    if masked:
        mask[:, 8:10] = mask[:2, :3] = False
        responses[0][5, 3] = np.nan
    found = integrate_responses([each[..., None] for each in responses], bank, mask if masked else None)
    assert found.dtype == dtype
    np.testing.assert_allclose(
        found[..., 0], reference.integrate_responses(responses, bank, mask), atol=tolerance
    )


@pytest.mark.parametrize("kind", ["ring", "snake", "speckle"])
def test_hard_masks(kind):
    bank, image = filter_bank(["forward", "scharr"]), reference.smooth_noise((120, 150), 4)
    mask = reference.pixel_weights(kind, image.shape)
    found = integrate_responses(
        [each[..., None].astype("f4") for each in responses_of(image, bank)], bank, mask
    )
    expected = fi.integrate_gradients(np.diff(image, axis=1), np.diff(image, axis=0), mask)
    np.testing.assert_allclose(found[..., 0], expected, atol=1e-3)


@pytest.mark.parametrize(
    "filters",
    [
        "sobel",
        "scharr",
        "central",
        "gaussian",
        [((1,), (-1, 1))],
        SECOND,
        [((0,), (0,))],
        [((1,), (1, 0.3, 1))],
    ],
)
def test_blind_banks_are_refused(filters):
    with pytest.raises(fi.InputError, match=r"blind .* add forward differences"):
        check_bank(filter_bank(filters))


def test_decompose_removes_a_moving_shadow(rng):
    paint = rng.uniform(0.3, 1, (30, 40))
    frames = np.repeat(paint[None], 9, 0)
    for index, frame in enumerate(frames):
        frame[2:20, 4 * index : 4 * index + 2] *= 0.3
    found = fi.decompose(frames, filters=["forward", "gaussian"]).reflectance
    np.testing.assert_allclose(found / found.mean(), paint / paint.mean(), rtol=1e-4)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 2), (5, 20)])
def test_frames_smaller_than_a_filter(shape, rng):
    paint = rng.uniform(0.3, 1, (*shape, 1))
    found = fi.decompose(np.stack([paint, paint / 2, paint / 3]), filters=["gaussian", "forward"]).reflectance
    np.testing.assert_allclose(found / found.mean(), paint / paint.mean(), rtol=1e-6)
