"""Small sequences, and ways to run on them, that several test files use."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.runtime.memory import parse_size


def shadowed(count, shape=(24, 32, 3), seed=0):
    """8-bit frames of one texture, each with a shadow of its own and a little noise."""
    rng = np.random.default_rng(seed)
    frames = rng.integers(120, 220, shape, np.uint8) + rng.integers(0, 8, (count, *shape), np.uint8)
    for frame in frames:
        top, left = (rng.integers(size) for size in shape[:2])
        frame[top : top + shape[0] // 3, left : left + shape[1] // 3] //= 2
    return frames


def write_frames(folder, frames, suffix="png"):
    for index, frame in enumerate(frames):
        fi.write_image(folder / f"img{index}.{suffix}", frame)
    return folder


def least_memory(run):
    """The size that the refusal of a budget of one byte names."""
    with pytest.raises(fi.InputError, match="too small") as refusal:
        run(memory=1)
    return parse_size(re.search(r"at least (\w+)", str(refusal.value))[1])


def shrink_disk(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=free))


class Counted:
    """A repeatable source that counts the frames that it has given out."""

    def __init__(self, frames, *, claimed=None):
        self.frames, self.claimed, self.reads = frames, claimed or len(frames), 0

    def __len__(self):
        return self.claimed

    def __iter__(self):
        for frame in self.frames:
            self.reads += 1
            yield frame


def assert_same(result, expected):
    np.testing.assert_array_equal(result.reflectance, expected.reflectance, strict=True)
    np.testing.assert_array_equal(result.confidence, expected.confidence)
    assert result.report.reasons == expected.report.reasons
