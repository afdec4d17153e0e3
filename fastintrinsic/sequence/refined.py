"""The refined estimator: take out of the gradients whatever the changes of the light predict.

A frame divided by its pixels' fully lit levels holds no reflectance, only shading. Where a surface curves,
creases or falls into shadow, these quotients have gradients, and the shading that all frames share has their
shape. Paint and texture do not, so a local regression on the quotients removes shading and keeps them. Only
brightness is refined: colour stays the median's.

Edge arrays are ``(2, H, W)``: from each pixel to its right and lower neighbours, in log units.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastintrinsic.kernels.shading import weighted_misfit
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.ops.poisson import integrate_gradients
from fastintrinsic.runtime.threads import spread, spread_slices
from fastintrinsic.sequence.lighting_fields import channel_mean
from fastintrinsic.sequence.relaxation import relax
from fastintrinsic.sequence.sampling import spaced_sample
from fastintrinsic.sequence.shading_fit import lighting_modes, unexplained
from fastintrinsic.sequence.surface_levels import level_surfaces

_SURVEYED_EDGES = 20_000  # Enough for a covariance or a decile.
_SETTLING_STEPS = 12
_PIECE = 2**16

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
_PAINTED = 0.25
"""Weaker edges are judged as if they had this contrast, or clean footage of a plain object would seem unsteady."""
_CREASE = 3.0
"""In the steadiest footage, a lone edge is taken for a crease when it is less than this many spreads."""
_NOISY = 3.0
"""Noise alone explains spreads of up to this many times the median one."""
_DOUBTFUL = 0.002
"""An edge counts half when its spread and its step in paint are both about 4.5%: this is their product."""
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

    Light cannot change a painted edge, so this measures shake, haze and the camera's tone curve. The noise that
    all edges have is left out. It is a few hundredths in a studio, and up to a quarter on a real webcam, where
    little may be removed.
    """
    contrasts = np.abs(gradients)
    strong = contrasts > np.quantile(contrasts, 0.9)
    beyond_noise = np.sqrt(np.maximum(spreads[strong] ** 2 - np.quantile(spreads, 0.1) ** 2, 0))
    shares = beyond_noise / np.maximum(contrasts[strong], _PAINTED)
    steadiest = np.quantile(shares, 0.1) if strong.any() else 0
    return float(np.clip(steadiest, _STEADIEST, 1))


def _edgewise(function: Callable[..., np.ndarray], threads: int, *edges: np.ndarray) -> np.ndarray:
    """``function(*edges)``, on threads and in pieces that stay in the cache."""
    flat, result = [each.reshape(-1) for each in edges], np.empty(edges[0].size, np.float32)

    def fill(piece: slice) -> None:
        result[piece] = function(*(each[piece] for each in flat))

    spread_slices(fill, len(result), threads, length=_PIECE, grain=2 * _PIECE)
    return result.reshape(edges[0].shape)


def _expected_paint(*medians: np.ndarray) -> np.ndarray:
    """The variance of an edge's reflectance, to judge from the median gradients of its channels."""
    grey = sum(medians) / len(medians)
    return np.fmax(sum((channel - grey) ** 2 for channel in medians) * (_COLOUR**2 / len(medians)), 0)


