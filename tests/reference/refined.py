"""Slow, obvious twins of the refined estimator's kernels, and of the MIT score."""

import numpy as np


def lit_gradient(near, far, weights, median):
    """The robust weighted mean and mean deviation of one edge, from its ends' levels over time."""
    present = np.isfinite(far - near)
    gradients, weights = (far - near)[present], weights[present]
    scale = 3.6 * np.sqrt(np.abs(gradients - median)).mean() ** 2 + 1e-4
    weights = weights / (1 + ((gradients - median) / scale) ** 2) ** 2
    mean = np.average(gradients, weights=weights)
    return mean, np.average(np.abs(gradients - mean), weights=weights)


def edges_of(image):
    """(2, H, W, ...): differences to the right and down, 0 past the border."""
    return np.stack([np.diff(image, axis=1, append=image[:, -1:]), np.diff(image, axis=0, append=image[-1:])])


def unexplained(modes, gradients, weights, ridge, cell):
    from scipy import ndimage

    features = edges_of(modes.astype(float))
    rows, columns = np.indices(modes.shape[:2])
    fits = np.zeros((rows.max() // cell + 1, columns.max() // cell + 1, modes.shape[2]))
    for place in np.ndindex(fits.shape[:2]):
        one_cell = np.zeros(fits.shape[:2])
        one_cell[place] = 1
        window = ndimage.correlate(one_cell, np.outer([1, 2, 1], [1, 2, 1]) / 16)[
            rows // cell, columns // cell
        ]
        weighted = features * (weights * window / cell**2)[..., None]
        normal = np.einsum("ayxi,ayxj->ij", weighted, features) + ridge * np.eye(modes.shape[2])
        fits[place] = np.linalg.solve(normal, np.einsum("ayxi,ayx->i", weighted, gradients))
    centres = (np.stack([rows, columns]) + 0.5) / cell - 0.5
    smooth = [
        ndimage.map_coordinates(fit, centres, order=1, mode="nearest") for fit in np.moveaxis(fits, 2, 0)
    ]
    return gradients - (features * np.dstack(smooth)).sum(3)


def local_error(estimate, truth, mask):
    errors = energy = 0
    for top in range(0, truth.shape[0] - 19, 10):
        for left in range(0, truth.shape[1] - 19, 10):
            window = np.s_[top : top + 20, left : left + 20]
            found, true = estimate[window][mask[window]], truth[window][mask[window]]
            scale = found @ true / (found @ found) if found.any() else 0
            errors += ((true - scale * found) ** 2).sum()
            energy += (true**2).sum()
    return errors / energy
