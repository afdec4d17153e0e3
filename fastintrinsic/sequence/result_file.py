"""The file of a saved result."""

import os
from typing import Any

import numpy as np

from fastintrinsic.io.archive import read_archive, write_archive
from fastintrinsic.ops.transfer import resolve_transfer
from fastintrinsic.sequence.record import Report
from fastintrinsic.sequence.settings import Settings

FORMAT = "fastintrinsic result"
VERSION = 1


def write(path: str | os.PathLike, members: dict[str, Any]) -> None:
    """Store the members of a `Decomposition`."""
    report, settings = members["report"], members["settings"]
    header = {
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
        "reflectance": members["reflectance"],
        "confidence": members["confidence"],
        "mask": settings.mask,
        "indices": report.indices,
        "brightness": report.brightness,
        "shifts": report.shifts,
    } | {f"preview_{position}": small for position, small in report.previews.items()}
    write_archive(path, FORMAT, VERSION, header, arrays)


def read(path: str | os.PathLike) -> dict[str, Any]:
    """The members of a stored `Decomposition`."""
    with read_archive(path, FORMAT, VERSION) as archive:
        header, reflectance, confidence = archive.header, archive["reflectance"], archive["confidence"]
        if reflectance.dtype.kind != "f" or reflectance.ndim > 3 or confidence.shape != reflectance.shape[:2]:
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
        dtype = np.dtype(header["dtype"])
        return {
            "reflectance": reflectance,
            "confidence": confidence,
            "transfer": resolve_transfer(header["transfer"], dtype),
            "floor": header["floor"],
            "dtype": dtype,
            "settings": Settings.from_json(header["settings"], archive.get("mask")),
            "report": report,
        }
