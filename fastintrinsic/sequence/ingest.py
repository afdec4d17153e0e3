"""Ingest: decode each frame once, take note of it, and put it where its tiles can be read."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import Any

from fastintrinsic.io.chunked import ChunkedSource, is_chunked, open_chunked, unlabelled
from fastintrinsic.io.sources import FrameSource, open_source
from fastintrinsic.runtime.jobs import current_client
from fastintrinsic.runtime.memory import Trimmer, format_size
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence import passes
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.decoding import Batch, Decoder
from fastintrinsic.sequence.estimators import Reducer
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.scratch import ScratchFull, scratch_folder, usable_space
from fastintrinsic.sequence.settings import Resources, Settings
from fastintrinsic.sequence.stacks import ArrayStack, Stack
from fastintrinsic.sequence.store import FrameStore
from fastintrinsic.sequence.survey import Survey


@dataclasses.dataclass
class Ingested:
    """A sequence that is ready to be reduced."""

    stack: Stack
    survey: Survey
    budget: Budget
    source: FrameSource
    release: Callable[[], None] = lambda: None
    """Says that the frames will not be read again, so that integration can have their memory."""


class Intake:
    """Feeds a source's batches to a survey and a stack. With a ``window``, it plans for that many at a time."""

    def __init__(
        self, decoder: Decoder, resources: Resources, reducer: Reducer, window: int | None = None
    ) -> None:
        self._decoder, self._windowed = decoder, window is not None
        source, settings = decoder.source, decoder.settings
        in_place = source.array is not None and not settings.align
        budget = Budget(resources, settings, reducer, decoder.format, source, not in_place, self._windowed)
        count = min(filter(None, (window, source.count)), default=None) or budget.likely_count
        budget.check(count)
        if resources.scratch is not None:
            scratch_folder(resources.scratch)
        self.store = None if in_place else FrameStore(budget, budget.stored_tiles(count), count)
        stack: Stack = self.store or ArrayStack(source.array, budget)  # type: ignore[arg-type]
        self.sequence = Ingested(stack, Survey(), budget, source)
        if self.store and self.store.disk_bytes and source.count:
            capacity = usable_space(scratch_folder(resources.scratch))
            if self.store.disk_bytes > capacity:
                self._give_up_storing(count, capacity, format_size(self.store.disk_bytes))
            else:  # Faulting in memory for a small share of the frames costs more than writing them too.
                self.store.is_frugal = 2 * budget.store_bytes(count) < self.store.disk_bytes < capacity // 2

    def _give_up_storing(self, count: int, capacity: int, needed: str) -> None:
        """Go on with the survey alone, and read the frames again later, if the source allows it."""
        sequence = self.sequence
        self.close()
        if self._windowed or not sequence.source.repeatable:
            raise passes.too_little_space(sequence.budget, needed, capacity) from None
        passes.announce_passes(sequence.budget, count, capacity)
        sequence.stack = passes.RereadStack(sequence.source, sequence.budget, capacity)

    def batches(self) -> Iterator[Batch]:
        """The source's frames, for `take`."""
        budget = self.sequence.budget
        trim = Trimmer(budget.heap_slack) if budget.decodes else lambda: None
        for batch in self._decoder.batches(budget.decoding_threads, budget.batch_frames):
            yield batch
            trim()

    def take(self, batch: Batch) -> None:
        """Add the next frames."""
        sequence = self.sequence
        sequence.survey.add(batch)
        if batch.frames.shape[3] > sequence.budget.format.channels:
            wider = sequence.budget.format.widened(batch.frames.shape[3])
            sequence.budget = sequence.stack.budget = dataclasses.replace(sequence.budget, format=wider)
        try:
            if self.store:
                self.store.append(batch.frames)
        except ScratchFull as full:
            self._overflow(full)

    def take_all(self, advance: Callable[[int], None]) -> None:
        """Add every frame of the source."""
        for batch in self.batches():
            self.take(batch)
            advance(len(batch))

    def settle(self) -> None:
        """Wait until the frames taken so far can be read."""
        try:
            if self.store:
                self.store.settle()
        except ScratchFull as full:
            self._overflow(full)

    def forget(self, before: int) -> None:
        """Drop the frames before a position."""
        if before > self.sequence.survey.start:
            self.sequence.survey.forget(before)
            if self.store:
                self.store.forget(before)

    def _overflow(self, full: ScratchFull) -> None:
        seen, expected = len(self.sequence.survey), 0 if self._windowed else self.sequence.source.count or 0
        needed = f"more than {format_size(max(full.capacity, expected * self.sequence.budget.format.nbytes))}"
        self._give_up_storing(max(seen, expected), full.capacity, needed)

    def close(self) -> None:
        """Free the stored frames."""
        if self.store:
            self.store.close()
        self.store = None


def open_frames(source: Any, settings: Settings, resources: Resources, mask: Any = None) -> FrameSource:
    """Open a source under the settings. A ``mask`` file that lies among the frames is not one of them."""
    if is_chunked(source := unlabelled(source)):
        return open_chunked(source, settings.selection, resources.memory)
    exclude = mask if isinstance(mask, str | os.PathLike) else None
    return open_source(source, selection=settings.selection, exclude=exclude, threads=resources.threads)


def _better_format(decoder: Decoder, count: int) -> FrameFormat | None:
    """The format of most frames, if a run of odd ones at the start has won the vote."""
    for format_, frames in collections.Counter(decoder.misfits).most_common(1):
        if 2 * frames > count and decoder.source.repeatable:
            return format_
    return None


@contextlib.contextmanager
def ingest(
    source: FrameSource, settings: Settings, resources: Resources, reducer: Reducer
) -> Iterator[Ingested]:
    """Read a whole source. Its frames stay in memory or on the scratch disk until the block ends."""
    if isinstance(source, ChunkedSource) and source.chunked.chunks and (client := current_client()):
        from fastintrinsic.sequence.cluster import ClusterStack

        stack = ClusterStack(source, client, settings, resources, reducer)
        yield Ingested(stack, stack.survey(), stack.budget, source)
        return
    decoder = Decoder(source, settings)
    while True:
        with contextlib.closing(Intake(decoder, resources, reducer)) as intake:
            with progress_bar("Reading", source.count, "frames", resources.progress) as advance:
                intake.take_all(advance)
            decoder.check_depths(len(intake.sequence.survey))
            better = _better_format(decoder, len(intake.sequence.survey))
            if better in (None, decoder.format):
                intake.sequence.survey.check()
                intake.settle()
                yield dataclasses.replace(intake.sequence, release=intake.close)
                return
        decoder = Decoder(source, settings, better)
