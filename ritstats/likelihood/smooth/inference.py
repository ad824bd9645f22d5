"""Each smooth's effective degrees of freedom, its test and its band."""

import numpy as np
import pandas as pd
from scipy import special

from ...arrays import Floats
from ...data.messages import list_values
from ...numerics.arrow import as_dense, row_products
from ...prediction.smooths import SCALE_PREFIX, FittedCurve, fitted_curves
from ...summary import FoldedTerm, wald_limits
from ..fitting.estimate import Estimate
from ..inference.covariance import NoErrorsError, Uncertainty

_NODES = 32
_NEARLY_FULL = 0.9  # of a smooth's columns, as effective degrees of freedom


def smooth_table(estimate: Estimate, uncertainty: Uncertainty) -> pd.DataFrame:
    """A row for each smooth, with NaN where the data support no test."""
    rows = {}
    for curve in fitted_curves(estimate.whole_sample):
        edf, rank = _degrees_of_freedom(curve, estimate)
        try:
            test = _test(curve, estimate, uncertainty, rank)
        except NoErrorsError:
            test = np.nan, np.nan
        edf, rank = (edf, rank) if estimate.finite[curve.places].all() else (np.nan, np.nan)
        rows[curve.name] = edf, len(curve.places), rank, *test
    columns = ["edf", "max_edf", "df", "statistic", "pvalue"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="smooth"), columns)


def _degrees_of_freedom(curve: FittedCurve, estimate: Estimate) -> Floats:
    """The curve's effective degrees of freedom, and the larger number that its test uses."""
    own = as_dense(estimate.transform[curve.places])[:, estimate.model.penalised].any(axis=0)
    shrinkage = estimate.shrinkage
    lost = np.array([shrinkage.diagonal(), row_products(shrinkage, shrinkage.T)]) @ own
    return np.maximum(len(curve.places) - lost, 0)


def _test(
    curve: FittedCurve, estimate: Estimate, uncertainty: Uncertainty, rank: float
) -> tuple[float, float]:
    """Wood's (2013) Wald test that the curve is 0 in the fitted rows.

    It keeps the ``rank`` directions in which the curve is least certain, which are those that the
    penalty has left free. A fractional rank mixes the last two.
    """
    root, gradients = curve.root(), as_dense(estimate.transform[curve.places])
    variances, directions = np.linalg.eigh(uncertainty.of(root @ gradients))
    count = int(min(np.ceil(max(rank, 1) - 1e-6), (variances > 1e-12 * variances[-1]).sum()))
    if not count or not estimate.finite[curve.places].all():
        return np.nan, np.nan
    axes = directions[:, -count:].T @ root / np.sqrt(variances[-count:, None])
    z, part = axes @ estimate.params[curve.places], float(np.clip(rank - count + 1, 0, 1))
    part = 1.0 if count == 1 else part
    statistic = float(z[1:] @ z[1:] + part * z[0] ** 2)
    factor, each_df = uncertainty.correction(axes @ gradients)
    if uncertainty.corrections is None:
        df = uncertainty.df
    elif uncertainty.kind == "nonrobust":  # only a sandwich loses df to each further direction
        df = each_df.min() + count - 1
    else:
        df = uncertainty.corrections.hotelling_df(axes @ gradients, each_df)
    if df - count + 1 <= 0.1:
        return np.nan, np.nan
    z /= factor
    # The sign of a direction is arbitrary, so the p-values of both signs are averaged.
    plain = z[1:] @ z[1:] + part * z[0] ** 2
    mixed = np.sqrt(2 * part * (1 - part)) * z[:2].prod()
    return statistic, sum(_tail(plain + each, count, part, df) for each in (mixed, -mixed)) / 2


