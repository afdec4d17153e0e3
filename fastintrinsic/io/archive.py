"""Saved objects: a NumPy ``.npz`` archive of plain arrays, with a versioned JSON header among them."""

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastintrinsic.io.atomic import atomic_path
from fastintrinsic.runtime.errors import InputError

_DAMAGE = (ValueError, LookupError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)


class Archive(np.lib.npyio.NpzFile):
    """An open archive. Indexing it by name reads an array, and never unpickles."""

    header: dict[str, Any]

    def rows(self, name: str) -> Iterator[np.ndarray]:
        """An array's entries along its first axis, without holding them all."""
        assert self.zip is not None
        with self.zip.open(f"{name}.npy") as file:
            np.lib.format.read_magic(file)
            (count, *shape), _, dtype = np.lib.format.read_array_header_1_0(file)
            for _ in range(count):
                yield np.frombuffer(file.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape)


def write_archive(
    path: str | os.PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Write atomically, and to the disk itself. Arrays that are ``None`` are left out."""
    text = json.dumps({"format": kind, "format_version": version, **header})
    members = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with atomic_path(path, durable=True) as temporary, temporary.open("wb") as file:
        np.savez(file, **{name: array for name, array in members.items() if array is not None})


@contextlib.contextmanager
def read_archive(path: str | os.PathLike, kind: str, version: int) -> Iterator[Archive]:
    """Open an archive of this kind and version. Errors in the block are put down to a damaged file."""
    try:
        with Path(path).open("rb") as file, Archive(file, allow_pickle=False) as archive:
            archive.header = json.loads(archive["header"].tobytes())
            if archive.header["format"] != kind:
                raise ValueError(f"it is a {archive.header['format']}")
            if (found := archive.header["format_version"]) != version:
                raise InputError(f"{path} has format version {found}, not {version}: upgrade fastintrinsic")
            yield archive
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged or not a {kind} ({error}): give a file that save wrote"
        ) from error
