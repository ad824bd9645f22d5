"""Likelihood-ratio tests, and the comparison of families."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..arrays import Floats
from ..families import FAMILIES, Family, get_family, statistics
from ..numerics.basis import Basis, blocks
from ..progress import progress
from ..survival.turnbull import turnbull
from .estimate import Estimate, constant_basis, maximum_likelihood, scale_basis
from .limit import keep_columns

_MOST_EDGES = 40


class LikelihoodRatio(NamedTuple):
    """Twice the gain in log-likelihood, referred to a chi-squared law."""

    statistic: float
    df: int
    pvalue: float


def lr_test(one: Estimate, other: Estimate) -> LikelihoodRatio:
    """Test the smaller of two fits against the larger, after checking that they are nested."""
    small, large = sorted((one, other), key=lambda estimate: estimate.n_params)
    for estimate in (small, large):
        _check_testable(estimate)
    if small.settings.family != large.settings.family:
        raise ValueError("The fits differ in family, so neither holds the other. Compare aic_.")
    inner, outer = small.whole_sample, large.whole_sample
    if not (
        np.array_equal(inner.target, outer.target)
        and np.array_equal(inner.row_weights, outer.row_weights)
    ):
        raise ValueError(
            f"The fits must share their rows, target and weights; they have {len(inner):,} and "
            f"{len(outer):,} rows. Drop rows with missing values before fitting either."
        )
    if small.n_params == large.n_params or not _nested(small, large):
        raise ValueError(
            "The fits are not nested: one must be the other with parameters removed or fixed. "
            "Compare aic_ or bic_ instead."
        )
    return _ratio(small, large)


def lr_test_columns(estimate: Estimate, columns: Sequence[int]) -> LikelihoodRatio:
    """Test that the coefficients of some columns of the design are all 0."""
    _check_testable(estimate)
    sample = estimate.whole_sample
    kept = ~np.isin(np.arange(sample.X.shape[1]), columns)
    if kept.all() or not (kept.any() or sample.design.intercept):
        raise ValueError("There is no smaller model to test against. Pass one: lr_test(other).")
    return _ratio(maximum_likelihood(keep_columns(sample, kept), estimate.settings), estimate)


def lr_test_terms(estimate: Estimate) -> pd.DataFrame:
    """Drop each term in turn; a factor goes as a whole, and one inside an interaction stays."""
    design = estimate.whole_sample.design
    # The test of a term inside another would depend on the origin or baseline of its partners.
    terms, inner = design.columns_by_term(), design.terms_inside_others()
    tested = progress(
        [name for name in terms if terms[name] and name not in inner], "Dropping terms"
    )
    tests = {name: lr_test_columns(estimate, terms[name]) for name in tested}
    return pd.DataFrame(list(tests.values()), index=list(tests), columns=LikelihoodRatio._fields)


def compare_families(estimate: Estimate, families: Sequence[str | Family] | None) -> pd.DataFrame:
    """Refit under each family, best AIC first. One that has no fit keeps a row that says why."""
    own, sample = estimate.settings.family, estimate.whole_sample
    names = FAMILIES if families is None else [families] if isinstance(families, str) else families
    chosen = [
        name if isinstance(name, Family) else own if name == own.name else get_family(name)
        for name in names
    ]
    if families is None and ("offset" in sample.numbers or estimate.settings.fixed_scale):
        chosen = [family for family in chosen if family.log == own.log]  # these have units
    rows = {}
    for family in progress(chosen, "Fitting families"):
        label = family.name if [f.name for f in chosen].count(family.name) == 1 else str(family)
        try:
            settings = replace(estimate.settings, family=family)
            fit = estimate if family == own else maximum_likelihood(sample, settings)
            rows[label] = [fit.llf, fit.n_params, fit.aic, fit.bic, fit.typical_scale, ""]
        except ValueError as error:
            rows[label] = [*[np.nan] * 5, str(error)]
    columns = ["llf", "n_params", "aic", "bic", "scale", "note"]
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="family"), columns)
    table.insert(3, "delta_aic", table["aic"] - table["aic"].min())
    table = table.sort_values("aic")
    return table if (table["note"] != "").any() else table.drop(columns="note")


def compare_turnbull(estimate: Estimate) -> pd.DataFrame:
    """The distribution function of y without a family, and under the fit, averaged over rows."""
    sample = estimate.whole_sample
    cells = turnbull(sample.target, sample.weight)
    edges = cells.upper[:-1]
    if len(edges) > _MOST_EDGES:
        edges = np.unique(cells.quantile(np.arange(1, _MOST_EDGES) / _MOST_EDGES).upper)
        edges = edges[np.isfinite(edges)]
    family, loc, scale = estimate.settings.family, estimate.location(sample), estimate.scale(sample)
    share, fitted = sample.row_weights / sample.row_weights.sum(), np.zeros(len(edges))
    for rows in blocks(len(sample), 4):  # in pieces that stay in the cache
        model = (family, loc[rows], scale[rows])
        fitted += [share[rows] @ statistics.probability(*model, -np.inf, edge) for edge in edges]
    table = pd.DataFrame({"turnbull": cells.cdf(edges), "model": fitted}, pd.Index(edges, name="y"))
    return table.assign(difference=table["model"] - table["turnbull"])


def _ratio(small: Estimate, large: Estimate) -> LikelihoodRatio:
    statistic, df = max(2 * (large.llf - small.llf), 0.0), round(large.n_params - small.n_params)
    return LikelihoodRatio(statistic, df, float(chdtrc(df, statistic)))


def _check_testable(estimate: Estimate) -> None:
    if estimate.settings.alpha:
        raise ValueError("A penalised fit has no likelihood-ratio test. Fit with alpha=0.")
    if estimate.sample.needs_sandwich:
        raise ValueError(
            "A likelihood-ratio test is not valid with survey weights or clusters. Use "
            "results_.wald_test instead."
        )


def _nested(small: Estimate, large: Estimate) -> bool:
    """Whether the larger model can match every location and every scale of the smaller."""
    inner, outer = small.whole_sample, large.whole_sample
    generator = np.random.default_rng(0)

    def any_mix(basis: Basis) -> Floats:
        """A random mix of columns lies in a span only if each column does."""
        return basis @ generator.standard_normal(basis.shape[1])

    shift = np.zeros(len(inner)) + inner.numbers.get("offset", 0) - outer.numbers.get("offset", 0)
    mix = any_mix(small.whole_basis)
    if not (_spans(large.whole_basis, mix) and _spans(large.whole_basis, shift)):
        return False
    if large.settings.fixed_scale is not None:
        return small.settings.fixed_scale == large.settings.fixed_scale
    inner_scale, outer_scale = (
        scale_basis(each) or constant_basis(each) for each in (inner, outer)
    )
    return _spans(outer_scale, any_mix(inner_scale))


def _spans(basis: Basis, values: Floats) -> bool:
    fitted = basis @ np.linalg.solve(basis.gram(None), basis.sum_rows(values)).astype(float)
    return bool(np.abs(values - fitted).max() <= 1e-6 * np.abs(values).max())
