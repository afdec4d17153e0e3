"""How pictures show a decomposition's linear images."""

from typing import NamedTuple

import numpy as np

from fastintrinsic.ops.display import display_codes
from fastintrinsic.ops.transfer import Transfer
from fastintrinsic.sequence.light_levels import illumination_white
from fastintrinsic.sequence.record import thinned
from fastintrinsic.sequence.result import Decomposition


class Tone(NamedTuple):
    """The linear value that shows as white, and the encoding. A ``signed`` layer has zero at half of white."""

    white: float
    transfer: Transfer
    signed: bool = False

    def shown(self, linear: np.ndarray) -> np.ndarray:
        """The linear values that a picture holds: RGB, or one grey plane."""
        pixels = np.atleast_3d((linear + self.white) / 2 if self.signed else linear)
        return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0]

    def codes(self, linear: np.ndarray) -> np.ndarray:
        """An 8-bit picture."""
        return display_codes(self.shown(linear), self.transfer, self.white)


def scene_tone(result: Decomposition) -> Tone:
    """For frames and the reflectance. 8- and 16-bit input is encoded back as it came; other input has no white."""
    if result.dtype in (np.uint8, np.uint16):
        return Tone(1.0, result.transfer)
    white = float(np.quantile(thinned(result.reflectance), 0.995))
    transfer = "srgb" if result.transfer == "linear" else result.transfer
    return Tone(1.0 if 0.1 < white < 1 or white <= 0 else white, transfer)


def light_tone(result: Decomposition, white: float | None = None) -> Tone:
    """For the illumination of every frame, with ``white`` measured on the sequence unless it is given."""
    white = white or illumination_white(result)
    return Tone(white, scene_tone(result).transfer, result.settings.model == "additive")
