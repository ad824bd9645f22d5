"""From a sample to a semiparametric fit, with the errors that say why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats, Mask, Positions
from ..data.messages import list_values
from ..data.sample import Rows, Sample
from ..data.truncation import window_of
from ..numerics.basis import Basis, RankError
from ..numerics.matrix import Matrix
from .baselines import Baseline, Smooth, Steps
from .cells import find_cells, observed, split_by
from .inference import BaselineFit
from .links import Link
from .newton import NoMaximumError
from .predictions import Semiparametric
from .right_truncation import with_known_level
from .spline import Spline, SplineFit, SplineLikelihood, on_axis, place_knots
from .step_fit import MOST_STRATA, StepFit
from .steps import StepLikelihood

_LARGEST_ERROR = 1e4  # of a whitened coefficient; beyond it the likelihood is flat
_MOST_CELLS, _MOST_SPLINES, _FEWEST_IN_STRATUM = 2**28, 100, 10


@dataclass(frozen=True)
class Settings:
    """``knots`` is None, a number of interior knots, or their places in the units of y."""

    link: Link
    is_spline: bool
    knots: Any
    log: bool
    random_state: Any


@dataclass(frozen=True)
class Fitted:
    """A fit to some ``columns`` of the sample's covariates.

    Attributes
    ----------
    levels : array
        The codes of the strata, in the order of ``baselines``.
    basis : Basis
        It whitens the covariates. Its first column, the intercept, is left to the baseline.
    absorbed : array
        The coordinates in it of the part of the offset that the fit's parameters include.
    """

    sample: Sample
    settings: Settings
    columns: Mask
    levels: Positions
    basis: Basis
    absorbed: Floats
    fit: BaselineFit
    baselines: list[Baseline]
    llf: float

    @property
    def to_coefficients(self) -> Floats:
        """The map from the fit's parameters to the coefficients in the user's units."""
        slopes = self.settings.link.sign * self.basis.transform[1:, 1:]
        size = len(self.fit.inverse_information) - len(slopes)
        return np.hstack([np.zeros((len(slopes), size)), slopes])

    @property
    def coefficients(self) -> Floats:
        return self.settings.link.sign * self.basis.transform[1:, 1:] @ self._theta

    @property
    def _theta(self) -> Floats:
        return self.fit.theta - self.absorbed[1:]

    def without(self, columns: Any) -> "Fitted":
        """The fit with some columns left out."""
        kept = ~np.isin(range(len(self.columns)), columns)
        return fit_baseline(self.sample, self.settings, kept, self.fit)

    def distribution(self, rows: Rows) -> Semiparametric:
        Z, members = self.basis.on(dense(rows))[:][:, 1:], [slice(None)]
        if "strata" in rows.matrices:
            code = stratum_codes(rows)
            if (is_new := ~np.isin(code, self.levels)).any():
                raise ValueError(
                    f"The fit had no rows in the stratum of {rows.name_rows(is_new)}, so it has no "
                    "baseline for them."
                )
            members = split_by(np.searchsorted(self.levels, code), len(self.levels))  # type: ignore[assignment]
        offset = self.settings.link.sign * rows.numbers.get("offset", 0.0) - self.absorbed[0]
        eta = Z @ self._theta + offset
        return Semiparametric(self.baselines, members, eta, Z, self.fit, window_of(rows))


def dense(rows: Rows) -> Floats:
    if not isinstance(rows.X, Matrix):
        return rows.X
    if rows.X.size > _MOST_CELLS:
        raise ValueError(
            f"The indicators of {rows.X.shape[1]:,} columns in {len(rows):,} rows pass the limit "
            "of 2 GiB. Give the long factor as strata=, or merge its levels."
        )
    return rows.X.toarray()


def stratum_codes(rows: Rows) -> Positions:
    indicators = rows.matrices.get("strata", np.empty((len(rows), 0)))
    return (indicators @ np.arange(indicators.shape[1], dtype=float)).astype(np.intp)


def fit_baseline(
    sample: Sample,
    settings: Settings,
    columns: Mask | None = None,
    larger: BaselineFit | None = None,
) -> Fitted:
    """The maximum likelihood fit, by default to all columns. It keeps a ``larger`` fit's knots."""
    X = dense(sample) if columns is None else dense(sample)[:, columns]
    columns = np.ones(X.shape[1], dtype=bool) if columns is None else columns
    names, stratum, levels = (
        np.array(sample.design.columns, dtype=object)[columns],
        None,
        np.zeros(1, np.intp),
    )
    if "strata" in sample.matrices:
        levels, stratum = np.unique(stratum_codes(sample), return_inverse=True)
        _check_strata(sample, settings, len(levels))
    _check_ends(sample)
    basis = _whitened(X, sample, list(names), stratum)
    offset, absorbed = None, np.zeros(len(names) + 1)
    if "offset" in sample.numbers:  # take out its part along the columns, which may be vast
        offset = settings.link.sign * sample.numbers["offset"]
        absorbed = basis.sum_rows(sample.row_weights * offset) / basis.total_weight
        offset = offset - basis @ absorbed
    fit_to = partial(_fit_splines, larger=larger) if settings.is_spline else _fit_steps
    try:
        fit, baselines, value = fit_to(
            sample, settings, stratum, np.ascontiguousarray(basis[:][:, 1:]), offset
        )
        if len(names):
            spread, directions = np.linalg.eigh(
                fit.inverse_information[-len(names) :, -len(names) :]
            )
            if not spread[-1] < _LARGEST_ERROR**2:
                raise NoMaximumError(directions[:, -1])
    except NoMaximumError as failure:
        raise ValueError(_why_no_maximum(failure, sample, basis, names)) from None
    llf = float(value * sample.row_weights.mean())
    return Fitted(sample, settings, columns, levels, basis, absorbed, fit, baselines, llf)


