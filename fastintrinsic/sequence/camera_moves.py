"""Finding lasting moves of the camera, by bisection between a few frames spread over the sequence."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from fastintrinsic.sequence.registration import Thumbnails

_THUMBNAIL_PIXELS = 10_000
_SMALLEST_SIDE = 24
_SMALLEST_MOVE = 3.0  # In pixels; on large frames, 0.4 of a thumbnail's pixel.
_WITNESSES = 3  # The frames on each side that must agree on a view for it to be lasting.
_MOST_PROBES, _MOST_PER_INTERVAL = 33, 4


class _Views:
    def __init__(
        self, read: Callable[[int], np.ndarray], count: int, mask: np.ndarray | None, shape: tuple
    ) -> None:
        self.count, self.thumbnails = count, Thumbnails(shape, mask, _THUMBNAIL_PIXELS)
        self.spectrum = functools.lru_cache(maxsize=8)(lambda index: self.thumbnails.spectrum(read(index)))
        self.distances: dict[tuple[int, int], float] = {}

    def distance(self, first: int, second: int) -> float:
        """How far apart two frames' views are, in pixels; infinite if they do not match."""
        if (first, second) not in self.distances:
            offset = self.thumbnails.offset(self.spectrum(first), self.spectrum(second))
            self.distances[first, second] = np.inf if offset is None else float(np.hypot(*offset))
        return self.distances[first, second]

    def first_change(self, start: int, stop: int, limit: float) -> int:
        """A frame up to ``stop`` that has left the view of ``start``, while the one before it has not."""
        anchor = start
        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (middle, stop) if self.distance(anchor, middle) < limit else (start, middle)
        return stop

    def is_lasting(self, index: int, limit: float) -> bool:
        """Whether the frames on each side of ``index`` agree with each other, and not with the other side."""
        if not _WITNESSES <= index <= self.count - _WITNESSES:
            return False
        before, after = range(index - _WITNESSES, index), range(index, index + _WITNESSES)
        jump = min(self.distance(*pair) for pair in zip(before, reversed(after), strict=True))
        if jump < limit:
            return False
        shake = [self.distance(*pair) for side in (before, after) for pair in itertools.pairwise(side)]
        return bool(max(shake) < np.inf and 2.5 * np.mean(shake) < jump)


def probes(count: int) -> list[int]:
    """The frames that `find_moves` reads of a steady sequence."""
    return np.linspace(0, count - 1, min(count // 16 + 4, _MOST_PROBES)).astype(int).tolist()


def find_moves(read: Callable[[int], np.ndarray], count: int, mask: np.ndarray | None = None) -> list[int]:
    """The first frame after each lasting move, among the ``count`` ``(H, W, C)`` frames of ``read(index)``.

    It reads at most 33 frames of a steady sequence, and about ``log2(count) + 6`` more for each move.
    """
    if count < 2 * _WITNESSES or min((first := read(0)).shape[:2]) < _SMALLEST_SIDE:
        return []
    views = _Views(read, count, mask, first.shape)
    textured = (index for index in probes(count) if views.spectrum(index).any())
    intervals = {pair: views.distance(*pair) for pair in itertools.pairwise(textured)}
    steps = [step for step in intervals.values() if step < np.inf]
    shake = sorted(steps)[(len(steps) - 1) // 3] if len(steps) > 1 else 0
    limit = max(_SMALLEST_MOVE, 0.4 * views.thumbnails.factor, 3 * shake)
    moves = []
    for start, stop in intervals if steps else []:
        for _ in range(_MOST_PER_INTERVAL):
            if start == stop or (distance := views.distance(start, stop)) < limit:
                break
            start = views.first_change(start, stop, limit if distance == np.inf else max(limit, distance / 2))
            if views.is_lasting(start, limit):
                moves.append(start)
    return moves
