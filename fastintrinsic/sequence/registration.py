"""Measuring the shift between two views of a scene whose light differs.

Views are compared by the *direction* of their log-intensity gradients. Exposure then cancels, faint texture
counts as much as strong edges, and the edge of a moving shadow counts only for the few pixels that it covers.
A field of directions is a complex array, ``along x + i · along y``.
"""

import math

import numpy as np

from fastintrinsic.kernels.registration import smooth_slopes, to_directions

Shift = tuple[float, float]
"""How far down and right a frame's content lies from where it is in the reference, in pixels."""

BORDER = 3
"""`directions` is shorter than its input by this many pixels along each axis."""

_PROMINENCE = 1.15
_LEAST_AGREEMENT = 0.08
_CHANCE = 8  # Times the median magnitude of a correlation surface: 5.4 standard deviations.
_LEAST_TEXTURE = 0.25


def directions(intensity: np.ndarray, *, precise: bool = False) -> np.ndarray:
    """The gradient directions of float32 ``(images, rows, columns)``: short in mere noise, and 0 near NaN.

    Between flat areas, the direction alone places an edge only to a whole pixel. Where the images have little
    else, ``precise`` lets the length follow the slope across it.
    """
    count, rows, columns = intensity.shape
    sample = intensity.ravel()[:: intensity.size // 500 | 1]
    sample = sample[np.isfinite(sample)]
    darkest = 0.02 * float(np.abs(sample).sum()) / max(len(sample), 1) + 1e-30
    levels = np.log(np.maximum(intensity, 0) + np.float32(darkest)).ravel()
    slopes = np.empty((2, count, rows, columns), np.float32)
    smooth_slopes(levels, columns, slopes.reshape(2, -1))
    squares = np.sort(np.square(slopes[:, :, :-BORDER:5, :-BORDER:5]).sum(0), None)
    field = np.empty((count, rows - BORDER, columns - BORDER), np.complex64)
    softness, mean = float(squares[len(squares) // 2]) / 2, float(squares.mean())
    if precise and mean:
        softness += mean / (1 + (300 * softness / mean) ** 2)
    to_directions(slopes, np.float32(softness + 1e-4), field.view(np.float32))
    return field


def _vertex(before: float, peak: float, after: float) -> float:
    curvature = 2 * peak - before - after
    return (after - before) / (2 * curvature) if curvature > 0 else 0.0


def peak(surface: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The position and height of a correlation surface's summit, if it stands clear of all others."""
    inner = surface[1:-1, 1:-1]
    columns = np.maximum(np.maximum(surface[:-2], surface[2:]), surface[1:-1])
    is_summit = inner >= np.maximum(np.maximum(columns[:, :-2], columns[:, 2:]), columns[:, 1:-1])
    y, x = divmod(int(surface.argmax()), surface.shape[1])
    if not (0 < y <= len(inner) and 0 < x <= inner.shape[1]):
        return None
    is_summit[max(y - 2, 0) : y + 1, max(x - 2, 0) : x + 1] = False
    if surface[y, x] <= _PROMINENCE * inner[is_summit].max(initial=0):
        return None
    position = (
        y + _vertex(*surface[y - 1 : y + 2, x].tolist()),
        x + _vertex(*surface[y, x - 1 : x + 2].tolist()),
    )
    return np.array(position), float(surface[y, x])


class Thumbnails:
    """Finds shifts of up to a third of the frame, to a fraction of `factor` pixels, on reduced frames."""

    def __init__(self, shape: tuple[int, ...], mask: np.ndarray | None, pixels: int) -> None:
        from scipy import fft

        height, width = shape[:2]
        self.factor = max(1, min(math.ceil(math.sqrt(height * width / pixels)), min(height, width) // 32))
        self.shape = height // self.factor, width // self.factor
        self.padded = tuple(fft.next_fast_len(size + size // 8, real=True) for size in self.shape)
        self.inside = None if mask is None else _interior(self._reduced(mask[..., None]) == self.factor**2)

    def _reduced(self, frame: np.ndarray) -> np.ndarray:
        (rows, columns), factor = self.shape, self.factor
        bands = frame[: rows * factor, : columns * factor].reshape(rows, factor, -1)
        sums = bands.sum(1, np.uint16 if frame.dtype == np.uint8 and factor < 256 else np.float32)
        return np.einsum("yxk->yx", sums.reshape(rows, columns, -1).astype(np.float32, copy=False))

    def spectrum(self, frame: np.ndarray) -> np.ndarray:
        """The spectrum of an ``(H, W, C)`` frame's directions; zeros if it has too little texture to place.

        On a bare ground the only edges are the shadows', and following those would be wrong.
        """
        from scipy import fft

        reduced = self._reduced(frame)
        field = directions(reduced[None])[0]
        counted = reduced[1:-2, 1:-2] > 0
        if self.inside is not None:
            field *= self.inside
            counted &= self.inside
        if np.count_nonzero(np.abs(field) > 0.2) <= _LEAST_TEXTURE * np.count_nonzero(counted):
            return np.zeros(self.padded, np.complex64)
        field *= np.float32(1 / math.sqrt(np.square(field.view(np.float32)).sum()))
        return fft.fft2(field, self.padded)

    def offset(self, reference: np.ndarray, spectrum: np.ndarray) -> np.ndarray | None:
        """The shift of one `spectrum` from another, in the frame's pixels, or None if they do not match."""
        from scipy import fft

        surface = fft.ifft2(spectrum * reference.conj(), overwrite_x=True).real
        reach = np.array(self.shape) // 3 + 1
        rows, columns = (np.arange(-each, each + 1) for each in reach)
        surface = surface[rows][:, columns]
        # Smooth views have few independent features, so they also agree more by chance.
        chance = _CHANCE * float(np.sort(np.abs(surface[::2, ::2]), None)[surface.size // 8])
        found = peak(surface)
        return (
            (found[0] - reach) * self.factor if found and found[1] > max(_LEAST_AGREEMENT, chance) else None
        )


def _interior(inside: np.ndarray) -> np.ndarray:
    """Where `directions` uses only pixels that are ``inside``."""
    for _ in range(BORDER):
        inside = inside[..., 1:, :] & inside[..., :-1, :]
        inside = inside[..., 1:] & inside[..., :-1]
    return inside
