"""The joint uncertainty of some margins, by the delta method or from posterior draws."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...arrays import Floats, Mask, Positions
from ...data.dask_input import rowwise
from ...data.survey.sampling import Sampling, group_adder
from ...numerics.arrow import as_dense
from ...numerics.basis import blocks
from ..distribution import Predictive
from ..uncertainty import Asymptotic, Chained, Sampled
from .condensed import as_plain, stack
from .functionals import Found, Linear
from .mixture import Groups, Mixture, Term, make_mixture
from .untruncated import Untruncated

_FEWEST_DRAWS, _DRAWS_FOR_INFLUENCE = 500, 8
_STACKED_ROWS = 2**17
_FEWEST_CONDENSED = 5_000  # rows, for statistics that take one pass over them

Influence = Callable[[slice], Floats]  # of some rows on each estimate, at fixed parameters


class Result(NamedTuple):
    """Estimates with their covariance, or with posterior draws, or with neither."""

    estimate: Floats
    covariance: Any = None
    draws: Floats | None = None
    df: Any = np.inf
    note: str = ""
    factor: Any = 1.0

    @classmethod
    def join(cls, results: Sequence["Result"]) -> "Result":
        """One after another, with variances for a covariance."""

        def joined(field: Callable[[Result], Any]) -> Floats:
            parts = (np.broadcast_to(field(each), len(each.estimate)) for each in results)
            return np.concatenate([[], *parts])

        value = joined(lambda each: each.estimate)
        if draws := [each.draws for each in results if each.draws is not None]:
            return cls(value, draws=np.hstack(draws))
        if any(each.covariance is None for each in results):
            return cls(value)
        variances = joined(lambda each: c if (c := each.covariance).ndim == 1 else c.diagonal())
        is_shared = results and all(np.ndim(each.df) == 0 for each in results)
        df = results[0].df if is_shared else joined(lambda each: each.df)
        return cls(value, variances, df=df, factor=joined(lambda each: each.factor))


@dataclass(frozen=True)
class Request:
    """The statistics wanted of each version of the rows.

    Attributes
    ----------
    find : callable
        From the number of a version, its mixture and a tolerance, to its statistics.
    ends : pair of arrays, or None
        The rows' own intervals, if the margins are conditional on them.
    passes : int
        About how many passes over the rows the statistics take.
    may_condense : bool
        Whether all that they need of a row follows from its distribution.
    untruncated : Untruncated or None
        What the groups' weights were multiplied by, if the rows are a truncated sample.
    is_fitted : array or None
        Which of the rows were fitted, if not all were.
    """

    groups: Groups
    find: Callable[[int, Mixture, float], list[Found]]
    ends: tuple[Floats, Floats] | None = None
    passes: int = 1
    may_condense: bool = True
    untruncated: Untruncated | None = None
    is_fitted: Mask | None = None

    @property
    def n_draws(self) -> int:
        """Where rows are many or statistics costly, fewer are used."""
        cost = len(self.groups.code) * self.passes + 100 * len(self.groups)
        return max(2 * 10**7 // cost, _FEWEST_DRAWS)

    def mixture(self, fitted: Predictive, n_copies: int = 0) -> Mixture:
        """``n_copies`` is the number of draws stacked, which need fewer digits."""
        groups, ends = self.groups, self.ends
        is_worth = self.passes > 1 or (not n_copies and len(groups.code) > _FEWEST_CONDENSED)
        n_nodes = (5 if n_copies else 8) if is_worth and self.may_condense else None
        if n_copies > 1:
            groups = groups.repeated(n_copies)
            ends = ends and (np.tile(ends[0], n_copies), np.tile(ends[1], n_copies))
        is_moved_whole = isinstance(fitted, Asymptotic) and not isinstance(fitted, Chained)
        return make_mixture(fitted, groups, ends, n_nodes, is_moved_whole and not n_copies)


class _RowShares(NamedTuple):
    """Each row's influence on one statistic of its own group, and through ``shared`` on all."""

    own: Floats
    shared: Floats | None
    loading: Any

    @classmethod
    def of(cls, linear: Linear, mixture: Mixture, total_weight: float) -> "_RowShares":
        groups = mixture.groups

        def in_rows(term: Term) -> tuple[Floats, Floats]:
            values = term.function(mixture.rows)
            return mixture.in_every_row(values, term.atoms), mixture.total(values, term.atoms)

        values, means = in_rows(linear.own)
        mean, size = (rowwise(np.take, each, groups.code) for each in (means, groups.size))
        own = (values - mean) / (size * total_weight)
        if linear.shared is None:
            return cls(own, None, None)
        values, means = in_rows(linear.shared)
        return cls(own, (values - groups.size @ means) / total_weight, linear.loading)

    def times(self, factor: Floats) -> "_RowShares":
        shared = None if self.shared is None else self.shared * factor
        return _RowShares(self.own * factor, shared, self.loading)


