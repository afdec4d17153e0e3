"""The tables that the harmonic kernels need for one shape of map."""

import math

import numpy as np

from fastintrinsic.kernels.harmonics import HarmonicPlan
from fastintrinsic.kernels.legendre import RING_REGISTERS, RULE_FIELDS, SWEEP_STEPS, TILE_RINGS, LegendrePlan
from fastintrinsic.kernels.legendre_tables import fill_block
from fastintrinsic.kernels.meridians import Meridian
from fastintrinsic.kernels.ring_spectra import RingPlan
from fastintrinsic.kernels.shrink_rings import RINGS_AT_ONCE
from fastintrinsic.kernels.vectors import VECTOR_BYTES
from fastintrinsic.ops.arrays import aligned_empty
from fastintrinsic.ops.fft_plans import plan_fft, smooth_length

_CHUNK_RINGS = 24 * 1024 // (RING_REGISTERS * VECTOR_BYTES)  # Their states stay in the first-level cache.


def lane_count(dtype: np.dtype) -> int:
    """The orders in a block, and half the rings in a group."""
    return VECTOR_BYTES // dtype.itemsize


def polar_angles(rings: int) -> np.ndarray:
    """θ at the centres of equally spaced rings."""
    return (np.arange(rings) + 0.5) * (np.pi / rings)


def fejer_weights(rings: int) -> np.ndarray:
    """The weights of Fejér's first rule, which is exact for polynomials in cos θ of degree below ``rings``."""
    even = np.arange(0, rings, 2)
    series = np.zeros(2 * rings, complex)
    series[even] = np.where(even, 2, 1) / (1 - even**2) * np.exp(-0.5j * np.pi / rings * even)
    return np.fft.fft(series)[:rings].real * (2 / rings)


def compact_rings(lmax: int) -> int:
    """How many rings the Legendre sums run on."""
    return smooth_length(lmax + 1, 2)


def _rounded_up(count: int, multiple: int) -> int:
    return count + -count % multiple


def _plan_rings(shape: tuple[int, int, int], lmax: int, dtype: np.dtype) -> RingPlan:
    height, width, channels = shape
    fft, lanes = plan_fft(width, dtype), lane_count(dtype)
    places = np.stack([np.arange(width) * 2 * lanes, fft.outputs[:width]])
    samples = (places[:, :, None] + np.arange(channels) * fft.size).reshape(2, -1)
    # The padding of a short row goes to the scratch that lies past the FFT buffers.
    padding = np.full((2, max(0, lanes - width * channels)), channels * fft.size)
    samples = np.ascontiguousarray(np.hstack([samples, padding]))
    rows = np.minimum(np.arange(_rounded_up(height, 2 * lanes)), height - 1) * samples.shape[1]
    orders = np.arange(_rounded_up(lmax + 1, lanes))
    phases = np.where(orders % 2, -0.5, 0.5) * np.exp(1j * np.pi / width * orders)  # φ starts at π - π/W.
    return RingPlan(fft, channels, rows, samples, phases.astype(fft.factors.dtype))


def _plan_meridian(rings: int, band: int, dtype: np.dtype) -> Meridian:
    fft = plan_fft(rings, dtype)
    return Meridian(fft, np.exp(-0.5j * np.pi / rings * np.arange(band)).astype(fft.factors.dtype))


