"""The result of a decomposition."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.io.sources import open_source
from fastintrinsic.ops.transfer import Transfer, from_linear, to_linear
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.settings import Settings


class Illumination(NamedTuple):
    """One frame's illumination, with the frame's index and name in the source."""

    index: int  # type: ignore[assignment]
    name: str
    illumination: np.ndarray


@dataclass(frozen=True, eq=False)
class Decomposition:
    """A scene's reflectance, from which the illumination of any of its frames follows."""

    reflectance: np.ndarray = field(repr=False)
    confidence: np.ndarray = field(repr=False)
    transfer: Transfer
    floor: float | None
    dtype: np.dtype
    settings: Settings
    report: Report
    source: Any = field(default=None, repr=False)

    def image(self) -> np.ndarray:
        """The reflectance encoded like the input."""
        return from_linear(self.reflectance, self.transfer, self.dtype)

    def illumination(self, frame: Any) -> np.ndarray:
        """The linear illumination of a frame."""
        linear = to_linear(np.asarray(frame), self.transfer)
        if self.settings.model == "additive":
            return linear - self.reflectance
        return np.divide(linear, self.reflectance, out=np.zeros_like(linear), where=self.reflectance > 0)

    def illuminations(self, source: Any = None) -> Iterator[Illumination]:
        """The illumination of each readable frame."""
        for frame in open_source(self.source if source is None else source):
            yield Illumination(frame.index, frame.name, self.illumination(frame.load().data))

    def relight(self, reflectance: np.ndarray, frame: Any) -> np.ndarray:
        """An edited linear reflectance under a frame's light; linear."""
        combine = np.add if self.settings.model == "additive" else np.multiply
        return combine(reflectance, self.illumination(frame))
