"""A simulated outdoor webcam whose true reflectance is known."""

import functools
from collections.abc import Iterator

import numpy as np

from fastintrinsic.ops.transfer import from_linear
from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sequence.scene_solids import Square, cast, rotation, solid, surfaces_at

_FRAMES_A_DAY = 23.62  # Not a whole number, so that no two days see the sun in the same places.
_LATITUDE = np.radians(45)
_SKY_RAYS = 64
_EYE, _FOCAL_LENGTH, _PITCH = (0, -21, 11), 1.05, -0.33  # Metres; picture widths; radians.
_LENS_BLUR = (0.125, 0.75, 0.125)
_MEAN_LEVEL, _MAX_GAIN = 0.2, 40  # Automatic exposure aims at this mean, as far as its gain allows.
_FULL_WELL, _READ_NOISE = 12000, 4  # Electrons, at unit gain.
_LINEAR_STEPS = 2**14


def _column(*values: float) -> np.ndarray:
    return np.array(values, np.float32)[:, None]


@functools.cache
def _srgb_codes() -> np.ndarray:
    return from_linear((np.arange(_LINEAR_STEPS) + 0.5) / _LINEAR_STEPS, "srgb", np.uint8)


class Scene:
    """A webcam above a town square: a lazy, repeatable sequence of ``(H, W, 3)`` 8-bit sRGB frames.

    The sun crosses the sky, reddens when low and casts shadows. There is sky light with occlusion, light off
    the ground, cloud, passers-by and lamps at night. The camera has a soft lens, automatic exposure, noise
    and clipping.

    Args:
        size: ``(H, W)``.
        frames: How many; a day takes about 24.
        seed: Chooses the layout, the way that the camera faces, the season and the weather.
        night: The share of each day that is night.
        shake: The standard deviation of each frame's own shift, in pixels.
        drift: The shift, in pixels, that builds up evenly from the first frame to the last.

    Attributes:
        reflectance: The truth, ``(H, W, 3)`` and linear, as the unshifted camera would see it; 0 in the sky.
        mask: ``(H, W)``, True where the truth holds: everywhere but the sky.
        shifts: ``(frames, 2)``, how far each frame's content has moved down and right.

    Example:
        >>> scene = Scene((48, 64), frames=10)
        >>> np.stack(list(scene)).shape
        (10, 48, 64, 3)
    """

    def __init__(
        self,
        size: tuple[int, int] = (240, 320),
        frames: int = 48,
        *,
        seed: int = 0,
        night: float = 0.0,
        shake: float = 0.0,
        drift: float = 0.0,
    ) -> None:
        if min(*size, frames) < 1 or not 0 <= night <= 1:
            raise InputError(f"{size=}, {frames=}, {night=}: give positive counts and a share from 0 to 1")
        self._size, self._seed, self._night = size, seed, night
        rng = np.random.default_rng(seed)
        self._square = Square(rng)
        self._season = rng.uniform(0, 2 * np.pi)
        lamps = rng.uniform((-12, -6, 4), (12, 8, 6), (3, 3)) @ self._square.axes.T
        self.shifts = rng.normal(0, shake, (frames, 2)) + np.outer(np.linspace(0, drift, frames), (0.6, 0.8))
        self._margin = int(np.abs(self.shifts).max()) + 3
        self._look()
        self._sky_light = self._gather_sky()
        self._lamp_light, self._glare = self._gather_lamps(lamps.astype(np.float32))
        self.reflectance = self._through_lens(self._albedo, np.zeros(2))
        self.mask = self._through_lens(np.tile(self._in_sky, (3, 1)), np.zeros(2))[..., 0] == 0

    def __len__(self) -> int:
        return len(self.shifts)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        rng = np.random.default_rng((self._seed, index))
        light = self._through_lens(self._radiance(index, rng), self.shifts[index])
        gain = min(_MEAN_LEVEL / float(light.mean()) * np.exp(rng.normal(0, 0.1)), _MAX_GAIN)
        electron = max(gain, 1) / _FULL_WELL
        light *= np.float32(gain)
        deviation = np.sqrt(light * np.float32(electron) + np.float32(_READ_NOISE * electron) ** 2)
        light += deviation * rng.standard_normal(light.shape, np.float32)
        return _srgb_codes().take((light * _LINEAR_STEPS).astype(np.intp), mode="clip")

    def is_night(self, index: int) -> bool:
        """Whether only lamps light that frame."""
        return self._days(index) % 1 >= 1 - self._night

    def _days(self, index: int) -> float:
        return (index + 0.5) / min(_FRAMES_A_DAY, len(self))

    def _look(self) -> None:
        """Find what each pixel sees, with a margin for the lens and the shifts."""
        down, right = ((np.arange(n + 2 * self._margin) - self._margin - n / 2 + 0.5) for n in self._size)
        scale = _FOCAL_LENGTH * max(self._size[1], self._size[0] * 4 / 3)
        rays = np.stack(np.broadcast_arrays(right / scale, 1.0, -down[:, None] / scale)).reshape(3, -1)
        rays = self._square.axes @ rotation(_PITCH, 1, 2) @ (rays / np.linalg.norm(rays, axis=0))
        self._rays, self._eye = rays.astype(np.float32), _column(*self._square.axes @ _EYE)
        self._depth, numbers = cast(self._square.solids, self._eye, self._rays, 500)
        self._seen = surfaces_at(self._square.solids, self._eye + self._depth * self._rays, numbers)
        self._in_sky = (numbers < 0).astype(np.float32)
        self._albedo = self._square.reflectance(self._seen)

    def _direct(self, toward: np.ndarray, solids: np.ndarray, reach: float = np.inf) -> np.ndarray:
        """The cosine of the light that comes along ``toward``, or 0 in shadow."""
        lit = cast(solids, self._seen.points, toward, reach)[1] < 0
        return np.maximum((self._seen.normals * toward).sum(0), 0) * lit

    def _gather_sky(self) -> np.ndarray:
        """The light from a sky of radiance 1, x, y and z, relative to open ground: (4, pixels)."""
        height, turn = (np.arange(_SKY_RAYS) + 0.5) / _SKY_RAYS, np.arange(_SKY_RAYS) * np.pi * (3 - 5**0.5)
        flat = np.sqrt(1 - height**2)
        directions = np.stack([flat * np.cos(turn), flat * np.sin(turn), height], 1).astype(np.float32)
        light = np.zeros((4, len(self._depth)), np.float32)
        for direction in directions:
            light += _column(1, *direction) * self._direct(direction[:, None], self._square.solids[1:])
        return light * (2 / _SKY_RAYS)

    def _gather_lamps(self, lamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The light that each lamp casts, and its glare in the lens: (lamps, pixels) each."""
        light, glare = [], []
        for lamp in lamps[:, :, None]:
            toward, sight = lamp - self._seen.points, lamp - self._eye
            light.append(self._direct(toward, self._square.solids, 1) / ((toward**2).sum(0) + 1) ** 1.5)
            glare.append(1e-5 / (((self._rays - sight / np.linalg.norm(sight)) ** 2).sum(0) + 3e-5))
        return np.stack(light), np.stack(glare)

    def _sun(self, index: int) -> np.ndarray:
        days = self._days(index)
        declination = 0.41 * np.sin(self._season + days / 58)
        half_day = np.arccos(-np.tan(_LATITUDE) * np.tan(declination))
        hour = 0.97 * half_day * (2 * (days % 1) / (1 - self._night) - 1)
        at_equator = np.cos(declination) * np.array([-np.sin(hour), np.tan(declination), np.cos(hour)])
        return _column(*rotation(_LATITUDE, 1, 2) @ at_equator)

    def _radiance(self, index: int, rng: np.random.Generator) -> np.ndarray:
        if self.is_night(index):
            lamps = _column(1, 0.62, 0.28) * rng.uniform(0.3, 0.6, 3).astype(np.float32)
            glow = _column(0.001, 0.001, 0.0015)
            light = lamps @ self._lamp_light + glow * self._sky_light[0]
            return self._albedo * light + lamps @ self._glare + glow * self._in_sky
        toward, cloud = self._sun(index), float(np.clip(rng.uniform(-1.2, 1.5), 0, 1))
        height = float(toward[2, 0])
        sun = np.exp(-_column(0.08, 0.12, 0.2) / (height + 0.03)) * (1 - cloud) ** 2
        sky = (_column(0.13, 0.17, 0.25) * (1 - cloud) + 0.3 * cloud) * (height + 0.02) ** 0.5
        off_ground = _column(0.3, 0.29, 0.25) * (sun * height + sky)
        people = np.stack([self._passer_by(rng) for _ in range(rng.integers(1, 7))])
        direct = self._direct(toward, np.concatenate([self._square.solids[1:], people]))
        if cloud:  # The soft edge of a cloud's shadow lies across the square.
            wave = rng.normal(0, 0.08, 3).astype(np.float32) @ self._seen.points + rng.uniform(0, 7)
            direct *= 1 - cloud * np.sin(wave) ** 2
        # A clear sky is brighter toward the sun, and an overcast one toward the zenith.
        from_sky = np.append(np.float32(0.7), 0.6 * (1 - cloud) * toward + _column(0, 0, 0.6 * cloud))
        light = sun * direct + sky * (from_sky @ self._sky_light)
        light += off_ground * (0.55 - 0.45 * self._seen.normals[2])
        radiance = self._albedo * light + 1.3 * sky * self._in_sky
        depth, numbers = cast(people, self._eye, self._rays, self._depth)
        met = np.flatnonzero(numbers >= 0)
        bodies = surfaces_at(people, self._eye + depth[met] * self._rays[:, met], numbers[met])
        clothes = rng.uniform(0.03, 0.5, (3, len(people)))[:, bodies.numbers]
        radiance[:, met] = clothes * (sun * np.maximum(toward.T @ bodies.normals, 0) + 0.7 * sky)
        return radiance

    def _passer_by(self, rng: np.random.Generator) -> np.ndarray:
        return solid(self._square.axes @ (rng.uniform(-11, 11), rng.uniform(-9, 8), 0.85), (0.3, 0.3, 0.9))

    def _through_lens(self, radiance: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """Blur and shift (3, pixels), and crop the margin: (H, W, 3)."""
        image = radiance.reshape(3, self._size[0] + 2 * self._margin, -1)
        for axis, (length, offset) in enumerate(zip(self._size, self._margin - 1 - shift, strict=True), 1):
            first, fraction = int(offset), offset % 1
            taps = np.convolve(_LENS_BLUR, (1 - fraction, fraction)).astype(np.float32)
            before = (slice(None),) * axis
            terms = (
                tap * image[*before, start : start + length] for start, tap in enumerate(taps, first) if tap
            )
            image = functools.reduce(np.add, terms)
        return np.stack(list(image), -1)
