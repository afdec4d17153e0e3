"""The part of a source to use: some of its frames, and a rectangle of each."""

import contextlib
import dataclasses
import operator
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

import numpy as np

from fastintrinsic.io.picture import Picture
from fastintrinsic.io.times import capture_time, name_pattern
from fastintrinsic.runtime.errors import InputError


@dataclass(frozen=True)
class Selection:
    """Which frames of a source to use, and which pixels. Frames keep their indices in the source.

    ``frames`` is a slice of those indices: ``slice(100, 500)``, or ``slice(None, None, 10)`` for a stride.
    ``crop`` is ``(top, left, height, width)`` of the upright frame.
    ``dates`` is ``(first, last)``, both included, as dates, datetimes or ISO text; an end may be ``None``.
    ``hours`` is ``(from, until)``, such as ``(9, 16.5)`` or ``("09:00", "16:30")``; it may pass midnight.
    Times come from EXIF or year-first file names, or from names in the form ``name_format``.

    >>> import fastintrinsic as fi
    >>> summer_days = fi.Selection(dates=("2023-06-01", "2023-08-31"), hours=(9, 17))
    """

    frames: slice = dataclasses.field(default_factory=lambda: slice(None))
    crop: tuple[int, int, int, int] | None = None
    dates: tuple[Any, Any] | None = None
    hours: tuple[Any, Any] | None = None
    name_format: str | None = None

    def __post_init__(self) -> None:
        for name, (normalize, remedy) in _RULES.items():
            value = getattr(self, name)
            if value is not None or name == "frames":
                try:
                    object.__setattr__(self, name, normalize(value))
                except (AttributeError, TypeError, ValueError) as error:
                    raise InputError(f"{name}={value!r}: give {remedy}") from error
        if self.name_format:
            name_pattern(self.name_format)

    @property
    def by_time(self) -> bool:
        """Whether frames are chosen by when they were taken."""
        return bool(self.dates or self.hours)

    def includes_time_of(self, path: str) -> bool:
        """Whether a file was taken within ``dates`` and ``hours``. Raises `InputError` if it does not say."""
        first, last = self.dates or (datetime.min, datetime.max)
        needs_hour = bool(self.hours) or (first.time(), last.time()) != (time.min, time.max)
        moment = capture_time(path, self.name_format, needs_hour=needs_hour)
        start, stop = self.hours or (0, 24)
        hour = _hour(moment.time())
        return first <= moment <= last and (
            start <= hour < stop if start < stop else not stop <= hour < start
        )

    def window(self, height: int, width: int) -> tuple[slice, slice]:
        """The rows and columns that ``crop`` takes from a frame of this size."""
        top, left, rows, columns = self.crop or (0, 0, height, width)
        if top + rows > height or left + columns > width:
            raise InputError(
                f"crop={self.crop} (top, left, height, width) does not fit {height} rows of {width} pixels"
            )
        return np.s_[top : top + rows, left : left + columns]

    def cut(self, picture: Picture) -> Picture:
        """``picture`` with its pixels cropped, as a view."""
        if self.crop is None or picture.data.ndim < 2:
            return picture
        size = picture.data.shape[:2]
        return dataclasses.replace(picture, data=picture.data[self.window(*size)], uncropped=size)


def _frames(frames: slice | range) -> slice:
    start, step = operator.index(frames.start or 0), operator.index(1 if frames.step is None else frames.step)
    stop = None if frames.stop is None else operator.index(frames.stop)
    if start < 0 or step < 1 or (stop is not None and stop <= start):
        raise ValueError
    return slice(start, stop, step)


def _crop(crop: Any) -> tuple[int, int, int, int]:
    top, left, height, width = map(operator.index, crop)
    if min(top, left) < 0 or min(height, width) < 1:
        raise ValueError
    return top, left, height, width


def _limit(value: Any, clock: time) -> datetime:
    """One end of a range of dates. A day with no time of its own gets ``clock``."""
    if not isinstance(value, date):
        with contextlib.suppress(ValueError):
            return datetime.combine(date.fromisoformat(str(value)), clock)
        value = datetime.fromisoformat(str(value))
    if getattr(value, "tzinfo", None):  # Cameras record no time zone.
        raise ValueError
    return value if isinstance(value, datetime) else datetime.combine(value, clock)


def _dates(dates: Any) -> tuple[datetime, datetime]:
    first, last = dates
    first, last = _limit(first or date.min, time.min), _limit(last or date.max, time.max)
    if first > last:
        raise ValueError
    return first, last


def _hour(value: Any) -> float:
    return sum(float(part) / 60**place for place, part in enumerate(str(value).split(":")))


def _hours(hours: Any) -> tuple[float, float]:
    start, stop = map(_hour, hours)
    if isinstance(hours, str) or start == stop or not (0 <= start <= 24 and 0 <= stop <= 24):
        raise ValueError
    return start, stop


_RULES: dict[str, tuple[Any, str]] = {
    "frames": (_frames, "a slice that runs forward from 0 or later, such as slice(100, 500, 2)"),
    "crop": (_crop, "(top, left, height, width) in whole pixels"),
    "dates": (_dates, 'a first and a last date in order, with no time zone, such as ("2023-06-01", None)'),
    "hours": (_hours, "two different hours from 0 to 24, such as (9, 17)"),
}
