"""One thread pool for the whole library, safe under nesting, concurrent callers and forks."""

import collections
import functools
import numbers
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from fastintrinsic.runtime.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_THREADS = 1024
_PIECES_PER_THREAD = 4  # Enough that a thread which starts late or runs slowly holds nobody up.


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # The pool starts a thread only when none is idle, so its limit costs nothing.
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="fastintrinsic")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(threads: int | None) -> int:
    """Validate a ``threads`` option. ``None`` means every CPU that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not isinstance(threads, int | numbers.Integral) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads={threads!r}: give a whole number from 1 to {MAX_THREADS}, or None for all")
    return int(threads)


def _abandon(futures: Iterable[Future]) -> None:
    """Drop the work that has not started, and wait for the rest: it writes into the caller's buffers."""
    wait([future for future in futures if not future.cancel()])


def parallel_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None
) -> list[Outcome]:
    """``[function(item) for item in items]`` on several threads, the calling one among them."""
    pending = collections.deque(enumerate(items))
    workers = min(thread_count(threads), len(pending))
    if workers <= 1:
        return [function(item) for _, item in pending]
    outcomes: list = [None] * len(pending)

    def drain() -> None:
        try:
            while True:
                try:
                    index, item = pending.popleft()
                except IndexError:
                    return
                outcomes[index] = function(item)
        finally:
            pending.clear()  # After an error or Ctrl-C, the other threads stop too.

    futures = [_pool().submit(drain) for _ in range(workers - 1)]
    try:
        drain()
    finally:
        _abandon(futures)
    for future in futures:
        if not future.cancelled():
            future.result()
    return outcomes


def spread(
    function: Callable[[int, int], Outcome], count: int, threads: int | None, *, grain: int = 1
) -> list[Outcome]:
    """Call ``function(start, stop)`` on pieces of ``range(count)``, and return the outcomes in order.

    Pieces start at multiples of ``grain``, which should be enough work to pay for waking a thread (about
    0.1 ms). The pieces depend on the thread count, so floating-point sums over them do too; for sums, give
    `parallel_map` pieces of a fixed size.
    """
    if count <= grain and threads is None:
        return [function(0, count)]
    workers, grains = thread_count(threads), count // grain
    if workers == 1 or grains < 2:
        return [function(0, count)]
    pieces = min(grains, workers * _PIECES_PER_THREAD)
    edges = [grains * piece // pieces * grain for piece in range(pieces)] + [count]
    return parallel_map(lambda piece: function(edges[piece], edges[piece + 1]), range(pieces), workers)


def spread_slices(
    function: Callable[[slice], None], count: int, threads: int | None, *, length: int, grain: int
) -> None:
    """`spread`, with each piece cut into slices of a ``length`` that fits the cache and divides ``grain``."""

    def in_slices(start: int, stop: int) -> None:
        for first in range(start, stop, length):
            function(slice(first, first + length))

    spread(in_slices, count, threads, grain=grain)


def stream_map(
    function: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None, *, ahead: int = 1
) -> Iterator[Outcome]:
    """A lazy, ordered ``map`` that runs at most ``threads`` calls at once, with up to ``ahead`` more items waiting."""
    workers = thread_count(threads)
    if workers == 1:
        yield from map(function, items)
        return
    running: collections.deque[Future[Outcome]] = collections.deque()
    turns = threading.Semaphore(workers)

    def in_turn(item: Item) -> Outcome:
        with turns:
            return function(item)

    try:
        for item in items:
            running.append(_pool().submit(in_turn, item))
            if len(running) >= workers + ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        _abandon(running)
