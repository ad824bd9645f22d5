"""Learn the kernel, the noise and the skew of y from a Gaussian process's marginal likelihood."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..data.intervals import Intervals
from ..families import get_family
from ..prediction.latent_scale import LEAST_LOG_SCALE, fit_constant, log_scale_prior
from ..prediction.outcome import Outcome
from ..progress import progress
from .covariates import Inputs
from .exact_process import Posterior
from .expectation_propagation import NORMAL, Sites
from .kernel import Kernel, upper_half

_BLOCK_ROWS, _MOST_BLOCKS = 600, 4
_RATE = 0.25
_SKEW_MEAN, _SKEW_SD = -2.0, 1.5
_LEAST_BEND, _MOST_BEND = 0.03, 4.0  # in units of log y for each latent unit


@dataclass(frozen=True)
class Skew:
    """Shifted logs of y, from none to one that starts just under the least upper end.

    The shift is learnt, so the user's own origin plays no part.
    """

    plain: Outcome
    least_reach: float  # from the centre down to the highest origin, in spreads

    @classmethod
    def of(cls, plain: Outcome, target: Intervals) -> "Skew":
        # A later row can be lower than any seen, by about the gaps among the lowest.
        lowest = np.sort(target.upper[np.isfinite(target.upper)])[:5]
        highest_origin = lowest[0] - 2 * (lowest[-1] - lowest[0])
        if plain.first_edge is not None:  # those are ties, and y can be anywhere in their bracket
            highest_origin = min(highest_origin, plain.bounds[0])
        return cls(
            plain, max((plain.centre - highest_origin) / plain.spread + 1e-3, 1 / _MOST_BEND)
        )

    def outcome(self, skew: float) -> Outcome:
        """The log is scaled to agree with the plain outcome near the centre."""
        reach = self.least_reach + np.exp(-skew)
        below = self.plain.spread * reach
        origin = self.plain.centre - below
        family, centre = get_family("lognormal"), np.log(below)
        return replace(self.plain, family=family, centre=centre, spread=1 / reach, origin=origin)

    def first_guess(self, target: Intervals, weight: Floats) -> float:
        """The skew that suits y without covariates."""

        def fit(skew: float) -> float:
            ends = self.outcome(skew).latent(target)
            each = NORMAL.log_prob(ends, *fit_constant(NORMAL, ends, weight))
            return weight @ each - ((skew - _SKEW_MEAN) / _SKEW_SD) ** 2 / 2

        return max([-3.0, -1.0, 1.0, 3.0, 5.0], key=fit)


def learn(
    inputs: Inputs,
    target: Intervals,
    weight: Floats,
    plain: Outcome,
    generator: np.random.Generator,
    groups: Positions | None = None,
    n_steps: int | None = None,
) -> tuple[Kernel, float, Outcome, Sites]:
    """The kernel, the log of the noise's sd, the outcome and rough sites, by Adam on the evidence.

    The evidence is summed over a few blocks of random rows, one block a step, so the cost does not
    grow with n. Each step also moves that block's sites once. Columns with the same number in
    ``groups``, counted from 0, share their parameters, and then no axes are mixed.
    """
    rows = generator.permutation(len(target))[: _BLOCK_ROWS * _MOST_BLOCKS]
    skews = Skew.of(plain, target)
    blocks = [
        _Block(inputs.take(part), target[part], weight[part], skews)
        for part in np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    ]
    if groups is None:
        kernel = Kernel.typical(len(groups := np.arange(inputs.values.shape[1])))
    else:
        kernel = Kernel.typical(len(np.unique(groups)))._replace(mixing=np.empty(0))
    cuts = np.cumsum([len(part) for part in kernel])
    point = np.r_[*kernel, np.log(0.4), skews.first_guess(target[rows], weight[rows])]
    places = np.r_[*Kernel(*np.split(np.arange(cuts[-1]), cuts[:-1])).by_column(groups)]
    places = np.r_[places, cuts[-1], cuts[-1] + 1]
    next(optimiser := adam(n_steps := n_steps or 35 + 5 * len(blocks)))
    for step in progress(range(n_steps), "Learning the kernel"):
        *parts, (log_scale, skew) = np.split(point, cuts)
        kernel = Kernel(*parts)
        prior = log_scale_prior(log_scale)[1], (_SKEW_MEAN - skew) / _SKEW_SD**2
        each = blocks[step % len(blocks)].gradient(kernel.by_column(groups), log_scale, skew)
        gradient = len(blocks) * np.bincount(places, each).astype(float)
        gradient += np.r_[*kernel.prior_gradient(), prior]
        point = point + optimiser.send(gradient)
        point[-2] = max(point[-2], LEAST_LOG_SCALE)
    *parts, (log_scale, skew) = np.split(point, cuts)
    outcome = skews.outcome(skew)
    outcome = outcome if outcome.spread > _LEAST_BEND else plain
    sites = Sites.first(outcome.latent(target), np.exp(2 * log_scale))
    sites.precision[rows] = np.concatenate([block.sites.precision for block in blocks])
    sites.shift[rows] = np.concatenate([block.sites.shift for block in blocks])
    return Kernel(*parts).by_column(groups), log_scale, outcome, sites


def adam(n_steps: int) -> Generator[Any, Floats, None]:
    """Takes each gradient and yields the step uphill. The rate falls to 0 in the second half."""
    momentum = square = change = np.zeros(1)
    for step in range(1, n_steps + 2):
        gradient = yield change
        momentum, square = 0.7 * momentum + 0.3 * gradient, 0.9 * square + 0.1 * gradient**2
        rate = _RATE * min(1, 2 * (1 - (step - 1) / n_steps)) / (1 - 0.7**step)
        change = rate * momentum / (np.sqrt(square / (1 - 0.9**step)) + 0.3)


@dataclass
class _Block:
    """Rows that share one exact Gaussian process."""

    inputs: Inputs
    target: Intervals
    weight: Floats
    skews: Skew
    sites: Any = None

    def gradient(self, kernel: Kernel, log_scale: float, skew: float) -> Floats:
        """That of the log evidence, exact once the sites have settled."""
        ends, noise = self.skews.outcome(skew).latent(self.target), np.exp(2 * log_scale)
        sites = self.sites or Sites.first(ends, noise)
        rows = kernel.embed(self.inputs)
        posterior = Posterior.of(upper_half(kernel.between, rows), sites, self.weight)
        cavity = posterior.cavity()
        new, d_scale, _ = cavity.match(ends, noise)
        self.sites = sites.towards(new)

        spread, step = np.log(cavity.variance + noise) / 2, 1e-3
        moved = self.skews.outcome(skew + step).latent(self.target)
        gain = np.subtract(*(NORMAL.log_prob(e, cavity.mean, spread) for e in (moved, ends)))
        d_kernel = kernel.gradient(self.inputs, rows, posterior.pull())
        return np.r_[*d_kernel, self.weight @ d_scale, self.weight @ gain / step]
