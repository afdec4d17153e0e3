"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

OutputFolder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")]
Threads = Annotated[int | None, typer.Option(help="Threads to use.", show_default="all CPUs")]
