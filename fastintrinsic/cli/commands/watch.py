"""``fastintrinsic watch``."""

import signal
import threading
from dataclasses import dataclass
from typing import Annotated

import typer

from fastintrinsic.cli import selection_options as choosing
from fastintrinsic.cli.groups import with_groups
from fastintrinsic.cli.options import OutputFolder, Threads
from fastintrinsic.cli.sequence_options import EstimateOptions


@dataclass(frozen=True)
class _StreamOptions:
    every: Annotated[float, typer.Option(min=0, help="Seconds between refreshes of the outputs.")] = 10
    once: Annotated[bool, typer.Option("--once", help="Take the frames that are there, and stop.")] = False
    memory: Annotated[str, typer.Option(help="Room for the frames that are kept; 200 are plenty.")] = "1GiB"
    align: Annotated[bool, typer.Option("--align", help="Remove camera shake.")] = False
    threads: Threads = None
    crop: choosing.Crop = None
    dates: choosing.Dates = None
    hours: choosing.Hours = None
    name_format: choosing.NameFormat = None


def _stop_on_signal() -> threading.Event:
    """The first Ctrl-C or SIGTERM ends the run between two frames, with a checkpoint; a second, at once."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.default_int_handler)
        # From another thread, because the interrupted one may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


@with_groups
def command(
    source: Annotated[
        str,
        typer.Argument(
            envvar="FASTINTRINSIC_SOURCE", help="A folder, or an address such as rtsp://camera/live."
        ),
    ],
    output: OutputFolder,
    estimate: EstimateOptions,
    options: _StreamOptions,
) -> None:
    """Follow a growing folder or a live stream, and keep its reflectance up to date."""
    from fastintrinsic.runtime.threads import thread_count
    from fastintrinsic.sequence.accumulator import Accumulator
    from fastintrinsic.workflows.watcher import Watcher, open_feed

    selection = choosing.parse_selection(
        None, 1, options.crop, options.dates, options.hours, options.name_format
    )
    threads = thread_count(options.threads)
    accumulator = Accumulator(
        options.memory, crop=selection.crop, align=options.align, threads=threads, **estimate.keywords()
    )
    watcher = Watcher(open_feed(source, output, selection, threads, estimate.mask), accumulator, output)
    for line in watcher.run(_stop_on_signal(), every=options.every, once=options.once):
        print(typer.format_filename(line), flush=True)
