"""Wavelet statistics as a NumPy, SciPy and PyWavelets user would write them, with an eye on speed."""

import itertools

import numpy as np
import pywt
from scipy import optimize, special

BANDS = "along_x", "along_y", "diagonal"
_JOHNSTON = 2**0.5 * np.array([0.00938715, -0.07065183, 0.06942827, 0.4899808])


def pyramid(plane, wavelet, wrap_x, levels=3):
    """The details ``[level][band]``. PyWavelets keeps more coefficients at a reflected edge, so they are cut."""
    low = np.r_[_JOHNSTON, _JOHNSTON[::-1]] if wavelet == "qmf8" else np.full(2, 0.5**0.5)
    high = low * (-1.0) ** np.arange(len(low))
    bank, details = pywt.Wavelet(wavelet, [low, high[::-1], low, high]), []
    extra = len(low) // 2 - 1
    for _ in range(levels):
        height, width = (-(-size // 2) for size in plane.shape)
        plane = np.pad(plane, [(extra, 2 * extra), (0, 0) if wrap_x else (extra, 2 * extra)], "symmetric")
        modes = "symmetric", "periodization" if wrap_x else "symmetric"
        plane, (along_y, along_x, diagonal) = pywt.dwt2(plane, bank, modes)
        top, left = extra, extra * (not wrap_x)
        plane, *bands = (
            band[top : top + height, left : left + width] for band in (plane, along_x, along_y, diagonal)
        )
        details.append(dict(zip(BANDS, bands, strict=True)))
    return details


def slots(values, bins, width):
    """0 for below, then the bins, then above, then NaN."""
    position = np.clip(np.floor(values / np.float64(width) + bins / 2), -1, bins) + 1
    return np.where(np.isnan(position), bins + 2, position).astype(np.intp)


def interval_fit(counts, edges):
    """The generalized Laplacian's alpha and scale by the likelihood of the occupied bins."""
    used = np.flatnonzero(counts)
    shares, bounds = counts[used] / counts.sum(), np.r_[edges[used], edges[used + 1], edges[0], edges[-1]]

    def cost(logs):
        alpha = np.exp(logs[0])
        tails = special.gammaincc(1 / alpha, (np.abs(bounds) / np.exp(logs[1])) ** alpha / alpha) / 2
        below = np.where(bounds > 0, 1 - tails, tails)
        cells = below[len(used) : -2] - below[: len(used)]
        return -shares @ np.log(np.maximum(cells / (below[-1] - below[-2]), 1e-300))

    logs = optimize.minimize(cost, [-0.5, -3], method="L-BFGS-B", bounds=[(-3, 3.9), (-40, 9)]).x
    return {"alpha": np.exp(logs[0]), "scale": np.exp(logs[1] + logs[0] / np.exp(logs[0]))}


def marginal(values, level=0):
    width = 2**level / 1024
    counts = np.bincount(slots(values, 8193, width).ravel(), minlength=8196)[:-1]
    edges = np.r_[-np.inf, (np.arange(8194) - 4096.5) * width, np.inf]
    centred = values[~np.isnan(values)].astype(float)
    centred -= centred.mean()
    squares = centred * centred
    moments = {
        "std": squares.mean() ** 0.5,
        "kurtosis": squares @ squares / squares.size / squares.mean() ** 2,
    }
    return {"counts": counts[1:-1], **moments, **interval_fit(counts, edges)}


SECTION_EDGES = np.r_[np.arange(-32.5, -1), np.arange(-7.5, 8) / 15, np.arange(1.5, 33)]


def split_slots(values, width):
    """Like `slots` of 65 bins, with the central one split into 15."""
    coarse = slots(values, 65, width)
    return np.where(coarse == 33, 32 + slots(values, 15, width / 15).clip(1, 15), coarse + 14 * (coarse > 33))


def joint(x_slots, y_slots, y_width):
    split = np.bincount((x_slots * 82 + y_slots).ravel(), minlength=82 * 82).reshape(82, 82)[1:-2, 1:-2]
    starts = np.r_[:33, 47:79]
    counts = np.add.reduceat(np.add.reduceat(split, starts), starts, axis=1)
    shares = counts / counts.sum()
    independent = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    return {
        "counts": counts,
        "mutual_information_bits": special.rel_entr(shares, independent).sum() / np.log(2),
        "sections": {
            "x": interval_fit(split[:, 32:47].sum(axis=1), SECTION_EDGES / 16),
            "y": interval_fit(split[32:47].sum(axis=0), SECTION_EDGES * y_width),
        },
    }


def wavelet_statistics(plane, wavelet, wrap_x):
    levels = pyramid(plane, wavelet, wrap_x)
    finest = {name: split_slots(band, 1 / 16) for name, band in levels[0].items()}
    joints = {f"{a}/{b}": joint(finest[a], finest[b], 1 / 16) for a, b in itertools.combinations(BANDS, 2)}
    for name, band in finest.items():
        right, left = (band, np.roll(band, 1, axis=1)) if wrap_x else (band[:, 1:], band[:, :-1])
        parents = split_slots(levels[1][name], 1 / 8)[np.ix_(*(np.arange(size) // 2 for size in band.shape))]
        joints[f"{name}/upper"] = joint(band[1:], band[:-1], 1 / 16)
        joints[f"{name}/left"] = joint(right, left, 1 / 16)
        joints[f"{name}/upper_left"] = joint(right[1:], left[:-1], 1 / 16)
        joints[f"{name}/parent"] = joint(band, parents, 1 / 8)
    marginals = [
        {name: marginal(band, depth) for name, band in level.items()} for depth, level in enumerate(levels)
    ]
    return {"marginals": marginals, "joints": joints}
