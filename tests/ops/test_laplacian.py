import numpy as np
import pytest
from scipy import optimize, stats

import fastintrinsic as fi
from fastintrinsic.ops.histogram_stream import StreamHistogram
from tests.awkward import LAYOUTS


def draws(alpha, scale, size, seed=0):
    return stats.gennorm.rvs(alpha, scale=scale, size=size, random_state=seed)


def interval_fit(counts, edges):
    """The maximum of the intervals' likelihood, by SciPy."""

    def cost(logs):
        shares = np.diff(stats.gennorm.cdf(edges, np.exp(logs[0]), scale=np.exp(logs[1])))
        return -counts @ np.log(np.maximum(shares / shares.sum(), 1e-300)) / counts.sum()

    options = {"xatol": 1e-6, "fatol": 1e-12}
    return np.exp(optimize.minimize(cost, [0, -2], method="Nelder-Mead", options=options).x)


@pytest.mark.parametrize(("alpha", "scale"), [(0.25, 1e-3), (0.55, 0.05), (1, 1e60), (2, 1e-60), (6, 3)])
def test_samples_give_scipys_fit(alpha, scale):
    samples = draws(alpha, 1, 20_000)
    expected_alpha, _, expected_scale = stats.gennorm.fit(samples, alpha, floc=0, scale=1)
    fit = fi.fit_generalized_laplacian(samples * scale)
    assert fit.alpha == pytest.approx(expected_alpha, rel=0.01)
    assert fit.scale / scale == pytest.approx(expected_scale, rel=0.01)
    assert fit.zero_share == 0
    curve = stats.gennorm(fit.alpha, scale=fit.scale / scale)
    assert fit.ks_distance == pytest.approx(stats.kstest(samples, curve.cdf).statistic, abs=2e-3)
    np.testing.assert_allclose(fit.density(samples[:9] * scale) * scale, curve.pdf(samples[:9]))


@pytest.mark.parametrize("alpha", [0.06, 0.3, 1, 3, 20])
def test_exact_bin_probabilities_give_the_parameters_back(alpha):
    edges = stats.gennorm.ppf(np.linspace(1e-6, 1 - 1e-6, 40), alpha, scale=0.3)
    fit = fi.fit_generalized_laplacian((np.diff(stats.gennorm.cdf(edges, alpha, scale=0.3)), edges))
    assert (fit.alpha, fit.scale) == pytest.approx((alpha, 0.3), rel=2e-3)
    assert fit.divergence_bits < 1e-8


@pytest.mark.parametrize(
    ("bins", "range_"), [(101, (-2, 2)), (40, (-0.3, 0.3)), (30, (0, 1)), (5000, (-4, 3))]
)
def test_histograms_give_the_interval_fit(bins, range_):
    counts, edges = np.histogram(draws(0.55, 0.05, 100_000), bins, range_)
    fit = fi.fit_generalized_laplacian((counts, edges))
    assert (fit.alpha, fit.scale) == pytest.approx(interval_fit(counts, edges), rel=3e-3)


def test_a_stream_uses_its_outliers():
    fit = fi.fit_generalized_laplacian(StreamHistogram(7, (-0.2, 0.2)).add(draws(0.55, 0.05, 200_000)))
    assert (fit.alpha, fit.scale) == pytest.approx((0.55, 0.05), rel=0.04)


@pytest.mark.parametrize("seed", range(5))
def test_few_quantised_draws(seed):
    samples = np.round(draws(0.55, 0.05, 2000, seed) / 0.05) * 0.05
    assert fi.fit_generalized_laplacian(samples).alpha == pytest.approx(0.55, abs=0.06)


QUANTISERS = {
    "rounded": lambda x: np.round(x / 0.05) * 0.05,
    "mostly zero": lambda x: np.round(x / 1.5) * 1.5,
    "no zero level": lambda x: (np.floor(x / 0.1) + 0.5) * 0.1,
    "rounding noise": lambda x: (
        np.float32(np.round(x * 20) / 20 + (base := np.linspace(0, 1, len(x)))) - np.float32(base)
    ),
    "dead zone": lambda x: np.where(np.abs(x) < 0.1, 0, x),
    "half floats": lambda x: x.astype(np.float16),
    "fine bins": lambda x: np.histogram(np.round(x / 0.05) * 0.05, 4001, (-10, 10)),
}


@pytest.mark.parametrize("name", QUANTISERS)
def test_quantised_data(name):
    fit = fi.fit_generalized_laplacian(QUANTISERS[name](draws(0.55, 0.05, 200_000)))
    assert fit.alpha == pytest.approx(0.55, abs=0.015)
    assert fit.scale == pytest.approx(0.05, rel=0.1)
    assert fit.zero_share == 0


@pytest.mark.parametrize("form", [np.asarray, QUANTISERS["rounded"], lambda x: np.histogram(x, 201, (-3, 3))])
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_a_surplus_of_zeros_is_set_apart(form, share):
    samples = draws(0.8, 0.1, 200_000)
    samples[: int(share * len(samples))] = 0
    fit = fi.fit_generalized_laplacian(form(samples))
    assert (fit.alpha, fit.scale, fit.zero_share) == pytest.approx((0.8, 0.1, share), rel=0.08)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_integers_in_any_layout(layout):
    samples = np.round(draws(0.7, 2, (200, 200))).astype(np.int16)
    counts, edges = np.histogram(samples, np.arange(-500.5, 501))
    fit = fi.fit_generalized_laplacian(LAYOUTS[layout](samples))
    assert (fit.alpha, fit.scale) == pytest.approx(interval_fit(counts, edges), rel=3e-3)


def test_a_wrong_shape_fits_badly(rng):
    assert fi.fit_generalized_laplacian(rng.normal(size=50_000)).ks_distance < 0.01
    assert fi.fit_generalized_laplacian(rng.normal(1, size=50_000)).ks_distance > 0.3


@pytest.mark.parametrize("samples", [[3.0], [3, 3, 3]])
def test_equal_samples_are_refused_by_their_value(samples):
    with pytest.raises(fi.InputError, match="every sample is 3"):
        fi.fit_generalized_laplacian(samples)


@pytest.mark.parametrize("samples", [[1, -1], [0, 0, 1], [0, 1e-30, 1e30], np.linspace(-1, 1, 999)])
def test_degenerate_samples_give_finite_numbers(samples):
    fit = fi.fit_generalized_laplacian(samples)
    assert np.isfinite(list(fit.summary().values())).all()
    assert fit.scale > 0


@pytest.mark.parametrize(
    "data",
    [np.zeros(9), [], [1, np.nan], ([0, 5, 0], [-2, -1, 1, 2]), ([0, 0], [0, 1, 2]), ([1, -1], [0, 1, 2])],
)
def test_bad_data(data):
    with pytest.raises(fi.InputError):
        fi.fit_generalized_laplacian(data)
