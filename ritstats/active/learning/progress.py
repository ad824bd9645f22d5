"""Whether more answers would pay: the present error by cross-validation, and where it is going."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ...arrays import Floats, Positions
from ...data.intervals import Intervals
from ...progress import progress
from .model import PoolModel
from .predictions import predict_anyway
from .thresholds import shows_spread

_FEWEST = 10
_SPLITS = ((2, 3), (8, 2))  # folds and repeats, for fits to a half and to seven eighths
_RESAMPLES = 400
_BATCHES_AHEAD = 4
_NEIGHBOURS, _EVEN_WEIGHT = 5000, 0.25
# Resampling cannot show the kinds of row that were never chosen. Their share in the standard
# error of log RMSE is this over the root of the rows, as measured on six public data sets.
_UNSEEN_ERROR = 1.2


@dataclass(frozen=True, repr=False, eq=False)
class Progress:
    """What ``ActiveLearner.progress`` found. Errors are root mean squares, in the units of y.

    Attributes
    ----------
    error : float
        The estimated error on the pool, with the answers so far.
    gain : float
        How much ``k`` more answers should lower it.
    n_answers, k : int
    frame : DataFrame
        ``estimate``, ``std_error``, ``lower`` and ``upper`` for the rows ``error``, ``next`` (the
        error after ``k`` more answers) and ``gain``.
    curve : DataFrame
        The same columns for the error, by the number of answers. ``projected`` marks those that
        were not cross-validated.
    level : float
    note : str
        Not empty if the estimator could not be fitted to some parts of the answers.

    Examples
    --------
    >>> import ritstats as rs
    >>> from sklearn.linear_model import Ridge
    >>> x = np.arange(100.0)
    >>> learner = rs.active.ActiveLearner(Ridge(), x).teach(range(0, 100, 5), np.sqrt(x[::5]))
    >>> learner.progress(10).frame.index.tolist()
    ['error', 'next', 'gain']
    """

    n_answers: int
    k: int
    frame: pd.DataFrame
    curve: pd.DataFrame
    level: float
    note: str

    @property
    def error(self) -> float:
        return float(self.frame.loc["error", "estimate"])

    @property
    def gain(self) -> float:
        return float(self.frame.loc["gain", "estimate"])

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the error by the number of answers, as :func:`ritstats.plots.progress` does."""
        import ritstats as rs

        return rs.plots.progress(self, ax=ax)

    def __repr__(self) -> str:
        error, gain = (
            self.frame.loc[row, ["estimate", "lower", "upper"]] for row in ("error", "gain")
        )
        now, low, high = (f"{float(f'{each:.3g}'):,.10g}" for each in error)
        share, least, most = gain / (self.error or 1.0)
        return (
            f"RMSE with {self.n_answers:,} answers: {now} ({self.level:.0%} interval {low} to "
            f"{high}).\n{self.k:,} more should lower it by {share:.1%} ({least:.1%} to {most:.1%})."
            f"\n{self.note}"
        ).strip()


class Answered(NamedTuple):
    """The labelled rows, what is known of them, and how many answers that took."""

    rows: Positions
    answers: Intervals
    n_answers: int


