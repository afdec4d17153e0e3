"""Independent jobs, run in this process or on a Dask cluster."""

import contextlib
import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import available_memory
from fastintrinsic.runtime.threads import stream_map

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_JOBS_PER_THREAD = 4  # Enough in flight that one slow job does not idle the cluster.


def _connect(scheduler: Any) -> contextlib.AbstractContextManager:
    if not isinstance(scheduler, str):
        return contextlib.nullcontext(scheduler)
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('a scheduler needs the extra "dask": pip install ".[dask]" in a checkout') from error
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {scheduler!r}: {error}; give the address of `dask scheduler`") from error


def current_client() -> Any:
    """The Dask client that the user has started, or None. Dask is not imported just to ask."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    try:
        return Client.current()
    except ValueError:
        return None


def worker_share() -> dict[str, Any]:
    """In a job on a cluster, the ``threads`` and ``memory`` options that leave room for the worker's other jobs."""
    from distributed import get_worker

    worker = get_worker()
    memory = worker.memory_manager.memory_limit or available_memory()
    return {"threads": 1, "memory": memory // (2 * worker.state.nthreads)}


def _remote_results(
    function: Callable, items: Iterable[Item], scheduler: Any
) -> Iterator[tuple[Item, Callable]]:
    with _connect(scheduler) as client:
        submitted = ((item, client.submit(function, item, pure=False).result) for item in items)
        running: deque[tuple[Item, Callable]] = deque()
        while True:
            room = _JOBS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(running)
            running.extend(itertools.islice(submitted, max(room, 0)))
            if not running:
                return
            yield running.popleft()


def map_jobs(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    *,
    scheduler: Any = None,
    threads: int | None = None,
    on_error: Callable[[Item, Exception], Outcome] | None = None,
) -> Iterator[Outcome]:
    """A lazy, ordered ``map`` on ``threads`` local threads, or on the workers of a Dask ``scheduler``.

    ``scheduler`` is an address or a ``distributed.Client``. Workers have their own working folders, so give
    them absolute paths. Dask runs a job again when its worker dies, and fails one that keeps killing workers.
    An exception ends the map, unless ``on_error`` is there to make an outcome of it.
    """

    def attempt(call: tuple[Item, Callable[[], Outcome]]) -> Outcome:
        item, result = call
        try:
            return result()
        except Exception as error:
            if on_error is None:
                raise
            return on_error(item, error)

    if scheduler is not None:
        return map(attempt, _remote_results(function, items, scheduler))
    return stream_map(attempt, ((item, functools.partial(function, item)) for item in items), threads)
