"""A maximum of the likelihood, and what it says in the user's units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Mask
from ...data.sample import Rows, Sample
from ...families import Family
from ...numerics.arrow import Arrow, as_dense
from ...numerics.matrix import keep_columns
from ...numerics.terms import Terms
from ...sampling.variance import row_scores, score_blocks
from ..model.cure import cure_names
from ..model.model import Model, Specification, scale_names
from ..model.objective import Objective
from ..model.observations import known_location
from .separation import Limit


@dataclass(frozen=True)
class Settings(Specification):
    """The model, and the checked arguments that decide its estimate.

    ``strength`` holds the smoothing parameters at given values, by their ``penalty_names``.
    """

    alpha: float = 0.0
    on_separation: str = "raise"
    bias_correction: bool = True
    strength: Mapping[Any, float] | None = None


@dataclass(frozen=True)
class Estimate:
    """A maximum, in the well-scaled coordinates theta of its objective.

    Attributes
    ----------
    sample : Sample
        The rows and columns that were fitted: all of them, unless there is a ``limit``.
    origin : float
        What was taken off the target, and belongs to the intercept.
    information : Arrow
        Minus the Hessian of the penalised log-likelihood in theta.
    infinite_shapes : dict
        If the family has become a simpler one: its own shapes there, some of them infinite.
    limit : Limit or None
        Set if some coefficients are infinite.
    """

    settings: Settings
    sample: Sample
    objective: Objective
    origin: float
    theta: Floats
    information: Arrow
    llf: float
    n_steps: int
    infinite_shapes: dict[str, float]
    limit: Limit | None = None

    @property
    def model(self) -> Model:
        return self.objective.model

    @cached_property
    def family(self) -> Family:
        """The fitted family, with its shapes. With a cure share, use ``family_of`` for y itself."""
        return self.model.family_at(self.theta)

    def family_of(self, rows: Rows) -> Family:
        """``family``, with the cure share of each of these rows."""
        if self.model.cure is None:
            return self.family
        return self.model_of(rows).row_family_at(self.theta)

    @property
    def whole_sample(self) -> Sample:
        return self.sample if self.limit is None else self.limit.sample

    @property
    def whole_basis(self) -> Terms:
        return self.model.location if self.limit is None else self.limit.basis

    @property
    def free_shapes(self) -> list[tuple[Any, int]]:
        """Each estimated shape, and its place in theta."""
        each = zip(self.family.shapes, self.model.shape_predictors, strict=True)
        return [(shape, predictor.place.start) for shape, predictor in each if predictor.size]

    @property
    def has_extreme_shape(self) -> bool:
        """Whether a shape ran away, and is held where the likelihood had stopped changing."""
        return len(self.free_shapes) < len(self.family.shapes)

    @property
    def names(self) -> list[str]:
        """The regression terms, then those of the log scale, the shapes and the cure share."""
        scale = scale_names(self.sample, self.model.has_free_scale)
        shapes = [shape.label for shape, _ in self.free_shapes]
        return self.whole_sample.design.terms + scale + shapes + cure_names(self.sample)

    @cached_property
    def transform(self) -> Any:
        """The derivative of ``params`` in theta; zero in the rows of infinite coefficients.

        It is a sparse array if there are long factors.
        """
        model = self.model
        location = model.location.transform * model.family.sign
        location = location if self.limit is None else self.limit.expand(location)
        scale = np.eye(int(model.has_free_scale)) if model.scale is None else model.scale.transform
        shapes = np.diag([shape.reported(self.theta[at])[1] for shape, at in self.free_shapes])
        parts = [scale, shapes, *([] if model.cure is None else [model.cure.transform]), location]
        n_terms, count = location.shape[0], sum(part.shape[0] for part in parts)
        if any(map(sparse.issparse, parts)):
            transform = sparse.block_diag(list(map(sparse.coo_array, parts)), "csr")
        else:
            transform, row, column = np.zeros((count, model.size)), 0, 0
            for part in parts:
                transform[row : row + len(part), column : column + part.shape[1]] = part
                row, column = row + len(part), column + part.shape[1]
        return transform[np.arange(-n_terms, count - n_terms)]

    @cached_property
    def to_theta(self) -> Floats:
        """The inverse of ``transform``, as far as the finite parameters reach."""
        size = np.sqrt(self.information.diagonal())  # so that units cannot decide what is rounding
        transform = as_dense(self.transform) / size
        lengths = np.maximum(np.linalg.norm(transform, axis=1), 1e-300)
        is_square = self.finite.all() and not self.settings.alpha
        invert: Any = np.linalg.inv if is_square else np.linalg.pinv
        return (
            invert(transform / lengths[:, None])
            / size[:, None]
            / np.where(lengths > 1e-300, lengths, 1)
        )

    @property
    def n_cure_terms(self) -> int:
        return len(cure_names(self.sample))

    @property
    def finite(self) -> Mask:
        """Which of ``params`` have a finite estimate."""
        finite = np.ones(self.transform.shape[0], dtype=bool)
        if self.limit is not None:
            finite[: len(self.limit.values)] = self.limit.values == 0
        if self.model.cure is not None:
            finite[-self.n_cure_terms :] = self.model.cure.infinite == 0
        return finite

    @cached_property
    def params(self) -> Floats:
        """All parameters in the user's units, in the order of ``names``."""
        params, sign = self.transform @ self.theta, self.family.sign
        params[: self.sample.design.intercept] += sign * self.origin
        if self.limit is not None:
            params[: len(self.limit.values)] += sign * self.limit.values
        shapes = [shape.reported(self.theta[at])[0] for shape, at in self.free_shapes]
        stop = len(params) - self.n_cure_terms
        params[stop - len(shapes) : stop] = shapes
        if self.model.cure is not None:
            params[stop:] += self.model.cure.infinite
        return params

    @property
    def n_coefficients(self) -> int:
        """The number of parameters, infinite and penalised ones included."""
        held_shapes = len(self.settings.family.shapes) - len(self.free_shapes)
        return self.transform.shape[0] + held_shapes + self.n_absorbed

    @property
    def n_params(self) -> float:
        """``n_coefficients`` or, under a penalty, the effective number of them."""
        count: float = self.n_coefficients
        if self.objective.smoothing is not None:
            count -= float(self.shrinkage.trace())
        if not self.objective.ridge:
            return count
        start, mean_weight = self.model.predictors[0].place.start, self.copies
        variances = self.information.take(slice(start, None)).inverse().diagonal()
        return float(
            count - mean_weight * self.objective.penalty(self.theta)[1][start:] @ variances
        )

    @property
    def copies(self) -> float:
        """What the objective must be multiplied by to be the sum over all observations."""
        return self.sample.n_observations / len(self.sample)

    @property
    def penalised_llf(self) -> float:
        return self.llf - float(self.roughness @ self.theta**2) / 2

    @property
    def is_restricted(self) -> bool:
        """Whether the scale allows for the fitted coefficients, as it does with smooths."""
        return self.objective.smoothing is not None and self.objective.smoothing.tilt != 0

    @cached_property
    def roughness(self) -> Floats:
        """What the smooths' penalty adds to the diagonal of ``information``."""
        if (smoothing := self.objective.smoothing) is None:
            return np.zeros(len(self.theta))
        return smoothing.curvatures(self.model, self.theta) * self.copies

    @cached_property
    def shrinkage(self) -> Floats:
        """The matrix by which the smooths' penalty shrinks the ``penalised`` coordinates."""
        if not len(at := self.model.penalised):
            return np.zeros((0, 0))
        inner = self.model.integrated
        covariance = self.information.take(inner[: len(self.information.corner)]).inverse()
        return covariance.take(inner.cumsum()[at] - 1) * self.roughness[at]

    @property
    def n_observations(self) -> float:
        return self.whole_sample.n_observations

    @property
    def n_absorbed(self) -> int:
        """The parameters that are not in theta."""
        return 0

    @property
    def n_for_scale(self) -> float:
        """The observations, less the effects for which the scale has been corrected."""
        return self.sample.n_observations

    def for_ratio(self, other: "Estimate") -> "Estimate":
        """The form of this fit whose ``llf`` can be tested against that of the other's."""
        return self

    def for_ranking(self) -> "Estimate":
        """The form of this fit whose ``aic`` can be set against that of another family."""
        return self

    def effects_variance(self, rows: Rows) -> Any:
        """What parameters outside theta add to the variance of each row's fitted location."""
        return 0.0

    def facts(self) -> dict[str, str]:
        """What the summary says of the model's further parts."""
        return {}

    def notes(self) -> list[str]:
        return []

    @property
    def aic(self) -> float:
        return 2 * (self.n_params - self.llf)

    @property
    def bic(self) -> float:
        return float(np.log(self.n_observations) * self.n_params - 2 * self.llf)

    @property
    def typical_scale(self) -> float:
        """The scale; with a formula for it, the geometric mean over the rows."""
        return self.settings.fixed_scale or float(np.exp(self.model.typical_log_scale(self.theta)))

    def model_of(self, rows: Rows) -> Model:
        """The fitted coordinates for other rows of the whole design."""
        if self.limit is None:
            return self.model.on(rows.X, rows.matrices)
        return self.model.on(keep_columns(rows.X, self.limit.columns), rows.matrices)

    def finite_location_scale(self, rows: Rows) -> tuple[Floats, Floats]:
        """``location_scale``, without what infinite coefficients add."""
        loc, log_scale = self.model_of(rows).parameters(self.theta)[:2]
        loc += self.origin + known_location(rows, self.family)
        return loc, np.exp(log_scale) if log_scale.ndim else np.full_like(loc, self.typical_scale)

    def location_scale(self, rows: Rows) -> tuple[Floats, Floats]:
        """Each row's location and scale."""
        loc, scale = self.finite_location_scale(rows)
        return loc if self.limit is None else loc + self.limit.location(rows.X), scale

    def score_parts(self, theta: Floats) -> list[tuple[Terms | None, Floats]]:
        """The fitted rows' unweighted scores, as ``row_scores`` takes them."""
        return self.model.parts(self.objective.derivatives(theta, order=1)[1:])

    def influence(self, gradients: Any) -> Floats:
        """Each fitted row's unweighted influence on the functions with these gradients in theta.

        It has shape (n, k), and ``sample.sampling`` turns it into their covariance.
        """
        return np.vstack(list(self.influence_blocks(gradients)))

    def influence_blocks(self, gradients: Any) -> Iterator[Floats]:
        """``influence``, for consecutive blocks of rows."""
        directions = self.information.solve(np.atleast_2d(as_dense(gradients)).T)
        parts = self.score_parts(self.theta)
        return (row_scores(parts, rows) @ directions for rows in score_blocks(parts))
