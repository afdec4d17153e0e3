"""The image whose responses to a bank of filters are closest to given ones (Weiss 2001, equations 5 to 7).

The paper's pseudo-inverse is exact on a torus. Here only responses that lie wholly inside the image and the
mask count, so the normal equations are solved by conjugate gradients. On a rectangle the preconditioner is
that pseudo-inverse, with mirrored edges; under a mask it is multigrid for the plain Poisson problem, which a
bank of first derivatives resembles at every frequency.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from fastintrinsic.ops.arrays import working_dtype
from fastintrinsic.ops.derivatives import Filter
from fastintrinsic.ops.filters import separable_filter
from fastintrinsic.ops.multigrid import Grid
from fastintrinsic.ops.poisson_rectangle import cosine_matrix
from fastintrinsic.ops.poisson_weighted import linked_parts
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.runtime.threads import thread_count

_BLIND = 1e-4  # Of the bank's largest power, each relative to that of forward differences.
_FREQUENCIES = 720
_WIDEST_MATRIX = 64  # Up to here, products with cosine matrices are quicker than FFTs, and use one thread.
_MAX_ITERATIONS = 2000
_TOLERANCES = {4: 3e-6, 8: 1e-11}


def _power(bank: Sequence[Filter], along_y: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    """The bank's summed squared gain at each pair of frequencies, in radians per pixel."""
    power = np.zeros((len(along_y), len(along_x)))
    for taps_y, taps_x in bank:
        gains = [
            np.exp(1j * np.outer(angles, range(len(taps)))) @ taps
            for taps, angles in ((taps_y, along_y), (taps_x, along_x))
        ]
        power += np.outer(*(np.abs(gain) ** 2 for gain in gains))
    return power


@functools.lru_cache(maxsize=8)
def check_bank(bank: tuple[Filter, ...]) -> None:
    """Refuse a bank that is blind to some frequency other than the constant, or to ramps."""
    angles = np.linspace(0, np.pi, _FREQUENCIES + 1)
    forward = np.add.outer(*[4 * np.sin(angles / 2) ** 2] * 2)
    forward[0, 0] = 1
    power = _power(bank, angles, angles)
    relative = power / forward
    relative[0, 0] = np.inf
    if relative.min() <= _BLIND * power.max() / 8:
        along_y, along_x = angles[list(np.unravel_index(relative.argmin(), relative.shape))] / (2 * np.pi)
        raise InputError(
            f"filters: the bank is blind to the frequency of {along_y:.2f} cycles per pixel along y and "
            f'{along_x:.2f} along x, so it cannot determine an image: add forward differences ("forward")'
        )


def _centred(taps: Filter) -> tuple[np.ndarray, ...]:
    """Each side with an odd length, so that reversing it gives the adjoint."""
    return tuple(np.array(side + (0.0,) * (1 - len(side) % 2)) for side in taps)


class _Problem:
    """The normal equations of one channel. A response is held at the image's size, with 0 where it does not count."""

    def __init__(
        self, responses: list[np.ndarray], bank: Sequence[Filter], mask: np.ndarray, threads: int
    ) -> None:
        self.filter = functools.partial(separable_filter, boundary="constant", threads=threads)
        self.terms, self.load, self.covered = [], np.zeros(mask.shape), np.zeros(mask.shape, bool)
        outside = None if mask.all() else ~mask
        for response, taps in zip(responses, bank, strict=True):
            (rows, columns), (along_y, along_x) = response.shape, _centred(taps)
            top, left = len(along_y) // 2, len(along_x) // 2
            placed = np.full(mask.shape, np.nan)
            placed[top : top + rows, left : left + columns] = response
            support = _centred(Filter(*((1.0,) * len(side) for side in taps)))
            counts = np.isfinite(placed)
            if outside is not None:
                counts &= self.filter(outside, *support) == 0
            self.terms.append((along_y, along_x, counts))
            self.load += self.filter(np.where(counts, placed, 0), along_y[::-1], along_x[::-1])
            self.covered |= self.filter(counts, support[0][::-1], support[1][::-1]) > 0

    def apply(self, image: np.ndarray) -> np.ndarray:
        product = np.zeros_like(image)
        for along_y, along_x, counts in self.terms:
            response = self.filter(image, along_y, along_x)
            response *= counts
            product += self.filter(response, along_y[::-1], along_x[::-1])
        return product


