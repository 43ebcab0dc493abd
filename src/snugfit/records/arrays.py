"""Names for the kinds of NumPy array that pass between the floors, and two small helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def finite(value: float | np.floating) -> float | None:
    """The value as JSON can hold it: `None` in place of NaN or infinity."""
    return float(value) if np.isfinite(value) else None


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    return np.asarray(np.quantile(values, shares, weights=weights, method="inverted_cdf"))
