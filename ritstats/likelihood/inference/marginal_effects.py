"""Average marginal effects: how a prediction moves with each variable of the user's data."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats
from ...data.design import Table
from ...data.messages import unknown_columns
from ...data.sample import Rows
from ...numerics.basis import blocks
from ...numerics.matrix import Matrix
from ...prediction.contrasts import Contrasts, contrasts_of, read_variables
from ...prediction.quantities import Quantity
from ...progress import progress
from ..fitting.estimate import Estimate
from ..fitting.separation import runaway


def average_effects(
    quantity: Quantity,
    estimate: Estimate,
    table: Table,
    rows: Rows,
    weight: Floats | None,
    variables: Sequence[Any] | None,
) -> tuple[pd.Series, Floats]:
    """Each effect over ``rows``, the complete rows of ``table``, and its gradient in theta.

    A variable moves in every term that holds it, in the location and the scale alike. An
    infinite effect has a gradient of NaN.
    """
    if not len(rows):
        raise ValueError("X has no complete row to average over. Fill in its missing values.")
    sample = estimate.whole_sample
    assert sample.table is not None
    designs = [sample.design, *sample.recipe.extra.values()]
    values = [read_variables(design, table, rows) for design in designs]
    seen = {n: c for d in designs for n, c in read_variables(d, sample.table, sample).items()}
    variables = list(seen) if variables is None else variables
    if unknown := [name for name in variables if name not in seen]:
        raise unknown_columns(unknown, seen)
    share = np.full(len(rows), 1 / len(rows)) if weight is None else weight / weight.sum()

    effects: dict[str, float] = {}
    gradients, fitted = [np.zeros((0, len(estimate.theta)))], estimate.finite_location_scale(rows)
    for variable in progress(list(dict.fromkeys(variables)), "Marginal effects"):
        for contrasts in contrasts_of(variable, designs, values, rows, sample, seen[variable]):
            found, gradient = _compare(quantity, estimate, rows, fitted, share, contrasts)
            if np.isnan(found).any():
                raise ValueError(
                    f"The effect of {variable!r} has no finite average, because it is infinite or "
                    'undetermined in some rows. Ask for what="probability", or pass other '
                    "variables= and rows."
                )
            effects.update(zip(contrasts.labels, found, strict=True))
            gradients.append(np.where(np.isinf(found)[:, None], np.nan, gradient))
    return pd.Series(effects, dtype=float), np.vstack(gradients)


def name_quantity(quantity: Quantity) -> str:
    """What the effects are effects on."""
    match quantity.what:
        case "quantile":
            name = "median" if quantity.q == 0.5 else f"{quantity.q:g} quantile"
        case "mean" if np.any(quantity.upper < np.inf):
            name = "restricted mean"
        case other:
            name = other
    return f"effect on the {name}"


@np.errstate(invalid="ignore")  # a limit makes some values infinite
def _compare(
    quantity: Quantity,
    estimate: Estimate,
    rows: Rows,
    fitted: tuple[Floats, Floats],
    share: Floats,
    contrasts: Contrasts,
) -> tuple[Floats, Floats]:
    """The mean change from the first version to each other, and its gradient in theta."""
    family, count, model = estimate.family, len(contrasts.labels) + 1, estimate.model_of(rows)
    # For the location and a modelled scale: the map from its coordinates to its columns' slopes.
    maps = [each.terms.transform[each.terms.intercept :] for each in model.predictors if each.terms]
    if estimate.limit is not None:
        maps[0] = (
            sparse.eye_array(len(estimate.limit.columns), format="csr")[:, estimate.limit.columns]
            @ maps[0]
        )
    thetas = [estimate.theta[each.place] for each in model.predictors]
    changes = [contrasts.changes(j, each @ thetas[j]) for j, each in enumerate(maps)]
    totals = [np.zeros((count, each.shape[0])) for each in maps]
    effects, gradient = np.zeros(count - 1), np.zeros((count, model.size))
    factor, cancels = share / contrasts.gap, quantity.follows_location(family)
    infinite = _infinite_part(estimate, rows, contrasts, cancels)
    for part in blocks(len(rows), count + Matrix.of(rows.X).size // len(rows) // 8, least=512):
        loc, scale = fitted[0][part] + changes[0](part), fitted[1][part]
        scale = scale * np.exp(changes[1](part)) if len(changes) > 1 else scale
        if infinite and cancels:  # an infinite part that does not move then drops out
            effects += infinite(part)[1:].sum(axis=1) * (
                family.sign if quantity.what == "location" else 1
            )
        elif infinite:
            loc = loc + infinite(part)
        found = quantity.take(part).with_slopes(family, loc, scale)
        values, *slopes = (np.broadcast_to(each, (count, len(factor[part]))) for each in found)
        effects += (values[1:] - values[0]) @ factor[part]
        for j, (predictor, slope) in enumerate(zip(model.predictors, slopes, strict=True)):
            if predictor.terms is None:
                gradient[:, predictor.place] += (slope @ factor[part])[:, None]
                continue
            weight = slope * factor[part]
            gradient[1:, predictor.place] += (weight[1:] - weight[0]) @ predictor.terms.rows(part)
            contrasts.add_gradients(totals[j], j, part, weight)
    for predictor, total, each in zip(model.predictors, totals, maps, strict=False):
        gradient[:, predictor.place] += total @ each
    return effects, gradient[1:] - gradient[0]


def _infinite_part(estimate: Estimate, rows: Rows, contrasts: Contrasts, relative: bool) -> Any:
    """A function from a slice of rows to what infinite coefficients add, as (version, row)."""
    if (limit := estimate.limit) is None:
        return None
    slopes = (limit.basis.transform @ limit.directions)[limit.basis.intercept :]
    changes = [contrasts.changes(0, column) for column in slopes.T]
    count, gap = len(contrasts.labels) + 1, np.broadcast_to(contrasts.gap, len(rows))

    def at(part: slice) -> Floats:
        own = limit.basis.on(rows.X[part]) @ limit.directions
        moved = np.stack([change(part) + np.zeros((count, len(own))) for change in changes], -1)
        if not relative:
            return runaway(own + moved, 10.0)
        return runaway((moved - moved[0]) / gap[part, None], 10.0)

    return at
