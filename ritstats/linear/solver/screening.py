"""Solve a large problem exactly by handing the solver only the terms near their kinks.

Newton steps on a rounded loss, with a band that shrinks, show which terms those are. As the band
shrinks, the terms outside it are folded into a sum. The answer is then checked against every
folded term, and any that has changed piece is given to the solver too. So the rounding decides
only the speed, never the result.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Positions
from ...numerics.basis import blocks
from .costs import Costs, Fold, draw, join, pick
from .program import solve_program
from .smoothing import Rounded, minimise

_NARROWEST_BAND = 1e-9


@dataclass(frozen=True)
class Optimum:
    """A minimiser, with the residuals and pulls of the data's terms and the pulls of the rules."""

    theta: Floats
    residual: Floats
    pull: Floats
    rule_pull: Floats


@dataclass(frozen=True)
class _Level:
    """The problem with fewer terms. It holds while no row moves ``radius`` away from ``anchor``."""

    near: Costs
    rest: Costs  # the rules, then the sums of the folded terms
    fold: Fold | None = None
    anchor: Floats | None = None
    radius: float = np.inf

    def narrowed(self, kept: Positions, pull: Floats, anchor: Floats, radius: float) -> "_Level":
        fold = Fold.of(self.near, kept, pull)
        return _Level(fold.near, join(self.rest, fold.sums), fold, anchor, radius)

    def move_to(self, theta: Floats) -> float:
        """About the farthest that any row has moved since the fold."""
        if self.anchor is None:
            return 0.0
        move = theta - self.anchor
        if (typical := float(np.sqrt(move @ move))) < self.radius / 6:
            return typical
        return float((np.abs(self.near.rows @ move) / self.near.reach).max(initial=typical))


def solve(
    data: Costs, rules: Costs, start: Floats | None, tolerance: float, solver: str | None
) -> Optimum:
    """Minimise the data's many terms plus the few ``rules`` (penalties and constraints)."""
    theta = np.zeros(data.size) if start is None else start
    levels = [_Level(data, rules)]
    if np.all(np.isinf(data.kinks[0]) & np.isinf(data.kinks[1])):  # squares: all fold exactly
        levels.append(levels[0].narrowed(np.arange(0), np.zeros(len(data)), theta, np.inf))
        band = 1.0
    else:
        theta, band = _first_guess(levels, theta)
    # The solver's time grows fast with the unknowns, so with many it pays to look more closely.
    goal = int((3 if data.size < 50 else 2) * data.size + 10)
    theta, band = _shrink_band(levels, theta, band, goal * (1 if data.size < 50 else 0.5))
    tolerance *= max(1.0, float(np.linalg.norm(theta)))
    return _finish(levels, theta, band, goal, tolerance, solver)


def _kth(values: Floats, rank: float) -> float:
    k = min(int(rank), len(values) - 1)
    return float(np.partition(values, k)[k])


def _widest_band(terms: Costs, theta: Floats) -> float:
    distance = terms.distance(terms.residual(theta))
    distance = distance[(distance > 0) & (distance < 1e50)]  # an open end is farther than that
    return _kth(distance, len(distance) / 2) if len(distance) else 1.0


def _first_guess(levels: list[_Level], theta: Floats) -> tuple[Floats, float]:
    """Fit a subsample, and fold the terms that its error cannot reach."""
    data, rules = levels[0].near, levels[0].rest
    count = int((1.5 * len(data) * np.sqrt(data.size)) ** (2 / 3)) + 30 * data.size
    if len(data) < max(3 * count, 5000):
        return theta, _widest_band(data, theta)
    importance = np.broadcast_to(data.weight * data.reach, len(data))
    chosen = draw(importance, count)
    part = data.take(chosen)
    part = replace(part, weight=importance.sum() / count / part.reach)
    unsure = 3.5 * np.sqrt(data.size * count)  # how many drawn terms lie within the error
    band = _widest_band(part, theta)
    theta, band = _shrink_band([_Level(part, rules)], theta, band, unsure / 2)
    distance = part.distance(part.residual(theta))
    if np.count_nonzero(distance < band) > 0.75 * unsure:
        # A crowd on the plane: all the rows may prefer a plane a whole bracket away.
        return theta, band
    radius = _kth(distance, unsure)
    radius = radius if band / 8 < radius < 1e50 else band
    _fold_outside(levels, theta, radius, data.residual(theta))
    return theta, radius / 2.5


def _fold_outside(levels: list[_Level], theta: Floats, radius: float, residual: Floats) -> None:
    near = levels[-1].near
    distance = near.distance(residual)
    if np.any(is_constraint := np.isinf(near.high) & (near.softness == 0)):
        distance[is_constraint & (residual > 0)] = 0  # a broken one has no finite pull to fold
    kept = np.flatnonzero(distance <= radius)
    # Gathering an implicit matrix costs memory, so a large one must shrink well first.
    is_costly = not isinstance(near.rows, np.ndarray) and len(near) * near.size > 2**24
    if len(kept) < len(near) * (0.3 if is_costly else 0.7) and len(near) > 300:
        distance[kept] = np.inf
        levels.append(levels[-1].narrowed(kept, near.pull(residual), theta, distance.min()))


