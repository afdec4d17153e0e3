"""The connected parts of a pixel grid whose links may be cut one by one."""

import numpy as np

from fastintrinsic.runtime.jit import inline, kernel


@inline
def _root(parents: np.ndarray, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@kernel
def label_parts(across: np.ndarray, down: np.ndarray, labels: np.ndarray, parents: np.ndarray) -> int:
    """Number the parts from 1, in raster order, where ``labels`` is not 0, and return how many there are.

    Each run of linked pixels in a row gets a provisional label, and runs are united through their links up.
    """
    runs = parents[0] = 0
    for y in range(len(labels)):
        row, above, united = labels[y], labels[y - 1], 0
        for x in range(len(row)):
            if not row[x]:
                continue
            if x == 0 or not across[y, x - 1]:
                runs, united = runs + 1, 0
                parents[runs] = runs
            row[x] = runs
            if y and above[x] != united and down[y - 1, x]:
                united = above[x]
                first, second = _root(parents, united), _root(parents, runs)
                parents[max(first, second)] = min(first, second)
    count = 0
    for run in range(1, runs + 1):
        count += parents[run] == run
        parents[run] = count if parents[run] == run else parents[parents[run]]
    for row in labels:
        for x in range(len(row)):
            row[x] = parents[np.uintp(row[x])]
    return count


@kernel
def center_parts(
    planes: np.ndarray, labels: np.ndarray, sums: np.ndarray, scale: float, out: np.ndarray
) -> None:
    """Write a grid's values, less their part's mean and times ``scale``. ``sums`` is ``(parts + 1, 2)`` zeros."""
    for y in range(len(labels)):
        current, whole, count = 0, 0.0, 0
        for x in range(labels.shape[1] + 1):
            label = labels[y, x] if x < labels.shape[1] else 0
            if label != current:
                sums[current, 0] += whole
                sums[current, 1] += count
                current, whole, count = label, 0.0, 0
            whole, count = whole + planes[x & 1, y + 1, x >> 1], count + 1
    for part in range(1, len(sums)):
        sums[part, 0] /= sums[part, 1]
    for y in range(len(labels)):
        for x in range(labels.shape[1]):
            label = np.uintp(labels[y, x])
            out[y, x] = scale * (planes[x & 1, y + 1, x >> 1] - sums[label, 0]) if label else 0.0
