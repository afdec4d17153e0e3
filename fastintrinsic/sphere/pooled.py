"""The result of `illumination_statistics`: distributions pooled over maps, and a summary of each."""

import base64
import functools
import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.viewable import Viewable
from fastintrinsic.sphere.distributions import ELEVATIONS, Distributions
from fastintrinsic.sphere.measurement import THUMBNAIL_SHAPE

FORMAT_VERSION = 1
MOST_THUMBNAILS = 24
_to_json = functools.partial(json.dumps, allow_nan=False, separators=(",", ":"))


class Skipped(NamedTuple):
    """A map that could not be measured."""

    name: str
    reason: str


@dataclass(frozen=True, repr=False, slots=True)
class MapStatistics:
    """The figures of one map, kept as compressed JSON so that each takes a few kilobytes.

    Attributes:
        name: its path, or its place among the maps.
        fingerprint: of its file and of how it was read; None for a map that was given in memory.
        thumbnail: (96, 192, 3) uint8, equal-area and tone-mapped; None after the first `MOST_THUMBNAILS` maps.
        assumption: what had to be assumed of its projection, if anything.
    """

    name: str
    fingerprint: str | None
    thumbnail: np.ndarray | None
    assumption: str | None
    _packed: bytes

    @classmethod
    def of(
        cls, name: str, fingerprint: str | None, thumbnail: np.ndarray | None, summary: dict[str, Any]
    ) -> Self:
        """Pack a summary."""
        return cls(
            name, fingerprint, thumbnail, summary["assumption"], zlib.compress(_to_json(summary).encode(), 1)
        )

    def __repr__(self) -> str:
        return f"<MapStatistics of {self.name}>"

    def summary(self) -> dict[str, Any]:
        """`Distributions.summary` of this map, and what it was.

        That is ``projection``, ``height``, ``width``, ``low_dynamic_range``, ``assumption``,
        ``mean_log_luminance``, and ``pixels``: how many were ``used``, and how many left
        out as ``masked``, ``zero``, ``negative`` or ``not_finite``. Undefined figures are None.
        """
        return json.loads(zlib.decompress(self._packed))

    def to_dict(self) -> dict[str, Any]:
        """Everything, ready for JSON and for `from_dict`."""
        thumbnail = None if self.thumbnail is None else base64.b64encode(self.thumbnail.tobytes()).decode()
        return {"name": self.name, **self.summary(), "fingerprint": self.fingerprint, "thumbnail": thumbnail}

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The figures that `to_dict` described."""
        summary = dict(state)
        name, fingerprint, thumbnail = (summary.pop(key) for key in ("name", "fingerprint", "thumbnail"))
        if thumbnail is not None:
            thumbnail = np.frombuffer(base64.b64decode(thumbnail), np.uint8).reshape(THUMBNAIL_SHAPE)
        return cls.of(name, fingerprint, thumbnail, summary)


@dataclass(frozen=True, repr=False)
class IlluminationStatistics(Distributions, Viewable):
    """The `Distributions` of a set of maps, with the figures of each in ``maps`` and the ``skipped`` ones."""

    maps: list[MapStatistics] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    def __repr__(self) -> str:
        return (
            f"<IlluminationStatistics of {len(self.maps)} maps ({len(self.skipped)} skipped): "
            f"σ {self.intensity.std:.3f}, entropy {self.intensity.entropy_bits:.3f} bits, "
            f"derivative σ {self.derivative.std:.3f}, spectral slope {self.spectra['log'].slope:.2f}>"
        )

    @classmethod
    def of(cls, distributions: Distributions, one: MapStatistics) -> Self:
        """The statistics of one map."""
        return cls(**distributions._parts(), maps=[one])

    def merge(self, other: Distributions) -> Self:
        """Add the maps of other statistics to these, and return these."""
        if not isinstance(other, IlluminationStatistics):
            raise InputError(f"other is a {type(other).__name__}: give a result of illumination_statistics")
        super().merge(other)
        self.maps.extend(other.maps)
        self.skipped.extend(other.skipped)
        return self

    def save(self, path: str | os.PathLike) -> None:
        """Write everything as JSON, with one line for each map."""
        head: dict[str, Any] = {"format_version": FORMAT_VERSION, "map_count": len(self.maps)}
        head |= {"skipped": [one._asdict() for one in self.skipped], "elevations": ELEVATIONS.tolist()}
        with atomic_path(path) as temporary, temporary.open("w") as file:
            file.write("{\n")
            file.writelines(
                f'"{key}": {_to_json(part)},\n' for key, part in (head | self._described("to_dict")).items()
            )
            file.write('"maps": [\n')
            file.writelines(
                f"{',' if index else ' '}{_to_json(one.to_dict())}\n" for index, one in enumerate(self.maps)
            )
            file.write("]}\n")

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """Read what `save` or ``fastintrinsic stats`` wrote."""

        def pack(state: dict[str, Any]) -> Any:  # As each map is parsed, so that they are never all unpacked.
            return MapStatistics.from_dict(state) if "fingerprint" in state else state

        try:
            state = json.loads(Path(path).read_bytes(), object_hook=pack)
            if state["format_version"] != FORMAT_VERSION:
                raise ValueError(f"format_version is {state['format_version']!r}, not {FORMAT_VERSION}")
            skipped = [Skipped(**one) for one in state["skipped"]]
            return cls(**cls._parts_from(state), maps=state["maps"], skipped=skipped)
        except (ValueError, KeyError, TypeError, IndexError) as error:
            raise InputError(
                f"{path} is no stats.json that this release reads ({error}): remove it and measure again"
            ) from error
