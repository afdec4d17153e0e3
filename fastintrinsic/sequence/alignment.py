"""Removing camera shake: each frame's shift from a template, to a fraction of a pixel, and its resampling.

The template is the mean of the gradient directions of a few frames, in which moving shadows fade. A frame is
placed roughly on a thumbnail, then to a whole pixel and below on the patches where the template is firmest.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np

from fastintrinsic.kernels.registration import cut_patches, fit_sums
from fastintrinsic.kernels.resampling import shift_rows
from fastintrinsic.ops.arrays import kernel_input, working_dtype
from fastintrinsic.ops.transfer import full_scale
from fastintrinsic.sequence.registration import BORDER, Shift, Thumbnails, directions, peak

_TEMPLATE_FRAMES = 8
_THUMBNAIL_PIXELS = 12_000
_PATCH, _PATCHES, _CANDIDATES_PER_AXIS = 32, 12, 7
_LEAST_AGREEMENT = 0.12
_NEGLIGIBLE = 0.03  # A fraction of a pixel that is not worth the blur of resampling.


def _rows(frame: np.ndarray) -> np.ndarray:
    """A frame as ``(H, W * C)``, in one of the four dtypes that the kernels take."""
    if frame.dtype == bool:
        frame = frame.view(np.uint8)
    wide = working_dtype(frame.dtype) if frame.dtype.kind == "f" else np.float64
    return kernel_input(frame, frame.dtype if frame.dtype in (np.uint8, np.uint16) else wide).reshape(
        len(frame), -1
    )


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
    _, width, channels = frame.shape
    (down, right), fractions = _split(shift)
    t = fractions[:, None]
    taps = np.hstack([-t * (1 - t) ** 2, 2 - 5 * t**2 + 3 * t**3, t + 4 * t**2 - 3 * t**3, t**3 - t**2]) / 2
    rows = _rows(frame)
    out, real = np.empty_like(rows), working_dtype(rows.dtype)
    ceiling = float(np.finfo(frame.dtype).max) if frame.dtype.kind == "f" else full_scale(frame.dtype)
    whole = down, max(1 - width, min(right, width - 1))
    limits = 0.5 * (rows.dtype.kind == "u"), ceiling
    shift_rows(rows, whole, taps.astype(real), np.empty((width + 3, channels), real), limits, out)
    if rows.dtype.kind == "f" != frame.dtype.kind:
        np.rint(out, out=out)
    return out.reshape(frame.shape).astype(frame.dtype, copy=False)


def _cut(frame: np.ndarray, corners: np.ndarray, size: int) -> np.ndarray:
    """The intensity in square patches, NaN outside the frame."""
    patches = np.empty((len(corners), size, size), np.float32)
    cut_patches(_rows(frame), corners, frame.shape[2], patches)
    return patches


def _refine(template: np.ndarray, patches: np.ndarray, start: np.ndarray) -> np.ndarray | None:
    """Where the template lies in the larger patches, by robust Gauss-Newton steps from ``start``."""
    top, left = (start + 1).tolist()
    room = patches.shape[1] - template.shape[1] + 2
    for _ in range(10):
        if not 0 <= min(top, left) <= max(top, left) < room:
            return None
        yy, yx, xx, y, x, agreement = fit_sums(template.view(np.float32), patches.view(np.float32), top, left)
        if (determinant := yy * xx - yx**2) <= 1e-3 * (yy + xx) ** 2:
            return None
        down, right = (xx * y - yx * x) / determinant, (yy * x - yx * y) / determinant
        top, left = top - max(-1, min(down, 1)), left - max(-1, min(right, 1))
        if math.hypot(down, right) < 0.005:
            break
    return np.array([top - 1, left - 1]) if agreement > _LEAST_AGREEMENT else None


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
        """The directions in the patches, moved and widened; 0 outside the frame and the mask."""
        corners, size = self._corners + (offset - margin), self._size + BORDER + 2 * margin
        intensity = _cut(frame, corners, size)
        if self._mask is not None:
            intensity[_cut(self._mask[..., None], corners, size) == 0] = np.nan
        return directions(intensity, precise=True)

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
