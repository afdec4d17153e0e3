"""Local ridge regression of an image's gradients on those of its lighting modes.

A pixel's modes are one vector, so an edge adds to its cell's normal equations with one multiply-add a row,
and the equations are solved by operations on whole rows. Edge arrays are (2, H, W): from each pixel to its
right and lower neighbours. Kernels take a range of rows, of pixels or of cells, for threads to share.
"""

import numpy as np

from fastintrinsic.kernels.vectors import lane, load_lanes, store, total
from fastintrinsic.runtime.jit import inline, kernel

MODES = 8
"""How many patterns of light are fitted: one 256-bit vector."""
CELL = 6
"""The side, in pixels, of the cells that each have a fit of their own, to their 3×3 neighbourhood."""

_MODE_NOISE = np.float32(0.02)  # Modes that differ by less are as good as equal.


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
def _between_rows(fits: np.ndarray, row: int, cell: int) -> float:
    """The fit at a row of pixels, in a column of cells that may lie past the border."""
    place, cell = max((row + 0.5) / CELL - 0.5, 0.0), min(max(cell, 0), fits.shape[1] - 1)
    above = load_lanes(fits, (int(place), cell, 0), MODES)
    below = load_lanes(fits, (min(int(place) + 1, len(fits) - 1), cell, 0), MODES)
    return above + (below - above) * (place - int(place))


@kernel
def subtract_fits(
    modes: np.ndarray, gradients: np.ndarray, fits: np.ndarray, rest: np.ndarray, rows: tuple
) -> None:
    """What is left of the ``gradients`` after the ``fits``, which are interpolated between the cells' centres."""
    for row in range(rows[0] * CELL, min(rows[1] * CELL, len(modes))):
        for cell in range(fits.shape[1] + 1):
            left, first = _between_rows(fits, row, cell - 1), cell * CELL - CELL // 2
            slope = (_between_rows(fits, row, cell) - left) / CELL
            for column in range(max(first, 0), min(first + CELL, modes.shape[1])):
                fit = left + slope * (np.float32(column - first) + np.float32(0.5))
                for axis in range(2):
                    shading = total(fit * _mode_gradient(modes, axis, row, column))
                    rest[axis, row, column] = gradients[axis, row, column] - shading


@kernel
def weighted_misfit(
    image: np.ndarray, target: np.ndarray, weights: np.ndarray, out: tuple, rows: tuple
) -> None:
    """``weights * (target - gradient of image)``, into arrays shaped like the differences along x and y."""
    across, down = out
    for row in range(rows[0], rows[1]):
        for column in range(across.shape[1]):
            misfit = target[0, row, column] - (image[row, column + 1] - image[row, column])
            across[row, column] = weights[0, row, column] * misfit
        for column in range(down.shape[1] if row < len(down) else 0):
            misfit = target[1, row, column] - (image[row + 1, column] - image[row, column])
            down[row, column] = weights[1, row, column] * misfit


@kernel
def add_corrections(modes: np.ndarray, nodes: tuple, image: np.ndarray, rows: tuple) -> None:
    """Interpolate a grid's corrections at each pixel, mostly from the nodes that are lit as it is.

    ``nodes`` holds their modes, their corrections, and their spacing in pixels.
    """
    guides, corrections, spacing = nodes
    down, across = corrections.shape
    for row in range(rows[0], rows[1]):
        top = row // spacing
        for left in range(across):
            for column in range(left * spacing, min((left + 1) * spacing, image.shape[1])):
                own, mass, moment = load_lanes(modes, (row, column, 0), MODES), np.float32(0), np.float32(0)
                for y in (top, min(top + 1, down - 1)):
                    for x in (left, min(left + 1, across - 1)):
                        nearness = (spacing - abs(row - y * spacing)) * (spacing - abs(column - x * spacing))
                        gap = load_lanes(guides, (y, x, 0), MODES) - own
                        weight = np.float32(nearness) / (total(gap * gap) + _MODE_NOISE**2)
                        mass, moment = mass + weight, moment + weight * corrections[y, x]
                image[row, column] += moment / mass
