import csv

import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.io.sources import open_source
from fastintrinsic.ops.display import display_codes
from fastintrinsic.ops.transfer import from_linear, to_linear

GAINS = np.array([1, 1.3, 0.8, 1, 1.2, 0.7, 1, 1.1, 0.9])


@pytest.fixture(scope="module")
def scene():
    """A texture, and light that flickers while a shadow crosses it."""
    texture = np.random.default_rng(0).uniform(0.15, 0.4, (17, 45, 3))
    light = np.ones((9, 17, 45, 1)) * GAINS[:, None, None, None]
    for time, plane in enumerate(light):
        plane[:, 5 * time : 5 * time + 4] *= 0.3
    return texture * 0.3 ** (4 / 45), light / 0.3 ** (4 / 45)  # The typical frame's mean log light is 0.


def decomposed(scene, dtype=np.uint8, **options):
    frames = from_linear(scene[0] * scene[1], "srgb" if dtype == np.uint8 else "linear", dtype)
    return fi.decompose(frames, screen=False, **options), frames


def lit(scene):
    return scene[1].max(axis=(1, 2), keepdims=True)


def read_all(folder):
    return np.stack([fi.read_image(path) for path in sorted(folder.iterdir())])


@pytest.mark.parametrize("transfer", ["srgb", "linear", 2.2])
def test_display_codes_are_the_transfer_function(transfer):
    linear = np.r_[np.linspace(-0.1, 1.1, 5001), np.geomspace(1e-7, 1, 999), np.nan, np.inf]
    errors = display_codes(3 * linear, transfer, 3).astype(int) - from_linear(linear, transfer, np.uint8)
    assert np.abs(errors).max() <= 1
    assert np.count_nonzero(errors) < 0.03 * len(linear)
    codes = np.arange(256, dtype=np.uint8)
    np.testing.assert_array_equal(display_codes(to_linear(codes, transfer), transfer, 1), codes)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_illumination_has_one_tone_scale(scene, tmp_path, dtype):
    result, _ = decomposed(scene, dtype)
    export = fi.export_frames(result, tmp_path / "light", threads=2)
    pictures = read_all(export.path)
    assert (export.frames, pictures.dtype) == (9, np.uint16 if dtype == np.uint16 else np.uint8)
    assert 1.2 < export.white < 1.6
    shown = to_linear(pictures, "linear" if dtype == np.uint16 else "srgb") * export.white
    np.testing.assert_allclose(shown, np.minimum(scene[1], export.white).repeat(3, axis=3), rtol=0.06)


def test_exr_holds_the_illumination_itself(scene, tmp_path):
    result, frames = decomposed(scene)
    result.save(tmp_path / "result.npz")
    fi.export_frames(fi.load(tmp_path / "result.npz"), tmp_path / "light", source=iter(frames), format="exr")
    np.testing.assert_allclose(
        read_all(tmp_path / "light") * result.reflectance, to_linear(frames, "srgb"), rtol=1e-6
    )


def test_video_keeps_the_size_and_the_order(scene, tmp_path):
    export = fi.export_frames(decomposed(scene)[0], tmp_path / "light.mp4", white=2)
    shown = to_linear(np.stack([frame.load().data for frame in open_source(export.path)]), "srgb")
    assert shown.shape == (9, 17, 45, 3)
    np.testing.assert_allclose(2 * np.median(shown, axis=(1, 2, 3)), scene[1].max(axis=(1, 2, 3)), rtol=0.05)


def test_a_signed_layer_is_shown_about_grey(scene, tmp_path):
    result, frames = decomposed(scene, np.uint16, model="additive")
    export = fi.export_frames(result, tmp_path / "layer", white=0.5)
    np.testing.assert_allclose(
        read_all(export.path) / 65535 - 0.5, frames / 65535 - result.reflectance, atol=1e-4
    )
    with pytest.raises(fi.InputError, match="additive"):
        fi.export_frames(result, tmp_path / "flat", "shadow_free")


def test_shadow_free_frames_keep_the_level_of_the_light(scene, tmp_path):
    export = fi.export_frames(decomposed(scene)[0], tmp_path / "flat", "shadow_free", format="exr")
    np.testing.assert_allclose(read_all(export.path), scene[0] * lit(scene), rtol=0.05)


