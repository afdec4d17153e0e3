"""Which files a folder or a glob stands for, and their order."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from fastintrinsic.io.images import IMAGE_SUFFIXES, image_format
from fastintrinsic.runtime.errors import InputError

VIDEO_SUFFIXES = frozenset((
    ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv",
    ".flv", ".3gp", ".ogv", ".mxf", ".nut", ".y4m", ".mjpg", ".mjpeg", ".h264", ".264", ".h265", ".hevc",
))  # fmt: skip
_NUMBER = re.compile(r"([0-9]+)")


def suffix_of(path: str) -> str:
    """The suffix in lower case. Paths stay strings here: a folder may hold a million."""
    return os.path.splitext(path)[1].lower()  # noqa: PTH122


def natural_key(path: str) -> tuple[list, str]:
    """A sort key that puts ``img2`` before ``IMG10``."""
    pieces: list = _NUMBER.split(path.casefold())
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, path


def visible_files(folder: str | Path) -> list[str]:
    """The paths of a folder's own files, without hidden ones such as macOS's ``._x.jpg``."""
    with os.scandir(str(folder)) as entries:
        return [entry.path for entry in entries if not entry.name.startswith(".") and entry.is_file()]


def _frame_files(files: list[str]) -> list[str]:
    """The stills; failing those the videos and arrays; failing those the images with other suffixes."""
    chosen = (
        [file for file in files if suffix_of(file) in IMAGE_SUFFIXES]
        or [file for file in files if suffix_of(file) in VIDEO_SUFFIXES or suffix_of(file) == ".npy"]
        or [file for file in files if os.access(file, os.R_OK) and image_format(Path(file))]
    )
    return sorted(chosen, key=natural_key)


def _matches(pattern: Path) -> list[Path]:
    """The part of the pattern that exists is taken literally, brackets and all."""
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path())
    rest = str(pattern.relative_to(root))
    # Unlike Path.glob, this leaves out hidden files.
    return [root / match for match in glob.glob(rest, root_dir=root, recursive=True)]  # noqa: PTH207


def _without(files: list[str], excluded: Iterable[Path], searched: Path) -> list[str]:
    """Drop the excluded files, and those in an excluded folder unless the whole search lies in it."""
    roots = {path.resolve() for path in excluded} - {searched.resolve(), *searched.resolve().parents}
    if not roots:
        return files
    names = {root.name for root in roots}
    folders = {folder: Path(folder).resolve() for folder, _ in map(os.path.split, files)}
    kept = {folder for folder, real in folders.items() if roots.isdisjoint([real, *real.parents])}
    return [
        file
        for file, (folder, name) in zip(files, map(os.path.split, files), strict=True)
        if folder in kept and not (name in names and folders[folder] / name in roots)
    ]


def expand(text: str, excluded: Collection[Path]) -> list[str]:
    """The files that a path or a glob stands for. A path that exists is never read as a glob."""
    path = Path(text)
    if "://" in text and not path.exists():
        raise InputError(
            "the source is a URL: download it, or follow a live stream with `fastintrinsic watch`"
        )
    if text and path.is_dir():
        if files := _frame_files(_without(visible_files(text), excluded, path)):
            return files
        raise InputError(f"{text} holds no images or videos: for those in its subfolders, give '{path}/**/*'")
    if path.is_file():
        return [text]
    matches = _matches(path) if glob.escape(text) != text else []
    files = _frame_files(_without([str(match) for match in matches if match.is_file()], excluded, path))
    if not files:
        inside = [file for match in matches if match.is_dir() for file in visible_files(match)]
        files = _frame_files(_without(inside, excluded, path))
    if not files:
        raise InputError(f"{text!r} is not a file or a folder, and as a glob it matches no images or videos")
    return files