def _check_ends(sample: Sample) -> None:
    for side, end in (("right", sample.target.upper), ("left", sample.target.lower)):
        if not np.isfinite(end).any():
            raise ValueError(
                f"All rows are {side}-censored, so nothing can be estimated. Check the coding of "
                "the target, or add rows that are not."
            )


def _check_strata(sample: Sample, settings: Settings, count: int) -> None:
    most = _MOST_SPLINES if settings.is_spline else MOST_STRATA
    if count > 1 and count > min(most, sample.n_observations / _FEWEST_IN_STRATUM):
        raise ValueError(
            f"There are {count:,} strata in {len(sample):,} rows. Each has a baseline to estimate, "
            f"which biases the coefficients unless they average {_FEWEST_IN_STRATUM} rows or more, "
            f"and the limit is {most:,}. Merge them, or give matched sets as cluster=."
        )


def _whitened(X: Floats, sample: Sample, names: list[str], stratum: Positions | None) -> Basis:
    where = ""
    try:
        basis = Basis(X, sample.weight, True, names)
        if stratum is not None and names:
            where, example = " within the strata", np.empty(stratum.max() + 1, dtype=np.intp)
            example[stratum] = np.arange(len(stratum))
            Basis(X - X[example][stratum], None, False, names)
    except RankError as error:
        raise ValueError(f"{error.finding}{where}. {error.way_out}.") from None
    return basis


def _why_no_maximum(failure: NoMaximumError, sample: Sample, basis: Basis, names: Any) -> str:
    moves = np.abs(basis.transform[1:, 1:] @ failure.direction) * basis.spread
    if not len(names) or (window_of(sample) is not None and moves.max() < 1e-2):
        return str(failure)
    involved = moves >= 0.1 * moves.max()
    return (
        f"There is no finite estimate for {list_values(names[involved])}: the likelihood has no "
        "maximum, because those terms can put the rows in an order that no two intervals "
        "contradict, as when a group has no events. Merge or remove them, or use "
        "BayesianRegressor, whose prior keeps them finite."
    )


