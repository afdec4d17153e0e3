import numpy as np

from fastintrinsic.kernels.exponentials import exp, expm1, log, log1p
from fastintrinsic.kernels.vectors import lanes, load, store
from fastintrinsic.runtime.jit import kernel


@kernel
def evaluate(values, out):
    for start in range(0, len(values), lanes(values)):
        x = load(values, start)
        store(out, (0, start), exp(x))
        store(out, (1, start), expm1(x))
        store(out, (2, start), log(abs(x)))
        store(out, (3, start), log1p(abs(x)))


def test_equal_numpys_to_a_few_roundings():
    sizes = np.r_[np.geomspace(1e-300, 700, 2048), np.linspace(0.01, 3, 2048)]
    x, out = np.r_[sizes, -sizes], np.empty((4, 8192))
    evaluate(x, out)
    np.testing.assert_allclose(out, [np.exp(x), np.expm1(x), np.log(abs(x)), np.log1p(abs(x))], rtol=2e-15)
