"""The priors that a user gives, and the size of the target that sets the default ones."""

from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from inspect import signature
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from ..arrays import Floats
from ..data.messages import list_values
from ..distributions import LocationScale
from ..families import Bounds, Family, get_family
from .sampler.mode import find_mode

BREADTH = 2.5  # prior standard deviations of the location, in units of the target's
_KEYS: tuple[str, ...] = (
    "beta",
    "scale",
    "scale_beta",
    "group_sd",
    "group_corr",
    "smooth_sd",
    "scale_smooth_sd",
    "wrong_rate",
    "reference",
    "q",
)
_KEYS += ("cure", "cure_beta")
_SCALE_FLOOR = 1e-8


class Priors:
    """The ``priors`` argument. Each part of the model takes its own, and none may be left over."""

    def __init__(self, given: Any) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise ValueError(
                'priors must be a dict such as {"beta": dist.Normal(0, 1)}, with '
                f"numpyro.distributions as dist; got {type(given).__name__}."
            )
        self.given = dict(given or {})
        self.known: list[str] = []
        self.offered: list[str] = []  # keys that the model would take, were no other given
        self.in_use: dict[str, str] = {}  # each prior in words, by its key
        self.reserved: list[str] = []  # the family's shapes, which a term must not take
        for key, prior in self.given.items():
            if not isinstance(prior, dist.Distribution) or prior.is_discrete:
                raise ValueError(
                    f"priors[{key!r}] must be a continuous numpyro distribution, such as "
                    f"numpyro.distributions.Normal(0, 1); got {type(prior).__name__}."
                )

    def take(
        self,
        key: str,
        size: int | None = None,
        low: float = -np.inf,
        high: float = np.inf,
        default: str = "",
    ) -> Any:
        """The prior of one number, or of ``size`` numbers, within limits. None if not given.

        ``default`` describes the prior that then serves.
        """
        self.known.append(key)
        if (prior := self.given.get(key)) is None:
            self.note(key, default)
            return None
        self.note(key, in_words(prior))
        shape = () if size is None else (size,)
        if prior.shape() not in ((), shape):
            wanted = "one number" if size is None else f"one number or {size}"
            raise ValueError(f"priors[{key!r}] must describe {wanted}; got shape {prior.shape()}.")
        least, most = support_of(prior)
        if np.any(least < low) or np.any(most > high):
            example = "HalfNormal(1)" if high == np.inf else "Beta(1, 9)"
            raise ValueError(
                f"priors[{key!r}] must stay between {low:g} and {high:g}, as {example} does, but "
                f"{type(prior).__name__} does not."
            )
        return prior if prior.shape() == shape else prior.expand(shape)

    def note(self, key: str, text: str) -> None:
        if text:
            self.in_use[key] = text

    def names_intercept(self, block: str) -> bool:
        keys = {f"{block}[Intercept]", *["Intercept"] * (block == "beta")}
        return bool(keys & self.given.keys())

    def take_term(self, block: str, term: str) -> Any:
        """The prior of one coefficient: ``"beta[age]"``, or for the location ``"age"`` alone."""
        prior = self.take(f"{block}[{term}]")
        is_free = block == "beta" and term not in _KEYS and term not in self.reserved
        bare = self.take(term) if is_free else None
        if prior is not None and bare is not None:
            raise ValueError(f"priors has both {term!r} and 'beta[{term}]'. Give one of them.")
        return bare if prior is None else prior

    def take_correlation(self, key: str, size: int, factor: str) -> Any:
        """The prior of the Cholesky factor of the correlations of a factor's effects."""
        self.known.append(key)
        if (prior := self.given.get(key)) is None:
            return None
        prior = prior.base_dist if isinstance(prior, dist.LKJ) else prior
        if prior.support != constraints.corr_cholesky or prior.shape() != (size, size):
            raise ValueError(
                f"priors[{key!r}] must be LKJ({size}, concentration), for the {size} correlated "
                f"effects of {factor!r}."
            )
        self.note(key, in_words(prior))
        return prior

    def refuse_unused(self) -> None:
        if unused := [key for key in self.given if key not in self.known]:
            keys = list(dict.fromkeys(self.known + self.offered))
            if unused[0] in keys:
                raise ValueError(
                    f"priors[{unused[0]!r}] applies to nothing, since each factor has a prior of "
                    "its own. Remove it."
                )
            close = get_close_matches(str(unused[0]), keys, 1)
            hint = f"Did you mean {close[0]!r}? " if close else ""
            names = [key for key in keys if not key.startswith("beta[")]
            raise ValueError(
                f"priors has {list_values(unused)}, which this model lacks. {hint}It takes "
                f"{list_values(names, 30)}."
            )


