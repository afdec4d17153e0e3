"""The scratch file that holds decoded frames which do not fit in memory."""

import errno
import os
import shutil
import tempfile
import threading
from pathlib import Path

import numpy as np

from fastintrinsic.runtime.errors import InputError

_IN_MEMORY = ("tmpfs", "ramfs")
_MOST_RESERVED = 2**30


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


class ScratchFile:
    """Blocks in a file that has no name, so that the system frees it however the process ends."""

    def __init__(self, folder: Path) -> None:
        self.capacity = usable_space(folder)
        self._folder, self._size = folder, 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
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

    def close(self) -> None:
        """Free the disk space."""
        self._file.close()
