"""A map's coefficients, spectrum and slope together, and the files that hold them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sphere.coefficients import sh_rotate, sh_to_healpy, sh_to_pyshtools, sh_to_real
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.harmonics import as_latlong, count_broken, sh_analyze, sh_power
from fastintrinsic.sphere.projections import Y_UP
from fastintrinsic.sphere.spectra import SLOPE_DEGREES, sh_slope, sh_spectrum, sphere_mean

FORMAT_VERSION = 1
LAYOUTS: dict[str, Callable[..., np.ndarray]] = {
    "complex": np.asarray,
    "real": sh_to_real,
    "healpy": sh_to_healpy,
    "pyshtools": sh_to_pyshtools,
}


def check_output(path: Path | None, layout: str | None) -> None:
    """Refuse a file name or layout that `HarmonicSummary.save` could not write."""
    suffix = path.suffix.lower() if path else None
    if suffix not in (None, ".npy", ".json"):
        raise InputError(f"{path}: give a name that ends in .npy or .json")
    if layout not in (None, *LAYOUTS):
        raise InputError(f"layout={layout!r}: give one of {', '.join(LAYOUTS)}")
    if layout not in (None, "real") and suffix != ".npy":
        raise InputError(f"layout={layout!r} needs an output that ends in .npy")


def _log_luminance(environment: EnvironmentMap) -> EnvironmentMap:
    """The natural logarithm of the luminance, masked where there is none."""
    luminance = environment.luminance()
    usable = environment.valid() & (luminance > 0)
    logarithm = np.log(luminance, out=np.zeros_like(luminance), where=usable)
    return EnvironmentMap(logarithm, environment.projection, usable, layout=environment.layout)


@dataclass(frozen=True)
class HarmonicSummary:
    """What ``fastintrinsic harmonics`` reports."""

    coefficients: np.ndarray  # (lmax + 1, lmax + 1, C), with 0 for the directions that have no data.
    power: np.ndarray  # (lmax + 1, C), through a window when there are such directions.
    coverage: float  # The share of the sphere that has data.
    broken: int  # The NaN and infinite pixels that were left out.
    log: bool
    y_up: bool

    @classmethod
    def of(
        cls, environment: EnvironmentMap, lmax: int, *, log: bool, y_up: bool, threads: int | None
    ) -> "HarmonicSummary":
        """Analyse a map, or its log luminance, in the library's axes or in those of graphics."""
        broken = count_broken(environment)
        latlong = as_latlong(_log_luminance(environment) if log else environment, threads)
        valid = latlong.valid()
        coverage = 1.0 if valid.all() else float(sphere_mean(valid))
        if coverage == 0:
            raise InputError(
                f"no pixel is {'positive and ' if log else ''}finite: give a map that holds light"
            )
        planes = latlong.data.reshape(*valid.shape, -1)
        latlong = EnvironmentMap(planes, "latlong", None if coverage == 1 else valid)
        coefficients = sh_analyze(latlong, lmax, threads=threads)
        power = sh_power(coefficients) if coverage == 1 else sh_spectrum(latlong, lmax, threads=threads)
        if y_up:
            coefficients = sh_rotate(coefficients, Y_UP, threads=threads)
        return cls(coefficients, power, coverage, broken, log, y_up)

    @property
    def channels(self) -> list[str]:
        """The name of each channel."""
        return ["R", "G", "B"] if self.power.shape[1] == 3 else ["log luminance" if self.log else "grey"]

    @property
    def slope_degrees(self) -> tuple[int, int]:
        """The first and last degree of the fit."""
        return SLOPE_DEGREES[0], min(SLOPE_DEGREES[1], len(self.power) - 1)

    @property
    def slopes(self) -> list[float] | None:
        """Each channel's slope, or None where there are too few degrees or one has no power."""
        first, last = self.slope_degrees
        if first >= last or not self.power[first : last + 1].all():
            return None
        return [float(sh_slope(channel)) for channel in self.power.T]

    def save(self, path: Path, layout: str | None) -> None:
        """Write the coefficients alone as ``.npy``, or everything as ``.json`` with real coefficients."""
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            if path.suffix.lower() == ".npy":
                table = self.coefficients if len(self.channels) > 1 else self.coefficients[..., 0]
                np.save(file, LAYOUTS[layout or "complex"](table), allow_pickle=False)
            else:
                file.write(json.dumps(self._document(), allow_nan=False).encode())

    def _document(self) -> dict:
        return {
            "format_version": FORMAT_VERSION,
            "lmax": len(self.power) - 1,
            "channels": self.channels,
            "axes": "y_up" if self.y_up else "z_up",
            "convention": "real, orthonormal, no Condon-Shortley sign, index l * (l + 1) + m",
            "coverage": self.coverage,
            "non_finite_pixels": self.broken,
            "slope": self.slopes,
            "slope_degrees": self.slope_degrees,
            "power": self.power.tolist(),
            "coefficients": sh_to_real(self.coefficients).tolist(),
        }
