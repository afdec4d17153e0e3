import dataclasses
import itertools

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st

import fastintrinsic as fi
from tests.awkward import LAYOUTS, layouts

pytestmark = pytest.mark.filterwarnings("ignore:Level value")
MODES = {
    "reflect": "symmetric",
    "wrap": "periodization",
    "nearest": "constant",
    "constant": "zero",
    "mirror": "reflect",
}


def bands_of(pyramid):
    return [pyramid.approximation, *itertools.chain(*pyramid.levels)]


def assert_equals_pywavelets(pyramid, image, wavelet, atol):
    modes = [MODES[name] for name in pyramid.boundary]
    approximation, *levels = pywt.wavedec2(
        image.astype(float), wavelet, modes, len(pyramid.levels), axes=(0, 1)
    )
    expected = [approximation, *(band for h, v, d in reversed(levels) for band in (v, h, d))]
    for ours, theirs in zip(bands_of(pyramid), expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs, atol=atol)


@settings(max_examples=250)
@given(
    st.tuples(st.integers(1, 20), st.integers(1, 20) | st.integers(21, 300)),
    st.sampled_from([(), (1,), (3,)]),
    st.sampled_from(["haar", "db2", "db3", "sym4", "coif3", "bior2.2", "bior3.5", "rbio4.4"]),
    st.tuples(*[st.sampled_from(list(MODES))] * 2),
    st.integers(0, 3),
    st.sampled_from(["f8", "f8", "f4", "f2", "u1"]),
    layouts,
)
def test_pywavelets_banks_give_its_bands_and_invert(size, channels, name, boundary, levels, dtype, layout):
    if "mirror" in boundary:  # PyWavelets cannot mirror a single sample.
        size = size[0] + 8, size[1] + 8
    image = layout(np.random.default_rng(size).uniform(0, 4, size + channels).astype(dtype))
    pyramid = fi.wavelet_pyramid(image, pywt.Wavelet(name), levels, boundary=boundary)
    atol = 1e-9 if dtype == "f8" else 1e-4
    assert {band.dtype for band in bands_of(pyramid)} == {np.dtype("f8" if dtype == "f8" else "f4")}
    assert_equals_pywavelets(pyramid, image, name, atol)
    np.testing.assert_allclose(pyramid.reconstruct(), image, atol=atol)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["f4", "u1", ">f4"])
def test_haar_squares_in_strips_equal_pywavelets(rng, channels, dtype):
    image = rng.uniform(0, 4, (301, 331, channels)).astype(dtype)
    assert_equals_pywavelets(fi.wavelet_pyramid(image, "haar", 2), image, "haar", 1e-5)


