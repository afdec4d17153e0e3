"""The progress of `illumination_statistics`, saved so that a second run skips the maps that are finished.

Pooled histograms cannot forget a map, and each map's own would be larger than its file. So progress is saved
in parts of a few seconds' work, and a file that changes or goes costs only the part that holds it.
"""

import collections
import copy
import time
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastintrinsic.runtime.errors import InputError
from fastintrinsic.sphere.pooled import IlluminationStatistics

SECONDS_PER_PART = 2.0
_PREFIX = "stats-part-"


class Checkpoint:
    """A folder of parts, for a run that wants the maps with these names and fingerprints."""

    def __init__(self, folder: Path, wanted: Iterable[tuple[str, str | None]]) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"checkpoint={str(folder)!r} is a file: give a folder")
        self.folder, self.unfinished = folder, collections.Counter(wanted)
        self._part: IlluminationStatistics | None = None
        self._due = time.monotonic() + SECONDS_PER_PART

    def resume(self) -> Iterator[IlluminationStatistics]:
        """The parts whose maps are all wanted and unchanged, which leave `unfinished`. The rest are deleted."""
        for path in sorted(self.folder.glob(f"{_PREFIX}*.json")):
            try:
                part = IlluminationStatistics.load(path)
                held = collections.Counter((one.name, one.fingerprint) for one in part.maps)
            except InputError:  # Damaged, or of another release.
                held = None
            if held and all(count <= self.unfinished[key] for key, count in held.items()):
                self.unfinished.subtract(held)
                yield part
            else:
                path.unlink(missing_ok=True)

    def add(self, measured: IlluminationStatistics) -> None:
        """Take in more maps, and save them when a part is due."""
        self._part = copy.deepcopy(measured) if self._part is None else self._part.merge(measured)
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> None:
        """Write the maps that are not yet in a part."""
        if self._part is not None:
            self._part.save(self.folder / f"{_PREFIX}{time.time_ns()}-{uuid.uuid4().hex[:8]}.json")
        self._part, self._due = None, time.monotonic() + SECONDS_PER_PART
