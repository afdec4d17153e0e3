"""NumPy's medians."""

from typing import Any

import numpy as np


def median(a: Any, axis: Any = None, *, threads: int | None = None, **options: Any) -> Any:
    """``np.median``."""
    return np.median(a, axis, **options)


def nanmedian(a: Any, axis: Any = None, *, threads: int | None = None, **options: Any) -> Any:
    """``np.nanmedian``."""
    return np.nanmedian(a, axis, **options)
