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
from ..progress import progress
from .estimate import Estimate
from .quantities import Quantity

_STEP = 1e-5  # of a standard deviation
_MOST_CODES = 30
_MOST_REFINEMENTS = 30
_EPSILON = float(np.finfo(float).eps)

_Encoder = Callable[..., Floats]


class _Contrast(NamedTuple):
    """Two versions of the design. A slope divides by their ``gap``; a change of level by 1."""

    label: str
    before: Floats
    after: Floats  # the next contrast may overwrite it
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

    def encode(variable: Any, column: Any, one_row: bool = False) -> Floats:
        """All designs side by side with the variable replaced, in each row or in copies of one."""
        count = len(column)
        at: Any = np.zeros(count, dtype=np.intp) if one_row else slice(None)
        parts = [
            design.encode({**take_rows(values[name], at), variable: column}, count, rows.name_rows)
            if variable in values[name]
            else matrices[name][at]
            for name, design in designs.items()
        ]
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def predict(matrix: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """The values, and their sum's gradient."""
        parts = dict(zip(designs, np.hsplit(matrix, edges[:-1]), strict=True))
        moved = replace(rows, X=parts.pop(""), matrices=parts)
        model = (family, locate(moved), estimate.scale(moved))
        slopes = (factor * slope for slope in quantity.slopes(*model))
        return quantity.at(*model), estimate.chain_total(moved, *slopes)

    effects, gradients = {}, []
    for variable in progress(variables, "Marginal effects"):
        coded = max(count_codes(design, variable) for design in designs.values())
        alone = all(_stands_alone(design, variable) for design in designs.values())
        encoder, start = partial(encode, variable), None
        for label, before, after, gap in _contrasts(
            encoder, sizes, variable, given[variable], seen[variable], coded, alone
        ):
            factor = share / gap
            with np.errstate(invalid="ignore"):
                if start is None:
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


def count_codes(design: Design, variable: Any) -> int:
    """The most levels of a factor, such as ``C(variable)``, that a formula makes of it."""
    spec = getattr(design, "spec", None)
    if spec is None:
        return 0
    factors = [factor.expr for factor, used in spec.factor_variables.items() if variable in used]
    states = [spec.encoder_state[factor][1] for factor in factors if factor in spec.encoder_state]
    return max((len(state.get("categories", ())) for state in states), default=0)


def _stands_alone(design: Design, variable: Any) -> bool:
    """Whether every term that holds the variable holds no other."""
    return all(used == [variable] for used in design.variables_by_term() if variable in used)


def _contrasts(
    encode: _Encoder, sizes: Floats, variable: Any, column: Any, seen: Any, coded: int, alone: bool
) -> Iterator[_Contrast]:
    """Each level against the first for factors and 0/1 columns; otherwise a small step."""
    if isinstance(seen, pd.Categorical):
        names = seen.remove_unused_categories().categories
        levels = pd.Categorical(names, names)
    else:
        levels = np.unique(seen)
        if not (levels.tolist() == [0, 1] or (coded and len(levels) <= max(coded, _MOST_CODES))):
            if len(levels) > 1:
                yield _along_tangent(encode, sizes, variable, column, seen)
            return
        names = [f"{code:.15g}" for code in levels]
    first = encode(levels[np.zeros(len(column), dtype=np.intp)])
    after, patterns = (
        (first.copy(order="K"), encode(levels, one_row=True)) if alone else (first, None)
    )
    for j in progress(range(1, len(levels)), f"Levels of {variable}"):
        if patterns is None:
            after = encode(levels[np.full(len(column), j)])
        else:  # all rows change alike, and mostly in two columns
            changed = patterns[j] != patterns[j - 1]
            after[:, changed] = patterns[j, changed]
        yield _Contrast(f"{variable}: {names[j]} - {names[0]}", first, after)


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
