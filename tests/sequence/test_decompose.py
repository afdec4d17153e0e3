"""What a decomposition computes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastintrinsic as fi
from fastintrinsic.sequence.scores import grey, local_error
from tests.awkward import layouts
from tests.reference import decomposition
from tests.sequences import assert_same, shadowed


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 9), st.integers(1, 4)),
    dtype=st.sampled_from([np.uint8, np.uint16, np.float32, np.float64]),
    levels=st.sampled_from([3, 200]),
    model=st.sampled_from(["multiplicative", "additive"]),
    layout=layouts,
    seed=st.integers(0, 99),
)
def test_it_equals_the_dense_solution(shape, dtype, levels, model, layout, seed):
    frames = np.random.default_rng(seed).integers(0, levels, shape).astype(dtype)
    transfer, floor = ("srgb", 1e-3) if dtype == np.uint8 else ("linear", 2e-5 if dtype == np.uint16 else 0.5)
    result = fi.decompose(given := layout(frames), model=model, floor=floor, screen=False)
    expected = decomposition.reflectance(frames, transfer, floor if model == "multiplicative" else None)
    tolerance = 1e-9 if dtype == np.float64 else 1e-4
    np.testing.assert_allclose(result.reflectance, expected, tolerance, tolerance * np.abs(expected).max())
    assert result.reflectance.dtype == (np.float64 if dtype == np.float64 else np.float32)
    assert result.transfer == transfer
    np.testing.assert_array_equal(given, frames)


def test_a_region_that_is_always_in_shadow_gets_its_true_reflectance():
    """The paper's Figure 5."""
    y, x = np.mgrid[:64, :96]
    circle = np.hypot(y - 32, x - 34) < 6
    truth = np.where(circle, 0.9, np.where(np.hypot((y - 32) / 6, (x - 62) / 16) < 1, 0.7, 0.5))
    shadows = [(abs(y - 28 - t) < 16) & (abs(x - 34 - t) < 20) for t in range(9)]
    frames = np.stack([truth * np.where(shadow, 0.4, 1) for shadow in shadows])
    assert np.all(shadows, axis=0)[circle].all()

    def error(image):
        return np.ptp(np.log(image / truth))

    assert error(fi.decompose(frames).reflectance) < 1e-6
    for baseline in (fi.temporal_min, fi.temporal_mean, fi.temporal_median, fi.temporal_max):
        assert error(baseline(frames)) > 0.9


def test_a_moving_transparent_layer_is_separated(rng):
    """The paper's Figure 6."""
    still = rng.uniform(0, 0.5, (48, 48))
    blocks = np.kron(rng.uniform(0.1, 0.5, (8, 8)), np.ones((13, 13)))
    moving = np.stack([blocks[2 * t : 2 * t + 48, 2 * t : 2 * t + 48] for t in range(25)])
    result = fi.decompose(still + moving, model="additive")
    assert np.ptp(result.reflectance - still) < 1e-9
    assert np.ptp(result.illumination(still + moving[7]) - moving[7]) < 1e-9
    assert (
        min(np.ptp(baseline(still + moving) - still) for baseline in (fi.temporal_min, fi.temporal_median))
        > 0.1
    )


_MIT_SCORES = {
    "box": 0.01881, "cup2": 0.00351, "deer": 0.04275, "dinosaur": 0.02784,
    "frog1": 0.04632, "raccoon": 0.01671, "teabag1": 0.01509, "turtle": 0.02646,
}  # fmt: skip


@pytest.mark.parametrize("name", _MIT_SCORES)
def test_the_mit_objects_score_as_the_data_sets_own_baseline_does(data, name):
    def read(stem):
        return grey(fi.read_image(data / "mit" / name / f"{stem}.png")) / 255

    mask = read("mask") > 0
    estimate = fi.decompose(
        [read(f"light{index:02d}") for index in range(1, 11)], floor=3, mask=mask
    ).reflectance
    shading = read("diffuse") / np.where(mask, estimate, 1)
    score = (
        local_error(estimate, read("reflectance"), mask) + local_error(shading, read("shading"), mask)
    ) / 2
    assert score == pytest.approx(_MIT_SCORES[name], abs=2e-4)


