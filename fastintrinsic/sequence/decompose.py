"""Weiss's decomposition of a sequence."""

from typing import Any

import numpy as np

from fastintrinsic.io.sources import open_source
from fastintrinsic.ops.domain import frame_scales, resolve_domain
from fastintrinsic.ops.transfer import resolve_transfer
from fastintrinsic.sequence import screening
from fastintrinsic.sequence.estimators import METHODS
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import Resources, Settings


def decompose(
    source: Any,
    *,
    memory: Any = None,
    scratch: Any = None,
    threads: Any = None,
    progress: Any = None,
    **options: Any,
) -> Decomposition:
    """Split a fixed camera's frames into a reflectance and each frame's illumination."""
    settings, resources = Settings(**options), Resources.from_options(memory, threads)
    source = open_source(source)
    references = list(source)
    stack = np.stack([reference.load().data for reference in references])
    frames = stack.reshape(*stack.shape[:3], -1)
    transfer = resolve_transfer(settings.transfer, stack.dtype)
    summaries = np.stack([screening.summarize(frame, transfer, settings.mask) for frame in frames])
    verdicts = screening.screen(summaries) * settings.screen
    frames = frames[verdicts == 0]
    signal = resolve_domain(
        settings.model, transfer, settings.floor, frames.dtype, lambda: frame_scales(frames, transfer)
    )
    estimator = METHODS[settings.method]
    image, confidence = estimator.integrate(
        estimator.reduce(frames, signal), settings.mask, resources.threads
    )
    inside = np.ones(image.shape[:2], bool) if settings.mask is None else settings.mask
    image += np.median(signal.levels(frames[:, inside]).mean(axis=1), axis=0)
    reflectance = (image if signal.floor is None else np.exp(image)) * inside[..., None]
    report = Report(
        [reference.name for reference in references],
        np.arange(len(stack)),
        [screening.REASONS[verdict] for verdict in verdicts],
        summaries["level"],
    )
    return Decomposition(
        reflectance.reshape(stack.shape[1:]),
        confidence,
        transfer,
        signal.floor,
        stack.dtype,
        settings,
        report,
        source,
    )
