"""The options that write an image for each frame."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from fastintrinsic.sequence.exports import ExportPlan


def _option(name: str, text: str, **settings: Any) -> Any:
    return typer.Option(name, help=text, rich_help_panel="An image for each frame", **settings)


Format = Annotated[
    Literal["png", "jpg", "exr", "mp4", "mov", "mkv", "webm"],
    _option("--format", "A folder of images (exr holds linear values), or a video."),
]
Fps = Annotated[float, _option("--fps", "Frames a second of a video.", min=0.01, max=1000)]


@dataclass(frozen=True)
class ExportOptions:
    """The sequences to write beside a reflectance."""

    illumination: Annotated[bool, _option("--illumination", "Write each frame's illumination.")] = False
    shadow_free: Annotated[
        bool, _option("--shadow-free", "Write the scene in each frame's light, unshadowed.")
    ] = False
    deflicker: Annotated[bool, _option("--deflicker", "Write the frames without flicker, and gains.csv.")] = (
        False
    )
    format: Format = "png"
    fps: Fps = 30

    def plan(self) -> "ExportPlan":
        """What the options ask for."""
        from fastintrinsic.sequence.exports import ExportPlan

        flags = {
            "illumination": self.illumination,
            "shadow_free": self.shadow_free,
            "deflickered": self.deflicker,
        }
        return ExportPlan(tuple(layer for layer, wanted in flags.items() if wanted), self.format, self.fps)
