"""The posterior predictive distribution of y: the family, mixed over the draws."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit, logsumexp, ndtri, stdtrit

from ..arrays import Floats
from ..data.sample import Rows
from ..data.truncation import inside_window, window_of
from ..families import Bounds, Cured, Family, kernel, statistics
from ..likelihood.mixed.blur import stays_normal
from ..likelihood.model.observations import Observations
from ..prediction.distribution import Distribution
from ..prediction.quantities import Quantity
from ..prediction.uncertainty import Sampled
from .blocks import Block
from .model import allowing_wrong
from .posterior import Posterior, Work
from .sampler.density import compiled

_WORTH_COMPILING = 5_000_000  # draws times rows
_MOST_COSTLY_DRAWS = 500  # used where each needs a quadrature or an incomplete gamma or beta
_MOST_AVERAGED_DRAWS = 250  # used where each needs many quadratures over the groups
_LARGEST_LOG = 700.0
_row_terms = compiled(kernel.row_terms, static_argnums=(0, 1, 5))


def _compiled_terms(*arguments: Any) -> list[Floats]:
    with jax.enable_x64(True):
        return [np.asarray(term) for term in _row_terms(jnp, *arguments)]


@dataclass(frozen=True)
class PosteriorPredictive(Sampled):
    """The distribution of y in some rows, with the parameters' uncertainty counted.

    Attributes
    ----------
    target : {"own", "typical", "average"}
    is_average : bool
        Where a row's group is unknown: whether its quantities are those of all groups together, or
        those of one new group, which are far less certain. The distribution of y is the same.
    """

    posterior: Posterior
    rows: Rows
    target: str = "own"
    is_average: bool = False

    def value(self, quantity: Quantity) -> Floats:
        """A quantile of the mixture, or the posterior mean of anything else."""
        if quantity.what == "quantile" and quantity.window is None:
            return self._quantiles(quantity.q)
        found = self._summarised(quantity, lambda draws: draws.mean(axis=0))
        # An average of equal numbers can round away from them.
        return (
            np.clip(found, quantity.lower, quantity.upper) if quantity.what == "impute" else found
        )

    def with_errors(self, quantity: Quantity, level: float) -> Floats:
        is_one_group = self._has_unseen and not self.is_average
        table = self._summarised(
            quantity, lambda draws: describe(draws, level, self.posterior.sandwich_df), is_one_group
        )
        if self.posterior.sandwich_df is not None and quantity.what != "scale":
            widening, middle = self.posterior.widening(level, self.rows.X), table[2:].mean(axis=0)
            with np.errstate(invalid="ignore"):  # a quantile that is not reached has no middle
                widened = middle + (table[2:] - middle) * widening
            table[2:] = np.where(np.isfinite(middle), widened, table[2:])
            if self.posterior.family.log and quantity.what != "location":
                table[2] = np.maximum(table[2], 0)
        if is_one_group or quantity.what == "quantile":
            table[0] = self.value(quantity)
        elif quantity.what == "impute":
            table[0] = np.clip(table[0], quantity.lower, quantity.upper)
        if quantity.what == "probability":
            table[2:] = np.clip(table[2:], 0, 1)
        return table

    @property
    def df(self) -> float | None:
        return self.posterior.sandwich_df

    def draws(self, count: int, generator: np.random.Generator | None) -> Iterator[Distribution]:
        posterior, total = self.posterior, self.posterior.n_draws
        if generator is None:
            count = min(count, _MOST_AVERAGED_DRAWS if self._needs_quadrature else total, total)
            chosen = np.linspace(0, total - 1, count).round().astype(int)
        else:
            chosen = generator.choice(total, count, replace=count > total)
        covariates, known = posterior.read(self.rows, self.target), posterior.known(self.rows)
        for part in np.array_split(chosen, min(len(chosen) * len(known) // 2**20 + 1, len(chosen))):
            block = posterior.take(part).block(covariates, known, slice(None))
            yield from map(block.draw, range(len(part)))

    def new_loadings(self) -> list[tuple[list[str], Floats]]:
        """As for a likelihood fit, at the posterior mean of each factor's covariance."""
        posterior, found = self.posterior, []
        unseen = posterior.read(self.rows, self.target).unseen
        parts = zip(
            posterior.model.context.factors, posterior.parameters.roots, unseen, strict=False
        )
        for factor, roots, columns in parts:
            root = np.linalg.cholesky((roots @ roots.mT).mean(axis=0))
            found.append((list(factor.groupings[0].term.factor), columns.T @ root))
        return found

    def median(self) -> Floats:
        """The posterior mean of the median of y; under a log family, the geometric mean."""
        posterior, family = self.posterior, self.posterior.family
        if posterior.parameters.cure is not None:  # some draws may have no median
            return self._quantiles(0.5)
        is_mixed = self.is_average and self._has_unseen

        def on_linear_scale(block: Block) -> Floats:
            block = block if is_mixed else replace(block, variance=None)
            with np.errstate(divide="ignore"):
                median = block.values(Quantity("quantile"))
                return np.log(median) if family.log else median

        if not family.is_shift:
            median = self._affordable()._over_rows(lambda each: on_linear_scale(each).mean(axis=0))
            return np.exp(median) if family.log else median
        if family.has_symmetric_error:
            offset: Any = 0.0
        elif posterior.model.covariates.log_scale is None and not is_mixed:
            scale = np.exp(posterior.parameters.log_scale)
            offset = np.mean(scale * family.standard_at(scale).quantile(0.5))
        else:  # the distance from the location varies far less than the location itself
            few = replace(self, posterior=posterior.thinned(_MOST_AVERAGED_DRAWS))
            offset = (few if is_mixed else self._affordable())._over_rows(
                lambda each: on_linear_scale(replace(each, loc=0 * each.loc)).mean(axis=0)
            )
        return family.to_target(posterior.mean_location(self.rows, self.target) + offset)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        """The log of each row's posterior mean probability."""
        own = self._affordable()
        each = own._log_likelihoods(lower, upper)
        total = own._over_rows(lambda block: logsumexp(each(block), axis=0))
        return total - np.log(own.posterior.n_draws)

    def pointwise_log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        """Each draw's log-likelihood of each row, allowing that its interval may be wrong."""
        return self._over_rows(self._log_likelihoods(lower, upper))

    def wrong_probability(self, lower: Floats, upper: Floats) -> Floats:
        """The posterior probability that each row's interval is wrong."""
        right, reference = self._if_right(lower, upper), self._if_wrong(lower, upper)
        odds = logit(self.posterior.parameters.wrong_rate)[:, None]
        return self._over_rows(
            lambda block: expit(odds + reference[block.rows] - right(block)).mean(axis=0)
        )

    @cached_property
    def _has_unseen(self) -> bool:
        has_groups = self.target != "typical" and bool(self.rows.groups)
        return has_groups and any(
            self.target == "average" or (each.codes < 0).any() for each in self.rows.groups
        )

    @property
    def _needs_quadrature(self) -> bool:
        is_normal = stays_normal(self.posterior.family) and self.posterior.parameters.cure is None
        return self._has_unseen and not is_normal

    def _affordable(self, is_costly: bool = False) -> "PosteriorPredictive":
        if is_costly or self.posterior.family.standard.shapes or self._needs_quadrature:
            return replace(self, posterior=self.posterior.thinned(_MOST_COSTLY_DRAWS))
        return self

    def _over_rows(self, work: Work) -> Floats:
        """``Posterior.over_rows``, with the kernel compiled if there are many blocks."""
        n_rows = len(self.rows)
        if self.posterior.n_draws * n_rows <= _WORTH_COMPILING or self._has_unseen:
            return self.posterior.over_rows(self.rows, self.target, work)

        def faster(block: Block) -> Floats:
            is_whole = block.rows.stop <= n_rows  # a short last block would compile again
            with kernel.running_on(_compiled_terms if is_whole else None):
                return work(block)

        return self.posterior.over_rows(self.rows, self.target, faster)

    def _summarised(
        self, quantity: Quantity, summarise: Callable[[Floats], Floats], is_one_group: bool = False
    ) -> Floats:
        is_partial = quantity.what == "impute" or (
            quantity.what == "mean" and bool(np.any(quantity.upper < np.inf))
        )
        own = self._affordable(is_partial and not self.posterior.family.standard.has_quick_means)
        return own._over_rows(
            lambda block: summarise(
                (block.in_new_group() if is_one_group else block).values(quantity)
            )
        )

    def _quantiles(self, q: Any) -> Floats:
        statistics.check_levels(levels := np.ravel(q).astype(float))

        def work(block: Block) -> Floats:
            own = block.as_mixture()
            found = [_mixture_quantile(own.family, own.loc, own.scale, each) for each in levels]
            return np.reshape(found, (len(levels), own.loc.shape[1]))

        posterior = self.posterior
        if posterior.family.standard.shapes:
            posterior = posterior.thinned(_MOST_COSTLY_DRAWS)
        found = posterior.over_rows(self.rows, self.target, work)
        return found if np.ndim(q) else found[0]

    def _log_likelihoods(self, lower: Floats, upper: Floats) -> Work:
        right, rate = self._if_right(lower, upper), self.posterior.parameters.wrong_rate
        if rate is None:
            return right
        reference = self._if_wrong(lower, upper)

        @np.errstate(invalid="ignore")  # a missing target stays NaN
        def work(block: Block) -> Floats:
            return allowing_wrong(np, right(block), reference[block.rows], rate[:, None])

        return work

    def _if_wrong(self, lower: Floats, upper: Floats) -> Floats:
        ends, context = inside_window(lower, upper, self.rows), self.posterior.model.context
        return context.reference_log_prob(*ends, window_of(self.rows))

    def _if_right(self, lower: Floats, upper: Floats) -> Work:
        with np.errstate(invalid="ignore"):
            observed = Observations.read(self.posterior.model.family, self.rows, lower, upper)
        impossible = self.posterior.model.family.impossible(upper)
        return lambda block: np.where(
            impossible[block.rows], -np.inf, block.log_likelihood(observed)
        )


