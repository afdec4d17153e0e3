"""The contents of an environment map, as the modules beneath `EnvironmentMap` pass them around."""

from typing import NamedTuple

import numpy as np

from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.ops.luminance import luminance
from fastintrinsic.sphere.projections import Geometry


class Raster(NamedTuple):
    """Float pixels of one or three channels in any memory layout, where they look, and which count."""

    data: np.ndarray
    geometry: Geometry
    mask: np.ndarray | None

    @property
    def channels(self) -> int:
        """1 for a grey map."""
        return self.data.size // (self.geometry.height * self.geometry.width)

    def packed(self) -> "Raster":
        """With contiguous float32 or float64 pixels, which random access needs. It copies any others."""
        data = np.asarray(self.data, working_dtype(self.data.dtype), order="C")
        return self if data is self.data else self._replace(data=data)

    def copy_of_data(self) -> np.ndarray:
        """The pixels in a new, contiguous array of float32 or float64."""
        return self.data.astype(working_dtype(self.data.dtype), order="C")

    def finite_mask(self) -> np.ndarray:
        """(H, W): the pixels that are neither masked, NaN nor infinite."""
        mask = np.ones(self.data.shape[:2], bool) if self.mask is None else self.mask.copy()
        for channel in np.moveaxis(np.atleast_3d(self.data), -1, 0):
            mask &= np.isfinite(channel)
        return mask

    def cleaned(self) -> "Raster":
        """A copy with NaN and infinity masked, and 0 in every pixel that does not count."""
        counts, data = self.finite_mask() & self.geometry.inside(), self.copy_of_data()
        if not counts.all():
            data[~counts] = 0
        return Raster(
            data, self.geometry, None if np.count_nonzero(counts) == self.geometry.pixel_count else counts
        )

    def luminance(self) -> np.ndarray:
        """A new (H, W) array of Rec. 709 luminance."""
        return luminance(self.data)
