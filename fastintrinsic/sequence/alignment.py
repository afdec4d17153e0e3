"""Removing camera shake: each frame's shift from a template, to a fraction of a pixel, and its resampling.

The template is the mean of the gradient directions of a few frames, in which moving shadows fade. A frame is
placed roughly on a thumbnail, then to a whole pixel and below on the patches where the template is firmest.
"""

import functools
import math
from collections.abc import Callable, Iterable

import numpy as np

from fastintrinsic.kernels.resampling import shift_rows
from fastintrinsic.ops.arrays import kernel_input, working_dtype
from fastintrinsic.sequence.registration import (
    BORDER,
    Shift,
    Thumbnails,
    agreement,
    directions,
    interior,
    peak,
)

_TEMPLATE_FRAMES = 8
_THUMBNAIL_PIXELS = 16_000
_PATCH, _PATCHES, _CANDIDATES_PER_AXIS = 32, 12, 7
_LEAST_AGREEMENT = 0.12
_NEGLIGIBLE = 0.03  # A fraction of a pixel that is not worth the blur of resampling.


def _split(shift: Shift) -> tuple[tuple[int, ...], np.ndarray]:
    """A shift's whole pixels, and the fractions that remain."""
    whole = np.floor(np.add(shift, _NEGLIGIBLE))
    fractions = shift - whole
    return tuple(whole.astype(int).tolist()), np.where(fractions < _NEGLIGIBLE, 0, fractions)


def valid_region(shape: tuple[int, ...], shift: Shift) -> tuple[int, int, int, int]:
    """The ``(top, bottom, left, right)`` of the pixels that `shift_frame` takes from inside the frame."""
    (down, right), fractions = _split(shift)
    bottom, end = shape[0] - down - bool(fractions[0]), shape[1] - right - bool(fractions[1])
    return max(0, -down), min(shape[0], bottom), max(0, -right), min(shape[1], end)


def shift_frame(frame: np.ndarray, shift: Shift | None) -> np.ndarray:
    """Undo the shift of an ``(H, W, C)`` frame by cubic interpolation, in its own dtype; edges are repeated."""
    if shift is None or max(map(abs, shift)) < _NEGLIGIBLE:
        return frame
    height, width, channels = frame.shape
    (down, right), fractions = _split(shift)
    t = fractions[:, None]
    taps = np.hstack([-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, t**3 - t**2]) / 2
    is_native = frame.dtype in (np.uint8, np.uint16)
    stored = (
        frame.dtype
        if is_native
        else working_dtype(frame.dtype)
        if frame.dtype.kind == "f"
        else np.dtype(np.float64)
    )
    real = working_dtype(stored)
    rows, out = kernel_input(frame, stored).reshape(height, -1), np.empty((height, width * channels), stored)
    whole = down, max(1 - width, min(right, width - 1))
    shift_rows(rows, whole, taps.astype(real), np.empty((width + 3, channels), real), 0.5 * is_native, out)
    if not is_native and frame.dtype.kind != "f":
        np.rint(out, out=out)
    return out.reshape(frame.shape).astype(frame.dtype, copy=False)


def _refine(template: np.ndarray, patches: np.ndarray, start: np.ndarray) -> np.ndarray | None:
    """Where the template lies in the larger patches, by robust Gauss-Newton steps from ``start``."""
    size = template.shape[1] - 2
    centre = np.ascontiguousarray(template[:, 1:-1, 1:-1])
    slopes = [template[:, 2:, 1:-1] - template[:, :-2, 1:-1], template[:, 1:-1, 2:] - template[:, 1:-1, :-2]]
    jacobian = np.stack(slopes).view(np.float32).reshape(2, -1) / 2
    position, weighted, inverse = start + 1.0, jacobian, np.zeros((2, 2))
    for step in range(8):
        (y, x), (down, right) = np.floor(position).astype(int).tolist(), (position % 1).tolist()
        if not 0 <= min(y, x) <= max(y, x) < patches.shape[1] - size:
            return None
        window = patches[:, y : y + size + 1, x : x + size + 1]
        window = window[:, 1:] * down + window[:, :-1] * (1 - down)
        window = window[:, :, 1:] * right + window[:, :, :-1] * (1 - right)
        misfit = (window - centre).ravel()
        if step < 2:
            weights = np.repeat((window != 0).ravel() / (1 + 4 * np.abs(misfit) ** 2), 2)
            weighted = jacobian * weights
            hessian = np.einsum("ik,jk->ij", weighted, jacobian).astype(float)
            if np.linalg.det(hessian) <= 1e-3 * np.trace(hessian) ** 2:
                return None
            inverse = np.linalg.inv(hessian)
        change = np.clip(inverse @ np.einsum("ik,k->i", weighted, misfit.view(np.float32)), -1, 1)
        position -= change
        if np.abs(change).max() < 0.015:
            break
    return position - 1 if agreement(window, centre) > _LEAST_AGREEMENT else None


