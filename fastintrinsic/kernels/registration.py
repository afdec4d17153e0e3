"""Fields of gradient directions, and the fit of a shift between two of them.

A field is float32 ``(images, rows, 2 * columns)``: the components along x and along y, interleaved.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vectors import lanes, load_first, select, splat, total
from fastintrinsic.runtime.jit import inline, kernel


@kernel
def cut_patches(frame: np.ndarray, corners: np.ndarray, channels: int, out: np.ndarray) -> None:
    """Sum the channels of ``(H, W * C)`` rows in square patches, with NaN outside the frame."""
    size, width = out.shape[1], frame.shape[1] // channels
    for patch in range(len(corners)):
        top, left = corners[patch, 0], corners[patch, 1]
        first, stop = max(0, -left), min(size, width - left)
        for y in range(size):
            row = out[patch, y]
            for x in range(size):
                row[x] = np.nan
            for x in range(first, stop if 0 <= top + y < len(frame) else first):
                whole = np.float32(0)
                for channel in range(channels):
                    whole += np.float32(frame[np.uintp(top + y), np.uintp((left + x) * channels + channel)])
                row[np.uintp(x)] = whole


@kernel
def smooth_slopes(levels: np.ndarray, width: int, out: np.ndarray) -> None:
    """Binomially smoothed slopes on 4×4 pixels, as two flat planes; 0 where a level is not finite.

    All the rows are one flat run, which vectorises however short they are. The caller crops the seams.
    """
    a, b, c, d = levels, levels[width:], levels[2 * width :], levels[3 * width :]
    along_x, along_y, three = out[0], out[1], np.float32(3)
    for x in range(len(d)):
        along_x[x] = (a[x] + d[x]) + three * (b[x] + c[x])
        along_y[x] = (c[x] + d[x]) - (a[x] + b[x])
    for x in range(len(d) - 3):
        dx = (along_x[x + 2] + along_x[x + 3]) - (along_x[x] + along_x[x + 1])
        dy = (along_y[x] + along_y[x + 3]) + three * (along_y[x + 1] + along_y[x + 2])
        is_known = np.isfinite(dx)
        along_x[x], along_y[x] = dx if is_known else np.float32(0), dy if is_known else np.float32(0)


@kernel
def to_directions(slopes: np.ndarray, softness: np.float32, field: np.ndarray) -> None:
    """Scale ``(2, images, rows, columns)`` slopes toward length 1, into a field that may be smaller."""
    for image in range(len(field)):
        for y in range(field.shape[1]):
            dx, dy, row = slopes[0, image, y], slopes[1, image, y], field[image, y]
            for x in range(len(row) // 2):
                scale = np.float32(1) / np.sqrt(dx[x] * dx[x] + dy[x] * dy[x] + softness)
                row[2 * x], row[2 * x + 1] = dx[x] * scale, dy[x] * scale


@inline
def _bilinear(field: np.ndarray, at: tuple, fractions: tuple, count: int) -> Any:
    image, y, x = at
    down, right = fractions
    upper = load_first(field, at, count) * (1 - right) + load_first(field, (image, y, x + 2), count) * right
    lower = load_first(field, (image, y + 1, x), count) * (1 - right)
    return upper * (1 - down) + (lower + load_first(field, (image, y + 1, x + 2), count) * right) * down


@kernel
def fit_sums(template: np.ndarray, patches: np.ndarray, top: float, left: float) -> tuple:
    """Compare the template, less its outer pixels, with the patches from a fractional ``(top, left)`` on.

    Return the Gauss-Newton sums ``(yy, yx, xx, y, x)`` for a shift, under weights that discount large
    misfits and leave out where the patches are unknown, and the correlation of the two.
    """
    first_row, first_column = int(top), 2 * int(left)
    fractions = np.float32(top - int(top)), np.float32(left - int(left))
    size = template.shape[2] - 4
    yy = yx = xx = along_y = along_x = shared = own = other = splat(0, np.float32)
    for image in range(len(template)):
        for y in range(template.shape[1] - 2):
            for x in range(0, size, lanes(template)):
                count = size - x
                seen = _bilinear(patches, (image, first_row + y, first_column + x), fractions, count)
                centre = load_first(template, (image, y + 1, x + 2), count)
                dy = load_first(template, (image, y + 2, x + 2), count) - load_first(
                    template, (image, y, x + 2), count
                )
                dx = load_first(template, (image, y + 1, x + 4), count) - load_first(
                    template, (image, y + 1, x), count
                )
                misfit = (seen - centre) * 2  # The differences above span two pixels.
                weight = select(seen != 0, 1 / (1 + 2 * misfit * misfit), 0)
                yy, yx, xx = yy + weight * dy * dy, yx + weight * dy * dx, xx + weight * dx * dx
                along_y, along_x = along_y + weight * dy * misfit, along_x + weight * dx * misfit
                shared, own, other = shared + seen * centre, own + centre * centre, other + seen * seen
    correlation = total(shared) / np.sqrt(total(own) * total(other) + 1e-30)
    return total(yy), total(yx), total(xx), total(along_y), total(along_x), correlation
