import math

import pytest

from fastintrinsic import InputError
from fastintrinsic.ops.convergence import frames_needed, median_confidence


def majority(share, frames):
    return sum(
        math.comb(frames, k) * share**k * (1 - share) ** (frames - k)
        for k in range(frames // 2 + 1, frames + 1)
    )


@pytest.mark.parametrize("share", [0, 0.3, 0.5, 0.85, 1])
def test_confidence_is_the_binomial_tail(share):
    for frames in range(1, 30):
        assert median_confidence(share, frames) == pytest.approx(majority(share, frames))


@pytest.mark.parametrize(
    ("share", "confidence"), [(0.85, 0.93), (0.85, 0.97), (0.6, 0.999), (0.4, 0.3), (1, 1)]
)
def test_frames_needed_is_the_least(share, confidence):
    expected = next(frames for frames in range(1, 500) if majority(share, frames) >= confidence)
    assert frames_needed(share, confidence) == expected


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (median_confidence, (1.2, 3)),
        (median_confidence, (0.8, 0)),
        (median_confidence, (0.8, 2.5)),
        (frames_needed, (0.5, 0.9)),
        (frames_needed, (0.9, 1)),
        (frames_needed, (0.9, 95)),
    ],
)
def test_bad_arguments(function, arguments):
    with pytest.raises(InputError):
        function(*arguments)
