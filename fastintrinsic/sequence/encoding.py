"""How a sequence's stored values stand for light, and for the signal ``i`` that is decomposed."""

from dataclasses import dataclass

import numpy as np

from fastintrinsic.ops.transfer import Transfer, to_linear


@dataclass(frozen=True)
class Signal:
    """``i = ln(max(linear, floor))``, or the linear value itself when ``floor`` is None (additive model)."""

    transfer: Transfer
    floor: float | None

    def of(self, stored: np.ndarray) -> np.ndarray:
        """The signal of stored values, in NumPy."""
        linear = to_linear(stored, self.transfer)
        return linear if self.floor is None else np.log(np.maximum(linear, self.floor))
