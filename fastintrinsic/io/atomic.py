"""Files that appear whole or not at all."""

import contextlib
import functools
import os
import platform
import zlib
from collections.abc import Iterator
from pathlib import Path

from fastintrinsic.runtime.errors import InputError

# A process id means something only on its own machine, and folders may be shared.
_PREFIX = f".partial-{zlib.crc32(platform.node().encode()):08x}"
_RUN = os.urandom(4).hex()  # In a container, a restarted process has the id of the one that was killed.


@functools.lru_cache(maxsize=64)
def _remove_abandoned(folder: Path) -> None:
    """Delete what killed processes left in ``folder``. It lists the folder, so it runs once for each."""
    for leftover in folder.glob(f"{_PREFIX}-*-*-*"):
        import psutil

        writer, run = leftover.name.split("-")[2:4]
        is_predecessor = writer == str(os.getpid()) and run != _RUN
        if is_predecessor or (writer.isdigit() and not psutil.pid_exists(int(writer))):
            with contextlib.suppress(OSError):  # Another user's, or another process was quicker.
                leftover.unlink()


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path beside ``path``, with its suffix, and rename it to ``path`` if all goes well.

    Missing folders are made. With ``durable`` the data reaches the disk first, to outlast a power cut.
    """
    path = Path(path)
    if path.exists() and not path.is_file():
        raise InputError(f"{path} exists and is not a file: choose another name")
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned(path.parent)
    temporary = path.with_name(f"{_PREFIX}-{os.getpid()}-{_RUN}-{os.urandom(6).hex()}{path.suffix}")
    try:
        yield temporary
        if durable:
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        if error.errno and str(error.filename or temporary) == str(temporary):
            raise OSError(error.errno, error.strerror, str(path)) from error  # The name that the user knows.
        raise
    finally:
        temporary.unlink(missing_ok=True)