@np.errstate(all="ignore")  # infinite estimates have no errors
def estimate(
    versions: Iterable[Predictive],
    request: Request,
    sampling: Sampling | None,
    combine: Any,
    sampled: Mask | None = None,
) -> Result:
    """``combine`` times the statistics, which are ordered by version, statistic and group.

    ``sampling`` is given where the rows' own sampling adds to the error. If it adds to that of only
    the ``sampled`` estimates, the rows are independent, and so is their error of the parameters'.
    """
    values: list[Any] = []
    gradients, unconditional = [], []
    shares: list[_RowShares] = []
    for number, fitted in enumerate(versions):
        if isinstance(fitted, Sampled):
            values.append(_over_draws(fitted, request, number))
            if request.ends is not None:
                unconditional.append(_over_draws(fitted, replace(request, ends=None), number))
            if sampling is not None:
                shares += _mean_shares(fitted, request, number, sampling)
            continue
        mixture = request.mixture(fitted)
        for found in request.find(number, mixture, 1e-5):
            values.append(found.value)
            if isinstance(fitted, Asymptotic):
                gradients.append(_gradient(fitted, mixture, linear := found.linearise()))
                if sampling is not None:
                    shares.append(_RowShares.of(linear, mixture, sampling.weight.sum()))

    value, extra, through_weights = combine @ np.concatenate(values), np.zeros(()), 0.0
    if shares and sampling is not None and request.untruncated:
        shares = [each.times(request.untruncated.factor) for each in shares]
        through_weights = combine @ _through_weights(request, shares, sampling.weight)
        value = value + through_weights if isinstance(fitted, Sampled) else value
    influence = rowwise(partial, _influence, combine, shares, request.groups.code)
    if shares and sampling is not None and sampled is not None:
        extra = sampling.covariance(_in_blocks(influence, sampling, len(value)))
        extra, sampling = np.where(np.outer(sampled, sampled) & np.isfinite(extra), extra, 0), None
    if shares and sampling is not None and sampling.replicates is not None:
        extra = combine @ (combine @ _curvature_of_ratios(shares, request.groups, sampling)).T
    if isinstance(fitted, Asymptotic):
        gradient = combine @ np.vstack(gradients) + through_weights
        result = delta_method(
            fitted, value, gradient, influence, sampling, is_fitted=request.is_fitted
        )
        return result._replace(covariance=result.covariance + extra)
    if not isinstance(fitted, Sampled):
        note = "This model has no standard errors. LikelihoodRegressor and BayesianRegressor do."
        return Result(value, note=note)
    if sampling is None and fitted.df is None:
        draws = value.T
        if sampled is not None and extra.any():
            noise = np.random.default_rng(0).multivariate_normal
            draws = draws + noise(np.zeros(len(value)), extra, len(draws), "ignore") * sampled
        return Result(value.mean(axis=1), draws=draws)
    covariance = np.atleast_2d(np.cov(value)) + extra
    if unconditional:
        # The rows' intervals also moved the parameters. Under the model, their covariance is
        # what the parameters do to the margin when the intervals are not held fixed.
        held = value - value.mean(axis=1, keepdims=True)
        cross = held @ (combine @ np.concatenate(unconditional) - value).T / (value.shape[1] - 1)
        covariance += cross + cross.T
    if sampling is not None:
        covariance += sampling.covariance(_in_blocks(influence, sampling, len(value)))
    df = np.inf if fitted.df is None else fitted.df
    return Result(value.mean(axis=1), covariance, df=df if sampling is None else sampling.df)


