import functools
import itertools

import numpy as np
import pytest

import fastintrinsic as fi
from fastintrinsic.sequence.scene import Scene
from tests.sequences import Counted, assert_same, least_memory, shadowed, shrink_disk


@pytest.mark.parametrize("kind", [np.array, Counted])
@pytest.mark.parametrize(
    ("size", "step", "spans"),
    [
        (5, None, [(0, 5), (5, 10), (10, 12)]),
        (6, 3, [(0, 6), (3, 9), (6, 12)]),
        (2, 5, [(0, 2), (5, 7), (10, 12)]),
        (3, 7, [(0, 3), (7, 10)]),
        (50, 1, [(0, 12)]),
    ],
)
def test_each_window_is_the_decomposition_of_its_frames(kind, size, step, spans):
    frames = shadowed(12)
    frames[4] = 0
    source = kind(frames)
    for result, (start, stop) in zip(fi.decompose_windows(source, size=size, step=step), spans, strict=True):
        assert result.report.indices.tolist() == list(range(start, stop))
        assert_same(result, fi.decompose(frames[start:stop]))
    assert getattr(source, "reads", 12) == 12
    assert [each.index for each in result.illuminations()] == list(range(*spans[-1]))


def test_an_endless_stream_reuses_its_scratch_space(monkeypatch):
    frames = shadowed(150, (70, 130, 3))
    memory = least_memory(lambda memory: next(fi.decompose_windows(list(frames), size=100, memory=memory)))
    shrink_disk(monkeypatch, frames.nbytes * 2)
    windows = functools.partial(fi.decompose_windows, size=100, step=75, memory=memory)
    for result in itertools.islice(windows(itertools.cycle(frames)), 8):
        assert_same(result, fi.decompose(frames[result.report.indices % 150]))


def test_overlapping_windows_keep_the_first_frames_coordinates():
    scene = Scene((96, 128), 12, shake=1.5)
    *_, last = fi.decompose_windows(scene, size=8, step=4, align=True, screen=False)
    np.testing.assert_allclose(last.report.shifts, scene.shifts[4:] - scene.shifts[0], atol=0.4)


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": 2.5}, {"size": 3, "step": -1}, {"size": 3, "floor": -1}]
)
def test_bad_options_are_refused_before_iterating(options):
    with pytest.raises(fi.InputError):
        fi.decompose_windows(shadowed(4), **options)
