"""The amounts that questions name."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.frames import as_floats

# Questions are chosen to lower the variance of the location, plus this share of that of the scale.
SCALE_WEIGHT = 0.5


def read_amounts(amounts: Any, name: str) -> Floats:
    """Distinct finite numbers, in ascending order."""
    found = np.unique(as_floats(np.ravel(amounts), name))
    if not (len(found) and np.isfinite(found).all()):
        raise ValueError(f"{name} must be a list of finite numbers; got {amounts!r}.")
    return found


def round_off(values: Floats, tolerance: Floats) -> Floats:
    """Round each value to a step of 1 or 5 times a power of ten, moving it by at most tolerance."""
    widest = np.maximum(2 * tolerance, np.maximum(np.abs(values) * 1e-14, 1e-290))
    exponent = np.floor(np.log10(widest))
    digit = np.where(widest >= 5 * 10**exponent, 5.0, 1.0)
    # Dividing by a whole power of ten gives 0.3, where multiplying by 0.1 does not.
    up, down = 10 ** np.maximum(exponent, 0), 10 ** np.maximum(-exponent, 0)
    return np.round(values * down / (digit * up)) * digit * up / down + 0.0
