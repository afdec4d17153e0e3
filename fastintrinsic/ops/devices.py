"""Where work runs. Nothing about CUDA is imported until a GPU is asked for."""

import importlib
from typing import Any

from fastintrinsic.runtime.errors import InputError

_DLPACK_CUDA = 2, 13  # Device memory, and managed memory.


def on_gpu(value: Any) -> bool:
    """Whether ``value`` is an array in a CUDA GPU's memory."""
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA


def load_cuda() -> Any:
    """The module `fastintrinsic.ops.cuda`, or an `InputError` that says what is missing."""
    try:
        return importlib.import_module("fastintrinsic.ops.cuda")
    except ImportError as error:
        raise InputError(
            f"CUDA cannot be used ({str(error).strip().splitlines()[0]}): it needs an NVIDIA GPU and "
            'the extra "cuda" (pip install ".[cuda]" in a checkout); or use arrays on the host, with device="cpu"'
        ) from error


def resolve_device(device: str | None, *arrays: Any) -> str:
    """Validate a ``device`` option. ``None`` means where the arrays are."""
    if device not in (None, "cpu", "cuda"):
        raise InputError(f'device={device!r}: give "cpu", "cuda", or None for where the data is')
    if any(map(on_gpu, arrays)):
        if device == "cpu":
            raise InputError(
                'device="cpu", but the data is on a GPU: leave device out, or copy it to the host'
            )
        device = "cuda"
    if device == "cuda":
        load_cuda()
    return device or "cpu"