def _shrink_band(
    levels: list[_Level], theta: Floats, band: float, goal: float
) -> tuple[Floats, float]:
    """Narrow the band until it holds about ``goal`` terms, or only terms that share a plane."""
    count_before = np.inf
    while True:
        theta = _minimise(levels, theta, band, 0.1 if count_before > 10 * goal else 0.02)
        near = levels[-1].near
        residual = near.residual(theta)
        distance = near.distance(residual)
        inside = np.flatnonzero(distance < band)
        if len(inside) <= 1.5 * goal or band <= _NARROWEST_BAND:
            return theta, band
        _fold_outside(levels, theta, 1.5 * band, residual)
        distance = distance[inside]
        narrower = max(distance.max() / 4, min(_kth(distance, goal), band / 1.5), band / 1000)
        if len(inside) > 0.6 * count_before and not near.any_soft:
            # Fixed brackets put a crowd of ends on the plane. They never leave the band, since
            # the fit closes in on them as fast as the band narrows.
            step, on_plane = _step_to_plane(near, inside, residual, band / 100)
            if len(inside) - len(on_plane) <= near.size:
                exactly = _step_to_plane(near, on_plane, residual, _NARROWEST_BAND / 10)[1]
                if len(exactly) == len(on_plane):
                    return _minimise(levels, theta, band, 1e-4), band
            if len(on_plane) > len(inside) / 2:
                theta = theta + (1 - narrower / band) * step
        count_before, band = len(inside), max(narrower, _NARROWEST_BAND)


def _step_to_plane(
    terms: Costs, inside: Positions, residual: Floats, within: float
) -> tuple[Floats, Positions]:
    """The step to the plane that the terms ``inside`` come closest to, and those that lie on it."""
    reach = pick(terms.reach, inside)
    on_kink = np.zeros(len(terms))
    on_kink[inside] = residual[inside] / reach
    hessian = terms.gram(inside, pick(terms.weight, inside) / reach)
    step = np.linalg.lstsq(hessian, terms.sum_rows(on_kink), 1e-12)[0].astype(float)
    miss = np.abs(residual - terms.rows @ step)[inside] / reach
    return step, inside[miss <= within]


def _minimise(levels: list[_Level], theta: Floats, band: float, precision: float) -> Floats:
    """Newton steps on the narrowest level that still holds at their end."""
    while True:
        level = levels[-1]
        parts = [level.near, level.rest]
        if isinstance(level.near.rows, np.ndarray) and len(level.near) * len(theta) < 50_000:
            parts = [join(*parts)]
        found = minimise(parts, theta, band, precision)
        moved = level.move_to(found)
        if moved <= level.radius:
            return found
        theta = found if moved < 10 * level.radius else theta
        levels.pop()


def _finish(
    levels: list[_Level],
    theta: Floats,
    band: float,
    goal: int,
    tolerance: float,
    solver: str | None,
) -> Optimum:
    """Solve exactly at the narrowest level, then check, and if need be repair, each wider one."""
    near = levels[-1].near
    explicit = _deciding_terms(near, theta, band, goal)
    pull = Rounded.at(near, theta, band).pull()
    unit = max(band, 1e3 * tolerance)
    found = rest_pull = None
    for depth in reversed(range(len(levels))):
        level, distance = levels[depth], None
        while True:
            if found is None:
                last = level.narrowed(explicit, pull, theta, np.inf)
                program = join(last.near, last.rest)
                found, pulls = solve_program(program, theta, unit, tolerance, solver)
                pull[explicit], rest_pull = pulls[: len(explicit)], pulls[len(explicit) :]
                unfolded = explicit
            residual = level.near.residual(found)
            wrong = level.near.contradicts(residual, pull, tolerance)
            wrong[explicit] = False
            if not wrong.any():
                break
            if distance is None:
                distance = level.near.distance(level.near.residual(theta))
            added = np.flatnonzero(wrong)
            if len(added) > (most := max(len(explicit), goal)):
                added = added[np.argpartition(distance[added], most)[:most]]
            explicit, found = np.union1d(explicit, added), None
        assert rest_pull is not None
        if (share := rest_pull[len(level.rest)]) < 1:  # the folded terms cost nothing at all
            scaled = np.where(level.near.softness == 0, pull * share, pull)
            scaled[unfolded] = pull[unfolded]
            pull = scaled
        if level.fold is not None:
            level.fold.pull[level.fold.kept] = pull
            pull, explicit = level.fold.pull, level.fold.kept[explicit]
            rest_pull, unfolded = rest_pull[: len(level.rest)], level.fold.kept
    assert found is not None
    assert rest_pull is not None
    return Optimum(found, residual, pull, rest_pull[: len(levels[0].rest)])


def _deciding_terms(terms: Costs, theta: Floats, band: float, goal: int) -> Positions:
    """The terms in the band and the next few. Of a crowd on one plane, enough to span it."""
    distance = terms.distance(terms.residual(theta))
    inside, outside = np.flatnonzero(distance < band), np.flatnonzero(distance >= band)
    outside = outside[distance[outside] < 1e50]
    if len(outside) > (more := max(goal - len(inside), 10)):
        outside = outside[np.argpartition(distance[outside], more)[:more]]
    if len(inside) > 3 * goal:
        weight = pick(terms.weight, inside)
        inverse = np.linalg.pinv(terms.gram(inside, weight), 1e-10, hermitian=True)
        leverage = np.empty(len(inside))
        for part in blocks(len(inside), terms.size):
            block = terms.gather(inside[part])
            leverage[part] = np.einsum("ij,ij->i", block @ inverse, block)
        inside = inside[draw(np.abs(leverage) * weight + 1e-300, 3 * goal)]
    return np.union1d(inside, outside)
