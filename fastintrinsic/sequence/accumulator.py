"""The decomposition of a stream that never ends, in bounded memory."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastintrinsic.io.archive import read_archive, write_archive
from fastintrinsic.io.picture import Picture
from fastintrinsic.io.runs import named_load
from fastintrinsic.io.selection import Selection
from fastintrinsic.io.sources import open_source
from fastintrinsic.ops.derivatives import Filters
from fastintrinsic.ops.transfer import Transfer, resolve_transfer
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import parse_size
from fastintrinsic.runtime.threads import thread_count
from fastintrinsic.sequence import screening
from fastintrinsic.sequence.balance import FEATURES, Target
from fastintrinsic.sequence.decoding import conformed, summarize
from fastintrinsic.sequence.frame_format import FrameFormat
from fastintrinsic.sequence.frame_sample import NAME_BYTES, FrameSample, record_dtype
from fastintrinsic.sequence.ingest import ingest
from fastintrinsic.sequence.reconstruction import choose_estimator, reconstruct
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import Resources, Settings

FORMAT = "fastintrinsic accumulator"
VERSION = 1


class Accumulator:
    """Takes a fixed camera's frames one at a time, and gives their decomposition at any moment.

    The result equals that of `decompose` while the frames fit in ``memory``. After that it comes from a
    sample of the frames that pass screening, chosen to match the light and age of them all; give it room for
    about 200. The state never outgrows ``memory`` and nothing goes to disk. ``crop`` is
    ``(top, left, height, width)``, and the other options are those of `decompose`. Threads may share one.

    >>> import numpy as np, fastintrinsic as fi
    >>> accumulator = fi.Accumulator(memory="64MiB")
    >>> for frame in np.random.default_rng(0).uniform(0.5, 1, (5, 24, 32)):
    ...     accumulator.add(frame)
    >>> accumulator.result().reflectance.shape
    (24, 32)
    """

    def __init__(
        self,
        memory: float | str | None = None,
        *,
        method: str = "median",
        model: str = "multiplicative",
        transfer: Transfer = "auto",
        floor: float | None = None,
        mask: Any = None,
        filters: Filters | None = None,
        crop: tuple[int, int, int, int] | None = None,
        screen: bool = True,
        align: bool = False,
        threads: int | None = None,
    ) -> None:
        selection = None if crop is None else Selection(crop=crop)
        self.settings = Settings(method, model, transfer, floor, mask, filters, selection, screen, align)
        self.memory = parse_size("1GiB" if memory is None else memory)
        self.threads = None if threads is None else thread_count(threads)
        self.notes: dict[str, Any] = {}
        """JSON values of your own that `save` stores with the frames, such as your place in the stream."""
        self._sample: FrameSample | None = None
        self._lock = threading.Lock()

    @property
    def frames_seen(self) -> int:
        """How many frames have been added, whether they were used or not."""
        return self._sample.seen if self._sample else 0

    @property
    def exact(self) -> bool:
        """Whether every frame is still held."""
        return not self._sample or self._sample.held == self._sample.seen

    @property
    def nbytes(self) -> int:
        """The memory in use, which is at most ``memory``."""
        return self._sample.nbytes if self._sample else 0

    def __repr__(self) -> str:
        return f"Accumulator(frames_seen={self.frames_seen}, exact={self.exact}, nbytes={self.nbytes})"

    def add(self, frame: Any, *, name: str | None = None) -> None:
        """Add an ``(H, W[, C])`` array, which is copied, or an image file. The report uses ``name``.

        A frame that is unreadable or unlike the first raises `InputError`, and changes nothing.
        """
        path, load = named_load(frame)
        name, picture, settings = name or path, load(), self.settings
        if settings.selection:
            picture = settings.selection.cut(picture)
        with self._lock:
            sample = self._sample or self._first_sample(picture, named=name is not None)
            pixels = conformed(picture, name or f"frame {sample.seen}", sample.format, settings)
            summary = summarize(pixels[None], sample.format, settings)[0][0]
            label = (
                os.fsencode(name or "")[-NAME_BYTES:] if sample.left_out.dtype["name"].itemsize > 1 else b""
            )
            sample.put(pixels, (sample.seen, sample.seen, False, screening.KEPT, summary, label))
            sample.seen += 1
            self._sample = sample

    def _first_sample(self, picture: Picture, *, named: bool) -> FrameSample:
        format_, mask = FrameFormat.of(picture, self.settings.transfer), self.settings.mask
        if mask is not None and mask.shape != format_.shape[:2]:
            raise InputError(
                f"mask has shape {mask.shape}, while the frame has {format_.shape[:2]}: give it that"
            )
        return FrameSample(format_, self.settings, self.memory, record_dtype(named=named))

    def result(self) -> Decomposition:
        """The decomposition of the frames so far. Asking for it does not change later results.

        Beside the state it takes the working memory of `decompose` on an array. Once frames have been
        dropped, its report covers the sample and the latest frames that screening left out.
        """
        with self._lock:
            if not (sample := self._sample):
                raise InputError("the accumulator has no frames: add some first")
            review = None if self.exact else sample.review()
            if review is None or not len(review.kept):
                return self._decompose(sample, np.argsort(sample.records["index"]), judged=False)
            result = self._decompose(sample, sample.balanced(review, sample.capacity), judged=True)
            left_out = np.concatenate([sample.left_out, review.rejected])
        reasons = [screening.REASONS[verdict] for verdict in left_out["verdict"]]
        return with_skipped(
            result, Report(_names(left_out), left_out["index"], reasons, left_out["summary"]["level"])
        )

    def _decompose(self, sample: FrameSample, slots: np.ndarray, *, judged: bool) -> Decomposition:
        sample.arrange(slots)
        frames, records = sample.frames[: len(slots)], sample.records[: len(slots)]
        settings = dataclasses.replace(self.settings, transfer=sample.format.transfer, selection=None)
        resources = Resources.from_options(None, self.threads, progress=False)
        with ingest(open_source(frames), settings, resources, choose_estimator(settings, "cpu")) as sequence:
            sequence.survey.names, sequence.survey.indices = _names(records), records["index"].tolist()
            result = reconstruct(sequence, sequence.survey.report(screen=settings.screen and not judged))
        return dataclasses.replace(
            result,
            reflectance=result.reflectance.reshape(sample.format.shape),
            settings=self.settings,
            report=dataclasses.replace(result.report, frames_seen=sample.seen),
            source=None,
        )

    def check_same_settings(self, other: "Accumulator") -> None:
        """Raise `InputError`, naming the first option that differs, unless the two could be merged."""
        ours, theirs = ({"memory": each.memory} | each.settings.to_json() for each in (self, other))
        for name in ours:
            if ours[name] != theirs[name]:
                raise InputError(
                    f"{name} is {ours[name]!r} in one and {theirs[name]!r} in the other: make them equal"
                )
        if not np.array_equal(self.settings.mask, other.settings.mask):
            raise InputError("the masks differ: make them equal")

    def merge(self, other: "Accumulator") -> "Accumulator":
        """Add another accumulator's frames after this one's, and return this one. The other is unchanged.

        Their settings, their ``memory`` and the size and encoding of their frames must be the same.
        """
        if not isinstance(other, Accumulator) or other is self:
            raise InputError(f"cannot merge {other!r}: give another Accumulator")
        self.check_same_settings(other)
        first, second = sorted((self._lock, other._lock), key=id)
        with first, second:
            if theirs := other._sample:
                ours = self._sample or FrameSample(
                    theirs.format, self.settings, self.memory, theirs.left_out.dtype
                )
                if ours.format.widened(theirs.format.channels) != theirs.format.widened(ours.format.channels):
                    raise InputError(f"the frames differ: {ours.format} in one, {theirs.format} in the other")
                ours.absorb(theirs)
                self._sample = ours
        return self

    def _state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        header = {"memory": self.memory, "settings": self.settings.to_json(), "notes": self.notes}
        arrays = {"mask": self.settings.mask}
        if sample := self._sample:
            header["frames"] = vars(sample.format) | {"dtype": sample.format.dtype.name}
            header["counts"] = [sample.seen, sample.last_digest, sample.target.frames]
            arrays |= {name: getattr(sample, name) for name in ("frames", "records", "history", "left_out")}
            arrays["target"] = sample.target.mean
        return header, arrays

    def save(self, path: str | os.PathLike) -> None:
        """Write the whole state to one file, atomically, for `load`."""
        with self._lock:
            write_archive(path, FORMAT, VERSION, *self._state())

    @staticmethod
    def load(path: str | os.PathLike) -> "Accumulator":
        """Read what `save` wrote, and go on as if there had been no break. Nothing is run or unpickled."""
        with read_archive(path, FORMAT, VERSION) as archive:
            return _restore(archive.header, archive, archive.rows("frames"))

    def __reduce__(self) -> tuple:
        """Copies and other processes get the frames, without the empty slots and the lock."""
        header, arrays = self._state()
        frames = arrays.pop("frames", ())
        return _restore, (header, arrays, frames)


def _restore(
    header: Mapping[str, Any], arrays: Mapping[str, Any], frames: Iterable[np.ndarray]
) -> Accumulator:
    accumulator = Accumulator(header["memory"])
    accumulator.settings = Settings.from_json(header["settings"], arrays.get("mask"))
    accumulator.notes = dict(header["notes"])
    if saved := header.get("frames"):
        records, dtype = arrays["records"], np.dtype(saved["dtype"])
        known = records.dtype in (record_dtype(named=False), record_dtype(named=True))
        if not known or dtype.kind not in "buif" or arrays["target"].shape != (FEATURES,):
            raise ValueError("its arrays do not belong together")
        uncropped = saved["uncropped"] and tuple(saved["uncropped"])
        format_ = FrameFormat(
            tuple(saved["shape"]), dtype, resolve_transfer(saved["transfer"], dtype), uncropped
        )
        sample = accumulator._sample = FrameSample(
            format_, accumulator.settings, accumulator.memory, records.dtype
        )
        for frame, record in zip(frames, records, strict=True):
            sample.put(frame, record)
        sample.seen, sample.last_digest, counted = header["counts"]
        sample.history, sample.left_out = arrays["history"], arrays["left_out"]
        sample.target = Target(counted, arrays["target"])
    return accumulator


def _names(records: np.ndarray) -> list[str]:
    return [os.fsdecode(record["name"]) or f"frame {record['index']}" for record in records]


def with_skipped(result: Decomposition, skipped: Report) -> Decomposition:
    """``result`` with more entries in its report, for frames that it never saw."""
    report = result.report
    indices = np.concatenate([report.indices, skipped.indices])
    order = np.argsort(indices, kind="stable")
    names, reasons, places = report.names + skipped.names, report.reasons + skipped.reasons, np.argsort(order)
    unshifted = np.full((len(skipped.names), 2), np.nan)
    report = dataclasses.replace(
        report,
        names=[names[row] for row in order],
        indices=indices[order],
        reasons=[reasons[row] for row in order],
        brightness=np.concatenate([report.brightness, skipped.brightness])[order],
        shifts=None if report.shifts is None else np.concatenate([report.shifts, unshifted])[order],
        previews={int(places[row]): small for row, small in report.previews.items()},
    )
    return dataclasses.replace(result, report=report)
