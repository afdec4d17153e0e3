"""The contents of an environment map, as the modules beneath `EnvironmentMap` pass them around."""

from typing import NamedTuple

import numpy as np

from fastintrinsic.ops.luminance import luminance
from fastintrinsic.sphere.projections import Geometry


class Raster(NamedTuple):
    """Contiguous float32 or float64 pixels of one or three channels, where they look, and which count."""

    data: np.ndarray
    geometry: Geometry
    mask: np.ndarray | None

    @property
    def channels(self) -> int:
        """1 for a grey map."""
        return self.data.size // (self.geometry.height * self.geometry.width)

    def finite_mask(self) -> np.ndarray:
        """(H, W): the pixels that are neither masked, NaN nor infinite."""
        mask = np.ones(self.data.shape[:2], bool) if self.mask is None else self.mask.copy()
        for channel in np.moveaxis(np.atleast_3d(self.data), -1, 0):
            mask &= np.isfinite(channel)
        return mask

    def cleaned(self) -> "Raster":
        """A copy with NaN and infinity masked, and 0 in every pixel that does not count."""
        counts, data = self.finite_mask() & self.geometry.inside(), self.data.copy()
        if not counts.all():
            data[~counts] = 0
        return Raster(
            data, self.geometry, None if np.count_nonzero(counts) == self.geometry.pixel_count else counts
        )

    def luminance(self) -> np.ndarray:
        """A new (H, W) array of Rec. 709 luminance."""
        return luminance(self.data)
