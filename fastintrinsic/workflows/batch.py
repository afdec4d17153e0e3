"""Decomposing many cameras, here or on a cluster, so that a run can be interrupted and repeated."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.images import IMAGE_SUFFIXES
from fastintrinsic.io.listing import VIDEO_SUFFIXES, natural_key, suffix_of, visible_files
from fastintrinsic.io.sources import FrameSource
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.jobs import map_jobs, worker_share
from fastintrinsic.sequence.settings import split_options
from fastintrinsic.workflows.folders import FolderJob

_FINISHED = ".finished"


class Outcome(NamedTuple):
    """What became of a camera: ``status`` is "done", "skipped" or "failed"."""

    camera: str
    status: str
    detail: str


def _cameras_in(folder: Path, output: Path) -> list[Path]:
    """A folder's subfolders and videos, unless it holds images and no subfolders, and so is a camera itself."""
    files = visible_files(folder)
    folders = [each for each in folder.iterdir() if each.is_dir() and not each.name.startswith(".")]
    folders = [each for each in folders if not output.is_relative_to(each.resolve())]
    videos = [Path(file) for file in files if suffix_of(file) in VIDEO_SUFFIXES | {".npy"}]
    images = sum(suffix_of(file) in IMAGE_SUFFIXES for file in files)
    cameras = sorted(folders + videos, key=lambda path: natural_key(path.name))
    return cameras if len(cameras) >= max(images, 1) else [folder]


def _output_names(cameras: list[Path]) -> list[Path]:
    """Each camera's path below their common folder, without a file's suffix where that leaves it unique."""
    common = os.path.commonpath([camera.parent for camera in cameras])
    full = [camera.relative_to(common) for camera in cameras]
    short = [
        name.with_suffix("") if camera.is_file() else name for camera, name in zip(cameras, full, strict=True)
    ]
    return short if len(set(short)) == len(short) else full


def _fingerprint(job: FolderJob, source: FrameSource) -> str:
    """It changes with the settings, the mask or any input file."""
    settings, _ = split_options(job.options)
    digest = hashlib.sha256(json.dumps([settings.to_json(), vars(job.exports)]).encode())
    digest.update(b"" if settings.mask is None else settings.mask.tobytes())
    for file in map(Path, source.files):
        status = file.stat()
        digest.update(os.fsencode(f"{file.name} {status.st_size} {status.st_mtime_ns}"))
    return digest.hexdigest()


def _failure(job: FolderJob, error: BaseException) -> Outcome:
    expected = isinstance(error, InputError | OSError)
    return Outcome(job.sources[0], "failed", str(error) if expected else f"{type(error).__name__}: {error}")


def _run_camera(job: FolderJob, *, on_worker: bool) -> Outcome:
    if on_worker:
        defaults = {name: value for name, value in worker_share().items() if job.options.get(name) is None}
        job = dataclasses.replace(job, options=job.options | defaults)
    source, marker = job.open(), job.folder / _FINISHED
    fingerprint = _fingerprint(job, source)
    if all(path.exists() for path in (*job.outputs, marker)) and marker.read_text() == fingerprint:
        return Outcome(job.sources[0], "skipped", "already finished")
    marker.unlink(missing_ok=True)
    [written] = job.run(source)
    with atomic_path(marker) as temporary:
        temporary.write_text(fingerprint)
    report = written.result.report
    return Outcome(job.sources[0], "done", f"used {report.frames_used} of {len(report.names)} frames")


def run_batch(batch: FolderJob, scheduler: Any = None) -> Iterator[Outcome]:
    """Decompose each of ``batch.sources`` into a subfolder of its own, and write the outcomes to ``batch.json``.

    Here, cameras take turns on all the threads. On a cluster, each takes one thread of a worker.
    """
    split_options(batch.options)  # A bad option is one error, not one for each camera.
    output = batch.folder.resolve()
    cameras = list(dict.fromkeys(Path(os.path.normpath(Path(each).absolute())) for each in batch.sources))
    if len(cameras) == 1 and cameras[0].is_dir():
        cameras = _cameras_in(cameras[0], output)
    cameras = [camera for camera in cameras if camera.resolve() != output] or cameras
    jobs = [
        dataclasses.replace(batch, sources=[str(camera)], folder=output / name)
        for camera, name in zip(cameras, _output_names(cameras), strict=True)
    ]
    run = functools.partial(_run_camera, on_worker=scheduler is not None)
    outcomes = []
    for outcome in map_jobs(run, jobs, scheduler=scheduler, threads=1, on_error=_failure):
        outcomes.append(outcome._asdict())
        yield outcome
    with atomic_path(output / "batch.json") as temporary:
        temporary.write_text(
            json.dumps({"format": "fastintrinsic batch", "format_version": 1, "cameras": outcomes}, indent=1)
        )
