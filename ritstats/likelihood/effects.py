"""Average marginal effects: how a prediction moves with each variable of the user's data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.design import Columns, Design, Table, take_rows
from ..data.messages import unknown_columns
from ..data.sample import Rows
from .estimate import Estimate
from .quantities import Quantity

_STEP = 1e-5  # of a standard deviation
_MOST_CODES = 30
_MOST_REFINEMENTS = 30
_EPSILON = float(np.finfo(float).eps)

_Encoder = Callable[[Any], Floats]


class _Contrast(NamedTuple):
    """Two versions of the design. A slope divides by their ``gap``; a change of level by 1."""

    label: str
    before: Floats
    after: Floats
    gap: Floats | float = 1.0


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

    A variable moves in every term that holds it, in the location and the scale alike. An
    infinite effect has a gradient of NaN.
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
    matrices = {"": rows.X, **rows.matrices}
    edges = np.cumsum([matrices[name].shape[1] for name in designs])
    bases = (estimate.whole_basis, estimate.objective.scale)
    sizes = np.concatenate([basis.spread for basis in bases if basis is not None])
    sizes[sizes == 0] = 1.0
    # Where the value follows the location, an infinite part that does not move cancels.
    limit = estimate.limit if quantity.follows_location(family) else None
    locate = estimate.location if limit is None else estimate.finite_location

    def encode(variable: Any, column: Any) -> Floats:
        """All designs side by side, with the variable replaced."""
        parts = [
            design.encode({**values[name], variable: column}, len(rows), rows.name_rows)
            if variable in values[name]
            else matrices[name]
            for name, design in designs.items()
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def predict(matrix: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """The values, and their sum's gradient."""
        parts = dict(zip(designs, np.hsplit(matrix, edges[:-1]), strict=True))
        moved = replace(rows, X=parts.pop(""), matrices=parts)
        model = (family, locate(moved), estimate.scale(moved))
        return quantity.at(*model), factor @ estimate.chain(moved, *quantity.slopes(*model))

    effects, gradients = {}, []
    for variable in variables:
        coded = max(_count_codes(design, variable) for design in designs.values())
        encoder = partial(encode, variable)
        for label, before, after, gap in _contrasts(
            encoder, sizes, variable, given[variable], seen[variable], coded
        ):
            factor = share / gap
            with np.errstate(invalid="ignore"):
                start, start_gradient = predict(before, factor)
                end, end_gradient = predict(after, factor)
                runaway = 0.0 if limit is None else limit.change((after - before)[:, : edges[0]])
                effects[label] = effect = factor @ (end - start + runaway)
                gradients.append(np.where(np.isinf(effect), np.nan, end_gradient - start_gradient))
            if np.isnan(effect):
                raise ValueError(
                    f"The effect of {variable!r} has no finite average, because it is infinite or "
                    'undetermined in some rows. Ask for what="probability", or pass other '
                    "variables= and rows."
                )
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


def _contrasts(
    encode: _Encoder, sizes: Floats, variable: Any, column: Any, seen: Any, coded: int
) -> Iterator[_Contrast]:
    """Each level against the first for factors and 0/1 columns; otherwise a small step."""
    if isinstance(seen, pd.Categorical):
        levels = seen.remove_unused_categories().categories
        every = (
            encode(pd.Categorical.from_codes(np.full(len(column), j), levels))
            for j in range(len(levels))
        )
        first = next(every)
        for level, after in zip(levels[1:], every, strict=True):
            yield _Contrast(f"{variable}: {level} - {levels[0]}", first, after)
        return
    distinct = np.unique(seen)
    if distinct.tolist() == [0, 1] or (coded and len(distinct) <= max(coded, _MOST_CODES)):
        first = encode(np.full(len(column), distinct[0]))
        for code in distinct[1:]:
            label = f"{variable}: {code:.15g} - {distinct[0]:.15g}"
            yield _Contrast(label, first, encode(np.full(len(column), code)))
    elif len(distinct) > 1:
        yield _along_tangent(encode, sizes, variable, column, seen)


def _along_tangent(
    encode: _Encoder, sizes: Floats, variable: Any, column: Floats, seen: Floats
) -> _Contrast:
    """A step each way along each row's tangent to the design, short where that is steep.

    Each row's secant shrinks until it settles. ``sizes`` are the spreads of the design's columns.
    """
    # Steps stay inside the range of the data, where splines and logs are defined.
    lowest, highest = min(seen.min(), column.min()), max(seen.max(), column.max())
    at, spread, grain = encode(column), seen.std(), np.spacing(np.abs(column))

    def secant(step: Floats) -> tuple[Floats, Floats]:
        before, after = np.maximum(column - step, lowest), np.minimum(column + step, highest)
        return encode(after) - encode(before), (after - before)[:, None]

    step = np.maximum(_STEP * spread, 1e3 * grain)
    rise, run = secant(step)
    moving = np.flatnonzero(rise.any(axis=0))
    slope, level = rise[:, moving] / run, np.abs(at[:, moving])
    size = sizes[moving]
    rough = np.ones(len(column), dtype=bool)
    for _ in range(_MOST_REFINEMENTS):
        step = np.where(rough, step / 10, step)
        if (step < grain).any():
            break
        rise, run = secant(step)
        finer = rise[:, moving] / run
        typical = np.abs(finer) + size / spread
        rounding = np.minimum(100 * _EPSILON * (level + size) / run, 1e-2 * typical)
        rough &= (np.abs(finer - slope) > 1e-6 * typical + rounding).any(axis=1)
        slope[rough] = finer[rough]
        if not rough.any():
            break
    if rough.any():
        raise ValueError(
            f"The prediction jumps at some values of {variable!r}, or is infinitely steep, so it "
            "has no slope. Make that term a column of its own, or name the others in variables=."
        )
    step = _STEP / np.abs(slope / size).max(axis=1, initial=1 / spread)
    step = (column + np.maximum(step, grain)) - column  # exact, however far the origin
    before, after = at.copy(order="K"), at.copy(order="K")
    before[:, moving] -= slope * step[:, None]
    after[:, moving] += slope * step[:, None]
    return _Contrast(str(variable), before, after, 2 * step)
