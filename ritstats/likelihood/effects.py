"""Average marginal effects: how a prediction moves with each variable of the user's data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.design import Columns, Design, Table, take_rows
from ..data.messages import unknown_columns
from ..data.sample import Rows
from .estimate import Estimate
from .quantities import Quantity

_STEP = 1e-5  # of a variable's standard deviation
_MOST_CODES = 30


class _Contrast(NamedTuple):
    """Two versions of a column. A slope divides by their ``gap``; a change of level has none."""

    label: str
    before: Any
    after: Any
    gap: Floats | None = None


def average_effects(
    quantity: Quantity,
    estimate: Estimate,
    table: Table,
    rows: Rows,
    weight: Floats | None,
    training: Table,
    variables: Sequence[Any] | None,
) -> tuple[pd.Series, Floats]:
    """Each effect over ``rows``, the complete rows of ``table``, and its gradient in theta.

    A variable moves in every term that holds it, in the location and the scale alike.
    """
    sample, family = estimate.whole_sample, estimate.settings.family
    designs = {"": sample.design, **sample.recipe.extra}
    values = {name: _columns(design, table, rows) for name, design in designs.items()}
    seen = {
        n: c for design in designs.values() for n, c in _columns(design, training, sample).items()
    }
    given = {name: column for each in values.values() for name, column in each.items()}
    variables = list(seen) if variables is None else variables
    if unknown := [name for name in variables if name not in seen]:
        raise unknown_columns(unknown, seen)
    share = np.full(len(rows), 1 / len(rows)) if weight is None else weight / weight.sum()
    loc, scale = estimate.location(rows), estimate.scale(rows)

    def predict(variable: Any, column: Any, factor: Floats) -> tuple[Floats, Floats, Floats]:
        """With the variable replaced: the locations, the values, and their sum's gradient."""
        matrices = {"": rows.X, **rows.matrices}
        for name, design in designs.items():
            if variable in values[name]:
                changed = {**values[name], variable: column}
                matrices[name] = design.encode(changed, len(rows), rows.name_rows)
        moved = replace(rows, X=matrices.pop(""), matrices=matrices)
        model = (family, estimate.location(moved), estimate.scale(moved))
        value = quantity.at(*model)
        if not np.isfinite(value).all():
            raise ValueError(
                f"The effect of {variable!r} has no finite average, because a coefficient is "
                'infinite. Ask for what="probability", or pass other variables= and rows.'
            )
        return model[1], value, factor @ estimate.chain(moved, *quantity.slopes(*model))

    effects, gradients = {}, []
    for variable in variables:
        coded = max(_count_codes(design, variable) for design in designs.values())
        for contrast in _contrasts(variable, given[variable], seen[variable], coded):
            factor = share if contrast.gap is None else share / contrast.gap
            start_loc, start, start_gradient = predict(variable, contrast.before, factor)
            end_loc, end, end_gradient = predict(variable, contrast.after, factor)
            if contrast.gap is not None and _jumps(start_loc, loc, end_loc, scale):
                raise ValueError(
                    f"The prediction jumps at some values of {variable!r}, so it has no slope. "
                    "Make the step a column of its own, or name the others in variables=."
                )
            effects[contrast.label] = factor @ (end - start)
            gradients.append(end_gradient - start_gradient)
    return pd.Series(effects, dtype=float), np.reshape(gradients, (-1, len(estimate.theta)))


def _columns(design: Design, table: Table, rows: Rows) -> Columns:
    values = design.read(table)
    if rows.positions is not None:
        values = take_rows(values, np.isin(np.arange(rows.n_given), rows.positions))
    return (
        values if isinstance(values, dict) else dict(zip(design.variables, values.T, strict=True))
    )


def _count_codes(design: Design, variable: Any) -> int:
    """The most levels of a factor, such as ``C(variable)``, that a formula makes of it."""
    spec = getattr(design, "spec", None)
    if spec is None:
        return 0
    factors = [factor.expr for factor, used in spec.factor_variables.items() if variable in used]
    states = [spec.encoder_state[factor][1] for factor in factors if factor in spec.encoder_state]
    return max((len(state.get("categories", ())) for state in states), default=0)


def _contrasts(variable: Any, column: Any, seen: Any, coded: int) -> Iterator[_Contrast]:
    """Each level against the first for factors and 0/1 columns; otherwise a small step."""
    if isinstance(seen, pd.Categorical):
        levels = seen.remove_unused_categories().categories
        every = [
            pd.Categorical.from_codes(np.full(len(column), j), levels) for j in range(len(levels))
        ]
        for level, after in zip(levels[1:], every[1:], strict=True):
            yield _Contrast(f"{variable}: {level} - {levels[0]}", every[0], after)
        return
    distinct = np.unique(seen)
    if distinct.tolist() == [0, 1] or (coded and len(distinct) <= max(coded, _MOST_CODES)):
        first = np.full(len(column), distinct[0])
        for code in distinct[1:]:
            label = f"{variable}: {code:.15g} - {distinct[0]:.15g}"
            yield _Contrast(label, first, np.full(len(column), code))
    elif len(distinct) > 1:
        # Steps stay inside the range of the data, where splines and logs are defined.
        step = _STEP * seen.std()
        before = np.maximum(column - step, min(distinct[0], column.min()))
        after = np.minimum(column + step, max(distinct[-1], column.max()))
        yield _Contrast(str(variable), before, after, after - before)


def _jumps(before: Floats, at: Floats, after: Floats, scale: Floats) -> bool:
    finite = np.isfinite(at)
    bend = np.abs(before[finite] - 2 * at[finite] + after[finite])
    return bool(finite.any() and (bend > 1e-2 * (scale[finite] + at[finite].std())).any())
