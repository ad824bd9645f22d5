"""Arguments that mark out the scale of an outcome: the edges of brackets, and its range."""

from typing import Any

import numpy as np

from ..arrays import Floats
from .frames import as_floats
from .messages import list_values


def as_edges(edges: Any) -> Floats:
    """The checked edges of a set of brackets."""
    cuts = as_floats(edges, "edges")
    if len(cuts) < 2 or not (cuts[1:] > cuts[:-1]).all():
        raise ValueError(
            f"edges must be two or more increasing numbers; got [{list_values(cuts, 30)}]. "
            "Use -inf or inf for an open end."
        )
    return cuts


def as_bounds(bounds: Any) -> tuple[float, float]:
    """The checked range of an outcome. None, for the pair or for one side, is no limit."""
    pair = as_floats([None, None] if bounds is None else bounds, "bounds")
    if len(pair) != 2 or pair[0] >= pair[1]:
        raise ValueError(f"bounds must be (lowest, highest), in that order; got {bounds!r}.")
    return float(np.fmax(pair[0], -np.inf)), float(np.fmin(pair[1], np.inf))
