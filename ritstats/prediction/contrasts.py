"""How a design matrix changes when one variable of the user's data does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.design import Columns, Design, Table
from ..data.design.variables import take_rows
from ..data.messages import name_contrast
from ..data.sample import Rows
from ..numerics.arrow import as_dense
from ..numerics.matrix import Matrix
from ..progress import progress

_STEP = 1e-5  # of a standard deviation
_MOST_CODES = 30
_MOST_REFINEMENTS = 30
_EPSILON = float(np.finfo(float).eps)


class _Product(NamedTuple):
    """Part of a change: ``coding[version, a] * partner[row, b]`` is added to ``columns[a, b]``.

    ``which`` is the design that changes. Either matrix may be sparse.
    """

    which: int
    coding: Any
    partner: Any
    columns: Positions


class Contrasts(NamedTuple):
    """Versions of some rows, each to be compared with the first.

    A slope divides by the ``gap`` between two versions, and a change of level by 1. If
    ``replaces`` is set, the last product takes away those columns as the rows have them.
    """

    labels: list[str]
    products: list[_Product]
    gap: Floats | float = 1.0
    replaces: Positions | None = None

    def take(self, some: slice) -> "Contrasts":
        """Some of the comparisons."""
        kept = np.append(0, np.arange(1, len(self.labels) + 1)[some])
        products = [each._replace(coding=each.coding[kept]) for each in self.products]
        return self._replace(labels=self.labels[some], products=products)

    def changes(self, which: int, coefficients: Floats) -> Any:
        """A function from a slice of rows to the change in their predictor, as (version, row)."""
        own = [
            # Whichever side is wider takes the coefficients, so nothing is levels by levels.
            (coding @ slopes, partner)
            if len(slopes) > len(slopes.T)
            else (coding, partner @ slopes.T)
            for coding, partner, slopes in (
                (p.coding, p.partner, coefficients[p.columns])
                for p in self.products
                if p.which == which
            )
        ]
        return lambda rows: sum(
            (as_dense(each @ partner[rows].T) for each, partner in own), np.zeros((1, 1))
        )

    def add_gradients(self, total: Floats, which: int, rows: slice, weight: Floats) -> None:
        """Add the weighted changes of some rows to ``total``, which has a row for each version."""
        for _, coding, partner, columns in (p for p in self.products if p.which == which):
            sums, coding = weight @ partner[rows], as_dense(coding)
            total[:, columns] += coding[:, :, None] * sums[:, None]


class Change(NamedTuple):
    """The values of one variable to compare, each with the first.

    ``versions`` are columns or constants, and a slope divides by ``gap``. ``contrasts``
    gives what they do to the design matrices, which saves building one for each.
    """

    variable: Any
    labels: list[str]
    versions: Any
    contrasts: Callable[[], Any]
    gap: Floats | float = 1.0


@dataclass(frozen=True)
class _Part:
    """The terms of one design that read a variable. Only they are encoded again."""

    which: int
    design: Design
    variable: Any
    values: Columns
    columns: Positions
    rows: Rows
    fitted: Any  # the whole design's matrix in the fitted rows

    def encode(self, column: Any) -> Matrix:
        values = self.values | {self.variable: column}
        return Matrix.of(self.design.encode(values, len(column), self.rows.name_rows))

    def sizes(self) -> Floats:
        """The spread of each of the ``cells`` in the fitted rows."""
        whole = Matrix.of(self.fitted)
        cells = whole.keep_columns(np.isin(np.arange(whole.shape[1]), self.columns)).cells
        spread = cells.std(axis=0)
        return np.where(spread > 0, spread, 1.0)

    def product(self, coding: Any, matrix: Matrix) -> _Product:
        return _Product(
            self.which, np.array(coding, float)[:, None], matrix.compact(), self.columns[None]
        )


def read_variables(design: Design, table: Table, rows: Rows) -> Columns:
    """A design's variables in the complete rows of the user's data."""
    values = design.read(table)
    if rows.positions is not None:
        values = take_rows(values, np.isin(np.arange(rows.n_given), rows.positions))
    return (
        values if isinstance(values, dict) else dict(zip(design.variables, values.T, strict=True))
    )


def change_of(
    variable: Any, designs: list[Design], values: list[Columns], rows: Rows, fitted: Rows, seen: Any
) -> Change | None:
    """Each level against the baseline for factors and 0/1 columns; otherwise a small step.

    ``seen`` is the variable in the ``fitted`` rows.
    """
    parts, matrices = [], [fitted.X, *fitted.matrices.values(), *(each.Z for each in fitted.groups)]
    for which, (design, given) in enumerate(zip(designs, values, strict=True)):
        if variable in given and (part := design.part(variable)).columns:
            columns, column = pd.Index(design.columns).get_indexer(part.columns), given[variable]
            own = {name: given[name] for name in part.variables}
            parts.append(_Part(which, part, variable, own, columns, rows, matrices[which]))
    if not parts:  # it is only an offset
        return None
    if isinstance(seen, pd.Categorical):
        names = seen.remove_unused_categories().categories
        levels = pd.Categorical(names, names)
    else:
        levels, n_codes = np.unique(seen), max(d.count_levels(variable) for d in designs)
        is_coded = n_codes and len(levels) <= max(n_codes, _MOST_CODES)
        if len(levels) > 1 and not (levels.tolist() == [0, 1] or is_coded):
            return _along_tangent(parts, variable, column, seen)
        names = [f"{code:.15g}" for code in levels]
    baseline = parts[0].design.baseline(variable)
    order = np.argsort([level != baseline for level in levels], kind="stable")
    levels, labels = (
        levels[order],
        [f"{variable}: {name_contrast(names[j], '-', names[order[0]])}" for j in order[1:]],
    )

    def contrasts() -> Iterator[Contrasts]:
        return _by_level(parts, levels, labels, [part.encode(column) for part in parts])

    return Change(variable, labels, levels, contrasts) if labels else None


def _by_level(
    parts: list[_Part], levels: Any, labels: list[str], own: list[Matrix]
) -> Iterator[Contrasts]:
    n_rows, name_rows = len(parts[0].rows), parts[0].rows.name_rows

    def less_own(count: int) -> list[_Product]:
        return [part.product(-np.ones(count), each) for part, each in zip(parts, own, strict=True)]

    factored = [p.design.by_level(p.variable, levels, p.values, n_rows, name_rows) for p in parts]
    if None not in factored:
        products = [
            _Product(
                part.which,
                Matrix.of(coding).compact(),
                Matrix.of(partner).compact(),
                part.columns[at],
            )
            for part, found in zip(parts, factored, strict=True)
            for coding, partner, at in found or []
        ]
        replaces = parts[0].columns if len(parts) == 1 else None
        yield Contrasts(labels, products + less_own(len(levels)), replaces=replaces)
        return

    def at(j: int, coding: list[int]) -> list[_Product]:
        return [part.product(coding, part.encode(levels[np.full(n_rows, j)])) for part in parts]

    first = at(0, [1, 0]) + less_own(2)
    for j in progress(range(1, len(levels)), f"Levels of {parts[0].variable}"):
        yield Contrasts([labels[j - 1]], first + at(j, [0, 1]))


def _along_tangent(parts: list[_Part], variable: Any, column: Floats, seen: Floats) -> Change:
    """A step each way along each row's tangent to the design, short where that is steep.

    Each row's secant shrinks until it settles.
    """
    patterns = [part.encode(column) for part in parts]

    def encode(values: Floats) -> Floats:
        return np.hstack([part.encode(values).cells for part in parts])

    # Steps stay inside the range of the data, where splines and logs are defined.
    lowest, highest = min(seen.min(), column.min()), max(seen.max(), column.max())
    at, spread, grain = encode(column), seen.std(), np.spacing(np.abs(column))
    size = np.concatenate([part.sizes() for part in parts])

    def ends(step: Floats) -> tuple[Floats, Floats]:
        return np.maximum(column - step, lowest), np.minimum(column + step, highest)

    def secant(step: Floats) -> tuple[Floats, Floats]:
        before, after = ends(step)
        return encode(after) - encode(before), (after - before)[:, None]

    step = np.maximum(_STEP * spread, 1e3 * grain)
    rise, run = secant(step)
    slope, level, settled = rise / run, np.abs(at), step.copy()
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
        slope[rough], settled[rough] = finer[rough], step[rough]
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
    edges = np.cumsum([each.cells.shape[1] for each in patterns])[:-1]
    products = [
        _Product(
            part.which,
            np.array([[-1.0], [1.0]]),
            each.with_cells(cells).compact(),
            part.columns[None],
        )
        for part, each, cells in zip(parts, patterns, np.split(slope, edges, axis=1), strict=True)
    ]
    (before, after), labels = ends(settled), [str(variable)]
    contrasts = Contrasts(labels, products, 2 * step)
    return Change(variable, labels, (before, after), lambda: [contrasts], after - before)
