"""What files say about their colours: ICC tone curves and chromaticities."""

import functools
import struct
from collections.abc import Sequence

import numpy as np

from fastintrinsic.io.picture import strips
from fastintrinsic.ops.transfer import Transfer, to_linear

_REC709 = (0.64, 0.33, 0.30, 0.60, 0.15, 0.06, 0.3127, 0.3290)
_XYZ_PRIMARIES = (1, 0, 0, 1, 0, 0)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_LEVELS = np.linspace(0.1, 0.9, 9)  # Where a tone curve is compared with the curves that we know.

CODED_TRANSFERS: dict[int, Transfer] = {
    4: 2.2,
    5: 2.8,
    8: "linear",
    **dict.fromkeys([1, 6, 13, 14, 15], "srgb"),
}
"""By their ITU-T H.273 codes, which video and PNG share. sRGB stands for the curves of television."""


def gamma_transfer(gamma: float) -> Transfer | None:
    """The tag for a gamma that a file stores with little precision; none for an absurd one."""
    gamma = round(gamma, 2)
    return "linear" if gamma == 1 else gamma if 0.1 <= gamma <= 10 else None


def _tone_curve(curve: bytes) -> np.ndarray:
    """An ICC ``curv`` or ``para`` element at `_LEVELS` (ICC.1:2022, sections 10.6 and 10.18)."""
    if curve.startswith(b"curv"):
        table = np.frombuffer(curve, ">u2", int.from_bytes(curve[8:12]), 12)
        if len(table) > 1:
            return np.interp(_LEVELS, np.linspace(0, 1, len(table)), table / 65535)
        return _LEVELS ** (table[0] / 256 if len(table) else 1)
    count = 3 if int.from_bytes(curve[8:10]) else 1  # The linear toe of the longer forms ends below 0.1.
    gamma, gain, offset = [*np.frombuffer(curve, ">i4", count, 12) / 65536, 1, 0][:3]
    return np.abs(gain * _LEVELS + offset) ** gamma


@functools.lru_cache(maxsize=8)
def profile_transfer(profile: bytes | None) -> Transfer | None:
    """The transfer nearest to an ICC profile's tone curve, if it has one that can be read."""
    if not profile:
        return None
    try:
        table = profile[132 : 132 + 12 * int.from_bytes(profile[128:132])]
        curves = [
            _tone_curve(profile[start : start + size])
            for name, start, size in struct.iter_unpack(">4sII", table)
            if name in (b"gTRC", b"kTRC")
        ]
    except (struct.error, ValueError):
        return None
    if not curves or not (curves[0] > 0).all():
        return None
    if np.allclose(curves[0], to_linear(_LEVELS, "srgb"), atol=0.002):
        return "srgb"
    return gamma_transfer(float(np.median(np.log(curves[0]) / np.log(_LEVELS))))


def _to_xyz(chromaticities: Sequence[float]) -> np.ndarray:
    x, y = np.reshape(chromaticities, (4, 2)).T
    columns = np.array([x, y, 1 - x - y])
    return columns[:, :3] * np.linalg.solve(columns[:, :3], columns[:, 3] / y[3])


def convert_to_rec709(image: np.ndarray, chromaticities: Sequence[float]) -> None:
    """Convert linear colour in place, given the x and y of its red, green, blue and white."""
    if len(chromaticities) != 8 or not chromaticities[7] > 0:  # Some programs write zeros for "unknown".
        return
    # Radiance's standard primaries are within this of Rec. 709's, and everyone treats them as the same.
    if np.allclose(chromaticities[:6], _REC709[:6], atol=0.015):
        return
    source, target = _to_xyz(chromaticities), _to_xyz(_REC709)
    if not np.allclose(chromaticities[:6], _XYZ_PRIMARIES):  # An RGB space's white stays white.
        gains = (_BRADFORD @ target.sum(1)) / (_BRADFORD @ source.sum(1))
        source = np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD @ source)
    matrix = np.linalg.solve(target, source).T.astype(np.float32)
    for strip in strips(image[..., :3]):
        strip[:] = strip @ matrix
