"""The solve with a mask, weights or missing gradients: conjugate gradients under a multigrid preconditioner."""

import functools
import math

import numpy as np

from fastintrinsic.kernels.parts import center_parts, label_parts
from fastintrinsic.kernels.poisson_grid import measure_step, take_step, true_residual
from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.multigrid import Grid
from fastintrinsic.runtime.errors import InputError

SMALLEST_WEIGHT = 1e-14
"""Positive weights are raised to this share of the largest."""

_SMALLEST_FLOAT32_WEIGHT = 1e-9
_TOLERANCES = {4: 6e-6, 8: 1e-10}
_BLOCK_ITERATIONS, _MAX_ITERATIONS = 40, 500


def linked_parts(across: np.ndarray, down: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, int]:
    """Number from 1 the parts that positive weights connect, with 0 outside the mask; and count them."""
    labels = np.empty((len(across), down.shape[1]), np.int32)
    labels[:] = 1 if mask is None else mask
    links = (kernel_input(weights, bool) for weights in (across, down))
    return labels, label_parts(*links, labels, np.empty(labels.size + 1, np.int32))


class WeightedSolver:
    """Integrates any number of gradient fields under one set of weights on the differences."""

    def __init__(
        self, across: np.ndarray, down: np.ndarray, mask: np.ndarray | None, dtype: np.dtype, threads: int
    ) -> None:
        """``across`` and ``down`` are booleans, or weights that this may change. Results are ``dtype``."""
        self.labels, self.parts = linked_parts(across, down, mask)
        self.dtype, self.tolerance = dtype, _TOLERANCES[dtype.itemsize]
        if across.dtype != bool and (largest := max(across.max(initial=0), down.max(initial=0))):
            for weights in (across, down):
                is_linked = weights > 0
                weights /= largest
                if ((weights < _SMALLEST_FLOAT32_WEIGHT) & is_linked).any():
                    np.maximum(weights, SMALLEST_WEIGHT, out=weights, where=is_linked)
                    dtype = np.dtype(np.float64)
        self.grid = Grid(across, down, dtype, threads)
        self.has_levels = False  # Built on first use, when the caller has let go of the weights.

    def solve(self, dx: np.ndarray, dy: np.ndarray, out: np.ndarray) -> None:
        """Write the solution with mean 0 in each part. Gradients of weight 0 may hold anything."""
        grid = self.grid
        if not self.has_levels:
            grid.coarsen(blocks=True)
            self.has_levels = True
        gradients, steepest, unit = self._load(dx, dy)
        image = grid.zeros(dtype=np.float64)
        if not self._iterate(gradients, image, steepest, _BLOCK_ITERATIONS):
            grid.coarsen(blocks=False)
            if not self._iterate(gradients, image, steepest, _MAX_ITERATIONS):
                raise InputError(
                    f"weights: the integration did not converge in {_MAX_ITERATIONS} iterations; "
                    "narrow their range, or set the smallest to 0"
                )
        del gradients
        result = np.empty(out.shape, self.dtype)
        center_parts(image.reshape(grid.shape), self.labels, np.zeros((self.parts + 1, 2)), unit, result)
        out[:] = result

    def _load(self, dx: np.ndarray, dy: np.ndarray) -> tuple[tuple, float, float]:
        """The gradients in the grid's layout, the steepest of them, and the unit that both are in."""
        grid, steepest = self.grid, 0.0
        gradients = grid.zeros(), grid.zeros()
        for flat, differences, weights in zip(gradients, (dx, dy), (grid.across, grid.down), strict=True):
            grid.fill(flat, differences)
            np.copyto(flat, 0, where=weights == 0)
            steepest = max(steepest, float(flat.max()), -float(flat.min()))
        # A power of two brings any units to the middle of float32's range without rounding.
        exponent = math.frexp(steepest)[1] - 1
        if abs(exponent) <= 10:
            return gradients, steepest, 1.0
        for flat in gradients:
            np.ldexp(flat, -exponent, out=flat)
        return gradients, math.ldexp(steepest, -exponent), 2.0**exponent

    def _iterate(self, gradients: tuple, image: np.ndarray, steepest: float, limit: int) -> bool:
        """Improve ``image`` by flexible conjugate gradients, and return whether it converged.

        The test is on the preconditioned residual, which estimates the error in the image's own units. The
        plain residual would overlook long, thin parts and everything that has small weights.
        """
        grid = self.grid
        vectors = grid.values, grid.zeros(), grid.loads
        shares, previous = np.empty((3, grid.height)), np.inf
        for iteration in range(limit):
            grid.on_rows(lambda rows: true_residual(grid.links, gradients, image, grid.loads, rows))
            grid.solve()
            grid.on_rows(lambda rows: measure_step(grid.links, vectors, shares, rows))
            energy, overlap, slope = shares.sum(1)
            if energy == 0:
                return True
            turn = -overlap / previous
            previous = energy + turn * overlap
            if not previous > 1e-12 * energy:
                turn, previous = 0.0, energy
            step = functools.partial(take_step, grid.pitch, vectors, image, (turn, slope / previous))
            error, scale = np.max(grid.on_rows(step), axis=0)
            # The free constants may drift, so the gradients bound the scale. The slower the convergence, the
            # more the estimate falls short of the error.
            allowed = self.tolerance * np.clip(scale, steepest / 1000, steepest * 10)
            if error <= allowed / max(1, iteration / 15) ** 2 + 1e-14 * scale:
                return True
        return False
