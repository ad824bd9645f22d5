"""The parameters that the checks share, read once, and the data that they describe."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from .. import simulate
from ..arrays import Floats
from ..data.frames import as_floats
from ..data.intervals import Intervals
from ..data.messages import check_choice, check_number, describe_rows, read_count
from .closed_forms import miss_chance

Q, LABEL_RANGE, N_DRAWS, N_REPEATS, SIGNIFICANCE = 30.0, (0.0, 50.0), 1_000_000, 30, 0.01

_BETA_SHAPES = {"uniform": (1, 1), "bell": (4, 4), "skewed": (1.5, 5), "u-shaped": (0.5, 0.5)}
_BINS = 64
_LEAST_DRAWS = 2000


@dataclass(frozen=True)
class Histogram:
    """A distribution that is uniform between ``edges``, so it integrates and inverts exactly."""

    edges: Floats
    cdf: Floats

    def quantile(self, share: Any) -> Floats:
        return np.interp(share, self.cdf, self.edges).clip(self.edges[0], self.edges[-1])

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation."""
        middles, mass = (self.edges[1:] + self.edges[:-1]) / 2, np.diff(self.cdf)
        mean = float(mass @ middles)
        return mean, float(mass @ ((middles - mean) ** 2 + np.diff(self.edges) ** 2 / 12)) ** 0.5

    def given_x(self, x: int) -> "Histogram":
        """Given a fair coin x, the distribution of the smaller (0) or larger (1) of two labels."""
        return Histogram(self.edges, self.cdf**2 if x else 1 - (1 - self.cdf) ** 2)


@dataclass(frozen=True)
class Setting:
    """The largest width, the distribution of the labels, and the source of chance."""

    q: float
    labels: Histogram
    rng: np.random.Generator

    @property
    def label_range(self) -> tuple[float, float]:
        return float(self.labels.edges[0]), float(self.labels.edges[-1])

    @property
    def span(self) -> float:
        """R, the length of the label range."""
        return float(np.ptp(self.labels.edges))

    @property
    def centre(self) -> float:
        return sum(self.label_range) / 2

    @property
    def rounding(self) -> float:
        """The most that float64 can move a label or an end."""
        return float(8 * np.finfo(float).eps * (np.abs(self.label_range).max() + 2 * self.q))

    def draw_labels(self, size: Any) -> Floats:
        return self.labels.quantile(self.rng.random(size))

    def draw_intervals(self, y: Floats, clip: bool = False) -> Intervals:
        return simulate.intervals(y, self.q, self.label_range if clip else None, self.rng)

    def draw_skewed(self, sd: float, size: int) -> Floats:
        """Exponential noise with mean 0."""
        return sd * (self.rng.exponential(size=size) - 1)

    def true_params(self, n_features: int) -> Floats:
        """The intercept and slopes of ``draw_regression``."""
        weights = np.arange(1.0, n_features + 1)
        return np.append(self.centre, weights / weights.sum())

    def draw_regression(self, n: int, n_features: int) -> tuple[Floats, Floats]:
        """Covariates that are centred labels, and their weighted mean as a noise-free target."""
        X = self.draw_labels((n, n_features)) - self.centre
        params = self.true_params(n_features)
        return X, (params[0] + X @ params[1:]).clip(*self.label_range)

    def read_noise(self, noise: Any = None) -> float:
        """The size of the noise. By default it puts the mean outside many of the intervals."""
        if noise is None:
            return max(self.span / 5, self.q / 3)
        return check_number("noise", noise, 0, above=True)

    def check_asymptotic(self, n: int, n_params: int, noise: float) -> None:
        """Refuse a fit too small for its asymptotics, which depend on the rows that it misses."""
        needed = int(np.ceil(10 * n_params / miss_chance(noise / 2, self.q)))
        if n < needed:
            raise ValueError(
                f"With q = {self.q:g}, noise = {noise:g} and {n_params} coefficients, the fit is "
                f"close to asymptotic from about {needed:,} rows; n is {n:,}. Raise n or noise."
            )


def read_setting(q: Any, label_range: Any, labels: Any, random_state: Any) -> Setting:
    q = check_number("q", q, 0, above=True)
    ends = as_floats(label_range, "label_range") if np.ndim(label_range) == 1 else np.empty(0)
    if len(ends) != 2 or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        raise ValueError(
            f"label_range must be (lowest, highest), finite and in that order; got {label_range!r}."
        )
    if min(q, ends[1] - ends[0]) < 1e-8 * (np.abs(ends).max() + q):
        raise ValueError(
            f"With q = {q:g} and label_range = {label_range!r}, rounding would decide the result. "
            "q and the range's length must each be at least 1e-8 of the largest end: move the "
            "range towards 0, or bring q closer to its length."
        )
    edges = np.linspace(ends[0], ends[1], _BINS + 1)
    cdf = _cumulative(labels, edges)
    if not cdf[-1] > cdf[0]:
        raise ValueError(
            f"labels has no mass inside label_range = {label_range!r}. Move the range."
        )
    law = Histogram(edges, (cdf - cdf[0]) / (cdf[-1] - cdf[0]))
    return Setting(q, law, np.random.default_rng(random_state))


def _cumulative(labels: Any, edges: Floats) -> Floats:
    if hasattr(labels, "cdf"):
        return np.asarray(labels.cdf(edges), dtype=float)
    if np.ndim(labels) == 0:
        check_choice("labels", labels, _BETA_SHAPES)
        return stats.beta.cdf(np.linspace(0, 1, len(edges)), *_BETA_SHAPES[labels])
    values = as_floats(labels, "labels")
    if (outside := ~((edges[0] <= values) & (values <= edges[-1]))).any():
        raise ValueError(
            f"labels is missing or outside label_range ({edges[0]:g}, {edges[-1]:g}) in "
            f"{describe_rows(outside)}. Leave those out, or widen label_range."
        )
    return np.append(0.0, np.histogram(values, edges)[0].cumsum())


def read_draws(n_draws: Any) -> int:
    return read_count("n_draws", n_draws, _LEAST_DRAWS)


def read_probability(name: str, value: Any) -> float:
    if not 0 < check_number(name, value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
    return float(value)


def read_significance(significance: Any) -> float:
    if read_probability("significance", significance) > 0.5:
        raise ValueError(
            "significance is the chance of a false alarm, such as 0.01, and at most 0.5; got "
            f"{significance!r}."
        )
    return float(significance)


def read_grid(name: str, values: Any) -> list[Any]:
    """One value or several, as a list without repeats."""
    grid = list(dict.fromkeys([values] if np.ndim(values) == 0 else values))
    if not grid:
        raise ValueError(f"{name} is empty. Give at least one value.")
    return grid


def read_sizes(n: Any, least: int) -> list[int]:
    """The sample sizes over which a rate is fitted."""
    sizes = sorted(read_count("n", size, least) for size in read_grid("n", n))
    if len(sizes) < 2:
        raise ValueError(f"A rate needs at least two different sample sizes; got n={n!r}.")
    return sizes
