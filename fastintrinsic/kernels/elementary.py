"""Elementary functions that take NumPy arrays in Python, and float32 vectors or scalars in kernels.

A formula written with these and marked `@formula` is written once and runs in both worlds: exactly, in
float64 and without compiling, and as vector code that is right to about 2e-7.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from fastintrinsic.kernels import vectors

_OPTIONS = {"error_model": "numpy", "_nrt": False, "forceinline": True}
formula = register_jitable(**_OPTIONS)

# Highest power first. The sine's is Taylor's series; the arctangent's is a Chebyshev fit on [0, 1].
_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(6, -1, -1))
_ARCTANGENT = (
    0.00088053538,
    -0.00500741209,
    0.0134128221,
    -0.0237359061,
    0.0337993235,
    -0.045192994,
    0.0636361051,
    -0.106102351,
    0.31830988,
)


def _twins(on_arrays: Callable[..., Any], on_vectors: Any, on_scalars: Any = None) -> Callable[..., Any]:
    def function(*arguments: Any) -> Any:
        return on_arrays(*arguments)

    @overload(function, jit_options=_OPTIONS, strict=False)
    def choose(*types: Any) -> Any:
        return on_vectors if any(isinstance(kind, vectors.Vector) for kind in types) else on_scalars

    return function


sqrt = _twins(np.sqrt, lambda x: vectors.sqrt(x), lambda x: math.sqrt(x))
minimum = _twins(np.minimum, lambda x, y: vectors.minimum(x, y), lambda x, y: min(x, y))
maximum = _twins(np.maximum, lambda x, y: vectors.maximum(x, y), lambda x, y: max(x, y))
where = _twins(np.where, lambda mask, x, y: vectors.select(mask, x, y))


@formula
def _odd_polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    square = x * x
    value = square * coefficients[0] + coefficients[1]
    for power in range(2, len(coefficients)):
        value = value * square + coefficients[power]
    return value * x


def _sin_pi(x: Any) -> Any:
    return _odd_polynomial(maximum(minimum(x, 1.0 - x), -1.0 - x), _SINE)


def _arctan2_pi(y: Any, x: Any) -> Any:
    across, along = abs(y), abs(x)
    angle = _odd_polynomial(minimum(across, along) / maximum(maximum(across, along), 1e-30), _ARCTANGENT)
    angle = where(across > along, 0.5 - angle, angle)
    angle = where(x < 0.0, 1.0 - angle, angle)
    return where(y < 0.0, -angle, angle)


sin_pi = _twins(lambda x: np.sin(np.pi * x), _sin_pi, _sin_pi)
"""``sin(πx)``, for ``|x| ≤ 1.5``."""
arctan2_pi = _twins(lambda y, x: np.arctan2(y, x) / np.pi, _arctan2_pi)
"""``arctan2(y, x) / π``."""


@formula
def cos_pi(x: Any) -> Any:
    """``cos(πx)``, for ``|x| ≤ 2``."""
    return sin_pi(0.5 - abs(x))
