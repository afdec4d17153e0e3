"""A reflectance for each stretch of a sequence, for scenes that change slowly."""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Iterator
from typing import Any

from fastintrinsic.ops.devices import resolve_device
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence.decoding import Decoder
from fastintrinsic.sequence.ingest import Intake, open_frames
from fastintrinsic.sequence.reconstruction import choose_estimator, reconstruct
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import split_options


def decompose_windows(
    source: Any, *, size: int, step: int | None = None, **options: Any
) -> Iterator[Decomposition]:
    """Lazily decompose runs of ``size`` frames that start ``step`` apart (by default, ``size``).

    Each result is that of `decompose`, which describes the ``options``, on its own frames; ``report.indices`` says
    which they are. Each frame is decoded once, and only one window is kept, so the source may be endless. Frames
    left over at the end make one shorter window. A window without a readable frame is passed over.

    >>> import numpy as np, fastintrinsic as fi
    >>> frames = np.random.default_rng(0).uniform(0.2, 1, (8, 12, 16))
    >>> [each.report.indices.tolist() for each in fi.decompose_windows(frames, size=4, step=2)]
    [[0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 7]]
    """
    step = size if step is None else step
    for name, value in (("size", size), ("step", step)):
        if not isinstance(value, numbers.Integral) or int(value) < 1:
            raise InputError(f"window {name}={value!r}: give a whole number of frames, 1 or more")
    settings, resources = split_options(options)
    estimator = choose_estimator(settings, resolve_device(resources.device, source))
    frames = open_frames(source, settings, resources, options.get("mask"))

    def results() -> Iterator[Decomposition]:
        intake = Intake(
            Decoder(frames, settings),
            dataclasses.replace(resources, progress=False),
            estimator,
            size,
        )
        with (
            contextlib.closing(intake),
            progress_bar("Reading", frames.count, "frames", resources.progress) as advance,
        ):
            for _ in _fill_windows(intake, size, step, advance):
                if "" in intake.sequence.survey.reasons:
                    intake.settle()
                    yield reconstruct(intake.sequence)

    return results()


def _fill_windows(intake: Intake, size: int, step: int, advance: Callable[[int], None]) -> Iterator[None]:
    """Feed the intake, and pause whenever it holds exactly one window."""
    survey = intake.sequence.survey
    start = covered = bad = 0
    for batch in intake.batches():
        advance(len(batch))
        bad += len(batch) - batch.reasons.count("")
        while len(batch):
            wanted = start + size - survey.end
            intake.take(batch[:wanted])
            batch = batch[wanted:]
            intake.forget(min(start, survey.end))
            if survey.end == start + size:
                yield
                covered, start = survey.end, start + step
                intake.forget(min(start, survey.end))
    if survey.end > max(covered, start):
        yield
    if 2 * bad > survey.end:
        raise InputError(
            f"{bad} of {survey.end} frames could not be used: give only the frames that belong together"
        )
