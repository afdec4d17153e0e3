"""Progress bars for long work."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_QUIET_SECONDS = 1.0  # Short jobs show nothing, and do not pay for importing rich.


def _start_bar(description: str, total: int | None, done: int) -> Any:
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[rate]}", markup=False),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    )
    bar.add_task(description, total=total, completed=done, rate="")
    bar.start()
    return bar


@contextlib.contextmanager
def progress_bar(
    description: str, total: int | None, unit: str, show: bool | None
) -> Iterator[Callable[[int], None]]:
    """Yield ``advance(amount)``, which any thread may call, and show the rate and time left on stderr.

    ``show`` is the ``progress`` option: ``None`` shows the bar on a terminal once the work has proved long.
    """
    if show is False or (show is None and not (sys.stderr and sys.stderr.isatty())):
        yield lambda amount: None
        return
    lock, started, done = threading.Lock(), time.perf_counter(), 0
    bar = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        with lock:
            done += amount
            elapsed = time.perf_counter() - started
            if bar is None and (show or elapsed > _QUIET_SECONDS):
                bar = _start_bar(description, total, done)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done, rate=f"{done / elapsed:,.1f} {unit}/s")

    try:
        yield advance
    finally:
        if bar is not None:
            bar.stop()
