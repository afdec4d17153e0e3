"""Sharing the memory budget among decoding, stored frames, tiles and integration.

The three stages follow one another, so each may use all that the survey leaves. Frames are held in memory as far
as decoding and the tiles leave room. When memory is short, fewer threads run before anything is refused.

One thing does outlast its stage: glibc keeps the top of each helper thread's heap resident, even when asked to trim.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from fastintrinsic.io import mapped
from fastintrinsic.io.chunked import ChunkedSource
from fastintrinsic.io.images import IMAGE_SUFFIXES
from fastintrinsic.io.listing import suffix_of
from fastintrinsic.io.sources import FrameSource
from fastintrinsic.ops import poisson
from fastintrinsic.ops.arrays import CACHE_LINE, working_dtype
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import MIB, format_size
from fastintrinsic.sequence import gauge
from fastintrinsic.sequence.decoding import LOOKAHEAD, batch_length
from fastintrinsic.sequence.estimators import Estimator, Reducer
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.record import PREVIEWS, preview_step
from fastintrinsic.sequence.settings import Resources, Settings
from fastintrinsic.sequence.tiles import Box, Grid, Tile

_USABLE = 0.9  # The rest is for Python's objects, and for what the allocator cannot reuse.
_SURVEY_BYTES = 600  # For each frame, with its copy in the report.
_CODEC_SAMPLES = 24  # For each pixel: a video codec keeps up to 16 earlier frames.
_STILL_SUFFIXES = IMAGE_SUFFIXES | {".npy"}
_CACHED_TILE_BYTES = 8 * MIB  # A tile this small is still in the cache when it is reduced.
# Smaller tiles waste time on their halo, and the fields of larger ones leave the cache.
_SMALL_TILE_PIXELS, _LARGE_TILE_PIXELS = 2**14, 2**17
_THREAD_BYTES = MIB  # Less work than this does not pay for another thread.
_SLOW_TILE_PIXELS = 4096  # Fewer threads are better than smaller tiles, whose reads are short.


@dataclass(frozen=True)
class Budget:
    """The memory plan of one job."""

    resources: Resources
    settings: Settings
    reducer: Reducer
    format: FrameFormat
    source: FrameSource | None = None
    """None if the frames are not read by this process."""
    decodes: bool = True
    """Whether the frames pass through the store. Those of an array stay where they are."""
    overlapping: bool = False
    """Whether decoding goes on, and an earlier result is still held, while a result is computed."""

    @cached_property
    def _mapped_bytes(self) -> int:
        """What each thread keeps resident of a memory-mapped source."""
        array = self.source.array if self.source else None
        return mapped.RESIDENT_BYTES if array is not None and mapped.mapping_of(array) is not None else 0

    @cached_property
    def _codec_bytes(self) -> int:
        """A video decoder has helper threads of its own, so this is never given back."""
        if not self.source or all(suffix_of(file) in _STILL_SUFFIXES for file in self.source.files):
            return 0
        height, width = (self.format.uncropped or self.format.shape)[:2]
        return _CODEC_SAMPLES * height * width * self.format.dtype.itemsize

    @cached_property
    def grid(self) -> Grid:
        """The tiles' geometry."""
        return Grid(Box(0, self.format.shape[0], 0, self.format.shape[1]), self.reducer.halo)

    def _planes(self, planes: float, pixels: int | None = None) -> int:
        return int(planes * (pixels or self.format.pixels) * working_dtype(self.format.dtype).itemsize)

    @cached_property
    def _batch(self) -> int:
        return batch_length(self.format) * self.format.nbytes

    def _helper_heaps(self, decoders: int) -> int:
        has_helpers = decoders > 1 and (self.decodes or self._mapped_bytes > 0)
        return self._codec_bytes + 2 * self._batch * (decoders + LOOKAHEAD) * has_helpers

    def _decoding(self, threads: int) -> int:
        """Beside the helpers' heaps: the opening frames, and what each thread needs to convert one."""
        slabs = self.source.buffer_bytes if isinstance(self.source, ChunkedSource) else 0
        return slabs + (threads + 5) * self._batch + threads * self._mapped_bytes

    def tiles_ahead(self, threads: int) -> int:
        """How many tiles the store reads from disk while others are being reduced."""
        return min(threads, 2) * self.decodes

    def _reduction(self, count: int, pixels: int, threads: int) -> int:
        """The tiles in the making, and those that the store reads ahead."""
        channels, dtype = self.format.channels, self.format.dtype
        samples = count * pixels * channels
        reading = samples * dtype.itemsize + min(MIB, count * self.format.nbytes) * self.decodes
        reading += self._mapped_bytes
        scratch = self.reducer.scratch_bytes((count, 1, pixels, channels), dtype)
        fields = self._planes(2 * self.reducer.planes(channels), pixels)
        border = samples * 3 * working_dtype(dtype).itemsize * self.settings.align
        return (threads + self.tiles_ahead(threads)) * reading + threads * (scratch + fields + border)

    @cached_property
    def _fields(self) -> int:
        return self._planes(self.reducer.planes(self.format.channels))

    def _integration(self, *, gaps: bool = False) -> int:
        if not isinstance(self.reducer, Estimator):
            return self._fields
        # In windows, stored frames cannot make way for the iterative solver once gaps have turned up.
        gaps |= self.overlapping and self.format.dtype.kind == "f"
        irregular = gaps or self.reducer.weighted or self.settings.mask is not None
        height, width = self.format.shape[:2]
        solver = poisson.scratch_bytes(height, width, working_dtype(self.format.dtype), irregular=irregular)
        results = self._planes(self.reducer.integrate_planes(self.format.channels))
        integrating = self._fields + results + max(solver, min(MIB, 64 * self.format.nbytes))
        if export_bytes := self.resources.export_bytes:
            return max(integrating, self._planes(self.format.channels + 1) + export_bytes(self.format))
        return integrating

    def _lasting(self, count: int, decoders: int) -> int:
        """What is held through every stage."""
        previews = min(count, PREVIEWS) * self.format.nbytes / preview_step(self.format.shape) ** 2
        samples = min(count, gauge.FRAMES) * self.format.nbytes * min(1, gauge.PIXELS / self.format.pixels)
        mask = (5 * self.format.pixels + self.format.nbytes) * (self.settings.mask is not None)
        lasting = count * _SURVEY_BYTES + previews + samples + mask + self._helper_heaps(decoders)
        if self.overlapping:
            lasting += self._decoding(decoders) + self._planes(self.format.channels + 1) + 2 * previews
        return int(lasting)

    def _needed(self, count: int, decoders: int = 1, *, gaps: bool = False) -> int:
        """The least budget for so many frames."""
        store = 2 * self.format.nbytes * self.decodes
        reduction = self._fields + self._reduction(count, self.grid.least_pixels, 1)
        stages = (
            store + self._decoding(decoders) * (not self.overlapping),
            store + reduction,
            store * self.overlapping + self._integration(gaps=gaps),
        )
        return math.ceil((self._lasting(count, decoders) + max(stages)) / _USABLE)

    def check(self, count: int, *, gaps: bool = False) -> None:
        """Refuse a budget that is too small. ``gaps``: some gradients are unknown, which takes the iterative solver."""
        if (needed := self._needed(count, gaps=gaps)) > self.resources.memory:
            height, width = self.format.shape[:2]
            raise InputError(
                f"memory={format_size(self.resources.memory)} is too small for {count} frames of {width}×{height}: "
                f"give at least {format_size(needed)}, or take fewer frames or a crop"
            )

    @property
    def likely_count(self) -> int:
        """The frames to plan for when their number is unknown: many, as far as the budget could take them with ease."""
        spare = self.resources.memory - self._needed(1)
        if spare < 0:
            return 1000  # For the refusal to name a size that is likely to do.
        counts = (10_000, 3000, 1000, 300, 100, 30, 10)
        return next(
            (count for count in counts if self._needed(2 * count) <= self.resources.memory - spare // 2), 1
        )

    @cached_property
    def decoding_threads(self) -> int:
        """The most threads that decode without taking more than a small share of the budget from the rest."""
        if self.resources.threads == 1:
            return 1
        least = self._needed(1)
        allowed = least + (self.resources.memory - least) // 4
        fitting = (n for n in range(self.resources.threads, 1, -1) if self._needed(1, n) <= allowed)
        return next(fitting, 1)

    @property
    def batch_frames(self) -> int:
        """How many frames to read together: more from an array with time last, where each is spread over all of it."""
        usual, array = batch_length(self.format), self.source.array if self.source else None
        if array is None or self.decodes or abs(array.strides[0]) >= abs(array.strides[2]):
            return usual
        spare = self._usable(len(array)) - self._integration()
        return max(usual, min(CACHE_LINE, spare // (4 * (self.decoding_threads + 1) * self.format.nbytes)))

    @property
    def heap_slack(self) -> int:
        """How much freed memory may stay resident while decoding: enough for the buffers that are used again."""
        return max(self.resources.memory // 16, (self.decoding_threads + LOOKAHEAD) * self._batch)

    def _usable(self, count: int) -> int:
        return int(self.resources.memory * _USABLE) - self._lasting(count, self.decoding_threads)

    def stored_tiles(self, count: int) -> list[Tile]:
        """The tiles that the frame store cuts about ``count`` frames into."""
        return self.grid.cut(self.grid.frame, self.tiling(count, self.store_bytes(count))[0])

    def store_bytes(self, count: int) -> int:
        """The memory that the frame store may take, for about ``count`` frames."""
        self.check(count)
        usable = self._usable(count)
        tiles = self._reduction(count, min(_SMALL_TILE_PIXELS, self.format.pixels), self.resources.threads)
        tiles = max(
            min(tiles, (usable - self._fields) * 3 // 4), self._reduction(count, self.grid.least_pixels, 1)
        )
        other = self._integration() if self.overlapping else self._decoding(self.decoding_threads)
        return max(usable - max(self._fields + tiles, other), 2 * self.format.nbytes)

    def tiling(self, count: int, held: int, wanted: int | None = None) -> tuple[int, int]:
        """The pixels of a tile and how many threads reduce tiles, beside ``held`` bytes of stored frames.

        ``wanted`` is the size to take if it fits, in place of one that suits the cache.
        """
        usable, total, frame = self._usable(count), count * self.format.nbytes, self.format.pixels
        # The helpers' tiles may still be resident during integration.
        beside_integration = usable - self._integration() + self._reduction(count, _SLOW_TILE_PIXELS, 1)
        room = min(usable - self._fields - held, beside_integration)
        threads = max(1, min(self.resources.threads, total // _THREAD_BYTES))
        least = self.grid.least_pixels
        while (
            threads > 1
            and self._reduction(count, max(least, min(_SLOW_TILE_PIXELS, frame // threads)), threads) > room
        ):
            threads -= 1
        pixels = min(max(_CACHED_TILE_BYTES * frame // total, _SMALL_TILE_PIXELS), _LARGE_TILE_PIXELS)
        pixels = min(wanted or pixels, frame if threads == 1 else frame // (2 * threads))
        while pixels > least and self._reduction(count, pixels, threads) > room:
            pixels = pixels * 7 // 8
        return max(pixels, least), threads
