"""A fit's smooths by name, and their values as combinations of its coefficients."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions
from ..base import read_level
from ..data.frames import as_floats
from ..data.messages import list_values
from ..data.sample import Sample
from ..numerics.matrix import Matrix, keep_columns
from .contrasts import read_variables

SCALE_PREFIX = "Log(scale):"
_POINTS = 100


@dataclass(frozen=True)
class FittedCurve:
    """One ``Curve`` of a sample's designs.

    Attributes
    ----------
    is_scale : bool
        Whether it is in the formula for the scale.
    columns : array
        Its positions among the columns of its design.
    """

    sample: Sample
    curve: Any
    is_scale: bool
    columns: Positions

    @property
    def name(self) -> str:
        return SCALE_PREFIX * self.is_scale + self.curve.name

    @property
    def term(self) -> str:
        """The name that it shares with the other levels of its ``by``."""
        own = self.curve.term
        return SCALE_PREFIX * self.is_scale + own.label + f":{own.by_name}" * bool(own.by)

    @property
    def design(self) -> Any:
        return self.sample.recipe.extra["scale"] if self.is_scale else self.sample.design

    @property
    def matrix(self) -> Any:
        return self.sample.matrices["scale"] if self.is_scale else self.sample.X

    @property
    def start(self) -> int:
        """Where its design's coefficients begin among all the parameters."""
        return len(self.sample.design.terms) * self.is_scale

    @property
    def places(self) -> Positions:
        """Its coefficients' positions among all the parameters."""
        return self.start + self.design.intercept + self.columns

    def in_rows(self) -> Floats:
        """Its columns in the fitted rows."""
        kept = np.isin(np.arange(self.matrix.shape[1]), self.columns)
        return Matrix.of(keep_columns(self.matrix, kept)).dense

    @cached_property
    def rows(self) -> Mask:
        """The fitted rows to which it applies."""
        return np.asarray(self.in_rows().any(axis=1))

    @cached_property
    def inputs(self) -> list[Floats]:
        """Its variables in those rows."""
        sample = self.sample
        assert sample.table is not None
        values = read_variables(self.design, sample.table, sample)
        designs = (self.design.inputs[code] for code in self.curve.term.inputs)
        return [d.encode(values, len(sample), sample.name_rows)[self.rows, 0] for d in designs]

    def root(self) -> Floats:
        """A square matrix R such that |R b|² is the curve's mean square in its rows."""
        columns, weight = self.in_rows(), self.sample.row_weights
        values, vectors = np.linalg.eigh(columns.T * weight @ columns / (weight @ self.rows))
        return (vectors * np.sqrt(np.maximum(values, 0))).T

    def average_row(self) -> Floats:
        """What the design's other terms are on average in its rows; 0 if it is not centred."""
        share = self.sample.row_weights * self.rows
        mean = Matrix.of(self.matrix).sum_rows(share / share.sum())
        mean[self.columns] = 0
        is_centred = self.curve.term.by is None or self.curve.level is not None
        return np.append(np.ones(int(self.design.intercept)), mean) * is_centred

    def grid(self, at: Any) -> pd.MultiIndex:
        """Every combination of the values ``at``, filled in from the range of its rows."""
        names = self.curve.term.names
        given = {} if at is None else dict(at) if isinstance(at, Mapping) else {names[0]: at}
        if unknown := [name for name in given if name not in names]:
            raise ValueError(
                f"at= names {list_values(unknown)}, but {self.term} is a function of "
                f"{list_values(names)}."
            )
        along, axes = next((name for name in names if name not in given), None), []
        for name, seen in zip(names, self.inputs, strict=True):
            if name in given:
                axes.append(as_floats(np.ravel(given[name]), f"at[{name!r}]"))
                if not (len(axes[-1]) and np.isfinite(axes[-1]).all()):
                    raise ValueError(f"at= needs finite values of {name!r}.")
            elif name == along:
                axes.append(np.linspace(seen.min(), seen.max(), _POINTS))
            else:
                shares = [0.1, 0.5, 0.9] if len(names) == 2 else [0.5]
                axes.append(np.unique(np.quantile(seen, shares, method="nearest")))
        return pd.MultiIndex.from_product(axes, names=names)


def fitted_curves(sample: Sample) -> list[FittedCurve]:
    """Those of the location, then those of the scale."""
    found = []
    for is_scale, design in enumerate(
        filter(None, [sample.design, sample.recipe.extra.get("scale")])
    ):
        for curve in design.smooths:
            columns = np.array(design.columns_by_term()[curve.name])
            found.append(FittedCurve(sample, curve, bool(is_scale), columns))
    return found


def find_curves(sample: Sample, term: Any) -> list[FittedCurve]:
    """The curves of one smooth: by its name, its text in the formula, or its only variable."""
    if not (curves := fitted_curves(sample)):
        raise ValueError(
            "This fit has no smooth. Write s(x) in its formula, or see what a covariate does with "
            "rs.plots.effect."
        )

    def spellings(each: FittedCurve) -> list[str]:
        own = each.curve.term
        texts = each.term, each.name, SCALE_PREFIX * each.is_scale + own.text, *own.names
        return ["".join(text.split()) for text in texts]

    asked = "".join(str(term).split())
    found = [each for each in curves if asked in spellings(each)[:3]]
    found = found or [each for each in curves if term is None or asked in spellings(each)]
    if len({each.term for each in found}) != 1:
        names = list_values(dict.fromkeys(each.term for each in curves), 20)
        raise ValueError(f"term must name one of the smooths {names}; got {term!r}.")
    return found


class Smooths(ABC):
    """What a fit with penalised smooths says about each."""

    @abstractmethod
    def _smooth_sample(self) -> Sample:
        """The fitted rows."""

    @abstractmethod
    def _curve_at(self, curve: FittedCurve, basis: Floats, level: float) -> Floats:
        """The estimate, its error and both limits, as (4, n), where the curve has these columns."""

    def predict_smooth(self, term: Any = None, at: Any = None, level: float = 0.95) -> pd.DataFrame:
        """What one smooth adds to the location or the log scale, with a pointwise band.

        A smooth is centred on the fitted rows. With a numeric ``by`` it is that variable's slope.

        Parameters
        ----------
        term : str, optional
            Such as ``"s(age)"``, ``"s(age, by=sex)"`` or ``"Log(scale):s(age)"``. It may be left
            out if there is only one.
        at : array or dict of arrays, optional
            Values of its variable, or of each by name. By default the first runs over its range,
            and the second of a surface takes its 10th, 50th and 90th percentiles.
        level : float

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by any level of ``by``
            and by the variables.

        Examples
        --------
        >>> import ritstats as rs
        >>> formula = "interval(income_lo, income_hi) ~ s(age) + educ"
        >>> fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(rs.datasets.anes_income())
        >>> fit.predict_smooth("s(age)", at=[25, 50, 75])["estimate"].round(2).tolist()
        [-0.37, 0.29, -0.31]
        """
        curves, level = find_curves(self._smooth_sample(), term), read_level(level)
        frames = {}
        for each in curves:
            grid = each.grid(at)
            basis = each.curve.basis(list(grid.to_frame().to_numpy(float).T))
            frames[each.curve.level] = pd.DataFrame(
                self._curve_at(each, basis, level).T,
                grid if grid.nlevels > 1 else grid.get_level_values(0),
                ["estimate", "std_error", "lower", "upper"],
            )
        if None in frames:
            return frames[None]
        return pd.concat(frames, names=[curves[0].curve.term.by_name])
