"""A spline under right truncation, where only its form tells what lies beyond every window."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .newton import NoMaximumError, climb
from .spline import SplineFit

_LARGEST_ERROR = 1.0  # of the baseline's mean height
_MOST_INFLATION = 2.0  # of that error by the windows, where it is larger
_LEAST_GAIN = 1.92  # a likelihood-ratio test at 5%
_FAR_BELOW = 30.0  # in h


def with_known_level(fit_with: Callable[..., SplineFit], knots: Any, is_all: bool) -> SplineFit:
    """The fit from a straight line, by default with as many knots as leave that share known.

    ``is_all`` says that every row is truncated.
    """
    try:
        line = fit_with(0)
    except NoMaximumError:
        fit_with(0, window=None)  # this raises if the windows are not the cause
    else:
        counts = (None, 2, 1, 0) if knots is None else (knots,)
        for count in () if is_all and _may_be_lower_tail(line) else counts:
            with suppress(NoMaximumError):
                if _knows_level(fit := fit_with(count, line)):
                    return fit
    way_out = "Fit" if knots is None else "Leave out knots=, or fit"
    raise ValueError(
        "The rows are truncated on the right, and cannot tell what share lies beyond the latest "
        f"window, on which the curve and the coefficients depend. {way_out} a family with "
        "LikelihoodRegressor. rs.turnbull gives the curve within the windows."
    )


def _may_be_lower_tail(fit: SplineFit) -> bool:
    """Whether the rows are about as likely if every window sees only the far lower tail."""
    bare = replace(fit.likelihood, Z=fit.Z[:, :0])
    tops = bare.ends[1].b
    start = fit.gamma - (tops @ fit.gamma).max() - _FAR_BELOW
    with suppress(NoMaximumError):
        far = climb(bare, bare.at(start, np.zeros(0)))
        gain = (fit.value - far.value) * fit.sampling.copies.mean()
        return bool(gain < _LEAST_GAIN and (tops @ far.gamma).max() < -_FAR_BELOW / 6)
    return False


def _knows_level(fit: SplineFit) -> bool:
    whole = replace(fit, likelihood=replace(fit.likelihood, ends=fit.likelihood.ends[:1]))
    own, least = (
        np.array([each.inverse_information[at, at].mean() for at in fit.places]) ** 0.5
        for each in (fit, whole)
    )
    return bool((own < np.maximum(_LARGEST_ERROR, _MOST_INFLATION * least)).all())