def estimate_progress(
    model: PoolModel, answered: Answered, k: int, level: float, rng: np.random.Generator
) -> Progress:
    """Fit a + b / sqrt(answers) to the held-out squared error at two sizes, and resample rows."""
    rows, answers, count = answered
    if len(rows) < _FEWEST:
        raise ValueError(
            f"Progress needs at least {_FEWEST} labelled rows, and there are {len(rows)}."
        )
    if not (answers.exact.all() or shows_spread(answers)):
        raise ValueError(
            "One value fits all the answers so far, so they do not show how much outcomes vary. "
            "Ask another round first."
        )
    predictions, note = _held_out(model, rows, answers, rng)
    weight = _share_of_pool(model.standardized, rows, rng)
    fitted_to = [count * (1 - 1 / folds) for folds, _ in _SPLITS]
    sizes = np.r_[fitted_to, count + k * np.arange(_BATCHES_AHEAD + 1)]

    def losses(values: Floats) -> Floats:
        centre, spread = values.mean(axis=0), values.var(axis=0)
        return np.array([np.mean((each - centre) ** 2, axis=0) + spread for each in predictions])

    if answers.exact.all():
        each, sway = losses(answers.lower[None]), np.ones(2)
    else:  # where y lies inside an interval depends on the noise, which is itself uncertain
        working = model.working_model(rows, answers)
        less, each, more = (
            losses(working.with_noise_moved(by).plausible_values()) for by in (-1, 0, 1)
        )
        sway = np.sqrt((more @ weight) / (less @ weight))
    resampled = [
        each @ (w := weight * rng.exponential(size=len(rows))) / w.sum() for _ in range(_RESAMPLES)
    ]
    draws = _curve(np.array(resampled) * sway ** rng.normal(size=(_RESAMPLES, 1)), sizes)
    # The weights undo the selection only in part, so what they changed counts as a further error.
    correction = (each[1] @ weight / each[1].mean()) ** 0.5 if each[1].any() else 1.0
    unseen = _UNSEEN_ERROR / np.sqrt(len(rows))
    draws *= np.exp(np.hypot(np.log(correction), unseen) * rng.normal(size=(_RESAMPLES, 1)))
    estimate = _curve((each @ weight)[None], sizes)[0]

    reach = np.exp(ndtri((1 + level) / 2) * np.log(np.maximum(draws, 1e-300)).std(axis=0))
    columns = ["estimate", "std_error", "lower", "upper"]
    table = np.column_stack([estimate, draws.std(axis=0), estimate / reach, estimate * reach])
    gains, tails = draws[:, 2] - draws[:, 3], [(1 - level) / 2, (1 + level) / 2]
    gain = [estimate[2] - estimate[3], gains.std(), *np.quantile(gains, tails)]
    frame = pd.DataFrame([*table[2:4], gain], ["error", "next", "gain"], columns)
    curve = pd.DataFrame(table, pd.Index(sizes.round().astype(int), name="answers"), columns)
    return Progress(count, k, frame, curve.assign(projected=sizes >= count), level, note)


def _held_out(
    model: PoolModel, rows: Positions, answers: Intervals, rng: np.random.Generator
) -> tuple[list[Floats], str]:
    """For each way of splitting, (repeats, rows) predictions by fits that did not see the row."""
    found, parts, failures = [np.empty((repeats, len(rows))) for _, repeats in _SPLITS], [], []
    for (folds, _), repeats in zip(_SPLITS, found, strict=True):
        for predictions in repeats:
            fold = rng.permutation(len(rows)) % folds
            parts += [(predictions, fold == each) for each in range(folds)]
    for predictions, out in progress(parts, "Cross-validating"):
        known = rows[~out], answers[~out]
        fit = partial(model.fit, *known)
        predictions[out], failure = predict_anyway(model, fit, *known, model.pool, rows[out])
        failures += [failure] if failure else []
    if not failures:
        return found, ""
    return found, (
        f"In {len(failures)} of {len(parts)} fits the learner's own Bayesian regression stood in "
        f"for the estimator. The cause: {failures[-1]}"
    )


def _share_of_pool(points: Floats, rows: Positions, rng: np.random.Generator) -> Floats:
    """Chosen rows are no random sample, so each counts for the rows to which it is nearest."""
    from sklearn.metrics import pairwise_distances_argmin

    if not points.shape[1]:
        return np.full(len(rows), 1 / len(rows))
    others = np.delete(np.arange(len(points)), rows if len(points) >= 2 * len(rows) else [])
    some = rng.permutation(others)[: max(_NEIGHBOURS, 4 * len(rows))]
    _, first, twin = np.unique(points[rows], return_index=True, return_inverse=True, axis=0)
    nearest = pairwise_distances_argmin(points[some], points[rows[first]])
    share = (np.bincount(nearest, minlength=len(first)) / np.bincount(twin))[twin] / len(some)
    return (share + _EVEN_WEIGHT / len(rows)) / (1 + _EVEN_WEIGHT)


def _curve(squares: Floats, sizes: Floats) -> Floats:
    """The RMSE at each size, from its square at the first two. It can neither rise nor vanish."""
    (early, late), inverse = squares.T[..., None], sizes**-0.5
    slope = np.clip((early - late) / (inverse[0] - inverse[1]), 0, late / inverse[1])
    return np.sqrt(np.hstack([early, late + slope * (inverse[1:] - inverse[1])]))
