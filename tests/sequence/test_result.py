"""Illumination, relighting, and saved results."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import fastintrinsic as fi
from tests.awkward import LAYOUTS
from tests.reference.gradient_median import linear
from tests.sequences import Counted, assert_same, shadowed

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "result_format_1.npz"


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("model", "combine"), [("multiplicative", np.multiply), ("additive", np.add)])
def test_the_two_layers_give_the_frame_back(dtype, model, combine):
    frames, mask = shadowed(4, (9, 13, 3)).astype(dtype), np.tri(9, 13, 5, dtype=bool)
    result = fi.decompose(frames, model=model, mask=mask)
    expected = linear(frames[1], result.transfer) * mask[..., None]
    for layout in LAYOUTS.values():
        light = result.illumination(layout(frames[1]))
        np.testing.assert_allclose(combine(result.reflectance, light), expected, rtol=1e-5)
    assert not light[~mask].any() and light.dtype == result.reflectance.dtype
    np.testing.assert_allclose(result.relight(result.reflectance, frames[1]), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_image_of_a_still_scene_is_its_frame(dtype):
    frame = shadowed(1)[0].astype(dtype)
    np.testing.assert_array_equal(fi.decompose([frame] * 3).image(), frame, strict=True)


def test_shadows_fall_across_an_edit():
    frames = shadowed(9)
    result = fi.decompose(frames)
    edited = result.reflectance.copy()
    edited[:12] *= 0.5
    halved = np.where(np.arange(24) < 12, 0.5, 1)[:, None, None]
    np.testing.assert_allclose(
        result.relight(edited, frames[2]), linear(frames[2], "srgb") * halved, rtol=1e-5
    )
    with pytest.raises(fi.InputError, match="shape"):
        result.relight(edited[1:], frames[2])


def test_illuminations_are_lazy_and_indexed_as_in_the_source():
    source = Counted(shadowed(40))
    result = fi.decompose(source, selection=fi.Selection(frames=slice(3, None, 2)))
    source.reads = 0
    first = next(result.illuminations(threads=1))
    assert (first.index, first.name, source.reads) == (3, "frame 3", 4)
    np.testing.assert_array_equal(first.illumination, result.illumination(source.frames[3]))
    assert [each.index for each in result.illuminations()] == list(range(3, 40, 2))


def test_frames_that_are_gone_or_foreign_are_asked_for():
    frames = shadowed(3)
    result = fi.decompose(iter(frames))
    with pytest.raises(fi.InputError, match="pass its frames as source"):
        result.illuminations()
    assert len(list(result.illuminations(frames))) == 3
    for call in (
        lambda: result.illumination(frames[0, 1:]),
        lambda: list(result.illuminations(frames[:, 1:])),
    ):
        with pytest.raises(fi.InputError, match="32×23"):
            call()


def test_a_saved_or_pickled_result_is_the_same(tmp_path):
    frames = shadowed(8)
    frames[2] = 0
    selection = fi.Selection(frames=slice(1, None), crop=(1, 2, 20, 28))
    result = fi.decompose(frames, mask=np.tri(24, 32, 12), transfer=2.2, align=True, selection=selection)
    result.save(tmp_path / "scene.result")
    assert [path.name for path in tmp_path.iterdir()] == ["scene.result"]
    for copy in (fi.load(tmp_path / "scene.result"), pickle.loads(pickle.dumps(result))):
        assert_same(copy, result)
        assert (copy.settings.to_json(), copy.report.skipped) == (
            result.settings.to_json(),
            [("frame 2", "blank")],
        )
        np.testing.assert_array_equal(copy.report.shifts, result.report.shifts)
        np.testing.assert_array_equal(copy.illumination(frames[4]), result.illumination(frames[4]))


def test_format_1_still_loads():
    result, frames = fi.load(FORMAT_1), shadowed(3, (6, 8, 3))
    assert (result.transfer, result.dtype, result.report.frames_used) == ("srgb", np.uint8, 3)
    np.testing.assert_allclose(
        result.reflectance * result.illumination(frames[0]), linear(frames[0], "srgb"), rtol=1e-5
    )


@pytest.mark.parametrize("content", [None, b"", FORMAT_1.read_bytes()[:1500], pickle.dumps(1)], ids=range(4))
def test_what_is_no_saved_result_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.npz").write_bytes(content)
    with pytest.raises(fi.InputError, match=r"bad\.npz"):
        fi.load(tmp_path / "bad.npz")
