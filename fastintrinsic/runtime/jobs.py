"""Independent jobs, run in this process or on a Dask cluster."""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from fastintrinsic.runtime.errors import InputError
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
        raise InputError('a scheduler needs Dask: pip install "fastintrinsic[dask]"') from error
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {scheduler!r}: {error}; give the address of `dask scheduler`") from error


def map_jobs(
    function: Callable[[Item], Outcome],
    items: Iterable[Item],
    *,
    scheduler: Any = None,
    threads: int | None = None,
) -> Iterator[Outcome]:
    """A lazy, ordered ``map`` on ``threads`` local threads, or on the workers of a Dask ``scheduler``.

    ``scheduler`` is an address or a ``distributed.Client``. Workers have their own working folders, so give them
    absolute paths. Dask runs a job again when its worker dies. An exception ends the map.
    """
    if scheduler is None:
        yield from stream_map(function, items, threads)
        return
    with _connect(scheduler) as client:
        submitted = (client.submit(function, item, pure=False) for item in items)
        running: deque[Any] = deque()
        while True:
            room = _JOBS_PER_THREAD * max(1, sum(client.nthreads().values())) - len(running)
            running.extend(itertools.islice(submitted, max(room, 0)))
            if not running:
                return
            yield running.popleft().result()