@np.errstate(all="ignore")
def _mixture_quantile(family: Family, loc: Floats, scale: Floats, q: Any) -> Floats:
    """Newton's method on the nearer tail, inside the bracket of the draws' own quantiles."""
    weight, is_reached = None, True
    if isinstance(family, Cured):  # a quantile of those who have the event, weighted by their share
        weight, family = expit(-family.logit), family.base
        is_reached = q < (share := weight.mean(axis=0))
        weight, q = weight / share, np.where(is_reached, q / share, 0.5)
    each = loc + scale * family.standard_at(scale).quantile(q)
    if not family.is_shift:  # some draws may never reach q
        each = np.minimum(np.log(family.to_target(each)), _LARGEST_LOG)
    low, high, at = (
        each.min(axis=0),
        each.max(axis=0),
        np.median(each[:: len(each) // 50 + 1], axis=0),
    )
    sides, tails, _ = np.broadcast_arrays(np.where(q <= 0.5, 1, -1), np.minimum(q, 1 - q), at)
    tolerance, rows = np.broadcast_to(1e-4 * scale.min(axis=0), at.shape), np.arange(len(at))
    for _ in range(200 if len(at) else 0):
        here, side, tail = at[rows], sides[rows], tails[rows]
        own = None if weight is None else weight[:, rows]
        point, _, _, log_slope = family.to_linear(np, Bounds(here, here, 0 * here, -here))
        standard, z = family.standard_at(scale), (point - loc) * (1 / scale)
        density = np.exp(standard.log_pdf(np, z))
        outer = density * standard.mills(np, z)
        mass = np.average(np.where(np.signbit(z) == (side > 0), outer, 1 - outer), 0, own)
        slope = np.average(density * (np.exp(log_slope + here) / scale), 0, own)
        step, below = side * np.log(tail / mass) * mass / slope, side * (tail - mass) > 0
        low[rows[below]], high[rows[~below]] = here[below], here[~below]
        inside = (here + step >= low[rows]) & (here + step <= high[rows])
        at[rows] = np.where(inside, here + step, (low[rows] + high[rows]) / 2)
        # The error after a Newton step is about the square of that step.
        left = np.where(inside, np.abs(step), 1e4 * (high - low)[rows]) > tolerance[rows]
        if not left.any():
            break
        if not left.all():
            rows, loc, scale = (
                rows[left],
                loc[:, left],
                scale[:, left] if scale.shape[1] > 1 else scale,
            )
    at = np.where(is_reached, at, np.inf)
    return np.where(at > _LARGEST_LOG - 1, np.inf, np.exp(at)) if family.log else at


def credible_limits(draws: Floats, level: float, df: float | None, widening: Any = 1.0) -> Floats:
    """Equal-tailed limits along the first axis. With few clusters they widen as Student's t."""
    tail = (1 + level) / 2
    # Between draws, an infinite one would give NaN.
    method: Any = "linear" if np.isfinite(draws).all() else "nearest"
    lower, median, upper = np.quantile(draws, [1 - tail, 0.5, tail], axis=0, method=method)
    if df is None or np.isinf(df):
        return np.array([lower, upper])
    ends = np.array([lower, upper])
    widened = median + (ends - median) * widening * stdtrit(df, tail) / ndtri(tail)
    return np.where(np.isfinite(median), widened, ends)


@np.errstate(invalid="ignore")  # infinite draws have no standard deviation
def describe(draws: Floats, level: float, df: float | None, widening: Any = 1.0) -> Floats:
    """Rows: the mean, the standard deviation and the two limits."""
    return np.array(
        [
            draws.mean(axis=0),
            draws.std(axis=0, ddof=1),
            *credible_limits(draws, level, df, widening),
        ]
    )
