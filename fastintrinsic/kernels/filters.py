"""Separable correlation, one output row at a time.

The vertical pass writes one line, which stays in the first-level cache, and the horizontal pass reads that
line at each tap's offset. So the image is read from memory once, and the result is written once.

Boundaries are maps from positions in the extended image to positions in the image, with −1 for a zero.
Colour channels lie side by side in a row, and the horizontal taps step over them.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.vector_blocks import load_block, store_some, zero_block
from fastintrinsic.kernels.vectors import lanes
from fastintrinsic.runtime.jit import inline, kernel, subkernel


@inline
def weigh_rows(image: np.ndarray, rows: np.ndarray, taps: np.ndarray, x: int, sums: Any) -> Any:
    """``sums + taps @ image[rows, x:]`` for one block."""
    for tap in range(len(taps)):
        if rows[tap] >= 0:
            sums += load_block(image, (rows[tap], x), image.shape[1] - x) * taps[tap]
    return sums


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
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    """Filter ``(H, W, C)`` into ``out``. The line holds ``len(columns) · C`` items and two more blocks."""
    height, width, channels = image.shape
    flat, flat_out = image.reshape(height, -1), out.reshape(len(out), -1)
    zero = zero_block(image)
    lead = len(taps_x) // 2 if len(columns) > width else 0
    start = -(-lead * channels // lanes(zero)) * lanes(zero)
    for y in range(len(out)):
        for x in range(0, flat.shape[1], lanes(zero)):
            store_some(line, start + x, weigh_rows(flat, rows[y:], taps_y, x, zero), lanes(zero))
        fill_margins(line, start, columns, lead, width, channels)
        for x in range(0, flat_out.shape[1], lanes(zero)):
            sums = weigh_line(line, start - lead * channels + x, channels, taps_x, zero)
            store_some(flat_out, (y, x), sums, flat_out.shape[1] - x)
