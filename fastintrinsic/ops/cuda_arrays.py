"""Arrays and streams on the GPU: CuPy's, or NumPy's when Numba simulates one (``NUMBA_ENABLE_CUDASIM=1``)."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numba import config, cuda

from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.devices import on_gpu
from fastintrinsic.runtime.errors import InputError

_LEAST_BLOCKS = 128  # Numba warns of fewer, and spare ones run on processors that would be idle.
_SIMULATED = bool(config.ENABLE_CUDASIM)
xp: Any = importlib.import_module("numpy" if _SIMULATED else "cupy")
if not cuda.is_available():
    raise ImportError("no CUDA GPU was found")


def scipy_fft() -> Any:
    """``scipy.fft`` for these arrays."""
    return importlib.import_module("scipy.fft" if _SIMULATED else "cupyx.scipy.fft")


def upload(array: np.ndarray) -> Any:
    """A host array on the GPU. It goes through pinned memory, so that the copy runs beside other work."""
    dtype = array.dtype.newbyteorder("=")
    if _SIMULATED:
        return array.astype(dtype)
    import cupyx

    pinned, target = cupyx.empty_pinned(array.shape, dtype), xp.empty(array.shape, dtype)
    pinned[...] = array
    target.set(pinned)
    xp.cuda.get_current_stream().synchronize()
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
            stack.enter_context(xp.cuda.Device(value.__dlpack_device__()[1] if on_gpu(value) else None))
            if own_stream:
                stack.enter_context(xp.cuda.Stream.ptds)
        yield


def launch(kernel: Any, blocks: int, block: tuple[int, ...], *arguments: Any) -> None:
    """Queue a Numba kernel on CuPy's current stream, which orders it without making the host wait.

    It may be given more than ``blocks`` blocks.
    """
    if _SIMULATED:  # It takes only contiguous arrays, which outputs are.
        kernel[blocks, block](
            *(np.require(each, None, ("C", "W")) if np.ndim(each) else each for each in arguments)
        )
        return
    stream = cuda.external_stream(xp.cuda.get_current_stream().ptr)
    shared = (cuda.as_cuda_array(each, sync=False) if on_gpu(each) else each for each in arguments)
    kernel[max(blocks, _LEAST_BLOCKS), block, stream](*shared)
