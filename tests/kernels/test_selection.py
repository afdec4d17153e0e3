"""Explicit vector code stays inside its buffers, and reads nothing from them that it has not written."""

import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.ops.selection import selection_buffers

GUARD = 1024


@pytest.fixture(params=[0x00, 0xFF])
def guarded(request, monkeypatch):
    """Gives the kernels buffers that are full of one byte, between margins that must keep it."""
    margins = []

    def between_guards(array):
        raw = np.full(array.nbytes + 2 * GUARD, request.param, np.uint8)
        margins.extend([raw[:GUARD], raw[-GUARD:]])
        return raw[GUARD:-GUARD].view(array.dtype).reshape(array.shape)

    def buffers(*arguments):
        return tuple(map(between_guards, selection_buffers(*arguments)))

    for module in ("gradient_median", "median"):
        monkeypatch.setattr(f"fastintrinsic.ops.{module}.selection_buffers", buffers)
    monkeypatch.setattr(
        "fastintrinsic.ops.gradient_median.aligned_empty", lambda *form: between_guards(np.empty(*form))
    )
    yield
    assert margins and all((margin == request.param).all() for margin in margins)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_buffers(rng, guarded, dtype):
    for count in (1, 17, 113, 128, 129, 256, 289):
        frames = rng.integers(1, 256, (count, 3, 43, 3)).astype(dtype)
        for axis in (0, (1, 2, 3), None):
            np.testing.assert_array_equal(fi.median(frames, axis), np.median(frames, axis))
        dx, _ = fi.gradient_median(frames, transfer="linear")
        expected = np.median(np.diff(np.log(frames, dtype=float), axis=2), axis=0)
        np.testing.assert_allclose(dx, expected, atol=4e-6)
