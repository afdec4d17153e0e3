"""Separable correlation, two output rows at a time.

The vertical pass loads each input row once for both outputs and writes two lines, which stay in cache. The
horizontal pass reads a line at each tap's offset. Meanwhile it prefetches the next input rows, so the image is
read once, the result is written once, and neither waits for the other.

Boundaries are maps from positions in the extended image to positions in the image, with −1 for a zero.
Colour channels lie side by side in a row, and the horizontal taps step over them.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vector_blocks import load_block, load_some, prefetch_block, store_some, zero_block
from fastintrinsic.kernels.vectors import convert, lanes
from fastintrinsic.runtime.jit import inline, kernel, subkernel


@inline
def load_row(image: np.ndarray, row: int, x: int, zero: Any) -> Any:
    """The pixels from ``image[row, x]`` on, as a block like ``zero``."""
    return convert(load_some(image, (row, x), image.shape[1] - x, zero), zero) if row >= 0 else zero


@inline
def _weigh_rows_twice(image: np.ndarray, rows: np.ndarray, taps: np.ndarray, x: int, zero: Any) -> Any:
    """``taps @ image[rows, x:]`` for one block, and the same one row further down if there is one."""
    upper, lower, last = load_row(image, rows[0], x, zero) * taps[0], zero, len(taps) - 1
    for tap in range(last):
        samples = load_row(image, rows[tap + 1], x, zero)
        upper += samples * taps[tap + 1]
        lower += samples * taps[tap]
    return upper, lower + load_row(image, rows[min(last + 1, len(rows) - 1)], x, zero) * taps[last]


@inline
def weigh_line(line: np.ndarray, start: int, step: int, taps: np.ndarray, sums: Any) -> Any:
    """``sums + Σ taps[n] · line[start + n · step :]`` for one block, which the line has room for."""
    for tap in range(len(taps)):
        sums += load_block(line, start + tap * step, lanes(sums)) * taps[tap]
    return sums


@subkernel
def fill_margins(
    line: np.ndarray, start: int, columns: np.ndarray, lead: int, width: int, channels: int
) -> None:
    """Extend the ``width`` pixels from ``line[start]`` on by the map ``columns``, ``lead`` of which lie before."""
    for margin in range(len(columns) - width):
        column = margin if margin < lead else margin + width
        source, target = start + columns[column] * channels, start + (column - lead) * channels
        for channel in range(channels):
            line[target + channel] = line[source + channel] if columns[column] >= 0 else 0


@kernel
def correlate(
    image: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    taps_y: np.ndarray,
    taps_x: np.ndarray,
    lines: np.ndarray,
    out: np.ndarray,
) -> None:
    """Filter ``(H, W, C)`` into ``out``. The two lines hold ``len(columns) · C`` items and two more blocks."""
    height, width, channels = image.shape
    flat, flat_out = image.reshape(height, -1), out.reshape(len(out), -1)
    zero = zero_block(out)
    lead = len(taps_x) // 2 if len(columns) > width else 0
    start = -(-lead * channels // lanes(zero)) * lanes(zero)
    for y in range(0, len(out), 2):
        for x in range(0, flat.shape[1], lanes(zero)):
            upper, lower = _weigh_rows_twice(flat, rows[y:], taps_y, x, zero)
            store_some(lines, (0, start + x), upper, lanes(zero))
            store_some(lines, (1, start + x), lower, lanes(zero))
        for half in range(min(2, len(out) - y)):
            coming = rows[min(y + half + len(taps_y) + 1, len(rows) - 1)]
            fill_margins(lines[half], start, columns, lead, width, channels)
            for x in range(0, flat_out.shape[1], lanes(zero)):
                prefetch_block(flat[coming], x, zero)
                sums = weigh_line(lines[half], start - lead * channels + x, channels, taps_x, zero)
                store_some(flat_out, (y + half, x), sums, flat_out.shape[1] - x)
