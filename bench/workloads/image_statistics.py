"""The statistics of ordinary images."""

import numpy as np

import fastintrinsic as fi
from bench.table import Peer, Race, within, workload
from tests.reference import planar_statistics as script


@workload(tiny=[{"shape": (32, 32)}], usual=[{"shape": (512, 1024)}], large=[{"shape": (2001, 2999)}])
def image_statistics(shape):
    rng = np.random.default_rng(0)
    logs = (0.1 * rng.laplace(size=shape) * np.exp(np.sin(np.arange(shape[1]) / 40))).astype(np.float32)
    image = np.exp(logs)

    def ours():
        summary = fi.image_statistics(image, threads=1).images[0]
        return [
            summary["derivative_x"]["alpha"],
            *(summary[name]["marginals"][0]["diagonal"]["alpha"] for name in ("haar", "qmf8")),
        ]

    def by_script():
        plane = np.log(image)
        along_x, _ = (script.marginal(np.diff(plane, axis=axis)) for axis in (1, 0))
        wavelets = [script.wavelet_statistics(plane, name, wrap_x=False) for name in ("haar", "qmf8")]
        return [along_x["alpha"], *(each["marginals"][0]["diagonal"]["alpha"] for each in wavelets)]

    targets = {"must": 10, "aim": 25} if shape[0] > 32 else {}
    return Race(ours, [Peer("NumPy, SciPy and PyWavelets", by_script, **targets)], within(0.01))
