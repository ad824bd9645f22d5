"""A model: a family, and for each of its parameters a linear predictor made of terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from ...arrays import Floats, Mask, Positions
from ...data.design import Design
from ...data.messages import check_number
from ...data.sample import Sample
from ...families import Cured, Family
from ...families.kernel import pairs
from ...numerics.basis import RankError
from ...numerics.terms import Terms, make_terms
from .cure import CureLogit

LOG_SCALE = "Log(scale)"


@dataclass(frozen=True)
class Specification:
    """The checked arguments that decide the model, before it meets any data."""

    family: Family
    given_scale: float | None = None
    cure_limits: tuple = field(default=(), kw_only=True)  # found in rows that are now left out

    @classmethod
    def read(cls, family: Family, fixed_scale: Any, scale_formula: Any, **options: Any) -> Self:
        if fixed_scale is not None and scale_formula is not None:
            raise ValueError("Give fixed_scale or scale_formula, not both.")
        if family.fixed_scale and (fixed_scale is not None or scale_formula is not None):
            raise ValueError(
                f"The {family} family has no scale, so it takes neither fixed_scale nor "
                "scale_formula. The weibull family has one."
            )
        if fixed_scale is not None:
            fixed_scale = check_number("fixed_scale", fixed_scale, 0, above=True)
        return cls(family, fixed_scale, **options)

    @property
    def fixed_scale(self) -> float | None:
        """The scale, if the user or the family sets it."""
        return self.given_scale or self.family.fixed_scale


class Predictor(NamedTuple):
    """One parameter of the family, as a function of the coordinates theta.

    Attributes
    ----------
    terms : Terms or None
        None if the parameter is the same in all rows.
    place : slice
        Its coordinates. If there are none, it is held at ``constant``.
    constant : number or array
        An array is added to the terms.
    """

    terms: Terms | None
    place: slice
    constant: Any = 0.0

    @property
    def size(self) -> int:
        return self.place.stop - self.place.start

    def at(self, theta: Floats) -> Any:
        if self.terms is not None:
            values = self.terms @ theta[self.place]
            return values + self.constant if isinstance(self.constant, np.ndarray) else values
        return theta[self.place.start] if self.size else np.float64(self.constant)


@dataclass(frozen=True)
class Model:
    """The predictors of some rows: the location, the log scale, each shape's coordinate, the cure.

    In theta the location comes last, so that its longest factor is the tail of the Hessian.

    Attributes
    ----------
    location : Terms
    scale : Terms or None
        The design of the log scale; None for one scale in all rows.
    held : tuple
        For the log scale and each shape: the value at which it is fixed, or None if it is free.
    cure : CureLogit or None
    """

    family: Family
    location: Terms
    scale: Terms | None
    held: tuple[float | None, ...]
    cure: CureLogit | None = None

    @classmethod
    def build(cls, sample: Sample, specification: Specification, whiten: bool = True) -> "Model":
        """Without ``whiten``, the location's columns are standardised, and may be collinear."""
        family, fixed = specification.family, specification.fixed_scale
        location = _terms(sample.X, sample, sample.design, whiten)
        held = (None if fixed is None else float(np.log(fixed)), *[None] * len(family.shapes))
        cure = CureLogit.build(sample, specification.cure_limits)
        return cls(family, location, scale_terms(sample), held, cure)

    @cached_property
    def predictors(self) -> list[Predictor]:
        found, start = [], 0
        for terms, held in zip([self.scale, *[None] * len(self.held)], self.held, strict=False):
            size = int(held is None) if terms is None else terms.shape[1]
            found.append(Predictor(terms, slice(start, start + size), held or 0.0))
            start += size
        if (cure := self.cure) is not None:
            found.append(Predictor(cure.terms, slice(start, start + cure.size), cure.known))
            start += cure.size
        return [Predictor(self.location, slice(start, start + self.location.shape[1])), *found]

    @property
    def shape_predictors(self) -> list[Predictor]:
        return self.predictors[2 : 1 + len(self.held)]

    @cached_property
    def row_family(self) -> Family:
        """The family whose parameters are the predictors: with the cure share, if there is one."""
        return self.family if self.cure is None else Cured.of(self.family)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.predictors[0].place.stop

    @property
    def has_free_scale(self) -> bool:
        return self.held[0] is None

    @cached_property
    def integrated(self) -> Mask:
        """The coordinates that smoothing integrates out: the location's and a modelled scale's."""
        found = np.zeros(self.size, dtype=bool)
        for terms, place, _ in self.predictors[:2]:
            found[place] = terms is not None
        return found

    @cached_property
    def penalised(self) -> Positions:
        """The coordinates in theta on which smooths put a penalty."""
        modelled = [(t, at) for t, at, _ in self.predictors[1::-1] if t is not None]
        return np.concatenate([at.start + np.flatnonzero(t.penalised) for t, at in modelled])

    @cached_property
    def penalties(self) -> Floats:
        """The diagonal of each penalty matrix, as a row along ``penalised``."""
        return block_diag(*(t.penalties for t in (self.scale, self.location) if t is not None))

    def parameters(self, theta: Floats) -> list[Any]:
        """Each predictor's value: an array with one for each row, or one number for all."""
        return [predictor.at(theta) for predictor in self.predictors]

    def curvature_row(self, i: int, j: int) -> int:
        """Where the rows' stacked terms have the second derivative in two parameters."""
        count = len(self.predictors)
        return 1 + count + pairs(count).index((i, j))

    def family_at(self, theta: Floats) -> Family:
        """The family with its shapes, of the rows that are not cured."""
        return self.family.at_coordinates([each.at(theta) for each in self.shape_predictors])

    def row_family_at(self, theta: Floats) -> Family:
        """``row_family``, with its shapes and each row's cure share."""
        return self.row_family.at_coordinates([each.at(theta) for each in self.predictors[2:]])

    def parts(self, slopes: Any) -> list[tuple[Terms | None, Floats]]:
        """The free predictors' terms with derivatives in them, in the order of theta."""
        first, *others = zip(self.predictors, slopes, strict=True)
        return [(each.terms, slope) for each, slope in (*others, first) if each.size]

    def on(self, X: Any, matrices: Mapping[str, Any]) -> "Model":
        """The same coordinates for new rows."""
        scale = None if self.scale is None else self.scale.on(matrices["scale"])
        cure = self.cure and self.cure.on(matrices["cure"])
        return replace(self, location=self.location.on(X), scale=scale, cure=cure)

    def on_rows(self, rows: Any) -> "Model":
        """The same coordinates for some of its rows."""
        scale = None if self.scale is None else self.scale.on_rows(rows)
        cure = self.cure and self.cure.on_rows(rows)
        return replace(self, location=self.location.on_rows(rows), scale=scale, cure=cure)

    @cached_property
    def scale_mean(self) -> Floats:
        """The vector whose product with theta is the mean log scale; zero if that is fixed."""
        along, scale = np.zeros(self.size), self.scale
        if scale is None or (scale.intercept and not scale.blocks):
            along[: self.has_free_scale] = 1
        else:
            weight = scale.ones() if scale.weight is None else scale.weight
            along[: scale.shape[1]] = scale.sum_rows(weight) / weight.sum()
        return along

    def typical_log_scale(self, theta: Floats) -> float:
        return float(self.scale_mean @ theta) + (self.held[0] or 0.0)


def _terms(X: Any, sample: Sample, design: Design, whiten: bool = True) -> Terms:
    arguments = sample.weight, design.intercept, design.columns, whiten, design.penalties()
    return make_terms(X, *arguments)


def scale_terms(sample: Sample) -> Terms | None:
    """The design of the log scale, if it has a formula."""
    if "scale" not in sample.matrices:
        return None
    design = sample.recipe.extra["scale"]
    if not design.terms:
        raise ValueError("scale_formula has no terms. For a known scale, pass fixed_scale=.")
    try:
        return _terms(sample.matrices["scale"], sample, design)
    except RankError as error:  # a penalty is no way out here
        raise ValueError(f"In scale_formula: {error.finding}. Remove a term from it.") from None


def scale_names(sample: Sample, has_free_scale: bool) -> list[str]:
    """The names of the coefficients of the log scale."""
    if (design := sample.recipe.extra.get("scale")) is None:
        return [LOG_SCALE] * has_free_scale
    return [LOG_SCALE] * design.intercept + [f"{LOG_SCALE}:{name}" for name in design.columns]
