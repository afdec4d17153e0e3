"""Histograms, their accumulators, and the generalized Laplacian fit."""

import numpy as np

import fastintrinsic as fi
from bench.table import Peer, Race, within, workload

FRAME = 1080 * 1920


def _samples(count, dtype, seed=0):
    """Samples and a range for them. Integers wander as a photograph's pixels do."""
    noise = np.random.default_rng(seed).standard_normal(count, np.float32)
    if np.dtype(dtype).kind == "f":
        return noise.astype(dtype), (-4, 4)
    levels = min(np.iinfo(dtype).max + 1, 2**16)
    scene = 0.5 + 0.35 * np.sin(np.arange(count, dtype=np.float32) / (300 + seed)) + 0.03 * noise
    return (scene.clip(0, 0.999) * levels).astype(dtype), (0, levels)


def _nearly_equal(ours, theirs):
    """The fast peers put a few samples that lie within rounding of an edge in the wrong bin."""
    assert np.abs(ours - np.reshape(theirs, ours.shape)).sum() <= 1e-4 * ours.sum()


def _peers(samples, bins, range_, threads, weights=None):
    import boost_histogram
    import cv2
    import fast_histogram

    cv2.setNumThreads(threads)
    dimensions, size = len(samples), samples[0].size
    targets = {"must": 2, "aim": 3} if size >= FRAME else {}

    def boost():
        axes = [boost_histogram.axis.Regular(bins, *range_)] * dimensions
        return (
            boost_histogram.Histogram(*axes)
            .fill(*samples, weight=weights, threads=threads if threads > 1 else None)
            .view()
        )

    fast, ranges = (
        (fast_histogram.histogram1d, range_)
        if dimensions == 1
        else (fast_histogram.histogram2d, [range_] * 2)
    )
    peers = [
        Peer("fast-histogram", lambda: fast(*samples, bins, ranges, weights), **targets),
        Peer("boost-histogram", boost, **targets),
    ]
    if samples[0].dtype.name in ("uint8", "uint16", "float32") and weights is None:
        images, channels = [array.reshape(-1, 32) for array in samples], list(range(dimensions))
        arguments = images, channels, None, [bins] * dimensions, range_ * dimensions
        peers.append(Peer("OpenCV", lambda: cv2.calcHist(*arguments), **targets))
    return peers


_CASES = {
    "tiny": [{"count": 1024, "dtype": dtype} for dtype in ("float32", "uint8")],
    "usual": [
        *({"count": FRAME, "dtype": dtype} for dtype in ("float32", "float64", "uint8", "uint16", "int32")),
        {"count": FRAME, "dtype": "float64", "weighted": True},
    ],
    "large": [
        {"count": 10 * FRAME, "dtype": dtype, "threads": threads}
        for dtype in ("float32", "uint8")
        for threads in (1, 2)
    ],
}


@workload(**_CASES)
def histogram(count, dtype, threads=1, weighted=False):
    (samples, range_), weights = _samples(count, dtype), np.linspace(0, 1, count) if weighted else None
    np.testing.assert_array_equal(
        fi.histogram(samples, 256, range_)[0], np.histogram(samples, 256, range_)[0]
    )
    return Race(
        lambda: fi.histogram(samples, 256, range_, weights=weights, threads=threads)[0],
        _peers([samples], 256, range_, threads, weights),
        _nearly_equal,
    )


@workload(**_CASES)
def histogram2d(count, dtype, threads=1, weighted=False):
    (x, range_), (y, _) = _samples(count, dtype), _samples(count, dtype, seed=1)
    weights, bins = np.linspace(0, 1, count) if weighted else None, 128 if count >= FRAME else 16
    return Race(
        lambda: fi.histogram2d(x, y, bins, [range_] * 2, weights=weights, threads=threads)[0],
        _peers([x, y], bins, range_, threads, weights),
        _nearly_equal,
    )


@workload(
    tiny=[{"count": 1024, "bins": bins} for bins in ("automatic range", "uneven")],
    usual=[{"count": FRAME, "bins": bins} for bins in ("automatic range", "uneven")],
)
def histogram_forms(count, bins):
    samples = _samples(count, "float32")[0]
    bins = np.sinh(np.linspace(-2, 2, 101)) if bins == "uneven" else 100
    return Race(
        lambda: fi.histogram(samples, bins, threads=1)[0],
        [Peer("NumPy", lambda: np.histogram(samples, bins)[0])],
    )


@workload(tiny=[{"count": 1024}], usual=[{"count": FRAME}], large=[{"count": 10 * FRAME}])
def stream_histograms(count):
    (x, range_), (y, _) = _samples(count, "float32"), _samples(count, "float32", seed=1)

    def ours():
        single = fi.StreamHistogram(256, range_).add(x, threads=1)
        joint = fi.StreamHistogram2D(32, [range_] * 2).add(x, y, threads=1)
        return [single.std, single.kurtosis, single.counts.max(), joint.counts.max()]

    def by_numpy():
        squares = np.square(x - x.mean(dtype=float))
        variance, counts = squares.mean(), np.histogram(x, 256, range_)[0]
        joint = np.histogram2d(x, y, 32, [range_] * 2)[0]
        return [variance**0.5, squares @ squares / count / variance**2, counts.max(), joint.max()]

    return Race(ours, [Peer("NumPy", by_numpy)], lambda *pair: np.testing.assert_allclose(*pair, rtol=1e-6))


@workload(
    tiny=[{"count": 1024}],
    usual=[{"count": 500_000}],
    large=[{"count": 5_000_000, "dtype": "float32"}],
)
def generalized_laplacian(count, dtype="float64"):
    from scipy.stats import gennorm

    samples = gennorm.rvs(0.55, scale=0.05, size=count, random_state=0).astype(dtype)

    def ours():
        fit = fi.fit_generalized_laplacian(samples, threads=1)
        return fit.alpha, fit.scale

    targets = {"must": 50, "aim": 200} if count >= 500_000 else {}
    return Race(
        ours,
        [Peer("scipy.stats.gennorm.fit", lambda: gennorm.fit(samples, floc=0)[::2], **targets)],
        within(3e-3),
    )
