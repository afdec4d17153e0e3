"""From ingested frames to a result: choose and align them, reduce them over time, and integrate."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from fastintrinsic.ops.domain import Domain, resolve_domain
from fastintrinsic.runtime.memory import MIB, release_freed_memory
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.sequence import alignment, camera_moves
from fastintrinsic.sequence.estimators import METHODS, Estimator
from fastintrinsic.sequence.gauge import Gauge, has_gaps
from fastintrinsic.sequence.ingest import Ingested
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.settings import Settings
from fastintrinsic.sequence.stacks import Stack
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
    sequence.release()
    _tidy(sequence)
    return mosaic


def _reader(stack: Stack, positions: np.ndarray, expected: list[int]) -> Callable[[int], np.ndarray]:
    stack.expect(positions[expected])
    return lambda row: stack.frame(int(positions[row]))


def _find_moves(sequence: Ingested, report: Report) -> Report:
    rows = np.flatnonzero(report.used)
    read = _reader(sequence.stack, rows + sequence.survey.start, camera_moves.probes(len(rows)))
    moved = rows[camera_moves.find_moves(read, len(rows), sequence.budget.settings.mask)]
    return dataclasses.replace(report, moves=[(int(report.indices[row]), report.names[row]) for row in moved])


def _align(sequence: Ingested, report: Report) -> Report:
    """Align the used frames that an earlier window has not."""
    survey, budget = sequence.survey, sequence.budget
    positions = np.flatnonzero(report.used) + survey.start
    read = _reader(sequence.stack, positions, alignment.template_frames(len(positions)))
    aligner = alignment.Aligner(read, len(positions), budget.settings.mask)
    fresh = [position for position in positions.tolist() if position not in survey.shifts]
    with progress_bar("Aligning", len(fresh), "frames", budget.resources.progress) as advance:
        survey.shifts.update(
            zip(fresh, sequence.stack.align(aligner.align, np.array(fresh, int), advance), strict=True)
        )
    shifts = [
        survey.shifts.get(position) or (math.nan, math.nan) for position in range(survey.start, survey.end)
    ]
    return dataclasses.replace(report, shifts=np.array(shifts, float))


def _estimate(sequence: Ingested, report: Report) -> tuple[np.ndarray, np.ndarray, Domain]:
    """The paper's steps: the median of the derivatives, and its integral. Then the free constants are fixed."""
    survey, budget, rows, seen = sequence.survey, sequence.budget, np.flatnonzero(report.used), None
    settings, format_, threads = budget.settings, budget.format, budget.resources.threads
    assert isinstance(budget.reducer, Estimator)
    if report.shifts is not None:
        seen = np.array(
            [alignment.valid_region(format_.shape, shift) for shift in np.nan_to_num(report.shifts[rows])]
        )
    domain = resolve_domain(
        settings.model, format_.transfer, settings.floor, format_.dtype, lambda: survey.scales[rows]
    )
    gauge = Gauge(budget.grid.frame.shape, survey.summaries[rows], settings.mask)

    mosaic = reduce_over_time(sequence, rows + survey.start, domain, gauge.probe, seen)
    if gaps := (format_.dtype.kind == "f" or settings.align) and has_gaps(mosaic.fields):
        budget.check(len(survey), gaps=True)
    levels, confidence = budget.reducer.integrate(mosaic.fields, settings.mask, threads)
    reflectance = gauge.to_reflectance(
        levels, mosaic.samples, domain, mosaic.fields if gaps else None, threads
    )
    return reflectance.reshape(format_.shape), confidence, domain


def reconstruct(sequence: Ingested, report: Report | None = None) -> Decomposition:
    """Decompose the frames that the survey covers. A ``report`` brings verdicts in place of screening's."""
    settings, format_ = sequence.budget.settings, sequence.budget.format
    report = report or sequence.survey.report(screen=settings.screen)
    if settings.screen or settings.align:
        report = _find_moves(sequence, report)
    if settings.align:
        report = _align(sequence, report)
    reflectance, confidence, domain = _estimate(sequence, report)
    source = sequence.source if sequence.source.repeatable else None
    return Decomposition(
        reflectance, confidence, format_.transfer, domain.floor, format_.dtype, settings, report, source
    )