def _say_in_fit(gradients: np.ndarray, paint: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Strong and coloured edges are probably paint."""
    return known / (gradients**2 + paint + _FLAT**2)


def _within_reach(rest: np.ndarray, gradients: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    return np.clip(rest, gradients - _REACH * spreads, gradients + _REACH * spreads)


def _creases(unsteadiness: float, rest: np.ndarray, spreads: np.ndarray, paint: np.ndarray) -> np.ndarray:
    """The edges that vary as much as they measure. Being one of a kind, they escape the regression."""
    doubt = (_CREASE * _STEADIEST / unsteadiness * spreads) ** 2
    doubt /= rest**2 + paint + 1e-9
    return rest - rest / (1 + doubt**2)


def _faint(noise: float, creases: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The ``creases`` that vary little more than ``noise``."""
    return creases / (1 + np.square((spreads / (_NOISY * noise + 1e-6)) ** 2))


def _certainty(
    frames: int, rest: np.ndarray, spreads: np.ndarray, paint: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """An edge is in doubt where both light and paint change on it, as where one object hides another."""
    changes = spreads**2 + (rest / frames) ** 2  # A few frames can agree by chance.
    return known / (1 + changes * (rest**2 + paint + _FLAT**2) / _DOUBTFUL**2)


def _reflectance_gradients(
    fields: tuple[np.ndarray, ...], spreads: np.ndarray, known: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The gradients of the reflectance, how far to trust each, the modes of the light, and the unsteadiness."""
    dx, dy, _, edges, _, light = fields
    gradients = np.zeros_like(spreads)
    np.copyto(gradients, np.moveaxis(edges[..., 0], 2, 0), where=known)
    surveyed = np.flatnonzero(known)
    surveyed = surveyed[spaced_sample(len(surveyed), _SURVEYED_EDGES)]
    unsteadiness = _unsteadiness(gradients.take(surveyed), spreads.take(surveyed))
    modes, paint = lighting_modes(light, surveyed % known[0].size, threads), np.zeros_like(spreads)
    paint[0, :, :-1], paint[1, :-1] = (
        _edgewise(_expected_paint, threads, *np.moveaxis(medians, 2, 0)) for medians in (dx, dy)
    )
    weights = _edgewise(_say_in_fit, threads, gradients, paint, known)
    rest = unexplained(modes, gradients, weights, (_RIDGE * unsteadiness) ** 2, threads)
    rest = _edgewise(_within_reach, threads, rest, gradients, spreads)
    del gradients, weights
    creases = _edgewise(partial(_creases, unsteadiness), threads, rest, spreads, paint)
    faint = _edgewise(partial(_faint, float(np.median(spreads.take(surveyed)))), threads, creases, spreads)
    rest -= creases
    for kept, texture in zip(rest, faint, strict=True):  # Faint texture averages out, and shading does not.
        kept += texture
        kept -= separable_filter(texture, _TEXTURE_BLUR, _TEXTURE_BLUR, threads=threads)
    del creases, faint
    weights = _edgewise(partial(_certainty, light.shape[2]), threads, rest, spreads, paint, known)
    return rest, weights, modes, unsteadiness


def _settle(
    start: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    known: np.ndarray,
    mask: np.ndarray | None,
    threads: int,
) -> np.ndarray:
    """Move ``start`` toward the weighted least-squares fit to the ``known`` edges of ``target``.

    A plain fit comes first. Each further step integrates the weighted misfit, which cannot overshoot since no
    weight exceeds 1. An exact solve takes several times as long and is hardly nearer to the truth.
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

    plain = start + pull(start, known.astype(np.float32), mask)
    return relax(plain, lambda image: pull(image, weights, None), _SETTLING_STEPS)


def refine(levels: np.ndarray, fields: tuple[np.ndarray, ...], mask: np.ndarray | None, threads: int) -> None:
    """Correct the brightness of the median's ``(H, W, C)`` log reflectance, in place.

    ``fields`` are the median's three, and then those of `lighting_fields`.
    """
    spreads = np.moveaxis(fields[3][..., 1], 2, 0).copy()
    known = _known_edges(spreads, mask)
    if not known.any():
        return
    spreads[~known] = 0
    target, weights, modes, unsteadiness = _reflectance_gradients(fields, spreads, known, threads)
    grey = channel_mean(levels)
    image = _settle(grey, target, weights, known, mask, threads)
    level_surfaces(image, levels, known, (*fields[4:], modes), _STEADIEST / unsteadiness, threads)
    levels += (image - grey)[..., None]