@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_deflickered_frames_keep_their_shadows(scene, tmp_path, dtype):
    result, _ = decomposed(scene, dtype)
    export = fi.export_frames(result, tmp_path / "steady", "deflickered", format="exr", window=None)
    np.testing.assert_allclose(
        list(export.gains.values()), 1 / lit(scene)[:, 0, 0].repeat(3, axis=1), rtol=0.02
    )
    np.testing.assert_allclose(read_all(export.path), scene[0] * scene[1] / lit(scene), rtol=0.05)


def test_gains_keep_slow_change_and_leave_black_frames_alone(rng):
    dusk, flicker = np.exp(-np.arange(90) / 40), np.exp(rng.normal(0, 0.1, 90))
    frames = rng.uniform(0.2, 0.8, (6, 7)) * (dusk * flicker)[:, None, None]
    frames[-1] = 0
    gains = np.concatenate(list(fi.flicker_gains(fi.decompose(frames, screen=False)).values()))
    assert np.log(gains * flicker)[8:-8].std() < 0.035
    assert gains[-1] == 1


def test_clipped_highlights_stay_white(scene, tmp_path):
    frames = decomposed(scene)[1]
    frames[:, :3] = 255
    export = fi.export_frames(
        fi.decompose(frames, screen=False), tmp_path / "steady", "deflickered", window=None
    )
    assert (read_all(export.path)[:, :3] == 255).all()


def test_inputs_are_never_overwritten(scene, tmp_path):
    folder = fi.export_frames(decomposed(scene)[0], tmp_path / "frames", "deflickered").path
    before = read_all(folder)
    with pytest.raises(fi.InputError, match="input"):
        fi.export_frames(fi.decompose(folder, screen=False), folder)
    np.testing.assert_array_equal(read_all(folder), before)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a", {"layer": "shading"}),
        ("a", {"layer": np.ones((2, 2))}),
        ("a", {"format": "gif"}),
        ("a", {"white": 0}),
        ("a", {"layer": "deflickered", "window": 0}),
        ("a", {"layer": "deflickered", "source": iter([])}),
        ("a.png", {}),
    ],
)
def test_bad_options_write_nothing(scene, tmp_path, name, options):
    with pytest.raises(fi.InputError):
        fi.export_frames(decomposed(scene)[0], tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("replace", "left"), [(False, 9), (True, 4)])
def test_a_shorter_sequence_in_an_old_folder(scene, tmp_path, replace, left):
    result, frames = decomposed(scene)
    fi.export_frames(result, tmp_path)
    for name in "000008 edited.png", "000008.txt", "12.png":
        (tmp_path / name).touch()
    fi.export_frames(result, tmp_path, source=frames[:4], replace=replace)
    assert len(list(tmp_path.iterdir())) == left + 3


def test_the_commands(scene, tmp_path, cli):
    frames = decomposed(scene)[1]
    np.save(tmp_path / "frames.npy", frames)
    fi.write_image(tmp_path / "logo.png", np.full((5, 5), 200, np.uint8))
    cli("decompose", "frames.npy", "-o", "out", "--no-screen", "--illumination", "--deflicker", cwd=tmp_path)
    assert len(read_all(tmp_path / "out" / "illumination")) == 9
    table = list(csv.DictReader((tmp_path / "out" / "gains.csv").read_text().splitlines()))
    assert float(table[1]["gain_2"]) == pytest.approx(1 / 1.3, rel=0.05)

    cli(
        "composite",
        "logo.png",
        "frames.npy",
        "-o",
        "out",
        "--at",
        "4,0,6,45",
        "--result",
        "out/result.npz",
        cwd=tmp_path,
    )
    rendered = read_all(tmp_path / "out" / "composite")
    np.testing.assert_array_equal(rendered[:, 10:], frames[:, 10:])
    np.testing.assert_allclose(
        to_linear(rendered[:, 4:10], "srgb"), 0.578 * scene[1][:, 4:10].repeat(3, 3), rtol=0.07
    )
    assert (
        "--at"
        in cli("composite", "logo.png", "frames.npy", "-o", "out", "--at", "1", cwd=tmp_path, status=1).stderr
    )
