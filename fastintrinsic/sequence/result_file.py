"""The file of a saved result: a NumPy ``.npz`` archive of plain arrays, and a JSON header among them."""

import json
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.ops.transfer import resolve_transfer
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.settings import Settings

FORMAT = "fastintrinsic result"
VERSION = 1


def write(path: str | os.PathLike, members: dict[str, Any]) -> None:
    """Store the members of a `Decomposition`."""
    report, settings = members["report"], members["settings"]
    header = {
        "format": FORMAT,
        "format_version": VERSION,
        "transfer": members["transfer"],
        "floor": members["floor"],
        "dtype": members["dtype"].name,
        "settings": settings.to_json(),
        "names": report.names,
        "reasons": report.reasons,
        "moves": report.moves,
        "frames_seen": report.frames_seen,
        "previews": list(report.previews),
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "reflectance": members["reflectance"],
        "confidence": members["confidence"],
        "mask": settings.mask,
        "indices": report.indices,
        "brightness": report.brightness,
        "shifts": report.shifts,
    } | {f"preview_{position}": small for position, small in report.previews.items()}
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})


def _members(archive: Any, path: str | os.PathLike) -> dict[str, Any]:
    header = json.loads(archive["header"].tobytes())
    if header["format"] != FORMAT:
        raise ValueError(f"it is a {header['format']}")
    if header["format_version"] != VERSION:
        raise InputError(
            f"{path} has format version {header['format_version']}, and this release reads {VERSION}: upgrade fastintrinsic"
        )
    reflectance, confidence, dtype = archive["reflectance"], archive["confidence"], np.dtype(header["dtype"])
    if (
        reflectance.dtype.kind != "f"
        or reflectance.ndim not in (2, 3)
        or confidence.shape != reflectance.shape[:2]
    ):
        raise ValueError("its arrays do not belong together")
    report = Report(
        header["names"],
        archive["indices"],
        header["reasons"],
        archive["brightness"],
        archive.get("shifts"),
        [(index, name) for index, name in header["moves"]],
        {position: archive[f"preview_{position}"] for position in header["previews"]},
        header["frames_seen"],
    )
    return {
        "reflectance": reflectance,
        "confidence": confidence,
        "transfer": resolve_transfer(header["transfer"], dtype),
        "floor": header["floor"],
        "dtype": dtype,
        "settings": Settings.from_json(header["settings"], archive.get("mask")),
        "report": report,
    }


def read(path: str | os.PathLike) -> dict[str, Any]:
    """The members of a stored `Decomposition`."""
    try:
        with np.lib.npyio.NpzFile(os.fspath(path), allow_pickle=False) as archive:
            return _members(archive, path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is damaged or not a saved result ({error}): give a file that result.save wrote"
        ) from error