@pytest.mark.parametrize("boundary", ["reflect", "wrap"])
@pytest.mark.parametrize(("name", "error"), [("haar", 1e-14), ("qmf8", 0.04), ("qmf9", 0.005)])
def test_named_wavelets_halve_and_invert_at_every_small_size(rng, name, error, boundary):
    for height, width in itertools.product(range(1, 13), repeat=2):
        image = rng.random((height, width))
        pyramid = fi.wavelet_pyramid(image, name, 2, boundary=boundary)
        assert pyramid.levels[0].diagonal.shape == (-(-height // 2), -(-width // 2))
        assert np.abs(pyramid.reconstruct() - image).max() < error
        if name == "haar":
            assert_equals_pywavelets(pyramid, image, "haar", 1e-14)


@pytest.mark.parametrize(
    ("name", "boundary", "edge_type", "sign"),
    [
        ("haar", "reflect", "reflect1", -1),
        ("qmf8", "reflect", "reflect2", 1),
        ("qmf8", "wrap", "circular", 1),
        ("qmf9", "reflect", "reflect1", 1),
        ("qmf9", "wrap", "circular", 1),
    ],
)
def test_equals_pyrtools(rng, name, boundary, edge_type, sign):
    from pyrtools.pyramids import WaveletPyramid

    image = rng.random((48, 64))
    theirs = WaveletPyramid(image, 2, name, edge_type).pyr_coeffs
    pyramid = fi.wavelet_pyramid(image, name, 2, boundary=boundary)
    np.testing.assert_allclose(pyramid.approximation, theirs["residual_lowpass"], atol=1e-7)
    for depth, level in enumerate(pyramid.levels):
        for band, ours in enumerate([sign * level.along_y, sign * level.along_x, level.diagonal]):
            np.testing.assert_allclose(ours, theirs[depth, band], atol=1e-7)


def test_every_form_of_taps_gives_the_same_bank(rng):
    image, wavelet = rng.random((30, 31)), pywt.Wavelet("db3")
    for form in (wavelet.dec_lo, np.array(wavelet.filter_bank), wavelet.filter_bank[:2]):
        pyramid = fi.wavelet_pyramid(image, form)
        assert len(pyramid.levels) == pywt.dwtn_max_level(image.shape, wavelet)
        assert_equals_pywavelets(pyramid, image, wavelet, 1e-12)
        np.testing.assert_allclose(pyramid.reconstruct(), image)


def test_along_x_sees_change_along_x():
    level = fi.wavelet_pyramid(np.tile(np.arange(4), (4, 1)), levels=1).levels[0]
    np.testing.assert_allclose(
        level, np.broadcast_to(np.reshape([-1, 0, 0], (3, 1, 1)), (3, 2, 2)), atol=1e-6
    )


def test_valid_bands_are_the_interior(rng):
    image = rng.random((21, 30))
    pyramid = fi.wavelet_pyramid(image, pywt.Wavelet("db3"), 1, boundary="valid")
    np.testing.assert_allclose(pyramid.levels[0].diagonal, pywt.dwt2(image, "db3")[1][2][2:-3, 2:-2])
    with pytest.raises(fi.InputError, match="valid"):
        pyramid.reconstruct()


@pytest.mark.parametrize("boundary", ["wrap", "constant", "reflect"])
def test_strips_and_threads_change_nothing(rng, boundary):
    image = rng.random((1101, 1003), np.float32)
    whole = fi.wavelet_pyramid(image, "qmf8", 2, boundary=boundary, threads=1)
    in_strips = fi.wavelet_pyramid(LAYOUTS["reversed"](image), "qmf8", 2, boundary=boundary, threads=3)
    assert all(map(np.array_equal, bands_of(whole), bands_of(in_strips)))
    assert np.array_equal(whole.reconstruct(threads=1), in_strips.reconstruct(threads=3))


def test_edited_bands_are_reconstructed(rng):
    image = rng.random((4, 6, 3))
    pyramid = fi.wavelet_pyramid(image, levels=1)
    for band in pyramid.levels[0]:
        band[:] = 0
    np.testing.assert_allclose(
        pyramid.reconstruct()[::2, ::2], image.reshape(2, 2, 3, 2, 3).mean(axis=(1, 3))
    )
    with pytest.raises(fi.InputError, match="must be"):
        dataclasses.replace(pyramid, approximation=np.ones((2, 2, 3))).reconstruct()


@pytest.mark.parametrize(
    "options",
    [
        {"wavelet": "db4"},
        {"wavelet": 3},
        {"wavelet": [[1, 1], [1, -1, 0]]},
        {"levels": -1},
        {"levels": 10**9},
        {"levels": 4, "boundary": "valid"},
        {"boundary": ("wrap",)},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(fi.InputError):
        fi.wavelet_pyramid(np.ones((8, 8)), **options)


@pytest.mark.parametrize("shape", [(1, 1), (3, 63), (2, 64, 3), (5, 129), (4, 250)])
@pytest.mark.parametrize("wavelet", ["haar", pywt.Wavelet("db3")])
def test_kernels_stay_inside_their_buffers(monkeypatch, shape, wavelet):
    guards = []

    def guarded(shape, dtype, pixels):
        whole = np.full(np.prod(shape) + 512, -7, dtype)
        guards.extend([whole[:256], whole[-256:]])
        return whole[256:-256].reshape(shape)

    monkeypatch.setattr("fastintrinsic.ops.wavelets._buffer", guarded)
    pyramid = fi.wavelet_pyramid(np.ones(shape, np.float32), wavelet, 2)
    np.testing.assert_allclose(pyramid.reconstruct(), 1, rtol=1e-5)
    assert (np.concatenate(guards) == -7).all()
