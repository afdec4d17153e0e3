"""The scratch file that holds decoded frames which do not fit in memory."""

import errno
import os
import shutil
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from fastintrinsic.runtime.errors import InputError

_IN_MEMORY = ("tmpfs", "ramfs")
_MOST_RESERVED = 2**30
_PAGE = 4096
_SLOW_BYTES_PER_SECOND = 300e6
_SLOW_SECONDS = 0.25  # How far the disk may fall behind that rate before it counts as slow.


class ScratchFull(InputError):
    """The scratch disk took only ``capacity`` bytes."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.capacity = capacity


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
    try:
        Path(scratch).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=scratch).close()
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
    """Bytes that start on a page, as `ScratchFile.write_block` needs them."""
    raw = np.empty(size + _PAGE, np.uint8)
    return raw[-raw.ctypes.data % _PAGE :][:size]


class ScratchFile:
    """Blocks in a file that has no name, so that the system frees it however the process ends.

    Blocks go straight to the disk, past the system's cache. Filling that cache costs as much CPU as decoding, and
    several times that in a virtual machine. A disk that proves slow, or cannot do so, gets the cache after all.
    """

    def __init__(self, folder: Path) -> None:
        self.capacity = usable_space(folder)
        self._folder, self._size = folder, 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._lag = 0.0
        self._lock = threading.Lock()
        if hasattr(os, "posix_fadvise"):  # `prefetch` knows better what is read next.
            os.posix_fadvise(self._file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        self._is_direct = hasattr(os, "O_DIRECT")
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

    def write(self, offset: int, array: np.ndarray) -> None:
        """Write a contiguous array."""
        rest = array.reshape(-1).view(np.uint8).data
        try:
            with self._lock:
                self._file.seek(offset)
                while rest:
                    rest = rest[self._file.write(rest) :]
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise ScratchFull(offset) from error
            raise

    def write_block(self, offset: int, block: np.ndarray) -> None:
        """Write a whole `new_block`. Nothing else may use the file meanwhile."""
        if self._is_direct:
            import fcntl

            flags, started = fcntl.fcntl(self._file, fcntl.F_GETFL), time.perf_counter()
            try:
                fcntl.fcntl(self._file, fcntl.F_SETFL, flags | os.O_DIRECT)
                self.write(offset, block)
                self._lag += time.perf_counter() - started - block.nbytes / _SLOW_BYTES_PER_SECOND
                self._is_direct = self._lag < _SLOW_SECONDS
                return
            except OSError:
                self._is_direct = False
            finally:
                fcntl.fcntl(self._file, fcntl.F_SETFL, flags)
        self.write(offset, block)

    def read(self, offset: int, out: np.ndarray) -> None:
        """Fill a contiguous array."""
        rest = out.reshape(-1).view(np.uint8).data
        with self._lock:
            self._file.seek(offset)
            while rest:
                if not (count := self._file.readinto(rest)):
                    raise OSError(
                        f"the scratch file in {self._folder} is shorter than what was written to it"
                    )
                rest = rest[count:]

    def prefetch(self, offset: int, size: int) -> None:
        """Have the system read a range in the background. Its cache is not this process's memory."""
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(self._file.fileno(), offset, size, os.POSIX_FADV_WILLNEED)

    def evict(self, offset: int, size: int) -> None:
        """Drop a range that has been read from the system's cache, so that the next one gets the same pages."""
        if self._is_direct:
            os.posix_fadvise(self._file.fileno(), offset, size, os.POSIX_FADV_DONTNEED)

    def close(self) -> None:
        """Free the disk space."""
        self._file.close()
