"""Expectation propagation over crossed effects, or over more nested ones than quadrature can take.

Each row's likelihood is replaced by a site: a normal curve in its location. The site is chosen so
that the location has the same mean and variance under it as under the row's own likelihood, given
all other sites (Minka 2001). Laplace's approximation matches the curvature at the mode instead,
which biases the variances when groups are small and intervals coarse. Both are exact on exact
normal rows. At a fixed point, the gradient needs no derivative of the sites.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...numerics.arrow import Arrow, as_dense
from ..model.objective import Point
from .blur import Blur, stays_normal
from .gaussian import Gaussian
from .objective import Marginal, Posterior

_MOST_SWEEPS = 100
_REMEMBERED = 6  # sweeps, from which the next sites are extrapolated
_GAIN = 3e-2  # the share of their first error that the sites keep
# For the Hessian: a step in coordinates that have no units, and the error left in the sites.
_ROUGH_DIFFERENCE, _FINE_DIFFERENCE = (3e-2, 3e-3), (2e-3, 4e-6)
_ROW_TOLERANCE = 1e-5
_HIGHEST_RUNG = 12


class Sweep(NamedTuple):
    """What some sites imply. ``sites`` are each row's precision, and that times its centre.

    Attributes
    ----------
    loc : array of shape (n,)
        Each row's mean location.
    pull : array of shape (n,)
        The slope of each site there.
    covariance : array of shape (n, Q)
        Of the row's variables with its location.
    cavity : tuple
        The arguments of ``Blur.terms``: the location given all other sites.
    error : float
        How far the next sweep would move the sites.
    """

    sites: Floats
    posterior: Posterior
    matrix: Any
    loc: Floats
    pull: Floats
    covariance: Floats
    cavity: tuple[list[Any], Floats, Floats]
    terms: Floats
    error: float = np.inf


class _History:
    """Anderson's acceleration: the mix of the last few results whose changes most nearly cancel."""

    def __init__(self) -> None:
        self.results: deque[Floats] = deque(maxlen=_REMEMBERED)
        self.changes: deque[Floats] = deque(maxlen=_REMEMBERED)

    def extrapolate(self, result: Floats, change: Floats) -> Floats:
        self.results.append(result)
        self.changes.append(change)
        products = np.array([[one @ other for one in self.changes] for other in self.changes])
        mix = np.linalg.solve(
            products + 1e-8 * np.diag(products.diagonal()), np.ones(len(products))
        )
        return np.tensordot(mix / mix.sum(), self.results, 1)


