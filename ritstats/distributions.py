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

from .families import Array, Family, autodiff, get_family
from .prediction.distribution import Distribution

__all__ = ["Bracketed", "LocationScale", "RandomInterval"]


class LocationScale(dist.Distribution):
    """Any family as a numpyro distribution of y, in the regressors' parameters.

    Parameters
    ----------
    family : str or Family
        Any name that ``LikelihoodRegressor`` takes, but ``"auto"``.
    loc, scale : array
        Location and scale of y, or of log y under a log family. Under ``"gompertz"``, ``loc`` is
        the log hazard at 0. That family and ``"exponential"`` have no scale, so leave it at 1.
    df : float or array, optional
        Degrees of freedom of ``"student_t"``.
    **shapes : array
        ``Q`` for ``"generalized_gamma"``, ``shape`` for ``"gompertz"``, ``p`` for ``"dagum"``,
        ``q`` for ``"singh_maddala"``, and both for ``"gb2"``. They may be random.

    Examples
    --------
    >>> print(f"{LocationScale('weibull', 0.0, 1.0).cdf(1.0):.4f}")
    0.6321
    """

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}  # noqa: RUF012
    reparametrized_params = ["loc", "scale"]  # noqa: RUF012
    pytree_data_fields = ("shapes",)
    pytree_aux_fields = ("kind",)

    def __init__(
        self,
        family: str | Family,
        loc: Array = 0.0,
        scale: Array = 1.0,
        *,
        df: Array = None,
        validate_args: bool | None = None,
        **shapes: Array,
    ) -> None:
        if not isinstance(family, Family):
            family = _read_family(family, df, shapes)
        if (
            family.fixed_scale
            and not isinstance(scale, jax.Array)
            and np.any(np.not_equal(scale, 1))
        ):
            raise ValueError(f"The {family} family has no scale. Leave scale at 1.")
        # The shapes may be traced, so the static part of the family keeps its starting values.
        self.kind, self.shapes = (
            family.with_shapes(*(s.start for s in family.shapes)),
            family.shape_values,
        )
        self.loc, self.scale = promote_shapes(loc, scale)
        shape = jnp.broadcast_shapes(*map(jnp.shape, (loc, scale, *self.shapes)))
        super().__init__(shape, validate_args=validate_args)

    @property
    def family(self) -> Family:
        return self.kind.with_shapes(*self.shapes)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Any:
        return constraints.positive if self.family.log else constraints.real

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        family = self.family
        z = family.standard_at(self.scale).sample(key, self.shape(sample_shape))
        return family.to_target(family.sign * self.loc + self.scale * z, jnp)

    @validate_sample
    def log_prob(self, value: Array) -> jax.Array:
        return _interval_log_prob(self, None, value, value)

    def cdf(self, value: Array) -> jax.Array:
        return jnp.exp(_interval_log_prob(self, None, -np.inf, value))

    def numpy_log_prob(self, lower: Array, upper: Array, window: Any = None) -> np.ndarray:
        """``Bracketed(self, truncation=window).log_prob``, without JAX."""
        family = self.family
        fitted = Distribution(family, family.sign * np.asarray(self.loc), np.asarray(self.scale))
        return fitted.log_likelihood(lower, upper) - (
            fitted.log_likelihood(*window) if window else 0
        )


def _read_family(name: str, df: Array, shapes: dict[str, Array]) -> Family:
    if df is not None and (isinstance(df, jax.Array) or np.ndim(df)):
        df, shapes = "estimate", {"df": df, **shapes}
    family = get_family(name, df, any_shape=True)
    if set(names := [shape.name for shape in family.shapes]) != set(shapes):
        raise ValueError(f"The {name} family takes the shapes {names}; got {list(shapes)}.")
    values = (
        np.asarray(x, float) if isinstance(x, int | list) else x for x in map(shapes.get, names)
    )
    return family.with_shapes(*values)


