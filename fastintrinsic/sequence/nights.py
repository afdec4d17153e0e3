"""Telling night from day on thumbnails: ``cells`` is ``(frames, 64)``, an 8×8 grid of ln(intensity) for each.

Exposure adds a constant to a thumbnail, so the distance between two is the deviation of their difference.
Shadows move and leave what they spare evenly lit. Lamps stay put and make pools of light.
"""

import math

import numpy as np

_DULL, _DIM, _DARK, _BLACK = (-math.log(ratio) for ratio in (1.5, 3, 10, 64))  # Beside the day's light.
_GROUND = math.log(50)  # Cells that stay this much darker than others are a black ground, and say nothing.
_ALIKE = 0.4  # A frame has the night's pattern when its distance from it is this share of that from the day.
_MOST_PAIRED, _TOP_ROW = 96, slice(8)


def quantile(values: np.ndarray, share: float, axis: int = 0) -> np.ndarray:
    """The value nearest to that rank; on short arrays, several times as quick as NumPy's."""
    return np.sort(values, axis).take(round(share * (values.shape[axis] - 1)), axis)


def contrast(cells: np.ndarray) -> np.ndarray:
    """The range of each thumbnail, without the few cells that a caption could fill."""
    return quantile(cells, 0.85, axis=-1) - quantile(cells, 0.15, axis=-1)


