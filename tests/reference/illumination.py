"""Dror's statistics of a 2:1 lat-long map, as a script on NumPy, SciPy, PyWavelets and ducc0.

It is also the benchmark's peer, so it takes the quick ways that these offer: fits to histograms, not samples,
and joint histograms by `numpy.bincount`.
"""

import itertools

import numpy as np
import pywt
from ducc0 import sht
from scipy import ndimage, optimize, special

from tests.reference.planar_statistics import SECTION_EDGES, split_slots

STEP = 2 * np.pi / 512
_HALF_QMF = np.sqrt(2) * np.array([0.00938715, -0.07065183, 0.06942827, 0.4899808])
_LOW = np.concatenate([_HALF_QMF, _HALF_QMF[::-1]])
_HIGH = _LOW * (-1) ** np.arange(8)
_WHOLE_BINS = np.r_[:33, 47:79]  # A joint histogram's central bin is split into 15 for its cross-sections.
WAVELETS = {"haar": "haar", "qmf8": pywt.Wavelet("qmf8", filter_bank=[_LOW, _HIGH, _LOW, _HIGH[::-1]])}


def sample(image, theta, phi):
    rows, columns = theta * (len(image) / np.pi) - 0.5, (0.5 - phi / (2 * np.pi)) % 1 * image.shape[1] + 0.5
    wrapped = np.pad(image, [(0, 0), (1, 1)], "wrap")
    return ndimage.map_coordinates(wrapped, np.broadcast_arrays(rows, columns), order=1, mode="nearest")


def moments(values):
    centred = values - values.mean(dtype=np.float64)
    square = centred * centred
    variance = square.mean()
    return {
        "std": np.sqrt(variance),
        "skewness": (square * centred).mean() / variance**1.5,
        "kurtosis": (square * square).mean() / variance**2,
    }


def entropy(counts):
    shares = counts[counts > 0] / counts.sum()
    return -shares @ np.log2(shares)


def fit(counts, edges):
    """The generalized Laplacian of a histogram whose middle bin is centred on 0."""
    middle = len(counts) // 2
    folded = np.trim_zeros(np.append(counts[middle], counts[middle + 1 :] + counts[middle - 1 :: -1]), "b")
    edges = np.append(0, edges[middle + 1 :][: len(folded)])

    def cost(logs):
        alpha, scale = np.exp(logs)
        powers = (edges / scale) ** alpha
        shares = -np.diff(special.gammaincc(1 / alpha, powers))
        logs = np.where(shares > 1e-290, np.log(np.maximum(shares, 1e-300)), -powers[:-1])  # Far in the tail.
        return -folded @ logs / folded.sum()

    start = [np.log(0.8), np.log(folded @ edges[1:] / folded.sum() / 2)]
    alpha, scale = np.exp(optimize.minimize(cost, start, method="L-BFGS-B", bounds=[(-3, 2), (-25, 5)]).x)
    return {"alpha": alpha, "scale": scale}


def marginal(values, width=1 / 256):
    """Past 1,024 widths a sample only counts as being somewhere in the tail."""
    reach = 1025 * width
    counts, edges = np.histogram(values.clip(-reach, reach), 2051, (-reach - width / 2, reach + width / 2))
    edges[[0, -1]] *= 1000
    return moments(values) | fit(counts, edges)


def joint(x, y, bins, ranges):
    cells = [
        ((values - low) * (count / (high - low)) + 1).clip(0, count + 1).astype(np.intp).ravel()
        for values, count, (low, high) in zip((x, y), bins, ranges, strict=True)
    ]
    shape = bins[0] + 2, bins[1] + 2
    return np.bincount(cells[0] * shape[1] + cells[1], minlength=np.prod(shape)).reshape(shape)[1:-1, 1:-1]


def information(counts):
    return {"mutual_information_bits": entropy(counts.sum(0)) + entropy(counts.sum(1)) - entropy(counts)}


def spectrum(image, lmax):
    weights = sht.get_gridweights("F1", len(image)) / image.shape[1]
    alm = sht.adjoint_synthesis_2d(map=image[None], spin=0, lmax=lmax, geometry="F1", ringfactor=weights)[0]
    degrees = np.concatenate([np.arange(order, lmax + 1) for order in range(lmax + 1)])
    squares = np.abs(alm) ** 2 * np.where(np.arange(len(alm)) > lmax, 2, 1)
    power = np.bincount(degrees, squares) / (2 * np.arange(lmax + 1) + 1)
    return {"power": power, "slope": np.polyfit(np.log(np.arange(2, 65)), np.log(power[2:65]), 1)[0]}


