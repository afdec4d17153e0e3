"""Central moments to the fourth, in a form that merges without losing precision."""

from typing import NamedTuple

import numpy as np

from fastintrinsic.kernels.histogram import power_sums


class Moments(NamedTuple):
    """The total weight, the mean, and the weighted sums of the 2nd to 4th powers about the mean."""

    mass: float = 0.0
    mean: float = 0.0
    second: float = 0.0
    third: float = 0.0
    fourth: float = 0.0

    def sums_about(self, pivot: float) -> tuple[float, ...]:
        """``Σ weight · (sample − pivot) ** n`` for n from 0 to 4, by the binomial theorem."""
        mass, mean, second, third, fourth = self
        shift = mean - pivot
        square = shift * shift
        return (
            mass,
            mass * shift,
            second + mass * square,
            third + shift * (3 * second + mass * square),
            fourth + 4 * shift * third + square * (6 * second + mass * square),
        )

    @classmethod
    def from_sums(cls, sums: tuple[float, ...], pivot: float) -> "Moments":
        """The inverse of `sums_about`."""
        mass, first, second, third, fourth = sums
        if not mass:
            return cls()
        shift = first / mass
        second -= first * shift
        third -= shift * (3 * second + first * shift)
        fourth -= shift * (4 * third + shift * (6 * second + first * shift))
        return cls(mass, pivot + shift, second, third, fourth)

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        """The moments of one tile's finite values."""
        moments = cls.from_sums(power_sums(values, weights, 0.0), 0.0)
        if moments.mass * moments.mean * moments.mean > 16 * moments.second:  # Too much cancelled.
            moments = cls.from_sums(power_sums(values, weights, moments.mean), moments.mean)
        return moments

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both sets of samples."""
        if not self.mass or not other.mass:
            return self if self.mass else other
        pivot = self.mean + (other.mean - self.mean) * other.mass / (self.mass + other.mass)
        sums = zip(self.sums_about(pivot), other.sums_about(pivot), strict=True)
        return self.from_sums(tuple(map(sum, sums)), pivot)
