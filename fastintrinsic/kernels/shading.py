"""Local ridge regression of an image's gradients on those of its lighting modes.

A pixel's modes are one vector, so an edge adds to its cell's normal equations with one multiply-add a row,
and the equations are solved by operations on whole rows. Edge arrays are (2, H, W): from each pixel to its
right and lower neighbours. Kernels take a range of rows, of pixels or of cells, for threads to share.
"""

import numpy as np

from fastintrinsic.kernels.vectors import lane, load_lanes, splat, store, total
from fastintrinsic.runtime.jit import inline, kernel

MODES = 8
"""How many patterns of light are fitted: one 256-bit vector."""
CELL = 6
"""The side, in pixels, of the cells that each have a fit of their own, to their 3×3 neighbourhood."""


@kernel
def project(light: np.ndarray, basis: np.ndarray, modes: np.ndarray) -> None:
    """``modes = light @ basis``, for (pixels, frames) and (frames, MODES)."""
    for pixel in range(len(light)):
        mixture = splat(0, load_lanes(basis, (0, 0), MODES))
        for frame in range(light.shape[1]):
            mixture += load_lanes(basis, (frame, 0), MODES) * light[pixel, frame]
        store(modes, (pixel, 0), mixture)


@inline
def _mode_gradient(modes: np.ndarray, axis: int, row: int, column: int) -> float:
    """The change of every mode along an edge, or 0 past the image's border."""
    neighbour = min(row + axis, len(modes) - 1), min(column + 1 - axis, modes.shape[1] - 1), 0
    return load_lanes(modes, neighbour, MODES) - load_lanes(modes, (row, column, 0), MODES)


@kernel
def gather_equations(
    modes: np.ndarray, gradients: np.ndarray, weights: np.ndarray, equations: np.ndarray, rows: tuple
) -> None:
    """Add each edge to its cell's ``equations``: (MODES + 1, MODES), with the right-hand side last."""
    for row in range(rows[0] * CELL, min(rows[1] * CELL, len(modes))):
        for column in range(modes.shape[1]):
            across, down = _mode_gradient(modes, 0, row, column), _mode_gradient(modes, 1, row, column)
            first, second = across * weights[0, row, column], down * weights[1, row, column]
            cell = equations[row // CELL, column // CELL]
            for mode in range(MODES):
                product = first * lane(across, mode) + second * lane(down, mode)
                store(cell, (mode, 0), load_lanes(cell, (mode, 0), MODES) + product)
            product = first * gradients[0, row, column] + second * gradients[1, row, column]
            store(cell, (MODES, 0), load_lanes(cell, (MODES, 0), MODES) + product)


@kernel
def solve_equations(equations: np.ndarray, ridge: float, fits: np.ndarray) -> None:
    """Solve (cells, MODES + 1, MODES) symmetric ``equations`` in place, with ``ridge`` on their diagonal.

    Gauss-Jordan elimination on the columns, which as they are stored are rows and so whole vectors.
    """
    for number in range(len(equations)):
        cell = equations[number]
        for mode in range(MODES):
            cell[mode, mode] += ridge
        for pivot in range(MODES):
            # Rounding can eat a tiny ridge, though no true pivot is smaller.
            scale = np.float32(1 / max(cell[pivot, pivot], ridge))
            factors = load_lanes(cell, (pivot, 0), MODES) * scale
            for later in range(pivot + 1, MODES + 1):
                entry = cell[later, pivot]
                store(cell, (later, 0), load_lanes(cell, (later, 0), MODES) - factors * entry)
                cell[later, pivot] = entry * scale
        store(fits, (number, 0), load_lanes(cell, (MODES, 0), MODES))


@inline
def _between_cells(position: int, cells: int) -> tuple:
    """The two cells whose centres a pixel lies between, and how far it is toward the second."""
    place = max((position + 0.5) / CELL - 0.5, 0.0)
    return int(place), min(int(place) + 1, cells - 1), np.float32(place - int(place))


@inline
def _mix(fits: np.ndarray, row: int, columns: tuple) -> float:
    left = load_lanes(fits, (row, columns[0], 0), MODES)
    return left + (load_lanes(fits, (row, columns[1], 0), MODES) - left) * columns[2]


@kernel
def subtract_fits(
    modes: np.ndarray, gradients: np.ndarray, fits: np.ndarray, rest: np.ndarray, rows: tuple
) -> None:
    """What is left of the ``gradients`` after the ``fits``, which are interpolated between cells."""
    for row in range(rows[0] * CELL, min(rows[1] * CELL, len(modes))):
        above, below, lower = _between_cells(row, len(fits))
        for column in range(modes.shape[1]):
            columns = _between_cells(column, fits.shape[1])
            fit = _mix(fits, above, columns)
            fit += (_mix(fits, below, columns) - fit) * lower
            for axis in range(2):
                shading = total(fit * _mode_gradient(modes, axis, row, column))
                rest[axis, row, column] = gradients[axis, row, column] - shading
