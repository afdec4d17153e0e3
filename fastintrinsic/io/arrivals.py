"""What a source that is followed hands over."""

import zlib
from typing import NamedTuple

import numpy as np

from fastintrinsic.io.picture import Picture
from fastintrinsic.io.runs import Load
from fastintrinsic.runtime.errors import InputError


class Arrival(NamedTuple):
    """A picture with a digest of its pixels, or a problem with a frame or with the source itself."""

    name: str
    picture: Picture | None = None
    digest: int = 0
    problem: str = ""
    is_frame: bool = True

    @classmethod
    def failed(cls, name: str, error: InputError) -> "Arrival":
        """A frame that cannot be used."""
        return cls(name, problem=str(error).removeprefix(f"{name}: "))


def receive(name: str, load: Load) -> Arrival:
    """Decode a frame, on any thread."""
    try:
        picture = load()
    except InputError as error:
        return Arrival.failed(name, error)
    return Arrival(name, picture, zlib.crc32(np.ascontiguousarray(picture.data).data))
