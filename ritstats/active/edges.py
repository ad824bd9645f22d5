"""The brackets or bids that a questionnaire should print, by their Fisher information."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from ..arrays import Floats
from ..data.design import Table
from ..data.messages import read_count, read_flag
from ..wrappers.pipelines import unwrap
from .amounts import SCALE_WEIGHT, read_amounts, round_off
from .features import standardized

_MOST_ROWS, _MOST_COLUMNS, _MOST_BRACKETS = 2000, 60, 30
_TINY = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class Edges:
    """What :func:`best_edges` found. It can be used as the array ``edges``.

    Attributes
    ----------
    edges : ndarray
        The n + 1 edges of n brackets, from -inf to inf; or the bids.
    efficiency : float
        How many exact answers one of these answers is worth, for the predicted location.
    scale_efficiency : float
        The same for the scale. It is 0 for a single threshold, or if the scale is fixed.
    bids : bool

    Examples
    --------
    >>> import ritstats as rs
    >>> pilot = {"y": [20, 35, 40, 45, 60]}
    >>> found = best_edges(rs.LikelihoodRegressor("y ~ 1").fit(pilot), pilot, 3, among=[30, 50])
    >>> found.labels
    ['Under 30', '30 to under 50', '50 or more']
    >>> rs.Intervals.from_codes([0, 2], found, closed="left")
    Intervals([(-inf, 30), [50, inf)])
    """

    edges: Floats
    efficiency: float
    scale_efficiency: float
    bids: bool

    @property
    def loss(self) -> float:
        """The share of the information in exact answers that is lost."""
        return 1 - self.efficiency

    @property
    def labels(self) -> list[str]:
        """The bids or brackets in words, which ``Intervals.parse`` reads back."""
        amounts = [f"{edge:,.15g}" for edge in self.edges[np.isfinite(self.edges)]]
        if self.bids:
            return amounts
        between = [f"{low} to under {high}" for low, high in pairwise(amounts)]
        return [f"Under {amounts[0]}", *between, f"{amounts[-1]} or more"]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.edges, dtype)

    def __len__(self) -> int:
        return len(self.edges)

    def __iter__(self) -> Iterator[float]:
        return iter(self.edges.tolist())

    def __getitem__(self, which: Any) -> Any:
        return self.edges[which]

    def __repr__(self) -> str:
        return (
            f"{'Bids' if self.bids else 'Brackets'}: {'; '.join(self.labels)}\n"
            f"An answer is worth {self.efficiency:.0%} of an exact one, and "
            f"{self.scale_efficiency:.0%} for the scale."
        )


def best_edges(
    fit: Any, X: Any, n_brackets: int, *, bids: bool = False, among: Any = None
) -> Edges:
    """The brackets, or bids, that lose least against exact answers.

    They minimise the variance of the predicted location, averaged over the rows of ``X``, plus
    half that of the scale, if the model is fitted again to the questionnaire's answers.

    Parameters
    ----------
    fit : fitted ritstats model with a distribution, or a pipeline that ends in one
        From a pilot study or an earlier wave.
    X : frame or array
        The people who will be asked, or a sample like them. At most 2,000 rows are used.
    n_brackets : int
        From 2 to 30. With ``bids``, the number of bids.
    bids : bool
        Each person is asked "is it above this amount?" for one bid, drawn at random.
    among : list of numbers, optional
        The amounts that may be printed; by default, round numbers. Give just the inner edges of a
        questionnaire to see what it loses.

    Returns
    -------
    Edges

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    >>> fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(df)
    >>> best_edges(fit, df, 4)
    Brackets: Under 11,000; 11,000 to under 30,000; 30,000 to under 90,000; 90,000 or more
    An answer is worth 83% of an exact one, and 58% for the scale.
    """
    count = read_count("n_brackets", n_brackets, least=2) - (not read_flag("bids", bids))
    if n_brackets > _MOST_BRACKETS:
        raise ValueError(f"n_brackets can be at most {_MOST_BRACKETS}; got {n_brackets}.")
    inner = unwrap(fit)
    if not hasattr(model := inner.estimator, "predict_probability"):
        raise TypeError(
            "best_edges needs a fitted model with a distribution, such as rs.LikelihoodRegressor; "
            f"got {type(model).__name__}. Of a learner, pass learner.model."
        )
    rows = _some_rows(model, inner.transform(X))
    amounts = _round_amounts(model, rows, count) if among is None else read_amounts(among, "among")
    if len(amounts) < count:
        raise ValueError(
            f"This needs {count} different amounts, and there are only {len(amounts)} to choose "
            "from. List more in among=, or ask for fewer."
        )
    information = _Information(model, rows, amounts, bool(bids), has_scale=count > 1)
    chosen = _exchange(information, count)
    edges = amounts[chosen] if bids else np.r_[-np.inf, amounts[chosen], np.inf]
    location, scale = information.variances_if_exact() / information.variances(chosen)
    return Edges(edges, float(location), float(scale) * information.has_scale, bool(bids))


def _some_rows(model: Any, X: Any) -> Any:
    """A sample of the rows that the model can predict."""
    data = Table.read(X).data
    take = getattr(data, "iloc", data)
    rows = np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]
    return take[rows[~np.isnan(model.predict(take[rows]))]]


def _round_amounts(model: Any, X: Any, count: int) -> Floats:
    outcomes = model.predict_quantile(X, (np.arange(100) + 0.5) / 100)
    values, counts = np.unique(outcomes[np.isfinite(outcomes)], return_counts=True)
    levels = expit(np.linspace(-5, 5, max(50, 4 * count) + 1))
    amounts = np.interp(levels, (counts.cumsum() - counts / 2) / counts.sum(), values)
    if len(amounts := np.unique(amounts)) < 2:
        return amounts
    return np.unique(round_off(amounts, np.gradient(amounts)))


class _Information:
    """The variances that a choice among the amounts leads to, in units of each row's scale."""

    def __init__(self, model: Any, X: Any, amounts: Floats, bids: bool, has_scale: bool) -> None:
        self.bids, self.standard = bids, _error_distribution(model)
        owners = model, getattr(model, "_family_", None)
        self.has_scale = has_scale and not any(getattr(o, "fixed_scale", None) for o in owners)
        self.below = np.array([model.predict_probability(X, upper=each) for each in amounts])
        # The open ends come last, so that they are the places -1 and len(amounts).
        self.points = self._points(np.vstack([self.below, np.outer([1, 0], np.ones(len(X)))]))
        self.of_bracket = cache(lambda ends: _of_brackets(self.points[list(ends)]))
        middle = np.clip(self.below[np.abs(self.below.mean(axis=1) - 0.5).argmin()], 1e-6, 1 - 1e-6)
        self.basis = _orthonormal(_design(model, X, otherwise=self.standard.quantile(middle)))

    def _points(self, below: Floats) -> Floats:
        """At each amount, P(y <= amount) and minus its slopes in the location and log scale."""
        z = self.standard.quantile(np.clip(below, _TINY, 1 - _TINY))
        is_inside = (below > _TINY) & (below < 1 - _TINY)
        density = np.exp(self.standard.log_pdf(np, z)) * is_inside
        return np.stack([below, density, z * density], axis=1)

    def variances(self, chosen: Any) -> Floats:
        """The mean variance of the location, and that of the log scale, for one answer."""
        forms = [[each] for each in chosen] if self.bids else [chosen]
        brackets = [ends for form in forms for ends in pairwise([-1, *form, len(self.below)])]
        return self._invert(sum(map(self.of_bracket, brackets)) / len(forms))

    def variances_if_exact(self) -> Floats:
        fine = self._points(np.r_[0, expit(np.linspace(-16, 16, 2001)), 1][:, None])
        return self._invert(_of_brackets(fine) * np.ones(len(self.basis)))

    def _invert(self, each: Any) -> Floats:
        (location, cross, scale), basis = each / len(self.basis), self.basis
        matrix = (basis.T * location) @ basis
        if self.has_scale:
            beside = (cross @ basis)[:, None]
            matrix = np.block([[matrix, beside], [beside.T, scale.sum()]])
        variances = np.linalg.inv(matrix + 1e-10 * np.eye(len(matrix))).diagonal()
        p = basis.shape[1]
        return np.array([variances[:p].sum(), variances[p] if self.has_scale else _TINY])


