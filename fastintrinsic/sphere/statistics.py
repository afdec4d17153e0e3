"""The statistics of Dror, Adelson and Willsky (2001) over a stream of maps."""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import fastintrinsic
from fastintrinsic.io.listing import expand
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.jobs import map_jobs
from fastintrinsic.runtime.progress import progress_bar
from fastintrinsic.runtime.threads import thread_count
from fastintrinsic.sphere.checkpoint import Checkpoint
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.files import environment_of, face_files, load_environment
from fastintrinsic.sphere.measurement import measure, thumbnail, usable_luminance
from fastintrinsic.sphere.pooled import MOST_THUMBNAILS, IlluminationStatistics, MapStatistics, Skipped
from fastintrinsic.sphere.projections import PROJECTIONS, check_choice


class _Job(NamedTuple):
    """One map to measure: an absolute path, an array or an `EnvironmentMap`."""

    name: str
    source: Any
    projection: str
    fingerprint: str | None = None
    with_thumbnail: bool = False
    threads: int = 1


def _measure(job: _Job) -> IlluminationStatistics | Skipped:
    try:
        if isinstance(job.source, Path):
            env, assumption = load_environment(job.source, job.projection)
        else:
            env, assumption = environment_of(job.source, job.projection)
        grey, pixels = usable_luminance(env)
        distributions, mean = measure(grey, job.threads)
    except (InputError, OSError, MemoryError) as error:
        return Skipped(job.name, str(error).removeprefix(f"{job.source}: " if job.fingerprint else ""))
    facts = {
        "projection": env.projection,
        "height": env.geometry.height,
        "width": env.geometry.width,
        "low_dynamic_range": env.low_dynamic_range,
        "assumption": assumption,
        "pixels": pixels,
        "mean_log_luminance": mean,
    }
    picture = thumbnail(env, mean) if job.with_thumbnail else None
    return IlluminationStatistics.of(
        distributions, MapStatistics.of(job.name, job.fingerprint, picture, facts | distributions.summary())
    )


def _lost(job: _Job, error: Exception) -> Skipped:
    """A map that a cluster gave up on, as when it exhausts the memory of one worker after another."""
    return Skipped(job.name, f"{type(error).__name__}: {error}")


def _file_job(name: str, projection: str) -> _Job:
    path = Path(name).absolute()
    identity: list[Any] = [str(path), projection, fastintrinsic.__version__]
    with contextlib.suppress(OSError):  # Reading it will say what is wrong.
        for file in (face_files(path) or {"": path}).values():
            status = file.stat()
            identity += [status.st_size, status.st_mtime_ns]
    return _Job(name, path, projection, hashlib.sha256(repr(identity).encode()).hexdigest()[:32])


def _jobs(maps: Iterable[Any], projection: str) -> Iterator[_Job]:
    for index, item in enumerate(maps):
        if not isinstance(item, str | os.PathLike):
            yield _Job(f"map {index}", item, projection)
            continue
        names = [os.fspath(item)]
        with contextlib.suppress(InputError, OSError):  # What matches nothing is skipped as a missing file.
            names = names if face_files(Path(item)) else expand(names[0], [])
        yield from (_file_job(name, projection) for name in names)


def _as_collection(maps: Any) -> Iterable[Any]:
    is_image = isinstance(maps, np.ndarray) and (maps.ndim < 3 or (maps.ndim == 3 and maps.shape[2] <= 4))
    if is_image or isinstance(maps, str | os.PathLike | EnvironmentMap):
        return [maps]
    if not isinstance(maps, Iterable):
        raise InputError(f"maps is a {type(maps).__name__}: give paths, arrays or EnvironmentMaps")
    return maps


def _resume(folder: Path, jobs: list[_Job]) -> tuple[Checkpoint, IlluminationStatistics | None, list[_Job]]:
    """The checkpoint in a folder, the statistics that it holds, and the jobs that remain."""
    checkpoint = Checkpoint(folder, ((job.name, job.fingerprint) for job in jobs))
    pooled, remaining = None, []
    for part in checkpoint.resume():
        pooled = part if pooled is None else pooled.merge(part)
    for job in jobs:
        if checkpoint.unfinished[job.name, job.fingerprint]:
            checkpoint.unfinished[job.name, job.fingerprint] -= 1
            remaining.append(job)
    return checkpoint, pooled, remaining


