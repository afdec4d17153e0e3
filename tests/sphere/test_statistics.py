import json
import os

import numpy as np
import pytest
from scipy import ndimage

import fastintrinsic as fi
from fastintrinsic.sphere import checkpoint, statistics
from fastintrinsic.sphere.distributions import ELEVATIONS
from tests.reference import harmonics, illumination, spheres


def textured(seed, height=32):
    rng = np.random.default_rng(seed)
    noise = ndimage.uniform_filter(rng.laplace(size=(height, 2 * height)), 3, mode="wrap")
    return np.exp(noise * rng.lognormal(0, 0.3, noise.shape)).astype(np.float32)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / "maps" / f"sky{seed}.exr" for seed in range(3)]
    for seed, path in enumerate(paths):
        fi.write_image(path, textured(seed))
    return paths


def test_every_figure_matches_an_independent_script():
    rgb = textured(0, 512)[..., None] * np.float32([1, 2, 3])
    rgb[100, 700] = 1e6
    ours, theirs = fi.illumination_statistics(rgb).maps[0].summary(), illumination.statistics(rgb, ["haar"])
    clipped = theirs["spectra"].pop("clipped")
    illumination.assert_agrees(ours, theirs, 0.02)
    assert ours["spectra"]["clipped"]["slope"] == pytest.approx(clipped["slope"], abs=0.05)


def test_an_exponential_of_z_has_uniform_log_intensity():
    z = spheres.directions("latlong", 256)[..., 2]
    stats = fi.illumination_statistics(np.exp(5 + 2 * z))
    intensity = stats.intensity
    figures = intensity.std, intensity.skewness, intensity.kurtosis, intensity.entropy_bits
    np.testing.assert_allclose(figures, [2 / np.sqrt(3), 0, 1.8, 2], atol=2e-3)
    np.testing.assert_allclose(stats.mean_by_elevation.values, 2 * np.sin(np.radians(ELEVATIONS)), atol=0.01)
    assert stats.intensity_by_elevation["30..60"].mean == pytest.approx(0.5 + np.sqrt(0.75), abs=0.01)
    assert stats.maps[0].summary()["mean_log_luminance"] == pytest.approx(5, abs=1e-3)
    assert stats.derivative.std < 1e-5
    assert stats.vertical_derivative.mean == pytest.approx(-2 * illumination.STEP * np.pi / 4, rel=1e-3)
    assert stats.adjacent.mutual_information_bits == pytest.approx(np.log2(4 / (20 / 256)), abs=0.05)
    assert stats.sum_and_difference.mutual_information_bits < 1e-6


def test_horizontal_steps_are_a_fixed_distance_on_the_sphere():
    stats = fi.illumination_statistics(np.exp(spheres.directions("latlong", 256)[..., 0]))
    assert stats.derivative.std == pytest.approx(illumination.STEP / np.sqrt(2), rel=2e-3)


@pytest.mark.parametrize("slope", [0, -2])
def test_spectral_slopes(rng, slope):
    table = harmonics.random_coefficients(rng, 100) * np.maximum(np.arange(101), 1)[:, None] ** (slope / 2)
    log = harmonics.ducc_synthesis(table, 128, 256)
    sky = np.exp(log / log.std() * 0.3)
    mask = spheres.directions("latlong", 128)[..., 2] > -0.4
    whole, partial = (
        fi.illumination_statistics(fi.EnvironmentMap(sky, mask=m)).spectra["log"] for m in (None, mask)
    )
    assert whole.slope == pytest.approx(slope, abs=0.15) and partial.slope == pytest.approx(slope, abs=0.25)
    assert np.isnan(whole.power[128:]).all()


def test_bad_pixels_are_counted_and_left_out():
    clean = textured(0, 128)
    flawed, mask = clean.copy(), np.ones(clean.shape, bool)
    flawed[10, :4], flawed[20, :3], flawed[30, :2], flawed[40, 0] = 0, -1e-4, np.inf, np.nan
    flawed[-3:], mask[-3:] = 1e9, False
    stats = fi.illumination_statistics([clean, fi.EnvironmentMap(flawed, mask=mask)])
    before, after = (one.summary() for one in stats.maps)
    assert after["pixels"] == {"used": 32768 - 778, "masked": 768, "zero": 4, "negative": 3, "not_finite": 3}
    for name in ("intensity", "derivative"):
        assert after[name]["kurtosis"] == pytest.approx(before[name]["kurtosis"], rel=0.02)


def test_flat_tiny_and_low_range_maps_are_reported(tmp_path):
    patch = np.zeros((64, 128))
    patch[30:32, 30:32] = 1
    stats = fi.illumination_statistics([np.ones((1, 2)), patch, np.full((8, 16, 3), 188, np.uint8)])
    stats.save(tmp_path / "stats.json")
    flat, small, low = json.loads((tmp_path / "stats.json").read_text())["maps"]
    assert flat["intensity"]["std"] == 0 and flat["derivative"]["alpha"] is None
    assert small["spectra"]["log"]["slope"] is None
    assert low["low_dynamic_range"] and low["mean_log_luminance"] == pytest.approx(np.log(0.503), abs=1e-3)


