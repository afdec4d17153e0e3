"""Vector primitives for interleaved colour."""

from typing import Any

from numba import types

from fastintrinsic.kernels.vectors import Vector, primitive


@primitive
def rgb_pair(vector: Any) -> Any:
    """Lanes 0 to 3 and lanes 3 to 6 of eight: two adjacent RGB pixels, each with a spare lane."""
    return types.UniTuple(Vector(vector.dtype, 4), 2), lambda e: e.pack(
        [e.shuffle(e.values[0], e.values[0], range(start, start + 4)) for start in (0, 3)]
    )
