import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import fastintrinsic as fi
from fastintrinsic.report.views import PLOTS


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def results():
    sky = np.random.default_rng(0).lognormal(size=(32, 64, 3)).astype(np.float32)
    made = [
        fi.decompose([sky, 2 * sky]),
        fi.illumination_statistics([sky]),
        fi.image_statistics(sky),
        fi.EnvironmentMap(sky, "latlong"),
        fi.wavelet_pyramid(sky, "haar", levels=2),
        fi.StreamHistogram(9, (0, 9)).add(sky),
        fi.StreamHistogram2D(9, [(0, 9), (0, 9)]).add(sky[0], sky[1]),
    ]
    return {type(result): result for result in made}


@pytest.mark.parametrize("kind", PLOTS, ids=lambda kind: kind.__name__)
def test_every_result_draws_each_of_its_plots_and_shows_itself(kind, results, ax):
    result = results[kind]
    for name in (draw.__name__ for draw in PLOTS[kind]):
        ax.clear()
        options = {"frame": result.reflectance} if name == "illumination" else {}
        assert result.plot(name, ax, **options) is ax and ax.has_data()
    assert "data:image/" in result._repr_html_()


def test_a_distribution_is_drawn_as_its_log_density(ax, rng):
    fi.StreamHistogram(5000, (-9, 9)).add(rng.normal(size=10**6)).plot(ax=ax)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y[abs(x) < 2], np.log10(stats.norm.pdf(x[abs(x) < 2])), atol=0.03)


def test_contours_put_x_across(ax, rng):
    points = rng.normal(size=(2, 10**4))
    fi.StreamHistogram2D(90, [(-9, 9), (-9, 9)]).add(points[0] + 4, points[1] / 4).plot(ax=ax)
    peak = ax.collections[0].get_paths()[-1].vertices
    np.testing.assert_allclose(peak.mean(axis=0), [4, 0], atol=0.3)


def test_an_unknown_kind_lists_the_known_ones(results, ax):
    with pytest.raises(fi.InputError, match="reflectance, illumination"):
        results[fi.Decomposition].plot("albedo", ax)
