import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastintrinsic as fi
from fastintrinsic.ops.transfer import from_linear
from fastintrinsic.sequence import screening
from fastintrinsic.sequence.scene import Scene
from tests.reference.poisson import smooth_noise

SHAPE = 48, 64
Y, X = np.indices(SHAPE)
PAINT = 0.25 * np.exp(0.4 * smooth_noise(SHAPE, 3))


def reasons(frames, transfer="linear", mask=None):
    frames = np.asarray(frames)
    summaries = screening.summarize(frames.reshape(*frames.shape[:3], -1), transfer, mask)
    return [screening.REASONS[verdict] for verdict in screening.screen(summaries)]


def days(count, rng, paint=PAINT, depth=0.3, widest=20):
    angles, offsets, widths = rng.uniform((0, -20, 4), (6.3, 20, widest), (count, 3)).T[..., None, None]
    distances = (X - 32) * np.cos(angles) + (Y - 24) * np.sin(angles) - offsets
    return paint * np.where(np.abs(distances) < widths / 2, depth, 1) * rng.uniform(0.8, 1.2, (count, 1, 1))


def nights(count, rng, ambient, lamps):
    pools = sum(np.exp(-((Y - y) ** 2 + (X - x) ** 2) / 60) for y, x in [(30, 10), (35, 45), (15, 30)])
    return np.abs(PAINT * (ambient + lamps * pools) + 0.002 * rng.standard_normal((count, *SHAPE)))


@pytest.mark.parametrize(("ambient", "lamps"), [(0.003, 0), (0.05, 0), (0.02, 0.7), (0.05, 3), (0.2, 2)])
@pytest.mark.parametrize(("lit", "dark"), [(40, 5), (8, 12), (5, 120), (1, 3)])
@pytest.mark.parametrize("transfer", ["srgb", "linear"])
def test_nights_are_left_out_however_many(ambient, lamps, lit, dark, transfer, rng):
    frames = np.concatenate([nights(dark, rng, ambient, lamps), days(lit, rng)])
    frames = from_linear(frames, "srgb", np.uint8) if transfer == "srgb" else frames * 1e-5
    assert reasons(frames, transfer) == ["night"] * dark + [""] * lit


@pytest.mark.parametrize(("ambient", "reach"), [(0.03, 200), (0.1, 80)])
@pytest.mark.parametrize(("lit", "dark"), [(30, 4), (12, 18), (5, 45)])
def test_floodlights_as_bright_as_day_with_no_sky(ambient, reach, lit, dark, rng):
    pools = sum(np.exp(-((Y - y) ** 2 + (X - x) ** 2) / reach) for y, x in [(35, 10), (40, 45), (25, 30)])
    night = PAINT * (ambient + pools) * rng.uniform(0.9, 1.1, (dark, 1, 1))
    frames = np.concatenate([night * PAINT.mean() / night.mean(), days(lit, rng)])
    assert reasons(frames) == ["night"] * dark + [""] * lit


@pytest.mark.parametrize("weather", ["snow", "mist"])
def test_clear_days_are_no_floodlit_nights(weather, rng):
    clear = np.where(Y < 14, 0.8, PAINT / 3)
    other = np.where((Y < 14) | (PAINT > 0.22), 0.8, clear) if weather == "snow" else 0.2 + 0.6 * clear
    frames = np.concatenate([clear * rng.uniform(0.9, 1.1, (20, 1, 1)), days(10, rng, other, 0.7)])
    assert set(reasons(frames)) == {""}


def test_a_tilted_camera_is_no_night(rng):
    view = np.where(Y < 14, 0.8, PAINT / 4)
    frames = np.array([view] * 12 + [np.roll(view, 10, axis=0)] * 8) * rng.uniform(0.9, 1.1, (20, 1, 1))
    assert set(reasons(frames)) == {""}


def test_a_studio_keeps_its_side_lights(rng):
    x, y = (X - 32) / 42, (Y - 24) / 42
    angles = np.linspace(-2, 2, 41)[:, None, None]
    shading = np.maximum(x * np.sin(angles) + np.sqrt(1 - x**2 - y**2) * np.cos(angles), 0.003)
    assert set(reasons(PAINT * shading)[6:-6]) == {""}


def test_most_frames_may_be_veiled(rng):
    paint = np.where(Y < 20, 0.7, PAINT)
    frames = np.concatenate([days(8, rng, paint), 0.7 + days(12, rng, paint) / 6])
    assert [bool(reason) for reason in reasons(frames)] == [False] * 8 + [True] * 12


