"""The log hazard, odds and time ratios of a parametric fit."""

import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...families import FAMILIES, Family, get_family
from ...summary import wald_limits
from ..fitting.estimate import Estimate
from .covariance import Uncertainty

_CURVES = {"hazard": "predict_hazard", "odds": "predict_survival", "time": "predict_quantile"}
_SEMIPARAMETRIC = {"hazard": "ph", "odds": "po"}


def check_proportional(family: Family, kind: str, has_scale_formula: bool) -> None:
    """Refuse a ratio that the model does not hold constant."""
    compare = f"Compare chosen rows with {_CURVES[kind]}"
    if kind not in family.ratios:
        having = [name for name in FAMILIES if kind in get_family(name, any_shape=True).ratios]
        own = " and ".join(f"{each}_ratios()" for each in family.ratios)
        model = _SEMIPARAMETRIC.get(kind)
        raise ValueError(
            f"The {family} family has no constant {kind} ratio{own and f'; it has {own}'}. "
            f"{compare}, or fit one of these families: {', '.join(having)}."
            + (f' SemiparametricRegressor(model="{model}") needs no family.' if model else "")
        )
    if has_scale_formula:
        raise ValueError(
            f"With scale_formula, the {kind} ratio changes over time. {compare}, or fit without it."
        )


def log_ratio(family: Family, kind: str, slopes: Floats, scale: Floats | float) -> Floats:
    """The log ratios that go with a family's coefficients."""
    return slopes if kind == "time" else -family.sign * slopes / scale


def estimated_log_ratios(
    estimate: Estimate, uncertainty: Uncertainty, kind: str, level: float
) -> Floats:
    """As ``Ratios._log_ratios``, by the delta method."""
    design, family, scale = estimate.whole_sample.design, estimate.family, estimate.typical_scale
    rows = np.arange(design.intercept, len(design.terms))
    values = log_ratio(family, kind, estimate.params[rows], scale)
    if uncertainty.found is None:
        return values[None]
    table, finite = np.full((4, len(rows)), np.nan), estimate.finite[rows]
    gradients = log_ratio(family, kind, estimate.transform[rows[finite]], scale)
    if kind != "time":
        in_scale = sparse.csr_array(values[finite, None]) @ sparse.csr_array(
            estimate.model.scale_mean[None]
        )
        gradients = gradients - in_scale
    table[0] = values
    if finite.any():
        errors, factor, df = uncertainty.spread(gradients)
        table[1:, finite] = errors, *wald_limits(values[finite], errors * factor, df, level)
    return table
