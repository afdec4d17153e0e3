"""Entropies of histograms, each in one pass over counts that are mostly zero."""

import math

import numpy as np

from fastintrinsic.runtime.jit import kernel, subkernel


@subkernel
def _weighted_log(count: float) -> float:
    return count * math.log2(count) if count > 0 else 0.0


@kernel
def differential_entropy(counts: np.ndarray, log_areas: np.ndarray) -> float:
    """In bits, of flat ``counts`` that are uniform in bins of ``2 ** log_areas``. NaN if all are zero."""
    mass = logs = 0.0
    for cell in range(len(counts)):
        if counts[cell]:
            mass += counts[cell]
            logs += _weighted_log(float(counts[cell])) - counts[cell] * log_areas[cell]
    return (_weighted_log(mass) - logs) / mass


@kernel
def mutual_information(slots: np.ndarray, columns: np.ndarray) -> float:
    """In bits, of the bins in a tally of pairs. NaN if they are empty. ``columns`` is a row of zeros."""
    mass = logs = 0.0
    for x in range(1, len(slots) - 2):
        row = 0.0
        for y in range(1, len(columns) - 2):
            count = float(slots[x, y])
            if count:
                row += count
                columns[y] += count
                logs += _weighted_log(count)
        mass += row
        logs -= _weighted_log(row)
    for y in range(len(columns)):
        logs -= _weighted_log(columns[y])
    return (_weighted_log(mass) + logs) / mass
