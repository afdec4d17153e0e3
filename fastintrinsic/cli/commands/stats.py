"""``fastintrinsic stats``."""

import sys
import warnings
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fastintrinsic.cli.map_options import Projection
from fastintrinsic.cli.options import OutputFolder, Threads

if TYPE_CHECKING:
    from fastintrinsic.sphere.pooled import IlluminationStatistics

_CHECKPOINT = ".stats-checkpoint"


def _figures(summary: dict[str, Any], *names: str) -> str:
    return ", ".join(
        f"{name} {'undefined' if summary[name] is None else format(summary[name], '.4g')}" for name in names
    )


def _print_summary(stats: "IlluminationStatistics") -> None:
    low_range = left_out = 0
    for one in stats.maps:
        summary = one.summary()
        low_range += summary["low_dynamic_range"]
        left_out += sum(count for kind, count in summary["pixels"].items() if kind != "used")
    print(
        f"{len(stats.maps)} maps measured, {len(stats.skipped)} skipped; {low_range} of low dynamic range; "
        f"{left_out:,} pixels left out as zero, negative, not finite or masked"
    )
    print("intensity: ", _figures(stats.intensity.summary(), "std", "skewness", "kurtosis", "entropy_bits"))
    print("derivative:", _figures(stats.derivative.summary(), "std", "kurtosis", "alpha", "scale"))
    print("spectrum:  ", _figures(stats.spectra["log"].summary(), "slope"))


def command(
    maps: Annotated[list[str], typer.Argument(metavar="MAP...", help="Environment maps, folders or globs.")],
    output: OutputFolder,
    projection: Projection = "auto",
    scheduler: Annotated[
        str | None, typer.Option(help="The address of a Dask scheduler whose workers can read the maps.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Measure the statistics of illumination maps. A second run skips the maps that are finished."""
    from fastintrinsic.io.atomic import atomic_path
    from fastintrinsic.report.statistics_page import statistics_page
    from fastintrinsic.sphere.statistics import illumination_statistics

    output.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
        stats = illumination_statistics(
            maps, projection=projection, checkpoint=output / _CHECKPOINT, scheduler=scheduler, threads=threads
        )
    stats.save(output / "stats.json")
    with atomic_path(output / "report.html") as page:
        page.write_text(statistics_page(stats), encoding="utf-8")
    _print_summary(stats)
    print(f"wrote stats.json and report.html in {output}")