def _tail(statistic: float, count: int, part: float, df: float) -> float:
    """The chance that the test's weighted sum of ``count`` squares, over chi2(df)/df, is larger.

    All weights are 1 but two. The sum is a chi-squared times a function of the normals' direction,
    over which this integrates.
    """
    nodes, weights = special.roots_legendre(_NODES)
    nodes, weights = (nodes + 1) / 2, weights / 2
    pair = (1 + part + np.sqrt(1 - part**2) * np.cos(np.pi * nodes)) / 2
    # The share of the squared length that lies in the other directions, as a square for smoothness.
    others = nodes**2 if count > 2 else np.zeros(_NODES)
    density = weights * (count - 2) * nodes ** (count - 3) if count > 2 else weights
    scaled = statistic / (others[:, None] + (1 - others[:, None]) * pair)
    df = df - count + 1  # Hotelling's correction, as for any joint test
    tails = (
        special.chdtrc(count, scaled)
        if np.isinf(df)
        else special.fdtrc(count, df, scaled * df / (df + count - 1) / count)
    )
    return float(density @ tails @ weights / density.sum())


def curve_with_band(
    estimate: Estimate, uncertainty: Uncertainty, curve: FittedCurve, basis: Floats, level: float
) -> Floats:
    """The band includes the error of the level about which the curve is centred.

    Without that, the band of a nearly straight curve would vanish where it crosses 0 (Marra and
    Wood 2012).
    """
    values = basis @ estimate.params[curve.places]
    if uncertainty.found is None:
        return np.vstack([values, np.full((3, len(values)), np.nan)])
    errors, margins = np.hypot(
        _spread(uncertainty, basis @ estimate.transform[curve.places], level),
        _spread_of_level(estimate, uncertainty, curve, level)[:, None],
    )
    return np.array([values, errors, values - margins, values + margins])


def _spread(uncertainty: Uncertainty, gradients: Floats, level: float) -> Floats:
    """As (2, n): each function's standard error, and half the width of its interval."""
    errors, factor, df = uncertainty.spread(gradients)
    return np.array([errors, wald_limits(0.0, errors * factor, df, level)[1]])


def _spread_of_level(
    estimate: Estimate, uncertainty: Uncertainty, curve: FittedCurve, level: float
) -> Floats:
    """With independent rows, the level's variance is the curve's mean variance over its edf.

    It is held to that, since group effects can blur the level and leave the curve sharp.
    """
    own = estimate.transform[curve.start : curve.start + len(curve.design.terms)]
    of_level = _spread(uncertainty, (curve.average_row() @ own)[None], level)[:, 0]
    axes = _spread(uncertainty, curve.root() @ estimate.transform[curve.places], level)
    edf = max(_degrees_of_freedom(curve, estimate)[0], 1e-12)
    return np.fmin(of_level, np.sqrt((axes**2).sum(axis=1) / edf))


def summarise_smooths(
    estimate: Estimate, uncertainty: Uncertainty, scale_prefix: str
) -> tuple[list[FoldedTerm], list[str]]:
    """A line for each smooth, and the notes that go with them."""
    if not (curves := fitted_curves(estimate.whole_sample)):
        return [], []
    table, lines, cramped = smooth_table(estimate, uncertainty), [], []
    for curve, (edf, most, df, statistic, p) in zip(curves, table.to_numpy(), strict=True):
        test = f"chi2({df:.2f}) = {statistic:.2f}, p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"
        name = scale_prefix * curve.is_scale + curve.name.removeprefix(SCALE_PREFIX)
        test, text = "" if np.isnan(p) else test, f"smooth, edf {edf:.2f} of {most:.0f}"
        lines.append(FoldedTerm(name, curve.places.tolist(), test, text, (edf, p)))
        has_all_knots = tuple(len(s.knots) for s in curve.curve.splines) == curve.curve.term.knots
        cramped += [name] * bool(edf > _NEARLY_FULL * most and has_all_knots)
    notes = ["A smooth's edf is its effective degrees of freedom; a straight line has 1."]
    advice = f"{list_values(cramped)} may need more knots: raise k=, and compare the AIC."
    return lines, notes + [f"The smooth {advice}"] * bool(cramped)
