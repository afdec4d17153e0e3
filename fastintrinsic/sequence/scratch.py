"""The scratch file that holds decoded frames which do not fit in memory."""

import errno
import math
import os
import shutil
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import format_size

_IN_MEMORY = ("tmpfs", "ramfs")
_MOST_RESERVED = 2**30
_PAGE = 4096
_SHORTEST_DIRECT_READ = 2**17
_SLOW_BYTES_PER_SECOND = 300e6
_SLOW_SECONDS = 0.25  # How far the disk may fall behind that rate before it counts as slow.


class ScratchFull(InputError):
    """The scratch disk took only ``capacity`` bytes."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.capacity = capacity

    def __str__(self) -> str:
        return f"the scratch disk is full after {format_size(self.capacity)}: name a larger one, or allow more memory"


def _is_on_disk(folder: Path) -> bool:
    import psutil

    mounts = [
        each for each in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(each.mountpoint)
    ]
    return not mounts or max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype not in _IN_MEMORY


def scratch_folder(scratch: str | os.PathLike | None) -> Path:
    """Validate a ``scratch`` option. The default is the temporary folder, unless that is in RAM."""
    if scratch is None:
        import platformdirs

        for folder in (Path(tempfile.gettempdir()), Path("/var/tmp")):
            if os.access(folder, os.W_OK) and _is_on_disk(folder):
                return folder
        scratch = platformdirs.user_cache_dir("fastintrinsic")
    if not isinstance(scratch, str | os.PathLike):
        raise InputError(f"scratch={scratch!r}: give the path of a folder on disk")
    try:
        Path(scratch).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=Path(scratch)).close()
    except OSError as error:
        raise InputError(
            f"scratch={os.fspath(scratch)!r}: {error.strerror}; give a writable folder on disk"
        ) from None
    return Path(scratch)


def usable_space(folder: Path) -> int:
    """The free bytes of a folder's disk, less a reserve for the outputs and for other programs."""
    free = shutil.disk_usage(folder).free
    return free - min(free // 10, _MOST_RESERVED)


def block_size(size: int) -> int:
    """A size rounded up to whole pages."""
    return size + -size % _PAGE


def new_block(size: int) -> np.ndarray:
    """Bytes that start on a page, as a `ScratchFile` needs them."""
    raw = np.empty(size + _PAGE, np.uint8)
    return raw[-raw.ctypes.data % _PAGE :][:size]


def _open_direct(descriptor: int) -> int | None:
    """A second descriptor that bypasses the system's cache, where the system and the file system allow one."""
    try:
        return (
            os.open(f"/proc/self/fd/{descriptor}", os.O_RDWR | os.O_DIRECT)
            if sys.platform == "linux"
            else None
        )
    except OSError:
        return None


class ScratchFile:
    """Blocks in a file that has no name, so that the system frees it however the process ends.

    They go straight to the disk and back. Filling the system's cache would cost a third of the CPU that decoding does,
    and ten times that in a virtual machine. The cache is used after all if the disk proves slow, or if
    the usual read, of ``read_bytes``, is so short that it would be mostly waiting.
    """

    def __init__(self, folder: Path, read_bytes: int) -> None:
        self.capacity = usable_space(folder)
        self._folder, self._size = folder, 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._direct = _open_direct(self._file.fileno()) if read_bytes >= _SHORTEST_DIRECT_READ else None
        self._lag = 0.0
        self._lock = threading.Lock()
        self._released: dict[int, list[int]] = {}

    def allocate(self, size: int) -> int:
        """The offset of a new block. Space is checked again each time, since other jobs may share the disk."""
        if self._released.get(size):
            return self._released[size].pop()
        if self._size + size > self.capacity or size > usable_space(self._folder):
            raise ScratchFull(self._size)
        self._size += size
        return self._size - size

    def release(self, offset: int, size: int) -> None:
        """Let a block be used again."""
        self._released.setdefault(size, []).append(offset)

    def _transfer(self, offset: int, block: np.ndarray, *, write: bool) -> None:
        rest = block.data
        while rest:
            if self._direct is not None and self._lag < _SLOW_SECONDS:
                count = (os.pwritev if write else os.preadv)(self._direct, [rest], offset)
            else:
                with self._lock:
                    self._file.seek(offset)
                    count = self._file.write(rest) if write else self._file.readinto(rest)
            if not count:
                raise OSError(f"the scratch file in {self._folder} is shorter than what was written to it")
            offset, rest = offset + count, rest[count:]

    def write(self, offset: int, block: np.ndarray) -> None:
        """Write a whole `new_block`."""
        started = time.perf_counter()
        try:
            self._transfer(offset, block, write=True)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise ScratchFull(offset) from error
            if error.errno != errno.EINVAL or self._lag == math.inf:
                raise
            self._lag = math.inf  # The file system takes no direct writes after all.
            self.write(offset, block)
        if self._lag < _SLOW_SECONDS:
            self._lag += time.perf_counter() - started - block.nbytes / _SLOW_BYTES_PER_SECOND

    def read(self, offset: int, size: int, block: np.ndarray | None = None) -> np.ndarray:
        """Any range of bytes. The pages that hold it are read into ``block``, or into a new one."""
        skipped = offset % _PAGE
        block = (
            new_block(block_size(skipped + size)) if block is None else block[: block_size(skipped + size)]
        )
        self._transfer(offset - skipped, block, write=False)
        return block[skipped : skipped + size]

    def close(self) -> None:
        """Free the disk space."""
        if self._direct is not None:
            os.close(self._direct)
        self._direct = None
        self._file.close()
