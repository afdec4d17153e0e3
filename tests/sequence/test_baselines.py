import functools

import numpy as np
import pytest

import fastintrinsic as fi
from tests.sequences import least_memory, shadowed

NAMES = ["min", "max", "mean", "median"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("shape", [(9, 11), (60, 90, 3)])
def test_they_equal_numpys_from_any_source(rng, name, dtype, shape):
    frames, ours = shadowed(100, shape).astype(dtype), getattr(fi, f"temporal_{name}")
    if dtype == np.float32:
        frames[rng.random(frames.shape) < 0.1] = np.nan
    np.testing.assert_allclose(expected := ours(frames), getattr(np, f"nan{name}")(frames, axis=0), rtol=1e-6)
    memory = least_memory(functools.partial(ours, list(frames)))
    np.testing.assert_array_equal(ours(iter(frames), memory=memory), expected, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_bad_frame_is_left_out_with_a_warning(name, caplog):
    frames, ours = shadowed(5), getattr(fi, f"temporal_{name}")
    np.testing.assert_array_equal(ours([frames[0, :5], *frames]), ours(frames))
    assert "skipped frame 0: its size" in caplog.text
    with pytest.raises(TypeError, match="mask"):
        ours(frames, mask=None)