def _fit_steps(
    sample: Sample, settings: Settings, stratum: Positions | None, Z: Floats, offset: Floats | None
) -> tuple[BaselineFit, list[Baseline], float]:
    link, weight = settings.link, sample.row_weights
    cells = find_cells(*observed(sample), weight, stratum)
    if cells.is_truncated(1):
        raise ValueError(
            'A step baseline takes delayed entry, but not right truncation. Pass baseline="spline".'
        )
    if Z.shape[1] and cells.is_outer.all():
        raise ValueError(
            "No row is known to come before another, as all the intervals share a point, so the "
            "coefficients cannot be estimated without a family. Use LikelihoodRegressor."
        )
    point = (likelihood := StepLikelihood(cells, weight, link, Z, offset)).maximise()
    fit = StepFit.of(link, cells, point.h, Z, point.theta, offset, sample.sampling, None)
    if not fit.has_knots:
        fit = replace(fit, known_information=likelihood.dense_information(point) * weight.mean())
    baselines: list[Baseline] = []
    for edges in (fit.cells.segments[number] for number in cells.main):
        basis, own = fit.basis[edges], slice(edges.start, edges.stop - 1)
        place = slice(basis.indices.min(), basis.indices.max() + 1) if basis.nnz else slice(0, 0)
        ends = fit.cells.lower[own], fit.cells.upper[own]
        rest = fit.h[edges], basis[:, place], fit.df_at(edges), fit.pooled[edges]
        baselines.append(Steps.of(link, settings.log, place, *ends, *rest))
    return fit, baselines, point.value


def _fit_splines(
    sample: Sample,
    settings: Settings,
    stratum: Positions | None,
    Z: Floats,
    offset: Floats | None,
    larger: BaselineFit | None,
) -> tuple[BaselineFit, list[Baseline], float]:
    (target, window), link, log = observed(sample), settings.link, settings.log
    members: list[Any] = [slice(None)] if stratum is None else split_by(stratum)
    ends = on_axis(target.lower, log), on_axis(target.upper, log)

    def fit_on(splines: Sequence[Spline], near: Any, window: Any = window) -> SplineFit:
        likelihood = SplineLikelihood.of(
            splines, members, target, window, log, link, sample.row_weights, Z, offset
        )
        point = likelihood.maximise(np.random.default_rng(settings.random_state), near)
        rows = Z, point.theta, offset, sample.sampling, None
        return SplineFit(*rows, likelihood, point.gamma, point.value)

    def fit_with(knots: Any, line: SplineFit | None = None, window: Any = window) -> SplineFit:
        own = replace(settings, knots=knots)
        splines = [Spline(_knots(sample, own, *ends, rows)) for rows in members]
        return fit_on(splines, line and (line.heights_at(splines), line.theta), window)

    if isinstance(larger, SplineFit):
        fit = fit_on(larger.likelihood.splines, (larger.gamma, np.zeros(Z.shape[1])))
    elif window is not None and (is_cut := np.isfinite(window[1])).any():
        fit = with_known_level(fit_with, settings.knots, bool(is_cut.all()))
    else:
        fit = fit_with(settings.knots)
    baselines: list[Baseline] = [
        Smooth(link, log, place, spline, fit.gamma[place])
        for spline, place in zip(fit.likelihood.splines, fit.places, strict=True)
    ]
    return fit, baselines, fit.value


def _knots(sample: Sample, settings: Settings, lower: Floats, upper: Floats, rows: Any) -> Floats:
    lower, upper, given = lower[rows], upper[rows], settings.knots
    ends = np.append(lower, upper)
    ends = ends[np.isfinite(ends)]
    if not (np.isfinite(lower).any() and np.isfinite(upper).any() and ends.min() < ends.max()):
        is_own = np.zeros(len(sample), dtype=bool)
        is_own[rows] = True
        where = "" if is_own.all() else f" in the stratum of {sample.name_rows(is_own)}"
        raise ValueError(
            f"A spline needs rows with a lower end, rows with an upper end and two different ends"
            f'{where}. Pass baseline="step", or merge strata.'
        )
    if not np.ndim(given):
        return place_knots(lower, upper, sample.row_weights[rows], sample.copies[rows], given)
    knots, ends = np.unique(on_axis(given, settings.log)), np.unique(ends)
    all_knots = np.concatenate([ends[:1], knots, ends[-1:]])
    if not (np.diff(all_knots) > 0).all() or np.linalg.matrix_rank(
        Spline(all_knots).basis(ends)
    ) < len(all_knots):
        low, high = np.exp(ends[[0, -1]]) if settings.log else ends[[0, -1]]
        raise ValueError(
            f"knots must lie strictly between the extreme ends of the data, {low:.6g} and "
            f"{high:.6g}, in the units of y, and with ends among them; got {list_values(given)}. "
            "Give fewer, or just their number."
        )
    return all_knots
