"""``fastintrinsic demo``."""

from pathlib import Path

import typer

from fastintrinsic.cli.options import OutputFolder, Threads


def command(output: OutputFolder = Path("fastintrinsic-demo"), threads: Threads = None) -> None:
    """Render a webcam scene whose reflectance is known, decompose it, print the error and write pictures."""
    from fastintrinsic.workflows.demo import run_demo

    print(f"{run_demo(output, threads)}\nwrote {typer.format_filename(output)}: start with overview.png")
