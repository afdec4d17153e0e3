"""Which frames to leave out: night, blank, washed-out and repeated ones.

A frame's summary is made from about a thousand of its pixels while it is decoded. The verdicts compare each
summary with what the sequence's own daytime looks like, so they depend on no units and no exposure.
"""

import functools
import math

import numpy as np

from fastintrinsic.kernels.digest import digest_rows
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.transfer import Transfer, to_linear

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
_DULL, _DIM, _DARK, _BLACK = 2 / 3, 1 / 3, 1 / 10, 1 / 64  # Shares of the day's light.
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


def _quantile(values: np.ndarray, share: float, axis: int = 0) -> np.ndarray:
    return np.sort(values, axis).take(round(share * (values.shape[axis] - 1)), axis)


def _contrast(cells: np.ndarray) -> np.ndarray:
    """The range of ln(intensity) over a thumbnail, without the few cells that a caption could fill."""
    return _quantile(cells, 0.85, axis=-1) * _STEP - _quantile(cells, 0.15, axis=-1) * _STEP


def _is_flat(summaries: np.ndarray) -> np.ndarray:
    return summaries["high"] - summaries["low"] <= 0.12 * summaries["high"]


def _brightest(summaries: np.ndarray, factor: float) -> np.ndarray:
    """The frames within ``factor`` of the brightest, a flash or two aside. Lamps count little in a mean log."""
    levels = _log_cells(summaries).mean(1)
    top = np.sort(levels)[-1 - (len(levels) >= 10) - len(levels) // 100]
    return summaries[levels >= top - math.log(factor)]


class _Scene:
    """The contrast that lit frames have when shadows are set aside, against which veiled frames show."""

    def __init__(self, summaries: np.ndarray) -> None:
        detailed = summaries[~_is_flat(summaries)]
        lit = _brightest(detailed if len(detailed) else summaries, 8)
        usual, unshadowed = (_contrast(_quantile(lit["cells"], share)) for share in (0.5, 0.9))
        self.contrast = min(usual, 1.5 * unshadowed)
        self.high, self.level = _quantile(lit["high"], 0.5), _quantile(lit["level"], 0.5)
        self.clipped = float(_quantile(lit["clipped"], 0.25))

    def verdicts(self, summaries: np.ndarray) -> np.ndarray:
        contrast = _contrast(summaries["cells"])
        # A bare ground in full light is flat too, but it has the level that the lit parts of other frames have.
        is_ground = np.abs(summaries["level"] - self.high) <= 0.05 * self.high
        has_faded = (contrast < 0.3 * self.contrast) & (self.contrast > 0.1) & ~is_ground
        is_veiled = (
            has_faded
            & (summaries["low"] > max(1.1 * self.level, 0))
            & (summaries["high"] < 2 * summaries["low"])
        )
        verdicts = np.zeros(len(summaries), np.uint8)
        verdicts[is_veiled | (summaries["clipped"] > max(0.7, self.clipped + 0.3))] = WASHED_OUT
        verdicts[_is_flat(summaries) & has_faded] = BLANK
        verdicts[summaries["level"] <= 0] = BLANK
        return verdicts


class _Day:
    """The thumbnail of the brightest frames, and the signs by which night differs from it."""

    def __init__(self, summaries: np.ndarray) -> None:
        day = _brightest(summaries, 1.6)
        cells = _log_cells(day)
        usual = _quantile(cells, 0.5)
        order = np.argsort(-usual, kind="stable")
        self.order = order[usual[order] > usual.max() - math.log(50)]  # A black ground says nothing.
        self.usual, self.most = usual[self.order], _quantile(cells, 0.95)[self.order]
        self.shows_lamps = day["pixels"].min() >= _FEWEST_FOR_PATTERNS
        ratios = _log_cells(summaries)[:, self.order] - self.usual
        light = self._sky(ratios).mean(1)
        self.dark_is_apart = _is_apart(light, math.log(_DARK))
        self.has_darkness = np.mean(light < math.log(_BLACK)) > 0.01
        # One dim frame with a pool of light may be a studio's side light. Nights are many, and either look
        # alike or are cut off from the day by a gap in brightness.
        many = min(5, max(3, len(ratios) / 2))
        dim, dull = (ratios[light < math.log(limit)] for limit in (_DIM, _DULL))
        self.dim_is_apart = len(dim) >= max(8, len(ratios) / 5) and _is_apart(light, math.log(_DIM))
        suspects = dim if len(dim) >= many else dull
        # Among only a few days, the pattern that others share may be those days' own shadow.
        is_telling = len(suspects) >= many and (len(day) >= 8 or _is_apart(light, math.log(_DULL)))
        self.night = _shared_pattern(suspects) if is_telling else None

    def _sky(self, ratios: np.ndarray) -> np.ndarray:
        """The quarter of the cells that is brightest by day: outdoors, mostly sky."""
        return ratios[:, : len(self.order) // 4 + 1]

    def is_night(self, summaries: np.ndarray) -> np.ndarray:
        cells = _log_cells(summaries)[:, self.order]
        ratios = cells - self.usual
        ranks = (np.array([0.1, 0.5, 0.88, 0.97]) * len(self.order)).astype(int)
        low, overall, high, top = np.exp(np.sort(ratios, 1).T[ranks].clip(-30, 30))
        sky = np.exp(_quantile(self._sky(ratios), 0.5, axis=1).clip(-30, 30))
        light = np.maximum(overall, sky)
        is_night = light < (_DARK if self.dark_is_apart else _BLACK)
        if not self.shows_lamps:
            return is_night
        # Shadows and exposure only take light away, and what a shadow spares is evenly lit. Lamps make
        # pools of light, and may leave some place brighter than it ever is by day.
        has_pools = (top > 3 * low) & (top > 1.05 * high)
        has_glare = (cells - self.most).max(1) > math.log(1.25)
        is_lamplit = (overall < _DARK / 2) & (sky < _DIM) | self.has_darkness & (light < _DIM / 2)
        if self.dim_is_apart:
            is_lamplit |= (sky < _DIM) & (overall < _DULL) & (top > 1.12 * high)
        if self.night is not None:
            from_night, from_day = (ratios - self.night).std(1), ratios.std(1)
            is_lamplit |= (sky < _DIM) & (from_night < 0.8 * from_day)
            is_lamplit |= has_glare & ((light < 1 / 2) | (from_night < 0.4 * from_day))
        return is_night | has_pools & is_lamplit


def _shared_pattern(ratios: np.ndarray) -> np.ndarray | None:
    """The way in which several frames all differ from the day, if there is one: lamps stay put, shadows move."""
    patterns = ratios - ratios.mean(1, keepdims=True)
    shared = _quantile(patterns, 0.5)
    return shared if _quantile((patterns - shared).std(1), 0.5) < 0.4 * shared.std() else None


def _is_apart(light: np.ndarray, limit: float) -> bool:
    """Whether the values below ``limit`` are a group of their own, not the tail of a spread of exposures."""
    dark, bright = light[light < limit], light[light >= limit]
    if not len(dark) or not len(bright):
        return False
    start, stop = _quantile(dark, 0.5), _quantile(bright, 0.5)
    between = np.abs(light - (start + stop) / 2) < 0.2 * (stop - start)
    scatter = _quantile(np.abs(dark - start), 0.5) + _quantile(np.abs(bright - stop), 0.5)
    return bool(stop - start > 3.5 * scatter and between.sum() <= min(len(dark) / 4, len(light) / 10))


def _judge_light(summaries: np.ndarray, among: np.ndarray) -> np.ndarray:
    verdicts = np.zeros(len(summaries), np.uint8)
    if len(among) > _STANDARD_FRAMES:
        among = among[np.argsort(among["digest"])[:: len(among) // _STANDARD_FRAMES]]
    strong = among[among["high"] >= _quantile(among["high"], 0.9) / 2]
    if not len(strong) or _quantile(strong["low"] + strong["high"] / 5, 0.5) < 0 or among["level"].max() <= 0:
        return verdicts  # Signed data, such as additive layers, have no day and night.
    among = among[among["level"] > 0]
    scene = _Scene(among)
    clear = among[scene.verdicts(among) == KEPT]
    day = _Day(clear if len(clear) else among)
    for start in range(0, len(summaries), _CHUNK):
        chunk = summaries[start : start + _CHUNK]
        own = scene.verdicts(chunk)
        verdicts[start : start + _CHUNK] = np.where((own == KEPT) & day.is_night(chunk), NIGHT, own)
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