def _plan_chunks(north: int, dtype: np.dtype) -> tuple[int, np.ndarray, np.ndarray]:
    """The polar rings, the chunks and the rings of a `LegendrePlan`."""
    tiles = math.ceil(north / TILE_RINGS)
    count = min(tiles, 2 * math.ceil(north / (2 * _CHUNK_RINGS)))
    chunks = np.minimum(np.arange(count + 1) * tiles // count * TILE_RINGS, north)
    polar_rings = int(chunks[count // 2]) if dtype == np.float32 else north
    angles = polar_angles(2 * north)[:north]
    sines, cosines = np.sin(angles), np.sin(angles[::-1])
    polar = np.arange(north) < polar_rings
    y = np.where(polar, -(sines**2), cosines**2)
    nearest_zero = np.where(polar[chunks[:-1]], chunks[:-1], chunks[1:] - 1)
    base = np.repeat(y[nearest_zero].astype(dtype), np.diff(chunks))
    rest = np.where(base < -0.5, cosines**2 - (1 + base), y - base)
    return polar_rings, chunks, np.stack([base, rest, cosines], axis=1, dtype=dtype)


def _plan_legendre(lmax: int, dtype: np.dtype) -> LegendrePlan:
    lanes, north = lane_count(dtype), compact_rings(lmax) // 2
    polar_rings, chunks, rings = _plan_chunks(north, dtype)
    zones = 1 if polar_rings == north else 2
    steps = [_rounded_up((lmax - order) // 2 + 1, SWEEP_STEPS) for order in range(0, lmax + 1, lanes)]
    plan = LegendrePlan(
        lmax=lmax,
        polar_rings=polar_rings,
        chunks=chunks,
        rings=rings,
        starts=np.cumsum([0, *steps]),
        rules=aligned_empty((zones, sum(steps), len(RULE_FIELDS), lanes), dtype),
        first_rings=np.empty(0, np.intp),
        joins=np.repeat(steps, north).reshape(-1, north),
        seeds=aligned_empty((len(steps), north, 2 * lanes), dtype),
    )
    plan.seeds.fill(0)
    norms = np.cumprod([(4 * np.pi) ** -0.5, *-np.sqrt(1 + 0.5 / np.arange(1, len(steps) * lanes))])
    sines = np.sin(polar_angles(2 * north)[:north, None]) ** np.arange(lanes)
    cutoff, first_rings = 3e-8 if dtype == np.float32 else 1e-15, []
    for block, count in enumerate(steps):
        fill_block(plan, block, norms, sines, cutoff, np.empty((zones, count, len(RULE_FIELDS), lanes)))
        first_rings.append(np.searchsorted(-plan.joins[block], -np.arange(0, count, SWEEP_STEPS)))
    return plan._replace(first_rings=np.concatenate(first_rings))


def plan_harmonics(shape: tuple[int, int, int], lmax: int, dtype: np.dtype) -> HarmonicPlan:
    """The plan for both directions between an ``(H, W, C)`` map and the degrees up to ``lmax``."""
    height, width, _ = shape
    band, lanes = max(height, lmax + 1), lane_count(dtype)
    pixels = quadrature = _plan_meridian(height, band, dtype)
    compact, gain = _plan_meridian(compact_rings(lmax), band, dtype), 1
    if 2 * lmax >= height:
        quadrature, gain = _plan_meridian(smooth_length(2 * lmax + 1), band, dtype), 2 * height
    weights = fejer_weights(quadrature.fft.length) * (np.pi / (width * compact.fft.length * gain))
    legendre = _plan_legendre(lmax, dtype)
    states = max(TILE_RINGS, np.diff(legendre.chunks).max()) * RING_REGISTERS * lanes
    degrees = (2 * legendre.starts[1] + 1) * 2 * lanes
    return HarmonicPlan(
        longitude=_plan_rings(shape, lmax, dtype),
        pixels=pixels,
        quadrature=quadrature,
        compact=compact,
        weights=np.concatenate([weights[::2], weights[1::2][::-1]], dtype=dtype),
        legendre=legendre,
        buffer_size=int(max(pixels.fft.size, quadrature.fft.size, compact.fft.size, states, degrees)),
    )


def plan_shrinking(
    shape: tuple[int, int, int], lmax: int, dtype: np.dtype
) -> tuple[np.ndarray, HarmonicPlan]:
    """The weights that shrink a map to the compact rings, and the plan that analyses the result."""
    (height, width, channels), rings = shape, compact_rings(lmax)
    north, frequencies = (height + 1) // 2, np.arange(lmax + 1)
    sources = np.outer(frequencies, polar_angles(height)[:north])
    targets = np.outer(frequencies, polar_angles(rings)[: rings // 2])
    # Classes in the kernel's order: cosine series for even orders, sine series for odd; symmetric ones first.
    series = [(np.cos, 0), (np.sin, 1), (np.cos, 1), (np.sin, 0)]
    halved = np.where(frequencies, 1, 0.5)[:, None]
    matrices = np.stack(
        [wave(sources[k::2]).T @ (halved * wave(targets))[k::2] for wave, k in series], axis=2
    )
    matrices *= fejer_weights(height)[:north, None, None] / rings
    matrices[height // 2 :] /= 2  # An equator is in both halves.
    matrices = np.pad(matrices, [(0, -north % RINGS_AT_ONCE), (0, 0), (0, 0)])
    weights = (
        matrices.reshape(-1, RINGS_AT_ONCE, 2 * rings)
        .transpose(0, 2, 1)
        .reshape(-1, 2 * rings * RINGS_AT_ONCE)
    )
    plan = plan_harmonics((rings, width, channels), lmax, dtype)
    uniform = np.full(rings, np.pi / (width * rings), dtype)
    return weights.astype(dtype), plan._replace(quadrature=plan.pixels, weights=uniform)
