import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.sphere.projections import CUBE_LAYOUTS
from tests.reference import spheres


@pytest.fixture
def sky():
    return fi.EnvironmentMap((2 + spheres.directions("latlong", 16)).astype(np.float32))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".exr", ".hdr", ".pfm", ".TIF", ".png", ".jpg"])
def test_files_name_their_projection(tmp_path, sky, suffix):
    forms = [
        ("equal_area", None),
        ("mirror_ball", None),
        ("angular", None),
        *(("cube", name) for name in CUBE_LAYOUTS),
    ]
    for projection, layout in forms:
        env = fi.EnvironmentMap(sky.data / 4).to(projection, layout=layout)
        fi.write_environment(tmp_path / f"map{suffix}", env)
        back = fi.read_environment(tmp_path / f"map{suffix}")
        assert (back.projection, back.layout) == (projection, layout)
        assert back.low_dynamic_range == (suffix in (".png", ".jpg"))
        assert np.abs(back.data - env.data).mean() < (0.05 if suffix == ".jpg" else 0.005)


@pytest.mark.parametrize("suffix", [".exr", ".tif", ".hdr"])
@pytest.mark.parametrize("channels", [0, slice(3)])
def test_masks_are_written_as_alpha_or_as_black(tmp_path, sky, suffix, channels):
    mask = sky.directions()[..., 2] > 0
    fi.write_environment(tmp_path / f"map{suffix}", fi.EnvironmentMap(sky.data[..., channels], mask=mask))
    back = fi.read_environment(tmp_path / f"map{suffix}")
    np.testing.assert_array_equal(back.luminance() > 0 if suffix == ".hdr" else back.mask, mask)


def test_untagged_files_go_by_shape(tmp_path, sky, rng):
    path = tmp_path / "map.exr"
    for projection in ("latlong", "cube"):
        fi.write_image(path, sky.to(projection).data)
        assert fi.read_environment(path).projection == projection
    fi.write_image(path, sky.to("mirror_ball").data)
    with pytest.warns(UserWarning, match="read as an angular map.*mirror_ball"):
        assert fi.read_environment(path).projection == "angular"
    assert fi.read_environment(path, "mirror_ball").projection == "mirror_ball"
    for photograph in ((30, 40, 3), (9, 16, 3)):
        fi.write_image(path, rng.random(photograph, np.float32))
        with pytest.raises(fi.InputError, match=r"map\.exr.*name its projection"):
            fi.read_environment(path)


@pytest.mark.parametrize("envmap", ["latlong", "cube"])
def test_openexrs_maps_have_their_outer_pixels_on_the_edges(tmp_path, envmap):
    if envmap == "latlong":
        stored = spheres.polar(np.linspace(0, np.pi, 16)[:, None], np.linspace(np.pi, -np.pi, 32))
    else:
        centred = spheres.directions("cube", 16, "openexr")
        on_cube = centred / np.abs(centred).max(axis=-1, keepdims=True)
        stored = (on_cube * 16 / 15).clip(-1, 1)
        stored /= np.linalg.norm(stored, axis=-1, keepdims=True)
    fi.write_image(tmp_path / "map.exr", stored.astype(np.float32), attributes={"envmap": envmap})
    env = fi.read_environment(tmp_path / "map.exr")
    expected = spheres.directions(envmap, 16, "openexr")
    assert np.abs(env.data - expected).mean() < np.abs(stored - expected).mean() / 4
    fi.write_environment(tmp_path / "ours.exr", env)
    np.testing.assert_array_equal(fi.read_environment(tmp_path / "ours.exr").data, env.data)


def test_six_faces(tmp_path, sky):
    fi.write_environment(tmp_path / "sky_{face}.exr", sky)
    np.testing.assert_allclose(
        fi.read_image(tmp_path / "sky_py.exr"), 2 + spheres.cube_faces(8)["py"], atol=0.02
    )
    by_pattern = fi.read_environment(tmp_path / "sky_{face}.exr")
    (tmp_path / "sky_px.exr").rename(tmp_path / "Right.exr")
    np.testing.assert_array_equal(fi.read_environment(tmp_path).data, by_pattern.data)
    np.testing.assert_allclose(by_pattern.to("latlong").data, sky.data, atol=0.05)
    (tmp_path / "Right.exr").unlink()
    with pytest.raises(fi.InputError, match="one image for each"):
        fi.read_environment(tmp_path)


def test_convert_command(tmp_path, cli, sky):
    source, output = tmp_path / "sky.exr", tmp_path / "new" / "flat.pfm"
    probe = sky.to("angular", 64).data
    probe[32, 32] = np.nan
    fi.write_image(source, probe)
    finished = cli("convert", source, output, "--to", "equal_area", "--height", 8, "--yaw", 90)
    assert "1 pixels are transparent, NaN" in finished.stderr
    assert "--projection" in finished.stderr and "16×8 equal_area" in finished.stdout
    env = fi.read_environment(output)
    np.testing.assert_allclose(
        env.data[1:-1, :, 0], 2 + spheres.directions("equal_area", 8)[1:-1, :, 1], atol=0.03
    )
    before = source.read_bytes()
    assert "is the input" in cli("convert", source, source, "--to", "cube", status=1).stderr
    assert source.read_bytes() == before


def test_the_campus_cross_and_probe_are_one_scene(data):
    cross = fi.read_environment(data / "probes/campus_cross.hdr")
    probe = fi.read_environment(data / "probes/campus_probe.hdr", "angular")
    logs = [np.log(env.to("equal_area", 256).luminance()).ravel() for env in (cross, probe)]
    assert np.corrcoef(logs)[0, 1] > 0.999


def test_openexrs_cube_converts_to_its_latlong(data):
    cube, latlong = (
        fi.read_environment(data / f"formats/Orientation{name}.exr") for name in ("Cube", "LatLong")
    )
    ours, theirs = (env.to("latlong", 128).data for env in (cube, latlong))
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.998
    assert np.corrcoef(ours[:, ::-1].ravel(), theirs.ravel())[0, 1] < 0.8
    assert fi.EnvironmentMap(cube.data, "cube").layout == "openexr"
