"""Sequences as people really have them."""

import numpy as np
import pytest

import fastintrinsic as fi
from tests.sequences import assert_same, shadowed, write_frames


def test_bad_frames_are_skipped_and_named_even_in_first_place(tmp_path):
    frames = shadowed(6)
    write_frames(tmp_path, frames)
    fi.write_image(tmp_path / "a_resized.png", frames[0, :10])
    (tmp_path / "b_empty.jpg").touch()
    (tmp_path / "img3_truncated.png").write_bytes((tmp_path / "img3.png").read_bytes()[:900])
    for other in ("Thumbs.db", "._img1.png", "notes.txt"):
        (tmp_path / other).write_text("not a frame")
    result = fi.decompose(tmp_path)
    np.testing.assert_array_equal(result.reflectance, fi.decompose(frames).reflectance)
    skipped = {name.removeprefix(f"{tmp_path}/"): reason for name, reason in result.report.skipped}
    assert list(skipped) == ["a_resized.png", "b_empty.jpg", "img3_truncated.png"]
    assert skipped["a_resized.png"] == "its size is 32×10, while the sequence's is 32×24"
    assert [each.index for each in result.illuminations()] == result.report.indices[
        result.report.used
    ].tolist()
    with pytest.raises(fi.InputError, match=r"b_empty|a_resized"):
        fi.decompose(tmp_path, strict=True)


def test_an_odd_start_does_not_decide_the_size():
    frames, odd = list(shadowed(9)), list(shadowed(4, (10, 10, 3)))
    expected = fi.decompose(frames).reflectance
    np.testing.assert_array_equal(fi.decompose(iter(odd[:2] + frames)).reflectance, expected)
    np.testing.assert_array_equal(fi.decompose(odd + frames).reflectance, expected)
    with pytest.raises(fi.InputError, match=r"9 of 13 frames.*32×24"):
        fi.decompose(iter(odd + frames))


def test_mostly_bad_frames_are_an_error(tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.jpg").touch()
    with pytest.raises(fi.InputError, match=r"no frame can be read.*0\.jpg"):
        fi.decompose(tmp_path)
    with pytest.raises(fi.InputError, match="3 of 5 frames"):
        fi.decompose(write_frames(tmp_path, shadowed(2)))


@pytest.mark.parametrize("grey", [[0, 1, 2, 3, 4], [3, 8]])
def test_grey_frames_among_colour_ones_count_as_colour(grey):
    frames = shadowed(9, (300, 320, 3))
    frames[grey] = frames[grey][..., :1]
    mixed = [frame[..., 0] if index in grey else frame for index, frame in enumerate(frames)]
    np.testing.assert_array_equal(
        fi.decompose(iter(mixed), screen=False).reflectance, fi.decompose(frames, screen=False).reflectance
    )
    np.testing.assert_array_equal(fi.temporal_max(iter(mixed)), frames.max(axis=0))


def test_alpha_in_files_is_no_colour(tmp_path):
    frames = shadowed(5)
    write_frames(tmp_path, [np.dstack([frame, frame[..., 0]]) for frame in frames[:4]] + [frames[4]])
    assert_same(fi.decompose(tmp_path), fi.decompose(frames))


def test_mixed_depths_need_a_transfer_that_they_share():
    frames = shadowed(7)
    mixed = [*frames[:5], *(frames[5:].astype(np.uint16) * 257)]
    assert_same(fi.decompose(mixed, transfer="srgb"), fi.decompose(frames))
    for function in (fi.decompose, fi.temporal_mean):
        with pytest.raises(fi.InputError, match=r"2 of 7 frames are uint16.*transfer"):
            function(mixed)
    [(name, reason)] = fi.decompose([*shadowed(12), mixed[-1]]).report.skipped
    assert name == "frame 12" and "uint16" in reason and "transfer" in reason


def test_a_floor_in_codes_is_refused_for_integers():
    with pytest.raises(fi.InputError, match=r"floor=3 .* divide it by 255"):
        fi.decompose(shadowed(3), floor=3)


def test_a_mask_file_among_the_frames_is_no_frame_and_is_cropped_with_them(tmp_path):
    frames, mask = shadowed(5), np.tri(24, 32, 12, dtype=bool)
    fi.write_image(write_frames(tmp_path, frames) / "mask.png", mask * np.uint8(255))
    result = fi.decompose(tmp_path, mask=tmp_path / "mask.png", selection=fi.Selection(crop=(2, 3, 20, 25)))
    assert_same(result, fi.decompose(frames[:, 2:22, 3:28], mask=mask[2:22, 3:28]))
    np.testing.assert_array_equal(result.illumination(frames[0]), result.illumination(frames[0, 2:22, 3:28]))


def test_many_files_need_few_descriptors(tmp_path):
    resource = pytest.importorskip("resource")
    write_frames(tmp_path, shadowed(200, (16, 16, 3)), "jpg")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, limits[1]))
    try:
        assert fi.decompose(tmp_path, screen=False).report.frames_used == 200
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_previews_are_few_and_evenly_spread():
    frames = shadowed(100, (8, 500))
    previews = fi.decompose(iter(frames)).report.previews
    assert list(previews) == list(range(0, 100, 8))
    np.testing.assert_array_equal(previews[96][..., 0], frames[96, ::3, ::3])


def test_progress_shows_a_rate(capsys):
    fi.decompose(shadowed(3), progress=True)
    assert "frames/s" in capsys.readouterr().err
