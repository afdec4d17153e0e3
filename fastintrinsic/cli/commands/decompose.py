"""``fastintrinsic decompose``."""

from typing import Annotated

import typer

from fastintrinsic.cli.export_options import ExportOptions
from fastintrinsic.cli.groups import with_groups
from fastintrinsic.cli.options import OutputFolder
from fastintrinsic.cli.sequence_options import ArchiveOptions, EstimateOptions


@with_groups
def command(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Folders, images, globs, videos or .npy files.")
    ],
    output: OutputFolder,
    estimate: EstimateOptions,
    archive: ArchiveOptions,
    export: ExportOptions,
    window: Annotated[
        int | None, typer.Option(help="Give a reflectance for each run of this many frames.")
    ] = None,
    step: Annotated[
        int | None, typer.Option(help="Frames from one window to the next.", show_default="--window")
    ] = None,
) -> None:
    """Split a fixed camera's frames into a reflectance and each frame's illumination."""
    from fastintrinsic.workflows.folders import FolderJob
    from fastintrinsic.workflows.outputs import summary

    options = estimate.keywords() | archive.keywords()
    job = FolderJob(sources, output, options, export.plan(), window, step)
    for result, folder, exports in job.run(job.open()):
        print(f"{summary(result)}\nwrote {typer.format_filename(folder)}", flush=True)
        for each in exports:
            print(
                f"wrote {typer.format_filename(each.path)}: {each.frames} frames, with white at {each.white:.3g}"
            )