def in_words(prior: Any) -> str:
    """A numpyro distribution as its user would write it, such as ``Normal(0, 2.5)``."""

    def number(value: Any) -> str:
        texts = [f"{each:.3g}" for each in np.ravel(value)]
        return texts[0] if len(set(texts)) == 1 else f"[{', '.join(texts)}]"

    name, base = type(prior).__name__, getattr(prior, "base_dist", None)
    if isinstance(prior, dist.LKJCholesky):
        return f"LKJ({number(prior.concentration)})"
    if isinstance(prior, LocationScale):
        return f"{prior.family} with location {number(prior.loc)} and scale {number(prior.scale)}"
    if isinstance(prior, dist.ExpandedDistribution | dist.Independent):
        return in_words(base)
    if base is not None and "Truncated" in name:
        return "{} between {} and {}".format(in_words(base), *map(number, support_of(prior)))
    if type(prior) is dist.TransformedDistribution:
        return f"a transformed {in_words(base)}"
    arguments = [
        each for each in signature(type(prior)).parameters if each in prior.arg_constraints
    ]
    values = [number(getattr(prior, each)) for each in arguments if hasattr(prior, each)]
    return f"{name}({', '.join(values)})" if values else name


def support_of(prior: Any) -> tuple[Any, Any]:
    """The least and greatest values of a prior."""
    support = getattr(prior.support, "base_constraint", prior.support)
    return getattr(support, "lower_bound", -np.inf), getattr(support, "upper_bound", np.inf)


def normal(shape: tuple[int, ...] = ()) -> dist.Distribution:
    return dist.Normal(np.zeros(shape), np.ones(shape), validate_args=False)


def default_scale(spread: float, bounds: Bounds, weight: Floats) -> dist.Distribution:
    """Gamma with shape 2 and mean ``spread``.

    Its density vanishes at 0, which keeps the sampler away from the hard walls of intervals that
    one plane fits. The floor keeps the posterior proper on exact rows without any noise.
    """
    floor = _SCALE_FLOOR * min(spread, middle_of_ends(bounds, weight)[1] or spread)
    gamma = dist.Gamma(np.float64(2), np.float64(2 / spread), validate_args=False)
    shift = transforms.AffineTransform(np.float64(floor), np.float64(1), constraints.positive)
    return dist.TransformedDistribution(gamma, shift, validate_args=False)


def default_reference(family: Family, bounds: Bounds, weight: Floats, spread: float) -> Any:
    """Student's t around the bulk of the ends, which wrong intervals barely move."""
    median, deviation = middle_of_ends(bounds, weight)
    heavy = replace(get_family("student_t"), log=family.log)
    return LocationScale(heavy, median, deviation or spread, validate_args=False)


def middle_of_ends(bounds: Bounds, weight: Floats) -> tuple[float, float]:
    """The median of the finite ends, and their median deviation scaled as a standard deviation."""
    ends, weight = np.append(bounds.lower, bounds.upper), np.tile(weight, 2)
    ends, weight = ends[np.isfinite(ends)], weight[np.isfinite(ends)]
    if not len(ends):
        return 0.0, 0.0
    median = weighted_median(ends, weight)
    apart = np.abs(ends - median)
    deviation = weighted_median(apart, weight)
    if not deviation and apart.any():  # most ends are one value
        deviation = weighted_median(apart[apart > 0], weight[apart > 0]) / 2
    return median, 1.4826 * deviation


def weighted_median(values: Floats, weight: Floats) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))


def target_size(
    bounds: Bounds, weight: Floats, log: bool, fixed_scale: float | None
) -> tuple[float, float]:
    """The mean and standard deviation of the target, from a normal fit without covariates.

    The ends alone would understate both where most rows are open, and overstate them where a
    huge number stands for an open end.
    """
    median, deviation = middle_of_ends(bounds, weight)
    if not deviation:
        return median, fixed_scale or (1.0 if log else abs(median) or 1.0)
    ends, first, copy_of = np.unique(
        np.column_stack([bounds.lower, bounds.upper]).view(complex), True, True
    )
    counts, family = np.bincount(copy_of.ravel(), weight), get_family("normal")
    distinct = bounds.take(first)._replace(lower=ends.real - median, upper=ends.imag - median)

    def potential(point: Floats) -> tuple[float, Floats]:
        mean, log_spread = point
        terms = family.terms(distinct, mean * deviation, log_spread + np.log(deviation), order=1)
        with np.errstate(all="ignore"):
            value, d_loc, d_scale = (counts @ term for term in terms)
            # A weak pull towards the ends gives an answer where the likelihood has no maximum.
            pull = np.log1p(mean**2) + log_spread**2 / 2
            slope = [2 * mean / (1 + mean**2) - d_loc * deviation, log_spread - d_scale]
            return pull - value, np.array(slope)

    mean, log_spread = find_mode(potential, np.zeros(2), np.eye(2) / counts.sum() ** 0.5).centre
    return median + mean * deviation, max(deviation * np.exp(max(log_spread, 0)), fixed_scale or 0)
