"""The strip of frames' brightness that pages and plots show."""

import numpy as np

from fastintrinsic.sequence.record import Report

_MOST_COLUMNS = 600


def brightness_columns(report: Report) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The first position of each of a bounded number of runs of frames, and the runs' brightness.

    That is the level of the brightest "used" and the brightest "skipped" frame in each, or NaN without one.
    """
    count, used = len(report.names), report.used
    columns = min(count, _MOST_COLUMNS)
    firsts = np.arange(columns) * count // columns
    return firsts, {
        label: np.fmax.reduceat(np.where(among, report.brightness, np.nan), firsts)
        for label, among in {"used": used, "skipped": ~used}.items()
    }
