"""The disk cache of compiled kernels.

Numba's own cache does not notice when a helper in another file changes, shares one index file between
processes that compile at once, and cannot be read from a folder that is not writable. Here each compiled
signature is one file, named by a digest of everything that it depends on, so there is no index to race on.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parents[1]
_PACKAGE_IMPORT = re.compile(rb"^from fastintrinsic\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def _cache_folders() -> list[Path]:
    if chosen := os.environ.get("FASTINTRINSIC_CACHE"):
        return [Path(chosen)]
    return [_PACKAGE / "kernels" / "__pycache__", platformdirs.user_cache_path("fastintrinsic")]


def writable_folder() -> Path | None:
    """Where new kernels go: the first of the folders that are searched which can be written."""
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return None


@functools.cache
def source_digest(path: Path) -> str:
    """A digest of a source file and of every module of this package that it imports, however indirectly."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, names in _PACKAGE_IMPORT.findall(source):
        stem = _PACKAGE.joinpath(*module.decode().split("."))
        for imported in (stem, *(stem / name for name in re.findall(r"\w+", names.decode()))):
            if imported.with_suffix(".py").is_file():
                digest.update(source_digest(imported.with_suffix(".py")).encode())
    return digest.hexdigest()


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("fastintrinsic").warning("fastintrinsic: compiling kernels for this machine (once)")


class KernelCache(NullCache):
    """The compiled signatures of one kernel, in the interface that a Numba dispatcher expects."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source = Path(function.__code__.co_filename)
        self._name = f"{self._source.stem}.{function.__name__}"

    def _file_name(self, signature: Any, context: Any) -> str:
        toolchain = (sys.implementation.cache_tag, numba.__version__, numba.config.BOUNDSCHECK)
        key = (str(signature), source_digest(self._source), context.codegen().magic_tuple(), toolchain)
        return f"{self._name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.kernel"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Unlike Numba, this does not load the whole compiler first: finished kernels need none of it.
        name = self._file_name(signature, context)
        for folder in _cache_folders():
            # A missing or cut-off file only means compiling again.
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads((folder / name).read_bytes()))
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # With dynamic globals, its code holds addresses of this process.
        if compiled.library.has_dynamic_globals or not (folder := writable_folder()):
            return
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            with contextlib.suppress(OSError):  # A full disk only means compiling again.
                partial.write_bytes(dumps(compiled._reduce()))
                partial.replace(folder / self._file_name(signature, compiled.target_context))
        finally:
            partial.unlink(missing_ok=True)
