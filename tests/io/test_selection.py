from datetime import date, datetime

import numpy as np
import pytest
from PIL import Image

import fastintrinsic as fi
from fastintrinsic.cli.selection_options import parse_selection
from fastintrinsic.io.selection import Selection
from fastintrinsic.io.sources import open_source
from fastintrinsic.io.times import capture_time


@pytest.mark.parametrize(
    ("name", "name_format"),
    [
        ("2023-06-14T15_04_00.jpg", None),
        ("cam2_20230614_150400.png", None),
        ("202306141504.jpg", None),
        ("PXL_20230614_150400123.jpg", None),
        ("2023.06.14 15h04.jpg", None),
        ("shot 2023-06-14 at 03.04.00 PM.png", None),
        ("backup 2024-01-01/2023_06_14_15_04.jpg", None),
        ("cam1_14-06-2023_1504.jpg", "%d-%m-%Y_%H%M"),
        ("2023/6/14/1504.jpg", "%Y/%m/%d/%H%M"),
        ("061423 3.04pm.jpg", "%m%d%y %I.%M%p"),
        ("1686755040.jpg", "%s"),
    ],
)
def test_times_in_names(name, name_format):
    assert capture_time(name, name_format, needs_hour=True) == datetime(2023, 6, 14, 15, 4)


@pytest.mark.parametrize(
    "name",
    [
        "03-04-2023_1200.jpg",
        "03-04-2023-12-05-30.jpg",
        "230614120000.jpg",
        "1686755040.jpg",
        "20230614_0012.jpg",
        "2023-06-14.jpg",
        "2023-02-31T12_00.jpg",
        "2023-06-14T12_00/img1.jpg",
    ],
)
def test_ambiguous_times_are_not_guessed(name):
    with pytest.raises(fi.InputError, match="name_format"):
        capture_time(name, None, needs_hour=True)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_exif_comes_before_the_name_and_its_change_time_after(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"2021-01-01.{suffix}"
    exif[0x0132] = "2022:01:01 00:00:00"
    Image.new("L", (4, 4)).save(path, exif=exif)
    assert capture_time(str(path), None, needs_hour=False).year == 2021
    exif.get_ifd(0x8769)[0x9003] = "2020:01:01 00:00:00"
    Image.new("L", (4, 4)).save(path, exif=exif)
    assert capture_time(str(path), None, needs_hour=False).year == 2020


@pytest.fixture
def folder(tmp_path):
    """Three days of four empty files, so that any decoding would fail."""
    for day in (1, 2, 3):
        for hour in (0, 6, 12, 18):
            (tmp_path / f"2023-06-0{day}T{hour:02}_00.jpg").touch()
    return tmp_path


@pytest.mark.parametrize(
    ("options", "indices"),
    [
        ({"dates": ("2023-06-02", "2023-06-02")}, [4, 5, 6, 7]),
        ({"dates": (None, date(2023, 6, 1))}, [0, 1, 2, 3]),
        ({"dates": ("2023-06-03T06:00", None)}, [9, 10, 11]),
        ({"hours": (6, 12)}, [1, 5, 9]),
        ({"hours": ("17:30", 0.5)}, [0, 3, 4, 7, 8, 11]),
        ({"hours": (12, 24), "frames": slice(3, None, 2)}, [3, 7, 11]),
    ],
)
def test_dates_and_hours(folder, options, indices):
    source = open_source(folder, selection=Selection(**options))
    assert [frame.index for frame in source] == indices and source.count == len(indices)


def test_an_undated_file_is_a_bad_frame(folder):
    fi.write_image(folder / "latest.png", np.ones((2, 2), np.uint8))
    *_, last = open_source(folder, selection=Selection(hours=(6, 12)))
    with pytest.raises(fi.InputError, match=r"latest\.png has no date"):
        last.load()


def test_selections_that_cannot_apply(folder):
    for source, selection, cause in [
        (folder, Selection(hours=(1, 2)), "none of the 12"),
        (folder, Selection(hours=(1, 2), name_format="%d.%m.%Y %H"), "name_format"),
        (np.ones((2, 5, 5)), Selection(hours=(1, 2)), "image files"),
        (np.ones((2, 5, 5)), Selection(crop=(0, 3, 2, 3)), "does not fit"),
        (np.ones((2, 5, 5)), Selection(frames=slice(2, None)), "past the last"),
    ]:
        with pytest.raises(fi.InputError, match=cause):
            open_source(source, selection=selection)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("frames", [5, slice(-3, None), slice(5, 2), slice(0, 9, 0)]),
        ("crop", [(1, 2, 3), (0, 0, 0, 5), (0.5, 0, 2, 2)]),
        (
            "dates",
            ["2023-06-01", ("01/02/2023", None), ("2023-06-02", "2023-06-01"), ("2023-06-01T00:00Z", None)],
        ),
        ("hours", [(9, 9), (9, 25), "19", ("nine", 10)]),
        ("name_format", ["%H%M", "%Y%m%d%q", "%Y%m%d%d"]),
    ],
)
def test_bad_options(name, values):
    for value in values:
        with pytest.raises(fi.InputError, match=name):
            Selection(**{name: value})


def test_command_line_spelling():
    parsed = parse_selection("5:", 2, "1,2,3,4", "2023-06-01..", "9-16:30", None)
    assert parsed == Selection(slice(5, None, 2), (1, 2, 3, 4), ("2023-06-01", None), (9, 16.5))
    with pytest.raises(fi.InputError, match="START:STOP"):
        parse_selection("5", 1, None, None, None, None)
