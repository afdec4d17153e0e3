"""Which frames to leave out: night, blank, washed-out and repeated ones.

A frame's summary is made from about a thousand of its pixels while it is decoded. The verdicts compare each
summary with what the sequence's own daytime looks like, so they depend on no units and no exposure.
"""

import functools

import numpy as np

from fastintrinsic.kernels.digest import digest_rows
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.transfer import Transfer, to_linear
from fastintrinsic.sequence.nights import Day, Floodlights, brightest, contrast, quantile, unshadowed

_SIDE = 8
_CELLS = _SIDE**2

SUMMARY = np.dtype(
    [
        ("digest", np.uint64),
        ("level", np.float32),  # The mean linear intensity.
        ("low", np.float32),  # Its 5th and 95th percentiles.
        ("high", np.float32),
        ("clipped", np.float16),  # The share of pixels at the top of an integer range.
        ("pixels", np.uint16),  # How many different pixels were sampled.
        ("cells", np.int8, _CELLS),  # An 8×8 thumbnail: ln(cell / level), in steps of `_STEP`.
    ]
)
"""What screening keeps of a frame."""

KEPT, NIGHT, BLANK, WASHED_OUT, REPEAT = range(5)
REASONS = ("", "night", "blank", "washed out", "repeat")
"""The words for each verdict."""

_STEP = np.float32(1 / 24)
_FEWEST_PIXELS, _FEWEST_FOR_PATTERNS = 16, 256  # Below these, chance alone makes repeats and lamps.
_FADED = 0.3  # Of the scene's contrast.
_STANDARD_FRAMES, _CHUNK = 2048, 8192


