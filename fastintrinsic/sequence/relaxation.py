"""A fixed number of steps toward the solution of a least-squares problem."""

from collections.abc import Callable

import numpy as np


def relax(values: np.ndarray, pull: Callable[[np.ndarray], np.ndarray], steps: int) -> np.ndarray:
    """Move ``values`` in place toward where ``pull`` vanishes, by Chebyshev's iteration of the fourth kind.

    ``pull`` returns a new array: a correction that never overshoots. So many steps do about as much as
    their square would do plainly, and the result is linear in the data, so rounding errors do not grow.
    """
    step = np.zeros_like(values)
    for k in range(steps):
        correction = pull(values)
        correction *= (8 * k + 4) / (2 * k + 3)
        step *= (2 * k - 1) / (2 * k + 3)
        step += correction
        values += step
    return values
