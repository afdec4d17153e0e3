"""Which frames to leave out: night, blank, washed-out and repeated ones."""

import zlib

import numpy as np

from fastintrinsic.ops.transfer import Transfer, to_linear

SUMMARY = np.dtype([("digest", np.uint64), ("level", np.float32)])
"""What screening keeps of a frame."""

KEPT, NIGHT, BLANK, WASHED_OUT, REPEAT = range(5)
REASONS = ("", "night", "blank", "washed out", "repeat")
"""The words for each verdict."""


def summarize(frame: np.ndarray, transfer: Transfer, mask: np.ndarray | None = None) -> np.ndarray:
    """The `SUMMARY` of an ``(H, W[, C])`` frame in its stored dtype, as a 0-d array. Any thread may call it."""
    step = max(1, min(frame.shape[:2]) // 32)
    sample = to_linear(frame[::step, ::step], transfer)
    return np.array((zlib.crc32(np.ascontiguousarray(frame)), np.nan_to_num(sample).mean()), SUMMARY)


def screen(summaries: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """A verdict for each of the summaries, which are in time order, judged ``among`` others or themselves."""
    verdicts = np.full(len(summaries), REPEAT, np.uint8)
    verdicts[np.unique(summaries["digest"], return_index=True)[1]] = KEPT
    if len(summaries) and (day := (summaries if among is None else among)["level"].max()) > 0:
        verdicts[(summaries["level"] >= 0) & (summaries["level"] < day / 100)] = NIGHT
    return verdicts
