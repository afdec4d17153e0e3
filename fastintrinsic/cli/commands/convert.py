"""``fastintrinsic convert``."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fastintrinsic.cli.map_options import PROJECTION_NAMES, Projection
from fastintrinsic.cli.options import Threads
from fastintrinsic.runtime.errors import InputError

_LAYOUTS = "horizontal_cross, vertical_cross, horizontal_strip, vertical_strip or openexr"


def command(
    source: Annotated[
        Path, typer.Argument(metavar="MAP", help="An environment map, or a folder of six faces.")
    ],
    output: Annotated[
        Path, typer.Argument(metavar="OUT", help="The file to write; {face} in its name gives six.")
    ],
    to: Annotated[str | None, typer.Option(help=f"{PROJECTION_NAMES}.", show_default="the input's")] = None,
    height: Annotated[
        int | None,
        typer.Option(
            help="In pixels; for a cube, that of one face.", show_default="about the input's detail"
        ),
    ] = None,
    layout: Annotated[str | None, typer.Option(help=f"Of a new cube: {_LAYOUTS}.")] = None,
    projection: Projection = "auto",
    yaw: Annotated[float, typer.Option(help="Degrees to turn the map about the vertical, to the left.")] = 0,
    clip_sun: Annotated[
        bool, typer.Option("--clip-sun", help="Clip the strongest light to the sky's level.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Convert an environment map to another projection, size or file format."""
    from fastintrinsic.sphere import files
    from fastintrinsic.sphere.projections import PROJECTIONS, check_choice, rotation_about_z

    files.check_map_suffix(output)
    if to is not None:
        check_choice("--to", to, PROJECTIONS)
    inputs, outputs = ((files.face_files(path) or {"": path}).values() for path in (source, output))
    if any(new.exists() and old.exists() and new.samefile(old) for new in outputs for old in inputs):
        raise InputError(f"{output} is the input: give another name for the output")
    if files.FACE_FIELD in str(output):
        if to not in (None, "cube"):
            raise InputError(f"--to {to}: a name with {files.FACE_FIELD} holds a cube; give a plain name")
        to, layout = "cube", "vertical_strip"
    env, assumption = files.load_environment(source, projection)
    if assumption:
        print(f"{source}: {assumption} (--projection)", file=sys.stderr)
    before = env.geometry
    if left_out := before.pixel_count - int(env.valid().sum()):
        print(
            f"{source}: {left_out:,} pixels are transparent, NaN or infinite, and are left out",
            file=sys.stderr,
        )
    if clip_sun:
        env = env.clip_sun()
    rotation = rotation_about_z(yaw) if yaw else None
    env = env.to(to or env.projection, height, layout=layout, rotation=rotation, threads=threads)
    files.write_environment(output, env)
    print(f"{source} ({before}) -> {output} ({env.geometry})")
    if output.suffix.lower() in files.DISPLAY_SUFFIXES and env.data.max() > 1:
        print(f"{output} holds 8 bits, so radiance above 1 is clipped; .exr keeps it", file=sys.stderr)
