import json
import math

import numpy as np
import pytest
from scipy import stats

from fastintrinsic import InputError
from fastintrinsic.ops.histogram_stream import StreamHistogram, StreamHistogram2D
from tests.awkward import LAYOUTS


def through_json(stream):
    return type(stream).from_dict(json.loads(json.dumps(stream.to_dict(), allow_nan=False)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("dtype", "offset"), [("f4", 0), ("f8", 1e9), ("i2", 0)])
def test_batches_and_merges_equal_the_whole(rng, layout, dtype, offset):
    samples = (rng.gamma(2, 3, 70_000) + offset).astype(dtype)
    range_ = offset + 1, offset + 20
    first, second = StreamHistogram(19, range_), StreamHistogram(19, range_)
    first.add(LAYOUTS[layout](samples[:60_000].reshape(200, 300))).add(samples[:0])
    stream = through_json(first).merge(second.add(samples[60_000:60_001]).add(samples[60_001:]))
    exact = samples.astype(float) - offset
    np.testing.assert_array_equal(stream.counts, np.histogram(exact, 19, (1, 20))[0])
    assert (stream.below, stream.above, stream.count) == ((exact < 1).sum(), (exact > 20).sum(), 70_000)
    np.testing.assert_allclose(
        [stream.mean - offset, stream.std, stream.skewness, stream.kurtosis],
        [exact.mean(), exact.std(), stats.skew(exact), stats.kurtosis(exact, fisher=False)],
        rtol=1e-6,
    )


def test_weights_act_as_repeats(rng):
    samples, repeats = rng.normal(size=(40, 50)), rng.integers(0, 4, (40, 1))
    weighted = StreamHistogram([-1, 0, 0.2, 2]).add(samples, repeats)
    repeated = StreamHistogram([-1, 0, 0.2, 2]).add(np.repeat(samples, repeats[:, 0], axis=0))
    assert through_json(weighted).summary() == pytest.approx(repeated.summary())
    assert (weighted.counts.dtype, repeated.counts.dtype) == (np.float64, np.int64)


def test_nan_and_infinity_stay_out_of_the_moments():
    stream = StreamHistogram(2, (0, 2)).add([0, 2, np.nan, np.inf, -np.inf, -np.inf])
    assert (stream.below, stream.above, stream.missing, stream.mean, stream.std) == (2, 1, 1, 1, 1)


def test_mean_of_many_float32_ones():
    stream = StreamHistogram(2, (0, 2)).add(np.broadcast_to(np.float32(1), 2**25))
    assert (stream.mean, stream.std, stream.count) == (1, 0, 2**25)
    assert math.isnan(stream.kurtosis)


def test_empty_streams_have_null_statistics():
    assert through_json(StreamHistogram(2, (0, 2))).summary()["entropy_bits"] is None
    assert StreamHistogram2D(2, [(0, 1), (0, 1)]).summary()["mutual_information_bits"] is None


def test_gaussian_entropy_and_information(rng):
    x, noise = rng.normal(size=(2, 400_000))
    entropy = math.log2(2 * math.pi * math.e) / 2
    uneven = np.sinh(np.linspace(-2.5, 2.5, 200))
    assert StreamHistogram(uneven).add(x).entropy_bits == pytest.approx(entropy, abs=0.01)
    joint = StreamHistogram2D(80, [(-5, 5), (-5, 5)]).add(x, 0.8 * x + 0.6 * noise)
    assert joint.mutual_information_bits == pytest.approx(-math.log2(0.6), abs=0.015)
    assert joint.entropy_bits == pytest.approx(2 * entropy + math.log2(0.6), abs=0.015)
    assert joint.density.sum() * (10 / 80) ** 2 == pytest.approx(1, abs=1e-4)


def test_joint_stream_counts_outliers_and_nan_apart(rng):
    x, y = rng.normal(size=(2, 30, 40))
    x[0], y[:2, :5] = np.nan, np.nan
    ranges = [(-1, 1), (-2, 1)]
    stream = StreamHistogram2D((3, 5), ranges).add(x[:9], y[:9])
    stream = through_json(stream).merge(StreamHistogram2D((3, 5), ranges).add(x[9:], y[9:]))
    expected = np.histogram2d(x.ravel(), y.ravel(), (3, 5), ranges)[0]
    np.testing.assert_array_equal(stream.counts, expected)
    assert (stream.missing, stream.outside) == (45, 1200 - 45 - expected.sum())


@pytest.mark.parametrize(
    "call",
    [
        lambda: StreamHistogram(10),
        lambda: StreamHistogram(10, (1, 1)),
        lambda: StreamHistogram([0, np.inf]),
        lambda: StreamHistogram(2, (0, 1)).merge(StreamHistogram(2, (0, 2))),
        lambda: StreamHistogram(2, (0, 1)).add([1, 2], [1, -1]),
        lambda: StreamHistogram(2, (0, 1)).add([1, 2], [1, 1, 1]),
        lambda: StreamHistogram.from_dict({"format_version": 99}),
        lambda: StreamHistogram2D(2, (0, 1)),
        lambda: StreamHistogram2D(10**5, [(0, 1), (0, 1)]),
        lambda: StreamHistogram2D(2, [(0, 1), (0, 1)]).add([1], [1, 2]),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(InputError):
        call()
