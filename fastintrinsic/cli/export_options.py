"""The options that write an image for each frame."""

from typing import Annotated, Any, Literal

import typer


def _option(*names: str, text: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel="An image for each frame", **settings)


Illumination = Annotated[bool, _option("--illumination", text="Write each frame's illumination.")]
ShadowFree = Annotated[
    bool, _option("--shadow-free", text="Write the scene under each frame's light, without shadows.")
]
Deflicker = Annotated[bool, _option("--deflicker", text="Write the frames without flicker, and gains.csv.")]
Format = Annotated[
    Literal["png", "jpg", "exr", "mp4", "mov", "mkv", "webm"],
    _option("--format", text="A folder of images (exr holds linear values), or a video."),
]
Fps = Annotated[float, _option(text="Frames a second of a video.", min=0.01, max=1000)]


def chosen_layers(illumination: bool, shadow_free: bool, deflicker: bool) -> list[str]:
    """The layers that the flags ask for, as `fastintrinsic.sequence.exports.write_exports` takes them."""
    flags = {"illumination": illumination, "shadow_free": shadow_free, "deflickered": deflicker}
    return [layer for layer, wanted in flags.items() if wanted]