def template_frames(count: int) -> list[int]:
    """The frames that an `Aligner` reads."""
    return np.unique(np.linspace(0, count - 1, _TEMPLATE_FRAMES).astype(int)).tolist()


class Aligner:
    """Aligns frames with the first of the ``count`` that ``read(index)`` gives as ``(H, W, C)`` arrays."""

    def __init__(self, read: Callable[[int], np.ndarray], count: int, mask: np.ndarray | None = None) -> None:
        first = read(0)
        self._mask, self._origin = mask, np.zeros(2)
        self._is_possible = min(first.shape[:2]) >= 12
        if not self._is_possible:
            return
        self._thumbnails = Thumbnails(first.shape, mask, _THUMBNAIL_PIXELS)
        self._size = min(_PATCH, min(first.shape[:2]) - BORDER)
        self._margin = max(3, math.ceil(0.6 * self._thumbnails.factor) + 1)
        rows, columns = (
            np.linspace(0, size - self._size - BORDER, min(-(-size // self._size), _CANDIDATES_PER_AXIS))
            for size in first.shape[:2]
        )
        self._corners = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1).reshape(-1, 2).astype(int)
        others = template_frames(count)[1:]
        if self._build(first, map(read, others)) < len(others) / 2:
            # The first frame is a poor guide (dusk, fog), so one from the middle seeds the template.
            self._build(read(others.pop(len(others) // 2)), map(read, others))
        firmest = np.argsort(-np.square(np.abs(self._template)).sum((1, 2)), kind="stable")[:_PATCHES]
        self._corners = self._corners[firmest]
        self._set_template(self._template[firmest])
        if (origin := self._locate(first)) is not None:
            self._origin = origin

    def _set_template(self, template: np.ndarray) -> None:
        from scipy import fft

        self._template = template
        self._patch_spectra = fft.fft2(
            template, (fft.next_fast_len(self._size + 2 * self._margin),) * 2
        ).conj()

    def _build(self, seed: np.ndarray, others: Iterable[np.ndarray]) -> int:
        """Average the frames that can be placed into the template, and return how many of ``others`` could."""
        self._spectrum, placed = self._thumbnails.spectrum(seed), 0
        self._set_template(self._patches(seed, np.zeros(2, int), 0))
        for frame in others:
            if (shift := self._locate(frame)) is not None:
                placed += 1
                frame = shift_frame(frame, tuple(shift))
                patches = self._patches(frame, np.zeros(2, int), 0)
                self._spectrum += (self._thumbnails.spectrum(frame) - self._spectrum) / (placed + 1)
                self._set_template(self._template + (patches - self._template) / (placed + 1))
        return placed

    def _patches(self, frame: np.ndarray, offset: np.ndarray, margin: int) -> np.ndarray:
        """The directions in the patches, moved and widened; 0 outside the frame, and the template's mask."""
        height, width, channels = frame.shape
        span = np.arange(-margin, self._size + BORDER + margin)
        rows, columns = (self._corners + offset).T[:, :, None] + span
        y, x = np.clip(rows, 0, height - 1), np.clip(columns, 0, width - 1)
        positions = y[:, :, None] * width + x[:, None]
        pixels = frame.reshape(-1, channels).take(positions, axis=0).astype(np.float32, copy=False)
        inside = (y == rows)[:, :, None] & (x == columns)[:, None]
        if self._mask is not None:
            inside &= self._mask.take(positions)
        field = directions(functools.reduce(np.add, np.moveaxis(pixels, -1, 0)))
        return field if inside.all() else field * interior(inside)

    def _locate(self, frame: np.ndarray) -> np.ndarray | None:
        """The frame's shift from the template."""
        from scipy import fft

        rough = self._thumbnails.offset(self._spectrum, self._thumbnails.spectrum(frame))
        # Shake is small, so a frame that the thumbnail cannot place may still be found near the template.
        offset, margin = np.rint(self._origin if rough is None else rough).astype(int), self._margin
        patches = self._patches(frame, offset, margin)
        products = fft.fft2(patches, self._patch_spectra.shape[1:]) * self._patch_spectra
        found = peak(fft.ifft2(products.sum(0)).real[: 2 * margin + 1, : 2 * margin + 1])
        if found is None or (rough is None and found[1] < 0.1 * self._template.size):
            return None
        position = _refine(self._template, patches, found[0])
        return None if position is None else position - margin + offset

    def align(self, frame: np.ndarray) -> tuple[np.ndarray, Shift | None]:
        """The aligned frame and the shift that it had; or the frame as it is and None, if it cannot be placed."""
        found = self._locate(frame) if self._is_possible else None
        if found is None:
            return frame, None
        down, right = (found - self._origin).tolist()
        return shift_frame(frame, (down, right)), (down, right)
