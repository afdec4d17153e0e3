"""The folder of files that stands for a decomposition."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

import fastintrinsic
from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.io.images import write_image
from fastintrinsic.report.sequence_page import sequence_page
from fastintrinsic.sequence.result import Decomposition
from fastintrinsic.sequence.tone import scene_tone

FORMAT = "fastintrinsic report"
VERSION = 1
FILES = ("reflectance.png", "reflectance.exr", "result.npz", "report.html", "report.json")


def describe(result: Decomposition) -> dict[str, Any]:
    """The contents of ``report.json``."""
    report = result.report
    facts = {
        "format": FORMAT,
        "format_version": VERSION,
        "fastintrinsic": fastintrinsic.__version__,
        "shape": result.reflectance.shape,
        "dtype": result.dtype.name,
        "transfer": result.transfer,
        "floor": result.floor,
        "frames_seen": report.frames_seen or len(report.names),
        "frames_used": report.frames_used,
        "first_index": int(report.indices[0]),
        "last_index": int(report.indices[-1]),
        "skipped": [{"name": name, "reason": reason} for name, reason in report.skipped],
        "camera_moves": [{"index": index, "name": name} for index, name in report.moves],
        "settings": result.settings.to_json(),
    }
    if report.shifts is not None:
        facts["shifts"] = [None if np.isnan(shift[0]) else shift.round(3).tolist() for shift in report.shifts]
    return facts


def holds_outputs(folder: Path) -> bool:
    """Whether a folder has a ``report.json`` of ours, so that the files beside it are earlier outputs."""
    try:
        return json.loads((folder / "report.json").read_bytes())["format"] == FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _picture(result: Decomposition) -> np.ndarray:
    tone, linear = scene_tone(result), result.reflectance
    return result.encode(tone.shown(linear)) if result.dtype in (np.uint8, np.uint16) else tone.codes(linear)


def write_outputs(result: Decomposition, folder: str | os.PathLike) -> None:
    """Write `FILES`. None of them replaces an earlier one until all are complete, and ``report.json`` comes last."""
    with contextlib.ExitStack() as renames:
        path = {name: renames.enter_context(atomic_path(Path(folder, name))) for name in reversed(FILES)}
        write_image(path["reflectance.png"], _picture(result))
        write_image(path["reflectance.exr"], result.reflectance.astype(np.float32, copy=False))
        result.save(path["result.npz"])
        path["report.json"].write_text(json.dumps(describe(result), indent=1) + "\n")
        path["report.html"].write_text(sequence_page(result), encoding="utf-8")


def summary(result: Decomposition) -> str:
    """A few lines on what was done, for a terminal."""
    report, (height, width) = result.report, result.reflectance.shape[:2]
    lines = [
        f"used {report.frames_used} of {report.frames_seen or len(report.names)} frames of {width}×{height} "
        f"({result.dtype}, transfer {result.transfer}, method {result.settings.method})"
    ]
    names: dict[str, list[str]] = {}
    for name, reason in report.skipped:
        names.setdefault(reason, []).append(name)
    for reason, each in list(names.items())[:10]:
        lines.append(f"skipped {each[0]}{f' and {len(each) - 1} more' if each[1:] else ''}: {reason}")
    if len(names) > 10:
        lines.append("report.json names the other skipped frames")
    if report.shifts is not None and (failed := int(np.isnan(report.shifts[report.used, 0]).sum())):
        lines.append(f"{failed} frames could not be aligned, and were used as they are")
    lines += [
        f"the camera moved before frame {index} ({name}): split there with --frames :{index} and --frames {index}:"
        for index, name in report.moves
    ]
    return "\n".join(lines).encode(errors="backslashreplace").decode()
