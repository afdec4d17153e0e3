"""Integration of gradients: the direct solve, multigrid, and banks of filters."""

import numpy as np
import pyamg
from scipy import fft, sparse
from scipy.sparse.linalg import LinearOperator, cg

import fastintrinsic as fi
from bench.table import Peer, Race, within, workload
from fastintrinsic.ops.derivatives import filter_bank
from fastintrinsic.ops.filter_bank import integrate_responses
from tests.reference import poisson as reference

HD = 1080, 1920


def _field(shape, dtype):
    """The differences of a smooth image, with noise that no image explains."""
    rng = np.random.default_rng(2)
    image = reference.smooth_noise(shape, 4)
    return [
        (each + 0.05 * rng.standard_normal(each.shape)).astype(dtype)
        for each in (np.diff(image, axis=1), np.diff(image, axis=0))
    ]


@workload(
    tiny=[{"shape": (32, 32)}],
    usual=[
        {"shape": HD},
        {"shape": HD, "threads": 2},
        {"shape": HD, "dtype": np.float64},
        {"shape": (*HD, 3)},
        {"shape": (1081, 1931)},
    ],
    large=[{"shape": (3456, 6144)}, {"shape": (3456, 6144), "threads": 2}],
)
def poisson_rectangle(shape, dtype=np.float32, threads=1):
    dx, dy = _field(shape, dtype)
    eigenvalues = np.add.outer(*(4 * np.sin(np.pi / 2 * np.arange(size) / size) ** 2 for size in shape[:2]))
    eigenvalues[0, 0] = np.inf
    gains = (1 / eigenvalues).astype(dtype).reshape(shape[:2] + (1,) * (len(shape) - 2))
    options = {"axes": (0, 1), "workers": threads}

    def divergence():
        load = np.zeros(shape, dtype)
        load[:, 1:] = dx
        load[:, :-1] -= dx
        load[1:] += dy
        load[:-1] -= dy
        return load

    def whole_solve():
        spectrum = fft.dctn(divergence(), overwrite_x=True, **options)
        spectrum *= gains
        return fft.idctn(spectrum, overwrite_x=True, **options)

    load, peers = divergence(), [Peer("SciPy DCT solve", whole_solve)]
    if shape[0] > 100:
        pair = Peer(
            "dctn pair alone",
            lambda: fft.idctn(fft.dctn(load, **options), overwrite_x=True, **options),
            1.7,
            3,
            compare=False,
        )
        peers.append(pair)
    return Race(lambda: fi.integrate_gradients(dx, dy, threads=threads), peers, within(1e-4))


@workload(
    tiny=[{"kind": "ring", "shape": (32, 32)}],
    usual=[{"kind": kind, "shape": HD} for kind in ("ring", "blobs", "smooth")],
    large=[{"kind": kind, "shape": HD} for kind in ("uniform", "speckle", "snake")]
    + [{"kind": "ring", "shape": HD, "threads": 2}],
)
def poisson_weighted(kind, shape, threads=1):
    """PyAMG gets the matrix ready made, without the pixels outside the mask, and each part pinned."""
    dx, dy = _field(shape, np.float32)
    pixels = reference.pixel_weights(kind, shape)
    option = {"mask": pixels} if pixels.dtype == bool else {"weights": pixels.astype(np.float32)}
    full, load = reference.normal_equations(dx, dy, *reference.link_weights(pixels))
    free = np.flatnonzero(full.diagonal())
    matrix, load = full[free][:, free], load[free]
    pins = np.zeros(len(free))
    pins[np.unique(sparse.csgraph.connected_components(matrix)[1], return_index=True)[1]] = 1
    pinned = sparse.csr_matrix(matrix + sparse.diags_array(pins))
    pinned.indices, pinned.indptr = pinned.indices.astype(np.int32), pinned.indptr.astype(np.int32)

    def agree(ours, theirs):
        ours = ours.ravel()[free].astype(float)
        within(1e-3)(ours, reference.centred(theirs, matrix))
        rounding = np.linalg.norm(matrix.diagonal() * ours) * 2.0**-24  # Of a float32 result.
        within(1e-6 + rounding / np.linalg.norm(load))(matrix @ ours, load)

    def classical():
        # The second pass of the splitting costs time on a plain mask, and saves most iterations elsewhere.
        splitting = "RS", {"second_pass": kind != "ring"}
        return pyamg.ruge_stuben_solver(pinned, CF=splitting).solve(load, tol=1e-6, accel="cg")

    targets = (10, 30) if shape == HD else (1, 10)
    ours = lambda: fi.integrate_gradients(dx, dy, threads=threads, **option)  # noqa: E731
    return Race(ours, [Peer("PyAMG, classical with CG", classical, *targets)], agree)


@workload(tiny=[{"shape": (32, 32)}], usual=[{"shape": (240, 320)}])
def poisson_filter_bank(shape):
    """The peer is the same preconditioned iteration, on SciPy's sparse matrices built beforehand."""
    bank, rng = filter_bank(["forward", "sobel"]), np.random.default_rng(0)
    sides = [
        [
            sparse.diags_array(list(side), offsets=range(len(side)), shape=(size - len(side) + 1, size))
            for side, size in zip(taps, shape, strict=True)
        ]
        for taps in bank
    ]
    responses = [rng.standard_normal((y.shape[0], x.shape[0], 1)).astype(np.float32) for y, x in sides]
    matrix = sparse.vstack([sparse.kron(y, x) for y, x in sides]).tocsr()
    eigenvalues = np.add.outer(*(4 * np.sin(np.pi / 2 * np.arange(size) / size) ** 2 for size in shape))
    eigenvalues[0, 0] = np.inf

    def with_scipy():
        normal = matrix.T @ matrix
        inverse = LinearOperator(
            normal.shape, lambda r: fft.idctn(fft.dctn(r.reshape(shape)) / eigenvalues).ravel()
        )
        load = matrix.T @ np.concatenate([each.ravel() for each in responses])
        return cg(normal, load, rtol=1e-6, M=inverse)[0].reshape(*shape, 1)

    return Race(
        lambda: integrate_responses(responses, bank, threads=1),
        [Peer("SciPy CG", with_scipy)],
        within(1e-4),
    )