def test_parts_merge_into_the_whole_on_any_threads(tmp_path):
    skies = [textured(seed) ** (seed + 1) for seed in range(3)]
    whole = fi.illumination_statistics(iter(skies), threads=2)
    first, rest = (
        fi.illumination_statistics(skies[0]),
        fi.illumination_statistics(np.stack(skies[1:]), threads=1),
    )
    assert first.intensity.std < whole.intensity.std < rest.intensity.std
    first.save(tmp_path / "first.json")
    merged = fi.IlluminationStatistics.load(tmp_path / "first.json").merge(rest)
    np.testing.assert_array_equal(merged.adjacent.counts, whole.adjacent.counts)
    np.testing.assert_array_equal(
        merged.wavelets["qmf8"].marginals[2]["diagonal"].counts,
        whole.wavelets["qmf8"].marginals[2]["diagonal"].counts,
    )
    np.testing.assert_allclose(merged.spectra["linear"].power, whole.spectra["linear"].power)
    assert merged.derivative.kurtosis == pytest.approx(whole.derivative.kurtosis)
    assert [one.summary() for one in merged.maps] == [one.summary() for one in whole.maps]
    np.testing.assert_array_equal(merged.maps[0].thumbnail, whole.maps[0].thumbnail)


def test_unreadable_maps_are_named_and_skipped(files, tmp_path):
    files[0].write_bytes(files[0].read_bytes()[:500])
    with pytest.warns(UserWarning, match="skipped") as caught:
        stats = fi.illumination_statistics([files[0].parent, tmp_path / "absent.hdr", np.zeros((4, 8)), None])
    assert [one.name for one in stats.maps] == [str(path) for path in files[1:]]
    assert [one.name for one in stats.skipped] == [
        str(files[0]),
        str(tmp_path / "absent.hdr"),
        "map 2",
        "map 3",
    ]
    assert len(caught) == 4
    for maps, message in ((files[0], "sky0"), ([], "empty"), (3, "give paths")):
        with pytest.raises(fi.InputError, match=message):
            fi.illumination_statistics(maps)


@pytest.mark.parametrize("seconds_per_part", [0, 1e9])
def test_a_second_run_measures_only_new_maps_and_changed_parts(
    files, tmp_path, monkeypatch, seconds_per_part
):
    read, load = [], statistics.load_environment
    monkeypatch.setattr(checkpoint, "SECONDS_PER_PART", seconds_per_part)
    monkeypatch.setattr(
        statistics, "load_environment", lambda path, *rest: read.append(path) or load(path, *rest)
    )

    def run(paths, expected_reads):
        read.clear()
        resumed = fi.illumination_statistics(paths, checkpoint=tmp_path / "progress", threads=1)
        assert read == expected_reads and [one.name for one in resumed.maps] == list(map(str, paths))
        fresh = fi.illumination_statistics(paths)
        np.testing.assert_array_equal(resumed.derivative.counts, fresh.derivative.counts)

    run(files[1:], files[1:])
    run(files, files[:1])
    fi.write_image(files[1], textured(9))
    os.utime(files[1], (0, 0))
    run(files, files[1:] if seconds_per_part else files[1:2])
    run(files[:1], [])
    (part,) = (tmp_path / "progress").iterdir()
    part.write_text("{")
    run(files[:1], files[:1])


def test_a_cluster_gives_the_same_result_and_outlives_a_failed_map(files, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 1,
        "processes": False,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster:
        remote = fi.illumination_statistics(files, scheduler=cluster.scheduler_address)
        with monkeypatch.context() as patch, pytest.warns(UserWarning, match="sky1.exr: ZeroDivisionError"):
            load = statistics.load_environment
            patch.setattr(
                statistics, "load_environment", lambda path, _: 1 / (path != files[1]) and load(path)
            )
            assert len(fi.illumination_statistics(files, scheduler=cluster.scheduler_address).maps) == 2
    assert remote.summary() == fi.illumination_statistics(files).summary()


def test_stats_command(files, tmp_path, cli):
    files[2].write_text("not an image")
    finished = cli("stats", files[0].parent, "-o", tmp_path / "out")
    assert "sky2.exr" in finished.stderr and "2 maps measured, 1 skipped" in finished.stdout
    written = json.loads((tmp_path / "out/stats.json").read_text())
    assert written["format_version"] == 1 and written["skipped"][0]["name"] == str(files[2])
    for figures in (written, *written["maps"]):
        assert all(figures["intensity"][name] for name in ("std", "skewness", "kurtosis", "entropy_bits"))
        assert all(figures["derivative"][name] for name in ("std", "kurtosis", "alpha", "scale"))


def test_the_seven_probes(data):
    stats = fi.illumination_statistics(data / "probes/*_probe.hdr", projection="angular")
    intensity, derivative = stats.intensity, stats.derivative
    np.testing.assert_allclose(
        [intensity.std, intensity.entropy_bits, derivative.std], [1.305, 2.226, 0.233], atol=0.002
    )
    shape = [intensity.skewness, intensity.kurtosis, derivative.kurtosis, derivative.fit.alpha]
    np.testing.assert_allclose(shape, [1.19, 5.2, 46, 0.41], rtol=0.02)
    assert derivative.fit.scale == pytest.approx(0.007, abs=5e-4)
