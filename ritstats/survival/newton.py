"""The search that the step and the spline baseline share: Newton steps inside their constraints."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from ..arrays import Floats

_MAX_ROUNDS = 300
_TRUSTED = 1e-6  # a gain so small that rounding may hide it, and Newton's model must be right


class NoMaximumError(ValueError):
    """The likelihood keeps rising as the coefficients move along ``direction``."""

    def __init__(self, direction: Floats) -> None:
        super().__init__(direction)
        self.direction = direction

    def __str__(self) -> str:
        return (
            "The likelihood has no maximum: the truncation windows overlap too little to tie the "
            "rows together. Leave out the rows with the most extreme windows, or fit a family."
        )


class Move(NamedTuple):
    """A step of the baseline and of the coefficients, and the slope of the likelihood along it."""

    baseline: Any
    theta: Floats
    gain: float


class Problem(Protocol):
    """A likelihood. Its points have a ``value`` and the coefficients ``theta``."""

    @property
    def tolerance(self) -> float:
        """The gain below which the search ends."""

    def propose(self, point: Any, caution: float) -> Move:
        """Maximise the quadratic model, or raise LinAlgError if it has no maximum.

        ``caution`` from 0 to 1 takes away the curvature that truncation adds, which may be convex.
        """

    def follow(self, point: Any, move: Move, length: float) -> Any: ...


@np.errstate(all="ignore")  # a trial that overflows is rejected by its value
def climb(problem: Problem, point: Any, rough: bool = False) -> Any:
    """The maximum. A ``rough`` search stops well within the sampling error, and never raises."""
    caution, direction = 0.0, point.theta
    for count in range(_MAX_ROUNDS):
        try:
            move = problem.propose(point, caution)
        except np.linalg.LinAlgError:
            if caution == 1:
                break
            caution = min(max(10 * caution, 1e-3), 1.0)
            continue
        direction, length = move.theta, 1.0
        while length > 1e-12:
            trial = problem.follow(point, move, length)
            slack = _TRUSTED if move.gain < _TRUSTED else -1e-4 * length * move.gain
            if trial.value >= point.value - slack:
                break
            length /= 2 if length > 0.1 else 8
        else:
            break
        point, caution = trial, caution / 10 if caution > 1e-6 else 0.0
        # Under probit, a first cell that should be empty drains ever more slowly.
        tolerance = problem.tolerance * (1 if count < _MAX_ROUNDS // 3 else 1e4)
        if move.gain < (10.0 if rough else tolerance):
            if np.abs(direction).max(initial=0) > 1e-2 and not rough:  # long steps gain nothing
                break
            return point
    if rough:
        return point
    raise NoMaximumError(direction)
