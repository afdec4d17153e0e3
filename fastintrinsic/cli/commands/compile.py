"""``fastintrinsic compile``."""

import enum
from typing import Annotated

import typer

Part = enum.StrEnum("Part", ["sequences", "arrays", "spheres"])
Dtype = enum.StrEnum("Dtype", ["uint8", "uint16", "float16", "float32", "float64"])


def command(
    parts: Annotated[list[Part] | None, typer.Argument(metavar="[PART]...", show_default="all")] = None,
    dtype: Annotated[
        list[Dtype] | None, typer.Option(help="An input type; repeat it for several.", show_default="all")
    ] = None,
) -> None:
    """Compile kernels ahead of time, as for a container image."""
    from fastintrinsic.runtime.cache import writable_folder
    from fastintrinsic.runtime.errors import InputError
    from fastintrinsic.workflows.precompile import precompile

    if not (folder := writable_folder()):
        raise InputError("there is nowhere to keep kernels: set FASTINTRINSIC_CACHE to a writable folder")
    for part in parts or Part:
        for each in dtype or Dtype:
            precompile(part, each)
            print(f"{part}: {each} is ready", flush=True)
    print(f"the kernels are in {folder}")