def test_blank_veiled_and_repeated_frames(rng):
    frames = list(days(12, rng))
    notice = np.where((abs(Y - 24) < 2) & (abs(X - 32) < 12), 0.3, 0.1)
    frames += [
        0 * PAINT,
        0 * PAINT + 0.2,
        0 * PAINT + 1,
        notice,
        frames[0] * 8,
        0.6 + frames[1] / 3,
        frames[11],
        frames[2],
    ]
    found = reasons(from_linear(np.array(frames), "srgb", np.uint8), "srgb")
    assert found == [""] * 12 + ["blank"] * 4 + ["washed out"] * 2 + ["repeat"] * 2


def test_six_black_frames_and_five_lit(rng):
    frames = np.concatenate([np.zeros((6, *SHAPE)), days(5, rng)])
    result = fi.decompose(frames)
    assert [reason for _, reason in result.report.skipped] == ["blank"] * 6
    np.testing.assert_allclose(result.reflectance, fi.decompose(frames[6:]).reflectance)


ORDINARY = {
    "random bytes": lambda rng, count: rng.integers(0, 256, (count, 9, 7, 3), np.uint8),
    "random tiny": lambda rng, count: rng.integers(0, 256, (count, 2, 2, 1), np.uint8),
    "random floats": lambda rng, count: rng.lognormal(0, 1, (count, 16, 20)),
    "signed layers": lambda rng, count: (
        rng.normal(0, 1, (count, 1, 1)) * PAINT + rng.normal(0, 1, (count, *SHAPE))
    ),
    "gains": lambda rng, count: days(count, rng) * rng.uniform(0.2, 1, (count, 1, 1)),
    "exposure ramp": lambda rng, count: days(count, rng) * np.geomspace(1, 1 / 8, count)[:, None, None],
    "flat ground": lambda rng, count: days(count, rng, 0.5),
    "faint ground": lambda rng, count: days(count, rng, PAINT**0.1, 0.1),
    "wide shadows": lambda rng, count: days(count, rng, PAINT, 0.2, 60),
    "sweeping shadow": lambda rng, count: (
        PAINT * np.where(np.linspace(0, 56, count)[:, None, None] - Y / 9 > X, 0.2, 1)
    ),
    "black ground": lambda rng, count: days(count, rng) * (np.hypot(Y - 24, X - 32) < 14),
    "white ground": lambda rng, count: from_linear(days(count, rng) + (X > 12), "srgb", np.uint8),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_sequences_lose_nothing(kind, rng):
    for count in (2, 3, 5, 8, 13, 40, 300):
        frames = ORDINARY[kind](rng, count)
        assert set(reasons(frames, "srgb" if frames.dtype == np.uint8 else "linear")) == {""}, count


@pytest.mark.parametrize("value", [0, 0.5, np.nan])
def test_one_frame_always_stays(value):
    assert reasons(np.full((4, *SHAPE), value)) == ["", "repeat", "repeat", "repeat"]


def test_one_changed_bit_is_no_repeat():
    frames = np.full((301, 10, 30), 100, np.uint8)
    frames[1:].reshape(300, 300)[np.diag_indices(300)] ^= 1
    assert set(reasons(frames)) == {""}


def test_only_the_mask_counts(rng):
    frames, mask = days(10, rng), (X < 20) & (Y < 20)
    frames[3, mask] *= 0.01
    frames[4, ~mask] = np.nan
    frames[5, ~mask] *= 0.001
    assert reasons(frames, mask=mask) == [""] * 3 + ["night"] + [""] * 6


def test_a_summary_does_not_depend_on_its_batch(rng):
    frames = rng.random((5, 33, 47, 3), np.float32)
    frames[2, :9] = np.nan
    apart = np.concatenate([screening.summarize(frame[None], "srgb") for frame in frames])
    assert_array_equal(screening.summarize(frames, "srgb"), apart)


@pytest.mark.parametrize("seed", range(6))
def test_rendered_nights_leave_the_day(seed):
    scene = Scene((36, 48), 50, seed=seed, night=0.6)
    assert reasons(list(scene), "srgb") == ["night" * scene.is_night(index) for index in range(50)]


def test_real_sequences(data):
    def skipped(source, **options):
        return [reason for _, reason in fi.decompose(source, **options).report.skipped]

    site = skipped(data / "webcams/construction")
    assert site.count("repeat") >= 11 and 94 <= site.count("night") <= 104
    assert not skipped(data / "webcams/square")
    for mask in (data / "mit").glob("*/mask.png"):
        frames = np.stack([fi.read_image(path) for path in mask.parent.glob("light*")])
        assert set(
            reasons(frames) + reasons(frames, mask=np.atleast_3d(fi.read_image(mask))[..., 0] > 0)
        ) == {""}
    assert len(skipped(data / "faces/yaleB01", transfer="linear")) <= 2
    assert len(skipped(data / "faces/yaleB01")) <= 9
