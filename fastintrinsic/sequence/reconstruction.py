"""From ingested frames to a result: choose and align them, reduce them over time, and integrate."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from fastintrinsic.ops.domain import Domain, resolve_domain
from fastintrinsic.runtime.memory import MIB, release_freed_memory
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence.camera_moves import find_moves
from fastintrinsic.sequence.estimators import METHODS, Estimator
from fastintrinsic.sequence.gauge import Gauge, has_gaps
from fastintrinsic.sequence.ingest import Ingested
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import Settings
from fastintrinsic.sequence.tiles import Mosaic, Piece, Probe, TileJob


def choose_estimator(settings: Settings, device: str) -> Estimator:
    """The estimator that ``method`` and ``filters`` stand for, on a device."""
    if device == "cuda":
        from fastintrinsic.sequence.gpu import gpu_estimator

        return gpu_estimator(settings)
    if settings.filters is not None:
        from fastintrinsic.sequence.filter_estimator import filter_estimator

        return filter_estimator(settings.filters)
    return METHODS[settings.method]


def _tidy(sequence: Ingested) -> None:
    """Between stages, so that one stage's freed memory is not resident beside the next one's."""
    if MIB < sequence.budget.format.nbytes * len(sequence.survey) > sequence.budget.resources.memory // 256:
        release_freed_memory()


def reduce_over_time(
    sequence: Ingested,
    positions: np.ndarray,
    domain: Domain,
    probe: Probe | None = None,
    seen: np.ndarray | None = None,
) -> Mosaic:
    """Run the budget's reducer on every tile of the frames at ``positions``."""
    budget = sequence.budget
    job = TileJob(budget.reducer.reduce, domain, budget.grid, probe, seen)
    mosaic = Mosaic(job)
    _tidy(sequence)
    with progress_bar("Reducing", budget.format.pixels, "pixels", budget.resources.progress) as advance:

        def collect(piece: Piece) -> None:
            mosaic.place(piece)
            advance(piece.tile.core.pixels)

        sequence.stack.map_tiles(job, positions, collect)
    _tidy(sequence)
    return mosaic


def _reader(sequence: Ingested, positions: np.ndarray) -> tuple[Callable[[int], np.ndarray], int]:
    return lambda row: sequence.stack.frame(int(positions[row])), len(positions)


def _find_moves(sequence: Ingested, report: Report, rows: np.ndarray) -> list[tuple[int, str]]:
    budget, frames = sequence.budget, _reader(sequence, rows + sequence.survey.start)
    moved = rows[find_moves(*frames, budget.settings.mask)]
    return [(int(report.indices[row]), report.names[row]) for row in moved]


def _align(sequence: Ingested, positions: np.ndarray) -> np.ndarray:
    """Align the frames that an earlier window has not, and return the box of real pixels of each."""
    from fastintrinsic.sequence import alignment

    budget, shifts = sequence.budget, sequence.survey.shifts
    aligner = alignment.Aligner(*_reader(sequence, positions), budget.settings.mask)
    fresh = [position for position in positions.tolist() if position not in shifts]
    with progress_bar("Aligning", len(fresh), "frames", budget.resources.progress) as advance:
        shifts.update(
            zip(fresh, sequence.stack.align(aligner.align, np.array(fresh, int), advance), strict=True)
        )
    return np.array(
        [alignment.valid_region(budget.format.shape, shifts[each] or (0, 0)) for each in positions.tolist()]
    )


def reconstruct(sequence: Ingested, report: Report | None = None) -> Decomposition:
    """Decompose the frames that the survey covers. A ``report`` brings verdicts in place of screening's."""
    survey, budget = sequence.survey, sequence.budget
    settings, format_, estimator, threads = (
        budget.settings,
        budget.format,
        budget.reducer,
        budget.resources.threads,
    )
    assert isinstance(estimator, Estimator)

    report = report or survey.report(screen=settings.screen)
    rows = np.flatnonzero(report.used)
    positions, seen = rows + survey.start, None
    if settings.screen or settings.align:
        report = dataclasses.replace(report, moves=_find_moves(sequence, report, rows))
    if settings.align:
        seen = _align(sequence, positions)
        shifts = [survey.shifts.get(survey.start + row) or (math.nan, math.nan) for row in range(len(survey))]
        report = dataclasses.replace(report, shifts=np.array(shifts, float))

    domain = resolve_domain(
        settings.model, format_.transfer, settings.floor, format_.dtype, lambda: survey.scales[rows]
    )
    gauge = Gauge(budget.grid.frame.shape, survey.summaries[rows], settings.mask)
    mosaic = reduce_over_time(sequence, positions, domain, gauge.probe, seen)
    gaps = (
        mosaic.fields if (format_.dtype.kind == "f" or settings.align) and has_gaps(mosaic.fields) else None
    )
    if gaps:
        budget.spare(len(survey), gaps=True)
    levels, confidence = estimator.integrate(mosaic.fields, settings.mask, threads)
    reflectance = gauge.to_reflectance(levels, mosaic.samples, domain, gaps, threads).reshape(format_.shape)
    source = sequence.source if sequence.source.repeatable else None
    return Decomposition(
        reflectance, confidence, format_.transfer, domain.floor, format_.dtype, settings, report, source
    )