def delta_method(
    fitted: Asymptotic,
    value: Floats,
    gradients: Floats,
    influence: Influence,
    sampling: Sampling | None,
    diagonal: bool = False,
    is_fitted: Mask | None = None,
) -> Result:
    """The error of the parameters and, given ``sampling``, that of the rows drawn.

    With ``diagonal``, the result's covariance holds just the variances. Gradients may be sparse.
    """
    is_known = np.isfinite(gradients.sum(axis=1)) & np.isfinite(value)
    if not is_known.all():
        gradients = np.where(is_known[:, None], as_dense(gradients), 0.0)
    covariance = fitted.variances(gradients) if diagonal else fitted.covariance(gradients)
    (factor, df), is_missing = fitted.correction(gradients), np.isnan(covariance)
    if sampling is not None and not is_missing.all():
        square = sampling.variances if diagonal else sampling.covariance
        if (through_theta := fitted.influence(gradients)) is None:
            covariance = covariance + square(_in_blocks(influence, sampling, len(value)))
        else:
            # Under a design, the fit's covariance may hold a small-sample correction. Keep it.
            again: Any = fitted.influence(gradients)
            if is_fitted is not None:
                through_theta, again = (_padded(each, is_fitted) for each in (through_theta, again))
            plain = square(again) if sampling.is_complex else covariance
            covariance = square(rowwise(_added, through_theta, influence)) + (covariance - plain)
        df = np.minimum(df, sampling.df)
    note = fitted.why_no_errors() if is_missing.any() else ""
    return Result(value, without_errors(covariance, ~is_known), df=df, note=note, factor=factor)


def _in_blocks(influence: Influence, sampling: Sampling, count: int) -> Iterator[Floats]:
    return rowwise(lambda own, rows: map(own, blocks(len(rows), count)), influence, sampling.weight)


def _padded(parts: Iterable[Floats], is_fitted: Mask) -> Iterator[Floats]:
    """Blocks of the fitted rows, with zeros for the rows among them."""
    places, start, done = np.append(np.flatnonzero(is_fitted), len(is_fitted)), 0, 0
    for part in parts:
        own, done = places[done : done + len(part)] - start, done + len(part)
        block = np.zeros((places[done] - start, part.shape[1]))
        block[own], start = part, places[done]
        yield block


def _added(parts: Iterable[Floats], influence: Influence) -> Iterator[Floats]:
    start = 0
    for part in parts:
        yield part + influence(slice(start, start := start + len(part)))


def without_errors(covariance: Floats, unknown: Any) -> Floats:
    return np.where(
        unknown | unknown[:, None] if covariance.ndim == 2 else unknown, np.nan, covariance
    )


def _gradient(fitted: Asymptotic, mixture: Mixture, linear: Linear) -> Floats:
    groups = mixture.groups

    def of(term: Term) -> Floats:
        share = np.where(mixture.is_exact, 0.0, groups.share)
        weights = rowwise(group_adder, groups.code, len(groups), share)
        if mixture.is_exact.all():
            return np.zeros((len(groups), fitted.n_parameters))
        if isinstance(fitted, Chained) and mixture.plain is not None:
            return fitted.chain(mixture.slopes(term.function), weights)
        return fitted.gradient(term.function, weights)

    found = of(linear.own)
    if linear.shared is None:
        return found
    return found + np.outer(linear.loading, groups.size @ of(linear.shared))


