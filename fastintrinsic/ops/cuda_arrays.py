"""Arrays and streams on the GPU: CuPy's, or NumPy's when Numba simulates one (``NUMBA_ENABLE_CUDASIM=1``)."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import config, cuda

from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.devices import on_gpu
from fastintrinsic.runtime.errors import InputError

_SIMULATED = bool(config.ENABLE_CUDASIM)
if _SIMULATED:
    import numpy as xp
    from scipy import fft
else:
    import cupy as xp  # type: ignore[no-redef]
    import cupyx
    from cupyx.scipy import fft  # type: ignore[no-redef]
if not cuda.is_available():
    raise ImportError("no CUDA GPU was found")

__all__ = ["fft", "xp"]


def upload(array: np.ndarray) -> Any:
    """A host array on the GPU. It goes through pinned memory, so that the copy runs beside other work."""
    dtype = array.dtype.newbyteorder("=")
    if _SIMULATED:
        return array.astype(dtype)
    pinned, target = cupyx.empty_pinned(array.shape, dtype), xp.empty(array.shape, dtype)
    pinned[...] = array
    target.set(pinned)  # type: ignore[attr-defined]
    xp.cuda.get_current_stream().synchronize()  # type: ignore[attr-defined]
    return target


def download(array: Any) -> np.ndarray:
    """A GPU array on the host."""
    return array if _SIMULATED else array.get()


def adopt(value: Any, name: str) -> Any:
    """The argument called ``name`` as an array on the GPU. One that is there already is not copied."""
    if not on_gpu(value):
        return upload(real_array(value, name))
    try:
        array = xp.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be shared through DLPack: {error}") from error
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} has dtype {array.dtype}: give an array of integers or IEEE floats")
    return array


def hand_back(result: Any, model: Any) -> Any:
    """``result`` as the kind of array that ``model`` is: on the host, a tensor, or otherwise CuPy's."""
    if not on_gpu(model):
        return download(result)
    torch = sys.modules.get("torch")
    return torch.from_dlpack(result) if torch and isinstance(model, torch.Tensor) else result


@contextlib.contextmanager
def gpu_of(value: Any, *, own_stream: bool = False) -> Iterator[None]:
    """Work on the GPU that holds ``value``, or on the current one. ``own_stream`` is one per thread."""
    with contextlib.ExitStack() as stack:
        if not _SIMULATED:
            runtime = xp.cuda  # type: ignore[attr-defined]
            device = stack.enter_context(
                runtime.Device(value.__dlpack_device__()[1] if on_gpu(value) else None)
            )
            stack.enter_context(cuda.gpus[device.id])
            if own_stream:
                stack.enter_context(runtime.Stream.ptds)
        yield


def current_stream() -> Any:
    """CuPy's current stream, for Numba's kernels to run on."""
    return 0 if _SIMULATED else cuda.external_stream(xp.cuda.get_current_stream().ptr)  # type: ignore[attr-defined]