def without_sun(image):
    """Clipped, within 8° of the brightest pixel, to a little above the sky at that distance."""
    row, column = np.unravel_index(image.argmax(), image.shape)
    theta = (np.arange(len(image), dtype=np.float32)[:, None] + 0.5) * np.pi / len(image)
    turn = (np.arange(image.shape[1], dtype=np.float32) - column) * 2 * np.pi / image.shape[1]
    cosine = np.cos(theta) * np.cos(theta[row]) + np.sin(theta) * np.sin(theta[row]) * np.cos(turn)
    near = cosine > np.cos(np.radians(8))
    sky = np.quantile(image[near & (cosine < np.cos(np.radians(7)))], 0.9)
    return np.where(near, np.minimum(image, 1.1 * sky), image)


def wavelet_statistics(plane, wavelet):
    levels = [
        dict(zip(("along_y", "along_x", "diagonal"), bands, strict=True))
        for bands in pywt.wavedec2(plane, wavelet, mode="periodization", level=3)[:0:-1]
    ]
    finest = {name: split_slots(band, 1 / 16) for name, band in levels[0].items()}
    pairs = {f"{a}/{b}": (finest[a], finest[b], 1) for a, b in itertools.combinations(sorted(finest), 2)}
    for name, band in finest.items():
        pairs[f"{name}/upper"] = band[1:], band[:-1], 1
        pairs[f"{name}/left"] = band, np.roll(band, 1, 1), 1
        pairs[f"{name}/upper_left"] = band[1:], np.roll(band, 1, 1)[:-1], 1
        pairs[f"{name}/parent"] = band, split_slots(levels[1][name], 1 / 8).repeat(2, 0).repeat(2, 1), 2
    joints = {}
    for name, (x, y, stretch) in pairs.items():
        split = np.bincount((x * 82 + y).ravel(), minlength=82 * 82).reshape(82, 82)[1:-2, 1:-2]
        counts = np.add.reduceat(np.add.reduceat(split, _WHOLE_BINS), _WHOLE_BINS, axis=1)
        sections = {
            "x": fit(split[:, 32:47].sum(1), SECTION_EDGES / 16),
            "y": fit(split[32:47].sum(0), SECTION_EDGES * stretch / 16),
        }
        joints[name] = information(counts) | {"sections": sections}
    marginals = [
        {name: marginal(band, 2**depth / 256) for name, band in level.items()}
        for depth, level in enumerate(levels)
    ]
    return {"marginals": marginals, "joints": joints}


def statistics(rgb, wavelets=tuple(WAVELETS)):
    """The figures of a map of positive values, under the names of ``stats.json``."""
    luminance = rgb @ np.float32([0.2126, 0.7152, 0.0722])
    if len(luminance) > 768:
        luminance = luminance.reshape(512, len(luminance) // 512, 1024, -1).mean(axis=(1, 3))
    theta, phi = (
        np.arccos(1 - (np.arange(512)[:, None] + 0.5) / 256),
        np.pi - (np.arange(1024) + 0.5) * np.pi / 512,
    )
    plane = np.log(sample(luminance, theta, phi))
    mean = float(plane.mean(dtype=np.float64))
    plane -= mean
    right = np.log(sample(luminance, theta, phi - STEP / np.sin(theta))) - mean
    below = np.log(sample(luminance, theta + STEP, phi)) - mean
    degrees = np.degrees(theta[:, 0])
    bands = {
        f"{low}..{low + 30}": plane[(90 - degrees > low) & (90 - degrees < low + 30)]
        for low in range(-90, 90, 30)
    }
    counts = {name: np.histogram(band, 1024, (-16, 16))[0] for name, band in bands.items()}
    linear, lmax = luminance * np.float32(np.exp(-mean)), min(256, len(luminance) - 1)
    images = {"log": np.log(linear), "linear": linear, "clipped": without_sun(linear)}
    return {
        "mean_log_luminance": mean,
        "intensity": moments(plane) | {"entropy_bits": entropy(sum(counts.values())) - 5},
        "mean_by_elevation": np.array([plane[degrees // 5 == band].mean() for band in range(36)]),
        "intensity_by_elevation": {name: moments(band) for name, band in bands.items()},
        "derivative": marginal(right - plane),
        "vertical_derivative": marginal(below - plane),
        "adjacent": information(joint(plane, right, (256, 256), [(-8, 12)] * 2)),
        "sum_and_difference": information(
            joint(right + plane, right - plane, (128, 257), [(-16, 24), (-257 / 64, 257 / 64)])
        ),
        "spectra": {name: spectrum(image, lmax) for name, image in images.items()},
        "wavelets": {name: wavelet_statistics(plane, WAVELETS[name]) for name in wavelets},
    }


def assert_agrees(ours, theirs, tolerance, path=""):
    """Every figure of a part of `statistics` is in ``ours``, within a relative or an absolute tolerance."""
    if isinstance(theirs, dict | list):
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_agrees(ours[key], theirs[key], tolerance, f"{path}/{key}")
    else:
        np.testing.assert_allclose(np.array(ours, float), theirs, tolerance, tolerance / 10, err_msg=path)