def _through_weights(request: Request, shares: Sequence[_RowShares], weight: Floats) -> Floats:
    """The gradients, or the draws' changes, that come of estimating the chances of the windows."""
    groups, untruncated = request.groups, request.untruncated
    assert untruncated is not None

    def stacked(code: Positions, weight: Floats, shares: Sequence[_RowShares]) -> Any:
        own = [group_adder(code, len(groups), weight * each.own) for each in shares]
        shared = [[weight * each.shared] for each in shares if each.shared is not None]
        return sparse.vstack([*own, *map(sparse.csr_array, shared)], "csr")

    weights = rowwise(stacked, groups.code, weight, shares)
    if isinstance(untruncated.fitted, Sampled):
        found = untruncated.draws(weights, request.n_draws)
    else:
        found = untruncated.gradient(weights)
    own, shared = np.split(found, [len(shares) * len(groups)])
    pulls = iter(shared)
    for part, each in zip(np.split(own, len(shares)), shares, strict=True):
        if each.shared is not None:
            part += np.outer(each.loading, next(pulls))
    return own


def _influence(combine: Any, shares: Sequence[_RowShares], codes: Positions, rows: slice) -> Floats:
    """As (rows, estimates)."""
    code = codes[rows]
    found = np.zeros((len(shares), combine.shape[1] // len(shares), len(code)))
    for each, (own, shared, loading) in zip(found, shares, strict=True):
        each[code, np.arange(len(code))] = own[rows]
        if shared is not None:
            each += np.outer(loading, shared[rows])
    return (combine @ found.reshape(-1, len(code))).T


def _curvature_of_ratios(
    shares: Sequence[_RowShares], groups: Groups, sampling: Sampling
) -> Floats:
    """What it adds to the covariance that each replicate divides by its own sum of weights."""
    weight, linear, whole = np.bincount(groups.code, sampling.weight), [], []
    columns = [1.0, *(each.own for each in shares)]
    for totals in sampling.replicate_totals(groups.code, len(groups), columns):
        sums, ratio = totals[1:], totals[0] / weight
        linear.append(sums.ravel())
        whole.append(np.where(ratio > 0, sums / ratio, 0.0).ravel())
    return sampling.replicate_covariance(whole, 0.0) - sampling.replicate_covariance(linear, 0.0)


def _over_draws(fitted: Sampled, request: Request, number: int) -> Floats:
    """As (estimates, draws)."""
    draws, found = fitted.draws(request.n_draws, None), []
    for n_copies, rows in _stacks(draws, _STACKED_ROWS // len(request.groups.code) + 1):
        statistics = request.find(number, request.mixture(rows, n_copies), 1e-3)
        found.append(np.hstack([each.value.reshape(n_copies, -1) for each in statistics]))
    return np.vstack(found).T


def _stacks(draws: Iterator[Predictive], height: int) -> Iterator[tuple[int, Predictive]]:
    for first in draws:
        if as_plain(first) is None:
            yield 1, first
        else:
            some: list[Any] = [as_plain(each) for each in (first, *islice(draws, height - 1))]
            yield len(some), stack(some)


def _mean_shares(
    fitted: Sampled, request: Request, number: int, sampling: Sampling
) -> list[_RowShares]:
    """The rows' influence, averaged over a few draws."""
    by_draw = []
    for rows in islice(fitted.draws(_DRAWS_FOR_INFLUENCE, None), _DRAWS_FOR_INFLUENCE):
        mixture = request.mixture(rows, 1)
        linear = [each.linearise() for each in request.find(number, mixture, 1e-3)]
        by_draw.append([_RowShares.of(each, mixture, sampling.weight.sum()) for each in linear])

    def mean(parts: Any) -> Any:
        return None if parts[0] is None else sum(parts) / len(parts)

    return [_RowShares(*map(mean, zip(*each, strict=True))) for each in zip(*by_draw, strict=True)]


def selection(columns: Any, n_columns: int) -> sparse.csr_array:
    """The matrix that picks these entries."""
    return sparse.eye_array(n_columns, format="csr")[np.ravel(columns)]


def less_first(count: int) -> sparse.csr_array:
    """The matrix that takes the first entry from each of the ``count`` that follow."""
    return sparse.hstack([sparse.csr_array(-np.ones((count, 1))), sparse.eye_array(count)], "csr")
