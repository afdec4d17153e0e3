"""The ``fastintrinsic`` program: it collects the commands, and turns their errors into one line."""

import gc
import importlib
import pkgutil
import signal
import sys

import typer

import fastintrinsic
from fastintrinsic.cli import commands
from fastintrinsic.runtime.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _module in pkgutil.iter_modules(commands.__path__):
    app.command(_module.name)(importlib.import_module(f"{commands.__name__}.{_module.name}").command)


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Print the version and stop.")) -> None:
    """Intrinsic images from a fixed camera's frames, and the statistics of HDR illumination maps."""
    if version:
        print(fastintrinsic.__version__)
        raise typer.Exit


def main() -> None:
    """Run the command line."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Clean up as after Ctrl-C.
    gc.set_threshold(200_000)  # Imports make few cycles, and looking for them is a tenth of a small job.
    try:
        app(prog_name="fastintrinsic")
    except (InputError, OSError, MemoryError) as error:
        sys.exit(f"error: {str(error) or 'out of memory'}")
