"""``fastintrinsic harmonics``."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fastintrinsic.cli.map_options import Projection
from fastintrinsic.cli.options import Threads

if TYPE_CHECKING:
    from fastintrinsic.sphere.harmonic_summary import HarmonicSummary

_PRINTED_DEGREES = 4  # Coefficients above this degree only go to files.


def _row(label: str, cells: Iterable[object], style: str = ".6g") -> str:
    return f"{label:>8}" + "".join(f"{cell:>15{style}}" for cell in cells)


def _print_summary(summary: "HarmonicSummary") -> None:
    from fastintrinsic.sphere.coefficients import sh_to_real

    lmax = len(summary.power) - 1
    shown = min(lmax, _PRINTED_DEGREES) + 1
    print(f"\nReal coefficients to degree {shown - 1}, {'Y' if summary.y_up else 'Z'} up")
    print(_row("l   m", summary.channels, ""))
    labels = [f"{degree}{order:4}" for degree in range(shown) for order in range(-degree, degree + 1)]
    for label, values in zip(labels, sh_to_real(summary.coefficients[:shown, :shown]), strict=True):
        print(_row(label, values))
    print(f"\nMean power per coefficient\n{_row('l', summary.channels, '')}")
    for degree in range(lmax + 1):
        if degree <= 8 or degree == lmax or degree.bit_count() == 1:
            print(_row(str(degree), summary.power[degree]))
    if summary.slopes:
        print(_row("slope", summary.slopes, ".3f"), "  (degrees {} to {})".format(*summary.slope_degrees))


def command(
    source: Annotated[
        Path, typer.Argument(metavar="MAP", help="An environment map, or a folder of six faces.")
    ],
    lmax: Annotated[int, typer.Option(min=0, help="The highest degree.")] = 2,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="A .npy file for the coefficients, or a .json file for everything."
        ),
    ] = None,
    layout: Annotated[
        str | None,
        typer.Option(help="Of a .npy file: complex, real, healpy or pyshtools.", show_default="complex"),
    ] = None,
    log: Annotated[bool, typer.Option("--log", help="Analyse the logarithm of the luminance.")] = False,
    y_up: Annotated[bool, typer.Option("--y-up", help="Use the Y-up axes of graphics.")] = False,
    projection: Projection = "auto",
    threads: Threads = None,
) -> None:
    """Compute an environment map's spherical harmonics, power spectrum and its slope."""
    from fastintrinsic.runtime.errors import InputError
    from fastintrinsic.sphere.files import load_environment
    from fastintrinsic.sphere.harmonic_summary import HarmonicSummary, check_output

    check_output(output, layout)
    if output and output.exists() and source.exists() and output.samefile(source):
        raise InputError(f"{output} is the input: give another name for the output")
    environment, assumption = load_environment(source, projection)
    if assumption:
        print(f"{source}: {assumption} (--projection)", file=sys.stderr)
    summary = HarmonicSummary.of(environment, lmax, log=log, y_up=y_up, threads=threads)
    if output:
        summary.save(output, layout)
    print(f"{source} ({environment.geometry}) to degree {lmax}{f' -> {output}' if output else ''}")
    if summary.broken:
        print(f"NaN or infinite pixels left out: {summary.broken:,}")
    if summary.coverage < 1:
        print(
            f"No data for {100 * (1 - summary.coverage):.3g}% of the sphere: it counts as 0 in the coefficients, "
            "and the power is taken through a smooth window"
        )
    _print_summary(summary)
