"""Setting whole surfaces to their right levels, by comparing places that are apart.

Where one object hides another, paint and light change on the same edge, so gradients leave each surface's
level in doubt. Three kinds of evidence are weighed against each other, on a grid of nodes:

- Neighbours keep their step, unless the shading changes between them.
- Nearby places of one colour probably share their paint, if the darker one is also the more dimly lit.
- Places whose light varies alike over time, such as the ground on both sides of a house, are lit alike.

Weights are relative to that of two neighbours in the same light.
"""

import math
from dataclasses import dataclass

import numpy as np

from fastintrinsic.kernels.links import add_link_forces, add_tie_forces, nearest_centres
from fastintrinsic.kernels.shading import add_corrections
from fastintrinsic.ops.poisson_weighted import linked_parts
from fastintrinsic.runtime.threads import spread
from fastintrinsic.sequence.relaxation import relax
from fastintrinsic.sequence.sampling import spaced_sample

# More of any of these costs time, and is hardly nearer to the truth.
_MOST_NODES, _STEPS, _KINDS, _SORTED_NODES = 2**16, 64, 64, 4096

_NEIGHBOURS = ((0, 1), (1, 0))
_NEARBY = ((3, 3), (3, -3), (0, 10), (10, 0))
"""Nodes down and right: just past a blurred edge, and past a narrow surface."""

_SHADING_STEP = 0.036
"""Neighbours whose shading differs by this share, about twice the noise, are held by a quarter of the weight."""
_SAME_PAINT = 0.0006
"""The pull of nearby places toward one paint: too weak to bend a surface, and enough to move it whole."""
_MOTTLE = 0.1
"""One paint varies by this share. Larger steps pull ever less, since they are probably another paint."""
_COLOUR_NOISE = 0.03
"""Colours that differ by this share are the same: the tint of the light changes them as much."""
_ALIKE = 0.06
"""Places are lit alike when their shares of full light differ over time by less, as passers-by can make them."""
_BORDER = 0.1
"""A tie fades where another kind is within this share as near, so that rounding cannot make a level jump."""
_TIE = 0.3
"""The pull toward the light of places that are lit alike. A stronger one brings in the noise of single frames."""


@dataclass(frozen=True)
class _Nodes:
    """The ``(rows, columns)`` nodes. Those that are unknown are in part 0."""

    parts: np.ndarray
    """Which part of the mask each is in. The levels of different parts are unrelated."""
    reflectance: np.ndarray
    full_light: np.ndarray
    mean_light: np.ndarray
    colour: np.ndarray
    """``(C, rows, columns)``: the log channels less their mean."""


def _differences(field: np.ndarray, down: int, right: int) -> np.ndarray:
    """From each node of ``(..., rows, columns)`` to the one so far away, as if the grid wrapped around."""
    return np.roll(field, (-down, -right), (-2, -1)) - field


def _colour_steps(nodes: _Nodes, down: int, right: int) -> np.ndarray:
    return np.sqrt((_differences(nodes.colour, down, right) ** 2).sum(0)) + _COLOUR_NOISE


