"""One level of a 2-D wavelet transform, a row at a time through lines that stay in cache.

``taps`` is ``(2, length)``, the low-pass and the high-pass as correlations of even length. Bands come in the
order approximation, along x, along y, diagonal. Boundaries are maps, as in `fastintrinsic.kernels.filters`.
"""

from typing import Any

import numpy as np

from fastintrinsic.kernels.filters import fill_margins, load_row, weigh_line
from fastintrinsic.kernels.vector_blocks import (
    load_block,
    load_pixel_pairs,
    pair_sums,
    prefetch_block,
    repeat_lanes,
    store_some,
    zero_block,
)
from fastintrinsic.kernels.vectors import convert, interleave, lanes, load_lanes, splat, store
from fastintrinsic.runtime.jit import inline, kernel, subkernel


@subkernel
def _halve_line(
    line: np.ndarray, start: int, taps: np.ndarray, low: np.ndarray, high: np.ndarray, coming: np.ndarray
) -> None:
    """Both filters at every second position, while the ``coming`` input is prefetched.

    Even lanes are multiplied by even taps and odd lanes by odd ones, and neighbouring lanes are added at the
    end. So no output is computed to be thrown away, and the line is never split into even and odd samples.
    """
    zero = zero_block(line)
    for x in range(0, len(low), lanes(zero) // 2):
        prefetch_block(coming, 2 * x, zero)
        lows = highs = zero
        for tap in range(0, taps.shape[1], 2):
            samples = load_block(line, start + 2 * x + tap, lanes(zero))
            lows += samples * repeat_lanes(load_lanes(taps, (0, tap), 2), zero)
            highs += samples * repeat_lanes(load_lanes(taps, (1, tap), 2), zero)
        store_some(low, x, pair_sums(lows), len(low) - x)
        store_some(high, x, pair_sums(highs), len(low) - x)


@subkernel
def _pick_channel(line: np.ndarray, channels: int, out: np.ndarray) -> None:
    if channels == 3:  # A constant step, which the compiler turns into shuffles.
        for x in range(len(out)):
            out[x] = line[3 * x]
    else:
        for x in range(len(out)):
            out[x] = line[channels * x]


@kernel
def analyse(
    image: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    lead: int,
    taps: np.ndarray,
    lines: np.ndarray,
    bands: np.ndarray,
    first: int,
) -> None:
    """Fill the ``(C, 4, h, w)`` bands from row ``first`` on, as far as ``rows`` reaches, from ``(H, W, C)``.

    ``lead`` of the ``columns`` lie before the image. The third line holds one channel of a colour line.
    """
    height, width, channels = image.shape
    flat, zero = image.reshape(height, -1), zero_block(bands)
    start = -(-lead // lanes(zero)) * lanes(zero)
    for y in range((len(rows) - taps.shape[1]) // 2 + 1):
        for x in range(0, flat.shape[1], lanes(zero)):
            lows = highs = zero
            for tap in range(taps.shape[1]):
                samples = load_row(flat, rows[2 * y + tap], x, zero)
                lows += samples * taps[0, tap]
                highs += samples * taps[1, tap]
            store_some(lines, (0, start + x), lows, lanes(zero))
            store_some(lines, (1, start + x), highs, lanes(zero))
        for half in range(2):
            coming = rows[min(2 * y + taps.shape[1] + half, len(rows) - 1)]
            for channel in range(channels):
                line = lines[half if channels == 1 else 2]
                if channels > 1:
                    _pick_channel(lines[half, start + channel :], channels, line[start : start + width])
                fill_margins(line, start, columns, lead, width, 1)
                low, high = bands[channel, 2 * half, first + y], bands[channel, 2 * half + 1, first + y]
                _halve_line(line, start - lead, taps, low, high, flat[coming, channel * width :])


@inline
def _split_square(top: Any, bottom: Any, taps: Any) -> Any:
    """The four coefficients of a square whose rows are ``(left, right)``, as scalars or as vectors."""
    low, high = taps
    lows = top[0] * low[0] + bottom[0] * low[1], top[1] * low[0] + bottom[1] * low[1]
    highs = top[0] * high[0] + bottom[0] * high[1], top[1] * high[0] + bottom[1] * high[1]
    return (
        lows[0] * low[0] + lows[1] * low[1],
        lows[0] * high[0] + lows[1] * high[1],
        highs[0] * low[0] + highs[1] * low[1],
        highs[0] * high[0] + highs[1] * high[1],
    )


@inline
def _store_squares(top: Any, bottom: Any, taps: Any, bands: np.ndarray, y: int, x: int) -> None:
    rows = (
        (convert(top[0], bands), convert(top[1], bands)),
        (convert(bottom[0], bands), convert(bottom[1], bands)),
    )
    for band, coefficients in enumerate(_split_square(rows[0], rows[1], taps)):
        store(bands, (band, y, x), coefficients)


@kernel
def analyse_squares(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, taps: np.ndarray, bands: np.ndarray, first: int
) -> None:
    """`analyse` for two taps, as Haar's, and maps without −1.

    Each 2×2 square gives one coefficient of each band, so no line is needed and reading overlaps writing.
    """
    height, width, channels = image.shape
    flat, model = image.reshape(height, -1), splat(0, bands)
    pairs = (taps[0, 0], taps[0, 1]), (taps[1, 0], taps[1, 1])
    in_vectors = width // 2 if channels in (1, 3) and width // 2 >= lanes(model) else 0
    for y in range(first, first + len(rows) // 2):
        top, bottom = flat[rows[2 * (y - first)]], flat[rows[2 * (y - first) + 1]]
        for start in range(0, in_vectors, lanes(model)):
            x = min(start, in_vectors - lanes(model))  # The last vector overlaps the one before.
            if channels == 1:
                upper, lower = (
                    load_pixel_pairs(top, 2 * x, 1, model),
                    load_pixel_pairs(bottom, 2 * x, 1, model),
                )
                _store_squares(upper, lower, pairs, bands[0], y, x)
            else:
                above, below = (
                    load_pixel_pairs(top, 6 * x, 3, model),
                    load_pixel_pairs(bottom, 6 * x, 3, model),
                )
                for channel in range(3):
                    upper, lower = (above[channel], above[channel + 3]), (below[channel], below[channel + 3])
                    _store_squares(upper, lower, pairs, bands[channel], y, x)
        for x in range(in_vectors, bands.shape[3]):
            for channel in range(channels):
                left, right = 2 * x * channels + channel, columns[2 * x + 1] * channels + channel
                four = _split_square((top[left], top[right]), (bottom[left], bottom[right]), pairs)
                for band in range(4):
                    bands[channel, band, y, x] = four[band]


@kernel
def synthesise(
    bands: Any, along_y: Any, along_x: Any, taps: np.ndarray, lines: np.ndarray, out: Any, first: int
) -> None:
    """Fill ``out``, the rows of a plane from ``first`` on, from four bands.

    ``taps`` is ``(2, 2, length / 2)``: for each filter, the taps that reach even and odd samples. An axis is
    ``(shift, sources, signs)``. Sample ``n`` has the parity of ``n + shift`` and draws on the coefficients
    ``sources[filter, (n + shift) // 2 :]``, times their ``signs``.
    """
    (shift_y, rows, row_signs), (shift_x, columns, column_signs) = along_y, along_x
    zero, reach, width = zero_block(out), taps.shape[2], bands[0].shape[1]
    for y in range(len(out)):
        top, parity = divmod(first + y + shift_y, 2)
        for half in range(2):
            for x in range(0, width, lanes(zero)):
                sums = zero
                for kind in range(2):
                    for tap in range(reach):
                        weight = taps[kind, parity, tap] * row_signs[kind, top + tap]
                        sums += load_row(bands[2 * kind + half], rows[kind, top + tap], x, zero) * weight
                store_some(lines, (half, reach + x), sums, lanes(zero))
            # Extend the line by ``reach`` coefficients on each side.
            for margin in range(2 * reach):
                column = margin if margin < reach else margin + width
                lines[half, column] = lines[half, reach + columns[half, column]] * column_signs[half, column]
        for x in range(0, out.shape[1], 2 * lanes(zero)):
            phases = zero, zero
            for parity in range(2):
                start, odd = divmod(x + parity + shift_x, 2)
                sums = weigh_line(lines[0], start, 1, taps[0, odd], zero)
                phases = phases[1], weigh_line(lines[1], start, 1, taps[1, odd], sums)
            left, right = interleave(phases[0], phases[1])
            store_some(out, (y, x), left, out.shape[1] - x)
            if x + lanes(zero) < out.shape[1]:
                store_some(out, (y, x + lanes(zero)), right, out.shape[1] - x - lanes(zero))