def _file_only(job: _Job) -> _Job:
    if not job.fingerprint:
        raise InputError(f"{job.name} is in memory, and a checkpoint knows only files: leave checkpoint out")
    return job


def _pool(
    outcomes: Iterable[IlluminationStatistics | Skipped],
    pooled: IlluminationStatistics | None,
    checkpoint: Checkpoint | None,
    advance: Callable[[int], None],
) -> IlluminationStatistics:
    skipped = []
    for outcome in outcomes:
        advance(1)
        if isinstance(outcome, Skipped):
            skipped.append(outcome)
            continue
        if checkpoint:
            checkpoint.add(outcome)
        pooled = outcome if pooled is None else pooled.merge(outcome)
    if checkpoint:
        checkpoint.save()
    if pooled is None and not skipped:
        raise InputError("maps is empty: give at least one map")
    if pooled is None:
        preamble = f"none of the {len(skipped)} maps can be measured; " if len(skipped) > 1 else ""
        raise InputError(f"{preamble}{skipped[0].name}: {skipped[0].reason}")
    pooled.skipped.extend(skipped)
    return pooled


def _warn(result: IlluminationStatistics) -> None:
    for name, reason in result.skipped:
        warnings.warn(f"skipped {name}: {reason}", stacklevel=3)
    if assumed := [one for one in result.maps if one.assumption]:
        others = f" and {len(assumed) - 1} more" if len(assumed) > 1 else ""
        warnings.warn(f"{assumed[0].name}{others}: {assumed[0].assumption}", stacklevel=3)


def illumination_statistics(
    maps: Any,
    *,
    projection: str = "auto",
    checkpoint: str | os.PathLike | None = None,
    scheduler: Any = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> IlluminationStatistics:
    """Every statistic of Dror et al. (2001), for each map and pooled, with one map in memory per thread.

    Pixels that are zero, negative, NaN, infinite or masked are counted and left out. A map that cannot be read
    is listed in the result's ``skipped``, with a warning.

    Args:
        maps: a file, folder, glob, (H, W[, C]) array or `EnvironmentMap`, or any iterable of them.
        projection: of the files and arrays; ``"auto"`` is as in `read_environment`.
        checkpoint: a folder to save progress in. A later call skips the files that are finished and unchanged.
        scheduler: the address or ``Client`` of a Dask cluster that can read the files.
        threads: by default all CPUs.
        progress: whether to show a bar; by default on a terminal.

    Example:
        >>> sky = np.random.default_rng(0).lognormal(size=(64, 128))
        >>> stats = illumination_statistics([sky, sky**2])
        >>> len(stats.maps), abs(stats.spectra["log"].slope) < 0.3
        (2, True)
    """
    check_choice("projection", projection, ["auto", *PROJECTIONS])
    workers, maps = thread_count(threads), _as_collection(maps)
    jobs: Iterable[_Job] = _jobs(maps, projection)
    saved, pooled, order = None, None, {}
    if checkpoint is not None:
        jobs = [_file_only(job) for job in jobs]
        order = {job.name: index for index, job in enumerate(jobs)}
        saved, pooled, jobs = _resume(Path(checkpoint), jobs)
    elif isinstance(maps, list | tuple):  # Other collections may load each map as it is asked for.
        jobs = list(jobs)
    count = len(jobs) if isinstance(jobs, list) else None
    alone = count == 1 and scheduler is None
    jobs = (
        job._replace(
            with_thumbnail=order.get(job.name, index) < MOST_THUMBNAILS, threads=workers if alone else 1
        )
        for index, job in enumerate(jobs)
    )
    on_error = None if scheduler is None else _lost
    outcomes = map_jobs(
        _measure, jobs, scheduler=scheduler, threads=1 if alone else workers, on_error=on_error
    )
    with progress_bar("measuring", count, "maps", progress) as advance:
        result = _pool(outcomes, pooled, saved, advance)
    if order:
        result.maps.sort(key=lambda one: order[one.name])
    _warn(result)
    return result
