import json

import numpy as np
import pytest
from typer.testing import CliRunner

import fastintrinsic as fi
from fastintrinsic.cli.app import app
from tests.reference.harmonics import directions

UP = directions(32, 64)[..., 2].astype(np.float32)


def run(*arguments):
    return CliRunner().invoke(app, ["harmonics", *map(str, arguments)], catch_exceptions=False).output


@pytest.fixture
def sky(tmp_path):
    fi.write_image(tmp_path / "sky.exr", (2 + UP)[..., None] * np.float32([1, 2, 3]))
    return tmp_path / "sky.exr"


def test_the_program_prints_and_saves(cli, sky):
    printed = cli("harmonics", sky, "--lmax", 8, "-o", sky.with_suffix(".json")).stdout
    saved = json.loads(sky.with_suffix(".json").read_text())
    expected = np.zeros((81, 3))
    expected[[0, 2]] = np.outer([2, 3**-0.5], [1, 2, 3]) * np.sqrt(4 * np.pi)
    np.testing.assert_allclose(saved["coefficients"], expected, atol=1e-4)
    assert saved["format_version"] == 1 and saved["channels"] == ["R", "G", "B"] and len(saved["power"]) == 9
    assert "7.0898" in printed and "Mean power" in printed


@pytest.mark.parametrize(
    ("layout", "shape"),
    [("complex", (3, 3, 3)), ("real", (9, 3)), ("healpy", (3, 6)), ("pyshtools", (3, 2, 3, 3))],
)
def test_layouts(sky, layout, shape):
    run(sky, "--layout", layout, "-o", sky.with_suffix(".NPY"))
    assert np.load(sky.with_suffix(".NPY")).shape == shape


def test_y_up_moves_the_zenith_to_y(sky):
    run(sky, "--lmax", 1, "--y-up", "--layout", "real", "-o", sky.with_suffix(".npy"))
    np.testing.assert_allclose(
        np.load(sky.with_suffix(".npy"))[1:, 0], [np.sqrt(4 * np.pi / 3), 0, 0], atol=1e-5
    )


def test_pixels_without_a_logarithm_are_reported_and_left_out(tmp_path):
    pixels = np.where(UP > -0.5, np.exp(np.float32(3)), 0)
    pixels[4, 4:7] = np.nan, np.inf, -1e-3
    fi.write_image(tmp_path / "holes.exr", pixels)
    printed = run(tmp_path / "holes.exr", "--log", "--lmax", 8, "-o", tmp_path / "out.json")
    saved = json.loads((tmp_path / "out.json").read_text())
    assert "left out: 2" in printed and "window" in printed
    assert saved["non_finite_pixels"] == 2 and saved["coverage"] == pytest.approx(0.75, abs=0.02)
    assert saved["power"][0] == pytest.approx([4 * np.pi * 9]) and np.max(saved["power"][1:]) < 1e-9


def test_a_black_map_has_no_slope_and_no_logarithm(tmp_path):
    fi.write_image(tmp_path / "black.exr", UP * 0)
    assert "(degrees" not in run(tmp_path / "black.exr", "--lmax", 8)
    with pytest.raises(fi.InputError, match="positive"):
        run(tmp_path / "black.exr", "--log")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--lmax", 32], "at most 31"),
        (["-o", "out.txt"], r"\.npy or \.json"),
        (["--layout", "healpy"], r"ends in \.npy"),
        (["--layout", "other", "-o", "out.npy"], "one of"),
    ],
)
def test_refusals_write_nothing(sky, monkeypatch, options, message):
    monkeypatch.chdir(sky.parent)
    with pytest.raises(fi.InputError, match=message):
        run(sky, *options)
    assert list(sky.parent.iterdir()) == [sky]


def test_a_real_probe_has_the_slope_of_natural_light(data, tmp_path):
    run(data / "probes/beach_probe.hdr", "--log", "--lmax", 64, "-o", tmp_path / "out.json")
    assert -2.9 < json.loads((tmp_path / "out.json").read_text())["slope"][0] < -1.7
