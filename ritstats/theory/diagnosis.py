"""Whether a user's intervals look like the paper's, and so which estimator suits them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..arrays import Floats, Mask
from ..data.intervals import Intervals
from ..data.messages import check_choice, describe_rows, list_kinds
from ..data.target import as_intervals
from ..linear.regressor import LinearRegressor
from ..summary import Summary
from .setting import SIGNIFICANCE, read_significance
from .skew import suggest_log_family

_LEAST_ROWS = 10

_KINDS = {
    "random": "random intervals, as in Eq. 3",
    "clipped": "intervals clipped to a range",
    "brackets": "fixed brackets",
    "exact": "exact values",
    "other": "intervals that do not follow Eq. 3",
}
_ADVICE = {
    "random": "The midpoint is unbiased under Eq. 3, so loss='mid_mse' estimates the mean. LM "
    "does too unless the noise is skewed, and is far more precise when there is little noise. "
    "The widths cannot show whether y is as likely anywhere inside its interval, which both need.",
    "noise-free": "One fit lies inside every interval, as Theorems 4.1 and 4.2 assume. LM suits "
    "this best, and the likelihood has no maximum.",
    "symmetric": "There is noise, and no sign of skew. Least squares on the midpoint estimates the "
    "mean even if a skew went unseen. LM needs symmetry, and is more precise under little noise.",
    "skewed": "The noise is skewed, so LM does not estimate the mean. The midpoint is unbiased "
    "under Eq. 3, so least squares on it does.",
    "clipped": "Clipping biases the midpoints and the ends, and with them every selection rule. "
    "It leaves LM unchanged while predictions stay inside the range.",
    "from zero": "Intervals that pile up on 0 alone may be event times between visits, for which "
    "LM is biased. The likelihood is right for those, and for clipped intervals too.",
    "brackets": "With shared edges LM can stop on an edge and show no effect, and midpoints are "
    "biased. The likelihood needs only the right family: compare a few by AIC.",
    "exact": "Every value is exact, so this is ordinary regression.",
    "other": "The paper's guarantees do not apply. The likelihood serves any interval that was "
    "chosen without regard to where y lies inside it; identified_set assumes nothing.",
}
_ESTIMATORS = {
    **dict.fromkeys(["random", "noise-free", "clipped"], "LinearRegressor(loss='lm')"),
    **dict.fromkeys(["symmetric", "skewed", "exact"], "LinearRegressor(loss='mid_mse')"),
    **dict.fromkeys(["from zero", "brackets", "other"], "LikelihoodRegressor()"),
}


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What ``diagnose`` found.

    Attributes
    ----------
    kind : {"random", "clipped", "brackets", "exact", "other"}
        ``"random"`` means that nothing contradicts Eq. 3.
    estimator, advice : str
        The estimator that suits the data, and why.
    q : float
        The estimate of the largest width. NaN unless the kind is random or clipped.
    q_interval : (float, float)
        Its confidence interval, at 1 - significance. Clipping leaves no upper limit.
    width_p_value : float
        From Kolmogorov's test that the widths follow Eq. 3.
    bounds : (float, float)
        Where the ends pile up; infinite on a side without clipping.
    shared_edges : float
        The share of the finite ends that another row has too.
    noise : {"none", "symmetric", "skewed"} or None
        About a linear model; given ``X``, for the random kind.
    counts : dict
        The rows of each kind.
    family : {"lognormal", "weibull"} or None
        The log family that suits y, if that is positive and skewed to the right.

    Examples
    --------
    >>> import ritstats as rs
    >>> diagnose(rs.simulate.brackets(np.linspace(0, 49, 500), [0, 10, 25, 50])).kind
    'brackets'
    """

    kind: str
    estimator: str
    advice: str
    q: float
    q_interval: tuple[float, float]
    width_p_value: float
    bounds: tuple[float, float]
    shared_edges: float
    noise: str | None
    counts: dict[str, int]
    family: str | None = None

    def _summary(self) -> Summary:
        rows = list_kinds(self.counts)
        facts = {"Rows": rows, "Looks like": _KINDS[self.kind], "Use": self.estimator}
        if self.noise:
            facts["Noise"] = self.noise
        figures = {
            "q": self.q,
            "q, lower limit": self.q_interval[0],
            "q, upper limit": self.q_interval[1],
            "p-value of the widths under Eq. 3": self.width_p_value,
            "share of ends that are shared": self.shared_edges,
            "clipped below at": self.bounds[0],
            "clipped above at": self.bounds[1],
        }
        table = pd.Series({k: v for k, v in figures.items() if np.isfinite(v)}, dtype=float)
        return Summary("Diagnosis of the intervals", facts, table.to_frame("value"), [self.advice])

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def diagnose(
    y: Any, X: Any = None, *, significance: float = SIGNIFICANCE, missing: str = "raise"
) -> Diagnosis:
    """Ask whether intervals follow Eq. 3, are clipped or are fixed brackets, and what to fit.

    Ends that were rounded are allowed for, if the widest interval spans at least six steps.

    Parameters
    ----------
    y : Intervals, array or frame of shape (n, 2), or interval column
        One row for each independent observation. Rows open at both ends are only counted.
    X : frame or array of shape (n, p), optional
        Covariates, to ask also whether the noise about a linear model is absent or skewed.
        A log family is then suggested only for a skew that they do not explain.
    significance : float
        The chance that data from Eq. 3 are called something else.
    missing : {"raise", "drop"}
        What to do with rows that lack a target or a covariate.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from ritstats import simulate
    >>> y = np.linspace(0, 50, 500)
    >>> found = diagnose(simulate.intervals(y, q=30, bounds=(0, 50), random_state=0))
    >>> found.kind, found.bounds, round(found.q)
    ('clipped', (0.0, 50.0), 30)
    >>> diagnose(simulate.brackets(y, [0, 10, 25, 50])).estimator
    'LikelihoodRegressor()'
    >>> pay = np.random.default_rng(0).lognormal(3.5, 0.6, 500)
    >>> diagnose(simulate.brackets(pay, [0, 20, 30, 50, 80, np.inf])).estimator
    "LikelihoodRegressor(family='lognormal')"
    """
    significance, given = read_significance(significance), as_intervals(y)
    check_choice("missing", missing, ["raise", "drop"])
    if missing == "raise" and given.missing.any():
        raise ValueError(
            f"The target is missing in {describe_rows(given.missing)}. Pass missing='drop' to "
            "leave those rows out."
        )
    informative = np.isfinite(given.lower) | np.isfinite(given.upper)
    target = given[informative]
    if len(target) < _LEAST_ROWS:
        raise ValueError(
            f"A diagnosis needs at least {_LEAST_ROWS} rows; got {len(target)} with a finite end."
        )
    ends = _Ends(target)
    bounds, step, clipped = (-np.inf, np.inf), 0.0, np.zeros(len(target), bool)
    if target.exact.all():
        kind = "exact"
    elif ends.are_brackets():
        kind = "brackets"
    elif not np.isfinite(target.width).all():
        kind = "other"
    else:
        step = ends.step if 6 * ends.step <= target.width.max() else 0.0
        bounds, clipped = ends.clipping(significance / 4)
        kind = "clipped" if clipped.any() else "random"
    p_value = _test_widths(target.width, clipped, step)
    # Answers to one threshold each reach one end of the range. Clipping spares some rows, or
    # leaves some with the whole range.
    one_threshold = clipped.all() and target.width.max() < bounds[1] - bounds[0] < np.inf
    if kind in ("random", "clipped") and (p_value < significance / 2 or one_threshold):
        kind, bounds = "other", (-np.inf, np.inf)

    q, q_interval = np.nan, (np.nan, np.nan)
    if kind in ("random", "clipped"):
        widest, power = float(target.width.max()), 1 / (2 * len(target))
        q = widest * (1 + power)  # unbiased, since (widest / q)^2n is uniform
        most = (widest + step) / significance**power if kind == "random" else np.inf
        q_interval = widest - 2 * step, most
    noise = None
    if X is not None and kind == "random":
        noise = _read_noise(X, given, missing, significance)
    case = "noise-free" if noise == "none" else noise or kind
    if bounds == (0, np.inf):
        case = "from zero"
    estimator, advice = _ESTIMATORS[case], _ADVICE[case]
    if family := None if case == "noise-free" else suggest_log_family(given, X):
        likelihood = f"LikelihoodRegressor(family={family!r})"
        estimator = likelihood if kind == "exact" or "Likelihood" in estimator else estimator
        advice += f" y is positive and skewed to the right: a log family, {family!r}, fits it "
        advice += "better than the normal distribution does."
    return Diagnosis(
        kind=kind,
        estimator=estimator,
        advice=advice,
        q=q,
        q_interval=q_interval,
        width_p_value=p_value,
        bounds=bounds,
        shared_edges=ends.shared,
        noise=noise,
        counts=given.count_kinds(),
        family=family,
    )


