"""The functions that a formula can call.

Most are formulaic's. Those that remember the fitted rows take ``_state``, and learn it under the
frequency weights ``_counts`` as they would from copies of the rows.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms

from ...arrays import Floats, Mask

Counts = Floats | None


@dataclass(frozen=True)
class AsFactor:
    """What ``C(...)`` returns: values to be coded as a factor."""

    data: Any
    contrasts: Any = None
    levels: Any = None
    spans_intercept: bool = True


class BeyondRange(Exception):
    """Rows outside the range on which a B-spline is defined."""

    def __init__(self, rows: Mask, low: float, high: float) -> None:
        self.rows, self.low, self.high = rows, low, high


def _hashed(data: Any, levels: int, contrasts: Any = None, **options: Any) -> AsFactor:
    codes = np.asarray(transforms.hashed(data, levels, contrasts, **options).__wrapped__)
    return AsFactor(codes, contrasts, range(levels), options.get("spans_intercept", False))


def _scale(
    x: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, _state: Any, _counts: Counts
) -> Any:
    if _counts is not None:
        x = np.asarray(x, dtype=float)
        center = _counts @ x / _counts.sum() if center is True else center
        if scale is True:
            scale = np.sqrt(_counts @ (x - center) ** 2 / (_counts.sum() - ddof))
    return transforms.scale(x, center, scale, ddof, _state=_state)


def _standardize(
    x: Any, center: Any = True, rescale: Any = True, ddof: float = 0, **memory: Any
) -> Any:
    return _scale(x, center, rescale, ddof, **memory)


def _poly(x: Any, degree: int = 1, raw: bool = False, *, _state: Any, _counts: Counts) -> Any:
    if _counts is not None and not raw:
        x, means, norms = np.asarray(x, dtype=float), {}, {}
        before, current = np.zeros(len(x)), np.ones(len(x))
        for k in range(degree + 1):  # Stieltjes' recurrence for orthogonal polynomials
            norms[k] = _counts @ current**2
            means[k] = _counts @ (x * current**2) / norms[k]
            following = (x - means[k]) * current - norms[k] / norms.get(k - 1, 1) * before
            before, current = current, following
        _state.update(alpha=means, norms2=norms)
    return transforms.poly(x, degree, raw, _state=_state)


def _b_spline(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
    *,
    _state: Any,
    _counts: Counts,
) -> Any:
    x = np.asarray(x, dtype=float)
    low = _state.get("lower_bound", np.nanmin(x) if lower_bound is None else lower_bound)
    high = _state.get("upper_bound", np.nanmax(x) if upper_bound is None else upper_bound)
    outside = (x < low) | (x > high)
    if extrapolation == "raise" and outside.any():
        raise BeyondRange(outside, low, high)
    n_knots = (df or 0) - degree - include_intercept
    if _counts is not None and knots is None and n_knots > 0:
        used = ~outside | (extrapolation == "extend")
        df, knots = None, _quantiles(x[used], _counts[used], n_knots).tolist()
    options = degree, include_intercept, low, high, extrapolation
    return transforms.basis_spline(x, df, knots, *options, _state=_state)


def _quantiles(x: Floats, counts: Floats, how_many: int) -> Floats:
    """Evenly spaced inner quantiles of the copied rows, interpolated as NumPy's are."""
    order = np.argsort(x)
    ranks = np.linspace(0, counts.sum() - 1, how_many + 2)[1:-1]
    around = np.searchsorted(counts[order].cumsum(), [np.floor(ranks), np.ceil(ranks)], "right")
    below, above = x[order][around]
    return below + ranks % 1 * (above - below)


def _cubic_spline(spline: Any, x: Any, *args: Any, _state: Any, _counts: Counts, **kw: Any) -> Any:
    """Its knots depend on the distinct values alone, so only its centring needs the counts."""
    if _counts is not None and "center" in [v for v in (*args, *kw.values()) if isinstance(v, str)]:
        spline(x, *args, **kw, _state=_state)
        free = spline(x, *args, **kw, _state={**_state, "constraints": None})
        _state["constraints"] = np.array([[_counts @ c / _counts.sum() for c in free.values()]])
    return spline(x, *args, **kw, _state=_state)


def _interval(*args: Any, **options: Any) -> None:
    raise ValueError(
        "interval() states the outcome, so it belongs on the left of ~. A covariate must be a "
        "number or a factor: use the interval's midpoint, or its label as a factor."
    )


def _offset(*args: Any) -> None:
    raise ValueError("offset() must be a term of its own, as in y ~ x + offset(2 * np.log(z)).")


WITH_MEMORY: dict[str, Any] = {
    "center": partial(_scale, scale=False),
    "scale": _scale,
    "standardize": _standardize,
    "poly": _poly,
    "bs": _b_spline,
    **{name: partial(_cubic_spline, transforms.TRANSFORMS[name]) for name in ("cr", "cs", "cc")},
}
FUNCTIONS = {
    **transforms.TRANSFORMS,
    **WITH_MEMORY,
    "C": AsFactor,
    "hashed": _hashed,
    "exp10": partial(np.power, 10.0),  # formulaic's is x ** 10
    "interval": _interval,
    "offset": _offset,
}
