"""The decorators that compile kernels.

Kernels are serial and release the GIL; `fastintrinsic.runtime.threads` spreads them. They run without
Numba's runtime, so they cannot allocate and pay for no reference counts. Floating-point arithmetic is IEEE
as written: NaN and infinity keep their meaning, and nothing is reordered or fused.
"""

from collections.abc import Callable
from typing import Any

import numba

from fastintrinsic.runtime.cache import KernelCache

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a module-level function that Python calls, on first use, and cache it on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def subkernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call. It is cached as a part of its callers."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `subkernel` that is always inlined, so that vectors stay in registers and constants fold."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
