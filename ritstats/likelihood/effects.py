"""Average marginal effects: how a prediction moves with each variable of the user's data."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.design import Columns, Design, Table, take_rows
from ..data.messages import unknown_columns
from ..data.sample import Rows
from ..numerics.basis import blocks
from ..prediction.quantities import Quantity
from ..progress import progress
from .estimate import Estimate
from .predictor import Predictor, matrices_of

_STEP = 1e-5  # of a standard deviation
_MOST_CODES = 30
_MOST_REFINEMENTS = 30
_EPSILON = float(np.finfo(float).eps)

_Encoder = Callable[[Any], Floats]


class _Contrasts(NamedTuple):
    """Versions of the columns that a variable enters, each to be compared with the first.

    ``versions`` has the axes (version, row, column), with one row if all rows are alike. A slope
    divides by the ``gap`` between two versions; a change of level by 1.
    """

    labels: list[str]
    versions: Floats
    gap: Floats | float = 1.0


class _Terms:
    """The terms that read one variable: those of the location, then those of the log scale.

    Only they are encoded again, so a variable costs little beside a factor of many levels.
    """

    def __init__(self, variable: Any, designs: list[Design], values: list[Columns], rows: Rows):
        self.variable, self.name_rows = variable, rows.name_rows
        self.parts: list[tuple[Design, Columns]] = []
        self.columns = [np.zeros(0, dtype=np.intp)] * 2
        for which, (design, given) in enumerate(zip(designs, values, strict=True)):
            if variable in given:
                part = design.part(variable)
                self.parts.append((part, {name: given[name] for name in part.variables}))
                self.columns[which] = pd.Index(design.columns).get_indexer(part.columns)
                self.given = given[variable]
        self.stands_alone = all(part.variables == [variable] for part, _ in self.parts)
        self.n_codes = max(design.count_levels(variable) for design in designs)

    def encode(self, column: Any) -> Floats:
        """Their columns side by side, with the variable replaced."""
        changed = {self.variable: column}
        found = [
            part.encode(given | changed, len(column), self.name_rows) for part, given in self.parts
        ]
        return found[0] if len(found) == 1 else np.hstack(found)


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
    if not len(rows):
        raise ValueError("X has no complete row to average over. Fill in its missing values.")
    sample = estimate.whole_sample
    designs = [sample.design, *sample.recipe.extra.values()]
    values = [_columns(design, table, rows) for design in designs]
    seen = {n: c for design in designs for n, c in _columns(design, training, sample).items()}
    variables = list(seen) if variables is None else variables
    if unknown := [name for name in variables if name not in seen]:
        raise unknown_columns(unknown, seen)
    share = np.full(len(rows), 1 / len(rows)) if weight is None else weight / weight.sum()
    bases = [basis for basis in (estimate.whole_basis, estimate.objective.scale) if basis]

    effects: dict[str, float] = {}
    gradients = [np.zeros((0, len(estimate.theta)))]
    for variable in progress(list(dict.fromkeys(variables)), "Marginal effects"):
        terms = _Terms(variable, designs, values, rows)
        sizes = np.concatenate([b.spread[at] for b, at in zip(bases, terms.columns, strict=False)])
        for contrasts in _contrasts(terms, np.where(sizes == 0, 1.0, sizes), seen[variable]):
            found, gradient = _compare(quantity, estimate, rows, share, terms.columns, contrasts)
            if np.isnan(found).any():
                raise ValueError(
                    f"The effect of {variable!r} has no finite average, because it is infinite or "
                    'undetermined in some rows. Ask for what="probability", or pass other '
                    "variables= and rows."
                )
            effects.update(zip(contrasts.labels, found, strict=True))
            gradients.append(np.where(np.isinf(found)[:, None], np.nan, gradient))
    return pd.Series(effects, dtype=float), np.vstack(gradients)


class _Moved:
    """A predictor in each version of some columns, and a running sum of its gradients."""

    def __init__(self, of: Predictor, X: Floats, columns: Positions, versions: Floats) -> None:
        self.of, self.X, self.columns = of, X, columns
        self.others, self.rows_alike = (
            np.delete(np.arange(X.shape[1]), columns),
            versions.shape[1] == 1,
        )
        self.moving = versions - of.mean[columns]
        self.shift = self.moving @ of.slopes[columns] + of.at_mean
        self.weight, self.total = np.zeros(len(versions)), np.zeros((len(versions), X.shape[1]))

    def _still(self, part: slice) -> Floats:
        return self.X[part, self.others] - self.of.mean[self.others]

    def at(self, part: slice) -> Floats:
        """The values in a block of rows, as (version, row). It has one version if none differs."""
        shift = self.shift if self.rows_alike else self.shift[:, part]
        still = self._still(part) @ self.of.slopes[self.others]
        return still + (shift if len(self.columns) else shift[:1])

    def add(self, part: slice, weight: Floats) -> None:
        """Add the gradients of a block of rows, with weights as (version, row)."""
        self.weight += weight.sum(axis=1)
        self.total[:, self.others] += weight @ self._still(part)
        if not self.rows_alike:
            self.total[:, self.columns] += (weight[:, None] @ self.moving[:, part])[:, 0]

    def changes(self) -> Floats:
        """Each later version's gradient in theta, less that of the first."""
        if self.rows_alike:
            self.total[:, self.columns] = self.weight[:, None] * self.moving[:, 0]
        found = (self.total[1:] - self.total[0]) @ self.of.matrix
        found[:, : self.of.intercept] = (self.weight[1:] - self.weight[0])[:, None]
        return found


