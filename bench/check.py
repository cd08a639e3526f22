"""Judges an output against the float32 reference."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# In float32 PyTorch's output is the reference itself, which leaves room only for another order of summation.
FLOAT32_ERROR = 1e-4


def relative_error(output: NDArray[Any], reference: NDArray[Any]) -> float:
    if output.shape != reference.shape or not np.isfinite(output).all():
        return float("inf")
    wide = reference.astype(np.float64)
    return float(np.linalg.norm(output - wide) / np.linalg.norm(wide))


def allowed_error(pytorch_error: float) -> float:
    """Twice what PyTorch itself loses at the same precision."""
    return max(2 * pytorch_error, FLOAT32_ERROR)
