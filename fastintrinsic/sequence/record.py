"""What happened to each frame of a sequence."""

from dataclasses import dataclass, field

import numpy as np

PREVIEWS = 24
PREVIEW_SIDE = 240
"""A report keeps at most this many previews, at most this wide and high."""


def preview_step(shape: tuple[int, ...], side: int = PREVIEW_SIDE) -> int:
    """How many pixels of an image, along each axis, make one of a preview that is at most ``side`` long."""
    return -(-max(shape[:2]) // side)


def thinned(image: np.ndarray, side: int = PREVIEW_SIDE) -> np.ndarray:
    """A view of the pixels that such a preview keeps."""
    step = preview_step(image.shape, side)
    return image[::step, ::step]


@dataclass(frozen=True, eq=False)
class Report:
    """What happened to each frame. The arrays have one entry for each frame that the source gave, in order."""

    names: list[str] = field(repr=False)
    indices: np.ndarray = field(repr=False)
    """Each frame's index in the source."""
    reasons: list[str] = field(repr=False)
    """Why each frame was left out; empty for one that was used."""
    brightness: np.ndarray = field(repr=False)
    """The linear level of each frame; NaN for an unreadable one."""
    shifts: np.ndarray | None = field(default=None, repr=False)
    """With ``align``, each frame's ``(dy, dx)`` in pixels; NaN for one that was not aligned."""
    moves: list[tuple[int, str]] = field(default_factory=list)
    """The index and name of the first frame after each lasting move of the camera."""
    previews: dict[int, np.ndarray] = field(default_factory=dict, repr=False)
    """A few small ``(h, w, C)`` frames as stored, by their position in the arrays, evenly spread in time."""
    frames_seen: int | None = None
    """For an `Accumulator`, whose arrays cover only the frames that it holds: how many it has been given."""

    @property
    def used(self) -> np.ndarray:
        """Whether each frame was used."""
        return np.array([not reason for reason in self.reasons], bool)

    @property
    def frames_used(self) -> int:
        """How many frames the reflectance was estimated from."""
        return self.reasons.count("")

    @property
    def skipped(self) -> list[tuple[str, str]]:
        """The name and the reason of each frame that was left out."""
        return [(name, reason) for name, reason in zip(self.names, self.reasons, strict=True) if reason]

    def __repr__(self) -> str:
        return f"Report(frames_used={self.frames_used}, skipped={len(self.skipped)}, moves={self.moves})"
