"""A second kind of rendered scene, which shares no code with `Scene`: hills, domes, cones and sheds from above.

No surface hides another here, so changes of paint and of slope seldom fall on the same edge.
"""

import numpy as np
from scipy import ndimage

from fastintrinsic.ops.transfer import from_linear


def _landscape(rng, y, x):
    """Heights and reflectance: fields of colour with grain and paving, and shapes of which half are painted."""
    height = ndimage.gaussian_filter(rng.normal(size=y.shape), 14) * rng.uniform(50, 250)
    centres = rng.uniform(0, y.shape, (40, 2))
    field = np.hypot(y[..., None] - centres[:, 0], x[..., None] - centres[:, 1]).argmin(2)
    reflectance = (rng.uniform(0.12, 0.7, (40, 1)) * rng.uniform(0.7, 1.1, (40, 3)))[field]
    for number in range(14):
        (row, column), size = rng.uniform(0, y.shape), rng.uniform(8, 26)
        down, across = np.abs(y - row), np.abs(x - column)
        dome = np.sqrt(np.maximum(size**2 - down**2 - across**2, 0))
        shed = (np.maximum(down / 0.7, across) < size) * (size + rng.uniform(0, 0.6) * (0.7 * size - down))
        cone = 1.2 * np.maximum(size - np.hypot(down, across), 0)
        shape = (dome, shed, cone)[number % 3]
        height += shape
        if number % 2:
            reflectance[shape > 0] = rng.uniform(0.1, 0.7, 3)
    grain = ndimage.gaussian_filter(rng.normal(size=y.shape), 1.2) * rng.uniform(0, 0.7)
    paving = 0.15 * ((x // 12 + y // 12) % 2) * (field % 4 == 0)
    return height, np.minimum(reflectance * np.exp(grain + paving)[..., None], 0.95)


def _horizon(height, azimuth):
    """The tangent of the horizon's elevation."""
    padded, (rows, columns) = np.pad(height, 90, "edge"), height.shape
    slopes = np.zeros_like(height)
    for distance in np.unique(np.geomspace(1, 90, 28).round()):
        top, left = 90 + round(distance * np.sin(azimuth)), 90 + round(distance * np.cos(azimuth))
        np.maximum(slopes, (padded[top : top + rows, left : left + columns] - height) / distance, out=slopes)
    return slopes


def _daylight(rng, height, normals, sky):
    azimuth = np.pi * rng.uniform(0.05, 0.95)
    elevation = np.radians(8 + rng.uniform(30, 55) * np.sin(azimuth))
    sun = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    clouds = ndimage.zoom(rng.normal(0.8, 0.3, (3, 4)), np.divide(height.shape, (3, 4)), order=1).clip(0.1, 1)
    direct = np.maximum(normals @ sun, 0) * (_horizon(height, azimuth) < np.tan(elevation))
    direct *= clouds * (rng.random() > 0.2)
    return direct[..., None] * (1, 0.93, 0.8) + sky[..., None] * (0.8, 0.95, 1.2) * rng.uniform(0.1, 0.25)


def render_terrain(size, count, seed, night):
    """8-bit sRGB frames with passers-by, lamps at night, automatic exposure and noise; and the reflectance."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(size)
    height, reflectance = _landscape(rng, y, x)
    normals = np.dstack([*np.gradient(-height)[::-1], np.ones(size)])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    sky = 0.15 + 0.85 * np.mean([1 / (1 + _horizon(height, turn * np.pi / 4) ** 2) for turn in range(8)], 0)
    pools = sum((1 + ((y - a) ** 2 + (x - b) ** 2) / 400) ** -1.5 for a, b in rng.uniform(0, size, (3, 2)))
    lamps, frames = pools[..., None] * (0.2, 0.14, 0.06) + 0.004, []
    for index in range(count):
        painted = reflectance.copy()
        for top, left in rng.integers(0, size, (6, 2)):
            painted[top : top + 12, left : left + 5] = rng.uniform(0.05, 0.8, 3)
        light = painted * (lamps if index % 24 >= 24 * (1 - night) else _daylight(rng, height, normals, sky))
        light *= min(0.8 / np.quantile(light[::4, ::4], 0.98), 8) * np.exp(rng.normal(0, 0.1))
        light += rng.normal(size=light.shape) * np.sqrt(1e-4 * light + 4e-6)
        frames.append(from_linear(light, "srgb", np.uint8))
    return np.stack(frames), reflectance
