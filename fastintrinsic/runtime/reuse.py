"""Keeping plans and scratch memory from one call to the next, within a bound in bytes.

Neither class takes a lock, so both are safe across threads and forks. A race only forgets something.
"""

import collections
import itertools
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Kept = TypeVar("Kept")

_MOST_ENTRIES = 256


class BoundedCache(Generic[Kept]):
    """The newest results of ``make`` whose ``nbytes`` fit in ``limit`` together."""

    def __init__(self, make: Callable[..., Kept], limit: int) -> None:
        self.make, self.limit = make, limit
        self.entries: dict[tuple, Any] = {}

    def get(self, *key: Any) -> Kept:
        """``make(*key)``, made now or earlier."""
        found = self.entries.get(key)
        if found is None:
            found = self.make(*key)
            kept, room = {}, self.limit
            for name, entry in itertools.islice({key: found, **self.entries}.items(), _MOST_ENTRIES):
                if entry.nbytes <= room:
                    kept[name], room = entry, room - entry.nbytes
            self.entries = kept
        return found


class BufferPool:
    """Up to ``count`` idle buffers of up to ``limit`` bytes each.

    The allocator hands large blocks back to the system, and faulting them in again can double a call's time.
    """

    def __init__(self, allocate: Callable[[int], Any], count: int, limit: int) -> None:
        self.allocate, self.limit = allocate, limit
        self.idle: collections.deque = collections.deque(maxlen=count)

    def take(self, size: int) -> Any:
        """A buffer of at least ``size`` bytes that nobody else holds."""
        try:
            buffer = self.idle.pop()
        except IndexError:
            return self.allocate(size)
        return buffer if len(buffer) >= size else self.allocate(size)

    def give_back(self, buffer: Any) -> None:
        """Offer a buffer that is no longer in use to later calls."""
        if len(buffer) <= self.limit:
            self.idle.append(buffer)
