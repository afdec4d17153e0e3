import json

import numpy as np
import pytest

from fastintrinsic import InputError, fit_generalized_laplacian, wavelet_pyramid
from fastintrinsic.ops.planar_statistics import Marginal, WaveletStatistics, wavelet_statistics
from tests.reference import planar_statistics as reference


@pytest.mark.parametrize(
    ("wavelet", "wrap_x"), [("haar", False), ("haar", True), ("qmf8", False), ("qmf8", True)]
)
def test_equals_the_reference(rng, wavelet, wrap_x):
    plane = rng.laplace(size=(151, 203)) * np.exp(rng.normal(-2, 0.4, (151, 1)))
    plane[40:44, 60:70] = np.nan
    ours = wavelet_statistics(plane, wavelet, boundary=("reflect", "wrap" if wrap_x else "reflect"))
    theirs, summary = reference.wavelet_statistics(plane, wavelet, wrap_x), ours.summary()
    for depth, level in enumerate(theirs["marginals"]):
        for band, expected in level.items():
            np.testing.assert_array_equal(ours.marginals[depth][band].counts, expected.pop("counts"))
            assert {name: summary["marginals"][depth][band][name] for name in expected} == pytest.approx(
                expected, rel=0.03
            )
    assert ours.joints.keys() == theirs["joints"].keys()
    for name, expected in theirs["joints"].items():
        np.testing.assert_array_equal(ours.joints[name].counts, expected["counts"])
        assert ours.joints[name].mutual_information_bits == pytest.approx(expected["mutual_information_bits"])
        for axis, fit in expected["sections"].items():
            assert {key: summary["joints"][name]["sections"][axis][key] for key in fit} == pytest.approx(
                fit, rel=0.01
            )


def test_white_noise_is_gaussian_and_independent_at_every_scale(rng):
    statistics = wavelet_statistics(rng.normal(0, 0.2, (512, 1024)).astype(np.float32), "haar")
    for level in statistics.marginals:
        for marginal in level.values():
            assert (marginal.std, marginal.kurtosis, marginal.fit.alpha) == pytest.approx(
                (0.2, 3, 2), rel=0.06
            )
    assert max(joint.mutual_information_bits for joint in statistics.joints.values()) < 0.005
    assert statistics.marginals[0]["along_x"].share_within(0.2) == pytest.approx(0.683, abs=0.005)


def test_a_smooth_sky_beside_texture_does_not_flatten_the_sections(rng):
    plane = rng.laplace(size=(256, 512)) * np.where(np.arange(256)[:, None] < 230, 0.004, 0.15)
    finest = wavelet_pyramid(plane, "haar", 1).levels[0]
    expected = fit_generalized_laplacian(finest.along_x[np.abs(finest.along_y) < 1 / 32])
    fit = wavelet_statistics(plane, "haar").joints["along_x/along_y"].section_fits["x"]
    assert fit.alpha == pytest.approx(expected.alpha, rel=0.15)


def test_merging_after_json_adds_the_counts(rng):
    first, second = (wavelet_statistics(rng.normal(size=(20, 30)), "qmf8") for _ in range(2))
    expected = first.joints["diagonal/parent"].counts + second.joints["diagonal/parent"].counts
    merged = WaveletStatistics.from_dict(json.loads(json.dumps(first.to_dict(), allow_nan=False))).merge(
        second
    )
    np.testing.assert_array_equal(merged.joints["diagonal/parent"].counts, expected)
    np.testing.assert_array_equal(
        merged.joints["diagonal/parent"].sections["y"][0],
        sum(each.joints["diagonal/parent"].sections["y"][0] for each in (first, second)),
    )
    assert isinstance(merged.marginals[0]["along_y"], Marginal)
    assert merged.marginals[0]["along_y"].count == 300
    with pytest.raises(InputError, match="merge"):
        merged.joints["diagonal/parent"].add([0.0], [0.0])
    with pytest.raises(InputError, match="differ"):
        merged.merge(wavelet_statistics(np.ones((4, 4)), "haar"))


@pytest.mark.parametrize("plane", [np.zeros((8, 8)), np.full((8, 8), np.nan), np.ones((1, 1))])
def test_flat_and_empty_planes_have_no_fits(plane):
    summary = json.loads(json.dumps(wavelet_statistics(plane, "haar").summary(), allow_nan=False))
    assert summary["marginals"][0]["along_x"]["alpha"] is None
    assert summary["joints"]["along_x/left"]["sections"]["y"]["scale"] is None


def test_fits_made_at_once_equal_those_made_singly(rng):
    """Stripes leave most bands without a fit, and rounding makes combs, so the runs of cells all differ."""
    stripes = np.tile(rng.laplace(size=(256, 1)), 64)
    for plane in (stripes, rng.laplace(size=(96, 96)).round() / 4):
        statistics = wavelet_statistics(plane, "haar")
        summary = statistics.summary()
        assert summary["joints"] == {name: joint.summary() for name, joint in statistics.joints.items()}
        for level, described in zip(statistics.marginals, summary["marginals"], strict=True):
            alphas = [marginal.fit and marginal.fit.alpha for marginal in level.values()]
            assert alphas == [band["alpha"] for band in described.values()]
            assert alphas.count(None) == (2 if plane is stripes else 0)
