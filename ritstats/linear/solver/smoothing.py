"""Approach the optimum by Newton steps on a loss whose kinks are rounded over a band."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from ...arrays import Floats, Mask, Positions
from .costs import Costs, Field, draw, pick

_MOST_STEPS = 40


@dataclass
class Rounded:
    """Terms with rounded kinks, at one theta: the pull is ``raw`` clipped to its limits."""

    terms: Costs
    softness: Field
    raw: Floats
    known: tuple[Mask, Floats] | None = None  # the curved terms at the last step, and their Hessian

    @classmethod
    def at(cls, terms: Costs, theta: Floats, band: float) -> "Rounded":
        span = terms.high - terms.low
        limited = np.isfinite(span)
        span = np.where(limited, span, 2.0)
        softness = terms.reach * (2 * band / span)
        if terms.any_soft:
            has_kink = limited | (terms.softness == 0)
            softness = np.maximum(terms.softness, softness * has_kink)
        raw = terms.residual(theta)
        raw /= softness
        raw += np.where(limited, terms.low + span / 2, 0.0)
        return cls(terms, softness, raw)

    def pull(self, shift: Field = None) -> Floats:
        moved = self.raw.copy() if shift is None else np.add(shift, self.raw, out=shift)
        return moved.clip(self.terms.low, self.terms.high, out=moved)

    def _stiffness(self, at: Positions) -> Field:
        return pick(self.terms.weight, at) / pick(self.softness, at)

    def curvature(self, roughly: bool) -> Floats:
        """The Hessian. Most of its terms are those of the last step, or can be sampled."""
        terms = self.terms
        curved = (self.raw > terms.low) & (self.raw < terms.high)
        count, enough = np.count_nonzero(curved), 30 * terms.size + 2000
        if self.known is not None:
            before, hessian = self.known
            if np.count_nonzero(changed := curved != before) < min(count / 2, enough):
                for sign, rows in ((1, changed & curved), (-1, changed & before)):
                    at = np.flatnonzero(rows)
                    hessian = hessian + sign * terms.gram(at, self._stiffness(at))
                self.known = curved, hessian
                return hessian
        at = np.flatnonzero(curved)
        stiffness = self._stiffness(at)
        if roughly and count > 2 * enough:
            squares = np.broadcast_to(pick(terms.reach, at) ** 2, len(at))
            chosen = draw(importance := stiffness * squares, enough)
            self.known = None
            return terms.gram(at[chosen], importance.sum() / enough / squares[chosen])
        hessian = terms.gram(at, stiffness)
        self.known = (curved, hessian) if count > 500 else None
        return hessian


@singledispatch
def round_kinks(terms: Any, theta: Floats, band: float) -> Rounded:
    """``Rounded.at``, wherever the terms are."""
    return Rounded.at(terms, theta, band)


def minimise(parts: Sequence[Costs], theta: Floats, band: float, precision: float) -> Floats:
    """Step until the fit moves by less than ``precision`` bands. Exactness is checked later."""
    rounded = [round_kinks(terms, theta, band) for terms in parts if len(terms)]
    for _ in range(_MOST_STEPS):
        force = np.sum([part.terms.sum_rows(part.pull()) for part in rounded], axis=0)
        if not force.any():
            break
        hessian = np.sum([part.curvature(precision > 0.01) for part in rounded], axis=0)
        step = _damped_step(hessian, force, band)
        moves = [part.terms.rows @ step for part in rounded]
        rates = [-move / part.softness for part, move in zip(rounded, moves, strict=True)]
        for j, part in enumerate(rounded):
            moves[j] *= part.terms.weight
        length = _line_search(rounded, moves, rates, float(force @ step))
        theta = theta + length * step
        if max(length, 1) * np.sqrt(step @ step) < precision * band:
            break
        for part, rate in zip(rounded, rates, strict=True):
            part.raw += length * rate
    return theta


def _damped_step(hessian: Floats, force: Floats, band: float) -> Floats:
    """Newton's step, limited to about 30 bands in the directions that lack curvature."""
    identity, floor, unexplained = np.eye(len(force)), 1e-12 * hessian.max(), force
    # The second pass ignores the force that curvature absorbs, such as a stiff constraint's.
    for _ in range(2):
        damping = np.sqrt(unexplained @ unexplained) / (30 * band) + floor
        step = np.linalg.solve(hessian + damping * identity, force)
        unexplained = damping * step
    return step


def _line_search(
    rounded: list[Rounded], moves: list[Floats], rates: list[Floats], start: float
) -> float:
    """A length at which the loss has nearly stopped falling; ``start`` is its rate at 0."""

    def gain(length: float) -> float:
        parts = zip(rounded, moves, rates, strict=True)
        return sum(float(move @ part.pull(length * rate)) for part, move, rate in parts)

    short, short_gain, long, long_gain, length = 0.0, start, np.inf, 0.0, 1.0
    for _ in range(30):
        found = gain(length)
        if -0.1 * start <= found <= 0.3 * start:
            return length
        if found > 0:
            short, short_gain = length, found
        else:
            long, long_gain = length, found
        if long == np.inf:
            length *= min(start / max(start - found, 1e-300), 8.0)
        else:  # the secant, kept away from both ends so that the bracket shrinks
            length = short + (long - short) * min(
                max(short_gain / (short_gain - long_gain), 0.1), 0.9
            )
    return short
