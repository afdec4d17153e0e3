"""Separable filters and wavelet pyramids."""

import itertools

import numpy as np

import fastintrinsic as fi
from bench.table import Peer, Race, within, workload

HD, PANORAMA = (1080, 1920), (1024, 2048)


def _image(shape, dtype):
    return (np.random.default_rng(0).random(shape, np.float32) * 255).astype(dtype)


@workload(
    tiny=[{"shape": (32, 32)}],
    usual=[
        {"shape": HD},
        {"shape": HD, "threads": 2},
        {"shape": (*HD, 3)},
        {"shape": (1001, 777)},
        {"shape": HD, "dtype": "uint8"},
        {"shape": HD, "dtype": "uint16"},
        {"shape": HD, "dtype": "float64"},
        {"shape": HD, "taps": 21},
    ],
    large=[{"shape": (4000, 6000)}, {"shape": (4000, 6000), "threads": 2}],
)
def separable_filter(shape, dtype="float32", taps=5, threads=1):
    import cv2

    cv2.setNumThreads(threads)
    image, depth = _image(shape, dtype), cv2.CV_64F if dtype == "float64" else cv2.CV_32F
    bell = cv2.getGaussianKernel(taps, taps / 5, depth).ravel()  # Symmetric taps are OpenCV's fast case.
    targets = {"must": 1.2, "aim": 2} if shape[0] > 32 and taps == 5 else {}
    return Race(
        lambda: fi.separable_filter(image, bell, bell, threads=threads),
        [
            Peer(
                "OpenCV",
                lambda: cv2.sepFilter2D(image, depth, bell, bell, borderType=cv2.BORDER_REFLECT),
                **targets,
            ),
            Peer("a copy", lambda: image.astype(bell.dtype), must=None, compare=False),
        ],
        within(1e-6),
    )


def _pywavelets_bank(name):
    import pywt

    if name != "qmf8":
        return pywt.Wavelet(name)
    analysis = np.array(fi.wavelet_pyramid([[0]], name).bank.analysis)
    return pywt.Wavelet(name, [*analysis[:, ::-1], *analysis])


def _same_bands(pyramid, coefficients):
    ours = [pyramid.approximation, *itertools.chain(*pyramid.levels)]
    theirs = [coefficients[0], *(band for h, v, d in coefficients[:0:-1] for band in (v, h, d))]
    for pair in zip(ours, theirs, strict=True):
        within(1e-5)(*pair)


@workload(
    tiny=[{"shape": (32, 32), "wavelet": "haar"}],
    usual=[
        {"shape": shape, "wavelet": wavelet} | options
        for wavelet in ("haar", "qmf8")
        for shape, options in [
            (PANORAMA, {}),
            (PANORAMA, {"dtype": "uint8"}),
            (PANORAMA, {"dtype": "float64"}),
            ((*PANORAMA, 3), {}),
            ((1001, 777), {}),
        ]
    ],
    large=[{"shape": (4000, 6000), "wavelet": "db4", "threads": threads} for threads in (1, 2)],
)
def wavelet_pyramid(shape, wavelet, dtype="float32", threads=1):
    import pywt

    image, bank = _image(shape, dtype), _pywavelets_bank(wavelet)
    ours = wavelet if wavelet in ("haar", "qmf8") else bank
    must, aim = (40, 100) if wavelet == "haar" else (15, 30)
    targets = {"must": must, "aim": aim} if shape[0] > 32 else {}
    return Race(
        lambda: fi.wavelet_pyramid(image, ours, 3, boundary="wrap", threads=threads),
        [Peer("PyWavelets", lambda: pywt.wavedec2(image, bank, "periodization", 3, axes=(0, 1)), **targets)],
        _same_bands,
    )


@workload(
    tiny=[{"shape": (32, 32), "wavelet": "haar"}],
    usual=[
        {"shape": PANORAMA, "wavelet": "haar"},
        {"shape": PANORAMA, "wavelet": "db4"},
        {"shape": (501, 777, 3), "wavelet": "bior2.2"},
    ],
    large=[{"shape": (4000, 6000), "wavelet": "db4", "threads": threads} for threads in (1, 2)],
)
def wavelet_reconstruction(shape, wavelet, threads=1):
    import pywt

    image = _image(shape, "float32")
    pyramid = fi.wavelet_pyramid(image, pywt.Wavelet(wavelet), 3)
    coefficients = [pyramid.approximation, *((y, x, d) for x, y, d in reversed(pyramid.levels))]
    return Race(
        lambda: pyramid.reconstruct(threads=threads),
        [
            Peer(
                "PyWavelets",
                lambda: pywt.waverec2(coefficients, wavelet, axes=(0, 1))[: shape[0], : shape[1]],
            )
        ],
        within(1e-5),
    )
