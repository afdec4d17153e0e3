"""Histograms with fixed bins that take samples in batches, merge, and give the statistics of the stream."""

import functools
import math
from collections.abc import Sized
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.entropy import differential_entropy, mutual_information
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.binning import (
    EXTRA_SLOTS,
    Axis,
    exact_dtype,
    make_axis,
    map_pieces,
    tally,
    tally_pairs,
)
from fastintrinsic.ops.moments import Moments
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.viewable import Viewable

FORMAT_VERSION = 1
MAX_CELLS = 1 << 28


def json_number(value: float) -> float | None:
    """JSON has no NaN or infinity, so they become None."""
    return value if math.isfinite(value) else None


@functools.lru_cache(maxsize=64)
def _even_edges(bins: int, low: float, high: float) -> bytes:
    return np.linspace(low, high, bins + 1).tobytes()


@functools.lru_cache(maxsize=64)
def _checked_edges(edges: bytes) -> np.ndarray:
    array = np.frombuffer(edges)
    if len(array) < 2 or not np.isfinite(array).all() or not (array[1:] > array[:-1]).all():
        raise InputError("bins and range must give two or more finite edges, each above the one before")
    return array


@functools.lru_cache(maxsize=64)
def _axis(edges: bytes, dtype: np.dtype) -> Axis:
    return make_axis(_checked_edges(edges), dtype)


def _edges(bins: Any, range: Any) -> bytes:
    """Edges as bytes, which key the caches above: a set of statistics makes many histograms alike."""
    if not isinstance(bins, int | np.integer):
        edges = real_array(bins, "bins").astype(np.float64).tobytes()
    elif not isinstance(range, tuple | list | np.ndarray) or len(range) != 2 or not 0 < bins <= MAX_CELLS:
        raise InputError(f"bins={bins}, range={range}: give 1 to {MAX_CELLS} bins and (low, high), or edges")
    else:
        edges = _even_edges(bins, float(range[0]), float(range[1]))
    _checked_edges(edges)
    return edges


@functools.lru_cache(maxsize=16)
def _log_areas(axes: tuple[bytes, ...]) -> np.ndarray:
    return functools.reduce(np.add.outer, [np.log2(np.diff(_checked_edges(edges))) for edges in axes])


