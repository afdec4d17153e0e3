"""The gradient median on a GPU, beside PyTorch and CuPy. The cases exist only where CuPy is installed."""

import importlib.util

import numpy as np

import fastintrinsic as fi
from bench.table import Peer, Race, workload
from bench.workloads.selection import FLOOR, cases, noise, same_gradients
from fastintrinsic.ops.transfer import to_linear

_VGA, _HD = (480, 640), (1080, 1920, 3)


def _middle_of_sorted(ordered):
    count = ordered.shape[-1]
    return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2


def gpu_gradient_median(shape, dtype):
    """Frames and results stay on the GPU. Odd counts, since ``torch.median`` does not average."""
    import cupy
    import torch

    print(f"  {torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}")
    frames = cupy.asarray(noise(shape, dtype))
    tensor = torch.from_dlpack(frames)
    table = cupy.asarray(np.log(np.maximum(to_linear(np.arange(256, dtype=np.uint8), "srgb"), FLOOR)))

    def cupy_logs(pixels):
        return table[pixels] if dtype == np.uint8 else cupy.log(cupy.maximum(pixels, FLOOR))

    def torch_logs(pixels):
        return torch.from_dlpack(table)[pixels.int()] if dtype == np.uint8 else pixels.clamp(FLOOR).log_()

    def torch_median():
        logs = torch_logs(tensor)
        return [logs.diff(dim=axis).median(0).values for axis in (2, 1)]

    def torch_time_last(select):
        logs = torch_logs(tensor.movedim(0, -1).contiguous())
        return [select(logs.diff(dim=axis)) for axis in (1, 0)]

    def cupy_median():
        logs = cupy_logs(frames)
        return [cupy.median(cupy.diff(logs, axis=axis), axis=0) for axis in (2, 1)]

    def finished(run):
        return lambda: (run(), torch.cuda.synchronize())[0]

    def agree(*results):
        same_gradients(*([cupy.from_dlpack(each).get() for each in pair] for pair in results))

    peers = {
        "torch.median": torch_median,
        "torch.median, time last": lambda: torch_time_last(lambda values: values.median(-1).values),
        "torch.sort, time last": lambda: torch_time_last(
            lambda values: _middle_of_sorted(values.sort().values)
        ),
        "cupy.median": cupy_median,
    }
    pinned = tensor.cpu().pin_memory()
    transfer = Peer("transfer from pinned memory", finished(pinned.cuda), None, compare=False)
    return Race(
        finished(lambda: fi.gradient_median(frames, floor=FLOOR)),
        [*(Peer(name, finished(run), 3, 10) for name, run in peers.items()), transfer],
        agree,
    )


def gpu_host_frames(shape, dtype):
    """Frames and results are on the host, so both transfers count."""
    frames = noise(shape, dtype)
    peers = [
        Peer(f"the CPU, threads={threads}", lambda n=threads: fi.gradient_median(frames, threads=n), None)
        for threads in (1, None)
    ]
    return Race(lambda: fi.gradient_median(frames, device="cuda"), peers, same_gradients)


if importlib.util.find_spec("cupy"):
    workload(
        usual=cases(np.uint8, (11, *_HD), (35, *_HD), (255, *_VGA), (1001, *_VGA), (10_001, 128, 128))
        + cases(np.float32, (35, *_HD), (255, *_VGA))
    )(gpu_gradient_median)
    workload(usual=cases(np.uint8, (255, *_HD)))(gpu_host_frames)