def test_each_channel_and_part_has_the_level_of_a_typical_frame(rng):
    scene = rng.uniform(0.2, 1, (70, 90, 3))
    mask = np.ones((70, 90), bool)
    mask[:, 40] = mask[10, :5] = mask[:10, 4] = mask[68, 89] = mask[69, 88] = (
        False  # Four parts, one a lone pixel.
    )
    gains = np.array([0.5, 0.7, 1, 1.1, 1.6])[:, None, None, None] * [1, 0.8, 0.5]
    result = fi.decompose(scene * gains, mask=mask, screen=False)
    np.testing.assert_allclose(result.reflectance, scene * gains[2] * mask[..., None], rtol=1e-4)


def test_missing_samples_are_left_out_even_where_they_split_the_frame(rng):
    scene = rng.uniform(0.2, 1, (20, 30, 2))
    frames = np.where(rng.random((9, 20, 30, 2)) < 0.05, np.nan, scene)
    frames[:, :, 10, 0] = frames[:, 5, 20] = np.nan
    seen = np.isfinite(frames).any(axis=0)
    np.testing.assert_allclose(fi.decompose(frames, screen=False).reflectance, scene * seen, rtol=1e-4)


def test_the_order_of_the_frames_and_their_units_do_not_matter(rng):
    frames = shadowed(150).astype(np.float32)
    expected = fi.decompose(frames).reflectance
    np.testing.assert_array_equal(fi.decompose(rng.permutation(frames)).reflectance, expected)
    np.testing.assert_allclose(fi.decompose(frames / 2**20).reflectance * 2**20, expected, rtol=1e-4)


@pytest.mark.parametrize("count", [256, 65_536, 70_000])
def test_no_counter_wraps(rng, count):
    frames = rng.integers(1, 256, (count, 2, 3, 1), np.uint8)
    result = fi.decompose(frames, transfer="linear", floor=1e-3, screen=False)
    ratio = np.log(result.reflectance / decomposition.reflectance(frames, "linear", 1e-3))
    assert np.ptp(ratio) < 1e-5 and result.report.frames_used == count


def test_the_lit_frames_decide_among_more_black_ones():
    lit = shadowed(5)
    result = fi.decompose(np.concatenate([np.zeros_like(lit[:3]), lit, np.zeros_like(lit[:3])]))
    np.testing.assert_array_equal(result.reflectance, fi.decompose(lit).reflectance)
    assert [name for name, _ in result.report.skipped] == [f"frame {index}" for index in (0, 1, 2, 8, 9, 10)]


@pytest.mark.parametrize("shape", [(30, 40), (5, 40)])
@pytest.mark.parametrize("filters", [["forward", "sobel"], ["forward", "gaussian"]])
def test_a_filter_bank_recovers_a_scene_under_changing_exposure(rng, filters, shape):
    scene = rng.uniform(0.2, 1, shape)
    frames = scene * np.array([0.7, 1, 1.2])[:, None, None]
    np.testing.assert_allclose(fi.decompose(frames, filters=filters).reflectance, scene, rtol=1e-4)


def test_filters_change_the_result_and_a_blind_bank_is_refused():
    frames = shadowed(4)
    assert_same(fi.decompose(frames, filters="forward"), plain := fi.decompose(frames))
    assert not np.allclose(
        fi.decompose(frames, filters=["forward", "sobel"]).reflectance, plain.reflectance, 1e-3
    )
    with pytest.raises(fi.InputError, match="forward"):
        fi.decompose(frames, filters="sobel")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "mean"}, "method='mean'.*median"),
        ({"model": "log"}, "model='log'"),
        ({"model": "additive", "method": "refined"}, "multiplicative"),
        ({"method": "refined", "filters": ["forward", "sobel"]}, "no filters"),
        ({"transfer": "rec"}, "transfer='rec'"),
        ({"floor": 0}, "floor=0"),
        ({"floor": float("nan")}, "floor=nan"),
        ({"mask": np.ones((3, 3))}, r"\(3, 3\).*\(24, 32\)"),
        ({"mask": np.zeros((24, 32))}, "False everywhere"),
        ({"memory": "lots"}, "memory='lots'"),
        ({"threads": 0}, "threads=0"),
        ({"selection": slice(3)}, "Selection"),
        ({"scratch": __file__}, "scratch="),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(fi.InputError, match=message):
        fi.decompose(shadowed(3), **options)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ones((8, 8, 3)), "one colour image"),
        ([], "no frames"),
        (iter([]), "no frames"),
        ([np.ones(4)], "shape"),
    ],
)
def test_what_is_no_sequence_is_refused(source, message):
    with pytest.raises(fi.InputError, match=message):
        fi.decompose(source)
