"""Cutting a frame into tiles, reducing one of them over time, and putting the results together."""

import math
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.transfer import to_linear
from fastintrinsic.sequence.estimators import Fields

_VECTOR_COLUMNS = 64  # A tile this wide, halo included, fills whole vectors.


class Box(NamedTuple):
    """A rectangle of pixels. The bottom and the right are not in it."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return max(self.bottom - self.top, 0), max(self.right - self.left, 0)

    @property
    def pixels(self) -> int:
        """The area."""
        return math.prod(self.shape)

    def overlap(self, other: "Box") -> "Box":
        """The pixels that are in both."""
        return Box(
            max(self.top, other.top),
            min(self.bottom, other.bottom),
            max(self.left, other.left),
            min(self.right, other.right),
        )

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """The rows and columns of this box in an array that holds ``outer``."""
        return slice(self.top - outer.top, self.bottom - outer.top), slice(
            self.left - outer.left, self.right - outer.left
        )


class Tile(NamedTuple):
    """The pixels to give results for, and the same with the halo that they depend on."""

    core: Box
    padded: Box


@dataclass(frozen=True)
class Grid:
    """Cuts frames into tiles that overlap by a reducer's halo."""

    frame: Box
    halo: tuple[int, int]

    @property
    def least_pixels(self) -> int:
        """The size of the smallest tile that is worth its halo."""
        side = max(16, 4 * sum(self.halo))
        return min(side, self.frame.bottom) * min(side, self.frame.right)

    def tile(self, core: Box) -> Tile:
        """Add the halo. At the frame's edge it grows the other way if needed, so that every filter fits."""
        before, after = self.halo
        edges = []
        for start, stop, size in ((*core[:2], self.frame.bottom), (*core[2:], self.frame.right)):
            edges += [
                max(min(start - before, size - before - after - 1), 0),
                min(max(stop + after, before + after + 1), size),
            ]
        return Tile(core, Box(*edges))

    def cut(self, box: Box, pixels: int, *, wide: bool = False) -> list[Tile]:
        """Tiles of at most ``pixels`` with their halo. ``wide`` ones span the box if they can, for long reads."""
        margin, (height, width) = sum(self.halo), self.tile(box).padded.shape
        if pixels >= height * width:
            return [self.tile(box)]
        side = math.isqrt(pixels)
        columns = round(side / _VECTOR_COLUMNS) * _VECTOR_COLUMNS if side > max(32, 8 * margin) else side
        columns = min(max(columns, pixels // height), width)
        if wide and pixels // width >= 4 * max(margin, 1):
            columns = width
        rows = pixels // columns
        if height > rows > 16:
            rows -= 1 - rows % 2  # Frames a multiple of 4 KiB apart would compete for the same cache sets.
        down = box.shape[0] if rows >= height else max(rows - margin, 1)
        across = box.shape[1] if columns >= width else max(columns - margin, 1)
        return [
            self.tile(Box(top, top + down, left, left + across).overlap(box))
            for top in range(box.top, box.bottom, down)
            for left in range(box.left, box.right, across)
        ]


class Probe(NamedTuple):
    """Some pixels of some frames, to be picked from the tiles. ``rows`` ascend."""

    frames: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    def among(self, box: Box) -> np.ndarray:
        """The numbers of the pixels that are in a box."""
        first, last = self.rows.searchsorted(box[:2])
        columns = self.columns[first:last]
        return first + np.flatnonzero((columns >= box.left) & (columns < box.right))

    def pick(self, frames: np.ndarray, tile: Tile) -> np.ndarray:
        """The ``(frames, pixels, C)`` values in a tile's core, from the frames of ``tile.padded``."""
        pixels = self.among(tile.core)
        rows, columns = self.rows[pixels] - tile.padded.top, self.columns[pixels] - tile.padded.left
        if not frames.flags.c_contiguous:
            return frames[self.frames[:, None], rows, columns]
        places = self.frames[:, None] * tile.padded.pixels + (rows * frames.shape[2] + columns)
        return frames.reshape(-1, frames.shape[3]).take(places, axis=0)  # Several times as fast.


class Piece(NamedTuple):
    """The fields of one tile, halo included, and what a probe picked from it."""

    tile: Tile
    fields: Fields
    samples: np.ndarray | None


@dataclass(frozen=True)
class TileJob:
    """The work to do on each tile, wherever it runs.

    ``seen`` is None, or each aligned frame's `Box` of real pixels as a ``(T, 4)`` array. The border that some
    frames do not cover is reduced apart, as floats with NaN. It is the same border for any tiles, so the result is.
    """

    reduce: Callable[[np.ndarray, Domain], Fields]
    domain: Domain
    grid: Grid
    probe: Probe | None = None
    seen: np.ndarray | None = None

    def __call__(self, frames: np.ndarray, tile: Tile) -> list[Piece]:
        """Reduce the ``(T, rows, columns, C)`` frames of ``tile.padded``."""
        if self.seen is None:
            return [
                Piece(tile, self.reduce(frames, self.domain), self.probe and self.probe.pick(frames, tile))
            ]
        pieces = []
        for zone, is_border in self._zones(self.seen):
            if (core := zone.overlap(tile.core)).pixels:
                part, domain = self.grid.tile(core), self.domain
                part = Tile(core, part.padded.overlap(tile.padded))
                values = frames[:, *part.padded.within(tile.padded)]
                samples = self.probe and self.probe.pick(values, part)
                if is_border:
                    values = _with_gaps(to_linear(values, domain.transfer), part.padded, self.seen)
                    domain = domain._replace(transfer="linear")
                pieces.append(Piece(part, self.reduce(values, domain), samples))
        return pieces

    def _zones(self, seen: np.ndarray) -> Iterator[tuple[Box, bool]]:
        _, height, _, width = self.grid.frame
        reach = sum(self.grid.halo)
        top, left = (int(edge) + reach for edge in seen[:, ::2].max(axis=0))
        bottom, right = (int(edge) - reach for edge in seen[:, 1::2].min(axis=0))
        bottom, right = max(bottom, top), max(right, left)
        yield Box(top, bottom, left, right), False
        for strip in (
            (0, top, 0, width),
            (bottom, height, 0, width),
            (top, bottom, 0, left),
            (top, bottom, right, width),
        ):
            yield Box(*strip), True


def _with_gaps(values: np.ndarray, box: Box, seen: np.ndarray) -> np.ndarray:
    rows, columns = np.arange(box.top, box.bottom), np.arange(box.left, box.right)
    top, bottom, left, right = seen.T[..., None]
    values[(rows < top) | (rows >= bottom)] = np.nan
    values.swapaxes(1, 2)[(columns < left) | (columns >= right)] = np.nan
    return values


class Mosaic:
    """Whole-frame fields and a probe's samples, put together from pieces that come in any order, on any thread."""

    def __init__(self, job: TileJob) -> None:
        self.fields: Fields = ()
        self.samples = np.empty(0)
        self._frame, self._probe, self._lock = job.grid.frame, job.probe, threading.Lock()

    def _allocate(self, piece: Piece) -> None:
        rows, columns = np.subtract(self._frame.shape, piece.tile.padded.shape)
        self.fields = tuple(
            np.empty((part.shape[0] + rows, part.shape[1] + columns, *part.shape[2:]), part.dtype)
            for part in piece.fields
        )
        if self._probe and (samples := piece.samples) is not None:
            self.samples = np.empty((len(samples), len(self._probe.rows), samples.shape[2]), samples.dtype)

    def place(self, piece: Piece) -> None:
        """Copy in the core of each of the piece's fields, and its samples."""
        core, padded = piece.tile
        if core == self._frame:
            self.fields, self.samples = piece.fields, self.samples if piece.samples is None else piece.samples
            return
        with self._lock:
            if not self.fields:
                self._allocate(piece)
        for whole, part in zip(self.fields, piece.fields, strict=True):
            whole[core.within(self._frame)] = part[core.within(padded)]
        if self._probe:
            self.samples[:, self._probe.among(core)] = piece.samples
