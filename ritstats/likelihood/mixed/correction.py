"""Expectation propagation, less the error that quadrature finds in it one factor at a time.

Propagation errs where several rows of a group say the same sharp thing, such as one wide bracket.
With the other factors' effects held as offsets, both methods can integrate over a factor, and their
difference is that error. It is added to the likelihood as a linear function of the covariances and
the other coordinates. When the other variances are zero the result is that of quadrature, so fits
by either method compare.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Floats
from ...numerics.arrow import Arrow
from ..model.objective import Point
from .blur import stays_normal
from .effects import examples
from .propagation import Propagation, Sweep
from .quadrature import MOST_DIMENSIONS, Quadrature
from .requirements import is_constant

_LEAST_LEVERAGE = 0.015  # groups of over about 70 rows leave no error worth finding
_NEAR = 0.3  # squared standard errors, within which a correction is kept
_LEAST_DEVIATION = 0.01  # in scales; below it, the slope in a variance is lost in the noise


@dataclass(frozen=True)
class Corrected(Propagation):
    """``Propagation``, with the correction that its last ``refine`` found."""

    def describe(self) -> str:
        is_used = "correction" in self.memory
        return super().describe() + ", corrected by quadrature" * is_used

    def last_step(self, theta: Floats) -> float:
        if self._is_exact:
            return 0.0
        if "is_near" not in self.memory:  # the correction will move the maximum anyway
            return 0.05
        # A variance of 0 must be reached closely enough to be recognised.
        smallest = np.abs(self.model.effects.root(theta[self.model.spread]).diagonal()).min()
        return min(1e-3, 1e-2 * smallest)

    @cached_property
    def _is_exact(self) -> bool:
        bounds, window, _ = self.observed
        return (
            stays_normal(self.model.family)
            and window is None
            and (bounds.lower == bounds.upper).all()
        )

    def _evaluate(self, theta: Floats) -> Point:
        point, (value, gradient, hessian) = super()._evaluate(theta), self._correction(theta)
        total = Arrow.dense(point.hessian.corner + hessian)
        return Point(theta, point.value + value, point.gradient + gradient, total)

    def finished(self, point: Point) -> Point:
        total = super().finished(point).hessian.toarray() + self._correction(point.theta)[2]
        return point._replace(hessian=Arrow.dense(total))

    def _correction(self, theta: Floats) -> tuple[float, Floats, Floats]:
        """Its value, gradient and Hessian."""
        near, value, slope = self.memory.get("correction", ((), 0.0, 0.0))
        hessian = np.zeros((len(theta),) * 2)
        if len(near) != len(theta):  # there is none, or the family has become a simpler one
            return 0.0, 0 * theta, hessian
        (here, chain), (there, _) = self._with_covariances(theta), self._with_covariances(near)
        spread, (a, b) = self.model.spread, self.model.effects.entries
        half, gradient = self.model.effects.root(slope[spread]), slope @ chain
        hessian[spread, spread] = (half + half.T)[a[:, None], a] * (b[:, None] == b)
        # The line levels off, or it would make a slope of any direction that the data leave flat.
        rise = np.tanh(slope @ (here - there) / (most := abs(value) + 0.5))
        hessian -= 2 * rise / most * np.outer(gradient, gradient)
        return value + most * rise, gradient * (1 - rise**2), hessian * (1 - rise**2)

    def _with_covariances(self, theta: Floats) -> tuple[Floats, Floats]:
        """theta with the entries of L L' in place of those of L, and its derivatives in theta.

        A line in L itself would point the wrong way once a standard deviation had passed 0.
        """
        spread, (a, b) = self.model.spread, self.model.effects.entries
        root, found, chain = (
            self.model.effects.root(theta[spread]),
            theta.copy(),
            np.eye(len(theta)),
        )
        found[spread] = (root @ root.T)[a, b]
        chain[spread, spread] = (a[:, None] == a) * root[b[:, None], b]
        chain[spread, spread] += (b[:, None] == a) * root[a[:, None], b]
        return found, chain

    @np.errstate(all="ignore")
    def refine(self, theta: Floats, slack: float = 1.0) -> bool:
        changed, memory = super().refine(theta, slack), self.memory
        if self._is_exact or "point" not in memory or len(memory["point"].theta) != len(theta):
            return changed
        if "correction" in memory and len(near := memory["correction"][0]) == len(theta):
            step = theta - near
            if abs(step @ (memory["point"].hessian @ step)) < _NEAR:
                return changed
        changed, memory["is_near"] = changed or "is_near" not in memory, True
        sweep, effects = self.settled(theta), self.model.effects
        errors = [
            self._error(theta, sweep, j)
            for j in range(len(effects.factors))
            if self._is_doubtful(theta, sweep, j)
        ]
        if errors:
            value, slope = (np.sum(each, axis=0) for each in zip(*errors, strict=True))
            spread = self.model.spread
            chain = self._with_covariances(theta)[1][spread, spread]
            damped = chain @ chain.T + _LEAST_DEVIATION**2 * np.eye(len(chain))
            slope[spread] = np.linalg.solve(damped, chain @ slope[spread])
            memory["correction"] = theta, float(value), slope
        return changed or bool(errors)

    def _is_doubtful(self, theta: Floats, sweep: Sweep, j: int) -> bool:
        """Whether the factor's groups are small, and no other factor divides them further."""
        effects, span = self.model.effects, self.model.effects.spans[j]
        own = np.einsum("na,na->n", sweep.covariance[:, span], self.model.loadings(theta)[:, span])
        return (
            span.stop - span.start <= MOST_DIMENSIONS
            and np.mean((own * sweep.sites[0]) ** 2) > _LEAST_LEVERAGE**2
            and not any(is_constant(effects.codes[j], inner) for inner in effects.codes[j + 1 :])
        )

    def _error(self, theta: Floats, sweep: Sweep, j: int) -> tuple[float, Floats]:
        """What quadrature over one factor adds to the value and to the gradient."""
        model, effects, (_, variance, _) = self.model, self.model.effects, sweep.cavity
        loadings, is_own = model.loadings(theta), np.zeros(effects.Z.shape[1], dtype=bool)
        is_own[effects.spans[j]] = True
        loadings[:, is_own] = 0.0
        others = effects.matrix(loadings)
        # The other effects as the other rows see them. Their uncertainty widens the scale.
        doubt = np.einsum("na,na->n", sweep.covariance, loadings)
        doubt *= 1 + self.power * sweep.sites[0] * variance
        offset = others @ sweep.posterior.mean - self.power * doubt * sweep.pull
        widening = 1 + max(np.mean(doubt * np.exp(-2 * sweep.cavity[0][1])), 0.0)
        kept = np.ones(len(theta), dtype=bool)
        kept[model.spread] = is_own[effects.entries[0]]
        own, held, chain = theta[kept], model.held, np.ones(len(theta))
        if held[0] is not None:
            held = (held[0] + 0.5 * np.log(widening), *held[1:])
        elif model.scale is None or model.scale.intercept:
            own[0], chain[0] = own[0] + 0.5 * np.log(widening), 1 / widening
        weight = self.group_weight
        weight = None if weight is None else weight[effects.codes[0][examples(effects.codes[j])]]
        alone = replace(model, held=held, effects=effects.only(j))
        parts = alone, self.observed.about(model.family, offset), self.weight
        exact = Quadrature(*parts, group_weight=weight)
        rough = Propagation(*parts, group_weight=weight, power=self.power)
        exact.refine(own, slack=10.0)
        precision, shift = sweep.sites  # a start, once they are measured from the offset
        rough.memory["sites"] = np.array([precision, shift - precision * offset])
        rough.refine(own)
        rough.settled(own, 1e-3)
        self.memory["is_too_sharp"] = self.is_too_sharp or exact.is_too_sharp
        slopes = exact.slopes(own) - rough.slopes(own)
        # The other effects take up part of any change in the coefficients.
        taken = sweep.posterior.spread.solve(others.T @ (self.copies * slopes[0]))
        slopes[0] -= sweep.sites[0] * (sweep.matrix @ taken)
        gradient = np.zeros(len(theta))
        gradient[kept] = rough.add_slopes(slopes)
        return exact.value(own) - rough.value(own), gradient * chain