class _Stream(Viewable):
    """The slots of one or two axes, as `fastintrinsic.ops.binning.tally` lays them out."""

    def __init__(self, *edges: bytes) -> None:
        shape = [len(_checked_edges(axis)) - 1 + EXTRA_SLOTS for axis in edges]
        if math.prod(shape) > MAX_CELLS:
            raise InputError(f"bins give {math.prod(shape)} cells: use at most {MAX_CELLS}")
        self._edges, self._slots = edges, np.zeros(shape, np.int64)

    def _count(self, samples: list[np.ndarray], weights: ArrayLike | None, threads: int | None) -> Any:
        """Tally the samples, and return the weights in their shape."""
        if weights is not None:
            weights = real_array(weights, "weights")
            if weights.size and not 0 <= weights.min() <= weights.max() < np.inf:
                raise InputError(
                    "weights holds a negative, infinite or NaN value: give finite weights from 0 up"
                )
            try:
                weights = np.broadcast_to(weights, samples[0].shape)
            except ValueError:
                raise InputError(
                    f"weights of shape {weights.shape} must broadcast to {samples[0].shape}"
                ) from None
        axes = [_axis(edges, np.result_type(*samples)) for edges in self._edges]
        if len(axes) == 1:
            self._absorb(tally(samples[0], axes[0], weights, threads))
        else:
            self._absorb(tally_pairs(samples[0], samples[1], axes, weights, threads))
        return weights

    def _absorb(self, slots: np.ndarray) -> None:
        self._slots = self._slots.astype(np.result_type(self._slots, slots), copy=False)
        self._slots += slots

    def merge(self, other: Self) -> Self:
        """Add the samples of another histogram with the same bins to this one, and return this one."""
        if getattr(other, "_edges", None) != self._edges:
            raise InputError("these histograms have different bins: make both with the same bins and range")
        self._absorb(other._slots)
        return self

    @property
    def counts(self) -> np.ndarray:
        """The samples in each bin as int64, or their weight as float64 once any batch had weights."""
        return self._slots[(slice(1, -2),) * self._slots.ndim]

    @property
    def count(self) -> float:
        """The samples (or their weight) so far, with outliers and without NaN."""
        return self._slots[(slice(-1),) * self._slots.ndim].sum().item()

    @property
    def missing(self) -> float:
        """The samples that were NaN."""
        last = self._slots[-1]
        return (last if self._slots.ndim == 1 else last.sum() + self._slots[:-1, -1].sum()).item()

    @property
    def density(self) -> np.ndarray:
        """The probability density in each bin. It integrates to the share of samples that are no outliers."""
        return self.counts / (np.exp2(_log_areas(self._edges)) * (self.count or math.nan))

    @property
    def entropy_bits(self) -> float:
        """The differential entropy of the samples within the range, taken as uniform in each bin."""
        return differential_entropy(self.counts.ravel(), _log_areas(self._edges).ravel())

    def _state(self) -> dict[str, Any]:
        """The bins and the occupied slots, for JSON."""
        axes = []
        for edges in self._edges:
            array = _checked_edges(edges)
            even = len(array) - 1, array[0].item(), array[-1].item()
            is_even = edges == _even_edges(*even)
            axes.append(
                {"bins": even[0], "range": even[1:]} if is_even else {"bins": array.tolist(), "range": None}
            )
        occupied = np.flatnonzero(self._slots)
        slots = {"index": occupied.tolist(), "count": self._slots.ravel()[occupied].tolist()}
        return {"format_version": FORMAT_VERSION, "axes": axes, "slots": slots}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The histogram that `to_dict` described."""
        if state.get("format_version") != FORMAT_VERSION:
            raise InputError(
                f"format_version={state.get('format_version')!r}: this release reads {FORMAT_VERSION}"
            )
        stream = cls.__new__(cls)
        _Stream.__init__(stream, *(_edges(**axis) for axis in state["axes"]))
        counts = np.array(state["slots"]["count"] or np.zeros(0, np.int64))
        stream._slots = stream._slots.astype(counts.dtype)
        stream._slots.flat[state["slots"]["index"]] = counts
        return stream


class StreamHistogram(_Stream):
    """A histogram of a stream, with ``bins`` even bins over ``range``, or with ``bins`` as its edges.

    Bins are NumPy's. Samples outside them count as `below` or `above`, and NaN as `missing`. The moments are
    those of all finite samples, outliers too, and do not depend on the bins. What is undefined is NaN.

    >>> stream = StreamHistogram(4, (0, 4)).add([0, 1, 1, 6]).add([float("nan")])
    >>> stream.counts.tolist(), stream.above, stream.missing, stream.mean
    ([1, 2, 0, 0], 1, 1, 2.0)
    """

    def __init__(self, bins: int | ArrayLike, range: tuple[float, float] | None = None) -> None:
        super().__init__(_edges(bins, range))
        self._moments = Moments()

    def add(self, values: ArrayLike, weights: ArrayLike | None = None, *, threads: int | None = None) -> Self:
        """Add samples of any shape, with weights that broadcast to it, and return this histogram."""
        samples = real_array(values, "values")
        weights = self._count([samples], weights, threads)
        arrays = [samples] if weights is None else [samples, weights]
        dtypes = [exact_dtype(samples.dtype), np.dtype(np.float64)][: len(arrays)]
        for piece in map_pieces(lambda tiles: [Moments.of(*tile) for tile in tiles], arrays, dtypes, threads):
            self._moments = functools.reduce(Moments.merged, piece, self._moments)
        return self

    def merge(self, other: Self) -> Self:
        """Add the samples of another histogram with the same bins to this one, and return this one."""
        super().merge(other)
        self._moments = self._moments.merged(other._moments)
        return self

    @property
    def edges(self) -> np.ndarray:
        return _checked_edges(self._edges[0])

    @property
    def below(self) -> float:
        return self._slots[0].item()

    @property
    def above(self) -> float:
        return self._slots[-2].item()

    @property
    def mean(self) -> float:
        return self._moments.mean if self._moments.mass else math.nan

    @property
    def std(self) -> float:
        """The standard deviation, with divisor ``count``."""
        return math.sqrt(max(self._moments.second, 0) / (self._moments.mass or math.nan))

    def _standardised(self, power_sum: float, power: int) -> float:
        return power_sum / (self._moments.mass * math.prod([self.std] * power) or math.nan)

    @property
    def skewness(self) -> float:
        return self._standardised(self._moments.third, 3)

    @property
    def kurtosis(self) -> float:
        """Not the excess: a Gaussian has 3."""
        return self._standardised(self._moments.fourth, 4)

    def summary(self) -> dict[str, Any]:
        """The statistics, ready for JSON."""
        names = "count", "below", "above", "missing", "mean", "std", "skewness", "kurtosis", "entropy_bits"
        return {name: json_number(getattr(self, name)) for name in names}

    def to_dict(self) -> dict[str, Any]:
        """The summary and the whole state, ready for JSON and for `from_dict`."""
        return self.summary() | self._state() | {"moments": list(self._moments)}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The histogram that `to_dict` described."""
        stream = super().from_dict(state)
        stream._moments = Moments(*state["moments"])
        return stream


