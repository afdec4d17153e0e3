"""The options of a decomposition: those that decide its result, and those that only decide its cost."""

import math
import numbers
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fastintrinsic.io.images import read_image
from fastintrinsic.io.selection import Selection
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.derivatives import Filter, filter_bank
from fastintrinsic.ops.domain import MODELS
from fastintrinsic.ops.transfer import Transfer, full_scale, resolve_transfer
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.memory import memory_budget
from fastintrinsic.runtime.threads import thread_count
from fastintrinsic.sequence.estimators import METHODS
from fastintrinsic.sequence.frame_format import FrameFormat


def _mask_from_file(path: str | os.PathLike) -> np.ndarray:
    """White and opaque pixels count. The threshold is half the brightest value, so 0/1 and JPEG masks work."""
    image = np.atleast_3d(read_image(path))
    colours = 1 if image.shape[2] < 3 else 3
    if image.shape[2] > colours and not (opaque := image[..., colours] > full_scale(image.dtype) / 2).all():
        return opaque
    brightness = image[..., :colours].max(axis=2)
    return brightness > brightness.max() / 2


def _checked_mask(mask: Any, selection: Selection | None) -> np.ndarray:
    array = _mask_from_file(mask) if isinstance(mask, str | os.PathLike) else real_array(mask, "mask") > 0
    if array.ndim not in (2, 3):
        raise InputError(f"mask has shape {array.shape}: give (H, W), with True where pixels count")
    if selection and selection.crop and array.shape[:2] != selection.crop[2:]:
        array = array[selection.window(*array.shape[:2])]
    if not array.any():
        raise InputError("mask is False everywhere: make it True (white) where pixels count")
    return np.ascontiguousarray(array.any(axis=2) if array.ndim == 3 else array)


@dataclass(frozen=True, eq=False)
class Settings:
    """The options that decide the result, validated. `fastintrinsic.decompose` describes them.

    Once made, ``mask`` is a boolean ``(H, W)`` array or None, and ``filters`` is a bank or None.
    """

    method: str = "median"
    model: str = "multiplicative"
    transfer: Transfer = "auto"
    floor: float | None = None
    mask: Any = None
    filters: Any = None
    selection: Selection | None = None
    screen: bool = True
    align: bool = False
    strict: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("method", tuple(METHODS)), ("model", MODELS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name}={getattr(self, name)!r}: choose from {', '.join(choices)}")
        checked: dict[str, Any] = {name: bool(getattr(self, name)) for name in ("screen", "align", "strict")}
        if self.transfer != "auto":
            checked["transfer"] = resolve_transfer(self.transfer, np.dtype(float))
        if self.floor is not None:
            if not isinstance(self.floor, numbers.Real) or not 0 < float(self.floor) < math.inf:
                raise InputError(f"floor={self.floor!r}: give a positive number in linear units, or None")
            checked["floor"] = float(self.floor)
        if not isinstance(self.selection, Selection | None):
            raise InputError(f"selection={self.selection!r}: give a fastintrinsic.Selection")
        if self.mask is not None:
            checked["mask"] = _checked_mask(self.mask, self.selection)
        if self.filters is not None:
            bank: tuple[Filter, ...] = filter_bank(self.filters)
            checked["filters"] = None if bank == filter_bank("forward") else bank
        self.__dict__.update(checked)
        if self.model == "additive" and not METHODS[self.method].additive:
            raise InputError(
                f'method={self.method!r} needs the multiplicative model: for layers that add, use "median"'
            )
        if self.filters is not None and self.method != "median":
            raise InputError(f'method={self.method!r} takes no filters: use them with method="median"')

    def to_json(self) -> dict[str, Any]:
        """The settings as JSON values, with the mask as whether there is one."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if chosen := self.selection:
            values["selection"] = vars(chosen) | {
                "frames": (chosen.frames.start, chosen.frames.stop, chosen.frames.step),
                "dates": chosen.dates and [moment.isoformat() for moment in chosen.dates],
            }
        return values | {"mask": self.mask is not None}

    @classmethod
    def from_json(cls, values: dict[str, Any], mask: np.ndarray | None) -> "Settings":
        """The inverse of `to_json`, given the mask."""
        chosen = values["selection"] and Selection(
            **values["selection"] | {"frames": slice(*values["selection"]["frames"])}
        )
        options: dict[str, Any] = values | {"mask": mask, "selection": chosen}
        return cls(**options)


@dataclass(frozen=True)
class Resources:
    """What a job may use. The result never depends on it."""

    memory: int
    threads: int
    scratch: str | os.PathLike | None = None
    progress: bool | None = None
    device: str | None = None
    export_bytes: Callable[[FrameFormat], int] | None = None
    """The memory that the caller will need beside the result, so that a budget too small for it is refused early."""

    @classmethod
    def from_options(
        cls, memory: float | str | None = None, threads: int | None = None, **others: Any
    ) -> "Resources":
        """Validate the options, and fill in their defaults from the machine."""
        return cls(memory_budget(memory), thread_count(threads), **others)


def split_options(options: dict[str, Any]) -> tuple[Settings, Resources]:
    """Validate the keyword arguments of `fastintrinsic.decompose`."""
    costs = {field.name: options[field.name] for field in fields(Resources) if field.name in options}
    return Settings(**{name: options[name] for name in options.keys() - costs}), Resources.from_options(
        **costs
    )
