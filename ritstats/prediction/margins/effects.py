"""Average marginal effects: how a prediction moves with each variable of the user's data."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from formulaic.parser import types

from ...base import read_level
from ...data.design import Columns
from ...data.design.parsing import variables_of
from ...data.messages import unknown_columns
from ...data.sample import Sample
from ...progress import progress
from ...summary import tail_labels, wald_table
from ..base import ProbabilisticModel
from ..contrasts import Change, change_of, read_variables
from ..distribution import Predictive
from ..estimates import estimate_frame
from ..event_quantities import CureShare
from ..quantities import Quantity
from .errors import Request, Result, estimate, less_first
from .functionals import Found, Linear
from .mixture import Groups, Mixture, Term
from .population import Population


class MarginalEffects(ProbabilisticModel):
    """Base of the estimators that keep their rows, and whose predictions are smooth."""

    def marginal_effects(
        self,
        X: Any = None,
        what: str = "median",
        level: float = 0.95,
        *,
        variables: Sequence[Any] | None = None,
        q: float | None = None,
        lower: float | None = None,
        upper: float | None = None,
        offset: Any = None,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """Average marginal effects in the units of y, with their standard errors.

        A numeric variable gets the mean slope through all its terms. A factor or a 0/1 column gets
        the mean change from its baseline level. The index is named for the quantity that changes,
        which is each row's own; for that of the population, use ``margins(at=...)``.

        Parameters
        ----------
        X : frame or array, optional
            The rows to average over. By default those of the fit.
        what, level, q, lower, upper, offset
            As for ``predict_frame``, except ``"impute"``.
        variables : list, optional
            The columns to report; by default all.
        sample_weight : array, column name or number, optional
            The weights of ``X``. After a weighted fit, the default is the fit's own column, or
            its own weights if ``X`` holds the fitted rows; pass 1 for equal weights.
        """
        level = read_level(level)
        if what == "impute":
            raise ValueError("Marginal effects do not take what='impute'.")
        population = Population.read(self, X, offset, sample_weight, "X")
        quantity = self._quantity(
            population.table, population.rows, what, q=q, lower=lower, upper=upper
        )
        sample = self._fitted_data_.sample
        assert sample is not None
        names = [variables] if isinstance(variables, str) else variables
        labels, results = [], []
        for change in _changes(population, sample, names, quantity):
            labels += change.labels
            results.append(self._effects(quantity, population, change))
        index = pd.Index(labels, name=name_quantity(quantity))
        return _as_table(index, Result.join(results), level, as_z=not sample.sampling.is_complex)

    def _effects(self, quantity: Quantity, population: Population, change: Change) -> Result:
        """By predicting each version of the rows. A linear model may have a faster way."""
        n_rows, count = len(population.rows), len(change.labels)

        def find(_: int, mixture: Mixture, tolerance: float) -> list[Found]:
            copies = np.tile(np.arange(n_rows), mixture.groups.n_copies)
            own, gap = quantity.take(copies), np.broadcast_to(change.gap, n_rows)[copies]
            term = Term(lambda rows: rows.value(own) / gap, np.empty(0))
            return [Found(mixture.mean_of(term), lambda: Linear(term))]

        def versions() -> Iterator[Predictive]:
            for column in change.versions:
                yield self._averaged_distribution(population.with_values({change.variable: column}))

        groups = Groups.of(np.zeros(n_rows, np.intp), population.weight, np.ones(n_rows))
        request = Request(groups, find, may_condense=False)
        return estimate(versions(), request, population.design, less_first(count))


def _changes(
    population: Population, sample: Sample, variables: Any, quantity: Quantity
) -> Iterator[Change]:
    assert sample.table is not None
    designs, rows = list(sample.recipe.designs.values()), population.rows
    values: list[Columns] = [read_variables(each, population.table, rows) for each in designs]
    seen = {n: c for d in designs for n, c in read_variables(d, sample.table, sample).items()}
    is_named, variables = variables is not None, list(seen) if variables is None else variables
    if unknown := [name for name in variables if name not in seen]:
        raise unknown_columns(unknown, seen)
    for variable in progress(list(dict.fromkeys(variables)), "Marginal effects"):
        change = change_of(variable, designs, values, rows, sample, seen[variable])
        is_absorbed = quantity.what != "scale" and _is_absorbed(seen[variable], sample)
        if is_named and (is_absorbed or (change is None and variable in offset_variables(sample))):
            why = "constant in each absorbed group" if is_absorbed else "only an offset"
            raise ValueError(
                f"{variable!r} is {why}, so the fit has not estimated its effect. Leave it out of "
                "variables=."
            )
        if change and not is_absorbed:
            yield change


def _is_absorbed(column: Any, sample: Sample) -> bool:
    """Then the fixed effects hold its main effect, and its interactions are only a part."""
    return any((pd.Series(column).groupby(codes).nunique() == 1).all() for codes in sample.absorbed)


def offset_variables(sample: Sample) -> list[Any]:
    design: Any = sample.recipe.design
    return [
        name
        for factor in design.offsets
        for name in variables_of([types.Term([factor])], design.variables)
    ]


def _as_table(index: pd.Index, found: Result, level: float, as_z: bool) -> pd.DataFrame:
    effects = pd.Series(found.estimate, index)
    if found.draws is not None:
        table = estimate_frame(index, effects, draws=found.draws, level=level)
        return pd.DataFrame(table.to_numpy(), index, ["estimate", "std error", *tail_labels(level)])
    if found.covariance is None:
        return effects.to_frame("estimate")
    errors = pd.Series(np.sqrt(np.maximum(found.covariance, 0)), index)
    return wald_table(effects, errors, found.df, level, found.factor, as_z)


def name_quantity(quantity: Quantity) -> str:
    """What the effects are effects on."""
    match quantity.what:
        case "probability" if isinstance(quantity, CureShare):
            name = "cure share"
        case "quantile":
            name = "median" if quantity.q == 0.5 else f"{quantity.q:g} quantile"
        case "mean" if np.any(quantity.upper < np.inf):
            name = "restricted mean"
        case other:
            name = other
    return f"effect on the {name}"
