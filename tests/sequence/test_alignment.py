import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import fastintrinsic as fi
from fastintrinsic.sequence.alignment import Aligner, shift_frame, valid_region
from fastintrinsic.sequence.camera_moves import find_moves
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.sequence.scores import log_error
from tests.reference.poisson import smooth_noise


def shaken(shifts, shape=(96, 128), sigma=2.0, seed=0):
    """Frames of one texture, each displaced by its shift and crossed by a hard shadow."""
    rng = np.random.default_rng(seed)
    world = ndimage.spline_filter(0.3 * np.exp(0.3 * smooth_noise(np.add(shape, 80), sigma, seed)))
    y, x = np.indices(shape)
    frames = []
    for down, right in shifts:
        view = ndimage.map_coordinates(world, (y + 40 - down, x + 40 - right), prefilter=False)
        angle, offset = rng.uniform(0, 6.3), rng.uniform(-0.3, 0.3) * shape[0]
        distance = (x - shape[1] / 2) * np.cos(angle) + (y - shape[0] / 2) * np.sin(angle) - offset
        frames.append(view * np.where(np.abs(distance) < shape[0] / 6, 0.3, 1) * rng.uniform(0.5, 1.5))
    return np.array(frames, np.float32)[..., None]


def measured(frames, mask=None):
    aligner = Aligner(frames.__getitem__, len(frames), mask)
    return np.array([aligner.align(frame)[1] or (np.nan, np.nan) for frame in frames])


@pytest.mark.parametrize(
    ("shape", "sigma", "reach"),
    [
        ((64, 64), 1.5, 8),
        ((96, 128), 0.7, 10),
        ((96, 128), 3, 10),
        ((96, 128), 6, 6),
        ((300, 401), 8, 18),
        ((400, 600), 0.8, 18),
    ],
)
def test_shifts_are_recovered_under_moving_shadows(shape, sigma, reach, rng):
    shifts = np.r_[[(0, 0), (5, 3)], rng.uniform(-reach, reach, (7, 2))] + (0.4, -0.7)
    assert_allclose(measured(shaken(shifts, shape, sigma)), shifts - shifts[0], atol=0.2)


def test_flat_patches_are_placed_to_a_fraction_of_a_pixel(rng):
    world = np.kron(rng.uniform(0.15, 0.8, (8, 10)), np.ones((17, 17)))
    shifts = np.r_[[(0, 0)], rng.uniform(-8, 8, (8, 2))]
    frames = np.stack([ndimage.shift(world, shift)[20:116, 20:148, None] for shift in shifts])
    for index, frame in enumerate(frames):
        frame[:, 12 * index : 12 * index + 30] *= 0.3
    assert_allclose(measured(frames), shifts, atol=0.2)


def test_day_and_night_align_with_each_other():
    scene = Scene((120, 160), 16, night=0.4, shake=4)
    assert_allclose(measured(np.stack(list(scene))), scene.shifts - scene.shifts[0], atol=0.3)


def test_it_knows_what_it_cannot_place(rng):
    frames = shaken(rng.uniform(-3, 3, (6, 2)))
    aligner = Aligner(frames.__getitem__, 6)
    others = [shaken([(0, 0)], sigma=sigma, seed=seed)[0] for seed in range(1, 6) for sigma in (1, 2, 5)]
    for frame in [*others, frames[0] * 0, frames[0] * np.nan, frames[0] * 0 + 1, rng.random(frames[0].shape)]:
        aligned, shift = aligner.align(frame)
        assert shift is None and aligned is frame


def test_shadows_on_a_bare_ground_are_not_followed():
    frames = np.ones((12, 96, 128, 1), np.float32)
    for index, frame in enumerate(frames):
        frame[20:50, 10 + index : 40 + index + 9 * (index > 5)] = 0.3
    assert not np.nan_to_num(measured(frames)).any()
    assert find_moves(frames.__getitem__, 12) == []


def test_a_masked_caption_does_not_hold_the_frame_still(rng):
    shifts = rng.uniform(-4, 4, (6, 2))
    frames, mask = shaken(shifts), np.indices((96, 128))[1] < 56
    frames[:, ~mask] = shaken([(0, 0)], seed=5)[0, ~mask]
    frames[2, 40:50, 20:30] = np.nan
    assert_allclose(measured(frames, mask), shifts - shifts[0], atol=0.2)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int32, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shift", [(2, -3), (-1.25, 0.5), (0, 4.75), (30, -40)])
def test_shift_frame_moves_a_ramp_exactly(dtype, shift):
    y, x, channel = np.indices((9, 21, 3))
    frame = (8 * y + 4 * x + 20 * channel).astype(dtype)
    moved = shift_frame(frame, shift)
    rows, columns = y + shift[0], x + shift[1]
    expected = 8 * rows.clip(0, 8) + 4 * columns.clip(0, 20) + 20 * channel
    assert moved.dtype == dtype
    assert_allclose(moved, expected, atol=1)
    inside = np.zeros(frame.shape, bool)
    top, bottom, left, right = valid_region(frame.shape, shift)
    inside[top : max(bottom, 0), left : max(right, 0)] = True
    assert_array_equal(inside, (rows >= 0) & (rows <= 8) & (columns >= 0) & (columns <= 20))
    assert_array_equal(*(each[top + 1 : bottom - 1, left + 1 : right - 1] for each in (moved, expected)))


def test_alignment_removes_most_of_the_error_of_shake():
    still, scene = Scene((90, 120), 21), Scene((90, 120), 21, shake=2)
    frames = np.stack([still[0], *list(scene)[1:]])
    target = fi.decompose(np.stack(list(still))).reflectance
    aligned = fi.decompose(frames, align=True, threads=1)
    errors = [log_error(each.reflectance, target, still.mask) for each in (aligned, fi.decompose(frames))]
    assert errors[0] < errors[1] / 2
    assert_array_equal(aligned.reflectance, fi.decompose(frames, align=True, threads=3).reflectance)


@pytest.mark.parametrize("starts", [[], [3], [17], [37], [12, 25], [15, 20]])
@pytest.mark.parametrize("shake", [0, 1])
def test_lasting_moves_are_found_at_their_frame(starts, shake, rng):
    shifts = rng.uniform(-shake, shake, (40, 2))
    for start in starts:
        shifts[start:] += (5, -4)
    assert find_moves(shaken(shifts).__getitem__, 40) == starts


def test_shake_drift_and_a_brief_knock_are_no_moves(rng):
    knock = np.where(np.isin(np.arange(30), [9, 19, 20])[:, None], 8, np.zeros(2))
    for shifts in rng.uniform(-10, 10, (30, 2)), np.linspace((0, 0), (12, 9), 30), knock:
        assert find_moves(shaken(shifts).__getitem__, 30) == []


def test_a_new_view_is_reported_without_align():
    frames = np.concatenate([shaken(np.zeros((14, 2))), shaken(np.zeros((9, 2)), seed=1)])
    assert fi.decompose(frames).report.moves == [(14, "frame 14")]


def test_a_long_sequence_takes_few_reads():
    views, reads = shaken([(0, 0), (6, 0)]), []

    def read(index):
        reads.append(index)
        return views[int(index >= 765_432)]

    assert find_moves(read, 10**6) == [765_432]
    assert len(reads) < 70