def _links(nodes: _Nodes, trust: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The links' (links, nodes) weights, their lengths in the flat grid, and their force on each node."""
    (rows, columns), usable = nodes.parts.shape, nodes.parts > 0
    offsets = [(down, right) for down, right in _NEIGHBOURS + _NEARBY if down < rows and abs(right) < columns]
    weights, forces = (
        np.zeros((len(offsets), rows, columns), np.float32),
        np.zeros((rows, columns), np.float32),
    )
    # In a grey scene, to have the same colour says nothing.
    usual_colour_step = _colour_steps(nodes, *_NEARBY[-1])[usable].mean()
    for weight, (down, right) in zip(weights, offsets, strict=True):
        inside = slice(rows - down), slice(max(-right, 0), columns - max(right, 0))
        weight[inside] = (usable & (_differences(nodes.parts, down, right) == 0))[inside]
        shading = trust * _differences(nodes.mean_light, down, right)
        if (down, right) in _NEIGHBOURS:
            weight /= (1 + (shading / _SHADING_STEP) ** 2) ** 2
            continue
        step = _differences(nodes.reflectance, down, right)
        evidence = (shading * step > 0) * shading * usual_colour_step / _colour_steps(nodes, down, right)
        contrast = step**2 + _MOTTLE**2
        weight *= _SAME_PAINT * evidence**2 / (contrast * np.sqrt(contrast))
        forces -= _differences(weight * step, -down, -right)
    lengths = np.array([down * columns + right for down, right in offsets])
    return weights.reshape(len(offsets), -1), lengths, forces.ravel()


def _nearest(points: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    found = np.empty((3, points.shape[1]), np.float32)
    nearest_centres(points, centres, found)
    return found[0].astype(np.intp), found[1:]


def _kinds_of_light(modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort (modes, nodes) by a step of k-means: each one's kind, and its two least squared distances."""
    sample = modes.take(spaced_sample(modes.shape[1], _SORTED_NODES), 1)
    kinds = _nearest(sample, sample.take(spaced_sample(sample.shape[1], _KINDS), 1))[0]
    counts = np.bincount(kinds)
    centres = [np.bincount(kinds, mode)[counts > 0] / counts[counts > 0] for mode in sample]
    return _nearest(modes, np.array(centres, np.float32))


def _ties(modes: np.ndarray, parts: np.ndarray, trust: float) -> tuple[np.ndarray, ...]:
    """Each node's group, the weight that ties it to the group, and that weight's share of the group's."""
    usable = np.flatnonzero(parts)
    kinds, (distances, rivals) = _kinds_of_light(modes.reshape(parts.size, -1).T.take(usable, 1))
    keys = parts.take(usable).astype(np.intp) * _KINDS + kinds
    groups, weights = np.zeros(parts.size, np.uint32), np.zeros(parts.size, np.float32)
    groups[usable] = np.unique(keys, return_inverse=True)[1]
    clearness = np.minimum((1 - distances / (rivals + 1e-12)) / _BORDER, 1)
    weights[usable] = _TIE * trust**3 * clearness / np.square((1 + distances * (trust / _ALIKE) ** 2) ** 2)
    return groups, weights, (weights / (np.bincount(groups, weights)[groups] + 1e-30)).astype(np.float32)


def _corrections(nodes: _Nodes, modes: np.ndarray, trust: float) -> np.ndarray:
    """The changes of the nodes' levels at which the forces of the links and the ties nearly cancel."""
    (weights, lengths, loads), ties = _links(nodes, trust), _ties(modes, nodes.parts, trust)
    light, groups = nodes.full_light.ravel(), ties[0].max() + 1
    stiffness = ties[1] + 2 * weights.sum(0) + 1e-6  # Both ends of a link move, so it counts twice.
    for weight, length in zip(weights, lengths, strict=True):
        stiffness[length:] += 2 * weight[:-length]

    def pull(corrections: np.ndarray) -> np.ndarray:
        forces = loads.copy()
        add_link_forces(corrections, weights, lengths, forces)
        add_tie_forces(corrections - light, ties, np.zeros(groups), forces)
        return np.divide(forces, stiffness, out=forces)

    return relax(np.zeros_like(loads), pull, _STEPS).reshape(nodes.parts.shape)


def _nodes(*fields: np.ndarray) -> _Nodes:
    parts, image, levels, full, shares = fields
    usable = (parts > 0) & np.isfinite(full)
    light = np.where(usable, full - image, 0)
    mean_share = np.maximum(np.einsum("yxf->yx", shares, dtype=np.float32), 1) / (255 * shares.shape[2])
    colour = np.where(usable, np.moveaxis(levels, 2, 0), 0).astype(np.float32, order="C")
    return _Nodes(
        parts * usable, np.where(usable, image, 0), light, light + np.log(mean_share), colour - colour.mean(0)
    )


def level_surfaces(
    image: np.ndarray, levels: np.ndarray, known: np.ndarray, lighting: tuple, trust: float, threads: int
) -> None:
    """Correct an ``(H, W)`` log reflectance in place.

    Args:
        image: The reflectance in grey.
        levels: ``(H, W, C)``, for its colour.
        known: The ``(2, H, W)`` edges that hold it together.
        lighting: Each pixel's full light, its shares of that, and their modes.
        trust: Up to 1, how much of what seems to be a change of light is one.
        threads: How many to use.
    """
    spacing = math.ceil(math.sqrt(image.size / _MOST_NODES))
    on_an_edge = known[0] | known[1] | np.roll(known[0], 1, 1) | np.roll(known[1], 1, 0)
    parts = linked_parts(known[0, :, :-1], known[1, :-1], on_an_edge)[0]
    *fields, modes = (field[::spacing, ::spacing] for field in (parts, image, levels, *lighting))
    nodes = _nodes(*fields)
    if np.count_nonzero(nodes.parts) < 2:
        return
    guides = np.where(nodes.parts[..., None], modes, np.float32(1e3))  # Like no pixel.
    corrections = _corrections(nodes, guides, trust)
    spread(
        lambda *rows: add_corrections(lighting[2], (guides, corrections, spacing), image, rows),
        len(image),
        threads,
        grain=2**16 // image.shape[1] + 1,
    )
