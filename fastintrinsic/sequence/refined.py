"""The refined estimator: take out of the gradients whatever the changes of the light predict.

A frame divided by its pixels' fully lit levels holds no reflectance, only shading. Where a surface curves,
creases or falls into shadow, these quotients have gradients, and the shading that all frames share has their
shape. Paint and texture do not, so a local regression on the quotients removes shading and keeps them. Only
brightness is refined: colour stays the median's.

Edge arrays are ``(2, H, W)``: from each pixel to its right and lower neighbours, in log units.
"""

import numpy as np

from fastintrinsic.kernels.shading import weighted_misfit
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.ops.poisson import integrate_gradients
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sequence.lighting_fields import channel_mean
from fastintrinsic.sequence.sampling import spaced_sample
from fastintrinsic.sequence.shading_fit import lighting_modes, unexplained
from fastintrinsic.sequence.surface_levels import level_surfaces

_SURVEYED_EDGES = 20_000  # Enough for a covariance or a decile.
_SETTLING_STEPS = 12
_ROUNDS = 2  # The second fit knows from the first which edges are paint.

_FLAT = 0.02
"""A step this small is invisible, and as likely noise as paint."""
_COLOUR = 5.0
"""The step in brightness that paint is expected to have, per step in colour. Shading is nearly grey."""
_RIDGE = 2.0
"""A pattern must vary by this many times the unsteadiness of paint to be taken for shading."""
_REACH = 3.0
"""The fit moves an edge by at most this many spreads. Clipping puts paint into the quotients, but not into those."""
_STEADIEST = 0.04
"""The least unsteadiness that is believed: gloss and interreflection change even paint this much."""
_CREASE = 3.0
"""In the steadiest footage, a lone edge is taken for a crease when it is less than this many spreads."""
_NOISY = 3.0
"""Noise alone explains spreads of up to this many times the median one."""
_DOUBTFUL = 0.001
"""An edge counts half when its spread and its step in paint are both about 3%: this is their product."""
_TEXTURE_BLUR = np.hanning(11)[1:-1] / 5


