"""``fastintrinsic batch``."""

import sys
from typing import Annotated

import typer

from fastintrinsic.cli.export_options import ExportOptions
from fastintrinsic.cli.groups import with_groups
from fastintrinsic.cli.options import OutputFolder
from fastintrinsic.cli.sequence_options import ArchiveOptions, EstimateOptions


@with_groups
def command(
    cameras: Annotated[
        list[str],
        typer.Argument(
            metavar="CAMERA...", help="A folder or a video for each camera, or one folder that holds them."
        ),
    ],
    output: OutputFolder,
    estimate: EstimateOptions,
    archive: ArchiveOptions,
    export: ExportOptions,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
) -> None:
    """Decompose many cameras, each into a folder of its own. Finished ones are skipped."""
    from fastintrinsic.workflows.batch import run_batch
    from fastintrinsic.workflows.folders import FolderJob

    counts = dict.fromkeys(("done", "skipped", "failed"), 0)
    job = FolderJob(cameras, output, estimate.keywords() | archive.keywords(), export.plan())
    for outcome in run_batch(job, scheduler):
        counts[outcome.status] += 1
        line = typer.format_filename(f"{outcome.camera}: {outcome.status}: {outcome.detail}")
        print(line, file=sys.stderr if outcome.status == "failed" else sys.stdout, flush=True)
    print(", ".join(f"{count} {status}" for status, count in counts.items()))
    if counts["failed"]:
        raise typer.Exit(1)