class StreamHistogram2D(_Stream):
    """A joint histogram of a stream of points. ``bins`` and ``range`` are as in `histogram2d`.

    >>> stream = StreamHistogram2D(2, [(0, 2), (0, 2)]).add([0, 1, 9], [0, 1, 0])
    >>> stream.mutual_information_bits, stream.outside
    (1.0, 1)
    """

    def __init__(self, bins: Any, range: Any = None) -> None:
        each_bins: Any = bins if isinstance(bins, Sized) and len(bins) == 2 else (bins, bins)
        each_range = (None, None) if range is None else range
        if len(each_range) != 2 or not all(pair is None or np.iterable(pair) for pair in each_range):
            raise InputError(f"range={range}: give [(x_low, x_high), (y_low, y_high)]")
        super().__init__(*map(_edges, each_bins, each_range))

    def add(
        self, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, *, threads: int | None = None
    ) -> Self:
        """Add points from two arrays of one shape, with weights that broadcast to it; return this histogram."""
        samples = [real_array(x, "x"), real_array(y, "y")]
        if samples[0].shape != samples[1].shape:
            raise InputError(f"x has shape {samples[0].shape} and y {samples[1].shape}: give one shape")
        self._count(samples, weights, threads)
        return self

    @property
    def x_edges(self) -> np.ndarray:
        return _checked_edges(self._edges[0])

    @property
    def y_edges(self) -> np.ndarray:
        return _checked_edges(self._edges[1])

    @property
    def outside(self) -> float:
        """The points beyond the range of either axis."""
        x_above, y_above = (size - 2 for size in self._slots.shape)  # Steps from "below" to "above".
        return (self._slots[::x_above, :-1].sum() + self._slots[1:-2, ::y_above].sum()).item()

    @property
    def mutual_information_bits(self) -> float:
        """The mutual information of the bins of x and y, over the points within the range."""
        return max(mutual_information(self._slots, np.zeros(self._slots.shape[1])), 0.0)

    def summary(self) -> dict[str, Any]:
        """The statistics, ready for JSON."""
        names = "count", "outside", "missing", "mutual_information_bits"
        return {name: json_number(getattr(self, name)) for name in names}

    def to_dict(self) -> dict[str, Any]:
        """The summary and the whole state, ready for JSON and for `from_dict`."""
        return self.summary() | self._state()
