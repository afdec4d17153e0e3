"""Options of the commands that read environment maps."""

from typing import Annotated

import typer

PROJECTION_NAMES = "latlong, equal_area, angular, mirror_ball, fisheye or cube"
Projection = Annotated[
    str, typer.Option(help=f"Of the input: {PROJECTION_NAMES}. auto follows its metadata or shape.")
]
