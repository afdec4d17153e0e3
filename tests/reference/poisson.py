"""Least-squares integration by building the matrix, and masks and weights that are hard for multigrid."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse import csgraph, linalg


def normal_equations(dx, dy, across, down):
    """The weighted graph Laplacian and its load, in float64."""
    height, width = len(dx), dy.shape[1]
    along = [
        sparse.eye_array(n, k=1).tocsr()[:-1] - sparse.eye_array(n).tocsr()[:-1] for n in (height, width)
    ]
    differences = sparse.vstack(
        [sparse.kron(sparse.eye_array(height), along[1]), sparse.kron(along[0], sparse.eye_array(width))]
    ).tocsr()
    wanted = np.r_[dx.ravel(), dy.ravel()].astype(float)
    weights = np.r_[across.ravel(), down.ravel()] * np.isfinite(wanted).astype(float)
    matrix = (differences.T @ differences.multiply(weights[:, None])).tocsr()
    matrix.eliminate_zeros()
    return matrix, differences.T @ (weights * np.where(weights > 0, wanted, 0))


def centred(values, matrix):
    """Flat ``values`` less the mean of each part that the matrix connects."""
    labels = csgraph.connected_components(matrix, directed=False)[1]
    return values - (np.bincount(labels, values) / np.bincount(labels))[labels]


def link_weights(pixels):
    return np.minimum(pixels[:, 1:], pixels[:, :-1]), np.minimum(pixels[1:], pixels[:-1])


def integrate(dx, dy, across, down):
    matrix, load = normal_equations(dx, dy, across, down)
    anchors = np.zeros(len(load))
    anchors[np.unique(csgraph.connected_components(matrix, directed=False)[1], return_index=True)[1]] = 1
    solution = linalg.spsolve((matrix + sparse.diags_array(anchors)).tocsc(), load)
    return centred(solution, matrix).reshape(len(dx), -1)


def integrate_responses(responses, bank, mask):
    """The least-squares image of least norm, with one dense row for each response that counts."""
    rows, wanted = [], []
    for response, taps in zip(responses, bank, strict=True):
        for y, x in np.argwhere(np.isfinite(response)):
            row = np.zeros(mask.shape)
            window = np.s_[y : y + len(taps[0]), x : x + len(taps[1])]
            row[window] = np.outer(*taps)
            if mask[window].all():
                rows.append(row.ravel())
                wanted.append(response[y, x])
    return np.linalg.lstsq(np.array(rows), np.array(wanted))[0].reshape(mask.shape)


def smooth_noise(shape, sigma, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), sigma)
    return noise / noise.std()


def pixel_weights(kind, shape):
    """A mask (booleans) or weights of the named kind."""
    y, x = np.indices(shape, sparse=True)
    uniform = np.random.default_rng(1).random(shape)
    v, u = y / shape[0], x / shape[1]
    return {
        "ring": lambda: (np.hypot(v - 0.5, u - 0.5) < 0.49) & (np.hypot(v - 0.4, u - 0.4) > 0.1),
        "blobs": lambda: smooth_noise(shape, 12) > -0.6,
        "pinholes": lambda: uniform > 0.05,
        "speckle": lambda: uniform < 0.6,
        "dust": lambda: uniform < 0.3,
        "snake": lambda: (y % 2 == 0) | (x == np.where(y % 4 == 1, shape[1] - 1, 0)),
        "spiral": lambda: (
            (np.hypot(v - 0.5, u - 0.5) * min(shape) / 6 + np.arctan2(v - 0.5, u - 0.5) / (2 * np.pi)) % 1
            < 0.5
        ),
        "comb": lambda: (x % 4 > 0) | (y < 2),
        "rooms": lambda: (x != shape[1] // 3) | (y == 0),
        "uniform": lambda: uniform,
        "smooth": lambda: np.exp(1.5 * smooth_noise(shape, 4)),
        "decades": lambda: 10 ** (-10 * uniform),
        "walls": lambda: np.where(np.abs(smooth_noise(shape, 8)) < 0.2, 1e-6, 1),
    }[kind]()
