"""A likelihood fit's marginal effects, from the changes in its linear predictors.

No design matrix is built for any level, so a factor of hundreds of levels costs about one fit.
"""

from itertools import islice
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
from ...prediction.margins.errors import Result, delta_method, less_first, selection
from ...prediction.margins.population import Population
from ...prediction.quantities import Quantity
from ..fitting.estimate import Estimate
from ..fitting.separation import runaway
from .predictions import Estimated

_MANY_LEVELS, _FEW_VALUES, _MOST_CELLS = 30, 8, 2**19


@np.errstate(invalid="ignore")  # a limit makes some values infinite
def average_effects(
    quantity: Quantity, fitted: Estimated, population: Population, change: Change
) -> Result:
    """One variable's effects. It moves in every term that holds it, the scale's included."""
    share, results = population.weight / population.weight.sum(), []
    for contrasts in change.contrasts():
        whole = _Versions(quantity, fitted, contrasts)
        found = whole.compare_at_nodes(share)
        if found is not None and population.design is None:
            results.append(_with_errors(*found, whole, fitted, population, change))
            continue
        # Dense gradients are held for a few levels at a time.
        count, most = len(contrasts.labels), _MOST_CELLS // fitted.n_parameters + 1
        for part in (slice(start, start + most) for start in range(0, count, most)):
            some = whole if count <= most else _Versions(quantity, fitted, contrasts.take(part))
            own = (
                some.compare(share) if found is None else (found[0][part], as_dense(found[1][part]))
            )
            results.append(_with_errors(*own, some, fitted, population, change))
    return Result.join(results)


def _with_errors(
    effects: Floats,
    gradients: Any,
    versions: "_Versions",
    fitted: Estimated,
    population: Population,
    change: Change,
) -> Result:
    total_weight, uncertainty = population.weight.sum(), fitted.uncertainty
    if np.isnan(effects).any():
        raise ValueError(
            f"The effect of {change.variable!r} has no finite average, because it is infinite or "
            'undetermined in some rows. Ask for what="probability", or pass other variables= and '
            "rows."
        )
    if uncertainty is None or uncertainty.found is None:
        return Result(effects)

    def influence(rows: slice) -> Floats:
        return (versions.in_rows(rows).T - effects) / total_weight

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
        width = count + Matrix.of(rows.X).size // len(rows) // 8
        for part in blocks(len(rows), width, least=max(512, model.size)):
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

    def compare_at_nodes(self, share: Floats) -> tuple[Floats, Any] | None:
        """``compare`` for many levels, at a few nodes that stand for the rows, where it can.

        At any level, a row's location follows from the rest of its predictor and from the columns
        that multiply the factor. One of those may be continuous. The gradient is sparse.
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
        weight, own_quantity = cells.gather(share), quantity.take(cells.like)
        # Each slope in the location is summed with these weights: the intercept's, those of the
        # other columns, and those of the columns that multiply the factor.
        of_others = [weight, *(cells.gather(share * column) for column in others.dense.T)]
        weights, sums = np.column_stack([*of_others, weight[:, None] * partner]), []
        for part in blocks(len(coding), len(rest), least=1):
            loc = rest + coding[part] @ partner.T
            found = own_quantity.with_slopes(self.family, loc, self.scale[cells.like])
            values, d_loc, *d_rest = (np.broadcast_to(each, loc.shape) for each in found)
            sums.append(
                np.column_stack([*(v @ weight for v in (values, *d_rest)), d_loc @ weights])
            )
        values, *sums = np.vstack(sums).T
        model, terms, n_rest = self.model, self.model.location, len(self.model.predictors) - 1
        in_rest, intercept, in_columns = sums[:n_rest], sums[n_rest], iter(sums[n_rest + 1 :])

        def placed(columns: Any, positions: Any, width: int) -> Any:
            return sparse.csr_array(columns) @ selection(positions, width)

        size = X.shape[1] + terms.intercept
        dense = [intercept] * terms.intercept + list(islice(in_columns, others.shape[1]))
        positions = np.flatnonzero(np.append([True] * terms.intercept, is_other))
        totals = placed(np.reshape(dense, (-1, len(values))).T, positions, size)
        for each in products:
            for at, column in zip(each.columns.T, in_columns, strict=False):
                scaled = sparse.diags_array(column) @ sparse.csr_array(each.coding)
                totals += placed(scaled, at + terms.intercept, size)
        places = [np.arange(model.size)[each.place] for each in model.predictors]
        gradient = placed(totals @ sparse.csr_array(terms.transform), places[0], model.size)
        for at, column in zip(places[1:], in_rest, strict=True):
            gradient += placed(np.outer(column, np.ones(len(at))), at, model.size)
        return values[1:] - values[0], less_first(len(values) - 1) @ gradient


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
