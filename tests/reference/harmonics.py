"""Spherical harmonics by direct sums of `scipy.special.sph_harm_y`, and through ducc0."""

import numpy as np
from ducc0 import sht
from scipy.special import sph_harm_y


def angles(height, width):
    """θ (H, 1) and φ (W,) of a lat-long map's pixels."""
    return (np.arange(height)[:, None] + 0.5) * np.pi / height, np.pi - (
        np.arange(width) + 0.5
    ) * 2 * np.pi / width


def directions(height, width):
    theta, phi = np.broadcast_arrays(*angles(height, width))
    return np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], axis=-1)


def random_coefficients(rng, lmax, *channels, dtype=np.complex128):
    table = rng.normal(size=(lmax + 1, lmax + 1, *channels, 2)).view(complex)[..., 0]
    table[:, 0] = table[:, 0].real
    table[np.triu_indices(lmax + 1, 1)] = 0
    return table.astype(dtype)


def evaluate(table, theta, phi):
    """The real function with these coefficients, at any angles."""
    degrees, orders = np.tril_indices(len(table))
    basis = sph_harm_y(degrees, orders, theta[..., None], phi[..., None]) * np.where(orders, 2, 1)
    return (basis @ table[degrees, orders]).real


def _ducc_options(width, lmax):
    # ducc0 counts longitude the other way along a row, so its maps are mirrored.
    return {"spin": 0, "lmax": lmax, "geometry": "F1", "phi0": np.pi / width - np.pi}


def ducc_analysis(pixels, lmax):
    """Fejér's rule on a grey map, in float64."""
    height, width = pixels.shape
    weights = sht.get_gridweights("F1", height) / width
    mirrored = pixels[None, :, ::-1].astype(np.float64)
    table = np.zeros((lmax + 1, lmax + 1), complex)
    alm = sht.adjoint_synthesis_2d(map=mirrored, ringfactor=weights, **_ducc_options(width, lmax))
    table.T[np.triu_indices(lmax + 1)] = alm[0]
    return table


def ducc_synthesis(table, height, width):
    alm = table.T[np.triu_indices(len(table))][None].astype(complex)
    return sht.synthesis_2d(alm=alm, ntheta=height, nphi=width, **_ducc_options(width, len(table) - 1))[
        0, :, ::-1
    ]


def distance(ours, truth):
    """Relative L2."""
    return np.linalg.norm((ours - truth).ravel()) / np.linalg.norm(np.ravel(truth))
