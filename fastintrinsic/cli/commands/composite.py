"""``fastintrinsic composite``."""

from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from fastintrinsic.cli.export_options import Format, Fps
from fastintrinsic.cli.options import OutputFolder, Threads
from fastintrinsic.runtime.errors import InputError

_PLACES = (
    "TOP,LEFT or TOP,LEFT,WIDTH or TOP,LEFT,HEIGHT,WIDTH, or Y,X of four corners clockwise from the top left"
)


def _parse_place(text: str | None) -> Any:
    if text is None:
        return None
    try:
        numbers = [float(piece) for piece in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) not in (2, 3, 4, 8):
        raise InputError(f"--at {text!r}: give {_PLACES}")
    return list(zip(numbers[::2], numbers[1::2], strict=True)) if len(numbers) == 8 else numbers


def command(
    picture: Annotated[Path, typer.Argument(help="The picture to paste, with or without alpha.")],
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Folders, globs, images or videos.")
    ],
    output: OutputFolder,
    at: Annotated[str | None, typer.Option(help=f"{_PLACES}.", show_default="the middle third")] = None,
    opacity: Annotated[float, typer.Option(min=0, max=1, help="Times the picture's own alpha.")] = 1.0,
    brightness: Annotated[
        float, typer.Option(min=0, help="The linear value of its white in typical light.")
    ] = 1.0,
    saved: Annotated[
        Path | None,
        typer.Option(
            "--result", help="A saved decomposition of this scene.", show_default="decompose SOURCE"
        ),
    ] = None,
    align: Annotated[bool, typer.Option("--align", help="Remove camera shake when decomposing.")] = False,
    format: Format = "png",
    fps: Fps = 30,
    threads: Threads = None,
) -> None:
    """Blend a picture into a scene's reflectance, and render it under each frame's light and shadows."""
    import fastintrinsic as fi
    from fastintrinsic.io.sources import open_source
    from fastintrinsic.sequence.exports import export_path

    place = _parse_place(at)
    fi.read_image(picture)  # A bad picture is found before the long work.
    path, image_format = export_path(output, "composite", format)
    result = fi.load(saved) if saved else None
    chosen = result and result.settings.selection
    crop = fi.Selection(crop=chosen.crop) if chosen else None
    earlier = [export_path(output, "composite", each)[0] for each in get_args(get_args(Format)[0])]
    frames = open_source(sources, selection=crop, exclude=[output, picture, *earlier], threads=threads)
    result = result or fi.decompose(frames, align=align, threads=threads)
    edited = fi.composite(result, picture, place, opacity=opacity, brightness=brightness)
    source = frames if saved else None
    export = fi.export_frames(
        result, path, edited, source=source, format=image_format, fps=fps, replace=True, threads=threads
    )
    print(f"Wrote {export.frames} frames to {export.path}")
