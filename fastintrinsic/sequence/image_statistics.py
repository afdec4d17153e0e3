"""The statistics of ordinary images, such as the illumination that Weiss's Figure 3 takes to be sparse."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from fastintrinsic.io.picture import Picture
from fastintrinsic.io.sources import FrameRef, open_source
from fastintrinsic.ops.boundaries import Boundary, checked_image
from fastintrinsic.ops.histogram_stream import FORMAT_VERSION, StreamHistogram
from fastintrinsic.ops.luminance import luminance
from fastintrinsic.ops.planar_statistics import Marginal, WaveletStatistics, neighbours, wavelet_statistics
from fastintrinsic.ops.transfer import Transfer, resolve_transfer, to_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import stream_map
from fastintrinsic.runtime.viewable import Viewable
from fastintrinsic.sequence.result import Illumination

WAVELETS = ("haar", "qmf8")


@dataclasses.dataclass(frozen=True, repr=False)
class ImageStatistics(Viewable):
    """The pooled histograms of some images' log luminance, and a summary of each image.

    Attributes:
        intensity: Of the log luminance less each image's mean.
        derivative_x: Of the differences between neighbours in a row.
        derivative_y: Likewise in a column.
        wavelets: For "haar" and "qmf8".
        images: Each image's name and statistics, without its histograms.
        skipped: The name of each unreadable image, and the reason.
    """

    intensity: StreamHistogram
    derivative_x: Marginal
    derivative_y: Marginal
    wavelets: dict[str, WaveletStatistics]
    images: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    skipped: list[tuple[str, str]] = dataclasses.field(default_factory=list)

    def _parts(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) for name in ("intensity", "derivative_x", "derivative_y")
        } | self.wavelets

    def merge(self, other: Self) -> Self:
        """Add the statistics of other images to these, and return these."""
        for ours, theirs in zip(self._parts().values(), other._parts().values(), strict=True):
            ours.merge(theirs)
        self.images.extend(other.images)
        self.skipped.extend(other.skipped)
        return self

    def summary(self) -> dict[str, Any]:
        """The pooled moments, fits and mutual information, ready for JSON."""
        return {name: part.summary() for name, part in self._parts().items()}

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON."""
        pooled = {name: part.to_dict() for name, part in self._parts().items()}
        skipped = [{"name": name, "reason": reason} for name, reason in self.skipped]
        return {"format_version": FORMAT_VERSION, **pooled, "images": self.images, "skipped": skipped}

    def __repr__(self) -> str:
        counts = f"{len(self.images)} images, {len(self.skipped)} skipped"
        return f"ImageStatistics({counts}, along x: {self.derivative_x.fit})"


def _frames(images: Any) -> Iterator[FrameRef]:
    """One image, a source of frames, or the records of `Decomposition.illuminations`."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4):
        images = [images]
    first = images[0] if isinstance(images, list) and images else None
    if isinstance(images, Iterator):
        ahead = list(itertools.islice(images, 1))
        first, images = next(iter(ahead), None), itertools.chain(ahead, images)
    if isinstance(first, Illumination):
        return (FrameRef(index, name, functools.partial(Picture, light)) for index, name, light in images)
    return iter(open_source(images))


def _log_luminance(picture: Picture, transfer: Transfer) -> np.ndarray:
    """With its mean removed, and NaN where there is no logarithm."""
    stored = checked_image(picture.data)
    grey = luminance(to_linear(stored, resolve_transfer(transfer, stored.dtype, picture.transfer)))
    usable = (grey > 0) & (grey < np.inf)
    if not usable.any():
        raise InputError("no pixel is above zero, so it has no logarithm")
    grey[~usable] = 1
    logs = np.log(grey, out=grey).astype(np.float32, copy=False)
    logs -= logs.sum(dtype=np.float64).item() / np.count_nonzero(usable)
    logs[~usable] = np.nan
    return logs


def _measure(logs: np.ndarray, boundary: Boundary, levels: int) -> ImageStatistics:
    wavelets = {
        name: wavelet_statistics(logs, name, boundary=boundary, levels=levels, threads=1) for name in WAVELETS
    }
    along_x, along_y = (
        Marginal().add(np.subtract(*neighbours(logs, offset, boundary)), threads=1)
        for offset in ((0, 1), (1, 0))
    )
    return ImageStatistics(StreamHistogram(1024, (-16, 16)).add(logs, threads=1), along_x, along_y, wavelets)


def image_statistics(
    images: Any,
    *,
    transfer: Transfer = "auto",
    boundary: Boundary = "reflect",
    levels: int = 3,
    threads: int | None = None,
) -> ImageStatistics:
    """The intensity, derivative and wavelet statistics of the log luminance of one image or many.

    Pixels that are not positive and finite are left out, with every coefficient that touches them. One image
    is in memory for each thread.

    Args:
        images: One image, anything that `decompose` reads (of any sizes), or ``result.illuminations()``.
        transfer: As in `decompose`.
        boundary: "reflect", "wrap", or a pair (y, x).
        levels: Of the wavelet pyramids.

    >>> image = np.exp(np.random.default_rng(0).normal(size=(200, 300)))
    >>> round(image_statistics(image).derivative_x.fit.alpha, 1)
    2.0
    """
    resolve_transfer(transfer, np.dtype(np.float32))

    def attempt(frame: FrameRef) -> ImageStatistics | tuple[str, str]:
        try:
            logs = _log_luminance(frame.load(), transfer)
        except InputError as error:
            return frame.name, str(error).removeprefix(f"{frame.name}: ")
        measured = _measure(logs, boundary, levels)
        measured.images.append({"name": frame.name, **measured.summary()})
        return measured

    pooled, skipped = None, []
    for outcome in stream_map(attempt, _frames(images), threads):
        if isinstance(outcome, tuple):
            skipped.append(outcome)
        else:
            pooled = pooled.merge(outcome) if pooled else outcome
    if pooled is None:
        raise InputError(": ".join(skipped[0]) if skipped else "there are no images: give at least one")
    pooled.skipped.extend(skipped)
    return pooled
