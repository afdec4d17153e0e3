import numpy as np
import pytest

from fastintrinsic import InputError
from fastintrinsic.ops.transfer import from_linear, resolve_transfer, to_linear


def test_srgb_matches_the_standard():
    linear = to_linear(np.array([0, 10, 128, 188, 255], np.uint8), "srgb")
    np.testing.assert_allclose(linear, [0, 0.0030353, 0.2158605, 0.5028865, 1], atol=1e-7)


@pytest.mark.parametrize("transfer", ["srgb", "linear", 2.2])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, ">u2"])
def test_every_code_survives_a_round_trip(transfer, dtype):
    codes = np.arange(np.iinfo(dtype).max + 1).astype(dtype)
    np.testing.assert_array_equal(from_linear(to_linear(codes, transfer), transfer, dtype), codes)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_integers_saturate(dtype):
    stored = from_linear(np.array([-1, np.nan, 7], np.float32), "linear", dtype)
    np.testing.assert_allclose(stored, [0, 0, np.iinfo(dtype).max], rtol=1e-15)


def test_auto_follows_the_tag_and_then_the_dtype():
    assert resolve_transfer("auto", np.dtype(np.uint8), 2.2) == 2.2
    assert resolve_transfer("auto", np.dtype(np.uint8)) == "srgb"
    assert resolve_transfer("auto", np.dtype(np.uint16)) == "linear"
    with pytest.raises(InputError, match="rec709"):
        resolve_transfer("rec709", np.dtype(np.uint8))