@np.errstate(invalid="ignore")  # a limit makes some values infinite
def _compare(
    quantity: Quantity,
    estimate: Estimate,
    rows: Rows,
    share: Floats,
    columns: list[Positions],
    contrasts: _Contrasts,
) -> tuple[Floats, Floats]:
    """The mean change from the first version to each other, and its gradient in theta."""
    family, limit, count = estimate.settings.family, estimate.limit, len(contrasts.versions)
    versions = np.split(contrasts.versions, [len(columns[0])], axis=-1)
    location, log_scale = map(_Moved, estimate.predictors, matrices_of(rows), columns, versions)
    factor, effects = share / contrasts.gap, np.zeros(count - 1)
    # Where the value follows the location, an infinite part that does not move cancels.
    cancels = quantity.follows_location(family)
    if limit is not None and cancels:
        effects += limit.change(columns[0], versions[0][1:] - versions[0][0]).sum(axis=1)
    for part in blocks(len(rows), count + rows.X.shape[1] // 8, least=64):
        loc, scale = location.at(part), np.exp(log_scale.at(part))
        if "offset" in rows.numbers:
            loc = loc + rows.numbers["offset"][part]
        if limit is not None and not cancels:
            moved = versions[0] if location.rows_alike else versions[0][:, part]
            loc = loc + limit.location_with(rows.X[part], columns[0], moved)
        found = quantity.take(part).with_slopes(family, loc, scale)
        values, d_loc, d_scale = (np.broadcast_to(each, (count, loc.shape[-1])) for each in found)
        effects += (values[1:] - values[0]) @ factor[part]
        location.add(part, d_loc * factor[part])
        log_scale.add(part, d_scale * factor[part])
    return effects, np.hstack([location.changes(), log_scale.changes()])


def _columns(design: Design, table: Table, rows: Rows) -> Columns:
    values = design.read(table)
    if rows.positions is not None:
        values = take_rows(values, np.isin(np.arange(rows.n_given), rows.positions))
    return (
        values if isinstance(values, dict) else dict(zip(design.variables, values.T, strict=True))
    )


def _contrasts(terms: _Terms, sizes: Floats, seen: Any) -> Iterator[_Contrasts]:
    """Each level against the first for factors and 0/1 columns; otherwise a small step."""
    variable = terms.variable
    if isinstance(seen, pd.Categorical):
        names = seen.remove_unused_categories().categories
        levels = pd.Categorical(names, names)
    else:
        levels = np.unique(seen)
        is_coded = terms.n_codes and len(levels) <= max(terms.n_codes, _MOST_CODES)
        if len(levels) > 1 and not (levels.tolist() == [0, 1] or is_coded):
            yield _along_tangent(terms.encode, sizes, variable, terms.given, seen)
            return
        names = [f"{code:.15g}" for code in levels]
    if not (labels := [f"{variable}: {name} - {names[0]}" for name in names[1:]]):
        return
    if terms.stands_alone:
        yield _Contrasts(labels, terms.encode(levels)[:, None])
        return
    first = terms.encode(levels[np.zeros(len(terms.given), dtype=np.intp)])
    for j in progress(range(1, len(levels)), f"Levels of {variable}"):
        after = terms.encode(levels[np.full(len(first), j)])
        yield _Contrasts([labels[j - 1]], np.stack([first, after]))


def _along_tangent(
    encode: _Encoder, size: Floats, variable: Any, column: Floats, seen: Floats
) -> _Contrasts:
    """A step each way along each row's tangent to the design, short where that is steep.

    Each row's secant shrinks until it settles. ``size`` has the spread of each column.
    """
    # Steps stay inside the range of the data, where splines and logs are defined.
    lowest, highest = min(seen.min(), column.min()), max(seen.max(), column.max())
    at, spread, grain = encode(column), seen.std(), np.spacing(np.abs(column))

    def secant(step: Floats) -> tuple[Floats, Floats]:
        before, after = np.maximum(column - step, lowest), np.minimum(column + step, highest)
        return encode(after) - encode(before), (after - before)[:, None]

    step = np.maximum(_STEP * spread, 1e3 * grain)
    rise, run = secant(step)
    slope, level = rise / run, np.abs(at)
    rough = np.ones(len(column), dtype=bool)
    for _ in range(_MOST_REFINEMENTS):
        step = np.where(rough, step / 10, step)
        if (step < grain).any():
            break
        rise, run = secant(step)
        finer = rise / run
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
    slope *= step[:, None]
    return _Contrasts([str(variable)], np.stack([at - slope, at + slope]), 2 * step)
