"""Pasting a picture into a reflectance, so that the scene's own light falls on it (Weiss's Figure 9)."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.io.images import read_picture
from fastintrinsic.io.picture import Picture
from fastintrinsic.io.runs import is_path
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.luminance import luminance
from fastintrinsic.ops.transfer import resolve_transfer, to_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence.result import Decomposition

_UNIT_SQUARE = np.array([(0, 0), (0, 1), (1, 1), (1, 0)], float)  # As (y, x), clockwise from the top left.
_SUPERSAMPLING = 2


def _premultiplied(picture: Any, channels: int) -> np.ndarray:
    """A picture's linear colour times its coverage, and then the coverage: ``(h, w, channels + 1)``."""
    if is_path(picture):
        name, loaded = os.fsdecode(picture), read_picture(picture)
    else:  # A Pillow image's own array might be palette indices.
        name, loaded = (
            "picture",
            Picture(picture.convert("RGBA") if hasattr(picture, "getbands") else picture),
        )
    stored = real_array(loaded.data, "picture")
    if stored.ndim not in (2, 3) or not stored.size or np.atleast_3d(stored).shape[2] > 4:
        raise InputError(f"{name} has shape {stored.shape}: give grey or RGB, with or without alpha")
    stored = np.atleast_3d(stored)
    has_alpha = stored.shape[2] in (2, 4)
    coverage = (
        to_linear(stored[..., -1:], "linear") if has_alpha else np.ones_like(stored[..., :1], np.float32)
    )
    colour = to_linear(
        stored[..., : stored.shape[2] - has_alpha], resolve_transfer("auto", stored.dtype, loaded.transfer)
    )
    if colour.shape[2] != channels:
        colour = luminance(colour)[..., None].repeat(channels, axis=2)
    return np.dstack([colour * coverage, coverage]).astype(np.float32)


def _corners(place: ArrayLike | None, picture: tuple[int, ...], scene: tuple[int, ...]) -> np.ndarray:
    """The four ``(y, x)`` corners that a ``place`` option means."""
    size = np.array(picture[:2], float)
    if place is None:
        size *= (np.divide(scene[:2], 3) / size).min()
        return (scene[:2] - size) / 2 + size * _UNIT_SQUARE
    given = real_array(place, "place").astype(float)
    if given.shape in ((2,), (3,), (4,)):
        size = given[2:] if len(given) == 4 else size * (given[2] / size[1] if len(given) == 3 else 1)
        given = given[:2] + np.maximum(size, 0) * _UNIT_SQUARE
    if given.shape != (4, 2) or not np.isfinite(given).all():
        raise InputError(
            f"place={place!r}: give (top, left), (top, left, width), (top, left, height, width) or four (y, x) corners"
        )
    sides = np.roll(given, -1, axis=0) - given
    turns = sides[:, 0] * np.roll(sides[:, 1], -1) - sides[:, 1] * np.roll(sides[:, 0], -1)
    if not ((turns > 0).all() or (turns < 0).all()):
        raise InputError(f"place={place!r}: give a size above 0, or corners in order around a convex shape")
    return given


def _homography(targets: np.ndarray, sources: np.ndarray) -> list[float]:
    """Pillow's eight coefficients, which take each of four ``(y, x)`` targets to its source."""
    rows = []
    for (y, x), (v, u) in zip(targets, sources, strict=True):
        rows += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    return np.linalg.lstsq(rows, sources[:, ::-1].ravel())[0].tolist()


def _warped(picture: np.ndarray, corners: np.ndarray, height: int, width: int) -> np.ndarray:
    """The picture drawn between ``corners`` on a clear canvas, without aliasing."""
    from PIL import Image

    fine = corners * _SUPERSAMPLING
    lengths = np.linalg.norm(np.roll(fine, -1, axis=0) - fine, axis=1)
    size = np.minimum(np.ceil([lengths[1::2].max(), lengths[::2].max()]), picture.shape[:2]).astype(int)
    coefficients = _homography(fine, size * _UNIT_SQUARE)
    canvas = width * _SUPERSAMPLING, height * _SUPERSAMPLING
    # Supersampling smooths all but an enlargement, and leaves a picture at its own size untouched.
    enlarged = lengths[::2].max() > 1.001 * _SUPERSAMPLING * size[1]
    sampling = Image.Resampling.BILINEAR if enlarged else Image.Resampling.NEAREST
    planes = [
        Image.fromarray(np.ascontiguousarray(plane))
        .resize((size[1], size[0]), Image.Resampling.BILINEAR)
        .transform(canvas, Image.Transform.PERSPECTIVE, coefficients, sampling)
        .reduce(_SUPERSAMPLING)
        for plane in picture.transpose(2, 0, 1)
    ]
    return np.dstack([np.asarray(plane) for plane in planes])


def composite(
    result: Decomposition,
    picture: Any,
    place: ArrayLike | None = None,
    *,
    opacity: float = 1.0,
    brightness: float = 1.0,
) -> np.ndarray:
    """The linear reflectance with a picture blended in, ready for `Decomposition.relight` or `export_frames`.

    Args:
        result: From `decompose` or `load`.
        picture: A path or an array, grey or RGB, with or without alpha.
        place: In the reflectance's pixels: ``(top, left)``, ``(top, left, width)``, ``(top, left, height,
            width)``, or for perspective the ``(y, x)`` of the picture's top-left, top-right, bottom-right and
            bottom-left corners. By default it fills the middle third.
        opacity: From 0 to 1, times the picture's own alpha.
        brightness: The linear value that the picture's white has under the light of a typical frame.

    >>> import fastintrinsic as fi
    >>> result = fi.decompose(np.full((3, 8, 8), 0.25), screen=False)
    >>> fi.composite(result, np.ones((2, 2)), (0, 1), opacity=0.5)[0, :4].round(3).tolist()
    [0.25, 0.625, 0.625, 0.25]
    """
    if not 0 <= opacity <= 1 or not 0 <= brightness < np.inf:
        raise InputError(f"opacity={opacity}, brightness={brightness}: give 0 to 1, and a number from 0 up")
    edited = result.reflectance.copy()
    pixels = np.atleast_3d(edited)
    layer = _premultiplied(picture, pixels.shape[2])
    corners = _corners(place, layer.shape, edited.shape)
    top, left = np.maximum(np.floor(corners.min(axis=0)), 0).astype(int)
    bottom, right = np.minimum(np.ceil(corners.max(axis=0)), edited.shape[:2]).astype(int)
    if bottom <= top or right <= left:
        raise InputError(
            f"place={place!r} lies outside the {edited.shape[0]} rows and {edited.shape[1]} columns"
        )
    layer = opacity * _warped(layer, corners - (top, left), bottom - top, right - left)
    region = pixels[top:bottom, left:right]
    region[...] = region * (1 - layer[..., -1:]) + brightness * layer[..., :-1]
    return edited
