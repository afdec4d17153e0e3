"""Wavelet filter banks, and where their coefficients sit along one axis."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from fastintrinsic.ops.arrays import kernel_input
from fastintrinsic.ops.boundaries import extension
from fastintrinsic.ops.derivatives import checked_taps
from fastintrinsic.runtime.errors import InputError

_JOHNSTON = [math.sqrt(2) * tap for tap in (0.00938715, -0.07065183, 0.06942827, 0.4899808)]
_SIMONCELLI = [0.02807382, -0.060944743, -0.073386624, 0.41472545, 0.7973934]
LOW_PASSES = {
    "haar": [math.sqrt(0.5)] * 2,
    "qmf8": _JOHNSTON + _JOHNSTON[::-1],
    "qmf9": _SIMONCELLI + _SIMONCELLI[-2::-1],
}


class Bank(NamedTuple):
    """A low-pass and a high-pass of one even length.

    Coefficient ``i`` is ``Σ analysis[k] · x[2i + k − lead]``, and adds itself times ``synthesis[k]`` to the
    same samples. ``symmetry`` is the boundary under which the coefficients have a symmetry too, if any.
    """

    analysis: tuple[tuple[float, ...], ...]
    synthesis: tuple[tuple[float, ...], ...]
    symmetry: str | None


def _from_low_pass(taps: np.ndarray) -> Bank:
    """The high-pass is the low-pass reversed, with every second sign changed."""
    low, odd = taps[::-1], len(taps) % 2
    high = taps * (-1.0) ** np.arange(len(taps))
    if odd:
        low, high = np.append(low, 0), np.append(0, high * (-1) ** (len(taps) // 2))
    symmetry = ("mirror" if odd else "reflect") if np.allclose(taps, taps[::-1], 0, 1e-12) else None
    pair = tuple(low.tolist()), tuple(high.tolist())
    return Bank(pair, pair, symmetry)


_NAMED = {name: _from_low_pass(np.array(taps)) for name, taps in LOW_PASSES.items()}


def resolve_bank(wavelet: Any) -> Bank:
    """Validate a ``wavelet`` option."""
    if isinstance(wavelet, str):
        if wavelet not in _NAMED:
            raise InputError(
                f"wavelet={wavelet!r}: give {', '.join(_NAMED)}, taps, or pywt.Wavelet({wavelet!r})"
            )
        return _NAMED[wavelet]
    given = getattr(wavelet, "filter_bank", wavelet)
    if not np.iterable(given) or not any(map(np.iterable, given)):
        return _from_low_pass(checked_taps(given, "wavelet"))
    filters = [tuple(checked_taps(taps, "each filter of wavelet").tolist()) for taps in given]
    lengths = [len(taps) for taps in filters]
    if len(filters) not in (2, 4) or len(set(lengths)) > 1 or lengths[0] % 2:
        raise InputError(
            f"wavelet has filters of lengths {lengths}: give (dec_lo, dec_hi) or (dec_lo, dec_hi, rec_lo, rec_hi), "
            "padded with zeros to one even length as in PyWavelets"
        )
    analysis = filters[0][::-1], filters[1][::-1]
    return Bank(analysis, tuple(filters[2:]) or analysis, None)


class Layout(NamedTuple):
    """One axis at one level: ``count`` coefficients, from the samples ``sources``, ``lead`` of them extra."""

    count: int  # type: ignore[assignment]
    lead: int
    sources: np.ndarray


def _is_symmetric(boundary: str, symmetry: str | None) -> bool:
    return symmetry is not None and boundary in ("reflect", symmetry)


@functools.lru_cache(maxsize=256)
def analysis_layout(size: int, length: int, boundary: str, symmetry: str | None) -> Layout:
    """Halve the axis where the coefficients beyond its ends repeat others, and keep them where they do not."""
    count, lead = (size + 1) // 2, length // 2 - 1
    if boundary == "wrap":  # An odd axis first repeats its last sample.
        return Layout(
            count, lead, kernel_input(np.minimum(extension(2 * count, lead, lead, "wrap"), size - 1), np.intp)
        )
    if boundary == "valid":
        if size < length:
            raise InputError(f'a level has {size} pixels for {length} taps: use fewer levels, or not "valid"')
        return Layout((size - length) // 2 + 1, 0, extension(size, 0, 0, boundary))
    if _is_symmetric(boundary, symmetry):
        return Layout(count, lead, extension(size, lead, lead + 1, symmetry))
    return Layout((size + length - 1) // 2, length - 2, extension(size, length - 2, length - 1, boundary))


@functools.lru_cache(maxsize=256)
def synthesis_layout(size: int, length: int, boundary: str, symmetry: str | None) -> tuple[int, Any, Any]:
    """An axis as `fastintrinsic.kernels.wavelets.synthesise` takes it, with ``length / 2`` extra each side."""
    count, lead, _ = analysis_layout(size, length, boundary, symmetry)
    wanted = np.tile(np.arange(-length // 2, count + length // 2), (2, 1))
    sources, signs = wanted % count, np.ones_like(wanted)
    if _is_symmetric(boundary, symmetry):
        # Fold each coefficient's centre back into the axis, in half samples from the first mirror.
        between = symmetry == "reflect"
        offsets, span = ([[2], [2]], 2 * size) if between else ([[0], [2]], max(2 * size - 2, 1))
        centres = (4 * wanted + offsets) % (2 * span)
        sources = np.maximum((np.minimum(centres, 2 * span - centres) - offsets) // 4, 0)
        signs[1, between & (centres[1] > span)] = -1  # An even-length high-pass is antisymmetric.
    return lead + 2, sources, signs