class OrderedEnds(constraints.ParameterFreeConstraint):
    """Pairs with lower <= upper that hold at least one real number."""

    event_dim = 1

    def __call__(self, x: Array) -> Array:
        lower, upper = _ends(x)
        return (lower <= upper) & (lower < np.inf) & (upper > -np.inf)

    def feasible_like(self, prototype: Array) -> jax.Array:
        return jnp.broadcast_to(jnp.arange(2.0), jnp.shape(prototype))


class _OverIntervals(dist.Distribution):
    """What both interval distributions share: a distribution of y, which may be truncated."""

    support = OrderedEnds()
    pytree_data_fields = ("base", "window")
    pytree_aux_fields = ("constant_df",)

    def __init__(
        self, base: Any, truncation: Any, shape: tuple[int, ...], validate_args: bool | None
    ) -> None:
        if not isinstance(base, dist.Distribution) or base.event_shape or base.is_discrete:
            raise ValueError(
                "base must be a continuous numpyro distribution of one number, such as "
                f"Normal(loc, scale); got {type(base).__name__}."
            )
        self.window = truncation and tuple(
            end
            if isinstance(end, jax.Array)
            else np.asarray(open_end if end is None else end, float)
            for end, open_end in zip(truncation, (-np.inf, np.inf), strict=True)
        )
        shape = jnp.broadcast_shapes(base.batch_shape, shape, *map(jnp.shape, self.window or ()))
        while isinstance(base, dist.ExpandedDistribution):
            base = base.base_dist
        is_constant = type(base) is dist.StudentT and not isinstance(base.df, jax.core.Tracer)
        df = np.unique(base.df if is_constant else [])
        self.base, self.constant_df = base, float(df[0]) if len(df) == 1 else None
        super().__init__(shape, (2,), validate_args=validate_args)

    def _draw_y(self, key: Array, sample_shape: tuple[int, ...]) -> jax.Array:
        if self.window is None:
            return self.base.expand(self.batch_shape).sample(key, sample_shape)
        shape = (*sample_shape, *self.batch_shape)
        goal, (lower, upper) = jax.random.logistic(key, shape), self.window
        floats = jnp.finfo(goal.dtype)

        def halve(_: Any, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            y = jnp.sinh(middle := (ends[0] + ends[1]) / 2) * floats.eps
            below, above = self._log_prob_of(lower, y), self._log_prob_of(y, upper)
            is_short = (below - above < goal) | (y <= lower)
            return jnp.where(is_short, middle, ends[0]), jnp.where(is_short, ends[1], middle)

        # Bisection on the odds, in a variable that is linear near 0 and logarithmic far from it.
        far = float(floats.max) ** 0.4
        ends = tuple(
            jnp.arcsinh(jnp.clip(end, -far, far) / floats.eps) + 0 * goal for end in self.window
        )
        low, high = jax.lax.fori_loop(0, floats.nmant + 8, halve, ends)
        return jnp.clip(jnp.sinh((low + high) / 2) * floats.eps, lower, upper)

    def _log_prob_of(self, lower: Array, upper: Array) -> jax.Array:
        return _interval_log_prob(self.base, self.constant_df, lower, upper)

    def _log_mass(self, lower: Array, upper: Array) -> jax.Array:
        if self.window is None:
            mass = self._log_prob_of(lower, upper)
        else:
            xp = _module_for(lower, upper, *self.window)
            start, stop = xp.maximum(lower, self.window[0]), xp.minimum(upper, self.window[1])
            outside = (start > stop) | ((start == stop) & (lower < upper))
            start, stop = (
                xp.where(outside, self.window[0], start),
                xp.where(outside, self.window[1], stop),
            )
            mass = self._log_prob_of(start, stop) - self._log_prob_of(*self.window)
            mass = jnp.where(outside, -jnp.inf, mass)
        return jnp.broadcast_to(mass, jnp.broadcast_shapes(mass.shape, self.batch_shape))


class Bracketed(_OverIntervals):
    """An interval chosen without regard to where y lies inside it, such as a survey bracket.

    ``log_prob`` is log[F(upper) - F(lower)], and the log density where the two ends are equal.
    The brackets themselves are not modelled, so ``sample`` gives exact rows ``[y, y]``.

    Parameters
    ----------
    base : numpyro.distributions.Distribution
        The distribution of y. ``LocationScale``, ``Normal``, ``Logistic``, ``StudentT``,
        ``Cauchy``, ``Gumbel``, ``LogNormal``, ``Weibull``, ``Exponential`` and ``Gamma`` stay
        accurate in the far tails and on very narrow intervals. Any other is as accurate as its
        ``cdf``.
    truncation : pair, optional
        The window (lower, upper) to which y is confined. Each end is an array, or None if open.

    Examples
    --------
    >>> import numpyro.distributions as dist
    >>> print(f"{Bracketed(dist.Normal(0.0, 1.0)).log_prob([10.0, 11.0]):.3f}")
    -53.231
    """

    def __init__(
        self, base: dist.Distribution, *, truncation: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(base, truncation, (), validate_args)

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
        The distribution of y, as for ``Bracketed``.
    q : array
        The largest width, in the units of y.
    truncation : pair, optional
        As for ``Bracketed``.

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
        self,
        base: dist.Distribution,
        q: Array,
        *,
        truncation: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.q = q
        super().__init__(base, truncation, jnp.shape(q), validate_args)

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
        factor = self.log_factor(value, self.q)
        return jnp.where(factor > -jnp.inf, factor + self._log_mass(*_ends(value)), -jnp.inf)

    @staticmethod
    def log_factor(value: Array, q: Array) -> jax.Array:
        """The part of ``log_prob`` that depends on q."""
        lower, upper = _ends(value)
        return jnp.where(
            (lower < upper) & (upper - lower <= q), jnp.log(2.0) - 2 * jnp.log(q), -jnp.inf
        )


def _ends(value: Array) -> tuple[Array, Array]:
    """Split intervals into their ends, keeping NumPy input in float64."""
    if not isinstance(value, jax.Array):
        value = np.asarray(value, dtype=float)
    if value.shape[-1:] != (2,):
        raise ValueError(
            f"Intervals need a last axis of length 2 (lower, upper); got shape {value.shape}."
        )
    return value[..., 0], value[..., 1]


def _module_for(*arrays: Array) -> Any:
    return jnp if any(isinstance(each, jax.Array) for each in arrays) else np


def _as_family(base: Any, constant_df: float | None) -> tuple[Family, Array, Array] | None:
    """The family behind a numpyro distribution, with its location and log scale, if it has one."""
    if isinstance(base, LocationScale):
        return base.family, base.family.sign * base.loc, jnp.log(base.scale)
    match type(base):
        case dist.Weibull:
            return get_family("weibull"), jnp.log(base.scale), -jnp.log(base.concentration)
        case dist.Exponential:
            return get_family("weibull"), -jnp.log(base.rate), jnp.zeros(())
        case dist.Gamma:
            mean, log_shape = base.concentration / base.rate, jnp.log(base.concentration)
            return get_family("gamma", any_shape=True), jnp.log(mean), -log_shape / 2
        case dist.StudentT:
            family = _read_family("student_t", constant_df or jnp.asarray(base.df, float), {})
        case dist.Cauchy:
            family = get_family("student_t", 1)
        case kind if kind in _NAMES:
            family = get_family(_NAMES[kind])
        case _:
            return None
    return family, base.loc, jnp.log(base.scale)


_NAMES = {
    dist.Normal: "normal",
    dist.Logistic: "logistic",
    dist.Gumbel: "extreme_value",
    dist.LogNormal: "lognormal",
}


def _interval_log_prob(
    base: Any, constant_df: float | None, lower: Array, upper: Array
) -> jax.Array:
    if (found := _as_family(base, constant_df)) is None:
        return _log_prob_from_cdf(base, lower, upper)
    (family, loc, log_scale), xp = found, _module_for(lower, upper)
    if isinstance(base, dist.Gumbel):  # the distribution of maxima mirrors that of minima
        loc, lower, upper = -loc, -upper, -lower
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
