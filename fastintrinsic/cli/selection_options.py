"""The options that choose a part of a source."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from fastintrinsic.runtime.errors import InputError

if TYPE_CHECKING:
    from fastintrinsic.io.selection import Selection


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Choosing frames")


Frames = Annotated[str | None, _option("START:STOP", "Use frames from START up to STOP, counted from 0.")]
Stride = Annotated[int, _option("N", "Use every Nth frame.")]
Crop = Annotated[str | None, _option("TOP,LEFT,HEIGHT,WIDTH", "Use this rectangle of each frame.")]
Dates = Annotated[str | None, _option("FIRST..LAST", "Use these days, such as 2023-06-01..2023-08-31.")]
Hours = Annotated[str | None, _option("FROM-UNTIL", "Use these hours of each day, such as 9-16:30.")]
NameFormat = Annotated[str | None, _option("FORMAT", "How file names give the time, such as %d-%m-%Y_%H%M.")]


def _integers(text: str, separator: str, count: int, usage: str) -> list[Any]:
    pieces = [piece.strip() for piece in text.split(separator)]
    if len(pieces) != count or not all(piece.isdecimal() for piece in pieces if piece):
        raise InputError(f"{text!r}: give {usage}, in whole numbers")
    return [int(piece) if piece else None for piece in pieces]


def parse_selection(
    frames: str | None,
    stride: int,
    crop: str | None,
    dates: str | None,
    hours: str | None,
    name_format: str | None,
) -> "Selection":
    """The selection that the options spell. A single date stands for that day."""
    from fastintrinsic.io.selection import Selection

    if stride < 1:
        raise InputError(f"--stride {stride}: give 1 or more")
    start, stop = _integers(frames or ":", ":", 2, "--frames START:STOP")
    given: dict[str, Any] = {
        "crop": crop and tuple(_integers(crop, ",", 4, "--crop TOP,LEFT,HEIGHT,WIDTH")),
        "dates": dates and tuple(dates.split("..") if ".." in dates else [dates, dates]),
        "hours": hours and tuple(hours.split("-")),
    }
    return Selection(slice(start, stop, stride), name_format=name_format, **given)
