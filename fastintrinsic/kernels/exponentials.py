"""The exponential of float64 vectors, and the logarithm of float32 ones too, to a few roundings."""

import math
from typing import Any

import numpy as np

from fastintrinsic.kernels.vectors import bit_width, convert, floor, maximum, minimum, reinterpret, splat
from fastintrinsic.runtime.jit import inline

_LN2 = math.log(2)
_LN2_HIGH = float(np.float32(_LN2))  # Its multiples are exact.
_LN2_LOW = -1.904654299957768e-09  # ln 2 less the above.
_MANTISSA_BITS, _BIAS = 52, 1023
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, 0, -1))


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
def log_like(x: Any, unsigned: Any) -> Any:
    """`log` for floats as wide as the items of ``unsigned``: the exponent, and the series of 2 atanh for the rest."""
    fraction_bits, terms = (23, 4) if bit_width(x) == 32 else (_MANTISSA_BITS, 11)
    raw = reinterpret(x, unsigned)
    # Counting from the bits of √½ centres the mantissa on 1. The bias keeps the count positive.
    bias = reinterpret(splat(1, x), unsigned)
    exponent = (raw - reinterpret(splat(0.5**0.5, x), unsigned) + bias) >> fraction_bits
    mantissa = reinterpret(raw - (exponent << fraction_bits) + bias, x)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    series = splat(2 / (2 * terms - 1), x)
    for term in range(terms - 2, -1, -1):
        series = series * square + 2 / (2 * term + 1)
    return convert(convert(exponent - (bias >> fraction_bits), np.int32), x) * _LN2 + ratio * series


@inline
def log(x: Any) -> Any:
    """The logarithm of positive, normal numbers."""
    return log_like(x, np.uint64)


@inline
def log1p(x: Any) -> Any:
    """``log(1 + x)``, accurate near zero: the second term restores what the sum rounded away."""
    rounded = x + 1
    return log(rounded) + (x - (rounded - 1)) / rounded
