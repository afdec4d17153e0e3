"""Reading and writing environment maps, with their projection."""

import json
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.images import Picture, read_picture, write_image
from fastintrinsic.ops.arrays import real_array, working_dtype
from fastintrinsic.ops.transfer import Transfer, from_linear, resolve_transfer
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sphere.cylinders import centre_pixels
from fastintrinsic.sphere.environment import EnvironmentMap
from fastintrinsic.sphere.projections import CUBE_FACES, CUBE_LAYOUTS, PROJECTIONS, layouts_of_shape

FACE_FIELD = "{face}"
FLOAT_SUFFIXES = (".exr", ".hdr", ".pfm", ".tif", ".tiff")
DISPLAY_SUFFIXES = (".png", ".jpg", ".jpeg")
SQUARE_ASSUMPTION = (
    "square and untagged, so read as an angular map; "
    "if it is a mirror_ball or a fisheye, name that projection"
)
_WITH_ALPHA = (".exr", ".tif", ".tiff", ".png")
_WITHOUT_METADATA = (".pfm", ".jpg", ".jpeg")
_SIDECAR_FORMAT = 1
_VALUES_PER_BAND = 2**16
_FACE_NAMES = {
    "px": "px|pos_?x|right",
    "nx": "nx|neg_?x|left",
    "py": "py|pos_?y|top|up",
    "ny": "ny|neg_?y|bottom|down",
    "pz": "pz|pos_?z|front",
    "nz": "nz|neg_?z|back",
}


def _sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _tags(path: Path, picture: Picture) -> Mapping[str, Any]:
    """What the file says of its projection and layout."""
    tags = picture.attributes
    if path.suffix.lower() in _WITHOUT_METADATA and _sidecar(path).is_file():
        try:
            tags = dict(json.loads(_sidecar(path).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{_sidecar(path).name} beside it is no JSON object: mend or remove it"
            ) from error
    if str(tags.get("projection")) in PROJECTIONS:
        return tags
    openexr = {"latlong": {"projection": "latlong"}, "cube": {"projection": "cube", "layout": "openexr"}}
    return openexr.get(tags.get("envmap", ""), {})


def _from_openexr_grid(env: EnvironmentMap) -> EnvironmentMap:
    """OpenEXR's own maps have their outermost pixels on the poles, the seam and the edges of the faces."""
    data = np.empty(env.data.shape, working_dtype(env.data.dtype))
    for panel in env.geometry.panels():
        data[panel] = centre_pixels(env.data[panel])
    return EnvironmentMap(data, env.projection, env.mask, layout=env.layout)


def _has_blank_corners(image: np.ndarray, layout: str) -> bool:
    """Whether the cells that a cross leaves empty are mostly of one level, unlike those of a 4:3 photograph."""
    cells = CUBE_LAYOUTS[layout]
    side, green = len(image) // len(cells), np.atleast_3d(image)[..., :2][..., -1]
    empty = [(down, right) for down, line in enumerate(cells) for right, face in enumerate(line) if not face]
    step = side // 32 + 1
    blanks = [green[d * side : (d + 1) * side : step, r * side : (r + 1) * side : step] for d, r in empty]
    return not blanks or np.unique(blanks, return_counts=True)[1].max() >= np.size(blanks) / 2


def _projection_by_shape(image: np.ndarray) -> str:
    height, width = image.shape[:2]
    if abs(width - 2 * height) <= min(2, height // 16):
        return "latlong"
    if width == height:
        return "angular"
    if any(_has_blank_corners(image, layout) for layout in layouts_of_shape(height, width)):
        return "cube"
    raise InputError(
        f"a {width}×{height} image is no 2:1 panorama, disc, cross or strip: "
        f"if it is an environment map, name its projection ({', '.join(PROJECTIONS)})"
    )


def face_files(path: Path) -> dict[str, Path] | None:
    """The six files of a cube, if ``path`` is a ``{face}`` pattern or a folder that holds one of each face."""
    if FACE_FIELD in str(path) and not path.exists():
        return {face: Path(str(path).replace(FACE_FIELD, face)) for face in CUBE_FACES}
    if not path.is_dir():
        return None
    images = [file for file in path.iterdir() if file.suffix.lower() in FLOAT_SUFFIXES + DISPLAY_SUFFIXES]
    files = {}
    for face, names in _FACE_NAMES.items():
        matches = [
            file for file in images if re.fullmatch(f"([^.].*[-_. ])?({names})", file.stem, re.IGNORECASE)
        ]
        if len(matches) != 1:
            return None
        files[face] = matches[0]
    return files


def environment_of(
    image: Any, projection: str = "auto", layout: str | None = None, transfer: Transfer = "auto"
) -> tuple[EnvironmentMap, str | None]:
    """An array or a map as a map, and what had to be assumed of its projection."""
    if isinstance(image, EnvironmentMap):
        return image, None
    image, assumption = real_array(image, "the map"), None
    if projection == "auto" and image.ndim > 1:
        projection = _projection_by_shape(image)
        assumption = SQUARE_ASSUMPTION if projection == "angular" else None
    return EnvironmentMap(image, projection, layout=layout, transfer=transfer), assumption


def load_environment(
    path: Path, projection: str = "auto", layout: str | None = None, transfer: Transfer = "auto"
) -> tuple[EnvironmentMap, str | None]:
    """`read_environment`, with what had to be assumed as a second result in place of a warning."""
    files = face_files(path)
    if path.is_dir() and not files:
        raise InputError(
            f"{path} is a folder without one image for each of {', '.join(CUBE_FACES)}: give a file"
        )
    pictures = {face: read_picture(file) for face, file in (files or {"": path}).items()}
    picture = next(iter(pictures.values()))
    transfer = resolve_transfer(transfer, picture.data.dtype, picture.transfer)
    try:
        if files:
            faces = {face: picture.data for face, picture in pictures.items()}
            return EnvironmentMap.from_faces(faces, transfer=transfer).packed(), None
        tags = _tags(path, picture)
        if projection == "auto":
            projection = tags.get("projection", "auto")
        if layout is None and projection == "cube" == tags.get("projection"):
            layout = tags.get("layout")
        env, assumption = environment_of(picture.data, projection, layout, transfer)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    is_openexrs = picture.attributes.get("envmap") == env.projection
    return _from_openexr_grid(env) if is_openexrs else env.packed(), assumption


def read_environment(
    path: str | os.PathLike,
    projection: str = "auto",
    *,
    layout: str | None = None,
    transfer: Transfer = "auto",
) -> EnvironmentMap:
    """Read an environment map as linear radiance.

    Args:
        path: an image file; or six faces, as a folder or a pattern such as ``"sky_{face}.exr"``.
        projection: ``"auto"`` follows the file's metadata, and otherwise its shape. An untagged square image
            is read as an angular map, with a warning.
        layout: of a cube, where the file does not settle it.
        transfer: ``"auto"`` follows the file's tag; untagged 8-bit data is sRGB.

    Example:
        >>> write_environment("sky.exr", EnvironmentMap(np.ones((8, 16)), "equal_area"))
        >>> read_environment("sky.exr").projection
        'equal_area'
    """
    env, assumption = load_environment(Path(path), projection, layout, transfer)
    if assumption:
        warnings.warn(f"{path}: {assumption}", stacklevel=2)
    return env


def _encoded(image: np.ndarray, mask: np.ndarray | None, suffix: str) -> np.ndarray:
    if mask is not None and suffix in _WITH_ALPHA:
        image = np.dstack([image, mask])
    elif mask is not None:
        image = np.where(mask[..., None], np.atleast_3d(image), 0)
    if suffix in DISPLAY_SUFFIXES:  # In bands, because the curve makes several copies.
        bands = np.array_split(image, min(image.size // _VALUES_PER_BAND + 1, len(image)))
        return np.concatenate([from_linear(band.astype(np.float32), "srgb", np.uint8) for band in bands])
    return image


def _write(path: Path, image: np.ndarray, mask: np.ndarray | None, tags: dict[str, str]) -> None:
    suffix = path.suffix.lower()
    write_image(path, _encoded(image, mask, suffix), attributes=tags)
    if tags and suffix in _WITHOUT_METADATA:
        with atomic_path(_sidecar(path)) as temporary:
            temporary.write_text(json.dumps({"format": _SIDECAR_FORMAT, **tags}) + "\n")


def check_map_suffix(path: Path) -> None:
    """Refuse a path that `write_environment` cannot write."""
    if path.suffix.lower() not in FLOAT_SUFFIXES + DISPLAY_SUFFIXES:
        raise InputError(
            f"{path}: end the name of a map in one of {', '.join(FLOAT_SUFFIXES + DISPLAY_SUFFIXES)}"
        )


def write_environment(path: str | os.PathLike, env: EnvironmentMap) -> None:
    """Write a map so that `read_environment` finds its projection again.

    EXR, HDR, PFM and TIFF keep the radiance; PNG and JPEG are 8-bit sRGB, clipped at 1. A mask becomes alpha
    where the format has it, and black elsewhere. A path that contains ``{face}`` gives six files.

    Example:
        >>> write_environment("sky_{face}.hdr", EnvironmentMap(np.ones((8, 16, 3)), "latlong"))
    """
    path = Path(path)
    check_map_suffix(path)
    if not isinstance(env, EnvironmentMap):
        raise InputError(f"env is a {type(env).__name__}: give an EnvironmentMap, or use write_image")
    if FACE_FIELD not in str(path):
        tags = {"projection": env.projection} | ({"layout": env.layout} if env.layout else {})
        _write(path, env.data, env.mask, tags)
        return
    strip = env.to("cube", layout="vertical_strip")
    for face, panel in zip(CUBE_FACES, strip.geometry.panels(), strict=True):
        mask = None if strip.mask is None else strip.mask[panel]
        _write(Path(str(path).replace(FACE_FIELD, face)), strip.data[panel], mask, {})