def brightest(cells: np.ndarray, factor: float) -> np.ndarray:
    """Which frames are within ``factor`` of the brightest, a flash or two aside. Lamps count little in a mean log."""
    levels = cells.mean(1)
    return levels >= np.sort(levels)[-1 - (len(levels) >= 10) - len(levels) // 100] - math.log(factor)


def unshadowed(cells: np.ndarray) -> np.ndarray:
    """The thumbnail in which each cell is lit, from frames of any exposure."""
    gains = quantile(cells - quantile(cells, 0.9), 0.97, axis=1)
    return quantile(cells - gains[:, None], 0.9)


def _centred(cells: np.ndarray) -> np.ndarray:
    return cells - cells.mean(-1, keepdims=True)


def _is_apart(light: np.ndarray, limit: float) -> bool:
    """Whether the values below ``limit`` are a group of their own, not the tail of a spread of exposures."""
    dark, bright = light[light < limit], light[light >= limit]
    if not len(dark) or not len(bright):
        return False
    start, stop = quantile(dark, 0.5), quantile(bright, 0.5)
    between = np.abs(light - (start + stop) / 2) < 0.2 * (stop - start)
    scatter = quantile(np.abs(dark - start), 0.5) + quantile(np.abs(bright - stop), 0.5)
    return bool(stop - start > 3.5 * scatter and between.sum() <= min(len(dark) / 4, len(light) / 10))


def _shared_pattern(ratios: np.ndarray) -> np.ndarray | None:
    """The way in which several frames all differ from the day, if there is one."""
    patterns = _centred(ratios)
    shared = quantile(patterns, 0.5)
    is_shared = max(quantile((patterns - shared).std(1), 0.5), 0.1) < _ALIKE * shared.std()
    return shared if is_shared else None


def _pools_move(ratios: np.ndarray) -> bool:
    """Whether many pairs of frames have their light in opposite places."""
    patterns = _centred(ratios[:: 1 + len(ratios) // _MOST_PAIRED])
    patterns /= patterns.std(1, keepdims=True) + 0.1
    return bool(quantile((patterns[:, None] * patterns).mean(2).ravel(), 0.25) < -0.1)


class Day:
    """The thumbnail of the brightest ``candidates``, and the signs by which a darker night differs from it."""

    def __init__(self, cells: np.ndarray, candidates: np.ndarray) -> None:
        days = candidates[brightest(candidates, 1.6)]
        usual = quantile(days, 0.5)
        order = np.argsort(-usual, kind="stable")
        self.order = order[usual[order] > usual.max() - _GROUND]
        self.usual, self.most = usual[self.order], quantile(days, 0.95)[self.order]
        self.lit, cells = unshadowed(days)[self.order], cells[:, self.order]
        light = self._sky(cells).mean(1)
        self.dark_is_apart, self.has_darkness = _is_apart(light, _DARK), np.mean(light < _BLACK) > 0.01
        # One dim frame with a pool of light may be a studio's side light. Nights are many, and either look
        # alike or are cut off from the day by a gap in brightness.
        many = min(5, max(3, len(cells) / 2))
        dim, dull = cells[light < _DIM], cells[light < _DULL]
        self.gap = -np.inf
        if len(dim) >= max(8, len(cells) / 5) and _is_apart(light, _DIM):
            self.gap = min(_DIM, 0.6 * quantile(light[light < _DIM], 0.5))
        self.is_studio = len(dim) >= 5 and _pools_move(dim - self.lit) and not _is_apart(light, _DIM)
        suspects = dim if len(dim) >= many else dull
        # Among only a few days, the pattern that others share may be those days' own shadow.
        is_telling = len(suspects) >= many and (len(days) >= 8 or _is_apart(light, _DULL))
        self.lamps = _shared_pattern(suspects - self.lit) if is_telling else None

    def _sky(self, cells: np.ndarray) -> np.ndarray:
        """The light in the quarter of the cells that is brightest by day: outdoors, mostly sky."""
        return (cells - self.usual)[:, : len(self.order) // 4 + 1]

    def _light(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The median light beside the day's: overall, and in the sky."""
        return quantile(cells - self.usual, 0.5, axis=1), quantile(self._sky(cells), 0.5, axis=1)

    def is_dark(self, cells: np.ndarray) -> np.ndarray:
        """Which frames have too little light."""
        cells = cells[:, self.order]
        light = np.maximum(*self._light(cells))
        has_daylight = quantile(cells - self.lit, 0.9, axis=1) > _DIM  # Beside a deep, wide shadow.
        return (light < _BLACK) | self.dark_is_apart & (light < _DARK) & ~has_daylight

    def is_lamplit(self, cells: np.ndarray) -> np.ndarray:
        """Which frames are dim but for pools of light."""
        cells = cells[:, self.order]
        ratios, (overall, sky) = cells - self.lit, self._light(cells)
        light = np.maximum(overall, sky)
        low, high, top = np.sort(ratios, 1).T[(np.array([0.1, 0.88, 0.97]) * len(self.order)).astype(int)]
        # The top of a shadowed frame is a plateau, and an overcast one is more even than the day.
        has_pools = (top - low > -_DIM) & (top - high > 0.05) & (cells.std(1) > self.lit.std())
        is_night = (overall < _DARK - math.log(2)) & (sky < _DIM)
        is_night |= self.has_darkness & (light < _DIM - math.log(2))
        is_night |= (sky < self.gap) & (overall < _DULL) & (top - high > 0.11)
        if self.lamps is not None:
            from_night, from_day = (ratios - self.lamps).std(1), ratios.std(1)
            has_glare = (cells - self.most).max(1) > math.log(1.25)
            is_night |= (sky < _DIM) & (from_night < 2 * _ALIKE * from_day)
            is_night |= has_glare & ((light < -math.log(2)) | (from_night < _ALIKE * from_day))
        return has_pools & is_night & (not self.is_studio)


class Floodlights:
    """Lamps that may be as bright as day. Their frames are a tight group, far less evenly lit than the rest."""

    def __init__(self, cells: np.ndarray) -> None:
        self.are_found = False
        if len(cells) < 5:
            return
        most = quantile(cells, 0.95)
        self.seen = most > most.max() - _GROUND
        self.day, self.night = _opposite_patterns(cells[:, self.seen], quantile(cells[:, _TOP_ROW], 0.5, 1))
        is_night = self._is_alike(cells, _ALIKE)
        if 3 <= is_night.sum() <= len(cells) - 2:
            self.day, self.night = (
                unshadowed(cells[~is_night][:, self.seen]),
                quantile(_centred(cells[is_night][:, self.seen]), 0.5),
            )
            self.are_found = self._stay_put(cells, is_night) and self._make_pools(cells, is_night)

    def _distances(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells = cells[:, self.seen]
        return (cells - self.night).std(1), (cells - self.day).std(1)

    def _is_alike(self, cells: np.ndarray, share: float) -> np.ndarray:
        from_night, from_day = self._distances(cells)
        return from_night < share * from_day

    def _stay_put(self, cells: np.ndarray, is_night: np.ndarray) -> bool:
        """The group is tighter than the days, and few frames lie between, as those of a creeping shadow do."""
        from_night, from_day = self._distances(cells)
        scatter = quantile(from_night[is_night], 0.75)
        return bool(
            scatter < min(0.2, is_night.sum() / 20) * (self.night - self.day).std()  # A few agree by chance.
            and scatter < quantile(from_day[~is_night], 0.5) + 0.02
            and self._is_alike(cells, 0.7).sum() < 1.25 * is_night.sum()
        )

    def _make_pools(self, cells: np.ndarray, is_night: np.ndarray) -> bool:
        """The group differs from the rest by uneven light, and not as a clear day does from fog or snow."""
        lamps = np.full(len(self.seen), -np.inf)
        lamps[self.seen] = pattern = _centred(self.night - self.day)
        dark, pools = quantile(pattern, 0.15), quantile(pattern, 0.95)
        levels, sky = cells[:, self.seen].mean(1), quantile(lamps[_TOP_ROW], 0.5)
        gain = quantile(levels[is_night], 0.5) - quantile(levels[~is_night], 0.75)
        is_uneven = self.night.std() > 1.15 * self.day.std()
        is_dull = quantile(levels[is_night], 0.5) < quantile(levels[~is_night], 0.5) - 0.12
        # Lamps ignore the paint. Fog scales its contrast, and another view takes it away, as a dark sky does.
        likeness = np.mean(pattern * self.day) / (pattern.std() * self.day.std() + 1e-3)
        return bool(
            pools - dark > math.log(4)
            and dark + gain < _DULL
            and sky < pools - math.log(2)  # A pool along the top is the sky.
            and likeness < 0.6
            and ((is_uneven or is_dull) if sky + gain < _DULL else (is_uneven and likeness > -0.4))
        )

    def shine_on(self, cells: np.ndarray) -> np.ndarray:
        """Which frames are lit by them."""
        return self._is_alike(cells, _ALIKE) if self.are_found else np.zeros(len(cells), bool)


def _opposite_patterns(cells: np.ndarray, skies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An even thumbnail with a bright sky, and the one furthest from it beside the distance to its neighbours."""
    ranked = _centred(cells[np.argsort(cells.std(1) - skies / 2, kind="stable")])
    even, seeds = (
        quantile(ranked[: 1 + len(cells) // 50], 0.5),
        ranked[:: -1 - len(cells) // _MOST_PAIRED],
    )
    nearby = np.sort((seeds[:, None] - seeds).std(2), 1)[:, 2]
    return even, seeds[np.argmax((seeds - even).var(1) / (nearby + 0.1))]
