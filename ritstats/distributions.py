"""numpyro distributions over intervals, for models of your own.

An interval is an array whose last axis holds its lower and upper end. Open ends are infinite.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.util import promote_shapes, validate_sample

from .families import Family, autodiff, get_family
from .families import standard as laws
from .families.standard import Array

__all__ = ["Bracketed", "LocationScale", "RandomInterval"]


class LocationScale(dist.Distribution):
    """Any of the seven families as a numpyro distribution of y, in the regressors' parameters.

    Parameters
    ----------
    family : str or Family
        ``"normal"``, ``"logistic"``, ``"student_t"``, ``"extreme_value"``, ``"lognormal"``,
        ``"loglogistic"`` or ``"weibull"``.
    loc, scale : array
        Location and scale of y, or of log y under the last three families.
    df : float, optional
        Fixed degrees of freedom of ``"student_t"``.

    Examples
    --------
    >>> print(f"{LocationScale('weibull', 0.0, 1.0).cdf(1.0):.4f}")
    0.6321
    """

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}  # noqa: RUF012
    reparametrized_params = ["loc", "scale"]  # noqa: RUF012
    pytree_aux_fields = ("family",)

    def __init__(
        self,
        family: str | Family,
        loc: Array = 0.0,
        scale: Array = 1.0,
        *,
        df: float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.family = family if isinstance(family, Family) else get_family(family, df)
        self.loc, self.scale = promote_shapes(loc, scale)
        shape = jnp.broadcast_shapes(jnp.shape(loc), jnp.shape(scale))
        super().__init__(shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.positive if self.family.log else constraints.real

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        shape = self.shape(sample_shape)
        match self.family.standard:
            case laws.StudentT(df):
                z = jax.random.t(key, df, shape)
            case laws.Logistic():
                z = jax.random.logistic(key, shape)
            case laws.ExtremeValue():
                z = -jax.random.gumbel(key, shape)
            case _:
                z = jax.random.normal(key, shape)
        return self.family.to_target(self.loc + self.scale * z, jnp)

    @validate_sample
    def log_prob(self, value: Array) -> jax.Array:
        return _interval_log_prob(self, self.family, value, value)

    def cdf(self, value: Array) -> jax.Array:
        return jnp.exp(_interval_log_prob(self, self.family, -np.inf, value))


class _OrderedEnds(constraints.ParameterFreeConstraint):
    """Pairs with lower <= upper that hold at least one real number."""

    event_dim = 1

    def __call__(self, x: Array) -> Array:
        lower, upper = _ends(x)
        return (lower <= upper) & (lower < np.inf) & (upper > -np.inf)

    def feasible_like(self, prototype: Array) -> jax.Array:
        return jnp.broadcast_to(jnp.arange(2.0), jnp.shape(prototype))


class _OverIntervals(dist.Distribution):
    """What both interval distributions share: a law of y, recognised once."""

    support = _OrderedEnds()
    pytree_data_fields = ("base",)
    pytree_aux_fields = ("family",)

    def __init__(
        self, base: dist.Distribution, shape: tuple[int, ...], validate_args: bool | None
    ) -> None:
        if not isinstance(base, dist.Distribution) or base.event_shape or base.is_discrete:
            raise ValueError(
                "base must be a continuous numpyro distribution of one number, such as "
                f"Normal(loc, scale); got {type(base).__name__}."
            )
        shape = jnp.broadcast_shapes(base.batch_shape, shape)
        while isinstance(base, dist.ExpandedDistribution):
            base = base.base_dist
        self.base, self.family = base, _family_of(base)
        super().__init__(shape, (2,), validate_args=validate_args)

    def _draw_y(self, key: Array, sample_shape: tuple[int, ...]) -> jax.Array:
        return self.base.expand(self.batch_shape).sample(key, sample_shape)

    def _log_mass(self, lower: Array, upper: Array) -> jax.Array:
        mass = _interval_log_prob(self.base, self.family, lower, upper)
        return jnp.broadcast_to(mass, jnp.broadcast_shapes(mass.shape, self.batch_shape))


class Bracketed(_OverIntervals):
    """An interval chosen without regard to where y lies inside it, such as a survey bracket.

    ``log_prob`` is log[F(upper) - F(lower)], and the log density where the two ends are equal.
    The brackets themselves are not modelled, so ``sample`` gives exact rows ``[y, y]``.

    Parameters
    ----------
    base : numpyro.distributions.Distribution
        The law of y. ``LocationScale``, ``Normal``, ``Logistic``, ``StudentT`` with constant
        ``df``, ``Cauchy``, ``Gumbel``, ``LogNormal``, ``Weibull`` and ``Exponential`` stay accurate
        in the far tails and on very narrow intervals. Any other is as accurate as its ``cdf``.

    Examples
    --------
    >>> import numpyro.distributions as dist
    >>> print(f"{Bracketed(dist.Normal(0.0, 1.0)).log_prob([10.0, 11.0]):.3f}")
    -53.231
    """

    def __init__(self, base: dist.Distribution, *, validate_args: bool | None = None) -> None:
        super().__init__(base, (), validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        y = self._draw_y(key, sample_shape)
        return jnp.stack([y, y], axis=-1)

    @validate_sample
    def log_prob(self, value: Array) -> jax.Array:
        return self._log_mass(*_ends(value))


class RandomInterval(_OverIntervals):
    """An interval drawn uniformly from those that hold y and are at most ``q`` wide.

    Its density is (2 / q²) [F(upper) - F(lower)] up to that width, and 0 beyond: Eq. 2 and 3 of
    Cheng et al., "Weakly Supervised Regression with Interval Targets" (ICML 2023).

    Parameters
    ----------
    base : numpyro.distributions.Distribution
        The law of y, as for ``Bracketed``.
    q : array
        The largest width, in the units of y.

    Examples
    --------
    >>> import jax
    >>> import numpyro.distributions as dist
    >>> law = RandomInterval(dist.Normal(0.0, 1.0), q=2.0)
    >>> law.sample(jax.random.key(0), (5,)).shape
    (5, 2)
    >>> print(f"{law.log_prob([-1.0, 1.0]):.4f}")
    -1.0749
    """

    arg_constraints = {"q": constraints.positive}  # noqa: RUF012

    def __init__(
        self, base: dist.Distribution, q: Array, *, validate_args: bool | None = None
    ) -> None:
        self.q = q
        super().__init__(base, jnp.shape(q), validate_args)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return self.sample_with_y(key, sample_shape)[0]

    def sample_with_y(
        self, key: Array, sample_shape: tuple[int, ...] = ()
    ) -> tuple[jax.Array, jax.Array]:
        """Draw intervals, and return the hidden y inside each as well."""
        y_key, interval_key = jax.random.split(key)
        y = self._draw_y(y_key, sample_shape)
        size, place = jax.random.uniform(interval_key, (2, *y.shape), y.dtype)
        # Rounding the two ends must not push the width past q, where the density is 0.
        widest = jnp.maximum(self.q - 2 * jnp.finfo(y.dtype).eps * (jnp.abs(y) + self.q), 0)
        width = jnp.minimum(self.q * jnp.sqrt(1 - size), widest)
        return jnp.stack([y - width * place, y + width * (1 - place)], axis=-1), y

    @validate_sample
    def log_prob(self, value: Array) -> jax.Array:
        lower, upper = _ends(value)
        density = jnp.log(2.0) - 2 * jnp.log(self.q) + self._log_mass(lower, upper)
        return jnp.where((lower < upper) & (upper - lower <= self.q), density, -jnp.inf)


def _ends(value: Array) -> tuple[Array, Array]:
    """Split intervals into their ends, keeping NumPy input in float64."""
    if not isinstance(value, jax.Array):
        value = np.asarray(value, dtype=float)
    if value.shape[-1:] != (2,):
        raise ValueError(
            f"Intervals need a last axis of length 2 (lower, upper); got shape {value.shape}."
        )
    return value[..., 0], value[..., 1]


_NUMPYRO_FAMILIES: dict[type, Family] = {
    dist.Normal: get_family("normal"),
    dist.Logistic: get_family("logistic"),
    dist.Cauchy: get_family("student_t", 1),
    dist.Gumbel: get_family("extreme_value"),
    dist.LogNormal: get_family("lognormal"),
    dist.Weibull: get_family("weibull"),
    dist.Exponential: get_family("weibull"),
}


def _family_of(base: Any) -> Family | None:
    """The family behind a numpyro distribution, if it has one."""
    if isinstance(base, LocationScale):
        return base.family
    if type(base) is dist.StudentT and not isinstance(base.df, jax.core.Tracer):
        df = np.unique(base.df)
        return get_family("student_t", float(df[0])) if df.size == 1 else None
    return _NUMPYRO_FAMILIES.get(type(base))


def _interval_log_prob(base: Any, family: Family | None, lower: Array, upper: Array) -> jax.Array:
    if family is None:
        return _log_prob_from_cdf(base, lower, upper)
    if isinstance(base, dist.Weibull):
        loc, log_scale = jnp.log(base.scale), -jnp.log(base.concentration)
    elif isinstance(base, dist.Exponential):
        loc, log_scale = -jnp.log(base.rate), jnp.zeros(())
    else:
        loc, log_scale = base.loc, jnp.log(base.scale)
    if isinstance(base, dist.Gumbel):  # the law of maxima mirrors that of minima
        loc, lower, upper = -loc, -upper, -lower
    xp = jnp if isinstance(lower, jax.Array) or isinstance(upper, jax.Array) else np
    with np.errstate(invalid="ignore"):  # reversed ends give NaN, which validation turns to -inf
        bounds = family.bounds(lower, upper, xp)
    value = autodiff.log_prob(family, bounds, loc, log_scale)
    return jnp.where(family.impossible(xp.asarray(upper)), -jnp.inf, value)


def _log_prob_from_cdf(base: Any, lower: Array, upper: Array) -> jax.Array:
    """The plain difference of two values of the distribution function."""
    least = getattr(base.support, "lower_bound", -np.inf)
    most = getattr(base.support, "upper_bound", np.inf)
    inside = base.support.feasible_like(jnp.zeros(base.batch_shape))

    def cdf(end: Array) -> jax.Array:
        within = (end > least) & (end < most)
        return jnp.where(within, base.cdf(jnp.where(within, end, inside)), end >= most)

    exact = lower == upper
    mass = jnp.log(jnp.where(exact, 1.0, cdf(upper) - cdf(lower)))
    return jnp.where(exact, base.log_prob(jnp.where(exact, lower, inside)), mass)
