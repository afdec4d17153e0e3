"""The temporal minimum, maximum, mean and median of a sequence: the baselines of Weiss's paper."""

import functools
import logging
from typing import Any

import numpy as np

from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.ops.domain import Domain
from fastintrinsic.ops.median import reduce_median
from fastintrinsic.runtime.memory import MIB
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence.budget import Budget
from fastintrinsic.sequence.decoding import Decoder
from fastintrinsic.sequence.estimators import Fields, Reducer
from fastintrinsic.sequence.ingest import Intake, ingest, open_frames
from fastintrinsic.sequence.reconstruction import reduce_over_time
from fastintrinsic.sequence.settings import Resources, split_options
from fastintrinsic.sequence.survey import Survey

_AS_STORED = Domain("linear", None)
_OPTIONS = {"selection", "strict", "memory", "scratch", "threads", "progress"}


def _fold(operation: np.ufunc, frames: np.ndarray, domain: Domain) -> Fields:
    """The minimum or the maximum; or the sum and the number of samples."""
    if operation is not np.add:
        return (operation.reduce(frames),)
    if frames.dtype.kind != "f":
        narrow = frames.dtype.kind == "u" and frames.itemsize <= 2 and len(frames) <= 2**16
        total = frames.sum(axis=0, dtype=np.uint32 if narrow else np.float64).astype(np.float64, copy=False)
    elif np.isnan(total := frames.sum(axis=0, dtype=np.float64)).any():
        known = frames == frames
        return frames.sum(axis=0, dtype=np.float64, where=known), known.sum(axis=0)
    return total, np.broadcast_to(len(frames), total.shape)


def _median(frames: np.ndarray, domain: Domain) -> Fields:
    return (reduce_median(frames, (0,), skip_nan=True, threads=1),)


def _reducer(operation: np.ufunc | None) -> Reducer:
    return Reducer(
        reduce=_median if operation is None else functools.partial(_fold, operation),
        halo=(0, 0),
        planes=lambda channels: (4 if operation is np.add else 2) * channels,
        scratch_bytes=lambda shape, dtype: MIB + 512 * shape[0] + int(np.prod(shape)) * (operation is np.add),
    )


def _warn_of_skipped(survey: Survey) -> None:
    survey.check()
    for name, reason in zip(survey.names, survey.reasons, strict=True):
        if reason:
            logging.getLogger("fastintrinsic").warning("fastintrinsic: skipped %s: %s", name, reason)


def _fold_in(operation: np.ufunc, fields: Fields, frame: np.ndarray) -> Fields:
    """`_fold`, one more frame at a time and in place."""
    has_gaps = operation is np.add and frame.dtype.kind == "f"
    if not fields:
        first, *counts = _fold(operation, frame[None], _AS_STORED)
        return first, *(np.array(count if has_gaps else count[:1, :1]) for count in counts)
    if frame.shape[2] > fields[0].shape[2]:
        fields = tuple(np.repeat(field, frame.shape[2], axis=2) for field in fields)
    known = frame == frame if has_gaps else True
    for field, value in zip(fields, (frame, 1), strict=False):
        operation(field, value, out=field, where=known)
    return fields


def _fold_stream(decoder: Decoder, resources: Resources, operation: np.ufunc) -> Fields:
    """Fold frames as they are decoded, so that none is stored."""
    budget = Budget(
        resources, decoder.settings, _reducer(operation), decoder.format, decoder.source, overlapping=True
    )
    budget.check(1)
    survey = Survey()
    fields: Fields = ()
    with progress_bar("Reading", decoder.source.count, "frames", resources.progress) as advance:
        for batch in decoder.batches(budget.decoding_threads):
            survey.add(batch)
            for frame, reason in zip(batch.frames, batch.reasons, strict=True):
                if not reason:
                    fields = _fold_in(operation, fields, frame)
            advance(len(batch))
    decoder.check_depths(len(survey))
    _warn_of_skipped(survey)
    return fields


def _reduce(source: Any, operation: np.ufunc | None, options: dict[str, Any]) -> np.ndarray:
    if unknown := options.keys() - _OPTIONS:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    settings, resources = split_options(options)
    frames = open_frames(source, settings, resources)
    if frames.array is not None:
        sequence = Intake(Decoder(frames, settings), resources, _reducer(operation)).sequence
        fields = reduce_over_time(sequence, np.arange(len(frames.array)), _AS_STORED).fields
        format_ = sequence.budget.format
    elif operation is not None:
        decoder = Decoder(frames, settings)
        fields = _fold_stream(decoder, resources, operation)
        format_ = decoder.format.widened(fields[0].shape[2])
    else:
        with ingest(frames, settings, resources, _reducer(None)) as sequence:
            _warn_of_skipped(sequence.survey)
            readable = np.flatnonzero([not reason for reason in sequence.survey.reasons])
            fields, format_ = reduce_over_time(sequence, readable, _AS_STORED).fields, sequence.budget.format
    if operation is not np.add:
        return fields[0].reshape(format_.shape)
    with np.errstate(invalid="ignore"):
        return np.divide(
            fields[0], fields[1], out=np.empty(fields[0].shape, working_dtype(format_.dtype))
        ).reshape(format_.shape)


def temporal_median(source: Any, **options: Any) -> np.ndarray:
    """Each pixel's median over any source that `decompose` takes, out of core, with the shape of one frame.

    The values are in the frames' stored units, as ``np.nanmedian(frames, axis=0)`` gives them: no transfer is applied
    and no frame is screened. NaN is a missing sample. Bad frames are skipped, each with a logged warning. The options
    are ``selection``, ``strict``, ``memory``, ``scratch``, ``threads`` and ``progress``, as for `decompose`.

    >>> import numpy as np, fastintrinsic as fi
    >>> fi.temporal_median(np.full((1, 2), value) for value in (1.0, 7.0, 2.0))
    array([[2., 2.]])
    """
    return _reduce(source, None, options)


def temporal_min(source: Any, **options: Any) -> np.ndarray:
    """Each pixel's least value, in the frames' dtype. It stores no frames; the rest is as for `temporal_median`."""
    return _reduce(source, np.fmin, options)


def temporal_max(source: Any, **options: Any) -> np.ndarray:
    """Each pixel's greatest value, in the frames' dtype. It stores no frames; the rest is as for `temporal_median`."""
    return _reduce(source, np.fmax, options)


def temporal_mean(source: Any, **options: Any) -> np.ndarray:
    """Each pixel's mean, summed in float64. It stores no frames; the rest is as for `temporal_median`."""
    return _reduce(source, np.add, options)
