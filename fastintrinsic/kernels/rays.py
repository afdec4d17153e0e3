"""Ray casting for rendered scenes.

Every solid is the unit cube or the unit ball under an affine map, so a ray is moved into the solid's own frame
and tested there. The rays are the inner loop and have no branches, so they fill the vector lanes.
"""

import numpy as np

from fastintrinsic.runtime.jit import inline, kernel

_BLOCK = 1024  # Rays that stay in the first-level cache while every solid is tried.
_MISS = np.float32(np.inf)
_ONE = np.float32(1)


@inline
def _turn(frame: tuple, x: float, y: float, z: float) -> tuple:
    first, second, third = frame
    return (
        first[0] * x + first[1] * y + first[2] * z,
        second[0] * x + second[1] * y + second[2] * z,
        third[0] * x + third[1] * y + third[2] * z,
    )


@inline
def _slab(start: float, step: float) -> tuple:
    slowness = _ONE / step  # Infinite for a ray along the slab, which is then inside always or never.
    one, other = (-_ONE - start) * slowness, (_ONE - start) * slowness
    return min(one, other), max(one, other)


@inline
def _enter_cube(start: tuple, step: tuple) -> np.float32:
    x, y, z = _slab(start[0], step[0]), _slab(start[1], step[1]), _slab(start[2], step[2])
    enter = max(x[0], y[0], z[0])
    return enter if enter < min(x[1], y[1], z[1]) else _MISS


@inline
def _enter_ball(start: tuple, step: tuple) -> float:
    speed = step[0] * step[0] + step[1] * step[1] + step[2] * step[2]
    approach = start[0] * step[0] + start[1] * step[1] + start[2] * step[2]
    outside = start[0] * start[0] + start[1] * start[1] + start[2] * start[2] - _ONE
    return (-approach - np.sqrt(approach * approach - speed * outside)) / speed  # NaN on a miss.


@kernel
def cast_rays(origins: np.ndarray, steps: np.ndarray, solids: np.ndarray, hits: np.ndarray) -> None:
    """Lower ``hits[0]`` to each ray's distance to a nearer solid, and put that solid's number in ``hits[1]``.

    ``origins`` and ``steps`` are (3, rays). A solid is (4, 4): three rows of the map into its own frame, the
    centre in the last column, and 1 in the last corner for a ball.
    """
    for first in range(0, hits.shape[1], _BLOCK):
        for number in range(len(solids)):
            solid = solids[number]
            frame = (
                (solid[0, 0], solid[0, 1], solid[0, 2]),
                (solid[1, 0], solid[1, 1], solid[1, 2]),
                (solid[2, 0], solid[2, 1], solid[2, 2]),
            )
            x, y, z, is_ball = solid[0, 3], solid[1, 3], solid[2, 3], solid[3, 3] > 0
            for ray in range(np.uint64(first), np.uint64(min(first + _BLOCK, hits.shape[1]))):
                start = _turn(frame, origins[0, ray] - x, origins[1, ray] - y, origins[2, ray] - z)
                step = _turn(frame, steps[0, ray], steps[1, ray], steps[2, ray])
                distance = _enter_ball(start, step) if is_ball else _enter_cube(start, step)
                if (distance > 0) & (distance < hits[0, ray]):
                    hits[0, ray], hits[1, ray] = distance, number