def _pseudo_inverse(bank: Sequence[Filter], covered: np.ndarray, threads: int) -> Callable:
    power = _power(bank, *(np.pi * np.arange(size) / size for size in covered.shape))
    if power[0, 0] < 1e-12 * power.max():
        power[0, 0] = np.inf
    if max(covered.shape) <= _WIDEST_MATRIX:
        rows, columns = (cosine_matrix(size, power.dtype) for size in covered.shape)
        return lambda residual: covered * (rows.T @ (rows @ residual @ columns.T / power) @ columns)
    from scipy import fft

    return lambda residual: covered * fft.idctn(fft.dctn(residual, workers=threads) / power, workers=threads)


def _multigrid(across: np.ndarray, down: np.ndarray, dtype: np.dtype, threads: int) -> Callable:
    grid = Grid(across, down, dtype, threads)
    grid.coarsen(blocks=True)

    def cycle(residual: np.ndarray) -> np.ndarray:
        grid.fill(grid.loads, residual / (np.abs(residual).max() or 1))
        grid.solve()
        return grid.image(grid.values).astype(np.float64) * np.abs(residual).max()

    return cycle


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.einsum("yx,yx->", first, second))  # BLAS would sum differently on each number of threads.


def _conjugate_gradients(problem: _Problem, precondition: Callable, tolerance: float) -> np.ndarray:
    residual = problem.load
    image, direction, product = (np.zeros_like(residual) for _ in range(3))
    energy, first = np.inf, None
    for _ in range(_MAX_ITERATIONS):
        correction = precondition(residual)
        remaining = _dot(correction, residual)
        first = first or remaining
        if remaining <= tolerance**2 * first:
            return image
        direction *= -_dot(correction, product) / energy
        direction += correction
        del correction, product
        product = problem.apply(direction)
        energy = _dot(direction, product)
        image += remaining / energy * direction
        residual -= remaining / energy * product
    raise InputError(
        'filters: the bank barely determines the image here: add forward differences ("forward")'
    )


def integrate_responses(
    responses: Sequence[np.ndarray],
    bank: Sequence[Filter],
    mask: np.ndarray | None = None,
    threads: int | None = None,
) -> np.ndarray:
    """The ``(H, W, C)`` least-squares image for each filter's ``(rows, columns, C)`` valid correlation.

    NaN is a missing response. When the bank ignores constants, each part of the mask gets mean 0. Pixels
    that no response covers are 0.
    """
    check_bank(tuple(bank))
    threads, dtype = thread_count(threads), working_dtype(responses[0].dtype)
    sizes = [
        np.add(each.shape[:2], list(map(len, taps))) - 1 for each, taps in zip(responses, bank, strict=True)
    ]
    mask = np.ones(np.min(sizes, axis=0), bool) if mask is None else mask
    ignores_constants = all(abs(sum(y) * sum(x)) <= 1e-6 * np.abs(np.outer(y, x)).sum() for y, x in bank)
    image = np.empty((*mask.shape, responses[0].shape[2]), dtype)
    for channel in range(image.shape[2]):
        problem = _Problem([response[..., channel] for response in responses], bank, mask, threads)
        covered = problem.covered
        links = covered[:, 1:] & covered[:, :-1], covered[1:] & covered[:-1]
        if ignores_constants and not covered.all():
            precondition = _multigrid(*links, dtype, threads)
        else:
            precondition = _pseudo_inverse(bank, covered, threads)
        plane = _conjugate_gradients(problem, precondition, _TOLERANCES[dtype.itemsize])
        del problem, precondition
        if ignores_constants:
            labels = linked_parts(*links, covered)[0]
            plane -= (
                np.bincount(labels.ravel(), plane.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
            )[labels]
        image[..., channel] = plane
    return image
