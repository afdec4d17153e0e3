"""Small runs of each feature, which leave its kernels in the disk cache."""

import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import fastintrinsic as fi
from fastintrinsic.ops.transfer import from_linear, full_scale
from fastintrinsic.sequence.estimators import METHODS
from fastintrinsic.sequence.scene import Scene
from fastintrinsic.workflows.outputs import write_outputs


def _noise(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return from_linear(np.random.default_rng(0).uniform(0.1, 1, shape), "linear", dtype)


def _sequences(dtype: np.dtype, folder: Path) -> None:
    colour = from_linear(np.stack(list(Scene((240, 320), 6, shake=2))) / 255, "linear", dtype)
    speckle = np.random.default_rng(0).random((240, 320)) < 0.7
    for frames in (colour, colour[..., 0]):
        for method in METHODS:
            fi.decompose(frames, method=method)
        fi.decompose(frames, filters=["forward", "sobel"])
        fi.decompose(frames, model="additive")
        for mask in (speckle, np.tri(240, 320, dtype=bool)):  # The solver coarsens these in different ways.
            fi.decompose(frames, mask=mask)
        result = fi.decompose(frames, align=True)
        result.illumination(frames[0])
        write_outputs(result, folder)
        fi.temporal_median(frames)


def _arrays(dtype: np.dtype, folder: Path) -> None:
    image, other = _noise((2, 1100, 1000), dtype)
    for axis in (0, 1, None):
        fi.median(image, axis)
    fi.median(image[0])
    fi.separable_filter(image, [1, 2, 1], [1, 2, 1])
    for wavelet in ("haar", "qmf9"):
        fi.wavelet_pyramid(image, wavelet, levels=2).reconstruct()
    even_and_uneven: list[Any] = [10, [0, 1, 9]]
    for count, bins in itertools.product((1000, image.size), even_and_uneven):
        x, y = image.ravel()[:count], other.ravel()[:count]
        for weights in (None, y.astype(float)):
            fi.histogram(x, bins, weights=weights)
            fi.histogram2d(x, y, bins, weights=weights)
    fi.fit_generalized_laplacian(image)
    fi.image_statistics(image)


def _spheres(dtype: np.dtype, folder: Path) -> None:
    colour = from_linear(_noise((256, 512, 3), np.dtype(float)) / 200, "linear", dtype)
    colour[60, 60] = full_scale(dtype)  # A sun.
    for pixels in (colour, colour[..., 0]):
        env = fi.EnvironmentMap(pixels, "latlong")
        for method in ("area", "bilinear"):
            env.to("cube", 32, method=method).to("equal_area", method=method)
        env.irradiance()
        coefficients = fi.sh_analyze(env, 8)
        fi.sh_synthesize(fi.sh_rotate(coefficients, np.eye(3)), 16)
        fi.sh_power(coefficients)
        fi.illumination_statistics([env])
    fi.write_image(folder / "sky.hdr", colour.astype(np.float32))
    fi.read_environment(folder / "sky.hdr")


PARTS: dict[str, Callable[[np.dtype, Path], None]] = {
    "sequences": _sequences,
    "arrays": _arrays,
    "spheres": _spheres,
}


def precompile(part: str, dtype: str) -> None:
    """Compile what one of `PARTS` needs for input of one dtype."""
    with tempfile.TemporaryDirectory() as folder:
        PARTS[part](np.dtype(dtype), Path(folder))
