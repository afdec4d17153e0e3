import numpy as np
import pytest

from fastintrinsic.kernels.fft import fft
from fastintrinsic.kernels.transpose import transpose
from fastintrinsic.kernels.vectors import VECTOR_BYTES
from fastintrinsic.ops.fft_plans import plan_fft, smooth_length
from fastintrinsic.runtime.jit import kernel

GUARD = 256


@kernel
def run_fft(plan, data):
    fft(plan, data)


@kernel
def run_transpose(source, stride, target, offsets):
    transpose((source, 1, stride), (target, 2, offsets))


def test_every_small_length_and_some_long_ones_match_numpy(rng):
    lanes = VECTOR_BYTES // 8
    for length in [*range(1, 70), 101, 202, 750, 1001, 1009, 1024, 1500, 2018, 4096]:
        plan = plan_fft(length, np.dtype(np.float64))
        signal = rng.normal(size=(length, lanes)) + 1j * rng.normal(size=(length, lanes))
        data = np.full(plan.size + 2 * GUARD, np.nan)
        starts = np.stack([np.arange(length) * 2 * lanes, plan.outputs[:length]])
        inputs, outputs = starts[..., None] + np.arange(lanes) + GUARD
        data[inputs], data[inputs + lanes] = signal.real, signal.imag
        run_fft(plan, data[GUARD:-GUARD])
        spectrum = data[outputs] + 1j * data[outputs + lanes]
        np.testing.assert_allclose(spectrum, np.fft.fft(signal, axis=0), rtol=0, atol=1e-14 * length)
        assert np.isnan(data[:GUARD]).all() and np.isnan(data[-GUARD:]).all()


def test_smooth_lengths():
    assert [smooth_length(least, 2) for least in (1, 7, 13, 257)] == [2, 8, 16, 270]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transpose_takes_a_stride_or_offsets(rng, dtype):
    lanes = VECTOR_BYTES // np.dtype(dtype).itemsize
    source, target = rng.random((lanes, lanes + 3), dtype), np.zeros((lanes, lanes + 4), dtype)
    order = rng.permutation(lanes)
    run_transpose(source.ravel(), lanes + 3, target.ravel(), order * (lanes + 4))
    np.testing.assert_array_equal(target[order], np.pad(source[:, 1:-2].T, [(0, 0), (2, 2)]))