def _of_brackets(points: Floats) -> Floats:
    """Each row's information on the location, on both, and on the log scale, given the edges."""
    chance, location, scale = np.diff(points, axis=0).swapaxes(0, 1)
    products = np.array([location**2, location * scale, scale**2])
    return np.sum(products / np.maximum(chance, _TINY), axis=1)


def _exchange(information: _Information, count: int) -> list[int]:
    """Move each edge in turn to its best place between its neighbours, until none moves."""

    def loss(chosen: list[int]) -> float:
        return float(information.variances(chosen) @ [1, SCALE_WEIGHT])

    size, places = len(information.below), np.arange(count)
    even = information.below.mean(axis=1).searchsorted((places + 1) / (count + 1))
    chosen = (np.maximum.accumulate(np.clip(even - places, 0, size - count)) + places).tolist()
    least, before = loss(chosen), np.inf
    while least < before:
        before = least
        for j in range(count):
            around = [-1, *chosen, size]
            for place in range(around[j] + 1, around[j + 2]):
                if (value := loss(trial := [*chosen[:j], place, *chosen[j + 1 :]])) < least:
                    chosen, least = trial, value
    return chosen


def _error_distribution(model: Any) -> Any:
    """The model's own, if it has one; otherwise outcomes are taken to be normal on some scale."""
    from ..families import get_family
    from ..likelihood.regressor import LikelihoodRegressor

    if isinstance(model, LikelihoodRegressor):
        return model._family_.standard_at(model.scale_)
    family = getattr(model, "_family_", None)
    return (family if family and family.is_location_scale else get_family("normal")).standard


def _design(model: Any, X: Any, otherwise: Floats) -> Floats:
    """A linear model's columns. Of another model, or of very many, the location stands for them."""
    from ..base import LinearModel

    if (
        isinstance(model, LinearModel)
        and (found := model._read_rows(X).X).shape[1] <= _MOST_COLUMNS
    ):
        return found if isinstance(found, np.ndarray) else found.toarray()
    return otherwise[:, None]


def _orthonormal(columns: Floats) -> Floats:
    """A basis of the intercept and the columns, each with a mean square of 1."""
    both = np.column_stack([np.ones(len(columns)), standardized(columns)])
    basis, sizes, _ = np.linalg.svd(both, full_matrices=False)
    return basis[:, sizes > 1e-8 * sizes[0]] * np.sqrt(len(columns))