@functools.lru_cache(maxsize=8)
def _lattice(height: int, width: int) -> np.ndarray:
    """The flat positions of the pixels to sample, cell by cell."""
    per_cell = min(max(min(height, width) // _SIDE, 1), 4)
    places = (np.arange(_SIDE * per_cell) + 0.5) / (_SIDE * per_cell)
    rows, columns = ((places * size).astype(np.intp).reshape(_SIDE, per_cell) for size in (height, width))
    return (rows[:, None, :, None] * width + columns[:, None, :]).ravel()


def _sample_positions(height: int, width: int, mask: np.ndarray | None) -> tuple[np.ndarray, int]:
    """Where to sample, and how many different pixels that is."""
    lattice = _lattice(height, width)
    if mask is None:
        return lattice, min(len(lattice), height * width)
    inside = lattice[mask[np.divmod(lattice, width)]]
    if len(inside) < len(lattice) // 16:
        inside = np.flatnonzero(mask) if mask.any() else lattice
    return inside[np.arange(len(lattice)) * len(inside) // len(lattice)], min(len(inside), len(lattice))


def summarize(frames: np.ndarray, transfer: Transfer, mask: np.ndarray | None = None) -> np.ndarray:
    """The `SUMMARY` of each of ``(T, H, W, C)`` frames in their stored dtype. Any thread may call it."""
    count, height, width, channels = frames.shape
    frames = kernel_input(frames, frames.dtype).reshape(count, height * width, channels)
    summaries, digests = np.empty(count, SUMMARY), np.empty(count, np.uint64)
    digest_rows(frames.reshape(count, -1).view(np.uint8), digests)
    positions, summaries["pixels"] = _sample_positions(height, width, mask)
    with np.errstate(all="ignore"):
        planes = to_linear(frames.take(positions, axis=1), transfer).transpose(2, 0, 1)
        samples = (functools.reduce(np.add, planes) / channels).astype(np.float32, copy=False)
        if frames.dtype.kind == "f" and not (known := np.isfinite(samples)).all():
            means = np.where(known, samples, 0).sum(1) / np.maximum(known.sum(1), 1)
            samples = np.where(known, samples, means[:, None]).astype(np.float32)
        cells = samples.reshape(count, _CELLS, -1).sum(2) * np.float32(_CELLS / len(positions))
        level = cells.sum(1) / _CELLS
        steps = np.where(level[:, None] > 0, np.log(cells / level[:, None]) / _STEP, 0)
    samples.sort(1)
    tail = len(positions) // 20
    summaries["digest"], summaries["level"] = digests, level
    summaries["low"], summaries["high"] = samples[:, tail], samples[:, -1 - tail]
    summaries["clipped"] = (samples > 0.95).sum(1) / len(positions) if frames.dtype.kind != "f" else 0
    summaries["cells"] = np.rint(np.fmin(np.fmax(steps, -127), 127))
    return summaries


def _log_cells(summaries: np.ndarray) -> np.ndarray:
    """The thumbnails as ln(intensity)."""
    return np.log(np.maximum(summaries["level"], 1e-37))[:, None] + summaries["cells"] * _STEP


def _is_flat(summaries: np.ndarray) -> np.ndarray:
    return summaries["high"] - summaries["low"] <= 0.12 * summaries["high"]


def _is_pale(summaries: np.ndarray) -> np.ndarray:
    return summaries["high"] < 2 * summaries["low"]


def _unless_none(summaries: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return summaries[chosen] if chosen.any() else summaries


class _Scene:
    """The contrast that lit frames have when shadows are set aside, against which veiled frames show."""

    def __init__(self, summaries: np.ndarray) -> None:
        lit = summaries[brightest(_log_cells(summaries), 8)]
        contrasts = contrast(_log_cells(lit))
        lit = lit[contrasts >= _FADED * quantile(contrasts, 0.75)]  # Most frames may be veiled.
        paint = unshadowed(_log_cells(lit))
        usual, bare = contrast(quantile(lit["cells"] * _STEP, 0.5)), contrast(paint)
        self.contrast, self.high = min(usual, 1.5 * bare), quantile(lit["high"], 0.5)
        is_plain = quantile(paint, 0.85) - quantile(paint, 0.45) < 0.12
        self.may_be_bare = is_plain or len(lit) < 8
        self.veil = 1.5 * self.high if is_plain else 1.1 * quantile(lit["level"], 0.5)
        self.clipped = float(quantile(lit["clipped"], 0.25))

    def verdicts(self, summaries: np.ndarray) -> np.ndarray:
        has_faded = (contrast(summaries["cells"] * _STEP) < _FADED * self.contrast) & (self.contrast > 0.1)
        if self.may_be_bare:
            # A bare ground in full light is flat too, but it has the level of the lit parts of other frames.
            has_faded &= np.abs(summaries["level"] - self.high) > 0.05 * self.high
        is_veiled = has_faded & (summaries["low"] > self.veil) & _is_pale(summaries)
        verdicts = np.zeros(len(summaries), np.uint8)
        verdicts[is_veiled | (summaries["clipped"] > max(0.7, self.clipped + 0.3))] = WASHED_OUT
        verdicts[_is_flat(summaries) & has_faded] = BLANK
        verdicts[summaries["level"] <= 0] = BLANK
        return verdicts


def _judge_light(summaries: np.ndarray, among: np.ndarray) -> np.ndarray:
    verdicts = np.zeros(len(summaries), np.uint8)
    if len(among) > _STANDARD_FRAMES:
        among = among[np.argsort(among["digest"])[:: len(among) // _STANDARD_FRAMES]]
    strong = among[among["high"] >= quantile(among["high"], 0.9) / 2]
    if not len(strong) or quantile(strong["low"] + strong["high"] / 5, 0.5) < 0 or among["level"].max() <= 0:
        return verdicts  # Signed data, such as additive layers, have no day and night.
    among = among[among["level"] > 0]
    shows_lamps = among["pixels"].min() >= _FEWEST_FOR_PATTERNS
    detailed = _unless_none(among, ~_is_flat(among))
    crisp = _unless_none(detailed, ~_is_pale(detailed) & (detailed["clipped"] < 0.4))
    floodlights = Floodlights(_log_cells(crisp if shows_lamps else crisp[:0]))
    scene = _Scene(_unless_none(detailed, ~floodlights.shine_on(_log_cells(detailed))))
    clear = _log_cells(_unless_none(among, scene.verdicts(among) == KEPT))
    day = Day(clear, _unless_none(clear, ~floodlights.shine_on(clear)))
    for start in range(0, len(summaries), _CHUNK):
        chunk = summaries[start : start + _CHUNK]
        own, cells = scene.verdicts(chunk), _log_cells(chunk)
        is_night = day.is_dark(cells)
        if shows_lamps:
            is_night |= day.is_lamplit(cells) | floodlights.shine_on(cells)
        verdicts[start : start + _CHUNK] = np.where((own == KEPT) & is_night, NIGHT, own)
    return verdicts


def screen(summaries: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """A verdict for each of the summaries, which are in time order. At least one is `KEPT`.

    They are judged against ``among``, in any order, or else against themselves. A frame is a repeat when it
    equals an earlier one of ``summaries``.
    """
    if len(summaries) < 2 or summaries["pixels"][0] < _FEWEST_PIXELS:
        return np.zeros(len(summaries), np.uint8)
    firsts = np.unique(summaries["digest"], return_index=True)[1]
    verdicts = _judge_light(summaries, summaries[firsts] if among is None else among)
    if verdicts.all():
        verdicts[:] = KEPT
    is_repeat = verdicts == KEPT
    is_repeat[firsts] = False
    verdicts[is_repeat] = REPEAT
    return verdicts
