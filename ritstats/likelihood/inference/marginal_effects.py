"""A likelihood fit's marginal effects, from the changes in its linear predictors.

No design matrix is built for any level, so a factor of hundreds of levels costs about one fit.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats
from ...data.sample import Rows
from ...numerics.arrow import as_dense
from ...numerics.basis import blocks
from ...numerics.interpolation import Cells, combine_codes
from ...numerics.matrix import Matrix
from ...prediction.contrasts import Change, Contrasts
from ...prediction.margins.condensed import cell_width
from ...prediction.margins.errors import Result, delta_method
from ...prediction.margins.population import Population
from ...prediction.quantities import Quantity
from ..fitting.estimate import Estimate
from ..fitting.separation import runaway
from .predictions import Estimated

_MANY_LEVELS, _FEW_VALUES = 30, 8


@np.errstate(invalid="ignore")  # a limit makes some values infinite
def average_effects(
    quantity: Quantity, fitted: Estimated, population: Population, change: Change
) -> Result:
    """One variable's effects. It moves in every term that holds it, the scale's included."""
    total_weight, uncertainty = population.weight.sum(), fitted.uncertainty
    share = population.weight / total_weight
    versions = (_Versions(quantity, fitted, contrasts) for contrasts in change.contrasts())
    kept, found = [], []
    for each in versions:
        found.append(each.compare_at_nodes(share) or each.compare(share))
        kept += [each] * (population.design is not None)
    effects, gradients = (np.concatenate(each) for each in zip(*found, strict=True))
    if np.isnan(effects).any():
        raise ValueError(
            f"The effect of {change.variable!r} has no finite average, because it is infinite or "
            'undetermined in some rows. Ask for what="probability", or pass other variables= and '
            "rows."
        )
    if uncertainty is None or uncertainty.found is None:
        return Result(effects)

    def influence(rows: slice) -> Floats:
        return (np.vstack([each.in_rows(rows) for each in kept]).T - effects) / total_weight

    result = delta_method(fitted, effects, gradients, influence, population.design, diagonal=True)
    if result.note:
        uncertainty.std_errors(gradients[np.isfinite(effects)])  # raises, and names the cause
    return result


class _Versions:
    """The rows' locations and scales in each version of some ``Contrasts``."""

    def __init__(self, quantity: Quantity, fitted: Estimated, contrasts: Contrasts) -> None:
        estimate, rows = fitted.estimate, fitted.rows
        self.quantity, self.family, self.contrasts = quantity, fitted.family, contrasts
        self.model, self.rows = estimate.model_of(rows), rows
        self.theta = estimate.theta[self.model.predictors[0].place]
        self.loc, self.scale = (
            (fitted.loc, fitted.scale)
            if estimate.limit is None
            else estimate.finite_location_scale(rows)
        )
        self.gap = np.broadcast_to(contrasts.gap, len(rows))
        # For the location and a modelled scale: the map from coordinates to columns' slopes.
        modelled = [(each.terms, each.place) for each in self.model.predictors if each.terms]
        self.maps = [terms.transform[terms.intercept :] for terms, _ in modelled]
        if (limit := estimate.limit) is not None:
            kept = sparse.eye_array(len(limit.columns), format="csr")[:, limit.columns]
            self.maps[0] = kept @ self.maps[0]
        self.changes = [
            contrasts.changes(j, self.maps[j] @ estimate.theta[place])
            for j, (_, place) in enumerate(modelled)
        ]
        self.cancels = quantity.follows_location(self.family)
        self.infinite = _infinite_part(estimate, rows, contrasts, self.cancels)

    def _parameters(self, part: slice) -> tuple[Floats, Floats]:
        loc, scale = self.loc[part] + self.changes[0](part), self.scale[part]
        if self.infinite and not self.cancels:
            loc = loc + self.infinite(part)
        return loc, scale * np.exp(self.changes[1](part)) if len(self.changes) > 1 else scale

    def in_rows(self, part: slice) -> Floats:
        """Each row's own effects, as (effect, row)."""
        values = self.quantity.take(part).at(self.family, *self._parameters(part))
        values = np.broadcast_to(values, (len(self.contrasts.labels) + 1, len(self.gap[part])))
        return (values[1:] - values[0]) / self.gap[part]

    def compare(self, share: Floats) -> tuple[Floats, Floats]:
        """The mean change from the first version to each other, and its gradient in theta."""
        quantity, model, rows = self.quantity, self.model, self.rows
        count, factor = len(self.contrasts.labels) + 1, share / self.gap
        totals = [np.zeros((count, each.shape[0])) for each in self.maps]
        effects, gradient = np.zeros(count - 1), np.zeros((count, model.size))
        for part in blocks(len(rows), count + Matrix.of(rows.X).size // len(rows) // 8, least=512):
            if self.infinite and self.cancels:  # an infinite part that does not move drops out
                sign = self.family.sign if quantity.what == "location" else 1
                effects += sign * self.infinite(part)[1:].sum(axis=1)
            found = quantity.take(part).with_slopes(self.family, *self._parameters(part))
            values, *slopes = (np.broadcast_to(each, (count, len(factor[part]))) for each in found)
            effects += (values[1:] - values[0]) @ factor[part]
            for j, (predictor, slope) in enumerate(zip(model.predictors, slopes, strict=True)):
                terms, place = predictor.terms, predictor.place
                if terms is None:
                    gradient[:, place] += (slope @ factor[part])[:, None]
                    continue
                weight = slope * factor[part]
                if count == 2:
                    gradient[1, place] += terms.on_rows(part).sum_rows(weight[1] - weight[0])
                else:
                    gradient[1:, place] += (weight[1:] - weight[0]) @ terms.rows(part)
                self.contrasts.add_gradients(totals[j], j, part, weight)
        for predictor, total, each in zip(model.predictors, totals, self.maps, strict=False):
            gradient[:, predictor.place] += total @ each
        return effects, gradient[1:] - gradient[0]

    def compare_at_nodes(self, share: Floats) -> tuple[Floats, Floats] | None:
        """``compare`` for many levels, at a few nodes that stand for the rows, where it can.

        At any level, a row's location follows from the rest of its predictor and from the columns
        that multiply the factor. One of those may be continuous.
        """
        contrasts, quantity, X = self.contrasts, self.quantity, Matrix.of(self.rows.X)
        if contrasts.replaces is None or self.infinite or len(self.maps) > 1:
            return None
        *products, own = contrasts.products
        is_other = ~np.isin(np.arange(X.shape[1]), contrasts.replaces)
        varies = any(np.min(end) < np.max(end) for end in (quantity.lower, quantity.upper))
        is_sparse = any(sparse.issparse(each.partner) for each in products)
        if len(contrasts.labels) < _MANY_LEVELS or own.which or varies or is_sparse:
            return None
        others, slopes = X.keep_columns(is_other), self.maps[0] @ self.theta
        partner = np.hstack([each.partner for each in products])
        coding = np.hstack([each.coding @ slopes[each.columns] for each in products])
        smooth = np.flatnonzero([len(pd.unique(column)) > _FEW_VALUES for column in partner.T])
        if others.blocks or len(smooth) > 1:
            return None

        rest = self.loc - own.partner @ slopes[contrasts.replaces]
        width, second = cell_width(self.family, self.scale[0]), None
        keys = [pd.factorize(column)[0] for column in np.delete(partner, smooth, axis=1).T]
        for j in smooth:
            second = partner[:, j]
            keys.append(np.floor(second * (2 * np.abs(coding[:, j]).max() / width)))
        if (
            cells := Cells.of(combine_codes(np.floor(rest / width), *keys), rest, second, 8)
        ) is None:
            return None
        (rest, second), partner = cells.nodes(), partner[cells.like]
        for j in smooth:
            partner[:, j] = second
        weight, loc = cells.gather(share), rest + coding @ partner.T
        found = quantity.take(cells.like).with_slopes(self.family, loc, self.scale[cells.like])
        values, d_loc, *d_rest = (np.broadcast_to(each, loc.shape) for each in found)

        terms, gradient = self.model.location, np.zeros((len(loc), self.model.size))
        totals, start = np.zeros((len(loc), X.shape[1])), 0
        for j, column in zip(np.flatnonzero(is_other), others.dense.T, strict=True):
            totals[:, j] = d_loc @ cells.gather(share * column)
        for each in products:
            sums = d_loc * weight @ partner[:, start : (start := start + each.partner.shape[1])]
            totals[:, each.columns] += as_dense(each.coding)[:, :, None] * sums[:, None]
        totals = np.column_stack([d_loc @ weight] * terms.intercept + [totals])
        gradient[:, self.model.predictors[0].place] = totals @ terms.transform
        for predictor, slope in zip(self.model.predictors[1:], d_rest, strict=True):
            gradient[:, predictor.place] = (slope @ weight)[:, None]
        return (values[1:] - values[0]) @ weight, gradient[1:] - gradient[0]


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