def _known_edges(spreads: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    known = np.isfinite(spreads)
    if mask is not None:
        known &= mask
        known[0, :, :-1] &= mask[:, 1:]
        known[1, :-1] &= mask[1:]
    return known


def _unsteadiness(gradients: np.ndarray, spreads: np.ndarray) -> float:
    """How much paint varies over time, as a share of its contrast: the lowest decile of the strongest tenth.

    Light cannot change a painted edge, so this measures all else: noise, shake, haze and the camera's tone
    curve. It is a few hundredths in a studio and a few tenths on a real webcam, where little may be removed.
    """
    contrasts = np.abs(gradients)
    strong = contrasts > np.quantile(contrasts, 0.9)
    steadiest = np.quantile(spreads[strong] / contrasts[strong], 0.1) if strong.any() else 0
    return float(np.clip(steadiest, _STEADIEST, 1))


def _expected_paint(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """The variance of an edge's reflectance, to judge from the colour of the median gradients."""
    paint = np.zeros((2, len(dx), dy.shape[1]), np.float32)
    for medians, variance in ((dx, paint[0, :, :-1]), (dy, paint[1, :-1])):
        grey = channel_mean(medians)
        for channel in np.moveaxis(medians, 2, 0):
            variance += (channel - grey) ** 2
    paint *= _COLOUR**2 / dx.shape[2]
    return np.fmax(paint, 0, out=paint)


def _creases(rest: np.ndarray, spreads: np.ndarray, paint: np.ndarray, unsteadiness: float) -> np.ndarray:
    """The edges that vary as much as they measure. Being one of a kind, they escape the regression."""
    doubt = (_CREASE * _STEADIEST / unsteadiness * spreads) ** 2
    doubt /= rest**2 + paint + 1e-9
    return rest - rest / (1 + doubt**2)


def _spare_texture(creases: np.ndarray, spreads: np.ndarray, noise: float, threads: int) -> None:
    """Blur the ``creases`` that vary little more than ``noise``: faint texture averages out, and shading does not."""
    for edges, variation in zip(creases, spreads, strict=True):
        faint = edges / (1 + np.square((variation / (_NOISY * noise + 1e-6)) ** 2))
        edges -= faint
        edges += separable_filter(faint, _TEXTURE_BLUR, _TEXTURE_BLUR, threads=threads)


def _reflectance_gradients(
    fields: tuple[np.ndarray, ...], spreads: np.ndarray, known: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of the reflectance, how far to trust each, and the modes of the light."""
    dx, dy, _, edges, _, light = fields
    gradients = np.where(known, np.moveaxis(edges[..., 0], 2, 0), 0)
    surveyed = np.flatnonzero(known)
    surveyed = surveyed[spaced_sample(len(surveyed), _SURVEYED_EDGES)]
    unsteadiness = _unsteadiness(gradients.take(surveyed), spreads.take(surveyed))
    modes, paint = lighting_modes(light, surveyed % known[0].size, threads), _expected_paint(dx, dy)
    rest = gradients = np.ascontiguousarray(gradients)
    for _ in range(_ROUNDS):  # Reweighting favours the fit that leaves few edges, as paint has.
        weights = known / (rest**2 + paint + _FLAT**2)
        rest = unexplained(modes, gradients, weights, (_RIDGE * unsteadiness) ** 2, threads)
    np.clip(rest, gradients - _REACH * spreads, gradients + _REACH * spreads, out=rest)
    creases = _creases(rest, spreads, paint, unsteadiness)
    _spare_texture(creases, spreads, float(np.median(spreads.take(surveyed))), threads)
    rest -= creases
    del creases, gradients, weights
    # An edge is in doubt where both light and paint change on it, as where one object hides another.
    changes = spreads**2 + (rest / light.shape[2]) ** 2  # A few frames can agree by chance.
    return rest, known / (1 + changes * (rest**2 + paint + _FLAT**2) / _DOUBTFUL**2), modes


def _settle(
    start: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    known: np.ndarray,
    mask: np.ndarray | None,
    threads: int,
) -> np.ndarray:
    """Move ``start`` toward the weighted least-squares fit to the ``known`` edges of ``target``.

    A plain fit comes first. Each further step integrates the weighted misfit, with the coefficients of Chebyshev's
    iteration of the fourth kind, which needs only that no weight exceeds 1. An exact solve takes several times as
    long and is hardly nearer to the truth.
    """
    height, width = start.shape
    misfit = np.empty((height, width - 1), np.float32), np.empty((height - 1, width), np.float32)

    def pull(image: np.ndarray, factors: np.ndarray, within: np.ndarray | None) -> np.ndarray:
        spread(
            lambda *rows: weighted_misfit(image, target, factors, misfit, rows),
            height,
            threads,
            grain=2**17 // width + 1,
        )
        return integrate_gradients(*misfit, within, threads=threads)

    image, step = start + pull(start, known.astype(np.float32), mask), np.zeros_like(start)
    for k in range(_SETTLING_STEPS):
        step *= (2 * k - 1) / (2 * k + 3)
        step += pull(image, weights, None) * ((8 * k + 4) / (2 * k + 3))
        image += step
    return image


def refine(levels: np.ndarray, fields: tuple[np.ndarray, ...], mask: np.ndarray | None, threads: int) -> None:
    """Correct the brightness of the median's ``(H, W, C)`` log reflectance, in place.

    ``fields`` are the median's three, and then those of `lighting_fields`.
    """
    spreads = np.moveaxis(fields[3][..., 1], 2, 0).copy()
    known = _known_edges(spreads, mask)
    if not known.any():
        return
    spreads[~known] = 0
    target, weights, modes = _reflectance_gradients(fields, spreads, known, threads)
    grey = channel_mean(levels)
    image = _settle(grey, target, weights, known, mask, threads)
    level_surfaces(image, weights, (*fields[4:], modes), threads)
    levels += (image - grey)[..., None]
