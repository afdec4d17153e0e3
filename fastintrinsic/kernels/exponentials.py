"""The exponential and the logarithm of float64 vectors, to a few roundings."""

import math
from typing import Any

import numpy as np

from fastintrinsic.kernels.vectors import convert, floor, maximum, minimum, reinterpret, splat
from fastintrinsic.runtime.jit import inline

_LN2 = math.log(2)
_LN2_HIGH = float(np.float32(_LN2))  # Its multiples are exact.
_LN2_LOW = -1.904654299957768e-09  # ln 2 less the above.
_MANTISSA_BITS, _BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))


@inline
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    value = splat(coefficients[0], x)
    for power in range(1, len(coefficients)):
        value = value * x + coefficients[power]
    return value


@inline
def _split_exp(x: Any) -> Any:
    """``(2ⁿ, m)`` such that ``exp(x) = 2ⁿ · (1 + m)``, with ``x`` clipped to ±700."""
    x = minimum(maximum(x, -700), 700)
    octaves = floor(x * (1 / _LN2) + 0.5)
    rest = x - octaves * _LN2_HIGH - octaves * _LN2_LOW
    power = reinterpret((convert(octaves, np.int64) + _BIAS) << _MANTISSA_BITS, np.float64)
    return power, rest * _polynomial(rest, _EXP_SERIES)


@inline
def exp(x: Any) -> Any:
    """``exp(x)``, with ``x`` clipped to ±700."""
    power, excess = _split_exp(x)
    return power * excess + power


@inline
def expm1(x: Any) -> Any:
    """``exp(x) − 1``, accurate near zero."""
    power, excess = _split_exp(x)
    return power * excess + (power - 1)


@inline
def log(x: Any) -> Any:
    """The logarithm of positive, normal numbers."""
    bits = reinterpret(x, np.int64)
    octaves = (bits - _ROOT_HALF_BITS) >> _MANTISSA_BITS
    near_one = reinterpret(bits - (octaves << _MANTISSA_BITS), np.float64)
    ratio = (near_one - 1) / (near_one + 1)
    return convert(octaves, np.float64) * _LN2 + ratio * _polynomial(ratio * ratio, _ATANH_SERIES)


@inline
def log1p(x: Any) -> Any:
    """``log(1 + x)``, accurate near zero: the second term restores what the sum rounded away."""
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded
