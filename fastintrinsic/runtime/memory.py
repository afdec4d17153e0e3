"""Sizes in bytes, and how much memory a job may take."""

import ctypes
import functools
import numbers
import re
import sys
import time
from pathlib import Path

from fastintrinsic.runtime.errors import InputError

MIB = 2**20
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?(b?)\s*", re.IGNORECASE)
# The limit's file under each version of Linux's control groups, and where that version is mounted.
_CGROUP_LIMITS = {
    "": ("sys/fs/cgroup", "memory.max"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}


def parse_size(size: float | str, name: str = "memory") -> int:
    """Bytes from a number or a text. ``"2GB"`` is decimal; ``"2GiB"`` and ``"2G"`` are binary.

    >>> parse_size("1.5 KiB"), parse_size("2MB"), parse_size(4096)
    (1536, 2000000, 4096)
    """
    amount = 0.0
    if isinstance(size, str) and (match := _SIZE.fullmatch(size)):
        number, prefix, binary, suffix = match.groups()
        base = 1000 if suffix and not binary else 1024
        amount = float(number) * base ** " kmgt".index((prefix or " ").lower())
    elif isinstance(size, numbers.Real):
        amount = float(size)
    if not 1 <= amount < 2**63:
        raise InputError(f'{name}={size!r}: give a positive number of bytes, or a size such as "512MiB"')
    return int(amount)


def format_size(size: int) -> str:
    """A size that `parse_size` reads, rounded up so that it is enough when given back.

    >>> format_size(3 * 2**20 + 1), format_size(50 * 2**30)
    ('4MiB', '50GiB')
    """
    for power, unit in ((4, "TiB"), (3, "GiB")):
        if size >= 10 * 1024**power:
            return f"{-(-size // 1024**power)}{unit}"
    return f"{-(-size // MIB)}MiB" if size >= MIB else f"{-(-size // 1024)}KiB"


@functools.cache
def container_limit(root: Path = Path("/")) -> int | None:
    """The tightest memory limit of this process's control group and those above it, if there is one."""
    membership, limits = root / "proc/self/cgroup", []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller in _CGROUP_LIMITS:
            mount, name = _CGROUP_LIMITS[controller]
            relative = Path(group.lstrip("/"))
            files = [root / mount / folder / name for folder in (relative, *relative.parents)]
            texts = [file.read_text().strip() for file in files if file.exists()]
            limits += [int(text) for text in texts if text.isdigit()]
    return min(limits, default=None)


def available_memory() -> int:
    """What this process could still take, within the machine, its container and ``ulimit -v``."""
    return _measure_available(int(10 * time.monotonic()))


@functools.lru_cache(maxsize=1)
def _measure_available(moment: int) -> int:
    """Once for each ``moment``, since it takes as long as a tiny job."""
    import psutil

    room = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        if limit := container_limit():
            room.append(limit - used.rss)
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            room.append(limit - used.vms)
    return max(min(room), 0)


def memory_budget(memory: float | str | None) -> int:
    """Validate a ``memory`` option. ``None`` means half of what is available."""
    return available_memory() // 2 if memory is None else parse_size(memory)


def release_freed_memory() -> None:
    """Make glibc hand freed blocks back, which it would otherwise keep resident for each thread's reuse."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class Trimmer:
    """Keeps a fragmented heap from growing: a video decoder's aligned blocks can leave it many times what is in use."""

    def __init__(self, slack: int) -> None:
        import psutil

        self._process, self._slack = psutil.Process(), slack
        self._resident = self._process.memory_info().rss

    def __call__(self) -> None:
        """Release freed memory if the process has grown by more than the slack since the last time."""
        if self._process.memory_info().rss > self._resident + self._slack:
            release_freed_memory()
            self._resident = self._process.memory_info().rss