@dataclass(frozen=True)
class Propagation(Marginal):
    """The marginal likelihood of any factors, by expectation propagation.

    Attributes
    ----------
    power : float
        The fraction of a row that each update matches. Under heavy tails, where a row and the
        rest of its group can disagree, the sites may settle only for one below 1 (Minka 2004).
    """

    power: float = 1.0

    def describe(self) -> str:
        return "expectation propagation"

    def _sweep(self, parameters: list[Any], loadings: Floats, sites: Floats) -> Sweep:
        effects, (fixed, *others), (precision, shift) = self.model.effects, parameters, sites
        spread, matrix = (
            Gaussian.of(effects, loadings, self.copies * precision),
            effects.matrix(loadings),
        )
        mean = spread.solve(matrix.T @ (self.copies * (shift - precision * fixed)))
        covariance, loc = spread.with_location(effects, loadings), fixed + matrix @ mean
        variance, pull = np.einsum("na,na->n", covariance, loadings), shift - precision * loc
        if not ((left := 1 - self.power * precision * variance) > 0).all():
            raise np.linalg.LinAlgError("Without its site, a row's location has no variance.")
        variance = np.maximum(variance, 0) / left
        guess = np.array([self.power * pull * np.sqrt(variance), np.sqrt(left)])
        cavity = [loc - self.power * variance * pull, *others], variance, guess
        terms = self.memory["blur"].terms(self.model.family, *cavity, full=False)
        return Sweep(sites, Posterior(mean, spread), matrix, loc, pull, covariance, cavity, terms)

    def _settle(self, theta: Floats, sites: Floats, tolerance: float | None = None) -> Sweep:
        """Sweep until the sites stop moving. While they converge, their path is extrapolated."""
        parameters, loadings = self.parameters(theta), self.model.loadings(theta)
        scale, damping, last_error = np.exp(parameters[1]), 1.0 if self.power == 1 else 0.6, np.inf
        sound, history = np.where(sites[0] > 0, sites, 0.0), _History()
        for _ in range(_MOST_SWEEPS):
            try:
                sweep = self._sweep(parameters, loadings, sites)
            except np.linalg.LinAlgError:  # heavy tails and truncation can make sites negative
                sites, history = (sound + sites) / 2, _History()
                continue
            (_, slope, curvature, narrowing), (mean, *_) = sweep.terms, sweep.cavity[0]
            step = (
                np.array([-curvature, slope - mean * curvature]) / (narrowing * self.power) - sites
            )
            # A site's precision matters only as far as the location is in doubt.
            reach = np.minimum(np.sqrt(sweep.cavity[1]), scale)
            change = np.array([step[0] * reach, step[1] - step[0] * sweep.loc]) * scale
            if not np.isfinite(error := np.sqrt(np.mean(change**2))):
                break
            tolerance = tolerance or float(np.clip(_GAIN * error, 1e-8, 3e-3))
            if error < tolerance:
                return sweep._replace(error=float(error))
            if error > last_error or (self.power < 1 and error > 1e-2):
                history, damping = _History(), min(damping, 0.6)
            sound, last_error = sites, error
            sites = history.extrapolate(sites + damping * step, change.ravel())
        raise np.linalg.LinAlgError("The sites do not settle.")

    def settled(self, theta: Floats, tolerance: float | None = None) -> Sweep:
        """The fixed point, from the last one."""
        known, sweep = self.memory.get("sweep", (None, None))
        if known is theta and (tolerance is None or sweep.error < tolerance):
            return sweep
        sweep = self._settle(
            theta, self._first_sites(theta) if sweep is None else sweep.sites, tolerance
        )
        self.memory["sweep"] = theta, sweep
        return sweep

    def _first_sites(self, theta: Floats) -> Floats:
        """Those of Laplace's approximation, unless the closed form makes any start safe."""
        if "sites" in self.memory:
            return np.asarray(self.memory["sites"])
        (loc, log_scale, *shapes), loadings = self.parameters(theta), self.model.loadings(theta)
        if self.memory["blur"].rungs is None:
            widening = 1 + (loadings**2).sum(axis=1) * np.exp(-2 * log_scale)
            terms = self.in_location(loc, [log_scale + 0.5 * np.log(widening)]) * widening
        else:
            mode, _, terms = self.mode([loc, log_scale, *shapes], loadings)
            loc = loc + self.model.effects.matrix(loadings) @ mode
        precision = np.maximum(-terms[2], 0)
        return np.array([precision, terms[1] + precision * loc])

    @np.errstate(all="ignore")
    def refine(self, theta: Floats, slack: float = 1.0) -> bool:
        """Give each row the first rule whose result the next one does not change."""
        family, is_new = self.model.family, "blur" not in self.memory
        if is_new:
            is_closed = stays_normal(family) and self.observed.window is None and self.power == 1
            rungs = None if is_closed else np.full(len(self), 2)
            self.memory["blur"] = Blur(self.observed, rungs, self.power)
        if (before := self.memory["blur"].rungs) is None:
            return is_new
        if is_new:
            sites = self._first_sites(theta)
            sweep = self._sweep(self.parameters(theta), self.model.loadings(theta), sites)
        else:
            sweep = self.settled(theta)
        rungs, rough, terms = before.copy(), np.ones(len(self), dtype=bool), sweep.terms
        while rough.any():
            blur = Blur(self.observed, np.where(rough, rungs + 1, -1), self.power)
            error = np.abs((finer := blur.terms(family, *sweep.cavity, full=False)) - terms)
            error = error[0] + 0.01 * error[2] * np.exp(2 * sweep.cavity[0][1]) / terms[3]
            rough &= (error > slack * _ROW_TOLERANCE) & (rungs < _HIGHEST_RUNG)
            rungs, terms = rungs + rough, finer
        if not is_new and (rungs == before).all():
            return False
        self.memory.update(blur=Blur(self.observed, rungs, self.power), sweep=(None, sweep))
        return True

    @np.errstate(all="ignore")
    def posterior(self, theta: Floats) -> Posterior:
        return self.settled(theta, 1e-8).posterior

    @np.errstate(all="ignore")
    def slopes(self, theta: Floats) -> Floats:
        return self._slopes(self.settled(theta))

    def _slopes(self, sweep: Sweep) -> Floats:
        effects, (a, b) = self.model.effects, self.model.effects.entries
        terms = self.memory["blur"].terms(self.model.family, *sweep.cavity, full=True)
        with_u = (
            sweep.pull * sweep.posterior.mean[effects.variables].T
            - sweep.sites[0] * sweep.covariance.T
        )
        return np.vstack([sweep.pull, terms[4:] / self.power, effects.Z.T[a] * with_u[b]])

    def add_slopes(self, slopes: Floats) -> Floats:
        """The gradient of which these are the rows' shares."""
        parts = self.model.parts(slopes * self.row_weights)
        return np.hstack([slope.sum() if Z is None else Z.sum_rows(slope) for Z, slope in parts])

    def _gradient(self, sweep: Sweep) -> Floats:
        return self.add_slopes(self._slopes(sweep))

    def value(self, theta: Floats) -> float:
        sweep = self.settled(theta)
        (mean, spread), variance = sweep.posterior, sweep.cavity[1] * self.power
        own = self.power * variance * sweep.pull**2 + np.log1p(sweep.sites[0] * variance)
        shared = spread.log_diagonal() - 0.5 * mean**2
        if self.group_weight is not None:
            shared *= self.group_weight[self.model.effects.owners]
        return float(self.row_weights @ (sweep.terms[0] + 0.5 * own) / self.power + shared.sum())

    def _evaluate(self, theta: Floats) -> Point:
        value, gradient = self.value(theta), self._gradient(self.settled(theta))
        last = self.memory.get("point")
        if last is not None and not self.needs_hessian:
            return Point(theta, value, gradient, last.hessian)
        if (hessian := _updated(last, theta, gradient)) is None:
            rise = np.inf if last is None else value - last.value
            if last is not None and rise < -1:  # it will be rejected
                return Point(theta, value, gradient, last.hessian)
            hessian = self._hessian(theta, *(_ROUGH_DIFFERENCE if rise > 1 else _FINE_DIFFERENCE))
        self.memory["point"] = point = Point(theta, value, gradient, hessian)
        return point

    @np.errstate(all="ignore")
    def finished(self, point: Point) -> Point:
        bare = point._replace(hessian=self._hessian(point.theta))
        return point._replace(hessian=self.smoothed(bare).hessian)

    def _hessian(
        self, theta: Floats, size: float = _FINE_DIFFERENCE[0], error: float = _FINE_DIFFERENCE[1]
    ) -> Arrow:
        """In the coefficients, that of the sites; in the rest, by differences of the gradient."""
        sweep, location = self.settled(theta, error), self.model.predictors[0]
        gradient, hessian = self._gradient(sweep), np.empty((len(theta),) * 2)
        precision, design = sweep.sites[0], self.model.location
        reach = as_dense(sweep.matrix.T @ design.rows(times=self.copies * precision))
        reach = sweep.posterior.spread.root_transposed(reach)
        if self.group_weight is not None:
            reach *= np.sqrt(self.group_weight[self.model.effects.owners, None])
        hessian[location.place, location.place] = (
            reach.T @ reach - design.gram(self.row_weights * precision).toarray()
        )
        count = location.place.start
        for j, step in enumerate(np.eye(count, len(theta)) * size):
            moved = self._settle(theta + step, sweep.sites, error)
            hessian[j] = (self._gradient(moved) - gradient) / size
        hessian[count:, :count] = hessian[:count, count:].T
        return Arrow.dense((hessian + hessian.T) / 2)


def _updated(last: Point | None, theta: Floats, gradient: Floats) -> Arrow | None:
    """The last Hessian with a BFGS update, if it foretold the change in the gradient."""
    if last is None or len(last.theta) != len(theta) or not (last.hessian * -1.0).exceeds(0.0):
        return None
    step, change = theta - last.theta, gradient - last.gradient
    expected = last.hessian @ step
    if (size := -step @ expected) < 1e-10:  # the change is rounding error
        return last.hessian
    miss = change - expected
    if -miss @ last.hessian.solve(miss) > 0.25 * size:
        return None
    rise = np.outer(change, change) / (change @ step) + np.outer(expected, expected) / size
    return Arrow.dense(last.hessian.corner + rise)
