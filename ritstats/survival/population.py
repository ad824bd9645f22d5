"""The population behind a truncated sample, by which a fit is compared with Turnbull's estimate."""

from collections.abc import Callable

import numpy as np

from ..arrays import Floats
from ..data.truncation import Window, typical_windows
from ..prediction.quantities import Quantity
from .estimate import Turnbull

_ROUNDS = 50


def as_population(
    estimate: Turnbull, weight: Floats, window: Window, value: Callable[[Quantity], Floats]
) -> tuple[Floats, Window]:
    """The shares and windows that make a truncated fit's average comparable with the estimate.

    The estimate is of the population inside one range of y. A row stands for more of that, the
    less likely the fit makes it to be seen through a random window. The chances of the windows
    depend in turn on the rows, so the two are scaled alternately. ``value`` gives a quantity in
    each row.
    """

    def chance(lower: float, upper: float) -> Floats:
        ends = (np.full(len(weight), end) for end in (lower, upper))
        return np.maximum(value(Quantity("probability", 0.5, *ends)), 1e-100)

    windows, counts = typical_windows(window, weight)
    chances, share = np.array([chance(*each) for each in windows]), weight
    for _ in range(_ROUNDS):
        share = weight / (counts / (chances @ share) @ chances)
        share /= share.sum()
    lower, upper = estimate._only.fit.cells.seen[0]
    share *= chance(lower, upper)
    return share / share.sum(), (np.full(len(weight), lower), np.full(len(weight), upper))