class _Ends:
    """The ends of the intervals, numbered so that those equal but for float error are the same."""

    def __init__(self, target: Intervals) -> None:
        self.target = target
        values, codes = np.unique(np.asarray(target), return_inverse=True)
        with np.errstate(invalid="ignore"):
            gaps = np.diff(values)
            apart = ~(gaps < 8 * np.spacing(np.abs(values[np.isfinite(values)]).max(initial=0)))
        self.codes = np.append(0, apart.cumsum())[codes].reshape(-1, 2)
        self.n_edges = int(apart.sum()) + 1
        counted = np.isfinite(np.asarray(target))
        counted[:, 1] &= ~target.exact
        uses = np.bincount(self.codes[counted])
        self.shared = float(uses[uses > 1].sum() / uses.sum()) if len(uses) else np.nan
        # Ties inside the range are the sign of rounding; the least gap is then its step.
        self.step = float(gaps[apart].min()) if (uses[1:-1] > 1).any() else 0.0

    def are_brackets(self) -> bool:
        """Whether the rows repeat a few intervals, far fewer than rounded ends would form."""
        pairs = self.codes[~self.target.exact] @ [self.n_edges, 1]
        pairs, repeats = np.unique(pairs, return_counts=True)
        lower, upper = np.divmod(pairs, self.n_edges)
        if (upper[:-1] <= lower[1:]).all():
            return bool(repeats.mean() >= 1.5)
        n_edges = len(np.union1d(lower, upper))
        return bool(repeats.mean() >= 3 and np.median(repeats) > 1 and len(pairs) <= 3 * n_edges)

    def clipping(self, significance: float) -> tuple[tuple[float, float], Mask]:
        """The least and greatest end, where rows pile up on them, and those rows."""
        low = self._pile(self.target.lower, self.codes, significance)
        high = self._pile(-self.target.upper, -self.codes[:, ::-1], significance)
        least = float(self.target.lower.min()) if low.any() else -np.inf
        return (least, float(self.target.upper.max()) if high.any() else np.inf), low | high

    def _pile(self, ends: Floats, codes: np.ndarray, significance: float) -> Mask:
        # Under Eq. 3 ends thin out towards the least, so rounding gives it at most its share of
        # those nearby. Copies of one row are no pile.
        on_edge = codes[:, 0] == codes[:, 0].min()
        steps = max(self.target.width.max() / 10 // self.step, 2) if self.step else np.inf
        reach = (steps + 0.5) * self.step if self.step else 0.0
        nearby = np.count_nonzero(on_edge | (ends <= ends.min() + reach))
        p_value = stats.binom.sf(on_edge.sum() - 2, nearby - 1, 1 / (steps + 1))
        return on_edge & (p_value < significance and np.ptp(codes[on_edge, 1]) > 0)


def _test_widths(width: Floats, clipped: Mask, step: float) -> float:
    """Under Eq. 3, the squares of the other widths over the largest are uniform.

    Rounding moves a width by -1 to +2 steps, and each is given the benefit of that. A clipped
    row's width is unknown, so each tail is then tested in the way that clipping cannot cause:
    too many narrow rows among all, and too many wide ones among those that it spared.
    """
    widest, n = width.max(), len(width) - 1
    if not 0 < widest < np.inf:
        return 0.0
    others = np.sort(width[~clipped])[:n]
    rank = np.arange(1, len(others) + 1)
    distance = (rank / n - ((others + step) / (widest - 2 * step)) ** 2).max(initial=0)
    p_value, spared = stats.kstwo.sf(distance, n), np.sort(width[~clipped])
    if (m := len(spared) - 1) > 0 and spared[-1] > 0:
        least = (np.maximum(spared[:-1] - 2 * step, 0) / (spared[-1] + step)) ** 2
        p_value = min(p_value, stats.kstwo.sf((least - np.arange(m) / m).max(), m))
    return float(p_value)


def _read_noise(X: Any, target: Intervals, missing: str, significance: float) -> str:
    bounded = np.isfinite(target.width)
    if LinearRegressor(missing=missing).fit(X, target).loss_ <= 1e-9 * target.width[bounded].max():
        return "none"
    target = as_intervals(np.where(bounded[:, None], np.asarray(target), np.nan))
    # The midpoint's own error is symmetric, so its residuals have the third moment of the noise.
    fit = LinearRegressor(loss="mid_mse", missing="drop").fit(X, target)
    residuals = target.midpoint - fit.predict(X)
    residuals = stats.zscore(residuals[~np.isnan(residuals)])
    influence = residuals**3 - 3 * residuals
    return "skewed" if stats.ttest_1samp(influence, 0).pvalue < significance else "symmetric"
