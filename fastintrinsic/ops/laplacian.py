"""The generalized Laplacian, p(x) ∝ exp(−|x/scale|^alpha), and its maximum-likelihood fit."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastintrinsic.kernels.laplacian import FIGURES, LANES, fit_cells
from fastintrinsic.ops.arrays import real_array
from fastintrinsic.ops.histogram_stream import StreamHistogram
from fastintrinsic.ops.laplacian_cells import Cells, histogram_cells, sample_cells, stream_cells
from fastintrinsic.runtime.errors import InputError

_SIGNIFICANT = 15  # A χ² with one degree of freedom exceeds this once in 10,000 times.
_FEWEST_CELLS = 6  # With fewer, a third parameter explains anything.


@dataclasses.dataclass(frozen=True)
class GeneralizedLaplacian:
    """A fitted p(x) ∝ exp(−|x/scale|^alpha): `scipy.stats.gennorm` with ``beta=alpha`` and ``loc=0``.

    Attributes:
        alpha: 2 for a Gaussian, 1 for a Laplacian, less for sparser data. It is kept within 0.05 to 50.
        scale: In the samples' units.
        zero_share: The share of samples that are zeros beyond those that the curve explains.
        ks_distance: The largest gap between the cumulative distributions of the data and the fit.
        divergence_bits: The Kullback–Leibler divergence of the fit from the binned data, per sample.
    """

    alpha: float
    scale: float
    zero_share: float = 0.0
    ks_distance: float = 0.0
    divergence_bits: float = 0.0

    def density(self, x: ArrayLike) -> np.ndarray:
        """The probability density at ``x``. It integrates to ``1 − zero_share``."""
        peak = (1 - self.zero_share) / (2 * self.scale * math.gamma(1 + 1 / self.alpha))
        with np.errstate(over="ignore"):
            return peak * np.exp(-(np.abs(np.divide(x, self.scale, dtype=np.float64)) ** self.alpha))

    def summary(self) -> dict[str, float]:
        """The fields, ready for JSON."""
        return dict(vars(self))


def _figures(runs: Sequence[Cells], zeros_apart: bool) -> list[list[float]]:
    """The rows of `fit_cells`, and NaN where it has no fit."""
    sizes, fits = [len(cells.counts) for cells in runs], np.full((len(runs), FIGURES), np.nan)
    edges = np.concatenate([cells.edges for cells in runs], dtype=np.float64)
    counts = np.concatenate([cells.counts for cells in runs], dtype=np.float64)
    fit_cells(edges, counts, np.array(sizes), zeros_apart, np.empty((max(sizes) + 1, LANES)), fits)
    return fits.tolist()


def fit_each(runs: Sequence[Cells]) -> list[GeneralizedLaplacian | None]:
    """The two-parameter fits, and None where there are no samples or only zeros.

    They take one kernel call, during which other threads run.
    """
    return [None if math.isnan(row[0]) else GeneralizedLaplacian(*row[:-1]) for row in _figures(runs, False)]


def _fit_checked(cells: Cells, separate_zeros: bool) -> GeneralizedLaplacian:
    """Fit one curve, and then ask whether the zeros are a thing apart, as in a clipped sky or under a mask."""
    counts, centre, occupied = cells.counts, cells.centre, np.count_nonzero(cells.counts)
    if len(counts) < 2 or not occupied:
        raise InputError("the histogram is empty or has one bin: a fit needs samples in several")
    *fields, central_share = _figures([cells], False)[0]
    plain = GeneralizedLaplacian(*fields)
    if math.isnan(plain.alpha):
        raise InputError("every sample is in the bin of zero: a fit needs some that are not, or finer bins")
    if not separate_zeros or not 0 <= centre < len(counts) or occupied < _FEWEST_CELLS:
        return plain
    total, expected = float(counts.sum()), min(central_share, 1)
    if counts[centre] - total * expected <= math.sqrt(total * expected * (1 - expected)):
        return plain
    apart = GeneralizedLaplacian(*_figures([cells], True)[0][:-1])
    deviance = 2 * total * math.log(2) * apart.divergence_bits
    gain = 2 * total * math.log(2) * plain.divergence_bits - deviance
    # A wide central cell is often too full just because the curve suits the data badly. So there, setting
    # the zeros apart must also remove nine tenths of the misfit that chance does not explain.
    misfit = 0 if cells.continuous else deviance - occupied - 3 * math.sqrt(2 * occupied)
    return apart if apart.zero_share > 0 and gain > max(_SIGNIFICANT, 9 * misfit) else plain


def _given_histogram(pair: Any) -> Cells | None:
    """The cells of ``(counts, edges)``, or None for anything else."""
    if not isinstance(pair, tuple | list) or len(pair) != 2 or np.size(pair[1]) != np.size(pair[0]) + 1:
        return None
    counts, edges = (real_array(part, "the histogram").astype(np.float64).ravel() for part in pair)
    if (
        not (edges[1:] > edges[:-1]).all()
        or not counts.size
        or not 0 <= counts.min() <= counts.max() < np.inf
    ):
        raise InputError(
            "the histogram must be (counts, edges), with finite counts from 0 up and rising edges"
        )
    return histogram_cells(edges, counts)


def fit_generalized_laplacian(
    data: Any,
    *,
    separate_zeros: bool = True,
    threads: int | None = None,
) -> GeneralizedLaplacian:
    """The maximum-likelihood generalized Laplacian centred on zero.

    ``data`` is samples of any shape, ``(counts, edges)`` as `histogram` returns, or a `StreamHistogram`. The
    likelihood is that of intervals, so quantised data and coarse bins do not bias it, nor does a range that
    cuts the tails off. A clear surplus of zeros is set apart as ``zero_share``, unless ``separate_zeros`` is
    False.

    >>> samples = np.random.default_rng(0).laplace(scale=2, size=100_000)
    >>> fit = fit_generalized_laplacian(samples.round())
    >>> round(fit.alpha, 1), round(fit.scale, 1)
    (1.0, 2.0)
    """
    if isinstance(data, StreamHistogram):
        cells = stream_cells(data)
    else:
        cells = _given_histogram(data) or sample_cells(real_array(data, "data"), threads)
    return _fit_checked(cells, separate_zeros)
