"""The options of the commands that decompose sequences."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from fastintrinsic.cli import selection_options as choosing
from fastintrinsic.cli.options import Threads


@dataclass(frozen=True)
class EstimateOptions:
    """The options that decide how frames become a reflectance."""

    method: Annotated[str, typer.Option(help="median (the paper's), refined or retinex.")] = "median"
    model: Annotated[str, typer.Option(help="multiplicative, or additive for transparent layers.")] = (
        "multiplicative"
    )
    transfer: Annotated[str, typer.Option(help="How pixels encode light: auto, srgb, linear or a gamma.")] = (
        "auto"
    )
    floor: Annotated[
        float | None, typer.Option(help="The least linear intensity; integers run from 0 to 1.")
    ] = None
    mask: Annotated[Path | None, typer.Option(help="An image that is white where pixels count.")] = None
    screen: Annotated[bool, typer.Option(help="Leave out night, blank and repeated frames.")] = True

    def keywords(self) -> dict[str, Any]:
        """The same as arguments of `fastintrinsic.decompose`."""
        return vars(self) | {"mask": self.mask and self.mask.absolute()}


@dataclass(frozen=True)
class ArchiveOptions:
    """The options for frames that are all there already."""

    filters: Annotated[
        str | None, typer.Option(help="Derivative filters, such as forward,sobel.", show_default="forward")
    ] = None
    align: Annotated[bool, typer.Option("--align", help="Remove camera shake.")] = False
    strict: Annotated[bool, typer.Option("--strict", help="Stop at a bad frame instead of skipping it.")] = (
        False
    )
    memory: Annotated[
        str | None, typer.Option(help="A size such as 512MiB.", show_default="half of what is free")
    ] = None
    scratch: Annotated[
        Path | None, typer.Option(help="A folder for the frames that do not fit in memory.")
    ] = None
    threads: Threads = None
    device: Annotated[str, typer.Option(help="cpu, or cuda to take the median on a GPU.")] = "cpu"
    frames: choosing.Frames = None
    stride: choosing.Stride = 1
    crop: choosing.Crop = None
    dates: choosing.Dates = None
    hours: choosing.Hours = None
    name_format: choosing.NameFormat = None

    def keywords(self) -> dict[str, Any]:
        """The same as arguments of `fastintrinsic.decompose`."""
        given = dict(vars(self))
        chosen = [given.pop(name) for name in ("frames", "stride", "crop", "dates", "hours", "name_format")]
        return given | {
            "filters": self.filters and self.filters.split(","),
            "selection": choosing.parse_selection(*chosen),
        }
