"""Vectors of complex numbers.

A complex vector is an ordinary vector two registers long: every real part, then every imaginary part. So
``+``, ``-`` and multiplying by a real scalar work as they are, and multiplying by ``i`` costs nothing: it
only renames registers and turns the next addition into a subtraction.
"""

from typing import Any

import numpy as np
from numba import types

from fastintrinsic.kernels.vectors import VECTOR_BYTES, Emitter, Vector, load_lanes, primitive
from fastintrinsic.runtime.jit import inline


def _halves(e: Emitter) -> list[Any]:
    count = e.types[0].lanes // 2
    return [e.shuffle(e.values[0], e.values[0], range(start, start + count)) for start in (0, count)]


@primitive
def as_complex(real: Any, imaginary: Any) -> Any:
    """The complex vector with these parts."""
    return Vector(real.dtype, 2 * real.lanes), lambda e: e.shuffle(*e.values, range(2 * real.lanes))


@primitive
def parts(value: Any) -> Any:
    """The real and the imaginary part."""
    return types.UniTuple(Vector(value.dtype, value.lanes // 2), 2), lambda e: e.pack(_halves(e))


@primitive
def times_i(value: Any) -> Any:
    """``1j * value``."""

    def emit(e: Emitter) -> Any:
        real, imaginary = _halves(e)
        return e.shuffle(e.builder.fneg(imaginary, flags=("contract",)), real, range(value.lanes))

    return value, emit


@inline
def load_complex(array: np.ndarray, index: Any) -> Any:
    """The complex vector stored from ``array[index]`` on; `store` writes one."""
    return load_lanes(array, index, complex_lanes(array))


@primitive
def complex_lanes(array: Any) -> Any:
    """How many items of ``array`` one complex vector takes; a constant."""
    count = 2 * VECTOR_BYTES * 8 // array.dtype.bitwidth
    return types.literal(count), lambda e: e.context.get_constant(types.intp, count)


@inline
def conjugate(value: Any) -> Any:
    """The complex conjugate."""
    real, imaginary = parts(value)
    return as_complex(real, -imaginary)


@inline
def times(value: Any, factor: complex) -> Any:
    """Every lane multiplied by one complex scalar."""
    return value * factor.real + times_i(value) * factor.imag
